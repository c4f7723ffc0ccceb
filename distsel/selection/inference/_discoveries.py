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
from scipy.special import chdtri, softmax

from distsel.engine import Progress
from distsel.selection._queries import NO_COLUMNS, Query, linear_query
from distsel.selection._scanner import Scanner
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import Fit
from distsel.selection.inference._candidates import Candidates, Model, Test
from distsel.selection.inference._null_model import NullModel
from distsel.selection.inference._posterior import sample_models
from distsel.selection.inference._regression import Regression
from distsel.selection.inference._replicated import replicated_query
from distsel.selection.inference._signal import SIGNIFICANT, survey


@dataclass(frozen=True)
class DiscoveryState:
    """A search after a pass. `p_value`, `n_varying` and `noise` are those of its `Survey`.

    Attributes
    ----------
    picks : the model's columns, not all of which need become discoveries.
    pool : the columns that the pass brought, and the picks.
    weights : those of the forced columns and the picks, per standard deviation.
    sets, p_values, q_values : the picks', once the search is `done`.
    """

    p_value: float
    n_varying: int
    noise: np.ndarray
    pool: np.ndarray
    weights: np.ndarray
    n_passes: int = 1
    picks: np.ndarray = field(default_factory=lambda: NO_COLUMNS)
    done: bool = False
    sets: list[np.ndarray] = field(default_factory=list)
    p_values: np.ndarray = field(default_factory=lambda: np.empty(0))
    q_values: np.ndarray = field(default_factory=lambda: np.empty(0))

    def progress(self) -> Progress:
        total = self.n_passes + (not self.done)
        return Progress(self.n_passes, total, "p-value", self.p_value, len(self.picks))


