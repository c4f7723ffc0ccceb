"""The search whose rounds are coordinate descent."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from distsel.data import ColumnSource, fetched_bytes
from distsel.engine import Job, Ranking
from distsel.selection._path import Path
from distsel.selection._problem import Problem
from distsel.selection._queries import NO_COLUMNS, Query, linear_query, quality_unit
from distsel.selection._scanner import Scanner
from distsel.selection._search import Advance, Fetch, Goal, Search, Selection
from distsel.selection._settings import SETTINGS
from distsel.selection._shortlist import shortlist
from distsel.selection.descent._on_workers import on_workers
from distsel.selection.descent._round import Request, Result, Task

# What a round's working vectors take, for each sample and output.
_VECTOR_BYTES = 100


class DescentSearch(Search):
    """Each pass brings the columns with the largest gradients, and the model about doubles.

    `test` and `every_size` are as in `Task`.
    """

    def __init__(
        self,
        problem: Problem,
        goal: Goal,
        scaling: int = 0,
        test: np.ndarray = NO_COLUMNS,
        every_size: bool = False,
    ) -> None:
        super().__init__(problem, goal, scaling)
        self.test, self.every_size = test, every_size

    def start(self, fetch: Fetch) -> Selection:
        return replace(super().start(fetch), path=Path(ridge=self.problem.ridge))

    def query(self, selection: Selection, fetch: Fetch) -> Query:
        residuals = self.problem.on_all_rows(selection.fit.residuals)
        count = self._pass_size(selection)
        chosen = self.problem.with_forced(selection.chosen)
        return linear_query(residuals, count, count, chosen, selection.copies, self.scaling)

    @classmethod
    def advancing(
        cls, searches: Sequence[Any], scanner: Scanner
    ) -> AbstractContextManager[Advance]:
        return on_workers(searches, scanner)

    def task(self, fetch: Fetch) -> Task:
        return Task(self.problem, fetch(self.problem.forced).copy(), self.test, self.every_size)

    def request(self, selection: Selection, ranking: Ranking) -> Request:
        assert selection.path is not None
        fresh = shortlist(ranking, self._pass_size(selection))
        is_last = self._is_last(selection, ranking)
        least_price = 0.0
        if self.goal.threshold is not None:
            unit = quality_unit(selection.fit.residuals)
            # Any price above zero keeps the model from being filled up.
            least_price = math.sqrt(self.goal.threshold * unit) or 1e-300
        return Request(
            pool=np.union1d(selection.chosen, fresh.indices),
            chosen=selection.chosen,
            coef=selection.fit.coef,
            price=selection.path.price,
            ridge=selection.path.ridge,
            signal=selection.signal,
            size=self.goal.count if is_last else self._aim(selection),
            is_exact=is_last or least_price > 0 or self._is_nearly_full(selection),
            least_price=least_price,
            uses_all=is_last or self._has_stalled(selection),
        )

    def absorb(self, selection: Selection, ranking: Ranking, result: Result) -> Selection:
        assert selection.path is not None
        before, size = len(selection.chosen), len(result.chosen)
        is_full = self._is_nearly_full(selection) and size == self.goal.count
        is_settled = False
        if (threshold := self.goal.threshold) is not None and size <= before:
            is_settled = self._has_stalled(selection) or not (ranking.scores > threshold).any()
        return replace(
            selection,
            chosen=result.chosen,
            fit=result.fit,
            signal=result.signal,
            sizes=(*selection.sizes, size),
            done=self._is_last(selection, ranking) or is_full or is_settled,
            copies=np.union1d(selection.copies, result.copies),
            path=selection.path.followed_by(result.path),
        )

    def largest_round(self) -> int:
        return _pool_size(self.goal.count)

    def most_picks(self) -> int:
        return self.goal.count

    def reserve(self, job: Job, source: ColumnSource, n_searches: int) -> int:
        n_picks, n_outputs = self.goal.count, self.problem.loss.n_outputs
        pool = round_bytes(source, n_picks, n_outputs)
        what = f"Selecting {n_picks:,} features from {source.shape[0]:,} rows"
        job.require_worker_memory(pool, n_searches, what, "select fewer features")
        steps = self.every_size * math.log(n_picks + 1, SETTINGS.scored_step_growth)
        scores = int(16 * steps * n_outputs * source.shape[0])
        # The final model's columns are fetched, and then standardised.
        return 2 * fetched_bytes(source, min(n_picks, source.shape[1])) + scores

    def _aim(self, selection: Selection) -> int:
        """How many picks this round should end with."""
        size, rounds_left = len(selection.chosen), self.goal.max_iter - selection.n_iter
        # The size that steady geometric growth needs now, to be full after the last round allowed.
        on_schedule = max(size, 1) ** (1 - 1 / rounds_left) * self.goal.count ** (1 / rounds_left)
        aim = max(size * SETTINGS.round_growth, SETTINGS.first_round, on_schedule)
        # A last small round would cost a pass for little.
        return self.goal.count if aim * SETTINGS.step_growth > self.goal.count else int(aim)

    def _pass_size(self, selection: Selection) -> int:
        """How many of the best columns the next pass should bring."""
        aim = self._aim(selection)
        if selection.n_iter + 1 >= self.goal.max_iter:
            # The last pass allowed must be able to fill the selection.
            return max(_n_candidates(aim), 2 * (aim - len(selection.chosen)))
        # Cross-validation may end a search after any round, so it takes them one by one.
        is_narrow = self.problem.n_columns <= _all_at_once(self.goal.count)
        if is_narrow and not self.every_size and self.goal.threshold is None:
            return self.problem.n_columns + 1
        return _n_candidates(aim // 2 if self._is_nearly_full(selection) else aim)

    def _is_nearly_full(self, selection: Selection) -> bool:
        """Whether this round should look for better picks, and then complete the model."""
        return len(selection.chosen) >= self.goal.count * SETTINGS.round_fill

    def _has_stalled(self, selection: Selection) -> bool:
        sizes = selection.sizes
        return len(sizes) > 1 and sizes[-1] <= SETTINGS.least_growth * sizes[-2]

    def _is_last(self, selection: Selection, ranking: Ranking) -> bool:
        """Whether no other pass is allowed, or could bring anything."""
        holds_all = len(ranking.indices) < self._pass_size(selection)
        return holds_all or selection.n_iter + 1 >= self.goal.max_iter


def round_bytes(source: ColumnSource, n_picks: int, n_outputs: int) -> int:
    """What a round needs: its pool as it is read and as it is standardised, and some vectors."""
    width = source.shape[1]
    pool = fetched_bytes(source, width if width <= _all_at_once(n_picks) else _pool_size(n_picks))
    return (6 if source.sparse else 2) * pool + _VECTOR_BYTES * (1 + n_outputs) * source.shape[0]


def _n_candidates(aim: int) -> int:
    return int(aim * SETTINGS.candidates_of_a_pick) + SETTINGS.fewest_candidates


def _pool_size(n_picks: int) -> int:
    """The windows' leaders come on top of a pass's best columns."""
    return n_picks + 2 * _n_candidates(n_picks)


def _all_at_once(n_picks: int) -> int:
    """One pool of all columns is cheaper than several of most of them."""
    return int(SETTINGS.whole_pool * _pool_size(n_picks))
