"""`ForwardSVMSelector`."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import check_is_fitted

from distsel._base import ColumnSelectorMixin, Training, run_rounds
from distsel.engine import Job, single_threaded_blas
from distsel.svm._linear import Problem, one_against_rest, train
from distsel.svm._literal import RerankSearch, ShrinkSearch
from distsel.svm._scanner import NO_COLUMNS, Scanner
from distsel.svm._search import Goal, Search, SearchState, run_searches
from distsel.svm._swap import SwapSearch

_DEFAULT_COUNT = 10
_SEARCH_C, _FINAL_C = 0.003, 0.1


class ForwardSVMSelector(ClassifierMixin, ColumnSelectorMixin):
    """Choose the few columns that matter to a linear SVM, and classify with them.

    An SVM on a few columns gives each sample a weight α. One pass over the matrix then prices
    every column by its α-weighted correlation with the labels. The passes run on local threads,
    or on the current `distributed.Client`, with the same result.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        How many columns to choose, or what fraction. By default 10, or any number
        with `threshold`.
    strategy : {"swap", "rerank", "shrink"}, default="swap"
        "swap" adds and exchanges columns by how much they lower the SVM's objective. The others
        are the claims of US 8,756,174 as written, and are less accurate.
    threshold : float, optional
        Choose only columns whose quality is above this. Quality is a squared correlation, so its
        scale depends neither on the number of samples nor on `C`.
    C : float or "auto", default="auto"
        The cost of margin errors, on standardised columns. "auto" selects at 0.003, which keeps
        the search from chasing noise, and fits the final classifier at 0.1.
    max_iter : int, default=20
        The most rounds to run. The last one completes the selection.
    class_weight : dict, "balanced" or None, default="balanced"
    random_state : int, RandomState or None, default=0
        Draws the columns that "rerank" and "shrink" start from. "swap" uses no randomness.
    checkpoint_dir : path, optional
        A folder in which to save each round, and from which to resume.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    selected_ : ndarray of shape (n_selected,)
        The chosen columns, most important first.
    coef_ : ndarray of shape (1 or n_classes, n_selected)
        Weights, in the data's own units, on the columns that `transform` returns.
    intercept_ : ndarray of shape (1 or n_classes,)
    mean_, scale_ : ndarray of shape (n_selected,)
        Those columns' means, which stand in for missing cells, and standard deviations.
    alpha_ : ndarray of shape (n_samples,) or (n_classes, n_samples)
        The sample weights α of the last ranking.
    feature_quality_ : ndarray of shape (n_features_in_,)
        That ranking: (Σ αᵢ yᵢ zᵢⱼ / Σ αᵢ)². It measures what a column would add, so it is small
        for one that the SVM had already.
    subset_sizes_ : ndarray of shape (n_iter_ + 1,)
        The number of columns in the SVM at the start and after each round.
    n_passes_, n_iter_ : int
        The passes over the matrix, and the rounds.
    classes_, n_features_in_, feature_names_in_ : as in scikit-learn.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 5000))
    >>> y = 2 * X[:, 7] - X[:, 4000] > 0
    >>> ForwardSVMSelector(n_features_to_select=2).fit(X, y).selected_
    array([   7, 4000])
    """

    _saved_attributes: ClassVar[tuple[str, ...]] = (
        "selected_",
        "coef_",
        "intercept_",
        "mean_",
        "scale_",
    )
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_features_to_select": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
            None,
        ],
        "strategy": [StrOptions({"swap", "rerank", "shrink"})],
        "threshold": [Interval(Real, 0, None, closed="left"), None],
        "C": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "random_state": ["random_state"],
        "checkpoint_dir": [str, PathLike, None],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_features_to_select: int | float | None = None,
        *,
        strategy: str = "swap",
        threshold: float | None = None,
        C: float | str = "auto",
        max_iter: int = 20,
        class_weight: Any = "balanced",
        random_state: Any = 0,
        checkpoint_dir: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.strategy = strategy
        self.threshold = threshold
        self.C = C
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Choose the columns, and train the classifier on them.

        Parameters
        ----------
        X : FeatureMatrix, or NumPy, SciPy sparse, pandas, Dask or zarr array
        y : array-like of shape (n_samples,), by default a FeatureMatrix's own labels
        sample_weight : array-like of shape (n_samples,), optional
        """
        training = self._start_fit(X, y, sample_weight)
        problem, goal = self._problem(training), self._goal()
        search = self._search(problem, goal)
        with Job("select", verbose=bool(self.verbose)) as job, single_threaded_blas():
            job.require_driver_memory(
                search.driver_bytes(self.n_features_in_),
                f"Selecting {goal.count:,} features from {len(training.codes):,} rows",
                "select fewer features",
            )
            scanner = Scanner(job, training.source, [training.weights])
            solve = partial(run_searches, scanner, [search])
            state = run_rounds(self, job, training, solve, SearchState)
            self.selected_ = state.selections[0].chosen
            self._refit(problem, scanner)
        self._describe_search(state, training)
        self._warn_if_short()
        return self

    def _describe_search(self, state: SearchState, training: Training) -> None:
        selection = state.selections[0]
        self.n_iter_, self.n_passes_ = selection.n_iter, state.n_passes
        self.subset_sizes_ = np.array(selection.sizes)
        self.feature_quality_ = state.quality
        alpha = np.zeros((len(state.duals), training.n_given))
        alpha[:, training.rows] = np.abs(state.duals)
        self.alpha_ = alpha[0] if len(alpha) == 1 else alpha

    def _warn_if_short(self) -> None:
        found, asked = len(self.selected_), self.n_features_to_select
        if self.threshold is not None and found == 0:
            message = f"No feature has a quality above threshold={self.threshold}."
        elif self.threshold is None and found < (asked or 1):
            message = (
                f"Only {found} of the {self.n_features_in_} features are usable (not constant or"
                f" wholly missing), which is fewer than n_features_to_select={asked}."
            )
        else:
            return
        warnings.warn(message, UserWarning, stacklevel=3)

    def _refit(self, problem: Problem, scanner: Scanner) -> None:
        if self.C == "auto":
            problem = replace(problem, costs=problem.costs * (_FINAL_C / _SEARCH_C))
        design, (mean, std) = problem.design(scanner.fetch(np.sort(self.selected_)))
        weights = train(problem, design).weights
        self.coef_, self.mean_, self.scale_ = weights[:, 1:] / std, mean, std
        self.intercept_ = weights[:, 0] - self.coef_ @ mean

    def _problem(self, training: Training) -> Problem:
        C = _SEARCH_C if self.C == "auto" else float(self.C)
        signs = one_against_rest(training.codes, len(training.classes))
        costs = C * training.weigh(self.class_weight)
        return Problem(None, signs, training.weigh(), costs, NO_COLUMNS)

    def _goal(self) -> Goal:
        count = self.n_features_to_select
        if count is None:
            count = _DEFAULT_COUNT if self.threshold is None else self.n_features_in_
        elif not isinstance(count, Integral):
            count = max(int(count * self.n_features_in_), 1)
        return Goal(min(int(count), self.n_features_in_), self.threshold, self.max_iter)

    def _search(self, problem: Problem, goal: Goal) -> Search:
        if self.strategy == "swap":
            return SwapSearch(problem, goal)
        seed = check_random_state(self.random_state).randint(2**31)
        literal = RerankSearch if self.strategy == "rerank" else ShrinkSearch
        return literal(problem, goal, self.n_features_in_, seed)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        mask = np.zeros(self.n_features_in_, dtype=bool)
        mask[self.selected_] = True
        return mask

    def decision_function(self, X: Any) -> np.ndarray:
        """The SVM's scores: one per sample for two classes, or else one per sample and class."""
        check_is_fitted(self)
        values = self._read_columns(X, np.sort(self.selected_))
        scores = np.where(np.isnan(values), self.mean_, values) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The samples' classes. Only the chosen columns of `X` are read."""
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]
