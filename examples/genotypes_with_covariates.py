"""Find the variants that matter beyond age and ancestry, in simulated genotypes."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import distsel


def simulate(folder, n_samples=1500, n_variants=5000):
    """Three variants raise the risk. Twenty more only mark an ancestry that has a higher risk."""
    rng, ids = np.random.default_rng(0), [f"s{i}" for i in range(n_samples)]
    ancestry, age = rng.integers(0, 2, n_samples), rng.normal(55, 10, n_samples)
    calls = rng.binomial(2, 0.3, (n_samples, n_variants)).astype(np.int8)
    calls[:, :20] = rng.binomial(2, 0.1 + 0.8 * ancestry[:, None], (n_samples, 20))
    risk = calls[:, [1000, 2000, 3000]].sum(axis=1) + 3 * ancestry + age / 10
    cases = risk + rng.normal(size=n_samples) > np.median(risk)
    calls[rng.random(calls.shape) < 0.01] = -1
    genotypes = distsel.write_matrix(
        Path(folder, "genotypes.zarr"),
        distsel.open_matrix(calls, missing=-1),
        labels=np.where(cases, "case", "control"),
        feature_names=[f"variant{j}" for j in range(n_variants)],
        sample_ids=ids,
    )
    # The clinic's table lists the samples in another order.
    return genotypes, pd.DataFrame({"age": age, "ancestry": ancestry}, index=ids)[::-1]


def main():
    with tempfile.TemporaryDirectory() as folder:
        genotypes, clinic = simulate(folder)
        naive = distsel.ForwardSVMSelector(3).fit(genotypes, genotypes.labels)
        print("Without covariates:", *naive.get_feature_names_out())

        both = distsel.hstack([clinic, genotypes])
        adjusted = distsel.ForwardSVMSelector(3, forced=["age", "ancestry"]).fit(both, both.labels)
        print("With covariates:", *adjusted.get_feature_names_out())


if __name__ == "__main__":
    main()
