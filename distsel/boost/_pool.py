"""A few columns, held in full, on which stumps are found exactly."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from distsel.boost import _exact
from distsel.boost._index import Bins, Rows
from distsel.boost._stumps import GRADES, NO_STUMPS


class Columns(NamedTuple):
    """Features, their values (a row each, in order of class, none missing) and their means."""

    features: np.ndarray
    values: np.ndarray
    means: np.ndarray


class Run(NamedTuple):
    """Consecutive rounds: their stumps, the rows that each sends left, and the weights.

    `weights[t]` are those before round t, so there is one row more than there are rounds.
    """

    table: np.ndarray
    is_left: np.ndarray
    weights: np.ndarray

    def head(self, count: int) -> Run:
        return Run(self.table[:count], self.is_left[:count], self.weights[: count + 1])


class _Arrays(NamedTuple):
    """A pool as the kernels see it: its columns, the rows' classes, and room to work in."""

    features: np.ndarray
    values: np.ndarray
    means: np.ndarray
    bins: np.ndarray
    mixed: np.ndarray
    n_bins: np.ndarray
    codes: np.ndarray
    starts: np.ndarray
    sums: np.ndarray
    bounds: np.ndarray
    tops: np.ndarray
    reached: np.ndarray
    work: np.ndarray
    by_class: np.ndarray
    orders: np.ndarray
    bin_starts: np.ndarray
    is_grouped: np.ndarray
    is_sorted: np.ndarray
    keys: np.ndarray
    spare: np.ndarray


def column_bytes(rows: Rows) -> int:
    """What a pool takes for each column."""
    return int(13 * len(rows) + 8 * (rows.n_classes + 2) * rows.most_bins)


class Pool:
    """Room for at least `size` columns. An empty place has the feature -1."""

    def __init__(self, rows: Rows, size: int) -> None:
        size += -size % 4
        n_rows, width = len(rows), rows.most_bins
        self._bins = Bins.dense(size, rows)
        self.features = np.full(size, -1)
        self._arrays = _Arrays(
            features=self.features,
            values=np.empty((size, n_rows)),
            means=np.empty(size),
            bins=self._bins.cells.reshape(size, n_rows),
            mixed=self._bins.mixed.reshape(size, width),
            n_bins=self._bins.counts,
            codes=rows.codes.copy(),
            starts=rows.starts.copy(),
            sums=np.zeros((size, rows.n_classes, width + 1)),
            bounds=np.empty((size, width)),
            tops=np.empty(size),
            reached=np.empty(size),
            work=np.empty((2, width + 1)),
            by_class=np.empty((2, rows.n_classes)),
            orders=np.empty((size, n_rows), np.uint32),
            bin_starts=np.empty((size, width + 1), np.uint32),
            is_grouped=np.zeros(size, bool),
            is_sorted=np.empty((size, width), bool),
            keys=np.empty(n_rows),
            spare=np.empty((3, n_rows + 1), np.uint32),
        )

    def put(self, places: np.ndarray, columns: Columns) -> None:
        """Hold these columns in these places."""
        arrays = self._arrays
        arrays.features[places], arrays.values[places], arrays.means[places] = columns
        arrays.is_grouped[places] = False
        self._bins.fill(places, arrays.values)

    def enlarged(self, rows: Rows, size: int) -> Pool:
        pool, held = Pool(rows, size), np.flatnonzero(self.features >= 0)
        arrays = self._arrays
        pool.put(held, Columns(arrays.features[held], arrays.values[held], arrays.means[held]))
        return pool

    def boost(self, weights: np.ndarray, n_rounds: int, rebalance: bool, each: bool = False) -> Run:
        """Boost on these columns alone. The last round may have no stump, or a useless one."""
        table = np.zeros((n_rounds, NO_STUMPS.shape[1]))
        run = Run(
            table, np.empty((n_rounds, len(weights)), bool), np.empty((n_rounds + 1, len(weights)))
        )
        run.weights[0] = weights
        return run.head(
            _exact.boost(self._arrays, run.weights, rebalance, each, table, run.is_left)
        )

    def least_errors(self, weights: np.ndarray) -> np.ndarray:
        """The error of the best stump on the column in each place."""
        self.boost(weights, 1, rebalance=False, each=True)
        return 1 - self._arrays.tops / GRADES


def pool_of(rows: Rows, columns: Columns) -> Pool:
    pool = Pool(rows, len(columns.features))
    pool.put(np.arange(len(columns.features)), columns)
    return pool
