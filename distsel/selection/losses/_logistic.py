"""The loss of logistic regression, for two classes or many."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from distsel.selection.losses._base import Loss, Point

if TYPE_CHECKING:
    from distsel._base import Classes


class Logistic(Loss):
    """−Σ wᵢ log pᵢ, where pᵢ is the probability of sample i's class: a softmax of its scores.

    With two classes the first one's score is zero, and is left out.
    """

    is_likelihood = True

    def __init__(self, outcome: Classes, weights: np.ndarray) -> None:
        super().__init__(outcome, weights)
        members = outcome.codes == np.arange(len(outcome.classes))[:, None]
        self.separable = len(outcome.classes) == 2
        self.n_outputs = 1 if self.separable else len(outcome.classes)
        self._weighted_members = members * weights

    def evaluate(self, scores: np.ndarray) -> Point:
        logs = log_probabilities(scores)
        scored = slice(-self.n_outputs, None)
        residuals = self._weighted_members[scored] - self.weights * np.exp(logs[scored])
        return Point(scores, -float(np.vdot(self._weighted_members, logs)), residuals)

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        logs = log_probabilities(scores)[-self.n_outputs :]
        return -self.weights * np.exp(logs) * np.expm1(logs)

    def in_outcome_units(self, coef: np.ndarray) -> np.ndarray:
        """Only differences between classes matter, so many classes' weights are centred."""
        return coef if self.n_outputs == 1 else coef - coef.mean(axis=0)


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    """A row for each class, from a row of scores for each class or for the second of two."""
    if len(scores) == 1:
        # The larger of the two scores is shifted to zero, which leaves one exponential to take.
        logs = np.minimum(np.concatenate([-scores, scores]), 0)
        logs -= np.log(1 + np.exp(-np.abs(scores)))
        return logs
    shifted = scores - scores.max(axis=0)
    return shifted - np.log(np.exp(shifted).sum(axis=0))
