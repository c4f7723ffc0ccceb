"""Small PLINK cohorts, in which the status follows variants 1, 4 and 6."""

import numpy as np
from bed_reader import to_bed

EFFECT, OTHER = np.array(list("AACCGTAG")), np.array(list("GCTAAGTC"))
COMPLEMENT = str.maketrans("ACGT", "TGCA")


def simulate(n=120):
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.4, (n, 8)).astype(float)
    status = 1 + (calls[:, 1] - calls[:, 4] + calls[:, 6] + rng.normal(0, 0.1, n) > 0.5)
    calls[rng.random(calls.shape) < 0.03] = np.nan
    return calls, status


def write_bed(path, columns=slice(None), swapped=False, n=120, **changes):
    """`swapped` says which of all the variants count their other allele."""
    calls, status = simulate(n)
    variants = {
        "chromosome": np.array(["1"] * 6 + ["23"] * 2),
        "sid": np.array([f"rs{j}" for j in range(8)]),
        "bp_position": 100 * np.arange(1, 9),
        "allele_1": np.where(swapped, OTHER, EFFECT),
        "allele_2": np.where(swapped, EFFECT, OTHER),
    }
    people = {"fid": np.arange(n) + 1001, "iid": np.arange(n) + 1001, "pheno": status}
    fields = people | variants | changes
    fields |= {name: np.asarray(fields[name])[columns] for name in variants}
    to_bed(path, np.ascontiguousarray(np.where(swapped, 2 - calls, calls)[:, columns]), fields)
    return path
