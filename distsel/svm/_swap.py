"""The default strategy: each pass fills a pool, on which columns are added and swapped."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from distsel.svm._pool import Pool
from distsel.svm._queries import Query, linear_query
from distsel.svm._search import Fetch, Search, Selection
from distsel.svm._shortlist import Ranking

# How much deeper than its shortlist a round may look, when near-copies crowd it.
_DEPTHS = (1, 2, 4, 8)
# The search ends with a pass that gains less than this share of its least useful column's worth.
_SETTLED = 0.5
_GROWING_PASSES = 3

Z_LIMIT = 2.5
"""The search holds z-scores within this. Word counts and expression levels have long tails, and a
squared loss would judge such a column by its few largest values."""


def pool_size(count: int) -> int:
    """How many new columns a pass brings, when `count` are to be chosen."""
    return min(64 + 2 * count, 114 + count, 512 + count // 2)


class SwapSearch(Search):
    def query(self, selection: Selection, fetch: Fetch) -> Query:
        count, duals = self._shortlist_size(selection), self.problem.spread(self.duals(selection))
        chosen = np.concatenate([self.problem.forced, selection.chosen])
        depth = count * _DEPTHS[-1]
        return linear_query(duals, count, depth, chosen, selection.copies, self.scaling)

    def wanted(self, selection: Selection, ranking: Ranking) -> np.ndarray:
        fresh = ranking.shortlist(self._fetch_size(selection, ranking)).indices
        held = (self.problem.forced, selection.chosen, selection.runners_up)
        return np.concatenate([*held, fresh])

    def advance(self, selection: Selection, ranking: Ranking, fetch: Fetch) -> Selection:
        selection, columns, pool = self._fill_pool(selection, ranking, fetch)
        n_fixed, count = self.problem.n_fixed, self._fetch_size(selection, ranking)
        pool.start(selection.solution)

        last = (
            self._holds_all(selection, ranking, columns)
            or selection.n_iter + 1 >= self.goal.max_iter
        )
        cut = 0.0 if last else float(ranking.best(count).quality.min())
        added = self._grow(pool, cut)
        if last or not added:
            added += self._grow(pool, 0.0, copies=True)
        if full := self._room(pool) == 0:
            pool.swap()

        gained = selection.solution.objective - pool.solution.objective
        settled = not added and (
            not full or gained <= _SETTLED * pool.coarseness() * pool.least_worth()
        )
        chosen = columns[pool.inside[n_fixed:]]
        selection = replace(
            selection, chosen=chosen, solution=pool.solution, sizes=(*selection.sizes, len(chosen))
        )
        if last or settled:
            return replace(selection, chosen=chosen[pool.order_of_importance()], done=True)
        selection = _note_copies(selection, columns, pool, ~pool.inside)
        return replace(selection, runners_up=columns[_runners_up(pool, full, count // 4) - n_fixed])

    def largest_round(self) -> int:
        return self._expected_count() + 2 * pool_size(self._expected_count())

    def _expected_count(self) -> int:
        return self.goal.count if self.goal.threshold is None else min(self.goal.count, 50)

    def _holds_all(self, selection: Selection, ranking: Ranking, columns: np.ndarray) -> bool:
        """Whether the pool has every usable column, so that another pass could bring nothing."""
        return len(ranking.indices) <= self._fetch_size(selection, ranking)

    def _fetch_size(self, selection: Selection, ranking: Ranking) -> int:
        """One pool of all columns is cheaper than several of most of them."""
        count = self._shortlist_size(selection)
        return 2 * count if selection.n_iter == 0 and len(ranking.indices) <= 2 * count else count

    def _shortlist_size(self, selection: Selection) -> int:
        if self.goal.threshold is not None:
            return pool_size(min(self.goal.count, 50 + len(selection.chosen)))
        # The last pass allowed must be able to fill the selection.
        last = selection.n_iter + 1 >= self.goal.max_iter
        usual = self.goal.pool or pool_size(self.goal.count)
        return max(usual, last * (self.goal.count - len(selection.chosen)))

    def _fill_pool(
        self, selection: Selection, ranking: Ranking, fetch: Fetch
    ) -> tuple[Selection, np.ndarray, Pool]:
        """Pool the shortlist. If it is mostly near-copies, keep one of each and look further."""
        n_fixed, count = self.problem.n_fixed, self._fetch_size(selection, ranking)
        columns = np.concatenate([selection.chosen, selection.runners_up])
        seen = columns[:0]
        for depth in _DEPTHS:
            shortlist = ranking.shortlist(count * depth).indices
            columns = np.union1d(columns, shortlist[~_among(shortlist, seen)])
            values = fetch(np.concatenate([self.problem.forced, columns]))
            design, _ = self.problem.design(values, np.float32, Z_LIMIT)
            pool, seen = Pool(self.problem, design, _among(columns, selection.chosen)), shortlist
            if len(ranking.indices) <= count:
                break
            distinct = _distinct(pool, columns, ranking)
            fresh = int((distinct & ~pool.inside).sum())
            enough = fresh >= count // 4
            if enough and depth == 1:
                break
            selection = _note_copies(selection, columns, pool, ~distinct)
            # Some near-copies stay, in case nothing else can fill the selection.
            distinct[np.flatnonzero(~distinct)[: max(self._room(pool) - fresh, 0)]] = True
            pool.keep(distinct)
            columns = columns[distinct[n_fixed:]]
            if enough or len(shortlist) == len(ranking.indices):
                break
        return selection, columns, pool

    def _room(self, pool: Pool) -> int:
        return self.goal.count - pool.n_chosen()

    def _grow(self, pool: Pool, cut: float, *, copies: bool = False) -> int:
        """Add columns until the pool's best falls well below those that the pass left behind."""
        added, least = 0, self.goal.count / _GROWING_PASSES
        while room := self._room(pool):
            if cut and added >= least and pool.best_quality() < cut / 2:
                break
            size = self.goal.count - room
            batch = 2 + size // 2 if self.goal.threshold is None else 1 + size // 8
            # While every sample is a support vector, the pool's quadratic model is exact.
            if cut == 0 and size and self.goal.threshold is None and pool.solution.pull.all():
                batch *= 3
            if not (more := pool.add(min(batch, room), self.goal.threshold, copies=copies)):
                break
            added += more
        return added


