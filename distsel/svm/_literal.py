"""The strategies of US 8,756,174, as its claims state them."""

from __future__ import annotations

import numpy as np

from distsel.engine import Ranking
from distsel.selection._problem import Problem
from distsel.selection._queries import Query, linear_query, quality_unit
from distsel.selection._search import DriverSearch, Fetch, Goal, Selection
from distsel.selection._settings import SETTINGS


def subset_sizes(goal: Goal, n_features: int) -> list[int]:
    """The q of each round: it halves down to the goal, in no more rounds than are allowed."""
    doubled = (goal.count * 2**power for power in range(SETTINGS.halvings, 0, -1))
    sizes = [size for size in doubled if size < min(n_features, SETTINGS.largest_subset + 1)]
    return [*sizes, goal.count][-goal.max_iter :]


class RerankSearch(DriverSearch):
    """Claim 1: train, rank all columns, keep the best q, and repeat with a smaller q."""

    def __init__(
        self, problem: Problem, goal: Goal, scaling: int, n_features: int, seed: int
    ) -> None:
        super().__init__(problem, goal, scaling)
        self._sizes = subset_sizes(goal, n_features)
        size = min(
            max(int(n_features * SETTINGS.first_subset_share), 1),
            self._sizes[0],
            SETTINGS.largest_subset,
        )
        drawn = np.random.default_rng(seed).choice(n_features, size, replace=False)
        self.initial = np.setdiff1d(drawn, problem.forced)

    def start(self, fetch: Fetch) -> Selection:
        return Selection(self.initial, self.train_on(self.initial, fetch), (len(self.initial),))

    def query(self, selection: Selection, fetch: Fetch) -> Query:
        count = self._sizes[selection.n_iter]
        duals = self.problem.on_all_rows(selection.fit.residuals)
        return linear_query(duals, count, count, self.problem.forced, scaling=self.scaling)

    def wanted(self, selection: Selection, ranking: Ranking) -> np.ndarray:
        return self._best(selection, ranking).indices

    def advance(self, selection: Selection, ranking: Ranking, fetch: Fetch) -> Selection:
        best = self._best(selection, ranking)
        fit = self.train_on(best.indices, fetch)
        done = len(best.indices) <= self.goal.count
        chosen = best.best_first().indices if done else best.indices
        sizes = (*selection.sizes, len(chosen))
        return Selection(chosen, fit, sizes, done)

    def largest_round(self) -> int:
        if self.goal.threshold:
            return min(self._sizes[0], SETTINGS.largest_subset)
        return self._sizes[0]

    def _best(self, selection: Selection, ranking: Ranking) -> Ranking:
        best = ranking.best(self._sizes[selection.n_iter])
        if self.goal.threshold is None:
            return best
        return best.take(np.flatnonzero(best.scores > self.goal.threshold))


class ShrinkSearch(RerankSearch):
    """Claims 12 and 15: after the first round, rank only the survivors of the last."""

    def rank_at_hand(self, selection: Selection, fetch: Fetch) -> Ranking | None:
        if selection.n_iter == 0:
            return None
        design, _ = self.problem.design(fetch(selection.chosen))
        products = design.rmatvec(selection.fit.residuals)[:, 1:]
        quality = (products**2).sum(axis=0) / quality_unit(selection.fit.residuals)
        return Ranking(selection.chosen, quality.astype(np.float32))
