"""Selectors that also predict, from a model on the columns that they chose."""

from __future__ import annotations

import math
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from distsel._base import ModelInputs, ScaleWarning, Training, find_quartiles, find_score_range
from distsel._base._sklearn import Interval
from distsel.selection._calibration import Calibration, calibrate
from distsel.selection._family import Family
from distsel.selection._groups import Groups, GroupSearch
from distsel.selection._held_out import HeldOut
from distsel.selection._linear_model import LinearModel
from distsel.selection._models import Fitted, Models, NestedModels, PathModels
from distsel.selection._problem import Problem
from distsel.selection._scanner import Qualities, Scanner
from distsel.selection._search import Goal, Search, SearchState, Selection
from distsel.selection._splits import Fold
from distsel.selection.descent._search import DescentSearch
from distsel.selectors._base import BaseSelector
from distsel.selectors._panel import panel_model

# So many rows, evenly spaced, show what a column's values are like.
_MOST_ROWS_FOR_QUARTILES = 1000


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
    @abstractmethod
    def _calibrates(self) -> bool:
        """Whether the model's scores are scaled to hold on new samples."""

    @property
    def coef_(self) -> np.ndarray:
        """A weight for every input feature, in the data's own units. It is built on each use."""
        slopes = self._linear_model().slopes
        return self._for_each_column(np.sort(self.selected_), slopes)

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

    @property
    def panel_model_(self) -> Self | None:
        """For counts, the model that predicts where only the selected genes were measured."""
        return panel_model(self)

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
        fitted, X = self._for_cohort(X)
        columns = np.sort(self.selected_)
        block = fitted._read_columns(X, columns)
        scores = fitted.model_.scores(block)
        if doubt := ModelInputs(fitted).doubt_about_scale(block, columns, scores):
            warnings.warn(f"{doubt} Or see distsel.report.standardize_cohort.", ScaleWarning, 3)
        return scores

    def _training_moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.model_.mean, self.model_.scale

    def _share_of(self, some_columns: np.ndarray, columns: np.ndarray) -> float:
        if not hasattr(self, "weights_") or not (sizes := abs(self.weights_)).any():
            return super()._share_of(some_columns, columns)
        return float(sizes[np.isin(self.selected_, some_columns)].sum() / sizes.sum())

    def _searches(
        self,
        training: Training,
        folds: Sequence[Fold],
        goal: Goal,
        descends: bool,
        seed: int,
        scores_sizes: bool = False,
    ) -> list[Search]:
        """A search on all rows, and one on the training rows of each fold.

        If the folds are to score sizes, each has the pass's scaling of the same position.
        """
        forced = self._forced_columns(training)
        self._groups = None
        if self.feature_groups is not None:
            self._groups = Groups.read(self.feature_groups, training.matrix, forced)
        # The model on all rows is tested on those rows, to learn how much they flatter it.
        own_rows = np.arange(len(training.rows) if scores_sizes else 0)
        searches: list[Search] = []
        for i, (rows, test) in enumerate([(None, own_rows), *folds]):
            problem = self._family().problem(training, forced, rows)
            scaling = i if scores_sizes else 0
            if descends:
                searches.append(DescentSearch(problem, goal, scaling, test, scores_sizes))
            else:
                searches.append(self._search(problem, goal, scaling, seed))
        return searches

    def _goal(self, count: int) -> Goal:
        return Goal(min(count, self.n_features_in_), self.threshold, self.max_iter)

    def _obstacle_to_descent(self) -> str | None:
        if self.feature_groups is not None:
            return "feature_groups"
        # A threshold alone does not say that there will be many picks.
        return "threshold" if self.solver == "auto" and self.threshold is not None else None

    def _search(self, problem: Problem, goal: Goal, scaling: int, seed: int) -> Search:
        if self._groups is not None:
            return GroupSearch(problem, goal, scaling, self._groups)
        return self._family().search(problem, goal, scaling, seed)

    def _models(self, search: Search, selection: Selection, scanner: Scanner, seed: int) -> Models:
        common = self._family(), search.problem_for_model(selection), scanner.fetch, seed
        if selection.path is not None:
            return PathModels(*common, selection.path)
        return NestedModels(*common, selection.chosen, self._prefix_lengths(selection.chosen))

    def _keep(self, fitted: Fitted, seed: int, held_out: HeldOut | None) -> None:
        """Make this the final model, and calibrate it."""
        problem, model = fitted.problem, fitted.model
        calibrated = None
        self.selected_ = problem.with_forced(fitted.picks)
        order = np.argsort(self.selected_)
        if self._calibrates:
            if held_out is None:
                scaled, held_out = model, self._without_folds(fitted)
            else:
                (scaled,) = self._family().on_one_scale(problem, fitted.design, [model])
            calibration = self._calibrate(problem, held_out)
            calibrated = scaled.calibrated(calibration, len(problem.forced))
            held_out = held_out._replace(parts=calibration.apply(held_out.parts)[None])
        self._describe_model(fitted, calibrated or model, held_out)
        self._use(model.reordered(order), calibrated and calibrated.reordered(order))
        self._prepare_for_cohorts(fitted, order, seed)

    def _prepare_for_cohorts(self, fitted: Fitted, order: np.ndarray, seed: int) -> None:
        """Keep what new data is compared with: the training values, and the forced ones' model."""
        problem, columns = fitted.problem, fitted.columns
        used = self.selected_[order]
        rows = np.arange(0, problem.n_rows, math.ceil(problem.n_rows / _MOST_ROWS_FOR_QUARTILES))
        self.training_quartiles_ = find_quartiles(
            lambda tile: columns.only(used[tile]).to_numpy(rows), len(rows), len(used)
        )
        if hasattr(self, "weights_"):
            coef = self.model_.reordered(np.argsort(order)).coef
            self.score_range_ = find_score_range(fitted.design.matvec(coef).T)
        forced = problem.forced
        if 0 < len(forced) < len(used):
            (model,) = self._family().fit_path(problem, columns.only(forced), [len(forced)], seed)
            self.baseline_model_ = model.reordered(np.argsort(forced))

    def _without_picks(self) -> Self | None:
        """The estimator with a model of the forced columns alone, if it has both kinds."""
        if (model := getattr(self, "baseline_model_", None)) is None:
            return None
        alone: Any = copy(self)
        alone.selected_ = self.selected_[: len(model.mean)]
        # This model is neither calibrated nor checked against the training data's scale.
        alone.probability = False
        alone._training_moments = lambda: None
        alone._use(model, None)
        return alone

    def _without_folds(self, fitted: Fitted) -> HeldOut:
        """The best that can be said of held-out scores from the model's own rows."""
        return HeldOut(np.arange(len(fitted.problem.weights)), fitted.optimism.parts)

    def _calibrate(self, whole: Problem, held_out: HeldOut) -> Calibration:
        outcome, weights = whole.outcome.take(held_out.rows), whole.weights[held_out.rows]
        loss = self._family().calibration_loss(outcome, weights)
        return calibrate(loss, held_out.parts, held_out.stretch)

    def _use(self, model: LinearModel, calibrated: LinearModel | None) -> None:
        """Predict with this model from now on."""
        self.model_ = calibrated or model

    def _describe_model(self, fitted: Fitted, model: LinearModel, held_out: HeldOut | None) -> None:
        """Set what else prediction needs, while the picks' columns are at hand."""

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
                f"Only {found} {what} are usable (not constant, wholly missing, forced or too rare"
                f" a variant), which is fewer than the {asked} asked for."
            )
        else:
            return
        warnings.warn(message, UserWarning, stacklevel=5)
