"""The loss of linear regression."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from distsel.selection.losses._base import Point, RegressionLoss

if TYPE_CHECKING:
    from distsel._base import Numbers


class Squared(RegressionLoss):
    """½ Σ wᵢ (yᵢ − fᵢ)², on a y that is standardised so that its units do not matter."""

    def __init__(self, outcome: Numbers, weights: np.ndarray) -> None:
        super().__init__(outcome, weights)
        self.offset, self.scale = outcome.mean_and_std(weights)
        self._y = (outcome.values - self.offset) / self.scale

    def evaluate(self, scores: np.ndarray) -> Point:
        errors = self._y - scores
        residuals = self.weights * errors
        return Point(scores, float(np.vdot(residuals, errors)) / 2, residuals)

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        return self.weights[None]

    def is_quadratic(self, residuals: np.ndarray) -> bool:
        return True
