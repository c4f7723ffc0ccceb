"""The workers' side: index a block, and check the driver's next rounds against every column."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from distsel.boost._index import (
    BinnedIndex,
    RoundWeights,
    SortedIndex,
    index_block,
    least_bound,
    narrowed,
)
from distsel.boost._presorted import CELL_BYTES, Presorted
from distsel.boost._rounds import best_stump, screened_features
from distsel.boost._rows import Rows
from distsel.boost._stumps import PERFECT_SCORE
from distsel.data import ColumnSource, InMemory, read_block
from distsel.engine import Ranking, Region, Slot

# Columns that could win are sorted in batches, which grow from a few columns to this size.
BATCH_BYTES = 2**23
_FIRST_BATCH = 4


@dataclass(frozen=True)
class Indexed:
    """A block's index, and how many of its features are searched."""

    rows: Rows
    index: BinnedIndex | SortedIndex
    n_features: int


@dataclass(frozen=True)
class Indexer:
    """Makes a block's index. `means`, if given, are what the source's missing cells count as."""

    rows: Rows
    screen_error: float | None
    binned: bool
    keep_values: bool
    means: np.ndarray | None = None

    def __call__(self, source: ColumnSource, region: Region) -> Indexed:
        assert isinstance(region.columns, slice)
        source = narrowed(source)
        block = read_block(source)
        means = None if self.means is None else self.means[region.columns]
        index = index_block(block, region.columns.start or 0, self.rows, means, self.binned)
        if isinstance(index, BinnedIndex):
            index.held = InMemory.of(block)
        if self.screen_error is not None:
            index.keep(np.isin(index.keys >> 1, self._screen(index, source, self.screen_error)))
        if isinstance(index, BinnedIndex) and not self.keep_values:
            index.held = None
        searched = np.bincount((index.keys >> 1) - (region.columns.start or 0))
        return Indexed(self.rows, index, int(np.count_nonzero(searched)))

    def _screen(self, index: BinnedIndex | SortedIndex, source: ColumnSource, error: float) -> Any:
        """The features that pass the screen. Of binned ones, only those that could are sorted."""
        rows = self.rows
        if isinstance(index, SortedIndex):
            return screened_features(index.presorted, rows, error)
        bounds = index.bound(RoundWeights(rows.first_weights()[None], rows, binned=True))
        contenders, step = np.flatnonzero(bounds[:, 0] >= least_bound(1 - error)), _batch_size(rows)
        batches = (contenders[first : first + step] for first in range(0, len(contenders), step))
        passed = [
            screened_features(index.read(source, each, rows), rows, error) for each in batches
        ]
        return np.concatenate([contenders[:0], *passed])


