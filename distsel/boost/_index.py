"""A block's bins: one byte a cell, made once on its worker."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from distsel._lanes import LANES
from distsel.boost import _binning, _bounds
from distsel.data import ALL, Block, ColumnSource, as_block

_TILE_CELLS = 2**19


@dataclass(frozen=True)
class Rows:
    """The training rows in order of class, which is the order of all weights and bins.

    Attributes
    ----------
    order : where each is in the source.
    codes, starts : each one's class, and where each class begins.
    weights : their sample weights, or None.
    """

    order: np.ndarray
    codes: np.ndarray
    starts: np.ndarray
    weights: np.ndarray | None

    @classmethod
    def by_class(cls, codes: np.ndarray, weights: np.ndarray | None) -> Rows:
        order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
        starts = np.append(0, np.cumsum(np.bincount(codes)))
        weights = None if weights is None else weights[order]
        return cls(order.astype(np.uint32), codes[order].astype(np.uint32), starts, weights)

    def __len__(self) -> int:
        return len(self.order)

    @property
    def n_classes(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def most_bins(self) -> int:
        return int(most_bins(len(self)))

    def first_weights(self) -> np.ndarray:
        """Weights that sum to one, and give every class the same total."""
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return weights / (self.n_classes * np.bincount(self.codes, weights))[self.codes]

    def restore(self, values: np.ndarray) -> np.ndarray:
        """Put one value per row back into the order of the source."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored


