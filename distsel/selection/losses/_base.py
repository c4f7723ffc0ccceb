"""What a loss is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from distsel._base import Numbers

# A line search ends where the slope is within this share of what it was at the start.
_FLAT = 0.25
_MOST_TRIALS = 40
_LONGEST_STRIDE = 10
# Under a curved loss, a quadratic model seldom holds for a change of score larger than this.
_FIRST_CHANGE = 3.0
# Values that differ by less than this share may differ by rounding alone.
_ROUNDING = 1e-11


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
        Here all outputs take the same step. Once the minimum is bracketed, a cubic locates it.
        """
        slope, curvature = slopes.sum(), curvatures.sum()

        def measure(step: float, point: Point) -> _Trial:
            rise = point.value - start.value + step * (slope + step * curvature / 2)
            derivative = slope + step * curvature - np.vdot(point.residuals, change)
            return _Trial(step, rise, derivative, point)

        low = first = measure(0.0, start)
        if not first.derivative < 0:
            return np.zeros(self.n_outputs), start
        high, rounding = None, _ROUNDING * abs(start.value)
        reach = np.inf if self.is_quadratic(start.residuals) else _FIRST_CHANGE
        step = min(1.0, reach / np.abs(change).max())
        for _ in range(_MOST_TRIALS):
            trial = measure(step, self.evaluate(start.scores + step * change))
            if abs(trial.derivative) <= -_FLAT * first.derivative and trial.rise <= rounding:
                return np.full(self.n_outputs, step), trial.point
            low, high = (trial, high) if trial.derivative < 0 else (low, trial)
            step = _beyond(first, low) if high is None else _between(low, high, rounding)
        return np.full(self.n_outputs, low.step), low.point


class _Trial(NamedTuple):
    """A step of a line search, how far the objective rose by it, and its derivative there."""

    step: float
    rise: float
    derivative: float
    point: Point


def _beyond(first: _Trial, last: _Trial) -> float:
    """Where the derivative would reach zero if it went on as it has."""
    flattened = 1 - last.derivative / first.derivative
    return last.step / max(flattened, 1 / _LONGEST_STRIDE)


def _between(low: _Trial, high: _Trial, rounding: float) -> float:
    """The minimum of the cubic through two trials, kept away from both."""
    width, mean_derivative = high.step - low.step, (low.derivative + high.derivative) / 2
    # A rise that is lost in rounding tells nothing, and the derivatives then decide alone.
    if -low.derivative * width > rounding:
        mean_derivative = (high.rise - low.rise) / width
    bend = low.derivative + high.derivative - 3 * mean_derivative
    root = np.hypot(bend, np.sqrt(-low.derivative) * np.sqrt(high.derivative))
    share = 1 - (high.derivative + root - bend) / (high.derivative - low.derivative + 2 * root)
    return low.step + width * min(max(share, 0.05), 0.95)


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
