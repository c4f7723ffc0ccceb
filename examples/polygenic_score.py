"""Make a polygenic score from one simulated cohort's PLINK files, and test it on a second.

python examples/polygenic_score.py [FOLDER]

With a folder, the cohorts stay there, as first/ and second/, and so does score.tsv.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

import distsel

N_CHROMOSOMES, LINKED, MISSING = 4, 10, 3


def draw_calls(rng, frequencies):
    """Two haplotypes for each person, in which runs of `LINKED` variants go together."""
    n_people, n_variants = frequencies.shape
    limits, calls = ndtri(frequencies), np.zeros(frequencies.shape, np.int8)
    for _ in range(2):
        shared = rng.standard_normal((n_people, n_variants // LINKED), np.float32)
        own = rng.standard_normal((n_people, n_variants), np.float32)
        calls += 0.96 * shared.repeat(LINKED, axis=1) + 0.28 * own < limits
    return calls


def write_plink(stem, calls, people, variants):
    """A bed has two bits for each call, and starts a new byte for each variant."""
    bits = np.array([0b11, 0b10, 0b00, 0b01], np.uint8)[calls.T]  # for 0, 1, 2 and MISSING
    fours = np.pad(bits, [(0, 0), (0, -len(people) % 4)]).reshape(len(variants), -1, 4)
    packed = fours @ np.array([1, 4, 16, 64], np.uint8)
    stem.with_suffix(".bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
    fam = people.assign(father=0, mother=0, sex=0, phenotype=0)
    fam.to_csv(stem.with_suffix(".fam"), sep=" ", header=False, index=False)
    variants.to_csv(stem.with_suffix(".bim"), sep="\t", header=False, index=False)


def write_cohorts(folder, n_people=8000, n_variants=4000):
    """Height follows one variant in twenty, and also age and ancestry."""
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-1.8, 1.3, n_variants // LINKED).repeat(LINKED)
    drift = rng.normal(0, 0.25, (2, n_variants))
    frequencies = expit(log_odds + rng.normal(0, 0.3, n_variants) + drift).astype(np.float32)
    effects = rng.normal(size=n_variants) * (rng.random(n_variants) < 0.05)
    effects *= 4 / np.sqrt(effects**2 @ (2 * frequencies * (1 - frequencies)).mean(axis=0))
    alleles = np.array([list("AC"), list("AG"), list("TC"), list("TG")])[np.arange(n_variants) % 4]

    for name, n in (("first", n_people), ("second", n_people // 4)):
        (out := Path(folder, name)).mkdir(parents=True)
        ancestry, age = rng.integers(0, 2, n), rng.integers(40, 70, n)
        calls = draw_calls(rng, frequencies[ancestry])
        height = 172 + calls @ effects + 4 * ancestry - age / 10 + rng.normal(0, 4, n)
        # The axis along which the ancestries differ stands in for a principal component.
        component = (calls - frequencies.sum(axis=0)) @ (frequencies[1] - frequencies[0])
        people = pd.DataFrame({"FID": name, "IID": [f"{name}{i}" for i in range(n)]})
        people.assign(height=height.round(1)).to_csv(out / "pheno.txt", sep=" ", index=False)
        covariates = people.assign(age=age, PC1=(component / n_variants).round(6))
        covariates.to_csv(out / "covar.txt", sep=" ", index=False)

        # The second cohort's files count the other allele of half the variants.
        swapped = (rng.random(n_variants) < 0.5) & (name == "second")
        calls = np.where(swapped, 2 - calls, calls)
        calls[rng.random(calls.shape) < 0.01] = MISSING
        first, second = np.where(swapped[:, None], alleles[:, ::-1], alleles).T
        for number, own in enumerate(np.split(np.arange(n_variants), N_CHROMOSOMES), 1):
            variants = pd.DataFrame({"chromosome": number, "id": [f"rs{j + 1}" for j in own]})
            variants = variants.assign(cm=0, position=5000 * (own - own[0] + 1))
            variants = variants.assign(counted=first[own], other=second[own])
            write_plink(out / f"chr{number}", calls[:, own], people, variants)


def open_cohort(folder):
    genotypes = distsel.open_matrix(f"{folder}/chr*.bed", labels=f"{folder}/pheno.txt")
    return distsel.hstack([genotypes, distsel.open_matrix(f"{folder}/covar.txt")])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--people", type=int, default=8000)
    parser.add_argument("--variants", type=int, default=4000, help="a multiple of 20")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or temporary
        write_cohorts(folder, arguments.people, arguments.variants)

        first = distsel.filter_genotypes(open_cohort(f"{folder}/first"), geno=0.05, maf=0.01)
        model = distsel.ForwardRegressionSelectorCV(forced=["age", "PC1"]).fit(first)
        distsel.write_score(model, f"{folder}/score.tsv")
        print(f"Variants in the score: {model.n_features_}")

        validation = distsel.evidence.validate_cohort(model, open_cohort(f"{folder}/second"))
        print(f"R² in the second cohort: {validation.estimate.value:.2f}")
        print(f"With the covariates alone: {validation.baseline.value:.2f}")


if __name__ == "__main__":
    main()
