"""Selectors that also predict, from a model on the columns that they chose."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from distsel._base import Training, draw_seed
from distsel._base._sklearn import Interval, RealNotInt
from distsel.engine import Job, single_threaded_blas
from distsel.selection._family import Family
from distsel.selection._groups import Groups, GroupSearch
from distsel.selection._linear_model import LinearModel
from distsel.selection._problem import Problem
from distsel.selection._scanner import Qualities, Scanner
from distsel.selection._search import Goal, Search, SearchState
from distsel.selectors._base import BaseSelector

_DEFAULT_COUNT = 10


class ForwardSelector(BaseSelector):
    """A subclass gives the family of its model, and takes `_fit` from a rule for the size."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSelector._parameter_constraints,
        "threshold": [Interval(Real, 0, None, closed="left"), None],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "feature_groups": [dict, "array-like", None],
    }

    threshold: float | None
    max_iter: int
    feature_groups: Any
    model_: LinearModel

    @abstractmethod
    def _family(self) -> Family: ...

    @abstractmethod
    def _fit(self, training: Training, groups: Any) -> None: ...

    @property
    def coef_(self) -> np.ndarray:
        """Weights, in the data's own units, on the columns that `transform` returns."""
        return self._linear_model().slopes

    @property
    def scale_(self) -> np.ndarray:
        """The standard deviations of the columns that `transform` returns."""
        check_is_fitted(self)
        return self.model_.scale

    @property
    def weights_(self) -> np.ndarray:
        """For each of `selected_`, the largest weight per standard deviation in any class."""
        weights = self._linear_model().weights[:, np.argsort(np.argsort(self.selected_))]
        return weights[np.abs(weights).argmax(axis=0), np.arange(weights.shape[1])]

    @property
    def intercept_(self) -> np.ndarray:
        """The constant that goes with `coef_`."""
        model = self._linear_model()
        return model.intercept - model.slopes @ model.mean

    @cached_property
    def feature_quality_(self) -> np.ndarray:
        """Each column's quality in the last ranking. It is built on first use."""
        values, columns = self._quality
        return values if columns is None else self._for_each_column(columns, values)

    def _linear_model(self) -> LinearModel:
        check_is_fitted(self)
        return self.model_

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.scores(self._read_columns(X, np.sort(self.selected_)))

    def _searches(
        self, training: Training, subsets: Sequence[np.ndarray], count: int, seed: int
    ) -> list[Search]:
        """A search on all rows and one on each subset, with the scaling of the same position."""
        forced, self._groups = self._forced_columns(training), None
        if self.feature_groups is not None:
            self._groups = Groups.read(self.feature_groups, training.matrix, forced)
        goal = Goal(min(count, self.n_features_in_), self.threshold, self.max_iter)
        problems = [self._family().problem(training, forced, rows) for rows in [None, *subsets]]
        return [self._search(each, goal, scaling, seed) for scaling, each in enumerate(problems)]

    def _search(self, problem: Problem, goal: Goal, scaling: int, seed: int) -> Search:
        if self._groups is not None:
            return GroupSearch(problem, goal, scaling, self._groups)
        return self._family().search(problem, goal, scaling, seed)

    def _keep(self, picks: np.ndarray, problem: Problem, scanner: Scanner, seed: int) -> None:
        """Fit the final model on the forced columns and these."""
        self.selected_ = problem.with_forced(picks)
        columns = scanner.fetch(self.selected_)
        (model,) = self._family().fit_path(problem, columns, [len(columns)], seed)
        self.model_ = model.reordered(np.argsort(self.selected_))

    def _describe_search(self, state: SearchState, training: Training) -> None:
        selection = state.selections[0]
        self.n_iter_, self.n_passes_ = selection.n_iter, state.n_passes
        self.subset_sizes_ = np.array(selection.sizes)
        self._quality = Qualities(state.quality, state.quality_columns)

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
        warnings.warn(message, UserWarning, stacklevel=5)


class FixedSizeSelector(ForwardSelector):
    """Chooses as many columns as it is told to."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ForwardSelector._parameter_constraints,
        "n_features_to_select": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
            None,
        ],
    }

    n_features_to_select: int | float | None

    def _fit(self, training: Training, groups: Any) -> None:
        count, seed = self._count(), draw_seed(self.random_state)
        searches = self._searches(training, [], count, seed)
        with Job("select", verbose=bool(self.verbose)) as job, single_threaded_blas():
            scanner = self._scanner(job, training, searches[0], [training.weights])
            state = self._run(job, training, scanner, searches)
            picks = state.selections[0].chosen
            self._keep(picks, searches[0].problem, scanner, seed)
        self._describe_search(state, training)
        self._warn_if_short(picks, 1 if self.n_features_to_select is None else count)

    def _count(self) -> int:
        count = self.n_features_to_select
        if count is None:
            return _DEFAULT_COUNT if self.threshold is None else self.n_features_in_
        return int(count if isinstance(count, Integral) else max(count * self.n_features_in_, 1))
