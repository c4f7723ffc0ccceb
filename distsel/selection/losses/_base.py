"""What a loss is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from distsel._base import Numbers

# A line search ends where the slope is within this share of what it was at the start.
_FLAT = 0.1
_MOST_TRIALS = 40
_LONGEST_STRIDE = 10


class Point(NamedTuple):
    """A model's scores, the loss there, and the residuals: the loss's negative gradient.

    Scores and residuals have a row per output, such as a class, and a column per sample.
    """

    scores: np.ndarray
    value: float
    residuals: np.ndarray


class Loss(ABC):
    """A convex function of the scores. A subclass gives `evaluate` and `curvature`.

    Attributes
    ----------
    n_outputs : how many scores a sample has.
    separable : whether the loss is a sum with a term for each score, so that `curvature` is
        its whole Hessian.
    is_likelihood : whether it is a negative log likelihood with no scale of its own to estimate,
        so that its curvature gives the weights' errors.
    is_steep : whether its curvature has no bound, as under a log link. A quadratic model then holds
        only near its fit, and a few samples may have most of the residuals.
    least_dispersion : for a steep loss, the least variance of a residual over its curvature, for
        each unit of weight. A few columns can fit rare events so well that they show less.
    z_limit : the search holds z-scores within this.
    """

    n_outputs = 1
    separable = True
    is_likelihood = False
    is_steep = False
    least_dispersion = 0.0
    z_limit = np.inf

    def __init__(self, outcome: Any, weights: np.ndarray) -> None:
        self.weights = weights

    @abstractmethod
    def evaluate(self, scores: np.ndarray) -> Point: ...

    @abstractmethod
    def curvature(self, scores: np.ndarray) -> np.ndarray:
        """The second derivative by each score."""

    @staticmethod
    def weights_are_exposures(outcome: Any) -> bool:
        """Whether a sample weight says how exact one sample is, and not how many it stands for."""
        return False

    def shared_curvature(self, scores: np.ndarray) -> np.ndarray:
        """One curvature for each sample, from which one Hessian is built for all outputs."""
        return self.curvature(scores).mean(axis=0)

    def is_quadratic(self, residuals: np.ndarray) -> bool:
        """Whether that Hessian is exact around a fit with these residuals."""
        return False

    def in_outcome_units(self, coef: np.ndarray) -> np.ndarray:
        """Fitted coefficients, of which the first column is the intercept, as users want them."""
        return coef

    @cached_property
    def at_zero(self) -> Point:
        return self.evaluate(np.zeros((self.n_outputs, len(self.weights))))

    def line_search(
        self, start: Point, change: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray
    ) -> tuple[np.ndarray, Point]:
        """Each output's step t along `change`, and where that leads.

        The steps about minimise the loss plus the penalty Σ slope · t + curvature · t² / 2.
        Here all outputs take the same step, found by the secant method on the derivative.
        """
        slope, curvature = slopes.sum(), curvatures.sum()
        first = slope - np.vdot(start.residuals, change)
        if not first < 0:
            return np.zeros(self.n_outputs), start
        (low, at_low), (high, at_high), step = (0.0, first), (np.inf, np.inf), 1.0
        for _ in range(_MOST_TRIALS):
            point = self.evaluate(start.scores + step * change)
            derivative = slope + step * curvature - np.vdot(point.residuals, change)
            rise = point.value + step * (slope + step * curvature / 2) - start.value
            if abs(derivative) <= _FLAT * abs(first) and rise <= 1e-13 * abs(start.value):
                break
            if derivative < 0:
                low, at_low = step, derivative
            else:
                high, at_high = step, derivative
            if high == np.inf:
                step *= first / min(first - derivative, first / _LONGEST_STRIDE)
            else:
                step = low + (high - low) * np.clip(at_low / (at_low - at_high), 0.05, 0.95)
        else:
            step, point = low, self.evaluate(start.scores + low * change)
        return np.full(self.n_outputs, step), point


class RegressionLoss(Loss):
    """A loss for a number. docs/architecture.md says how to add one.

    Attributes
    ----------
    outcome_type : checks `y`, and makes and measures predictions.
    offset, scale : a score f of the search is `offset` + `scale` × f in the final model.
    """

    outcome_type: ClassVar[type[Numbers]] = Numbers
    offset, scale = 0.0, 1.0

    def in_outcome_units(self, coef: np.ndarray) -> np.ndarray:
        return self.scale * coef + self.offset * (np.arange(coef.shape[1]) == 0)
