"""Which columns are worth bringing to the driver."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# Windows of 32 and 256 columns.
_WINDOW_SHIFTS = (5, 8)


class Ranking(NamedTuple):
    """Some columns, in ascending order, and their qualities.

    Qualities are float64 sums rounded to float32, so columns that tie in theory tie exactly.
    """

    indices: np.ndarray
    quality: np.ndarray

    def take(self, positions: np.ndarray) -> Ranking:
        return Ranking(self.indices[positions], self.quality[positions])

    def best(self, count: int) -> Ranking:
        """The best columns, with ties going to the lowest index."""
        return self.take(_top(self.quality, count))

    def shortlist(self, count: int) -> Ranking:
        """The best columns, and the best of those that lead their window of neighbours.

        Genotypes and Haar features come in correlated runs, which would crowd out all else. Where
        columns are independent the leaders are among the best anyway. The shortlist of joined
        shortlists is that of the whole, so it does not depend on the blocks.
        """
        from distsel.svm._compiled import window_leaders

        if len(self.indices) <= count:
            return self
        wanted = np.zeros(len(self.indices), dtype=bool)
        wanted[_top(self.quality, count)] = True
        positions, leaders = None, self
        for shift in _WINDOW_SHIFTS:
            found = np.empty(len(leaders.indices), np.int64)
            found = found[: window_leaders(leaders.indices, leaders.quality, shift, found)]
            positions = found if positions is None else positions[found]
            leaders = leaders.take(found)
            wanted[positions[_top(leaders.quality, count // 2)]] = True
        return self.take(np.flatnonzero(wanted))


def join(rankings: list[Ranking]) -> Ranking:
    if len(rankings) == 1:
        return rankings[0]
    joined = Ranking(*map(np.concatenate, zip(*rankings, strict=True)))
    return joined.take(np.argsort(joined.indices, kind="stable"))


def _top(quality: np.ndarray, count: int) -> np.ndarray:
    if len(quality) <= count or count == 0:
        return np.arange(min(len(quality), count))
    cut = np.partition(quality, -count)[-count]
    found = np.flatnonzero(quality >= cut)
    surplus = len(found) - count
    return np.delete(found, np.flatnonzero(quality[found] == cut)[-surplus:]) if surplus else found
