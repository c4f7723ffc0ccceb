"""Dense and sparse blocks, with the same few operations, so that no method has a sparse twin."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from distsel.data._sources import ALL, ColumnSource, Index, is_scannable, stored_cells

_TILE_CELLS = 2**17
# Below this share of the mean square, a variance from raw sums has lost too many digits.
_WELL_CONDITIONED = 1e-5
# From this many vectors on, converting tiles for BLAS beats one sweep per vector.
_VECTORS_FOR_BLAS = 6


@dataclass(frozen=True)
class ColumnStatistics:
    """Weighted means and standard deviations, with a missing cell counted as its column's mean.

    A constant or wholly missing column has a `std` of exactly zero.
    """

    mean: np.ndarray
    std: np.ndarray
    has_missing: bool


def round_to_int16(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Write each row as int16 times a unit. Blocks of bytes multiply by these several times faster.

    Round once, for all blocks alike, and the products are the same for every dtype.
    """
    largest = np.abs(vectors).max(axis=1, keepdims=True)
    units = np.where(largest > 0, largest, 1.0) / np.iinfo(np.int16).max
    return np.rint(vectors / units).astype(np.int16), units


class Block(ABC):
    """A rectangle of a matrix, in memory, in its stored dtype."""

    def __init__(self, values: Any, source: ColumnSource) -> None:
        self.values, self.source = values, source
        self.shape: tuple[int, int] = values.shape

    @abstractmethod
    def take(self, columns: Index = ALL) -> np.ndarray:
        """These columns as a dense array of the stored dtype."""

    @abstractmethod
    def _sum(
        self, r: np.ndarray, weights: np.ndarray | None, missing: Any, moments: bool | None
    ) -> np.ndarray:
        """The five sums that `_sums` defines, for each column."""

    def to_float(self, columns: Index = ALL, dtype: Any = np.float64) -> np.ndarray:
        """A dense copy of these columns, with NaN where missing. Infinity is refused."""
        stored = self.take(columns)
        values = stored.astype(dtype)
        if self.source.missing is not None:
            values[stored == self.source.missing] = np.nan
        if stored.dtype.kind == "f" and np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0]
            raise self.infinity_error(row, np.arange(self.shape[1])[columns][column])
        return values

    @abstractmethod
    def _bit_sums(self, factors: np.ndarray) -> np.ndarray:
        """For each column, the sum of its cells' bits times their rows' factors, modulo 2⁶⁴."""

    def checksum(self, first_column: int) -> int:
        """A number that, added up over any cut of a matrix into columns, is the same mod 2⁶⁴."""
        columns = _scramble(np.arange(self.shape[1]) + first_column + 2**40)
        return int(self._bit_sums(_scramble(np.arange(self.shape[0]))) @ columns)

    def infinity_error(self, row: int, column: int) -> ValueError:
        """The error for an infinite cell of this block."""
        row, column = self._origin(0, row), self._origin(1, column)
        return ValueError(
            f"X contains infinity at row {row}, column {column} (counted from 0)."
            " Replace it with a number, or with NaN to mark it as missing."
        )

    def _origin(self, axis: int, position: int) -> int:
        return int(self.source.origins(axis, np.array([position]))[0])

    def summarize(
        self, weights: np.ndarray | None = None, vectors: np.ndarray | None = None
    ) -> tuple[ColumnStatistics, np.ndarray]:
        """The columns' statistics and `product(vectors)`, in one sweep. Infinity is refused."""
        if vectors is None:
            vectors = np.zeros((0, self.shape[0]), np.int16)
        r = vectors[0] if len(vectors) else np.zeros(self.shape[0], np.int16)
        missing = None if self.source.missing is None else self._missing_code()
        sums = self._sum(r, weights, missing, True)
        if missing is None and self.values.dtype.kind == "f" and np.isnan(sums[2]).any():
            sums = self._sum(r, weights, self._missing_code(), True)

        statistics = self._statistics(sums, weights)
        products = np.empty((len(vectors), self.shape[1]))
        products[:1] = _centred(sums, r, statistics)
        products[1:] = self.product(vectors[1:], statistics)
        return statistics, products

    def product(self, vectors: np.ndarray, statistics: ColumnStatistics) -> np.ndarray:
        """Σᵢ rᵢ (xᵢⱼ − meanⱼ) for each row r of `vectors` (float64 or int16) and each column j."""
        missing = self._missing_code() if statistics.has_missing else None
        products = np.empty((len(vectors), self.shape[1]))
        for r, product in zip(vectors, products, strict=True):
            product[:] = _centred(self._sum(r, None, missing, None), r, statistics)
        return products

    def times(self, matrix: np.ndarray) -> np.ndarray:
        """The stored values times a matrix, in float64, with no regard to missing cells."""
        return self.values.astype(np.float64, copy=False) @ matrix

    def _missing_code(self) -> Any:
        code = self.source.missing
        return self.values.dtype.type(np.nan if code is None else code)

    def _statistics(self, sums: np.ndarray, weights: np.ndarray | None) -> ColumnStatistics:
        _, total, squares, _, absent = sums
        mass = self.shape[0] if weights is None else weights.sum()
        has_missing = bool(absent.any())
        present = np.maximum(mass - absent, np.finfo(float).tiny) if has_missing else mass
        with np.errstate(invalid="ignore", over="ignore"):
            mean = total / present
            spread = squares - total * mean
            doubtful = np.flatnonzero(~(spread >= _WELL_CONDITIONED * squares))
        for tile in _tiles(len(doubtful), _TILE_CELLS // self.shape[0]):
            columns = doubtful[tile]
            mean[columns], spread[columns] = self._two_pass_moments(columns, weights)
        return ColumnStatistics(mean, np.sqrt(spread / mass), has_missing)

    def _two_pass_moments(
        self, columns: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        values = self.to_float(columns)
        shares = ~np.isnan(values) * (1.0 if weights is None else weights[:, None])
        # Shifting by one of its own values makes a constant column exactly zero.
        shift = values[shares.argmax(axis=0), np.arange(len(columns))]
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.where(shares > 0, values - shift, 0.0)
            mean = (shares * values).sum(axis=0) / shares.sum(axis=0)
            spread = (shares * (values - mean) ** 2).sum(axis=0)
        if not np.isfinite(spread).all():
            column = self._origin(1, columns[np.argmin(np.isfinite(spread))])
            raise ValueError(f"Column {column} has values too large to square: rescale it.")
        return mean + shift, spread


class DenseBlock(Block):
    """A block whose rows, or else whose columns, are contiguous."""

    def __init__(self, values: np.ndarray, source: ColumnSource) -> None:
        values = np.asarray(values)
        if values.dtype == bool:
            values = values.view(np.uint8)
        if not is_scannable(values):
            dtype = np.float64 if values.itemsize > 8 else values.dtype.newbyteorder("=")
            values = np.array(values, dtype, order="F" if values.flags.fnc else "C")
        super().__init__(values, source)

    def take(self, columns: Index = ALL) -> np.ndarray:
        return self.values[:, columns]

    def _bit_sums(self, factors: np.ndarray) -> np.ndarray:
        return np.einsum("i,ij->j", factors, _bits(self.values))

    def product(self, vectors: np.ndarray, statistics: ColumnStatistics) -> np.ndarray:
        many_bytes = self.values.size > 8 * _TILE_CELLS and self._sums_in_int32(vectors, None)
        if len(vectors) < _VECTORS_FOR_BLAS or many_bytes:
            return super().product(vectors, statistics)
        products, vectors = np.zeros((len(vectors), self.shape[1])), vectors.astype(np.float64)
        for columns in _tiles(self.shape[1], 512):
            for rows in _tiles(self.shape[0], _TILE_CELLS // 512):
                stored = self.values[rows, columns]
                tile = stored.astype(np.float64)
                if statistics.has_missing:
                    absent = np.isnan(tile) | (stored == self._missing_code())
                    np.copyto(tile, statistics.mean[columns], where=absent)
                products[:, columns] += vectors[:, rows] @ tile
        products -= np.outer(vectors.sum(axis=1), statistics.mean)
        return products

    def times(self, matrix: np.ndarray) -> np.ndarray:
        if self.values.dtype == np.float64 or self.values.size <= _TILE_CELLS:
            return super().times(matrix)
        rows = DenseBlock(self.values.T, self.source)
        none = np.zeros(self.shape[0])
        return rows.product(matrix.T, ColumnStatistics(none, none, False)).T

    def _sums_in_int32(self, r: np.ndarray, weights: np.ndarray | None) -> bool:
        return self.values.itemsize == 1 and r.dtype == np.int16 and weights is None

    def _sum(
        self, r: np.ndarray, weights: np.ndarray | None, missing: Any, moments: bool | None
    ) -> np.ndarray:
        if self.values.dtype == np.float16:
            # numba has no float16, so widen a few columns at a time.
            code = None if missing is None else np.float32(missing)
            tiles = (
                DenseBlock(self.values[:, columns].astype(np.float32), self.source)
                for columns in _tiles(self.shape[1], 8 * _TILE_CELLS // self.shape[0])
            )
            return np.hstack([tile._sum(r, weights, code, moments) for tile in tiles])

        from distsel.data import _sums

        n_rows, width = self.shape
        exact = self._sums_in_int32(r, weights)
        r = np.array(r, dtype=np.int16 if exact else np.float64)
        w = np.ones(n_rows, r.dtype) if weights is None else np.array(weights, dtype=np.float64)
        partial = np.zeros((5, width), np.int32 if exact else np.float64)
        run = _sums.INT32_RUN if exact else n_rows + _sums.ROW_GROUP
        options = (missing, moments, None if weights is None else True)
        out = np.zeros((5, width))

        size = self.values.itemsize
        row_step, column_step = (stride // size for stride in self.values.strides)
        span = (n_rows - 1) * row_step + (width - 1) * column_step + 1
        cells = as_strided(self.values, (span,), (size,), writeable=False)
        if row_step == 1:
            _sums.sum_column_major(cells, column_step, r, w, partial, run, *options, out)
            return out
        # Only support vectors have a weight in a product, so the other rows are never read.
        rows = np.arange(n_rows) if moments else np.flatnonzero(r)
        padding = -len(rows) % _sums.ROW_GROUP
        starts = np.concatenate([rows * row_step, np.full(padding, -1)])
        r, w = (np.concatenate([vector[rows], np.zeros(padding, r.dtype)]) for vector in (r, w))
        blank = _read_only(np.zeros(width, cells.dtype))
        _sums.sum_row_major(cells, starts, blank, r, w, partial, run, *options, out)
        return out


class SparseBlock(Block):
    """A block in CSC form."""

    def __init__(self, values: Any, source: ColumnSource) -> None:
        super().__init__(values.astype(np.uint8) if values.dtype == bool else values, source)

    def take(self, columns: Index = ALL) -> np.ndarray:
        if isinstance(columns, slice):
            return self.values[:, columns].toarray()
        # SciPy's checks take ten times as long as this does for a few columns.
        cells, counts = stored_cells(self.values.indptr, columns)
        dense = np.zeros((len(columns), self.shape[0]), self.values.dtype)
        dense[np.repeat(np.arange(len(columns)), counts), self.values.indices[cells]] = (
            self.values.data[cells]
        )
        return dense.T

    def _bit_sums(self, factors: np.ndarray) -> np.ndarray:
        cells = _bits(self.values.data) * factors[self.values.indices]
        return np.diff(np.insert(np.cumsum(cells), 0, 0)[self.values.indptr])

    def _sum(
        self, r: np.ndarray, weights: np.ndarray | None, missing: Any, moments: bool | None
    ) -> np.ndarray:
        from distsel.data import _sums

        r = np.array(r, dtype=np.float64)
        w = np.ones(len(r)) if weights is None else np.array(weights, dtype=np.float64)
        stored = map(_read_only, (self.values.data, self.values.indices, self.values.indptr))
        out = np.zeros((5, self.shape[1]))
        _sums.sum_sparse(*stored, r, w, missing, moments, None if weights is None else True, out)
        return out


def read_block(source: ColumnSource) -> Block:
    """Read all of a source, which is usually a subset of a larger one."""
    return as_block(source.read(), source)


def as_block(values: Any, source: ColumnSource) -> Block:
    """The block of values that were read from `source`."""
    return (SparseBlock if source.sparse else DenseBlock)(values, source)


def _centred(sums: np.ndarray, r: np.ndarray, statistics: ColumnStatistics) -> np.ndarray:
    total = r.sum(dtype=np.float64)
    return sums[0] - statistics.mean * (total - sums[3] if statistics.has_missing else total)


def _bits(values: np.ndarray) -> np.ndarray:
    bits = values.view(f"u{values.itemsize}")
    # Whole numbers in float64 end in zeros, and a product modulo 2⁶⁴ would lose their first bits.
    return bits ^ (bits >> 32) if values.itemsize == 8 else bits


def _scramble(numbers: np.ndarray) -> np.ndarray:
    """Odd 64-bit numbers that look unrelated to each other."""
    mixed = numbers.astype(np.uint64) + 1
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> 29
    return mixed | 1


def _read_only(array: np.ndarray) -> np.ndarray:
    """A view that numba types alike, and so compiles once, whether or not `array` is writable."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _tiles(length: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, start + step) for start in range(0, length, step))
