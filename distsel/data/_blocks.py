"""The few operations that dense, sparse and packed blocks share, so that no method has twins."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distsel.data._buffer import Buffer
from distsel.data._columns import ColumnCells, Columns
from distsel.data._sources import ALL, ColumnSource, Index
from distsel.data._standardized import Scaling, Standardized

TILE_CELLS = 2**17
"""So many float64 cells stay in the cache."""
# Below this share of the mean square, a variance from raw sums has lost too many digits.
_WELL_CONDITIONED = 1e-5
# Below this, float64 has lost a sum of squares, and the column would pass for constant.
_LEAST_SQUARE = 1e-300


@dataclass(frozen=True)
class ColumnStatistics:
    """Weighted means and standard deviations, with a missing cell counted as its column's mean.

    A constant or wholly missing column has a `std` of exactly zero. `present` is the weight of each
    column's cells that are not missing, if it is known.
    """

    mean: np.ndarray
    std: np.ndarray
    has_missing: bool
    present: np.ndarray | float = np.nan


def round_to_int16(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Write each row as int16 times a unit. Blocks of bytes multiply by these several times faster.

    Round once, for all blocks alike, and the products are the same for every dtype.
    """
    largest = np.abs(vectors).max(axis=1, keepdims=True)
    units = np.where(largest > 0, largest, 1.0) / np.iinfo(np.int16).max
    return np.rint(vectors / units).astype(np.int16), units


