"""The best k columns, found in each block and merged, whatever the blocks are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Ranking(NamedTuple):
    """Some columns, in ascending order, and their scores. Higher is better."""

    indices: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray) -> Ranking:
        """All columns, from a score for each."""
        return cls(np.arange(len(scores)), scores)

    @classmethod
    def merge(cls, rankings: Sequence[Ranking]) -> Ranking:
        """All the columns of rankings that share none."""
        if len(rankings) == 1:
            return rankings[0]
        merged = cls(*map(np.concatenate, zip(*rankings, strict=True)))
        return merged.take(np.argsort(merged.indices, kind="stable"))

    def take(self, positions: np.ndarray) -> Ranking:
        return Ranking(self.indices[positions], self.scores[positions])

    def best(self, count: int) -> Ranking:
        """The best columns, still in ascending order. Ties go to the lowest index."""
        return self.take(self.best_positions(count))

    def best_positions(self, count: int) -> np.ndarray:
        """Where the `best` columns are in this ranking."""
        if len(self.scores) <= count or count == 0:
            return np.arange(min(len(self.scores), count))
        lowest = np.partition(self.scores, -count)[-count]
        found = np.flatnonzero(self.scores >= lowest)
        surplus = len(found) - count
        if surplus:
            tied = np.flatnonzero(self.scores[found] == lowest)
            return np.delete(found, tied[-surplus:])
        return found

    def best_first(self) -> Ranking:
        """The same columns in descending order of score, and so no longer fit to be merged."""
        return self.take(np.argsort(-self.scores, kind="stable"))
