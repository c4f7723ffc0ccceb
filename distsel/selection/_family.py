"""A kind of model: its loss, how its columns are searched for, and how it is fitted on them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from distsel.data import Columns, Standardized, among_the_others
from distsel.selection._linear_model import LinearModel, fit_path
from distsel.selection._many_effects import ManyEffectsSearch
from distsel.selection._panel_ridge import is_panel, panel_easing, with_panel_scaled
from distsel.selection._problem import Problem
from distsel.selection._search import Goal, Search
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import EXACT
from distsel.selection._swap import SwapSearch
from distsel.selection._weights import as_counts
from distsel.selection.losses import Loss, RegressionLoss

if TYPE_CHECKING:
    from distsel._base import Training


@dataclass(frozen=True)
class Family:
    """A loss, with its ridge, whether the data may raise that, and any class weights."""

    standard_errors: ClassVar[float] = SETTINGS.standard_errors
    """How far the score of the size that cross-validation chooses may be from the best."""

    model_type: ClassVar[type[LinearModel]] = LinearModel

    loss: type[Loss]
    ridge: float
    raises_ridge: bool
    class_weight: Any = None

    def problem(
        self, training: Training, forced: np.ndarray, rows: np.ndarray | None = None
    ) -> Problem:
        """The problem on these of the training rows, with class weights of its own."""
        outcome, weights = training.outcome, training.weigh()
        are_exposures = self.loss.weights_are_exposures(outcome)
        counts = weights / weights.mean() if are_exposures else as_counts(weights)
        if rows is not None:
            outcome, weights, counts = outcome.take(rows), weights[rows], counts[rows]
        loss = self.loss(outcome, self.loss_weights(outcome, weights))
        n_rows, n_columns = training.source.shape
        is_given_pick = among_the_others(training.source, forced)
        n_given = int(is_given_pick.sum())
        return Problem(
            outcome=outcome,
            loss=loss,
            ridge=self.ridge,
            raises_ridge=self.raises_ridge,
            rows=rows,
            n_rows=n_rows,
            n_columns=n_columns,
            weights=counts,
            forced=forced,
            is_given_pick=is_given_pick,
            has_panel=is_panel(n_given, training.outcome, n_rows),
            panel_easing=panel_easing(n_given, training.outcome),
        )

    def loss_weights(self, outcome: Any, weights: np.ndarray) -> np.ndarray:
        return weights if self.class_weight is None else outcome.weigh(weights, self.class_weight)

    def search(self, problem: Problem, goal: Goal, scaling: int, seed: int) -> Search:
        ridge_follows_signal = problem.raises_ridge and goal.threshold is None
        if ridge_follows_signal and isinstance(problem.loss, RegressionLoss):
            return ManyEffectsSearch(problem, goal, scaling)
        return SwapSearch(problem, goal, scaling)

    def fit_path(
        self,
        problem: Problem,
        columns: Columns,
        sizes: Sequence[int],
        seed: int,
        tolerance: float = EXACT,
    ) -> Iterator[LinearModel]:
        """A model on the first so many columns, for each of the ascending `sizes`."""
        return fit_path(problem, columns, sizes, tolerance)

    def on_one_scale(
        self, problem: Problem, design: Standardized, models: list[LinearModel]
    ) -> list[LinearModel]:
        """Each model, with the picks' part of its scores scaled to a deviation of one.

        Each fold shrinks its weights in its own measure. Scaled alike, the folds and the whole can
        share a calibration.
        """
        n_forced, scaled = len(problem.forced), []
        for model in models:
            picked = model.split(n_forced)[-1].coef
            scores = design.take(slice(picked.shape[1])).matvec(picked)
            divided = model.with_picks_divided(n_forced, problem.deviation(scores))
            scaled.append(with_panel_scaled(problem, design, divided))
        return scaled

    def calibration_loss(self, outcome: Any, weights: np.ndarray) -> Loss:
        """The loss that calibrated scores minimise on rows with these sample weights."""
        return self.loss(outcome, self.loss_weights(outcome, weights))

    def score(self, outcome: Any, scores: np.ndarray, weights: np.ndarray) -> float:
        """What cross-validation maximises by default."""
        return outcome.score(scores, weights)

    def score_needs_calibration(self, problem: Problem) -> bool:
        """A `score` of ranks changes only if the picks are weighed against forced columns."""
        return self.loss.is_likelihood and len(problem.forced) > 0

    def next_size(self, size: int) -> int:
        """The next number of picks that cross-validation should score."""
        return 1 + (size if size < SETTINGS.every_size_up_to else int(size * SETTINGS.size_growth))

    @property
    def stability_passes(self) -> int:
        return SETTINGS.stability_passes


class LogisticFamily(Family):
    def score(self, outcome: Any, scores: np.ndarray, weights: np.ndarray) -> float:
        """The negative of the mean log loss."""
        loss = self.calibration_loss(outcome, weights)
        return -loss.evaluate(scores.T).value / loss.weights.sum()

    def score_needs_calibration(self, problem: Problem) -> bool:
        return True
