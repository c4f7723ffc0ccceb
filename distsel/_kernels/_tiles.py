"""Standardised float64 pieces of a block, small enough for the cache. Sparse ones stay sparse."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from distsel.data import ALL, Block, ColumnSource, Index, as_block, read_block

TILE_CELLS = 2**17
# A tile whose product with itself is summed must be this deep to repay the addition.
PRODUCT_DEPTH = 1024
_READ_BYTES = 16 * 2**20
# Above this share of stored cells, a dense product is the faster one.
_SPARSE_SHARE = 0.06


@dataclass(frozen=True)
class Scaling:
    """z = (x − mean) · scale, or x · scale if not `centred`. A missing x counts as the mean."""

    mean: np.ndarray
    scale: Any = None
    centred: bool = True

    def __getitem__(self, columns: Index) -> Scaling:
        scale = None if self.scale is None else self.scale[columns]
        return Scaling(self.mean[columns], scale, self.centred)


@dataclass(frozen=True)
class Tile:
    """The matrix Z = values − offset. Only sparse values have an offset, one per column.

    `absent` marks the cells that were missing, if any were.
    """

    values: Any
    offset: np.ndarray | None = None
    absent: Any = None

    def rows(self, rows: Index) -> Tile:
        return Tile(self.values[rows], self.offset)

    def dense(self) -> np.ndarray:
        return self.values if self.offset is None else self.values.toarray() - self.offset

    def times(self, matrix: np.ndarray) -> np.ndarray:
        """Z · matrix."""
        product = self.values @ matrix
        return product if self.offset is None else product - self.offset @ matrix

    def sums(self, vectors: Any) -> np.ndarray:
        """vectors · Z, for a dense or sparse matrix of row vectors."""
        product = _dense(vectors @ self.values)
        if self.offset is not None:
            product -= np.outer(vectors.sum(axis=1), self.offset)
        return product

    def squared_norms(self) -> np.ndarray:
        """The diagonal of Z Zᵀ."""
        if self.offset is None:
            return np.vecdot(self.values, self.values)
        squares = self.values.multiply(self.values).sum(axis=1)
        return squares - 2 * (self.values @ self.offset) + self.offset @ self.offset

    def distances(self, points: np.ndarray, which: np.ndarray, metric: np.ndarray) -> np.ndarray:
        """Σⱼ metricⱼ (Zᵢⱼ − points[whichᵢ, j])² for each row i."""
        if self.offset is None:
            gaps = points.take(which, axis=0)
            gaps -= self.values
            return np.square(gaps, out=gaps) @ metric
        cells, points = self.values.tocoo(), points + self.offset
        changes = cells.data * (cells.data - 2 * points[which[cells.row], cells.col])
        stored = np.bincount(cells.row, changes * metric[cells.col], len(which))
        return stored + (points**2 @ metric)[which]

    def inner(self, other: Tile) -> np.ndarray:
        """Z Yᵀ, where Y is the other tile."""
        if self.offset is None and other.offset is None:
            # On a single column, `@` would not use BLAS.
            multiply = np.dot if self.values.shape[1] == 1 else np.matmul
            return multiply(self.values, other.values.T)
        product = np.ascontiguousarray(_dense(self.values @ other.values.T))
        if other.offset is not None:
            product -= (self.values @ other.offset)[:, None]
        if self.offset is not None:
            product -= other.times(self.offset)
        return product

    def scatter(self, weights: np.ndarray | None) -> np.ndarray:
        """Zᵀ diag(weights) Z."""
        roots = np.ones(self.values.shape[0]) if weights is None else np.sqrt(weights)
        weighted = self.values if weights is None else self.values * roots[:, None]
        product = _dense(weighted.T @ weighted)
        if self.offset is not None:
            half = np.outer(roots @ weighted - roots @ roots / 2 * self.offset, self.offset)
            product -= half
            product -= half.T
        return product


def add_to(total: np.ndarray | None, part: np.ndarray) -> np.ndarray:
    """A running sum that starts as its first part, which saves a sweep over a large matrix."""
    return part if total is None else np.add(total, part, out=total)


def pieces(block: Block, axis: int, depth: int = 1) -> Iterator[tuple[Index, Block]]:
    """Cut a block into sets of at least `depth` rows or columns. Its sparse ones make one set."""
    length, breadth = block.shape[axis], block.shape[1 - axis]
    step = max(TILE_CELLS // breadth, depth)
    values = block.values
    spans: list[Index] = [slice(start, start + step) for start in range(0, length, step)]
    if len(spans) > 1 and block.source.sparse:
        values = values if axis else values.tocsr()
        light = np.diff(values.indptr) <= _SPARSE_SHARE * breadth
        heavy = np.flatnonzero(~light)
        spans = [heavy[start : start + step] for start in range(0, len(heavy), step)]
        spans += [np.flatnonzero(light)] * bool(light.any())
    if len(spans) == 1:
        yield ALL, block
        return
    for span in spans:
        key = (ALL, span) if axis else (span, ALL)
        part = values[key].tocsc() if block.source.sparse else values[key]
        yield span, as_block(part, block.source.subset(*key))


def tiles(block: Block, scaling: Scaling, axis: int, depth: int = 1) -> Iterator[tuple[Any, Tile]]:
    """The `pieces` of a block, standardised. Each tile overwrites the one before."""
    buffer = np.empty(0)
    for span, piece in pieces(block, axis, depth):
        if not _stays_sparse(piece) and buffer.size < (cells := piece.shape[0] * piece.shape[1]):
            buffer = np.empty(cells)
        yield span, standardize(piece, scaling[span] if axis else scaling, buffer)


def read_tiles(
    source: ColumnSource, scaling: Scaling, other_rows: int = 0
) -> Iterator[tuple[Any, Tile]]:
    """Tiles of whole columns, from a source that may be too large to read at once.

    They are narrow enough for the same columns of `other_rows` more rows to be held beside them.
    """
    n_rows, width = source.shape
    column_bytes = (n_rows + other_rows) * source.cell_bytes * (8 / source.dtype.itemsize)
    step = max(int(_READ_BYTES / (column_bytes + 8)), 1)
    for start in range(0, width, step):
        part = slice(start, min(start + step, width))
        block = read_block(source.narrowed(columns=part))
        for span, tile in tiles(block, scaling[part], 1, min(PRODUCT_DEPTH, n_rows // 4 + 1)):
            if isinstance(span, slice):
                within = range(part.start, part.stop)[span]
                yield slice(within.start, within.stop), tile
            else:
                yield span + start, tile


def standardize(block: Block, scaling: Scaling, buffer: np.ndarray | None = None) -> Tile:
    """All of a block as one tile, in `buffer` if one is given. Infinity is refused."""
    shift = scaling.mean if scaling.centred else np.zeros_like(scaling.mean)
    if _stays_sparse(block):
        return _sparse_tile(block, shift, scaling)
    stored = _dense(block.values)
    order: Any = "F" if stored.strides[0] < stored.strides[1] else "C"
    buffer = np.empty(stored.size) if buffer is None else buffer[: stored.size]
    values = buffer.reshape(stored.shape, order=order)
    if stored.dtype == np.float64:
        np.subtract(stored, shift, out=values)
    else:
        values[...] = stored
        values -= shift
    absent = None
    if block.source.missing is not None or (stored.dtype.kind == "f" and not _finite(buffer)):
        absent = np.isnan(block.to_float())
        np.copyto(values, scaling.mean - shift, where=absent)
    if scaling.scale is not None:
        values *= scaling.scale
    return Tile(values, absent=absent)


def _sparse_tile(block: Block, shift: np.ndarray, scaling: Scaling) -> Tile:
    stored = block.values
    counts = np.diff(stored.indptr)
    columns = np.repeat(np.arange(len(counts)), counts)
    data = stored.data.astype(np.float64)
    if (infinite := np.flatnonzero(np.isinf(data))).size:
        raise block.infinity_error(stored.indices[infinite[0]], columns[infinite[0]])

    def like_stored(cells: np.ndarray) -> Any:
        return sparse.csc_array((cells, stored.indices, stored.indptr), shape=stored.shape)

    absent = np.isnan(data)
    if block.source.missing is not None:
        absent |= stored.data == block.source.missing
    data[absent] = scaling.mean[columns[absent]]
    # Only a column with no zeros can have a mean that drowns its spread, and it can be shifted.
    offset = np.where(counts == stored.shape[0], 0.0, shift)
    data -= (shift - offset)[columns]
    if scaling.scale is not None:
        data *= scaling.scale[columns]
        offset *= scaling.scale
    return Tile(like_stored(data), offset, like_stored(absent) if absent.any() else None)


def _stays_sparse(block: Block) -> bool:
    n_rows, width = block.shape
    return block.source.sparse and block.values.nnz <= _SPARSE_SHARE * n_rows * width


def _finite(cells: np.ndarray) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isfinite(cells @ cells))


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