class Block(ABC):
    """A rectangle of a matrix, in memory, in its stored dtype. Only `data` sees how it is held."""

    def __init__(self, values: Any, source: ColumnSource) -> None:
        self._values, self.source = values, source
        self.shape: tuple[int, int] = values.shape

    @abstractmethod
    def take(self, columns: Index = ALL) -> np.ndarray:
        """These columns as a dense array of the stored dtype."""

    def part(self, rows: Index = ALL, columns: Index = ALL) -> Block:
        """A rectangle of this block."""
        return type(self)(self._values[rows, columns], self.source.subset(rows, columns))

    def pieces(self, axis: int, depth: int = 1) -> Iterator[tuple[Index, Block]]:
        """Sets of rows (axis 0) or columns that suit the cache, or else have `depth` of them."""
        step = max(TILE_CELLS // self.shape[1 - axis], depth)
        return iter([(ALL, self)]) if self.shape[axis] <= step else self._cut(axis, step)

    def _cut(self, axis: int, step: int) -> Iterator[tuple[Index, Block]]:
        for span in spans(self.shape[axis], step):
            yield span, self.part(ALL, span) if axis else self.part(span)

    def tiles(
        self, scaling: Scaling, axis: int, depth: int = 1
    ) -> Iterator[tuple[Index, Standardized]]:
        """The `pieces`, standardised. Each overwrites the one before."""
        buffer = Buffer()
        for span, piece in self.pieces(axis, depth):
            yield span, piece.standardize(scaling[span] if axis else scaling, buffer)

    def standardize(self, scaling: Scaling, buffer: Buffer | None = None) -> Standardized:
        """All of the block in float64, in `buffer` if one is given. Infinity is refused."""
        stored = self.take()
        shift = scaling.shift
        order = "F" if stored.strides[0] < stored.strides[1] else "C"
        z = (buffer or Buffer()).take(self.shape, order)
        if stored.dtype == np.float64:
            np.subtract(stored, shift, out=z)
        else:
            z[...] = stored
            z -= shift
        filled = None
        if self.source.missing is not None or (stored.dtype.kind == "f" and not _finite(z)):
            filled = np.isnan(self.to_float())
            np.copyto(z, scaling.mean - shift, where=filled)
        if scaling.scale is not None:
            z *= scaling.scale
        return Standardized(z, filled)

    def occupied(self) -> tuple[Block, np.ndarray | None]:
        """The columns that store a cell, and where they are: None if no column can be left out.

        Otherwise one more column, of zeros, stands for all that were left out.
        """
        return self, None

    def _sum(
        self, r: np.ndarray, weights: np.ndarray | None, missing: Any, moments: bool | None
    ) -> np.ndarray:
        """The five sums that `_sums` defines, for each column. `summarize` and `product` use it."""
        raise NotImplementedError

    def to_float(self, columns: Index = ALL, dtype: Any = np.float64) -> np.ndarray:
        """A dense copy of these columns, with NaN where missing. Infinity is refused."""
        stored = self.take(columns)
        values = stored.astype(dtype, copy=isinstance(columns, slice))
        if self.source.missing is not None:
            values[stored == self.source.missing] = np.nan
        if stored.dtype.kind == "f" and np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0]
            raise self.infinity_error(row, np.arange(self.shape[1])[columns][column])
        return values

    def columns(self, positions: np.ndarray, indices: np.ndarray) -> Columns:
        """The columns at these positions, which have these indices in the whole matrix."""
        cells = zip(indices.tolist(), self._column_cells(positions), strict=True)
        return Columns(self.shape[0], dict(cells))

    def _column_cells(self, columns: np.ndarray) -> list[ColumnCells]:
        """What `to_float` gives, column by column, in the narrowest float that holds the cells."""
        return list(
            map(ColumnCells, np.ascontiguousarray(self.to_float(columns, self._float_type).T))
        )

    @property
    def _float_type(self) -> np.dtype:
        return np.result_type(self._values.dtype, np.float32)

    @abstractmethod
    def _bit_sums(self, factors: np.ndarray, columns: slice) -> np.ndarray:
        """For each column, the sum of its cells' bits times their rows' factors, modulo 2⁶⁴."""

    def checksum(self, first_column: int) -> int:
        """A number that, added up over any cut of a matrix into columns, is the same mod 2⁶⁴."""
        factors, total = _scramble(np.arange(self.shape[0])), 0
        for span in spans(self.shape[1], TILE_CELLS):
            sums = self._bit_sums(factors, span)
            used = np.flatnonzero(sums)
            total += int(sums[used] @ _scramble(used + (span.start + first_column + 2**40)))
        return total % 2**64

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
        sums = self._sum(r, weights, missing, moments=True)
        # Looking for NaN slows the sweep, so it is done only once a sum has shown one.
        if missing is None and self._values.dtype.kind == "f" and np.isnan(sums[2]).any():
            sums = self._sum(r, weights, self._missing_code(), moments=True)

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
            product[:] = _centred(self._sum(r, None, missing, moments=None), r, statistics)
        return products

    def products(
        self, vectors: Sequence[np.ndarray], statistics: Sequence[ColumnStatistics]
    ) -> list[np.ndarray]:
        """The `product` for each set of vectors and its statistics, perhaps in shared sweeps."""
        return [self.product(*pair) for pair in zip(vectors, statistics, strict=True)]

    def times(self, matrix: np.ndarray) -> np.ndarray:
        """The stored values times a matrix, in float64, with no regard to missing cells."""
        return self._values @ matrix

    def project(self, mean: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """(X − mean) · directions, with a missing cell counted as the mean."""
        # Most matrices have no missing cell, and a product that is not finite gives away the rest.
        if self.source.missing is None:
            with np.errstate(invalid="ignore", over="ignore"):
                product = self.times(directions)
            if np.isfinite(product).all():
                return product - mean @ directions
        axis = int(self.shape[1] > self.shape[0])
        total = np.zeros((self.shape[0], directions.shape[1]))
        for span, tile in self.tiles(Scaling(mean), axis):
            rows, within = (slice(None), span) if axis else (span, slice(None))
            total[rows] += tile.matvec(directions[within].T).T
        return total

    def _missing_code(self) -> Any:
        code = self.source.missing
        return self._values.dtype.type(np.nan if code is None else code)

    def _statistics(self, sums: np.ndarray, weights: np.ndarray | None) -> ColumnStatistics:
        _, total, squares, _, absent = sums
        mass = self.shape[0] if weights is None else weights.sum()
        mean, centred_squares, present, doubtful = moments_from_sums(total, squares, absent, mass)
        for tile in spans(len(doubtful), TILE_CELLS // self.shape[0]):
            columns = doubtful[tile]
            mean[columns], centred_squares[columns] = self._two_pass_moments(columns, weights)
        return ColumnStatistics(mean, np.sqrt(centred_squares / mass), bool(absent.any()), present)

    def _two_pass_moments(
        self, columns: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Means and sums of squared deviations, for columns whose raw sums are too inexact."""
        values = self.to_float(columns)
        shares = ~np.isnan(values) * (1.0 if weights is None else weights[:, None])
        # Shifting by one of its own values makes a constant column exactly zero.
        shift = values[shares.argmax(axis=0), np.arange(len(columns))]
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.where(shares > 0, values - shift, 0.0)
            mean = (shares * values).sum(axis=0) / shares.sum(axis=0)
            centred_squares = (shares * (values - mean) ** 2).sum(axis=0)
        too_small = (centred_squares < _LEAST_SQUARE) & values.any(axis=0)
        for size, faulty in ("large", ~np.isfinite(centred_squares)), ("small", too_small):
            if faulty.any():
                column = self._origin(1, columns[faulty.argmax()])
                raise ValueError(f"Column {column} has values too {size} to square: rescale it.")
        return mean + shift, centred_squares


def moments_from_sums(
    total: np.ndarray, squares: np.ndarray, absent: np.ndarray, mass: float
) -> tuple[np.ndarray, np.ndarray, Any, np.ndarray]:
    """Means, sums of squared deviations, the weight present, and where the sums are too inexact."""
    present = np.maximum(mass - absent, np.finfo(float).tiny) if absent.any() else mass
    with np.errstate(invalid="ignore", over="ignore"):
        mean = total / present
        centred_squares = squares - total * mean
        vanishes = (squares < _LEAST_SQUARE) & (total != 0)
        doubtful = np.flatnonzero(~(centred_squares >= _WELL_CONDITIONED * squares) | vanishes)
    return mean, centred_squares, present, doubtful


def _finite(values: np.ndarray) -> bool:
    cells = values.ravel("K")
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isfinite(cells @ cells))


def _centred(sums: np.ndarray, r: np.ndarray, statistics: ColumnStatistics) -> np.ndarray:
    total = r.sum(dtype=np.float64)
    return sums[0] - statistics.mean * (total - sums[3] if statistics.has_missing else total)


def cell_bits(values: np.ndarray) -> np.ndarray:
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


def spans(length: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))
