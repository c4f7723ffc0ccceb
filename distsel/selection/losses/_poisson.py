"""The loss of Poisson regression, and the counts that it learns from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import kl_div, xlogy

from distsel._base import Numbers
from distsel.selection.losses._base import Point, RegressionLoss

# No count comes near the exponential of this, and even its square is finite.
_LARGEST_LOG = 200.0


@dataclass(frozen=True)
class EventCounts(Numbers):
    """Counts or rates. A model's score is the log of the count that it expects."""

    measure, measure_in_words = "d2", "deviance explained"

    @classmethod
    def read_values(cls, y: np.ndarray, rows: np.ndarray) -> Self:
        outcome = super().read_values(y, rows)
        if (negative := outcome.values < 0).any():
            row, value = rows[negative][0], outcome.values[negative][0]
            raise ValueError(f"Counts cannot be negative, but y is {value:g} at row {row}.")
        return outcome

    @staticmethod
    def expected(scores: np.ndarray) -> np.ndarray:
        return np.exp(scores.clip(-_LARGEST_LOG, _LARGEST_LOG))

    def explained(self, predictions: np.ndarray, weights: np.ndarray) -> float:
        mean = np.average(self.values, weights=weights)
        left, whole = (weights @ kl_div(self.values, each) for each in (predictions, mean))
        return 1 - float(left / whole)

    def bins(self, n_sets: int = 2) -> np.ndarray:
        """The few samples that are above zero, if few they are, must reach every fold."""
        bins, is_positive = super().bins(n_sets), self.values > 0
        is_rare = is_positive.sum() < np.count_nonzero(bins == bins.max())
        return is_positive.astype(np.intp) if is_rare else bins

    def informative(self) -> tuple[np.ndarray, str]:
        return self.values > 0, " with a count above zero"


class Poisson(RegressionLoss):
    """Half the deviance, Σ wᵢ (yᵢ log(yᵢ / μᵢ) − yᵢ + μᵢ), where log μᵢ is the log mean plus fᵢ.

    It does not claim `is_likelihood`, since real counts vary more than Poisson's law allows.
    """

    outcome_type = EventCounts
    is_steep = True

    def __init__(self, outcome: EventCounts, weights: np.ndarray) -> None:
        mean = outcome.mean_and_std(weights)[0]
        self.offset, self._y = np.log(mean), outcome.values / mean
        self._perfect = xlogy(self._y, self._y) - self._y
        # With weights that carry the mean, scores start at zero and the loss keeps its units.
        super().__init__(outcome, weights * mean)
        # Poisson's own is one event, which in a rate may be worth less than 1.
        self.least_dispersion = outcome.values[outcome.values > 0].min(initial=1) / mean

    @staticmethod
    def weights_are_exposures(outcome: EventCounts) -> bool:
        """Values that are not whole are rates: counts over their exposures."""
        return bool((outcome.values % 1).any())

    def evaluate(self, scores: np.ndarray) -> Point:
        expected = EventCounts.expected(scores)
        value = np.vdot(self.weights, np.maximum(expected - self._y * scores + self._perfect, 0))
        return Point(scores, float(value), self.weights * (self._y - expected))

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        return self.weights * EventCounts.expected(scores)
