"""What a worker keeps of a block: a byte a cell if it is dense, and else its sorted cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from distsel._lanes import LANES, aligned_empty
from distsel.boost import _binning, _bounds
from distsel.boost._presorted import CELL_BYTES, Presorted, presort_dense, presort_sparse
from distsel.boost._rows import Rows
from distsel.data import ALL, Block, ColumnSource, SparseBlock

_TILE_CELLS = 2**19
# What sorting takes for each stored cell of a sparse block, at its peak.
_SORTING_BYTES = 70


class RoundWeights:
    """The weights of up to eight rounds, as the loops of `_bounds` take them, and their scratch."""

    def __init__(self, weights: np.ndarray, rows: Rows, binned: bool) -> None:
        order = rows.order if binned else np.arange(rows.size)
        has_many_classes = rows.n_classes > 2
        self.codes, self.weights = rows.codes[order], _zeroed(rows.size)
        self.totals = _zeroed(rows.n_classes)
        self.sides = _zeroed(2 * _bounds.STRIDE + rows.n_classes) if has_many_classes else None
        given = (np.require(weights, None, "W"), order.astype(np.uint32), self.codes)
        signed = not (binned or has_many_classes)
        _bounds.round_up(*given, signed, self.weights, self.totals)
        # With several tiles of rows, more columns share each while it is in the cache.
        n_groups = min(rows.size // (rows.n_classes * _bounds.ROW_TILE) + 1, 8)
        self._n_histograms = _bounds.GROUP * n_groups

    @cached_property
    def tiles(self) -> np.ndarray:
        """Short runs of rows of one class: the first row, the row after the last, and the class."""
        changes = np.flatnonzero(self.codes[1:] != self.codes[:-1]) + 1
        return np.array(
            [
                (first, min(first + _bounds.ROW_TILE, stop), int(self.codes[first]))
                for start, stop in pairwise([0, *changes.tolist(), len(self.codes)])
                for first in range(start, stop, _bounds.ROW_TILE)
            ]
        )

    @cached_property
    def histograms(self) -> np.ndarray:
        cells = _zeroed(self._n_histograms * len(self.totals) * _bounds.STRIDE)
        return cells.reshape(self._n_histograms, -1, LANES)


def least_bound(score: float) -> int:
    """The bound that a column needs, if it is to reach this score."""
    return int(score * _bounds.UNIT) - 1


def _zeroed(length: int) -> np.ndarray:
    cells = aligned_empty(length * LANES, np.int32).reshape(length, LANES)
    cells[:] = 0
    return cells


@dataclass
class SortedIndex:
    """All of a block's columns, presorted."""

    presorted: Presorted

    @property
    def keys(self) -> np.ndarray:
        return self.presorted.keys

    def keep(self, chosen: np.ndarray) -> None:
        self.presorted = self.presorted.select(chosen)

    def bound(self, rounds: RoundWeights) -> np.ndarray:
        """For each key and round, a score that none of its stumps exceeds."""
        presorted, out = self.presorted, np.empty((len(self.keys), LANES), np.int32)
        cells = (presorted.firsts, presorted.stops, presorted.rows, presorted.gaps)
        _bounds.bound_presorted(
            *cells, rounds.weights, rounds.codes, rounds.totals, rounds.sides, out
        )
        return out

    def read(self, source: ColumnSource, places: np.ndarray, rows: Rows) -> Presorted:
        """The sorted cells of the keys in these ascending places."""
        return self.presorted.select(places).compacted()