def _batch_size(rows: Rows) -> int:
    return max(BATCH_BYTES // (CELL_BYTES * rows.size), _FIRST_BATCH)


def collect_presorted(slot: Slot) -> tuple[Presorted, int]:
    return slot.data.index.presorted, slot.data.n_features


class Proposal(NamedTuple):
    """Rounds that the driver ran on the `pooled` keys alone.

    Attributes
    ----------
    positive : the class that stands against the rest, if one does.
    weights, best : each round's weights, and the score and key of its stump.
    """

    positive: int | None
    weights: np.ndarray
    best: list[list[int]]
    pooled: list[int]


class Check(NamedTuple):
    """One thread's answer to a proposal.

    Attributes
    ----------
    confirmed : how many of the first rounds none of its columns wins.
    shortlist : the keys of its likeliest winners, and of its winner of the next round, if any.
    newcomers : the sorted cells of those keys that the pool lacks.
    n_features : how many features it searches.
    """

    confirmed: int
    shortlist: list[int]
    newcomers: list[Presorted]
    n_features: int


def check_proposal(slots: Iterable[Slot], proposal: Proposal, n_wanted: int) -> Check:
    """Find the first round, if any, in which one of these blocks' columns beats the pool."""
    search = _BranchAndBound(slots, proposal, n_wanted)
    shortlist, newcomers = search.keys[search.shortlist].tolist(), search.newcomers
    for t in range(len(proposal.best)):
        if (winner := search.better_key(t)) is not None:
            if winner not in shortlist:
                shortlist.append(winner)
                newcomers += search.read(np.flatnonzero(search.keys == winner).tolist())
            return Check(t, shortlist, newcomers, search.n_features)
    return Check(len(proposal.best), shortlist, newcomers, search.n_features)


class _BranchAndBound:
    """Bounds a thread's columns in each proposed round, and searches only those that could win.

    A *place* is a position in `keys`, which lists the keys of all of the thread's blocks.
    """

    def __init__(self, slots: Iterable[Slot], proposal: Proposal, n_wanted: int) -> None:
        self._proposal, self._pooled = proposal, set(proposal.pooled)
        self._bound_blocks(slots)
        # By how much each key might beat the pool, in the round where it comes closest.
        needed = [_bound_to_reach(best) for best in proposal.best]
        leads = reduce(np.maximum, (self._bounds[:, t] - each for t, each in enumerate(needed)))
        self._contenders = np.flatnonzero(leads >= 0)
        likeliest = Ranking.of(leads).best(n_wanted).best_first()
        self.shortlist = likeliest.indices.tolist()
        self.newcomers = self.read(self._unpooled(self.shortlist))
        self._cached = list(self.newcomers)

    def _bound_blocks(self, slots: Iterable[Slot]) -> None:
        self._slots: list[Slot] = []
        self.n_features, keys, bounds = 0, [], []
        for slot in slots:
            index = slot.data.index
            if not self._slots:
                self._rows = slot.data.rows.against_rest(self._proposal.positive)
                binned = isinstance(index, BinnedIndex)
                weights = RoundWeights(self._proposal.weights, self._rows, binned)
            self._slots.append(slot)
            keys.append(index.keys)
            bounds.append(index.bound(weights))
            self.n_features += slot.data.n_features
        self._edges = np.cumsum([0, *map(len, keys)])
        self.keys = np.concatenate(keys)
        # The bounds of a sparse block can outweigh its cells, so they are not copied needlessly.
        self._bounds = bounds[0] if len(bounds) == 1 else np.concatenate(bounds)

    def better_key(self, t: int) -> int | None:
        """The key that wins round t, if not the pool's. Searches the highest bounds first."""
        best = proposed = self._proposal.best[t]
        places, bounds, step = self._contenders, self._bounds[:, t], _FIRST_BATCH
        while len(places := places[bounds[places] >= _bound_to_reach(best)]):
            batch = Ranking(places, bounds[places]).best_positions(step)
            for presorted in self._fetch(self._unpooled(places[batch].tolist())):
                best = best_stump(presorted, self._rows, self._proposal.weights[t], best)
            places, step = np.delete(places, batch), min(4 * step, _batch_size(self._rows))
        return None if best == proposed else best[1]

    def _unpooled(self, places: list[int]) -> list[int]:
        pairs = zip(places, self.keys[places].tolist(), strict=True)
        return [place for place, key in pairs if key not in self._pooled]

    def read(self, places: list[int]) -> list[Presorted]:
        """The sorted cells of these places, from each block that has any."""
        wanted = np.array(sorted(places), np.int64)
        spans = pairwise(wanted.searchsorted(self._edges).tolist())
        return [
            slot.data.index.read(narrowed(slot.source), wanted[start:stop] - first, self._rows)
            for slot, first, (start, stop) in zip(self._slots, self._edges, spans, strict=False)
            if stop > start
        ]

    def _fetch(self, places: list[int]) -> list[Presorted]:
        """`read`, through a small cache, since the same columns contend in round after round."""
        if not places:
            return []
        unread, found = dict(zip(self.keys[places].tolist(), places, strict=True)), []
        for presorted in self._cached:
            keys = presorted.keys.tolist()
            if chosen := [at for at, key in enumerate(keys) if unread.pop(key, None) is not None]:
                found.append(presorted.select(chosen))
        fresh = self.read(list(unread.values())) if unread else []
        held = sum(len(presorted.keys) for presorted in self._cached[len(self.newcomers) :])
        if held < _batch_size(self._rows):
            self._cached += fresh
        return found + fresh


def _bound_to_reach(stump: list[int]) -> int:
    """The bound that a column needs, if it is to match a stump of this score and key."""
    return least_bound(stump[0] / PERFECT_SCORE)


def average_columns(slot: Slot) -> np.ndarray:
    """A block's means, under the weights that are the placement's constants."""
    return slot.data.summarize(slot.constants)[0].mean
