"""The default strategy: each pass fills a pool, on which columns are added and swapped."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from distsel.data import Standardized
from distsel.engine import Ranking
from distsel.selection._pool import Pool
from distsel.selection._queries import Query, linear_query
from distsel.selection._ridge import measure_signal
from distsel.selection._search import DriverSearch, Fetch, Selection
from distsel.selection._settings import SETTINGS
from distsel.selection._shortlist import shortlist
from distsel.selection._solver import Fit


class SwapSearch(DriverSearch):
    """Forward selection with exchanges. Early rounds fill the selection, and later ones swap."""

    def query(self, selection: Selection, fetch: Fetch) -> Query:
        fit = self._fit_to_rank_by(selection, fetch)
        count = self._pass_size(selection)
        return linear_query(
            self.problem.on_all_rows(fit.residuals),
            count,
            depth=count * SETTINGS.depths[-1],
            chosen=self.problem.with_forced(selection.chosen),
            copies=selection.copies,
            scaling=self.scaling,
        )

    def wanted(self, selection: Selection, ranking: Ranking) -> np.ndarray:
        fresh = shortlist(ranking, self._fetch_size(selection, ranking)).indices
        return self.problem.with_forced(selection.kept, fresh)

    def advance(self, selection: Selection, ranking: Ranking, fetch: Fetch) -> Selection:
        selection, columns, pool = self._fill_pool(selection, ranking, fetch)
        selection = self._start_pool(selection, columns, pool, fetch)
        objective_before = pool.fit.objective
        n_fetched = self._fetch_size(selection, ranking)
        is_last = self._holds_all(selection, ranking, columns) or self._is_last_allowed(selection)

        # Add columns, for as long as the pool's can compete with those that the pass left out.
        quality_outside = 0.0 if is_last else float(ranking.best(n_fetched).scores.min())
        is_growing = self._grow(pool, quality_outside) > 0 or self._may_stall(selection, pool)
        if is_last or not is_growing:
            # No later pass will bring better columns, so near-copies may fill the selection.
            is_growing = self._grow(pool, 0.0, copies=True) > 0

        # Once the selection is full, exchange picks for better columns.
        is_full = self._room(pool) == 0
        if is_full:
            pool.swap()
        chosen = columns[pool.inside[self.problem.n_fixed :]]
        sizes = (*selection.sizes, len(chosen))
        selection = replace(selection, chosen=chosen, fit=pool.fit, sizes=sizes)

        # If another pass would not help, put the picks in order and stop.
        has_improved = is_full and _has_improved(pool, objective_before)
        if is_last or not (is_growing or has_improved or len(selection.clear)):
            return replace(selection, chosen=self._in_order(selection, columns, pool), done=True)

        # Otherwise note what the next pass should put last, and what should stay in the pool.
        selection = _note_copies(selection, columns, pool, ~pool.inside)
        runners_up = _runners_up(pool, is_full, int(n_fetched * SETTINGS.runner_up_share))
        return replace(selection, runners_up=columns[runners_up - self.problem.n_fixed])

    def largest_round(self) -> int:
        return self._expected_count() + 2 * SETTINGS.shortlist_size(self._expected_count())

    def _fit_to_rank_by(self, selection: Selection, fetch: Fetch) -> Fit:
        # `_may_stall` says why a stalled search needs other residuals.
        has_stalled = self._has_stalled(selection)
        return self.train_on(selection.chosen, fetch) if has_stalled else selection.fit

    def _start_pool(
        self, selection: Selection, columns: np.ndarray, pool: Pool, fetch: Fetch
    ) -> Selection:
        """Start the pool with its ridge, which under "auto" follows from the signal."""
        last_signal = selection.signal
        if self.problem.raises_ridge:
            selection = self._with_signal(selection, columns, pool, fetch)
        # A threshold keeps doubtful picks out by itself.
        n_picks = self.goal.count if self.goal.threshold is None else 0
        problem = self.problem_of(selection)
        pool.start(problem.with_ridge(problem.search_ridge(n_picks)))
        if last_signal not in (None, selection.signal):
            pool.refit()
        return selection

    def _with_signal(
        self, selection: Selection, columns: np.ndarray, pool: Pool, fetch: Fetch
    ) -> Selection:
        """The selection with the signal that its first pool shows."""
        if selection.n_iter:
            return selection
        return replace(selection, signal=measure_signal(pool).signal)

    def _in_order(self, selection: Selection, columns: np.ndarray, pool: Pool) -> np.ndarray:
        """The final picks, most important first."""
        return selection.chosen[pool.order_of_importance(self.problem_of(selection))]

    def _expected_count(self) -> int:
        if self.goal.threshold is None:
            return self.goal.count
        return min(self.goal.count, SETTINGS.picks_under_threshold)

    def _may_stall(self, selection: Selection, pool: Pool) -> bool:
        """Whether a round that found only near-copies deserves another before it takes them.

        A raised ridge leaves much of each pick in the residuals, so its copies keep ranking first.
        The next pass then ranks columns by the residuals under the least ridge.
        """
        is_raised = pool.problem.ridge > self.problem.ridge and self.goal.threshold is None
        return is_raised and self._room(pool) > 0 and not self._has_stalled(selection)

    def _has_stalled(self, selection: Selection) -> bool:
        sizes = selection.sizes
        return len(sizes) > 1 and sizes[-2] == sizes[-1] < self.goal.count

    def _is_last_allowed(self, selection: Selection) -> bool:
        return selection.n_iter + 1 >= self.goal.max_iter

    def _holds_all(self, selection: Selection, ranking: Ranking, columns: np.ndarray) -> bool:
        """Whether the pool has every usable column, so that another pass could bring nothing."""
        return len(ranking.indices) <= self._fetch_size(selection, ranking)

    def _pass_size(self, selection: Selection) -> int:
        """How many new columns the next pass should bring."""
        if self.goal.threshold is not None:
            expected = SETTINGS.picks_under_threshold + len(selection.chosen)
            return SETTINGS.shortlist_size(min(self.goal.count, expected))
        usual = self.goal.shortlist_size or SETTINGS.shortlist_size(self.goal.count)
        # The last pass allowed must be able to fill the selection.
        lacking = self.goal.count - len(selection.chosen)
        return max(usual, lacking) if self._is_last_allowed(selection) else usual

    def _fetch_size(self, selection: Selection, ranking: Ranking) -> int:
        """How many of the ranked columns to pool. If that would be most of them, it takes all."""
        count = self._pass_size(selection)
        return 2 * count if selection.n_iter == 0 and len(ranking.indices) <= 2 * count else count

    def _pool_design(self, columns: np.ndarray, fetch: Fetch) -> Standardized:
        values = fetch(self.problem.with_forced(columns))
        return self.problem.design(values, np.float32, self.problem.loss.z_limit)[0]

    def _fill_pool(
        self, selection: Selection, ranking: Ranking, fetch: Fetch
    ) -> tuple[Selection, np.ndarray, Pool]:
        """Pool the shortlist. If it is mostly near-copies, keep one of each and look further."""
        count = self._fetch_size(selection, ranking)
        columns = selection.kept
        seen = columns[:0]
        for depth in SETTINGS.depths:
            listed = shortlist(ranking, count * depth).indices
            columns = np.union1d(columns, np.setdiff1d(listed, seen, assume_unique=True))
            seen = listed
            design = self._pool_design(columns, fetch)
            pool = Pool(self.problem, design, np.isin(columns, selection.chosen), selection.fit)
            if len(ranking.indices) <= count:
                break
            distinct = _distinct(pool, columns, ranking)
            n_fresh = int((distinct & ~pool.inside).sum())
            enough = n_fresh >= int(count * SETTINGS.fresh_share)
            if enough and depth == 1:
                break
            selection = _note_copies(selection, columns, pool, ~distinct)
            # Some near-copies stay, in case nothing else can fill the selection.
            distinct[np.flatnonzero(~distinct)[: max(self._room(pool) - n_fresh, 0)]] = True
            pool.keep(distinct)
            columns = columns[distinct[self.problem.n_fixed :]]
            if enough or len(listed) == len(ranking.indices):
                break
        return selection, columns, pool

    def _room(self, pool: Pool) -> int:
        return self.goal.count - pool.n_chosen()

    def _grow(self, pool: Pool, quality_outside: float, *, copies: bool = False) -> int:
        """Add columns until the pool's best is well below `quality_outside`. Return how many."""
        fewest = self.goal.count / SETTINGS.growing_passes
        least_quality = quality_outside * SETTINGS.quality_for_a_new_pass
        added = 0
        while room := self._room(pool):
            if least_quality and added >= fewest and pool.best_quality() < least_quality:
                break
            count = min(self._batch_size(pool, to_the_end=not least_quality), room)
            more = pool.add(count, self.goal.threshold, copies=copies)
            if more == 0:
                break
            added += more
        return added

    def _batch_size(self, pool: Pool, to_the_end: bool) -> int:
        """How many columns to add before the next fit."""
        n_chosen = pool.n_chosen()
        if self.goal.threshold is not None:
            return 1 + int(n_chosen * SETTINGS.threshold_batch_share)
        size = 2 + int(n_chosen * SETTINGS.batch_share)
        if to_the_end and n_chosen and self.problem.loss.is_quadratic(pool.fit.residuals):
            return size * SETTINGS.quadratic_batches
        return size


