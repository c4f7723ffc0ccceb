"""Size factors of bulk samples, by the median of ratios (Anders and Huber, 2010).

A few highly expressed genes make up much of a total, so that a change in them would seem to
change all others. The median over genes is not moved by a few.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from distsel.data import FEWEST_GENES, ColumnSource, as_block, compact
from distsel.engine import fetch_columns

# Bulk samples share at least this much of the genes that a typical one detects. Cells share few.
_SHARED_BY_BULK = 0.25
# A library with less than this share of the median total has failed, and shapes no reference.
_FAILED = 0.05
_BAND_CELLS = 2**23
# The reference of a large study is thinned to so many cells, but keeps so many genes.
_MOST_CELLS, _ENOUGH_GENES = 2**26, 1000


def find_reference(
    source: ColumnSource, means: np.ndarray, depths: np.ndarray, weights: np.ndarray
) -> np.ndarray | None:
    """Each column's geometric mean, or 0 if a sample lacks it. None if these are no bulk samples.

    `means` are the columns' mean counts, and `depths` the rows' totals over the median total.
    """
    genes = np.flatnonzero(means >= 1)
    most_genes = max(_MOST_CELLS // len(depths), _ENOUGH_GENES)
    step = max(math.ceil(len(genes) / most_genes), 1)
    genes = genes[::step]
    needed = max(_SHARED_BY_BULK * np.minimum(means, 1).sum() / step, FEWEST_GENES)
    if len(genes) < needed:
        return None
    rows = np.flatnonzero(depths >= _FAILED)
    sums, weights = np.zeros(len(genes)), weights[rows]
    for band, counts in _bands(source.subset(compact(rows)), genes):
        sums += weights[band] @ np.log(np.where(counts > 0, counts, np.nan))
        if np.count_nonzero(~np.isnan(sums)) < needed:
            return None
    reference = np.zeros(len(means))
    reference[genes] = np.nan_to_num(np.exp(sums / weights.sum()))
    return reference


def median_ratios(source: ColumnSource, genes: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each row's median, over these columns, of its count over the `reference`.

    Where most of the counts are zero, it is the ratio of the totals.
    """
    factors = np.empty(source.shape[0])
    for band, counts in _bands(source, genes):
        is_known = ~np.isnan(counts)
        # NaN is sorted last.
        ratios = np.sort(counts / reference, axis=1)
        last = np.maximum(is_known.sum(axis=1, keepdims=True) - 1, 0)
        middle = np.take_along_axis(ratios, np.hstack([last // 2, (last + 1) // 2]), axis=1)
        median = np.sqrt(middle.prod(axis=1))
        of_totals = np.maximum(np.nansum(counts, axis=1), 1) / np.maximum(is_known @ reference, 1)
        factors[band] = np.where(median > 0, median, of_totals)
    return factors


def _bands(source: ColumnSource, genes: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """The counts of these genes, a band of rows at a time."""
    step = max(_BAND_CELLS // len(genes), 1)
    for top in range(0, source.shape[0], step):
        band = slice(top, top + step)
        part = source.subset(band)
        yield band, as_block(fetch_columns(part, genes), part.subset(columns=genes)).to_float()
