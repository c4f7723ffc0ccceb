"""What the folds of a cross-validation say about their test rows."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from distsel.selection._calibration import Calibration
from distsel.selection._held_out import FoldPath, hold_out
from distsel.selection._linear_model import LinearModel
from distsel.selection._models import Models
from distsel.selection._predictions import Predictions
from distsel.selection._problem import Problem
from distsel.selectors._forward import ForwardSelector


@dataclass(frozen=True)
class FoldJudge:
    """Scores and predicts with a fold's model as the `selector` would with its own.

    A step is a position on the folds' paths of sizes. Any calibration is learnt from the
    `calibrating` folds. `rows` are the positions in X of the rows of the problem on the `whole`.
    """

    selector: ForwardSelector
    whole: Problem
    rows: np.ndarray
    scorer: Any

    def paths(
        self, models: list[Models], tests: list[np.ndarray], sizes: np.ndarray
    ) -> list[FoldPath]:
        """Each search's models of these sizes, with its test rows."""
        pairs = zip(models, tests, strict=True)
        return [each.fold_path(sizes, test, self.selector._calibrates) for each, test in pairs]

    def scores(self, paths: list[FoldPath], step: int, calibrating: list[FoldPath]) -> list[float]:
        family = self.selector._family()
        matters = self.scorer or family.score_needs_calibration(self.whole)
        calibration = self._calibration(calibrating, step) if matters else None
        scores = []
        for path in paths:
            outcome, weights = self.whole.outcome.take(path.test), self.whole.weights[path.test]
            model, calibrated = self._models(path, step, calibration)
            if self.scorer:
                options = {} if (self.whole.weights == 1).all() else {"sample_weight": weights}
                estimator, X = self._as_estimator(model, calibrated), _with_dummy_column(path, step)
                scores.append(self.scorer(estimator, X, outcome.to_numpy(), **options))
            else:
                # scikit-learn's scorer would take several times as long as the fit that it scores.
                predicted = (calibrated or model).scores(path.test_block(step))
                scores.append(family.score(outcome, predicted, weights))
        return scores

    def predictions(
        self, path: FoldPath, step: int, calibrating: list[FoldPath], calibrating_step: int
    ) -> Predictions:
        calibration = self._calibration(calibrating, calibrating_step)
        estimator = self._as_estimator(*self._models(path, step, calibration))
        outcome, X = self.whole.outcome.take(path.test), _with_dummy_column(path, step)
        return Predictions.of(estimator, X, outcome, self.rows[path.test])

    def _calibration(self, paths: list[FoldPath], step: int) -> Calibration | None:
        if not self.selector._calibrates:
            return None
        return self.selector._calibrate(self.whole, hold_out(paths, step, len(self.whole.forced)))

    def _models(
        self, path: FoldPath, step: int, calibration: Calibration | None
    ) -> tuple[LinearModel, LinearModel | None]:
        if calibration is None:
            return path.models[step], None
        return path.models[step], path.scaled[step].calibrated(calibration, len(self.whole.forced))

    def _as_estimator(self, model: LinearModel, calibrated: LinearModel | None) -> Any:
        """An estimator like the selector, which takes the model's columns by position."""
        estimator: Any = copy(self.selector)
        for name in ("feature_names_in_", "variants_in_", "_frame_columns", "normalization_"):
            vars(estimator).pop(name, None)
        # The test rows are on the training rows' scale, however skewed they are.
        estimator._training_moments = lambda: None
        estimator.selected_ = np.arange(len(model.mean))
        estimator.n_features_in_ = len(model.mean) + 1
        estimator._use(model, calibrated)
        return estimator


def _with_dummy_column(path: FoldPath, step: int) -> np.ndarray:
    """The test rows' values. A matrix needs a column, though the model may use none."""
    return np.column_stack([path.test_values(step), np.zeros(len(path.test))])
