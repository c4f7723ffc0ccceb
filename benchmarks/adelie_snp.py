"""adelie's lasso on its own SNP matrix, in adelie's environment. It prints its path as JSON.

python adelie_snp.py COHORT STUDY.npz MOST_VARIANTS SETTINGS_JSON

The study has y, the covariates, and each variant's deviation. The beds are converted once, beside
themselves, and that is not timed.
"""

import json
import sys
import time
from pathlib import Path

import adelie
import numpy as np

_CODES = np.array([2, -9, 1, 0], np.int8)
_CALLS = _CODES[np.arange(256)[:, None] >> 2 * np.arange(4) & 3]


def snp_matrix(bed, n_people):
    stored = adelie.io.snp_unphased(str(converted := bed.with_suffix(".snpdat")))
    if not converted.exists():
        packed = np.fromfile(bed, np.uint8, offset=3).reshape(-1, -(-n_people // 4))
        calls = _CALLS[packed].reshape(len(packed), -1)[:, :n_people]
        stored.write(np.asfortranarray(calls.T))
    return stored


def lasso_path(cohort, study, most, settings):
    y, covariates, deviations = study["y"], study["covariates"], study["deviations"]
    beds = sorted(cohort.glob("chr*.bed"), key=lambda bed: int(bed.stem[3:]))
    files, dtype = [snp_matrix(bed, len(y)) for bed in beds], settings.pop("dtype", "float64")
    dtype, times = np.dtype(dtype).type, []

    def is_done(state):
        times.append(time.perf_counter() - start)
        return state.betas[-1].count_nonzero() - covariates.shape[1] > most

    start = time.perf_counter()
    parts = [adelie.matrix.snp_unphased(file, dtype=dtype) for file in files]
    X = adelie.matrix.concatenate([np.asfortranarray(covariates, dtype), *parts], axis=1)
    # Penalising by σ standardises without a copy.
    penalty = np.append(np.zeros(covariates.shape[1]), np.where(deviations > 0, deviations, 1e6))
    family = adelie.glm.binomial if len(set(y)) == 2 else adelie.glm.gaussian
    options = {"progress_bar": False, "early_exit": False, "exit_cond": is_done} | settings
    state = adelie.grpnet(X, family(y.astype(dtype)), penalty=penalty.astype(dtype), **options)
    return [
        {"seconds": seconds, "columns": b.indices.tolist(), "weights": b.data.tolist(), "bias": c}
        for seconds, b, c in zip(times, state.betas, state.intercepts.tolist(), strict=False)
    ]


if __name__ == "__main__":
    cohort, study, most, settings = sys.argv[1:]
    print(json.dumps(lasso_path(Path(cohort), np.load(study), int(most), json.loads(settings))))
