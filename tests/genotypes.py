"""A cohort with linked, rare and badly called variants, and PLINK 2 to check against."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

needs_plink2 = pytest.mark.skipif(not shutil.which("plink2"), reason="needs PLINK 2")


def plink2(*options):
    line = ["plink2", "--memory", "640", "--threads", "1", "--out", "plink", *map(str, options)]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def draw_calls(n=400, d=60, seed=0):
    """Every fifth variant is nearly the one before. Frequencies start very low, and rise."""
    rng = np.random.default_rng(seed)
    calls = rng.binomial(2, np.geomspace(0.002, 0.5, d), (n, d)).astype(float)
    calls[:, 4::5] = np.where(rng.random((n, d // 5)) < 0.9, calls[:, 3::5], calls[:, 4::5])
    calls[:, ::3] = 2 - calls[:, ::3]
    calls[rng.random((n, d)) < rng.uniform(0, 0.1, d)] = np.nan
    return calls


def write_bed(path, calls, swapped=False, **changes):
    (n, d), swapped = calls.shape, np.broadcast_to(swapped, calls.shape[1])
    fields = {
        "fid": [f"f{i}" for i in range(n)],
        "iid": [f"p{i}" for i in range(n)],
        "chromosome": 1 + 2 * np.arange(d) // d,
        "sid": [f"rs{j}" for j in range(d)],
        "bp_position": 100 * np.arange(1, d + 1),
        "allele_1": np.where(swapped, "G", "A"),
        "allele_2": np.where(swapped, "A", "G"),
    }
    to_bed(path, np.where(swapped, 2 - calls, calls), fields | changes)
    return path


def write_table(path, **columns):
    table = pd.DataFrame(columns)
    people = pd.DataFrame(
        {"FID": table.index.map("f{}".format), "IID": table.index.map("p{}".format)}
    )
    people.join(table).to_csv(path, sep=" ", index=False, na_rep="NA")


def filled(calls):
    return np.where(np.isnan(calls), np.nanmean(calls, axis=0), calls)


def minor_counts(calls):
    return np.minimum(np.nansum(calls, axis=0), np.nansum(2 - calls, axis=0))
