"""A list of stumps, and how it votes on new rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from distsel.data import ColumnSource, as_block
from distsel.engine import fetch_block

# While they are trained and in checkpoints, stumps are the rows of a table with these columns.
FEATURE, THRESHOLD, LEFT, RIGHT, MISSING_LEFT, WEIGHT, ERROR, BIAS = range(8)
# The last column is unused, but checkpoints have it.
NO_STUMPS = np.zeros((0, 9))

PERFECT_SCORE = 2.0**36
"""Scores are whole numbers up to this, so errors that agree to one part in this many tie."""
CHANCE_MARGIN = 1e-9
"""A stump must beat chance by more than this."""
LEAST_ERROR = 1e-12
"""The error that a perfect stump is taken to have, so that its vote is finite."""

_TILE_CELLS = 2**17


@dataclass(frozen=True)
class Stumps:
    """Thresholds on single features, in the order of their rounds.

    Attributes
    ----------
    features, thresholds
        A row goes left where `X[:, feature] <= threshold`.
    leaves
        (n_stumps, 2). The class named on the left and on the right, as positions.
        In a stump for class c against the rest, ~c is a vote against c.
    missing_left
        Whether a missing cell, as its column's mean, goes left.
    weights
        Each stump's vote, α.
    errors
        Each stump's weighted error in its round.
    biases
        What rebalancing added to the second class's votes in each round.
    """

    features: np.ndarray
    thresholds: np.ndarray
    leaves: np.ndarray
    missing_left: np.ndarray
    weights: np.ndarray
    errors: np.ndarray
    biases: np.ndarray

    @classmethod
    def from_table(cls, table: np.ndarray) -> Stumps:
        return cls(
            features=table[:, FEATURE].astype(np.intp),
            thresholds=table[:, THRESHOLD].copy(),
            leaves=table[:, [LEFT, RIGHT]].astype(np.intp),
            missing_left=table[:, MISSING_LEFT].astype(bool),
            weights=table[:, WEIGHT].copy(),
            errors=table[:, ERROR].copy(),
            biases=table[:, BIAS].copy(),
        )

    @classmethod
    def join(cls, parts: Sequence[Stumps]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def owners(self) -> np.ndarray:
        """The round of each of the `features`."""
        return np.arange(len(self))

    def split(self, source: ColumnSource, columns: np.ndarray | None = None) -> np.ndarray:
        """Whether each row goes left at each stump. `columns` says where the features are now."""
        columns = self.features if columns is None else columns
        wanted, places = np.unique(columns, return_inverse=True)
        is_left = np.empty((source.shape[0], len(self.features)), dtype=bool, order="F")
        if is_left.size == 0:
            return is_left
        # Of a dense matrix in memory, only a few rows' cells are copied at a time.
        piecewise = source.resident and not source.reads_whole_columns
        for rows in tiles(len(is_left), len(wanted) if piecewise else 0):
            part = source.subset(rows, wanted)
            block = as_block(part.read(), part) if piecewise else fetch_block(source, wanted)
            for stumps in tiles(len(self.features), part.shape[0]):
                values = block.take(places[stumps])
                if source.missing is None and np.isfinite(values).all():
                    is_left[rows, stumps] = values <= self.thresholds[stumps]
                else:
                    values = block.to_float(places[stumps])
                    absent_left = np.isnan(values) & self.missing_left[stumps]
                    is_left[rows, stumps] = (values <= self.thresholds[stumps]) | absent_left
        return is_left

    def votes_by_side(self, n_classes: int) -> np.ndarray:
        """(2, n_stumps, n_classes): what each stump adds to each class, on its left and right.

        They lie on a grid on which sums are exact, so no order of adding changes a prediction.
        """
        named, classes = self.leaves.T[:, :, None], np.arange(n_classes)
        added = (1.0 * (named == classes) - (named == ~classes)) * self.weights[:, None]
        added[:, :, 1] += self.biases
        added[:, :, 0] -= self.biases
        return np.round(added * 2.0**32) / 2.0**32

    def count_votes(self, is_left: np.ndarray, n_classes: int) -> np.ndarray:
        """(n_rows, n_classes): the votes of all stumps together."""
        left, right = self.votes_by_side(n_classes)
        all_right, changes = right.sum(axis=0), left - right
        votes = np.empty((len(is_left), n_classes))
        for rows in tiles(len(is_left), len(self)):
            votes[rows] = is_left[rows].astype(float) @ changes
        return votes + all_right

    def votes_by_round(self, is_left: np.ndarray, n_classes: int) -> Iterator[np.ndarray]:
        """Yield what each round adds to `count_votes`."""
        for sides, left, right in zip(is_left.T, *self.votes_by_side(n_classes), strict=True):
            yield np.array([right, left]).take(sides, axis=0)


def tiles(length: int, line_cells: int) -> list[slice]:
    """Cut so many rows or columns, of `line_cells` cells each, into runs that fit the cache."""
    step = _TILE_CELLS // line_cells + 1 if line_cells else length + 1
    return [slice(start, start + step) for start in range(0, length, step)]
