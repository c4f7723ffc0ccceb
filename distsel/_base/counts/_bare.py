"""Judge a table that does not say what it holds, from a sample of its cells."""

from __future__ import annotations

import numpy as np

from distsel._base.outcomes import Outcome
from distsel.data import (
    FEWEST_GENES,
    ColumnSource,
    FeatureMatrix,
    are_counts,
    as_block,
    compact,
    likely_counts,
)

# The sample has so many rows, and columns with about so many stored cells, from a few runs.
_MOST_ROWS = 1000
_STORED_CELLS = 2**18
_FEWEST_COLUMNS = 1000
_N_RUNS = 4
# Of those columns, so many of the fullest are judged.
_DENSE_COLUMNS = 200
_LARGEST_LOG = 30
# A wider table is of hashed words or the like, and a list of its columns could exceed the memory.
_MOST_GENES = 2**20
# The level of the test of whether the samples' totals differ with the outcome.
_LEVEL = 0.01
# Depth moves all genes together, so their sum varies so much more than that of unrelated columns.
_COMMON_VARIANCE = 2.0
# And at least this share of them rise with that sum.
_RISING = 0.8
# A count's variance is at least its mean. That of a rating or a category is mostly under this.
_LEAST_DISPERSION = 0.8
# Neighbouring pixels, or points of a spectrum, differ by less than this share of what others do.
_SMOOTH = 0.6
# A column is taken for a covariate only if it is so many standard errors from any gene.
_SURE = 3.0
# An age or a weight varies by less than this share of its mean.
_STEADY = 0.6


def depth_follows_outcome(matrix: FeatureMatrix, outcome: Outcome, forced: np.ndarray) -> bool:
    """Whether the matrix seems to hold sequencing counts, whose totals differ with the outcome."""
    width = matrix.shape[1] - len(forced)
    if not FEWEST_GENES <= width <= _MOST_GENES or matrix.variants is not None:
        return False
    genes = likely_counts(matrix, forced, estimated=True)
    if len(genes) < FEWEST_GENES:
        return False
    rows, counts = _sample(matrix.source, genes)
    counts = counts[:, (counts >= 0).all(axis=0)]
    if counts.shape[1] < FEWEST_GENES or not _has_depth(counts):
        return False
    # Logarithms to base 2 are often whole too.
    if counts.max() < _LARGEST_LOG and np.median(counts[counts > 1] % 1) > 0:
        return False
    from scipy.stats import kruskal

    bins = outcome.take(rows).bins(max(len(rows) // 8, 1))
    totals = counts.sum(axis=1)
    groups = [totals[bins == each] for each in np.unique(bins)]
    return len(groups) > 1 and bool(kruskal(*groups).pvalue <= _LEVEL)


def _has_depth(counts: np.ndarray) -> bool:
    """Whether the columns rise and fall together as genes do, and not as ratings or pixels."""
    means, variances = counts.mean(axis=0), counts.var(axis=0)
    z = (counts - means) / np.sqrt(np.maximum(variances, 1e-300))
    near, far = (
        np.median((z - np.roll(z, step, axis=1)).var(axis=0)) for step in (1, len(means) // 2)
    )
    return bool(
        z.sum(axis=1).var() > _COMMON_VARIANCE * len(means)
        and np.mean(z.sum(axis=1) @ z > 0) >= _RISING
        and np.median(variances / means) >= _LEAST_DISPERSION
        and near >= _SMOOTH * far
    )


def covariates_among(matrix: FeatureMatrix, forced: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """Those of the forced columns that cannot be counts like the other `genes`."""
    rows, counts = _sample(matrix.source, genes)
    part = matrix.source.subset(columns=forced)
    values = as_block(part.read(), part).to_float().T
    depths = np.log1p(counts).mean(axis=1)
    return forced[[not are_counts(x).all() or _is_steady(x[rows], depths) for x in values]]


def _is_steady(values: np.ndarray, depths: np.ndarray) -> bool:
    """Whether whole numbers vary less than counts must, or never vanish and ignore the depth."""
    is_known = ~np.isnan(values)
    values, depths = values[is_known], depths[is_known]
    if len(values) < 3 or not values.any():
        return False
    if values.var() < values.mean() * (1 - _SURE * np.sqrt(2 / len(values))):
        return True
    if not values.all() or values.std() > _STEADY * values.mean() or not depths.var():
        return False
    # A gene's log count rises with the log depth at a slope of one.
    logs, depths = np.log(values), depths - depths.mean()
    slope = logs @ depths / (depths @ depths)
    error = np.sqrt(np.var(logs - slope * depths) / (depths @ depths))
    return bool(slope < min(0.5, 1 - _SURE * error))


def _sample(source: ColumnSource, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some rows, and their counts in the fullest columns of a few runs. Missing cells are zero."""
    n_rows, rng = source.shape[0], np.random.default_rng(0)
    rows = np.sort(rng.choice(n_rows, min(n_rows, _MOST_ROWS), replace=False))
    stored_in_a_column = max(source.n_stored(), 1) / source.shape[1] * len(rows) / n_rows
    width = max(int(_STORED_CELLS / stored_in_a_column), _FEWEST_COLUMNS)
    if len(genes) > width:
        genes = np.concatenate([run[: width // _N_RUNS] for run in np.array_split(genes, _N_RUNS)])
    part = source.subset(compact(rows), compact(genes))
    values = part.read()
    filled = np.asarray((values > 0).sum(axis=0))
    fullest = np.sort(np.argsort(-filled, kind="stable")[:_DENSE_COLUMNS])
    counts = np.nan_to_num(as_block(values, part).to_float(fullest))
    return rows, counts[:, counts.any(axis=0)]
