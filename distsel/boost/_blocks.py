"""The workers' side: index a block, and check the driver's next rounds against every column."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from distsel.boost import _bounds
from distsel.boost._index import BinnedIndex, Lanes, SortedIndex, index_block, least_bound, narrowed
from distsel.boost._ladders import Ladders
from distsel.boost._pool import CELL_BYTES, challenge, screened_features
from distsel.boost._rows import Rows
from distsel.boost._stumps import GRADES
from distsel.data import ColumnSource, InMemory, read_block
from distsel.engine import Region, Slot

BATCH_BYTES = 2**23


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
        rows = self.rows
        if isinstance(index, SortedIndex):
            return screened_features(index.ladders, rows, error)
        bounds = index.bound(Lanes(rows.first_weights()[None], rows, binned=True))
        hopeful, step = np.flatnonzero(bounds[:, 0] >= least_bound(1 - error)), _batch_size(rows)
        batches = (hopeful[first : first + step] for first in range(0, len(hopeful), step))
        passed = [
            screened_features(index.read(source, each, rows), rows, error) for each in batches
        ]
        return np.concatenate([hopeful[:0], *passed])


def _batch_size(rows: Rows) -> int:
    return max(BATCH_BYTES // (CELL_BYTES * rows.size), 4)


def collect_ladders(slot: Slot) -> tuple[Ladders, int]:
    return slot.data.index.ladders, slot.data.n_features


class Claim(NamedTuple):
    """Rounds that the driver ran on the `pooled` keys.

    Attributes
    ----------
    positive : the class that stands against the rest, if one does.
    weights, best : each round's weights, and the grade and key of its stump.
    """

    positive: int | None
    weights: np.ndarray
    best: list[list[int]]
    pooled: list[int]


class Verdict(NamedTuple):
    """One thread's answer to a claim.

    Attributes
    ----------
    confirmed : how many of the first rounds none of its columns wins.
    shortlist : the keys of its likeliest winners, and of its winner of the next round, if any.
    newcomers : the ladders of the shortlist that the pool lacks.
    n_features : how many features it searches.
    """

    confirmed: int
    shortlist: list[int]
    newcomers: list[Ladders]
    n_features: int


class _Search:
    """A thread's keys, with their bounds under a claim's weights. Each is known by its place."""

    def __init__(self, slots: Iterable[Slot], claim: Claim, n_wanted: int) -> None:
        self._slots: list[Slot] = []
        self._claim, self._pooled, self.n_features = claim, set(claim.pooled), 0
        parts: list[tuple[np.ndarray, np.ndarray]] = []
        for slot in slots:
            index = slot.data.index
            if not parts:
                self._rows = slot.data.rows.against_rest(claim.positive)
                lanes = Lanes(claim.weights, self._rows, isinstance(index, BinnedIndex))
            parts.append((index.keys, index.bound(lanes)))
            self._slots.append(slot)
            self.n_features += slot.data.n_features
        self._edges = np.cumsum([0, *(len(keys) for keys, _ in parts)])
        joined = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        self.keys, self._bounds = joined
        shape = (len(claim.best), min(n_wanted, len(self.keys)))
        self._leaders, tops = np.empty(shape, np.int64), np.full(shape, -1, np.int32)
        if len(self.keys):
            _bounds.rank(self._bounds, self._leaders, tops)
        self._tops = tops.tolist()
        # The best key of each round, then each one's second best, and so on.
        self.shortlist = list(dict.fromkeys(self._leaders.T.ravel().tolist()))[:n_wanted]
        self.newcomers = self.read(self._unpooled(self.shortlist))
        self._at_hand = list(self.newcomers)

    def _unpooled(self, places: Any) -> list[int]:
        pairs = zip(places, self.keys[places].tolist(), strict=True)
        return [place for place, key in pairs if key not in self._pooled]

    def read(self, places: list[int]) -> list[Ladders]:
        wanted = np.array(sorted(places), np.int64)
        spans = pairwise(wanted.searchsorted(self._edges).tolist())
        return [
            slot.data.index.read(narrowed(slot.source), wanted[start:stop] - first, self._rows)
            for slot, first, (start, stop) in zip(self._slots, self._edges, spans, strict=False)
            if stop > start
        ]

    def upset(self, t: int) -> int | None:
        """The key that wins round t, if not the pool's. Searches the highest bounds first."""
        best = claimed = self._claim.best[t]
        tops, bounds, needed = self._tops[t], self._bounds[:, t], least_bound(best[0] / GRADES)
        if not tops or tops[0] < needed:
            return None
        leaders = self._leaders[t][bounds[self._leaders[t]] >= needed]
        best = self._challenge(t, leaders, best)
        if tops[-1] >= (needed := least_bound(best[0] / GRADES)):
            places, step = np.flatnonzero(bounds >= needed), 4
            places = places[np.argsort(-bounds[places], kind="stable")][len(leaders) :]
            while len(places):
                best, places = self._challenge(t, places[:step], best), places[step:]
                places = places[bounds[places] >= least_bound(best[0] / GRADES)]
                step = min(4 * step, _batch_size(self._rows))
        return None if best == claimed else best[1]

    def _challenge(self, t: int, places: np.ndarray, best: list[int]) -> list[int]:
        for ladders in self._ladders_of(self._unpooled(places.tolist())):
            best = challenge(ladders, self._rows, self._claim.weights[t], best)
        return best

    def _ladders_of(self, places: list[int]) -> list[Ladders]:
        """The first few that are read are kept, since rivals recur."""
        if not places:
            return []
        unread, found = dict(zip(self.keys[places].tolist(), places, strict=True)), []
        for ladders in self._at_hand:
            keys = ladders.keys.tolist()
            if chosen := [at for at, key in enumerate(keys) if unread.pop(key, None) is not None]:
                found.append(ladders.select(chosen))
        fresh = self.read(list(unread.values())) if unread else []
        held = sum(len(ladders.keys) for ladders in self._at_hand[len(self.newcomers) :])
        if held < _batch_size(self._rows):
            self._at_hand += fresh
        return found + fresh


def check_claim(slots: Iterable[Slot], claim: Claim, n_wanted: int) -> Verdict:
    """Find the first round, if any, in which one of these blocks' columns beats the claim."""
    search = _Search(slots, claim, n_wanted)
    shortlist, newcomers = search.keys[search.shortlist].tolist(), search.newcomers
    for t in range(len(claim.best)):
        if (winner := search.upset(t)) is not None:
            if winner not in shortlist:
                shortlist.append(winner)
                newcomers += search.read(np.flatnonzero(search.keys == winner).tolist())
            return Verdict(t, shortlist, newcomers, search.n_features)
    return Verdict(len(claim.best), shortlist, newcomers, search.n_features)


def average_columns(slot: Slot, load: bool) -> tuple[np.ndarray, Any]:
    """A block's means under the placement's weights, and its columns if they are to be loaded."""
    return slot.data.summarize(slot.constants)[0].mean, InMemory.of(slot.data) if load else None