@dataclass
class BinnedIndex:
    """A dense block's bins, with a row for each column.

    Attributes
    ----------
    keys : those of the columns worth searching: not constant, and not screened out.
    mixed, n_bins : which bins may hold several values, and how many each column uses.
    means : the columns' means, if known.
    has_missing : whether there may be cells that count as those.
    held : the block's columns in memory, where they are kept.
    """

    first_feature: int
    keys: np.ndarray
    bins: np.ndarray
    mixed: np.ndarray
    n_bins: np.ndarray
    means: np.ndarray | None
    has_missing: bool
    held: ColumnSource | None = None

    def keep(self, chosen: np.ndarray) -> None:
        self.keys = self.keys[chosen]

    def bound(self, rounds: RoundWeights) -> np.ndarray:
        padding = np.zeros(-len(self.keys) % _bounds.GROUP, np.int64)
        columns = np.concatenate([(self.keys >> 1) - self.first_feature, padding])
        out = np.empty((len(columns), LANES), np.int32)
        room = (rounds.weights, rounds.tiles, rounds.totals, rounds.sides, rounds.histograms)
        _bounds.bound_dense(self.bins, columns, self.mixed, self.n_bins, *room, out)
        return out[: len(self.keys)]

    def read(self, source: ColumnSource, places: np.ndarray, rows: Rows) -> Presorted:
        features = self.keys[places] >> 1
        columns = features - self.first_feature
        values = _transposed((self.held or source).read(ALL, columns))
        means = None if self.means is None else self.means[columns]
        if self.has_missing and means is not None:
            _fill(values, source, means[:, None])
        return presort_dense(features, values, means, rows)


def _most_bins(n_rows: int) -> int:
    """A bin must weigh well below the noise in an error, which falls as 1/√n."""
    return int(min(max(4 * n_rows**0.5, 8), 256))


class IndexPlan(NamedTuple):
    """Which compiled loops a source's index takes, and what a column costs on average.

    Attributes
    ----------
    binnable : whether its blocks can be binned. A sparse source's are always sorted.
    cells : how many cells a column stores.
    kept_bytes, sorting_bytes : the size of a column's index, and what sorting it takes besides.
    """

    binnable: bool
    cells: float
    kept_bytes: float
    sorting_bytes: float

    @classmethod
    def of(cls, source: ColumnSource) -> IndexPlan:
        n_rows = source.shape[0]
        if not source.sparse:
            return cls(True, n_rows, n_rows + _most_bins(n_rows) + 18, 2 * CELL_BYTES * n_rows)
        cells = n_rows * (source.cell_bytes / (source.dtype.itemsize + 4))
        kept = cells * (5 + _exact_float(source, False).itemsize) + 64
        return cls(False, cells, kept, _SORTING_BYTES * cells)


def narrowed(source: ColumnSource) -> ColumnSource:
    """A block of joined matrices in its own dtype, unless it would then take other loops."""
    narrow = source.narrowed()
    return narrow if narrow.sparse == source.sparse else source


def index_block(
    block: Block, first_feature: int, rows: Rows, means: np.ndarray | None, binned: bool
) -> BinnedIndex | SortedIndex:
    """Missing cells count as `means`, or else as the means over the block's own rows."""
    make = _bin_block if binned else _sort_block
    if block.source.missing is None:
        # Most blocks need no statistics. This gives None if a cell turns out not to be finite.
        index = make(block, first_feature, rows, means, has_missing=False)
        if index is not None:
            return index
    # Summarising also refuses infinity.
    statistics, _ = block.summarize(rows.weights)
    means = statistics.mean if means is None else means
    index = make(block, first_feature, rows, means, has_missing=True)
    assert index is not None
    return index


def _exact_float(source: ColumnSource, has_missing: bool) -> np.dtype:
    """The smallest float that holds every value exactly, and any mean that fills a cell."""
    return np.dtype("f4" if not has_missing and np.can_cast(source.dtype, "f4") else "f8")


def _transposed(values: np.ndarray) -> np.ndarray:
    return np.array(values.T, float, order="C")


def _missing_code(source: ColumnSource) -> float:
    return np.nan if source.missing is None else float(source.dtype.type(source.missing))


def _fill(values: np.ndarray, source: ColumnSource, means: np.ndarray) -> None:
    np.copyto(values, means, where=np.isnan(values) | (values == _missing_code(source)))


