"""`StabilitySelector`."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from distsel._base import Outcome, draw_seed, recorded
from distsel._base._sklearn import Interval
from distsel._base.counts import find_depths
from distsel.data import Columns, Standardized
from distsel.engine import Job, single_threaded_blas
from distsel.selection._family import Family
from distsel.selection._problem import Problem
from distsel.selection._scanner import Scanner
from distsel.selection._search import Goal, Search, run_searches
from distsel.selection._settings import SETTINGS
from distsel.selection._splits import half_samples
from distsel.selection._stand_ins import find_neighbours
from distsel.selection.descent._search import DescentSearch
from distsel.selection.inference._null_model import NullModel
from distsel.selection.inference._signal import Survey, count_vectors, survey
from distsel.selectors._any_model import AnyModelSelector
from distsel.selectors._models import MODELS
from distsel.selectors._ridged import RIDGE_CONSTRAINTS
from distsel.selectors._svm import SVM_CONSTRAINTS


class StabilitySelector(AnyModelSelector):
    """Keep the features that are selected again and again from random halves of the samples.

    The cut-off is that of Meinshausen and Bühlmann (2010). If each half picks q of p features, then
    on average at most q² / ((2π − 1) p) features without signal reach a frequency of π. Here
    correlated features pool their votes, and p counts them as one. All halves share every pass.

    Parameters
    ----------
    n_features_to_select : int, optional
        How many features each half picks. By default 20, or fewer if p is small.
    n_features_to_rank : int, optional
        Each half goes on to so many picks, for `own_frequencies_` and `stability_of`. To judge a
        model of k features, give k. Only a half's best `n_picks_` count towards `selected_`.
    model : {"auto", "svm", "logistic", "linear", "poisson", "cox"}, default="auto"
        Whose selector picks in each half. "auto" is "cox" for survival, "linear" for decimals, and
        "svm" for anything else, whole numbers included.
    n_resamples : int, default=100
    max_false_discoveries : float, default=1
        The bound on the expected number of kept features that have no signal.
    n_permutations : int, default=99
        How many shuffles of the labels `p_value_` rests on. They share passes.
    C, kernel, class_weight :
        As in `ForwardSVMSelector`, for that model alone.
    ridge : float or "auto", default="auto"
        As in `ForwardRegressionSelector`, for the other models.
    forced, counts, solver, random_state, checkpoint_dir, verbose :
        As in `ForwardSVMSelector`.

    Attributes
    ----------
    selected_ : ndarray
        The forced features, and then the stable ones, most frequent first. It may be empty.
    frequencies_ : ndarray of shape (n_features_in_,)
        The share of halves that picked each feature. The most frequent of several correlated
        features (`|r| > 0.7`) is credited with the halves that picked any of them.
    own_frequencies_ : ndarray of shape (n_features_in_,)
        The share of halves that picked the feature itself, among all that they ranked.
    represented_by_ : dict
        For a picked feature whose votes went to another, that other.
    cutoff_ : float
        The frequency that a feature needs.
    n_picks_ : int
        How many features each half picked.
    p_value_ : float
        The chance that some feature would add as much to the forced ones as the best does, if none
        had a linear link to the outcome. A large value means that no signal was found.
    n_passes_ : int

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 2000))
    >>> stable = StabilitySelector(n_resamples=20).fit(X, 2 * X[:, 7] - X[:, 900] > 0)
    >>> stable.selected_[:2], stable.p_value_
    (array([  7, 900]), 0.01)
    """

    _saved_attributes: ClassVar[tuple[str, ...]] = ("selected_", "cutoff_", "p_value_")
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **AnyModelSelector._parameter_constraints,
        **SVM_CONSTRAINTS,
        **RIDGE_CONSTRAINTS,
        "n_features_to_select": [Interval(Integral, 1, None, closed="left"), None],
        "n_features_to_rank": [Interval(Integral, 1, None, closed="left"), None],
        "n_resamples": [Interval(Integral, 2, None, closed="left")],
        "max_false_discoveries": [Interval(Real, 0, None, closed="neither")],
        "n_permutations": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        n_features_to_rank: int | None = None,
        model: str = "auto",
        n_resamples: int = 100,
        max_false_discoveries: float = 1.0,
        n_permutations: int = 99,
        C: float | str = "auto",
        kernel: str = "linear",
        class_weight: Any = "balanced",
        ridge: float | str = "auto",
        forced: Any = None,
        counts: bool | str = "auto",
        solver: str = "auto",
        random_state: Any = 0,
        checkpoint_dir: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.n_features_to_rank = n_features_to_rank
        self.model = model
        self.n_resamples = n_resamples
        self.max_false_discoveries = max_false_discoveries
        self.n_permutations = n_permutations
        self.C = C
        self.kernel = kernel
        self.class_weight = class_weight
        self.ridge = ridge
        self.forced = forced
        self.counts = counts
        self.solver = solver
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose

    @recorded("stability")
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        strata: Any = None,
    ) -> Self:
        """Select from each half, and keep the frequent features.

        Parameters
        ----------
        X, y, sample_weight : as in `ForwardSVMSelector.fit`
        groups : array-like of shape (n_samples,), optional
            Samples with the same value, such as one patient's, are drawn together.
        strata : array-like of shape (n_samples,), optional
            For survival, as in `ForwardSurvivalSelector.fit`.
        """
        training, codes = self._start_any(X, y, sample_weight, groups, strata)
        family = self._family(self._model_name(training.y))
        seed = draw_seed(self.random_state)
        halves = self._draw_halves(training.outcome, codes, seed)
        whole = family.problem(training, self._forced_columns(training))
        n_ranked = min(self.n_features_to_rank or 0, self.n_features_in_)
        depths = find_depths(training.matrix)

        most = max(self.n_features_to_select or SETTINGS.stability_picks, n_ranked)
        descends = self._descends(training, most, "kernel='rbf'" if self.kernel == "rbf" else None)
        passes = SETTINGS.descent_passes if descends else family.stability_passes

        def new_search(problem: Problem, goal: Goal) -> Search:
            if descends:
                return DescentSearch(problem, goal)
            return family.search(problem, goal, 0, seed)

        with Job("stability", verbose=bool(self.verbose)) as job, single_threaded_blas():
            largest = new_search(whole, Goal(min(most, self.n_features_in_), None, passes))
            n_queries = count_vectors(self.n_permutations, codes)
            scanner = self._scanner(
                job, training, largest, [training.weights], len(halves), n_queries
            )

            # The test for signal also shows how many distinct features there are, for the cut-off.
            tested = self._problem_to_test(training)
            null = NullModel(tested, codes, scanner.fetch(whole.forced), depths)
            seen = survey(null, scanner, self.n_permutations, seed)
            self.p_value_ = seen.p_value
            n_distinct = _count_distinct(whole, scanner, seen)
            self.n_picks_, self.cutoff_ = self._picks_and_cutoff(n_distinct)

            n_ranked = max(n_ranked, self.n_picks_)
            base, slope = SETTINGS.stability_shortlist
            goal = Goal(n_ranked, None, passes, shortlist_size=base + slope * n_ranked)
            problems = (family.problem(training, whole.forced, rows) for rows in halves)
            # Every half would pick the same neighbours of a true feature, and they would be stable.
            searches = [new_search(replace(p, averages=False), goal) for p in problems]
            solve = partial(run_searches, scanner, searches)
            state = self._run(scanner, training, searches, solve, halves)

            self._ranked = [whole.with_forced(each.chosen) for each in state.selections]
            best = [each.chosen[: self.n_picks_] for each in state.selections]
            self._count_votes(best, whole, scanner)
        self.n_passes_ = state.n_passes + seen.n_passes
        return self

    @cached_property
    def frequencies_(self) -> np.ndarray:
        """The share of halves that picked each feature. It is built on first use."""
        return self._for_each_column(*self._frequencies)

    @cached_property
    def own_frequencies_(self) -> np.ndarray:
        """The share of halves that picked each very feature. It is built on first use."""
        counts = np.bincount(np.concatenate(self._ranked), minlength=self.n_features_in_)
        return counts / len(self._ranked)

    def stability_of(self, X: Any, features: Any) -> np.ndarray:
        """For each feature, the share of halves that picked it or one like it. Takes one pass.

        Parameters
        ----------
        X
            The training data.
        features
            Their positions, such as another selector's `selected_`. Each is credited with up to 100
            others of `|r| > 0.7`, but not with those in this list.
        """
        features = np.asarray(features, np.int64)
        matrix, found = self._find_columns(X, features)
        if matrix.shape[1] != self.n_features_in_ or (found != features).any():
            raise ValueError("X must have all columns of the training data, in the same order.")
        neighbours = find_neighbours(matrix.source, features, SETTINGS.most_alike)
        alike = (
            np.append(feature, columns[np.abs(correlations) > SETTINGS.alike])
            for feature, (columns, correlations) in zip(features, neighbours, strict=True)
        )
        return np.array([np.mean([np.isin(a, half).any() for half in self._ranked]) for a in alike])

    def _family(self, model: str) -> Family:
        """The family of this model's selector. A setting for another model is refused."""
        options = {"C", "kernel", "class_weight", "ridge"}
        own = {"ridge"} if model != "svm" else options - {"ridge"}
        settings, defaults = self.get_params(), StabilitySelector().get_params()
        for name in sorted(options - own):
            if settings[name] not in (defaults[name], None):
                raise ValueError(f"{name}={settings[name]!r} does not apply to the {model} model.")
        chosen = {name: settings[name] for name in own}
        return MODELS[model].family(**chosen)

    def _draw_halves(
        self, outcome: Outcome, groups: np.ndarray | None, seed: int
    ) -> list[np.ndarray]:
        outcome.require_members(groups, 2, "each half of the samples needs one")
        halves = half_samples(outcome.bins(), groups, self.n_resamples, np.random.default_rng(seed))
        for rows in halves:
            if defect := outcome.take(rows).defect():
                raise ValueError(f"The samples cannot be halved. {defect} in one half.")
        return halves

    def _picks_and_cutoff(self, n_distinct: float) -> tuple[int, float]:
        budget = n_distinct * self.max_false_discoveries
        affordable = int(np.sqrt(SETTINGS.stability_budget_share * budget))
        count = self.n_features_to_select or min(affordable, SETTINGS.stability_picks)
        if count**2 > budget and self.n_features_to_select:
            warnings.warn(
                f"Among about {n_distinct:.0f} distinct features, no cut-off can keep {count} picks"
                f" to max_false_discoveries={self.max_false_discoveries}. Each half picks fewer.",
                UserWarning,
                stacklevel=4,
            )
            count = affordable
        count = max(count, 1)
        return count, (1 + count**2 / budget) / 2

    def _count_votes(self, picks: list[np.ndarray], problem: Problem, scanner: Scanner) -> None:
        columns = np.unique(np.concatenate(picks))
        votes = np.array([np.isin(columns, each) for each in picks])
        shares = votes.mean(axis=0)
        z, weights = _z_scores(problem, scanner.fetch(columns))
        credit = shares.copy()
        self.represented_by_: dict[int, int] = {}
        # A feature that is stable on its own gives its votes to no other.
        unclaimed = shares < self.cutoff_
        for leader in np.argsort(-shares, kind="stable")[: np.count_nonzero(votes.sum(0) > 1)]:
            if int(columns[leader]) in self.represented_by_:
                continue
            unclaimed[leader] = False
            correlations = z.rmatvec(weights * z.take(np.array([1 + leader])).to_numpy()[:, 0])[1:]
            followers = unclaimed & (np.abs(correlations) > SETTINGS.alike)
            credit[leader] = (votes[:, leader] | votes[:, followers].any(axis=1)).mean()
            unclaimed &= ~followers
            self.represented_by_ |= dict.fromkeys(columns[followers].tolist(), int(columns[leader]))

        always = np.ones(len(problem.forced))
        self._frequencies = np.append(columns, problem.forced), np.append(credit, always)
        order = np.argsort(-credit, kind="stable")
        stable = columns[order][credit[order] >= self.cutoff_]
        self.selected_ = np.concatenate([problem.forced, stable])


def _count_distinct(problem: Problem, scanner: Scanner, seen: Survey) -> float:
    """p, where 1 / p is the chance that two features drawn at random are alike."""
    z, shares = _z_scores(problem, scanner.fetch(seen.sample))
    correlations = z.gram(shares)[1:, 1:]
    varying = int(np.count_nonzero(correlations.diagonal()))
    pairs = np.count_nonzero(np.abs(correlations) > SETTINGS.alike) - varying
    alike, itself = pairs / max(varying * (varying - 1), 1), 1 / max(seen.n_varying, 1)
    return 1 / (itself + (1 - itself) * alike)


def _z_scores(problem: Problem, columns: Columns) -> tuple[Standardized, np.ndarray]:
    """The design of these columns, and the weights under which its products are correlations."""
    return problem.design(columns, np.float32)[0], problem.weights / problem.weights.sum()
