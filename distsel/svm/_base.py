"""What the three SVM selectors share: how parameters become searches, and what a fit leaves."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from distsel._base import ColumnSelectorMixin, MatrixClassifierMixin, Training, run_rounds
from distsel._base._sklearn import Interval, StrOptions
from distsel.engine import Job
from distsel.svm._classifier import RBF_ROWS, SVMClassifier, class_codes, fit_classifiers
from distsel.svm._groups import Groups, GroupSearch
from distsel.svm._linear import Problem
from distsel.svm._literal import RerankSearch, ShrinkSearch
from distsel.svm._queries import NO_COLUMNS
from distsel.svm._rbf import RbfSearch
from distsel.svm._scanner import Needs, Qualities, Scanner
from distsel.svm._search import Goal, Search, SearchState, run_searches
from distsel.svm._stand_ins import find_neighbours
from distsel.svm._swap import SwapSearch

# With C="auto": the C of the search, and that of the final classifier.
_AUTO_C = {"linear": (0.003, 0.1), "rbf": (0.2, 3.0)}


class BaseSVMSelector(ColumnSelectorMixin):
    """Runs searches that share passes, and sets `selected_`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "C": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "kernel": [StrOptions({"linear", "rbf"})],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "forced": ["array-like", str, Integral, None],
        "random_state": ["random_state"],
        "checkpoint_dir": [str, PathLike, None],
        "verbose": ["verbose"],
    }

    C: Any
    kernel: str
    class_weight: Any
    forced: Any
    random_state: Any
    selected_: np.ndarray

    def find_stand_ins(self, X: Any, count: int = 5) -> Any:
        """For each pick, the most correlated features that were not picked. Takes one pass.

        Parameters
        ----------
        X : a matrix with the columns of the training data.
        count : how many to list for each pick. Near-copies (r² > 0.9) come on top, up to 100.

        Returns
        -------
        pandas.DataFrame with the columns "feature", "stand_in" and "correlation", and the
        features' positions in "feature_index" and "stand_in_index".
        """
        import pandas as pd

        matrix, picks = self._find_columns(X, self.selected_)
        rows = [
            (pick, column, correlation)
            for pick, found in zip(picks, find_neighbours(matrix.source, picks, count), strict=True)
            for column, correlation in zip(*found, strict=True)
        ]
        table = pd.DataFrame(rows, columns=["feature_index", "stand_in_index", "correlation"])
        for place, name in enumerate(["feature", "stand_in"]):
            positions, names = table[f"{name}_index"].tolist(), matrix.feature_names
            table.insert(place, name, [f"x{j}" if names is None else names[j] for j in positions])
        return table

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        mask = np.zeros(self.n_features_in_, dtype=bool)
        mask[self.selected_] = True
        return mask

    def _for_each_column(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """These values for these columns, and zero for all others."""
        spread = np.zeros(self.n_features_in_, values.dtype)
        spread[columns] = values
        return spread

    def _problem(self, training: Training, rows: np.ndarray | None = None) -> Problem:
        """The problem on these of the training rows, with class weights of its own."""
        forced = NO_COLUMNS
        if self.forced is not None:
            forced = training.matrix.column_positions(self.forced)
            forced = forced[np.sort(np.unique(forced, return_index=True)[1])]
        n_rows = len(training.codes)
        if rows is not None:
            weights = None if training.weights is None else training.weights[rows]
            training = replace(training, codes=training.codes[rows], weights=weights)
        C = _AUTO_C[self.kernel][0] if self.C == "auto" else float(self.C)
        costs = C * training.weigh(self.class_weight)
        return Problem(rows, n_rows, training.signs(), training.weigh(), costs, forced)

    def _search(self, problem: Problem, goal: Goal, scaling: int, seed: int) -> Search:
        if self.kernel == "rbf":
            return RbfSearch(problem, goal, scaling, seed)
        return SwapSearch(problem, goal, scaling)

    def _run(
        self,
        job: Job,
        training: Training,
        scanner: Scanner,
        searches: Sequence[Search],
        rows: Any = None,
    ) -> SearchState:
        solve = partial(run_searches, scanner, searches)
        return run_rounds(
            self, job, training, solve, SearchState, splits=[rows, searches[0].sampled_rows]
        )

    def _scanner(
        self,
        job: Job,
        training: Training,
        search: Search,
        scalings: Sequence[np.ndarray | None],
        n_searches: int = 1,
        n_queries: int = 1,
    ) -> Scanner:
        """A scanner for so many searches like this one. They take turns on the driver."""
        n_classes, n_rows = search.problem.signs.shape
        size = min(search.largest_round(), self.n_features_in_)
        driver_bytes = 12 * size * n_rows + 32 * size**2
        if self.kernel == "rbf":
            driver_bytes += 24 * min(n_rows, RBF_ROWS) ** 2
        # Each has its rows, weights and costs, its signs and α, and a ranking some rounds deep.
        n_queries = max(n_searches, n_queries)
        driver_bytes += n_searches * (n_rows * (40 + 24 * n_classes) + 200 * size)
        driver_bytes += n_queries * n_rows * 4 * n_classes
        needs = Needs(n_searches, n_queries * n_classes, search.most_picks(), driver_bytes)
        return Scanner(job, training.source, scalings, needs)


class BaseSVMClassifier(MatrixClassifierMixin, BaseSVMSelector):
    """A selector that also classifies, with any strategy."""

    _saved_attributes: ClassVar[tuple[str, ...]] = ("selected_", "classifier_")
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVMSelector._parameter_constraints,
        "strategy": [StrOptions({"swap", "rerank", "shrink"})],
        "threshold": [Interval(Real, 0, None, closed="left"), None],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "feature_groups": [dict, "array-like", None],
    }

    strategy: str
    threshold: float | None
    max_iter: int
    feature_groups: Any
    classifier_: SVMClassifier

    def decision_function(self, X: Any) -> np.ndarray:
        """The SVM's scores: one per sample for two classes, or else one per sample and class."""
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The samples' classes. Only the chosen columns of `X` are read."""
        codes = class_codes(self._scores(X))
        return self.classes_[codes]

    @property
    def coef_(self) -> np.ndarray:
        """Weights, in the data's own units, on the columns that `transform` returns."""
        check_is_fitted(self)
        if self.classifier_.support_vectors is not None:
            raise AttributeError("coef_ is only available with kernel='linear'.")
        return self.classifier_.weights / np.where(self.scale_ > 0, self.scale_, np.inf)

    @property
    def scale_(self) -> np.ndarray:
        """The standard deviations of the columns that `transform` returns."""
        check_is_fitted(self)
        return self.classifier_.scale

    @property
    def weights_(self) -> np.ndarray:
        """For each of `selected_`, the largest weight per standard deviation in any class."""
        weights = (self.coef_ * self.scale_)[:, np.argsort(np.argsort(self.selected_))]
        return weights[np.abs(weights).argmax(axis=0), np.arange(weights.shape[1])]

    @property
    def intercept_(self) -> np.ndarray:
        """The constant that goes with `coef_`."""
        check_is_fitted(self)
        if self.classifier_.support_vectors is not None:
            return self.classifier_.intercept
        return self.classifier_.intercept - self.coef_ @ self.classifier_.mean

    @cached_property
    def feature_quality_(self) -> np.ndarray:
        """Each column's quality in the last ranking. It is built on first use."""
        values, columns = self._quality
        return values if columns is None else self._for_each_column(columns, values)

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.classifier_.scores(self._read_columns(X, np.sort(self.selected_)))

    def _searches(
        self, training: Training, problems: Sequence[Problem], count: int, seed: int
    ) -> list[Search]:
        """A search for each problem. Each has the pass's scaling of the same position."""
        unusual = {
            "kernel='rbf'": self.kernel == "rbf",
            "feature_groups": self.feature_groups is not None,
            f"strategy={self.strategy!r}": self.strategy != "swap",
        }
        if self.kernel == "rbf":
            unusual["threshold"] = self.threshold is not None
        if len(given := [name for name, is_given in unusual.items() if is_given]) > 1:
            raise ValueError(f"{given[0]} cannot be combined with {given[1]}.")

        goal = Goal(min(count, self.n_features_in_), self.threshold, self.max_iter)
        numbered = list(enumerate(problems))
        self._groups = None
        if self.feature_groups is not None:
            self._groups = Groups.read(self.feature_groups, training.matrix, problems[0].forced)
            return [GroupSearch(each, goal, i, self._groups) for i, each in numbered]
        if self.strategy == "swap":
            return [self._search(each, goal, i, seed) for i, each in numbered]
        literal = RerankSearch if self.strategy == "rerank" else ShrinkSearch
        return [literal(each, goal, i, self.n_features_in_, seed) for i, each in numbered]

    def _final_problem(self, problem: Problem) -> Problem:
        search_C, final_C = _AUTO_C[self.kernel] if self.C == "auto" else (1, 1)
        return replace(problem, costs=problem.costs * (final_C / search_C))

    def _keep(self, picks: np.ndarray, problem: Problem, scanner: Scanner, seed: int) -> None:
        """Train the final classifier on the forced columns and these."""
        self.selected_ = np.concatenate([problem.forced, picks])
        columns, size = scanner.fetch(self.selected_), len(self.selected_)
        (fitted,) = fit_classifiers(
            self._final_problem(problem), columns, [size], self.kernel, seed
        )
        self.classifier_ = fitted.reordered(np.argsort(self.selected_))

    def _describe_search(self, state: SearchState, training: Training) -> None:
        selection = state.selections[0]
        self.n_iter_, self.n_passes_ = selection.n_iter, state.n_passes
        self.subset_sizes_ = np.array(selection.sizes)
        self._quality = Qualities(state.quality, state.quality_columns)
        alpha = np.zeros((len(state.duals), training.n_given))
        alpha[:, training.rows] = np.abs(state.duals)
        self.alpha_ = alpha[0] if len(alpha) == 1 else alpha

    def _prefix_lengths(self, picks: np.ndarray) -> np.ndarray:
        """How many columns the first 0, 1, 2, ... picks have, where a pick may be a group."""
        if self._groups is None:
            return np.arange(len(picks) + 1)
        return np.flatnonzero(np.diff(self._groups.leaders_of(picks), prepend=-1, append=-2))

    def _warn_if_short(self, picks: np.ndarray, asked: int) -> None:
        found = len(self._prefix_lengths(picks)) - 1
        if self.threshold is not None and found == 0:
            message = f"No feature has a quality above threshold={self.threshold}."
        elif self.threshold is None and found < asked:
            what = f"of the {self.n_features_in_} features" if self._groups is None else "groups"
            message = (
                f"Only {found} {what} are usable (not constant, wholly missing or forced), which"
                f" is fewer than the {asked} asked for."
            )
        else:
            return
        warnings.warn(message, UserWarning, stacklevel=4)
