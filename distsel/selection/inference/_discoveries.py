"""The columns that have an effect, at a false discovery rate.

1. A model grows by its most significant column, while that passes Benjamini and Hochberg's
   threshold. Each round takes a pass, which also brings the columns that could replace each pick.
2. Each pick gets a p-value given the others.
3. `_posterior` shows which columns like it belong to its credible set, and the chance that none
   of them has an effect.

A pick's q-value is the larger of the false discovery rates that follow from 2 and from 3.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from distsel.engine import Progress
from distsel.selection._queries import NO_COLUMNS, Query, linear_query
from distsel.selection._ranks import are_skewed, toward_ranks
from distsel.selection._scanner import Scanner
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import Fit
from distsel.selection.inference._candidates import Candidates, PoolModel, Test
from distsel.selection.inference._credible_sets import credible_sets
from distsel.selection.inference._null_model import NullModel
from distsel.selection.inference._replicated import replicated_query
from distsel.selection.inference._signal import SIGNIFICANT, survey
from distsel.selection.inference._thresholds import Thresholds


@dataclass(frozen=True)
class DiscoveryState:
    """A search after a pass. `p_value`, `n_varying` and `noise` are those of its `Survey`.

    Attributes
    ----------
    picks : the model's columns, not all of which need become discoveries.
    pool : the columns that the pass brought, and the picks.
    weights : those of the forced columns and the picks, per standard deviation.
    rank_share : how far the columns are moved `toward_ranks`.
    sets, p_values, q_values : the picks', once the search is `done`.
    """

    p_value: float
    n_varying: int
    noise: np.ndarray
    pool: np.ndarray
    weights: np.ndarray
    n_passes: int = 1
    picks: np.ndarray = field(default_factory=lambda: NO_COLUMNS)
    rank_share: float = 0.0
    done: bool = False
    sets: list[np.ndarray] = field(default_factory=list)
    p_values: np.ndarray = field(default_factory=lambda: np.empty(0))
    q_values: np.ndarray = field(default_factory=lambda: np.empty(0))

    def progress(self) -> Progress:
        total = self.n_passes + (not self.done)
        return Progress(self.n_passes, total, "p-value", self.p_value, len(self.picks))


@dataclass(frozen=True)
class DiscoverySearch:
    """The rounds of that search. `reserve(width)` refuses a pool that is too large for memory."""

    null: NullModel
    scanner: Scanner
    fdr: float
    most_picks: int
    n_permutations: int
    seed: int
    reserve: Callable[[int], None]

    def run(self, state: DiscoveryState | None) -> Iterator[DiscoveryState]:
        if state is None:
            state = self._start()
            yield state
        while not state.done:
            state = self._advance(state)
            yield state

    def _start(self) -> DiscoveryState:
        count = SETTINGS.discovery_shortlist if self.most_picks else 0
        seen = survey(self.null, self.scanner, self.n_permutations, self.seed, count)
        n_varying = max(seen.n_varying - len(self.null.problem.forced), 1)
        weights = self._weights(self.null.fit)
        state = DiscoveryState(seen.p_value, n_varying, seen.noise, seen.shortlist, weights)
        done = seen.p_value > SIGNIFICANT or not self.most_picks or not len(state.pool)
        return replace(state, done=done)

    def _advance(self, state: DiscoveryState) -> DiscoveryState:
        self.reserve(len(state.pool))
        z = self.null.z_scores(self.scanner.fetch(state.pool))
        thresholds = Thresholds(self.fdr, state.n_varying, self.null.freedom)

        def grown(rank_share: float) -> PoolModel:
            pool = Candidates(self.null, toward_ranks(z, rank_share), state.noise)
            return self._grow(pool.model(state.pool.searchsorted(state.picks).tolist()), thresholds)

        model = grown(state.rank_share)
        if state.n_passes == 1 and are_skewed(z):
            # The scales are compared on the picks from the values and those from their ranks.
            picked = np.union1d(model.picks, grown(1).picks).astype(int)
            state = replace(state, rank_share=self._best_scale(z[picked]))
            model = grown(state.rank_share) if state.rank_share else model
        if len(model.picks) > len(state.picks) and state.n_passes < SETTINGS.discovery_passes:
            picks = state.pool[model.picks]
            columns = np.union1d(picks, self._scan(model, picks))
            return replace(state, picks=picks, pool=columns, n_passes=state.n_passes + 1)
        model, tests = self._settle(model, thresholds)
        state = replace(state, picks=state.pool[model.picks], done=True)
        return self._describe(model, tests, thresholds, state) if tests else state

    def _best_scale(self, z: np.ndarray) -> float:
        """The `rank_share` at which these columns fit best.

        On the wrong scale effects are curved, and correlated columns are picked to fit the curves.
        """
        return min(
            SETTINGS.rank_shares,
            key=lambda share: self.null.train(toward_ranks(z, share)).objective,
        )

    def _grow(self, model: PoolModel, thresholds: Thresholds) -> PoolModel:
        """Look some steps past a failure, but keep them only if later ones make up for it.

        Undiscovered effects count as noise, so a pick often passes only once others are in. But
        picks of noise adapt to each other too, and would pass if each were judged by itself.
        """
        best, balance = model, 0.0
        while len(model.picks) < min(len(best.picks) + thresholds.look_ahead, self.most_picks):
            if (test := model.best()) is None:
                break
            model = model.pool.model([*model.picks, test.column], model)
            balance += np.log(thresholds.p_value(len(model.picks)) / test.p_value)
            if balance >= 0:
                best, balance = model, 0.0
        return best

    def _scan(self, model: PoolModel, picks: np.ndarray) -> np.ndarray:
        """The best columns to add to the model, and the best in place of each pick."""
        null, chosen = self.null, self.null.problem.with_forced(picks)
        fewest, most = SETTINGS.replacements_of_a_pick
        count = int(np.clip(SETTINGS.replacements // len(picks), fewest, most))
        queries: list[Query] = [
            linear_query(null.for_pass(residuals), count, count, chosen)
            for residuals in model.without_each_pick(null.residuals)
        ]
        if len(model.residuals):
            vectors = null.for_pass(model.residuals)
            count = SETTINGS.discovery_shortlist
            queries += [
                linear_query(vectors, count, count, chosen),
                replicated_query(vectors, chosen),
            ]
        return np.concatenate([ranking.indices for ranking in self.scanner.rank(queries)[0]])

    def _settle(self, model: PoolModel, thresholds: Thresholds) -> tuple[PoolModel, list[Test]]:
        """Drop picks that later ones made needless, and swap picks for better ones like them."""
        tests = model.test_picks()
        for _ in range(SETTINGS.settling_rounds):
            if not tests:
                break
            picks = self._improve(model, tests, thresholds)
            if picks == model.picks:
                break
            model = self._grow(model.pool.model(picks, model), thresholds)
            tests = model.test_picks()
        return model, tests

    def _improve(self, model: PoolModel, tests: list[Test], thresholds: Thresholds) -> list[int]:
        """The picks, after each is swapped for a better column like it, or dropped if it fails."""
        fit = model.regression(tests)
        picks = list(model.picks)
        threshold = thresholds.p_value(len(picks))
        alike = fit.correlations() >= thresholds.likeness
        statistics = np.where(alike, fit.in_place_of_picks(), 0).astype(np.float32)
        # Picks that resemble each other change one at a time, or both could go.
        may_change = np.ones(len(picks), bool)
        for i in np.argsort([-test.p_value for test in tests], kind="stable"):
            best = int(statistics[i].argmax())
            is_better = statistics[i, best] > statistics[i, picks[i]] + SETTINGS.swap_statistic
            if may_change[i] and (is_better or tests[i].p_value > threshold):
                picks[i] = best if is_better else -1
                may_change &= ~(alike & alike[i]).any(axis=1)
        return [pick for pick in picks if pick >= 0]

    def _describe(
        self, model: PoolModel, tests: list[Test], thresholds: Thresholds, state: DiscoveryState
    ) -> DiscoveryState:
        """The state with the picks in order of significance, and their sets and q-values."""
        p_values = np.array([test.p_value for test in tests])
        order = np.argsort(p_values, kind="stable")
        # A shorter list must not draw strength from the weaker picks that it leaves out.
        p_on_entry = [test.p_value for test in model.test_in_order([model.picks[i] for i in order])]
        q_values = np.empty(len(tests))
        q_values[order] = thresholds.q_values(np.maximum(p_values[order], p_on_entry))

        # A list of the surest sets has a false share too: the mean of their chances to miss.
        sets, misses = credible_sets(model.regression(tests), thresholds, q_values, self.seed)
        surest = np.lexsort((p_values, misses))
        rates = np.cumsum(misses[surest]) / np.arange(1, len(tests) + 1)
        q_values[surest] = np.maximum(q_values[surest], rates)

        fit = model.fit
        if state.rank_share:
            # Weights refer to the values as they were given.
            fit = self.null.train(self.null.z_scores(self.scanner.fetch(state.picks)))
        weights, n_forced = self._weights(fit), len(self.null.problem.forced)
        return replace(
            state,
            picks=state.picks[order],
            weights=np.append(weights[:n_forced], weights[n_forced + order]),
            sets=[state.pool[sets[i]] for i in order],
            p_values=p_values[order],
            q_values=np.minimum(q_values[order], 1),
        )

    def _weights(self, fit: Fit) -> np.ndarray:
        """Each forced column's and pick's weight. Of several outputs, the largest is taken."""
        problem = self.null.problem
        depth_terms = slice(problem.n_fixed, self.null.n_fixed)
        coef = np.delete(problem.loss.in_outcome_units(fit.coef), depth_terms, axis=1)[:, 1:]
        return coef[np.abs(coef).argmax(axis=0), np.arange(coef.shape[1])]
