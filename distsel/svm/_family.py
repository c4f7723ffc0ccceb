"""The SVM as a family of models, with a linear or an RBF kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from distsel.data import Columns, Standardized
from distsel.selection._family import Family
from distsel.selection._linear_model import LinearModel
from distsel.selection._problem import Problem
from distsel.selection._search import Goal, Search
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import EXACT
from distsel.selection.losses import Logistic, Loss, SquaredHinge
from distsel.svm._classifier import SVMClassifier, fit_kernel_path
from distsel.svm._rbf import RbfSearch, limit_weights


@dataclass(frozen=True, kw_only=True)
class LinearSVM(Family):
    """The ridge is 1, and the loss is weighted by C: one for the search, and one for the model.

    A search that raises the ridge lowers its C.
    """

    standard_errors: ClassVar[float] = SETTINGS.svm_standard_errors
    model_type: ClassVar[type[LinearModel]] = SVMClassifier

    search_cost: float
    final_cost: float

    def pose(self, problem: Problem) -> Problem:
        """The same rows, classes and forced columns, under this family's loss and ridge."""
        loss = self.loss(problem.outcome, self.loss_weights(problem.outcome, problem.weights))
        return self._with_forced_ridge(replace(problem, loss=loss, ridge=self.ridge))

    def problem(self, training: Any, forced: np.ndarray, rows: np.ndarray | None = None) -> Problem:
        return self._with_forced_ridge(super().problem(training, forced, rows))

    def _with_forced_ridge(self, problem: Problem) -> Problem:
        """Covariates stay free, or the picks would make up for what the ridge took from them."""
        in_panel = problem.is_given_pick
        if problem.loss.n_outputs == 1 or in_panel.sum() <= SETTINGS.most_free_columns:
            return problem
        return replace(problem, forced_ridge=self.ridge * in_panel, panel_easing=1.0)

    def loss_weights(self, outcome: Any, weights: np.ndarray) -> np.ndarray:
        return self.search_cost * super().loss_weights(outcome, weights)

    def fit_path(
        self,
        problem: Problem,
        columns: Columns,
        sizes: Sequence[int],
        seed: int,
        tolerance: float = EXACT,
    ) -> Iterator[SVMClassifier]:
        models = super().fit_path(self._final(problem), columns, sizes, seed, tolerance)
        return (SVMClassifier(**vars(model)) for model in models)

    def calibration_loss(self, outcome: Any, weights: np.ndarray) -> Loss:
        """Without class weights, so that probabilities refer to the data's own shares."""
        return Logistic(outcome, weights)

    def _final(self, problem: Problem) -> Problem:
        factor, forced_ridge = self.final_cost / self.search_cost, problem.forced_ridge
        is_binary = problem.loss.n_outputs == 1
        if is_binary:
            # This ridge was estimated as a share of the loss's curvature, which follows C.
            forced_ridge = factor * forced_ridge
        if self.raises_ridge or not is_binary:
            forced_ridge = np.maximum(forced_ridge, SETTINGS.least_forced_ridge * self.ridge)
        loss = self.loss(problem.outcome, factor * problem.loss.weights)
        return replace(problem, loss=loss, raises_ridge=False, forced_ridge=forced_ridge)


class RbfSVM(LinearSVM):
    def loss_weights(self, outcome: Any, weights: np.ndarray) -> np.ndarray:
        # Balancing would pass one row's great weight on to all of the other classes, as a huge C.
        limited = weights.copy()
        for code in np.unique(outcome.codes):
            limited[outcome.codes == code] = limit_weights(weights[outcome.codes == code])
        return super().loss_weights(outcome, limited)

    def search(self, problem: Problem, goal: Goal, scaling: int, seed: int) -> Search:
        return RbfSearch(problem, goal, scaling, seed)

    def fit_path(
        self,
        problem: Problem,
        columns: Columns,
        sizes: Sequence[int],
        seed: int,
        tolerance: float = EXACT,
    ) -> Iterator[SVMClassifier]:
        return fit_kernel_path(self._final(problem), columns, sizes, seed)

    def on_one_scale(
        self, problem: Problem, design: Standardized, models: list[LinearModel]
    ) -> list[LinearModel]:
        """The margin gives a kernel's scores their scale."""
        return models

    def next_size(self, size: int) -> int:
        is_small = size < SETTINGS.rbf_every_size_up_to
        return 1 + (size if is_small else int(size * SETTINGS.rbf_size_growth))

    @property
    def stability_passes(self) -> int:
        return SETTINGS.rbf_stability_passes


def svm_family(C: float | str, kernel: str, class_weight: Any) -> LinearSVM:
    kind = RbfSVM if kernel == "rbf" else LinearSVM
    if C != "auto":
        search_cost = final_cost = float(C)
    elif kernel == "rbf":
        search_cost, final_cost = SETTINGS.rbf_search_cost, SETTINGS.rbf_final_cost
    else:
        search_cost, final_cost = SETTINGS.linear_search_cost, SETTINGS.linear_final_cost
    return kind(
        SquaredHinge,
        ridge=1.0,
        raises_ridge=C == "auto",
        class_weight=class_weight,
        search_cost=search_cost,
        final_cost=final_cost,
    )
