"""The workers' side: make bands of Gram matrices, multiply them by β, and sum them.

A band is some rows of the lower triangle, for the kernels on one set of columns. Cutting by rows
spreads any one kernel over all workers, and each sends only its own rows of the combined kernel.
A band's values are its stack: an array with a row for each kernel, which `_loops` describes.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from distsel._kernels import add_to
from distsel.data import (
    ALL,
    Buffer,
    ColumnSource,
    Index,
    Scaling,
    read_block,
    read_only,
    read_tiles,
)
from distsel.engine import PRODUCT_DEPTH

if TYPE_CHECKING:
    from distsel.engine import Region, Slot

# Inner products over so few columns take less time to compute in the loop than to store and read.
_FEW_COLUMNS = 8


@dataclass(frozen=True)
class View:
    """Kernels that share their columns, and so their inner products.

    Attributes
    ----------
    members : the kernels' positions in the bank.
    table : a row for each kernel, as `_loops.evaluate` takes it.
    function : a user's kernel, whose values then stand in for the inner products.
    """

    columns: np.ndarray
    scaling: Scaling
    members: np.ndarray
    table: np.ndarray
    function: Any = None


@dataclass(frozen=True)
class Band:
    """How one block's stack is made. The placement's constants are the list of its bands.

    Attributes
    ----------
    first, stop : the band's first row, and the row after its last.
    kernels, table, function : some of a `View`'s members, their rows of its table, its function.
    stored : whether a stack that is not kept in memory is read from disk, rather than made again.
    scaling : that of the columns, if the block's source is the columns of all rows up to `stop`.
    norms : the rows' squared norms, if its source is instead the band's inner products.
    """

    first: int
    stop: int
    kernels: np.ndarray
    table: np.ndarray
    function: Any
    stored: bool
    scaling: Scaling | None
    norms: np.ndarray | None

    def __call__(self, source: ColumnSource, region: Region) -> np.ndarray:
        return make_stack(source, self)


def area(first: Any, stop: Any) -> Any:
    """The entries in these rows of a lower triangle."""
    return (stop * (stop + 1) - first * (first + 1)) // 2


def tile_depth(source: ColumnSource) -> int:
    """The fewest columns in a tile. With fewer, adding up the tiles' products takes the time."""
    return min(PRODUCT_DEPTH, source.shape[0] // 4 + 1)


def call_kernel(function: Any, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A user's kernel between two sets of rows."""
    values = function(left, right)
    values = np.ascontiguousarray(values.toarray() if hasattr(values, "toarray") else values, float)
    expected = (len(left), len(right))
    if values.shape != expected:
        raise ValueError(f"The kernel {function!r} gave shape {values.shape}, not {expected}.")
    return np.require(values, requirements="W")


def sum_inner_products(slots: Iterable[Slot]) -> Any:
    """Z Zᵀ over these blocks of columns, whose constants are the scaling of all columns."""
    total = None
    for slot in slots:
        for _, tile in slot.data.tiles(slot.constants[slot.region.columns], 1, PRODUCT_DEPTH):
            total = add_to(total, tile.inner(tile))
    return total


def make_stack(
    source: ColumnSource,
    band: Band,
    rows: np.ndarray | None = None,
    kernels: Index = ALL,
    buffer: Buffer | None = None,
) -> np.ndarray:
    """A band's stack; or that of some of its kernels, as if there were only these rows."""
    first = band.first if rows is None else int(np.searchsorted(rows, band.first))
    factors, norms = _inner_products(source, band, rows, first)
    return evaluate_stack(factors, norms[first:], norms, band.table[kernels], first, buffer)


def evaluate_stack(
    factors: Any,
    row_norms: Any,
    column_norms: Any,
    table: np.ndarray,
    first: int,
    buffer: Buffer | None = None,
) -> np.ndarray:
    """The kernels' values, from inner products or from a pair of matrices whose product they are.

    A negative `first` asks for whole rows, and not a band of the triangle. The stack is read-only
    like one from disk, so that the loops over it compile once.
    """
    from distsel.mkl._loops import BATCH_ENTRIES, evaluate

    left, right = factors if isinstance(factors, tuple) else (factors, np.empty((0, 0)))
    length = len(left) * len(column_norms) if first < 0 else area(first, len(column_norms))
    stack = (buffer or Buffer(np.float32)).take((len(table), length))
    scratch = np.empty((3, BATCH_ENTRIES + len(column_norms)))
    evaluate(left, right, row_norms, column_norms, table.copy(), first, scratch, stack)
    return read_only(stack)


def _inner_products(
    source: ColumnSource, band: Band, rows: np.ndarray | None, first: int
) -> tuple[Any, Any]:
    """The band's inner products, or two factors of them, and the squared norms of all its rows."""
    if band.scaling is None:
        assert band.norms is not None
        if rows is None:
            return np.array(source.read(), order="C"), band.norms[: band.stop].copy()
        return source.read(rows[first:] - band.first, rows), band.norms[rows]
    source = source if rows is None else source.subset(rows)
    if band.function is not None or source.shape[1] <= _FEW_COLUMNS:
        values = read_block(source).standardize(band.scaling).to_numpy()
        norms: Any = np.vecdot(values, values)
        if band.function is not None:
            return call_kernel(band.function, values[first:], values), norms
        return (values[first:].copy(), values.T.copy()), norms
    inner = norms = None
    for _, tile in read_tiles(source, band.scaling, tile_depth(source)):
        inner = add_to(inner, tile.take_rows(slice(first, None)).inner(tile))
        norms = add_to(norms, tile.squared_norms())
    return inner, norms


def multiply_bands(
    slots: Iterable[Slot],
    duals: np.ndarray,
    wanted: np.ndarray,
    *,
    traced: bool = False,
    squared: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Kβ at the nonzero entries of `duals`, a row for each kernel: 0 unless it is `wanted`.

    If `traced`, Σ βᵢ Kᵢᵢ too. If `squared`, each entry of K is squared first.
    """
    from distsel.mkl._loops import multiply

    offsets = [0, *np.cumsum(np.count_nonzero(duals, axis=1)).tolist()]
    support = np.flatnonzero(duals.any(axis=0))
    products, traces = np.zeros((len(wanted), offsets[-1])), np.zeros(len(wanted))
    buffer = Buffer(np.float32)
    sums = np.empty(duals.shape[1])
    last_rows = None
    for slot in slots:
        band: Band = slot.constants[slot.index]
        # Each kernel's row of `products`, or -1 to skip it.
        targets = np.where(wanted[band.kernels], band.kernels, -1)

        # Take the stack as it is held, or make it again for the support vectors.
        is_held = band.stored or slot.kept
        if is_held:
            rows: Any = slice(band.stop)
            first, stack = band.first, slot.data
        else:
            rows = support[support < band.stop]
            first = int(np.searchsorted(rows, band.first))
            if first == len(rows):
                continue
            stack = make_stack(slot.source, band, rows, np.flatnonzero(targets >= 0), buffer)
            targets = targets[targets >= 0]
        if squared:
            stack = read_only(np.square(stack))

        # Consecutive bands mostly cover the same rows, and then share these parts of each β.
        if last_rows != (band.stop, is_held):
            last_rows = (band.stop, is_held)
            problems = [(dual, np.flatnonzero(dual)) for dual in duals[:, rows].copy()]
        for (dual, nonzero), offset in zip(problems, offsets, strict=False):
            multiply(stack, first, dual, nonzero, targets, sums, offset, products)
        if traced:
            dual = problems[0][0]
            diagonal = area(first, np.arange(first, len(dual)) + 1) - 1
            traces[band.kernels] += stack[:, diagonal] @ dual[first:]
    return products, traces


def combine_bands(slots: Iterable[Slot], weights: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """The weighted sum of the kernels, by each band's first row and the row after its last."""
    from distsel.mkl._loops import accumulate

    totals: dict[tuple[int, int], np.ndarray] = {}
    buffer = Buffer(np.float32)
    for slot in slots:
        band: Band = slot.constants[slot.index]
        own = weights[band.kernels]
        if band.stored or slot.kept:
            stack = slot.data
        else:
            stack = make_stack(slot.source, band, None, np.flatnonzero(own), buffer)
            own = own[own != 0]
        span = (band.first, band.stop)
        if span not in totals:
            totals[span] = np.zeros(area(*span))
        accumulate(stack, own, totals[span])
    return totals
