"""Standardised genotypes that stay at two bits a call, with any dense columns among them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from distsel.data._sources import Index
from distsel.data._standardized import Lines, Standardized, scatter_rows

_COPIES = np.array([2.0, 1.0, 0.0])
_TILE_ROWS = 1024


class PackedStandardized(Standardized):
    """Rows are never moved: the view says where in its `lines` each of its rows is.

    Gram matrices are worked out in `dtype`, and all else in float64.
    """

    def __init__(self, lines: Lines, line_rows: np.ndarray, dtype: type) -> None:
        self.lines, self.line_rows, self._dtype = lines, line_rows, dtype
        self.shape, self.filled = (len(line_rows), len(lines.kinds)), None

    def matvec(self, vectors: np.ndarray) -> np.ndarray:
        scores = self.lines.combine(np.atleast_2d(vectors)).take(self.line_rows, axis=1)
        return scores.reshape(*vectors.shape[:-1], -1)

    def rmatvec(self, vectors: np.ndarray) -> np.ndarray:
        products = self.lines.products(self._along_lines(np.atleast_2d(vectors)))
        return products.reshape(*vectors.shape[:-1], -1)

    def gram(self, weights: np.ndarray | None = None) -> np.ndarray:
        return super().gram(np.ones(self.shape[0]) if weights is None else weights)

    def take(self, columns: Index) -> Standardized:
        return PackedStandardized(self.lines.take(columns), self.line_rows, self._dtype)

    def take_rows(self, rows: Index) -> Standardized:
        return PackedStandardized(self.lines, self.line_rows[rows], self._dtype)

    def in_float64(self) -> Standardized:
        return PackedStandardized(self.lines, self.line_rows, np.float64)

    @cached_property
    def _cells(self) -> np.ndarray:  # type: ignore[override]
        return np.concatenate(list(self._tiles(np.ones(self.lines.length))))[self.line_rows]

    def _weighted_rows(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        return self._tiles(np.sqrt(self._along_lines(weights)))

    def _along_lines(self, values: np.ndarray) -> np.ndarray:
        return scatter_rows(values, self.line_rows, self.lines.length)

    def _tiles(self, factors: np.ndarray) -> Iterator[np.ndarray]:
        """The lines unpacked, a few rows at a time, with each row times its factor."""
        from distsel.data.line_loops import unpack

        for quarter, part in enumerate(factors.reshape(4, -1)):
            for first in range(0, len(part), _TILE_ROWS):
                stretch = part[first : first + _TILE_ROWS]
                tile: np.ndarray = np.empty((self.shape[1], len(stretch)), self._dtype)
                unpack(self.lines, quarter, first, stretch, tile)
                yield tile.T


def packed_line_rows(rows: np.ndarray, n_bytes: int) -> np.ndarray:
    """A packed line has the first call of every byte, then every second one, and so on."""
    return (rows & 3) * n_bytes + (rows >> 2)


def standardize_calls(
    codes: np.ndarray, weights: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each variant's z-scores of two copies, one and none, and its mean and deviation.

    The weights are in the lines' order.
    """
    from distsel.data.line_loops import weigh_calls

    masses = np.empty((len(codes), 3))
    weigh_calls(codes, weights, masses)
    mean = masses @ _COPIES / np.maximum(masses.sum(axis=1), np.finfo(float).tiny)
    gaps = _COPIES - mean[:, None]
    std = np.sqrt(np.vecdot(masses, gaps**2) / weights.sum())
    z = gaps / np.where(std > 0, std, np.inf)[:, None]
    return z.clip(-limits[:, None], limits[:, None]), np.column_stack([mean, std])
