"""The main job: find 20 planted features among 50,000, from a zarr store, on a local cluster."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import distsel
from distsel.engine import connect


def simulate(n_samples, n_features, n_planted=20):
    """Genotypes, and a diagnosis that depends on a few of them."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (n_samples, n_features), dtype=np.int8)
    planted = rng.choice(n_features, n_planted, replace=False)
    risk = (X[:, planted] - 1) @ rng.choice([-1, 1], n_planted) + rng.normal(size=n_samples)
    return X, np.where(risk > 0, "case", "control"), planted


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=3000)
    parser.add_argument("--features", type=int, default=50_000)
    arguments = parser.parse_args()

    X, y, planted = simulate(arguments.samples, arguments.features)
    names = [f"snp{j}" for j in range(X.shape[1])]
    with tempfile.TemporaryDirectory() as folder, connect(workers=2) as client:
        print("Dashboard:", client.dashboard_link)
        store = distsel.write_matrix(Path(folder, "demo.zarr"), X, labels=y, feature_names=names)
        train, test = store[: len(y) * 2 // 3], store[len(y) * 2 // 3 :]

        selector = distsel.ForwardSVMSelector(n_features_to_select=20, verbose=True)
        selector.fit(train, train.labels)

        print("Picks:", " ".join(store.feature_names[selector.selected_]))
        print(f"Planted features found: {np.isin(planted, selector.selected_).sum()} of 20")
        print(f"Held-out accuracy: {selector.score(test, test.labels):.1%}")


if __name__ == "__main__":
    main()