def _among(columns: np.ndarray, members: np.ndarray) -> np.ndarray:
    """`np.isin` for sorted members, which is much quicker on small arrays."""
    return members.searchsorted(columns, "left") < members.searchsorted(columns, "right")


def _distinct(pool: Pool, columns: np.ndarray, ranking: Ranking) -> np.ndarray:
    """The pool's rows, less each near-copy of a chosen row or of a better distinct one."""
    distinct = pool.inside | ~pool.near[pool.inside].any(axis=0)
    doubtful = np.flatnonzero(distinct & ~pool.inside & pool.near.any(axis=0))
    if len(doubtful) > len(columns) // 4:
        places = ranking.indices.searchsorted(columns[doubtful - pool.problem.n_fixed])
        quality = ranking.quality[np.minimum(places, len(ranking.indices) - 1)]
        for row in doubtful[np.argsort(-quality, kind="stable")]:
            if distinct[row]:
                distinct &= ~pool.near[row]
    return distinct


def _note_copies(
    selection: Selection, columns: np.ndarray, pool: Pool, candidates: np.ndarray
) -> Selection:
    """Remember the candidates that resemble a chosen column, for as long as it stays chosen."""
    forced = pool.problem.forced
    rows = np.concatenate([[-1], forced, columns])
    original, copy = np.nonzero(pool.near[pool.inside] & candidates)
    copies = np.concatenate([selection.copies, rows[copy]])
    originals = np.concatenate([selection.originals, rows[pool.inside][original]])
    valid = _among(originals, np.sort(rows[pool.inside]))
    copies, first = np.unique(copies[valid], return_index=True)
    return replace(selection, copies=copies, originals=originals[valid][first])


def _runners_up(pool: Pool, full: bool, count: int) -> np.ndarray:
    """The unchosen rows that came closest. A pass would miss one that resembles a chosen row."""
    rows = np.flatnonzero(~pool.inside)
    merit = (pool.promise if full else pool.worth())[rows]
    # Rounded, so that rows which tie in theory go by index.
    merit = np.round(merit / pool.solution.objective, 7)
    return np.sort(rows[np.argsort(-merit, kind="stable")[:count]])
