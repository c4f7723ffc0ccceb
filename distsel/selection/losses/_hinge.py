"""The loss of a support vector machine."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from distsel.selection._settings import SETTINGS
from distsel.selection.losses._base import Loss, Point

if TYPE_CHECKING:
    from distsel._base import Classes


class SquaredHinge(Loss):
    """Σ cᵢ max(0, 1 − yᵢfᵢ)² for each class against the rest. Its residuals are α∘y.

    A sample's weight c is its cost: C times its sample weight and its class's weight.
    """

    z_limit = SETTINGS.hinge_z_limit

    def __init__(self, outcome: Classes, weights: np.ndarray) -> None:
        super().__init__(outcome, weights)
        self.signs = outcome.signs()
        self.n_outputs = len(self.signs)

    def evaluate(self, scores: np.ndarray) -> Point:
        from distsel.selection.losses._compiled import hinge_residuals

        residuals = np.empty(scores.shape)
        return Point(
            scores, hinge_residuals(scores, self.signs, self.weights, residuals), residuals
        )

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        return 2 * self.weights * (self.signs * scores < 1)

    def shared_curvature(self, scores: np.ndarray) -> np.ndarray:
        """The support vectors change with each pick, so all samples get their average share."""
        share = (self.signs * scores < 1).mean(axis=0) @ self.weights / self.weights.sum()
        return 2 * max(share, SETTINGS.least_support_share) * self.weights

    def is_quadratic(self, residuals: np.ndarray) -> bool:
        return bool(residuals.all())

    def line_search(
        self, start: Point, change: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray
    ) -> tuple[np.ndarray, Point]:
        """The classes are independent, so each takes its own step."""
        from distsel.selection.losses._compiled import hinge_steps

        steps, scores = np.empty(self.n_outputs), np.empty(change.shape)
        hinge_steps(
            start.scores, change, self.signs, self.weights, slopes, curvatures, steps, scores
        )
        return steps, self.evaluate(scores)
