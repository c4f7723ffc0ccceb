"""The workers' side: index a block, and check the driver's next rounds against every column."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from distsel.boost import _bounds
from distsel.boost._index import BlockIndex, Lanes, Rows, index_block, least_bound, read_columns
from distsel.boost._pool import Columns, Pool, column_bytes, pool_of
from distsel.boost._stumps import CHANCE_MARGIN, FEATURE, GRADE, GRADES
from distsel.data import ColumnSource, read_block
from distsel.engine import Region, Slot

BATCH_BYTES = 2**23


@dataclass(frozen=True)
class Indexer:
    """Makes a block's index. A region's tag, if any, is what its missing cells count as."""

    rows: Rows
    screen_error: float | None
    keep_values: bool

    def __call__(self, source: ColumnSource, region: Region) -> tuple[Rows, BlockIndex]:
        block = read_block(source)
        index = index_block(block, self.rows, region.tag)
        if self.screen_error is not None:
            index.columns = self._screen(index, source, block.values, self.screen_error)
        if self.keep_values:
            index.values = block.values
        return self.rows, index

    def _screen(self, index: BlockIndex, source: ColumnSource, values: Any, limit: float) -> Any:
        weights = self.rows.first_weights()
        lanes = Lanes(weights[None], np.array([1 - limit]), self.rows)
        hopeful, bounds = index.bound(lanes)
        hopeful = hopeful[bounds[:, 0] >= least_bound(1 - limit)]
        step, passes = _batch_size(self.rows), np.zeros(len(hopeful), bool)
        for first in range(0, len(hopeful), step):
            batch = hopeful[first : first + step]
            columns = Columns(batch, *read_columns(source, values, index.means, batch, self.rows))
            errors = pool_of(self.rows, columns).least_errors(weights)[: len(batch)]
            passes[first : first + step] = errors < limit - CHANCE_MARGIN
        return hopeful[passes]


def _batch_size(rows: Rows) -> int:
    return max(BATCH_BYTES // column_bytes(rows), 4)


class Claim(NamedTuple):
    """Rounds that the driver ran on the `pooled` features: their weights, and the stumps found."""

    weights: np.ndarray
    table: np.ndarray
    pooled: np.ndarray


class Verdict(NamedTuple):
    """One thread's answer to a claim.

    Attributes
    ----------
    confirmed : how many of the first rounds none of its columns wins.
    shortlist : its likeliest winners. If it wins the round after those, that winner is among them.
    columns : those of the shortlist that the pool lacks.
    n_columns : how many columns it searches.
    """

    confirmed: int
    shortlist: list[int]
    columns: Columns
    n_columns: int


class _Search:
    """A thread's columns under the weights of a claim: their bounds, and the highest of those."""

    def __init__(self, slots: Iterable[Slot], claim: Claim, n_wanted: int) -> None:
        self._firsts: list[int] = []
        self._blocks: list[tuple[ColumnSource, Any, np.ndarray | None]] = []
        parts: list[Any] = []
        self.n_columns = 0
        for slot in slots:
            self._rows, index = slot.data
            if not parts:
                scores = claim.table[:, GRADE] / GRADES
                lanes = Lanes(claim.weights, scores, self._rows)
            columns, bounds = index.bound(lanes)
            parts.append((columns + np.int64(slot.first_column), bounds))
            self.n_columns += len(index.columns)
            self._firsts.append(slot.first_column)
            self._blocks.append((slot.source, index.values, index.means))
        self.features, self._bounds = _joined(parts)
        self._claim, self._pooled = claim, set(claim.pooled.tolist())
        shape = (len(claim.table), min(n_wanted, len(self.features)))
        places, tops = np.empty(shape, np.int64), np.empty(shape, np.int32)
        if len(self.features) > n_wanted:
            _bounds.rank(self._bounds, places, tops)
        else:
            places = np.argsort(-self._bounds.T[: shape[0]])
            tops = np.take_along_axis(self._bounds.T[: shape[0]], places, axis=1)
        self._leaders, self._tops = self.features[places], tops
        # The best column of each round, then each one's second best, and so on.
        likeliest = self._leaders.T.ravel().tolist()
        self.shortlist = list(dict.fromkeys(likeliest))[:n_wanted]
        self.newcomers = self.read([j for j in self.shortlist if j not in self._pooled])
        self._trials: list[tuple[set[int], Pool]] = []

    def read(self, features: list[int]) -> Columns:
        wanted = np.array(sorted(features), np.int64)
        edges = pairwise([*wanted.searchsorted(self._firsts).tolist(), len(wanted)])
        parts = [
            read_columns(*block, wanted[start:stop] - first, self._rows)
            for block, first, (start, stop) in zip(self._blocks, self._firsts, edges, strict=True)
            if stop > start
        ]
        return Columns(wanted, *_joined(parts or [(np.empty((0, len(self._rows))), np.empty(0))]))

    def upset(self, t: int) -> int | None:
        """The column that wins round t, if not the pool's. Searches the highest bounds first."""
        best = claimed = self._claim.table[t]
        seen, needed = self._pooled, least_bound(best[GRADE] / GRADES)
        for features, tops in self._batches(t, needed):
            for pool in self._pools_with(set(features[tops >= needed].tolist()) - seen):
                found = pool.boost(self._claim.weights[t], 1, rebalance=False).table[0]
                best = max(best, found, key=lambda stump: (stump[GRADE], -stump[FEATURE]))
                seen, needed = seen.union(pool.features.tolist()), least_bound(best[GRADE] / GRADES)
            if len(tops) and tops[-1] < needed:
                break
        return None if best is claimed else int(best[FEATURE])

    def _batches(self, t: int, needed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Features by falling bound in round t: the leaders, then all that reach `needed`."""
        yield self._leaders[t], self._tops[t]
        places = np.flatnonzero(self._bounds[:, t] >= needed)
        places = places[np.argsort(-self._bounds[places, t], kind="stable")]
        first, step = len(self._tops[t]), 4
        while first < len(places):
            batch = places[first : first + step]
            yield self.features[batch], self._bounds[batch, t]
            first, step = first + step, min(4 * step, _batch_size(self._rows))

    def _pools_with(self, rivals: set[int]) -> list[Pool]:
        """Pools that hold these columns. The first few are kept, since rivals recur."""
        if not rivals:
            return []
        pools = [pool for held, pool in self._trials if not held.isdisjoint(rivals)]
        if rivals := rivals.difference(*(held for held, _ in self._trials)):
            at_hand = [j in rivals for j in self.newcomers.features.tolist()]
            unread = rivals.difference(self.newcomers.features.tolist())
            parts = [[part[at_hand] for part in self.newcomers], self.read(list(unread))]
            pools.append(pool_of(self._rows, Columns(*_joined(parts))))
            if sum(len(held) for held, _ in self._trials) < _batch_size(self._rows):
                self._trials.append((rivals, pools[-1]))
        return pools


def _joined(parts: list[Any]) -> Iterable[np.ndarray]:
    return parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))


def check_claim(slots: Iterable[Slot], claim: Claim, n_wanted: int) -> Verdict:
    """Find the first round, if any, in which one of these blocks' columns beats the claim."""
    search = _Search(slots, claim, n_wanted)
    shortlist, columns, confirmed = search.shortlist, search.newcomers, 0
    while confirmed < len(claim.table):
        if (winner := search.upset(confirmed)) is not None:
            if winner not in shortlist:
                shortlist.append(winner)
                columns = Columns(*_joined([columns, search.read([winner])]))
            break
        confirmed += 1
    return Verdict(confirmed, shortlist, columns, search.n_columns)


def column_means(slots: Iterable[Slot], weights: np.ndarray | None) -> list[tuple[int, Any]]:
    return [(slot.index, slot.data.summarize(weights)[0].mean) for slot in slots]
