"""The search whose rounds are coordinate descent."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from distsel.engine import Ranking
from distsel.selection._path import Path
from distsel.selection._problem import Problem
from distsel.selection._queries import NO_COLUMNS, Query, linear_query, quality_unit
from distsel.selection._search import Fetch, Goal, Search, Selection
from distsel.selection._settings import SETTINGS
from distsel.selection._shortlist import shortlist
from distsel.selection.descent._round import Request, Result, Task, run_round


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
        residuals, count = self.problem.spread(selection.fit.residuals), self._pass_size(selection)
        chosen = self.problem.with_forced(selection.chosen)
        return linear_query(residuals, count, count, chosen, selection.copies, self.scaling)

    def wanted(self, selection: Selection, ranking: Ranking) -> np.ndarray:
        fresh = shortlist(ranking, self._pass_size(selection)).indices
        return np.union1d(selection.chosen, fresh)

    def advance(self, selection: Selection, ranking: Ranking, fetch: Fetch) -> Selection:
        request = self.request(selection, ranking)
        result = run_round(self.task(fetch), request, fetch(request.pool))
        return self.absorb(selection, ranking, result)

    def task(self, fetch: Fetch) -> Task:
        return Task(self.problem, fetch(self.problem.forced).copy(), self.test, self.every_size)

    def request(self, selection: Selection, ranking: Ranking) -> Request:
        assert selection.path is not None
        size, least_price = self._aim(selection), 0.0
        price_range = SETTINGS.price_range
        if self._holds_all(selection, ranking) or selection.n_iter + 1 >= self.goal.max_iter:
            size, price_range = self.goal.count, 0.0
        if (threshold := self.goal.threshold) is not None:
            # The least positive price still keeps the model from being filled up.
            least_price = math.sqrt(threshold * quality_unit(selection.fit.residuals)) or 1e-300
        model = selection.chosen, selection.fit.coef, selection.path.price, selection.path.ridge
        is_exact = size == self.goal.count or threshold is not None
        return Request(
            self.wanted(selection, ranking), *model, size, is_exact, least_price, price_range
        )

    def absorb(self, selection: Selection, ranking: Ranking, result: Result) -> Selection:
        assert selection.path is not None
        sizes = (*selection.sizes, len(result.chosen))
        n_new = len(np.setdiff1d(result.chosen, selection.chosen, assume_unique=True))
        is_full = sizes[-1] == self.goal.count or self.goal.threshold is not None
        is_settled = n_new <= SETTINGS.settled_share * sizes[-1]
        is_settled |= sizes.count(self.goal.count) > SETTINGS.passes_when_full
        is_last = self._holds_all(selection, ranking) or len(sizes) > self.goal.max_iter
        return replace(
            selection,
            chosen=result.chosen,
            fit=result.fit,
            sizes=sizes,
            done=is_last or (is_full and is_settled),
            copies=np.union1d(selection.copies, result.copies),
            path=selection.path.followed_by(result.path),
        )

    def largest_round(self) -> int:
        return int(self.goal.count * (1 + SETTINGS.candidates_of_a_pick)) + SETTINGS.first_round

    def _aim(self, selection: Selection) -> int:
        """How many picks this round should end with."""
        size, rounds_left = len(selection.chosen), self.goal.max_iter - selection.n_iter
        on_schedule = max(size, 1) ** (1 - 1 / rounds_left) * self.goal.count ** (1 / rounds_left)
        aim = max(size * SETTINGS.round_growth, SETTINGS.first_round, on_schedule)
        # A last small round would cost a pass for little.
        return self.goal.count if aim * SETTINGS.step_growth > self.goal.count else int(aim)

    def _pass_size(self, selection: Selection) -> int:
        aim = self._aim(selection)
        wanted = max(aim - len(selection.chosen), aim * SETTINGS.least_wanted_share)
        return int(wanted * SETTINGS.candidates_of_a_pick) + SETTINGS.first_round

    def _holds_all(self, selection: Selection, ranking: Ranking) -> bool:
        """Whether the pool has every usable column, so that another pass could bring nothing."""
        return len(ranking.indices) < self._pass_size(selection)
