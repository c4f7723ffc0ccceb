"""`StabilitySelector`."""

from __future__ import annotations

import warnings
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from distsel._base import draw_seed, recorded
from distsel._base._sklearn import Interval
from distsel.data import Column
from distsel.engine import Job, single_threaded_blas
from distsel.svm._base import BaseSVMSelector
from distsel.svm._design import Design, make_design
from distsel.svm._linear import Problem
from distsel.svm._queries import linear_query
from distsel.svm._scanner import Scanner
from distsel.svm._search import Goal
from distsel.svm._splits import group_codes, half_samples, require_members, shuffled
from distsel.svm._swap import SwapSearch

_ALIKE = 0.7
"""Features with a greater |r| pool their votes."""
_SAMPLED_COLUMNS = 400
_MOST_PICKS = 20
# Picks that further passes would bring are too weak to be stable.
_MOST_PASSES = {"linear": 2, "rbf": 20}


class StabilitySelector(BaseSVMSelector):
    """Keep the features that are selected again and again from random halves of the samples.

    The cut-off is that of Meinshausen and Bühlmann (2010). If each half picks q of p features, then
    on average at most q² / ((2π − 1) p) features without signal reach a frequency of π. Here
    correlated features pool their votes, and p counts them as one. All halves share every pass.

    Parameters
    ----------
    n_features_to_select : int, optional
        How many features each half picks. By default 20, or fewer if p is small.
    n_resamples : int, default=100
    max_false_discoveries : float, default=1
        The bound on the expected number of kept features that have no signal.
    n_permutations : int, default=99
        How many shuffles of the labels `p_value_` rests on. They share one pass.
    C, kernel, class_weight, forced, random_state, checkpoint_dir, verbose :
        As in `ForwardSVMSelector`.

    Attributes
    ----------
    selected_ : ndarray
        The forced features, and then the stable ones, most frequent first. It may be empty.
    frequencies_ : ndarray of shape (n_features_in_,)
        The share of halves that picked each feature. The most frequent of several correlated
        features (|r| > 0.7) is credited with the halves that picked any of them.
    represented_by_ : dict
        For a picked feature whose votes went to another, that other.
    cutoff_ : float
        The frequency that a feature needs.
    n_picks_ : int
        How many features each half picked.
    p_value_ : float
        The chance that shuffled labels give some feature as strong a linear link to them as the
        best has. A large value means that no signal was found.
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
        **BaseSVMSelector._parameter_constraints,
        "n_features_to_select": [Interval(Integral, 1, None, closed="left"), None],
        "n_resamples": [Interval(Integral, 2, None, closed="left")],
        "max_false_discoveries": [Interval(Real, 0, None, closed="neither")],
        "n_permutations": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        n_resamples: int = 100,
        max_false_discoveries: float = 1.0,
        n_permutations: int = 99,
        C: float | str = "auto",
        kernel: str = "linear",
        class_weight: Any = "balanced",
        forced: Any = None,
        random_state: Any = 0,
        checkpoint_dir: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.n_resamples = n_resamples
        self.max_false_discoveries = max_false_discoveries
        self.n_permutations = n_permutations
        self.C = C
        self.kernel = kernel
        self.class_weight = class_weight
        self.forced = forced
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose

    @recorded("stability")
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select from each half, and keep the frequent features.

        Parameters
        ----------
        X, y, sample_weight : as in `ForwardSVMSelector.fit`.
        groups : array-like of shape (n_samples,), optional
            Samples with the same value, such as one patient's, are drawn together.
        """
        training = self._start_fit(X, y, sample_weight, groups)
        codes, seed = group_codes(groups, training), draw_seed(self.random_state)
        require_members(training, codes, 2, "each half of the samples needs one")
        rng, whole = np.random.default_rng(seed), self._problem(training)
        halves = half_samples(training.codes, codes, self.n_resamples, rng)
        sizes = (np.bincount(training.codes[rows], minlength=len(self.classes_)) for rows in halves)
        if not all(map(np.all, sizes)):
            raise ValueError("The groups cannot be halved so that each half has every class.")
        passes = _MOST_PASSES[self.kernel]
        with Job("stability", verbose=bool(self.verbose)) as job, single_threaded_blas():
            largest = Goal(self.n_features_to_select or _MOST_PICKS, None, passes)
            search, n_queries = self._search(whole, largest, 0, seed), self.n_permutations + 1
            scanner = self._scanner(
                job, training, search, [training.weights], len(halves), n_queries
            )
            n_distinct = self._survey(whole, codes, scanner, rng)
            self.n_picks_, self.cutoff_ = self._picks_and_cutoff(n_distinct)
            goal = Goal(self.n_picks_, None, passes, pool=2 * self.n_picks_ + 16)
            searches = [self._search(self._problem(training, r), goal, 0, seed) for r in halves]
            state = self._run(job, training, scanner, searches, halves)
            self._count_votes([each.chosen for each in state.selections], whole, scanner)
        self.n_passes_ = state.n_passes + 1
        return self

    @cached_property
    def frequencies_(self) -> np.ndarray:
        """The share of halves that picked each feature. It is built on first use."""
        return self._for_each_column(*self._frequencies)

    def _survey(
        self,
        problem: Problem,
        groups: np.ndarray | None,
        scanner: Scanner,
        rng: np.random.Generator,
    ) -> float:
        """One pass for the permutation test, and for p: the number of distinct features."""
        search = SwapSearch(problem, Goal(1, None, 1))
        duals = search.duals(search.start(scanner.fetch))
        null = (shuffled(duals, groups, rng) for _ in range(self.n_permutations))
        queries = [linear_query(each, 0, 1, problem.forced) for each in (duals, *null)]
        size = min(_SAMPLED_COLUMNS, self.n_features_in_)
        sample = np.sort(rng.choice(self.n_features_in_, size, replace=False))
        rankings, quality = scanner.rank(queries, also=sample)
        best = np.array([ranking.quality.max(initial=0) for ranking in rankings])
        self.p_value_ = float(np.mean(best >= best[0]))

        # 1 / p is the chance that two features drawn at random are alike.
        correlations = _unit_design(problem, scanner.fetch(sample)).gram()[1:, 1:]
        varying = int(np.count_nonzero(correlations.diagonal()))
        pairs = np.count_nonzero(np.abs(correlations) > _ALIKE) - varying
        alike = pairs / max(varying * (varying - 1), 1)
        itself = 1 / max(int(np.count_nonzero(quality.values)), 1)
        return 1 / (itself + (1 - itself) * alike)

    def _picks_and_cutoff(self, n_distinct: float) -> tuple[int, float]:
        budget = n_distinct * self.max_false_discoveries
        count = self.n_features_to_select or min(int(np.sqrt(0.6 * budget)), _MOST_PICKS)
        if count**2 > budget and self.n_features_to_select:
            warnings.warn(
                f"Among about {n_distinct:.0f} distinct features, no cut-off can keep {count} picks"
                f" to max_false_discoveries={self.max_false_discoveries}. Each half picks fewer.",
                UserWarning,
                stacklevel=4,
            )
            count = int(np.sqrt(0.6 * budget))
        count = max(count, 1)
        return count, (1 + count**2 / budget) / 2

    def _count_votes(self, picks: list[np.ndarray], problem: Problem, scanner: Scanner) -> None:
        columns = np.unique(np.concatenate(picks))
        votes = np.array([np.isin(columns, each) for each in picks])
        shares, z = votes.mean(axis=0), _unit_design(problem, scanner.fetch(columns))
        credit = shares.copy()
        self.represented_by_: dict[int, int] = {}
        # A feature that is stable on its own gives its votes to no other.
        unclaimed = shares < self.cutoff_
        for leader in np.argsort(-shares, kind="stable")[: np.count_nonzero(votes.sum(0) > 1)]:
            if int(columns[leader]) in self.represented_by_:
                continue
            unclaimed[leader] = False
            correlations = z.correlate(z.take([0, 1 + leader]).dense()[1:])[0, 1:]
            followers = unclaimed & (np.abs(correlations) > _ALIKE)
            credit[leader] = (votes[:, leader] | votes[:, followers].any(axis=1)).mean()
            unclaimed &= ~followers
            self.represented_by_ |= dict.fromkeys(columns[followers].tolist(), int(columns[leader]))

        always = np.ones(len(problem.forced))
        self._frequencies = np.append(columns, problem.forced), np.append(credit, always)
        order = np.argsort(-credit, kind="stable")
        stable = columns[order][credit[order] >= self.cutoff_]
        self.selected_ = np.concatenate([problem.forced, stable])


def _unit_design(problem: Problem, columns: list[Column]) -> Design:
    """After the bias, the columns as rows whose inner products are their correlations."""
    roots, limits = np.sqrt(problem.weights / problem.weights.sum()), np.full(len(columns), np.inf)
    return make_design(columns, problem.rows, problem.weights, roots, limits, np.float32)[0]