def _sort_block(
    block: Block, first_feature: int, rows: Rows, means: Any, has_missing: bool
) -> SortedIndex | None:
    stored = block.to_csc() if isinstance(block, SparseBlock) else None
    values = _transposed(block.take()) if stored is None else stored.data
    if has_missing:
        cell_means = means[:, None] if stored is None else means.repeat(np.diff(stored.indptr))
        _fill(values, block.source, cell_means)
    elif not np.isfinite(values).all():
        return None
    if stored is None:
        presorted = presort_dense(first_feature + np.arange(len(values)), values, means, rows)
    else:
        presorted = presort_sparse(first_feature, stored, means, rows)
    narrow = presorted.values.astype(_exact_float(block.source, has_missing), copy=False)
    return SortedIndex(presorted._replace(values=narrow))


def _bin_block(
    block: Block, first_feature: int, rows: Rows, means: Any, has_missing: bool
) -> BinnedIndex | None:
    width, most = block.shape[1], _most_bins(rows.size)
    dtype = _exact_float(block.source, has_missing)
    bins, mixed = np.empty((width, rows.size), np.uint8), np.ones((width, most), bool)
    n_bins = np.full(width, most)
    in_order = bool((rows.order[1:] > rows.order[:-1]).all())
    step = min(max(_TILE_CELLS // rows.size, 16), width)
    room = np.empty((step, rows.size), dtype)
    for first in range(0, width, step):
        span = slice(first, first + step)
        stored = block.take(span)
        ready = in_order and not has_missing and stored.dtype == dtype and stored.flags.f_contiguous
        tile = stored.T if ready else room[: stored.shape[1]]
        if not ready:
            _gather(stored, block.source, rows, means[span].copy() if has_missing else None, tile)
        if stored.dtype.kind == "f" and not np.isfinite(tile).all():
            return None
        # A store may give read-only blocks, and one kind of array needs one compilation.
        _bin_tile(as_strided(tile, writeable=False), bins[span], mixed[span], n_bins[span])
    varies = (n_bins > 1) | mixed[:, 0]
    keys = 2 * (first_feature + np.flatnonzero(varies))
    return BinnedIndex(first_feature, keys, bins, mixed, n_bins, means, has_missing)


def _bin_tile(values: np.ndarray, bins: np.ndarray, mixed: np.ndarray, n_bins: np.ndarray) -> None:
    (width, n_rows), most = values.shape, mixed.shape[1]
    states, room = np.empty(width, np.uint8), np.empty(256, values.dtype)
    _binning.bin_by_spread(values, bins, np.zeros(most, np.int32), states)
    if len(uneven := np.flatnonzero(states == _binning.UNEVEN)):
        stride = max(n_rows // max(2 * most, min(n_rows // 32, 8 * most)), 1)
        samples = np.sort(values[uneven, ::stride], axis=1)
        _binning.bin_by_samples(values, uneven, samples, most, room, bins)
    if (states != _binning.DONE).any():
        _binning.trim(values, states, bins, room, mixed, n_bins)


def _gather(values: np.ndarray, source: ColumnSource, rows: Rows, means: Any, out: Any) -> None:
    """Copy columns into the rows of `out`, in order of class, with `means` for missing cells."""
    code = _missing_code(source)
    if values.dtype == np.float16:
        values = values.astype(np.float32)
    row_step, column_step = (stride // values.itemsize for stride in values.strides)
    span = (values.shape[0] - 1) * row_step + (values.shape[1] - 1) * column_step + 1
    cells = as_strided(values, (span,), (values.itemsize,), writeable=False)
    # Where a column's cells lie far apart, a few rows at a time stay in the cache.
    tile = rows.size if row_step == 1 else 64
    _binning.gather(cells, rows.order * np.uint64(row_step), column_step, tile, code, means, out)