class Lanes:
    """The weights of up to eight rounds, as the bounds take them, and the scores to reach."""

    def __init__(self, weights: np.ndarray, scores: np.ndarray, rows: Rows) -> None:
        self.rows, self._exact, self._scores = rows, weights, scores
        self.weights, self.totals = _aligned(len(rows)), _aligned(rows.n_classes)
        _bounds.round_up(weights, rows.starts, self.weights, self.totals)
        count = _bounds.GROUP * min(len(rows) // (rows.n_classes * _bounds.ROW_TILE) + 1, 8)
        histograms = _aligned(count * (rows.n_classes + 2) * _bounds.STRIDE)
        self.histograms = histograms.reshape(count, -1, LANES)

    @cached_property
    def shares(self) -> np.ndarray | None:
        """Each row's largest share of the weight that a sparse column's cells need, if they do.

        The side with its zeros gets one class right at best, and the other side its own cells.
        """
        lacking = self._scores - (self.totals.max(axis=0)[: len(self._scores)] + 1) / _bounds.UNIT
        return (self._exact / lacking[:, None]).max(axis=0) if lacking.min() > 0 else None


def least_bound(score: float) -> int:
    """The bound that a column needs, if it is to reach this score."""
    return int(score * _bounds.UNIT) - 1


def _aligned(length: int) -> np.ndarray:
    """Zeroed lanes, none of which straddles two cache lines."""
    cells = np.zeros((length + 1) * LANES, np.int32)
    skip = -cells.ctypes.data // cells.itemsize % LANES
    return cells[skip : skip + length * LANES].reshape(length, LANES)


def most_bins(n_cells: Any) -> Any:
    """A bin must weigh well below the noise in an error, which falls as 1/√n."""
    return np.clip(4 * np.sqrt(n_cells), 8, 256).astype(np.int64)


class Bins(NamedTuple):
    """Columns end to end: their cells' bins, which bins are mixed, and how many each one uses."""

    cells: np.ndarray
    cell_starts: np.ndarray
    mixed: np.ndarray
    bin_starts: np.ndarray
    counts: np.ndarray

    @classmethod
    def empty(cls, cell_starts: np.ndarray, bin_starts: np.ndarray) -> Bins:
        cells, mixed = np.zeros(cell_starts[-1], np.uint8), np.zeros(bin_starts[-1], bool)
        return cls(cells, cell_starts, mixed, bin_starts, np.zeros(len(bin_starts) - 1, np.uint16))

    @classmethod
    def dense(cls, width: int, rows: Rows) -> Bins:
        steps = np.arange(width + 1)
        return cls.empty(steps * len(rows), steps * rows.most_bins)

    def fill(
        self, columns: np.ndarray, values: np.ndarray, first: int = 0, sparse: bool = False
    ) -> bool:
        """Bin these columns, whose `values` begin with column `first`. False unless finite."""
        work = np.empty(_binning.SAMPLE_SIZE, values.dtype)
        spare = np.empty(_binning.SAMPLE_SIZE, np.uint32)
        return _binning.bin_columns(values.reshape(-1), columns, first, sparse, work, spare, *self)


@dataclass
class BlockIndex:
    """What a worker keeps of a block.

    Attributes
    ----------
    columns : those worth searching: not constant, and not screened out.
    cell_rows : for a sparse block, the row of each cell.
    means : what missing cells count as, if that is known or needed.
    values : the block itself, where it is kept.
    """

    bins: Bins
    columns: np.ndarray
    cell_rows: np.ndarray | None
    means: np.ndarray | None
    values: Any = None

    def bound(self, lanes: Lanes) -> tuple[np.ndarray, np.ndarray]:
        """The columns that may matter, and for each round a score that none's stumps exceed."""
        bins, columns = self.bins, self.columns
        if self.cell_rows is not None and lanes.shares is not None:
            heavy = np.empty_like(columns)
            count = _bounds.keep_heavy(
                columns, bins.cell_starts, self.cell_rows, lanes.shares, heavy
            )
            columns = heavy[:count]
        out = np.empty((len(columns), LANES), np.int32)
        shared = (columns, bins.mixed, bins.bin_starts, bins.counts, lanes.weights)
        if self.cell_rows is None:
            cells = bins.cells.reshape(len(bins.counts), -1)
            _bounds.bound_dense(
                cells, *shared, lanes.rows.starts, lanes.totals, lanes.histograms, out
            )
        else:
            layout = (bins.cell_starts, self.cell_rows, lanes.rows.codes, lanes.totals)
            _bounds.bound_sparse(bins.cells, *shared, *layout, lanes.histograms[0], out)
        return columns, out


def index_bytes(source: ColumnSource) -> float:
    """The size of one column's index, on average."""
    n_cells = source.shape[0]
    if source.sparse:
        n_cells = int(n_cells * source.cell_bytes / (source.dtype.itemsize + 4)) + 1
    return float(n_cells * (5 if source.sparse else 1) + most_bins(n_cells) + 22)


def index_block(block: Block, rows: Rows, means: np.ndarray | None) -> BlockIndex:
    """Bin a block. Missing cells count as `means`, or else as the means over its own rows."""
    bin_block = _bin_sparse if block.source.sparse else _bin_dense
    binned = bin_block(block, rows, None) if block.source.missing is None else None
    if binned is None:
        # This is also what refuses infinity.
        statistics, _ = block.summarize(
            None if rows.weights is None else rows.restore(rows.weights)
        )
        means = statistics.mean if means is None else means
        binned = bin_block(block, rows, means)
        assert binned is not None
    bins, cell_rows = binned
    columns = np.flatnonzero(bins.counts > 1).astype(np.uint32)
    # In order of length, the loops over sparse columns' cells are predictable.
    order = np.argsort(np.diff(bins.cell_starts)[columns].clip(max=255).astype("u1"), kind="stable")
    return BlockIndex(bins, columns[order], cell_rows, means)


def _exact_float(block: Block, means: np.ndarray | None) -> type:
    return np.float32 if means is None and np.can_cast(block.values.dtype, "f4") else np.float64


def _bin_dense(block: Block, rows: Rows, means: np.ndarray | None) -> tuple[Bins, None] | None:
    width, dtype = block.shape[1], _exact_float(block, means)
    bins = Bins.dense(width, rows)
    ready = means is None and block.values.dtype == dtype and block.values.flags.f_contiguous
    if ready and (rows.order[1:] > rows.order[:-1]).all():
        return (bins, None) if bins.fill(np.arange(width), block.values.T) else None
    step = min(max(_TILE_CELLS // len(rows), 16), width)
    tile: np.ndarray = np.empty((step, len(rows)), dtype)
    for first in range(0, width, step):
        last = min(first + step, width)
        fills = None if means is None else means[first:last]
        _gather(block.values[:, first:last], ALL, block.source, rows, fills, tile)
        if not bins.fill(np.arange(first, last), tile, first):
            return None
    return bins, None


def _bin_sparse(block: Block, rows: Rows, means: np.ndarray | None) -> tuple[Bins, Any] | None:
    stored, lengths = block.values, np.diff(block.values.indptr)
    values = stored.data.astype(_exact_float(block, means))
    if means is not None:
        absent = np.isnan(values) | (values == block.source.missing)
        values[absent] = np.repeat(means, lengths)[absent]
    columns, ends = np.arange(len(lengths) + 1), stored.indptr[1:]
    bins = Bins.empty(stored.indptr + columns, np.append(0, np.cumsum(most_bins(lengths + 1))))
    if not bins.fill(columns[:-1], np.insert(values, ends, 0), sparse=True):
        return None
    places = rows.restore(np.arange(len(rows), dtype=np.uint32))
    return bins, np.insert(places[stored.indices], ends, 0)


def _gather(
    values: np.ndarray, columns: Any, source: ColumnSource, rows: Rows, means: Any, out: np.ndarray
) -> None:
    """Copy columns of a dense block into the rows of `out`, in order of class, and fill them."""
    if values.dtype == np.float16:
        values, columns = values[:, columns].astype(np.float32), ALL
    row_step, column_step = (stride // values.itemsize for stride in values.strides)
    span = (values.shape[0] - 1) * row_step + (values.shape[1] - 1) * column_step + 1
    _binning.gather(
        as_strided(values, (span,), (values.itemsize,), writeable=False),
        rows.order * np.uint64(row_step),
        np.arange(values.shape[1])[columns] * column_step,
        len(rows) if row_step == 1 else 64,
        np.nan if source.missing is None else float(source.missing),
        np.zeros(0) if means is None else np.array(means),
        out,
    )


def read_columns(
    source: ColumnSource, kept: Any, means: np.ndarray | None, columns: np.ndarray, rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    """Some of a block's columns, as rows of float64 with no cell missing, and their means."""
    if kept is None and source.resident:
        kept = source.read()
    block = as_block(source.read(ALL, columns) if kept is None else kept, source)
    stored, wanted = block.values, ALL if kept is None else columns
    if source.sparse:
        stored, wanted = block.take(wanted), ALL
    values = np.empty((len(columns), len(rows)))
    if means is not None:
        _gather(stored, wanted, source, rows, means[columns], values)
        return values, means[columns]
    _gather(stored, wanted, source, rows, None, values)
    if rows.weights is None:
        return values, np.einsum("ji->j", values) / len(rows)
    return values, np.einsum("ji,i->j", values, rows.weights) / rows.weights.sum()