def _has_improved(pool: Pool, objective: float) -> bool:
    """Whether J has fallen from `objective` by enough to repay another pass."""
    least = SETTINGS.settled_gain * pool.margin_factor() * pool.weakest_cost()
    return objective - pool.fit.objective > least


def _distinct(pool: Pool, columns: np.ndarray, ranking: Ranking) -> np.ndarray:
    """A mask of the pool, less each near-copy of a chosen column or of a better distinct one."""
    distinct = pool.inside | pool.unlike()
    crowded = np.flatnonzero(distinct & ~pool.inside & pool.near.any(axis=0))
    if len(crowded) > int(len(columns) * SETTINGS.crowded_share):
        places = ranking.indices.searchsorted(columns[crowded - pool.problem.n_fixed])
        quality = ranking.scores[np.minimum(places, len(ranking.indices) - 1)]
        for position in crowded[np.argsort(-quality, kind="stable")]:
            if distinct[position]:
                distinct &= ~pool.near[position]
    return distinct


def _note_copies(
    selection: Selection, columns: np.ndarray, pool: Pool, candidates: np.ndarray
) -> Selection:
    """Remember the candidates that resemble a chosen column, for as long as it stays chosen."""
    indices = np.concatenate([[-1], pool.problem.forced, columns])
    original, copy = np.nonzero(pool.near[pool.inside] & candidates)
    copies = np.concatenate([selection.copies, indices[copy]])
    originals = np.concatenate([selection.originals, indices[pool.inside][original]])
    valid = np.isin(originals, indices[pool.inside])
    copies, first = np.unique(copies[valid], return_index=True)
    return replace(selection, copies=copies, originals=originals[valid][first])


def _runners_up(pool: Pool, is_full: bool, count: int) -> np.ndarray:
    """Where the unchosen columns that came closest are in the pool."""
    outside = np.flatnonzero(~pool.inside)
    gains = (pool.swap_gains if is_full else pool.gains())[outside] / pool.fit.objective
    return Ranking(outside, gains.round(SETTINGS.runner_up_tie_digits)).best(count).indices