@dataclass(frozen=True)
class DiscoverySearch:
    """`reserve(width)` refuses a pool that the driver has no room for."""

    null: NullModel
    scanner: Scanner
    fdr: float
    most_picks: int
    n_permutations: int
    seed: int
    reserve: Callable[[int], None]

    def run(self, state: DiscoveryState | None) -> Iterator[DiscoveryState]:
        if state is None:
            yield (state := self._start())
        while not state.done:
            yield (state := self._advance(state))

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
        pool = Candidates(self.null, self.scanner.fetch(state.pool), state.noise)
        model = self._grow(pool.model(state.pool.searchsorted(state.picks).tolist()), state)
        if len(model.picks) > len(state.picks) and state.n_passes < SETTINGS.discovery_passes:
            picks = state.pool[model.picks]
            columns = np.union1d(picks, self._scan(model, picks))
            return replace(state, picks=picks, pool=columns, n_passes=state.n_passes + 1)
        model, tests = self._settle(model, state)
        state = replace(state, picks=state.pool[model.picks])
        return replace(self._describe(model, tests, state) if tests else state, done=True)

    def _threshold(self, size: int, state: DiscoveryState) -> float:
        """The p-value at which a model of this size expects `fdr` of its picks to be false."""
        expected = self.fdr / SETTINGS.fdr_caution * size
        return expected / (1 + self._renewal(state) * expected) / state.n_varying

    def _share_of_noise(self, state: DiscoveryState) -> float:
        """The share of the variance that a column at the first threshold explains."""
        return float(chdtri(1, self.fdr / state.n_varying)) / self.null.freedom

    def _renewal(self, state: DiscoveryState) -> float:
        """The share of the columns beyond the threshold that one more pick replaces.

        A pick changes the residuals, which gives all other columns a new chance. So where λ columns
        of noise pass at first, λ / (1 − renewal · λ) are picked in the end.
        """
        return (
            SETTINGS.renewal * self._share_of_noise(state) * np.sqrt(self.null.freedom / 2 / np.pi)
        )

    def _chance_correlation(self, state: DiscoveryState) -> float:
        """An |r| that a pick seldom has with any of the columns that are independent of it."""
        return float(np.sqrt(chdtri(1, SIGNIFICANT / state.n_varying) / self.null.freedom))

    def _likeness(self, state: DiscoveryState) -> float:
        return float(np.clip(self._chance_correlation(state), *SETTINGS.set_likeness))

    def _grow(self, model: Model, state: DiscoveryState) -> Model:
        """Look some steps past a failure, but keep them only if later ones make up for it.

        Undiscovered effects count as noise, so a pick often passes only once others are in. But
        picks of noise adapt to each other too, and would pass if each were judged by itself.
        """
        affordable = int(SETTINGS.look_ahead_share / self._share_of_noise(state))
        best, balance, steps = model, 0.0, np.clip(affordable, 1, SETTINGS.look_ahead)
        while len(model.picks) < min(len(best.picks) + steps, self.most_picks):
            if (test := model.best()) is None:
                break
            model = model.pool.model([*model.picks, test.column], model)
            balance += np.log(self._threshold(len(model.picks), state) / test.p_value)
            if balance >= 0:
                best, balance = model, 0.0
        return best

    def _scan(self, model: Model, picks: np.ndarray) -> np.ndarray:
        """The best columns to add to the model, and the best in place of each pick."""
        null, chosen = self.null, self.null.problem.with_forced(picks)
        fewest, most = SETTINGS.rivals_of_a_pick
        count = int(np.clip(SETTINGS.rivals // len(picks), fewest, most))
        rivals = map(null.for_pass, model.without_each_pick(null.residuals))
        queries: list[Query] = [linear_query(each, count, count, chosen) for each in rivals]
        if len(model.residuals):
            vectors, count = null.for_pass(model.residuals), SETTINGS.discovery_shortlist
            queries += [
                linear_query(vectors, count, count, chosen),
                replicated_query(vectors, chosen),
            ]
        return np.concatenate([ranking.indices for ranking in self.scanner.rank(queries)[0]])

    def _settle(self, model: Model, state: DiscoveryState) -> tuple[Model, list[Test]]:
        """Drop picks that later ones made needless, and swap picks for better ones like them."""
        tests = model.test_picks()
        for _ in range(SETTINGS.settling_rounds):
            if not tests:
                break
            picks = self._improve(model, tests, state)
            if picks == model.picks:
                break
            model = self._grow(model.pool.model(picks, model), state)
            tests = model.test_picks()
        return model, tests

    def _improve(self, model: Model, tests: list[Test], state: DiscoveryState) -> list[int]:
        fit, picks = model.regression(tests), list(model.picks)
        alike = np.abs(_correlations(fit)) >= self._likeness(state)
        statistics = np.where(alike, fit.in_place_of_picks(), 0).astype(np.float32)
        # Picks that resemble each other change one at a time, or both could go.
        free, threshold = np.ones(len(picks), bool), self._threshold(len(picks), state)
        for i in np.argsort([-test.p_value for test in tests], kind="stable"):
            best = int(statistics[i].argmax())
            gains = statistics[i, best] > statistics[i, picks[i]] + SETTINGS.swap_statistic
            if free[i] and (gains or tests[i].p_value > threshold):
                picks[i] = best if gains else -1
                free &= ~(alike & alike[i]).any(axis=1)
        return [pick for pick in picks if pick >= 0]

    def _describe(self, model: Model, tests: list[Test], state: DiscoveryState) -> DiscoveryState:
        fit, p_values = model.regression(tests), np.array([test.p_value for test in tests])
        correlations, likeness = np.abs(_correlations(fit)), self._likeness(state)
        rows = zip(fit.picks, fit.in_place_of_picks(), correlations, strict=True)
        sets = [_candidates_for_set(*row, likeness) for row in rows]

        ranks, order = np.arange(1, len(sets) + 1), np.argsort(p_values, kind="stable")
        # A shorter list must not draw strength from the weaker picks that it leaves out.
        entries = [test.p_value for test in model.test_in_order(fit.picks[order].tolist())]
        passing = np.maximum(p_values[order], entries) * state.n_varying
        q_values = np.empty(len(sets))
        rates = passing / np.maximum(1 - self._renewal(state) * passing, 1e-9) / ranks
        q_values[order] = SETTINGS.fdr_caution * np.minimum.accumulate(rates[::-1])[::-1]

        # A pick that is like no other column stands in for none, so its p-value says all.
        alone = (correlations > self._chance_correlation(state)).sum(axis=1) <= 1
        misses = q_values.copy()
        if not alone.all():
            draws = sample_models(fit, state.n_varying, np.random.default_rng(self.seed))
            sets = [_thinned(*each, draws) for each in zip(sets, correlations, strict=True)]
            hits = np.array([np.isin(draws, each).any(axis=1).mean() for each in sets])
            misses = SETTINGS.posterior_caution * (1 - hits)
            misses[alone] = np.minimum(misses, q_values)[alone]
        doubts = np.lexsort((p_values, misses))
        q_values[doubts] = np.maximum(q_values[doubts], np.cumsum(misses[doubts]) / ranks)

        weights, n_forced = self._weights(model.fit), len(self.null.problem.forced)
        return replace(
            state,
            picks=state.picks[order],
            weights=np.append(weights[:n_forced], weights[n_forced + order]),
            sets=[state.pool[sets[i]] for i in order],
            p_values=p_values[order],
            q_values=np.minimum(q_values[order], 1),
        )

    def _weights(self, fit: Fit) -> np.ndarray:
        """For each column, its largest in any output."""
        coef = self.null.problem.loss.in_outcome_units(fit.coef)[:, 1:]
        return coef[np.abs(coef).argmax(axis=0), np.arange(coef.shape[1])]


def _correlations(fit: Regression) -> np.ndarray:
    """Those of each pick with the pool's columns."""
    lengths = np.sqrt(np.maximum(fit.gram.diagonal(), 1e-9))
    return fit.gram[fit.picks] / np.outer(lengths[fit.picks], lengths)


def _candidates_for_set(
    pick: int, statistics: np.ndarray, correlations: np.ndarray, likeness: float
) -> np.ndarray:
    """The pick, and the fewest columns like it that together have most of the likelihood."""
    alike = np.flatnonzero(correlations >= likeness)
    weights = softmax(statistics[alike] / (2 * SETTINGS.set_temperature)).astype(np.float32)
    ranked = np.argsort(-weights, kind="stable")
    last = ranked[np.cumsum(weights[ranked]).searchsorted(SETTINGS.set_coverage)]
    # Columns that tie go in together.
    members = alike[ranked[weights[ranked] >= weights[last]]]
    members = np.concatenate([[pick], members[members != pick]])
    distinct = np.cumsum(correlations[members] ** 2 <= SETTINGS.near_copy)
    return members[distinct < SETTINGS.largest_set]


def _thinned(members: np.ndarray, correlations: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The members that the sampler uses. Near-copies stay, since they split their draws."""
    held = (draws[:, :, None] == members).any(axis=1)
    shares = np.bincount(held.argmax(axis=1), held.any(axis=1), len(members)) / len(draws)
    is_copy = correlations[members] ** 2 > SETTINGS.near_copy
    return members[is_copy | (shares >= SETTINGS.member_share)]
