"""A number for each sample."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from distsel._base.outcomes._base import Outcome, count_members, quantile_bins, read_numbers


@dataclass(frozen=True)
class Numbers(Outcome):
    """A subclass may give the scores a link, in `expected`, and a measure, in `explained`."""

    measure: ClassVar[str] = "r2"
    measure_in_words: ClassVar[str] = "R²"

    values: np.ndarray

    @classmethod
    def read(cls, y: np.ndarray, rows: np.ndarray) -> Self:
        outcome = cls.read_values(y, rows)
        if outcome.defect():
            _, samples = count_members(np.ones(len(rows), bool), None)
            raise ValueError(
                f"y is constant: it is {outcome.values[0]:g} in its {samples}, so there is nothing"
                " to predict."
            )
        return outcome

    @classmethod
    def read_values(cls, y: np.ndarray, rows: np.ndarray) -> Self:
        """As `read`, but they may be constant. A subclass refuses here what it cannot predict."""
        return cls(read_numbers(y[rows], rows, "outcome"))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.values[rows])

    def to_numpy(self) -> np.ndarray:
        return self.values

    def bins(self, n_sets: int = 2) -> np.ndarray:
        return quantile_bins(self.values, n_sets)

    def require_members(self, groups: np.ndarray | None, least: int, why: str) -> None:
        rows, which = self.informative()
        count, members = count_members(rows, groups)
        if count < least:
            raise ValueError(f"The data has only {members}{which}, and {why}.")

    def informative(self) -> tuple[np.ndarray, str]:
        """A mask of the rows of which each fold needs one, and any words that single them out."""
        return np.ones(len(self.values), bool), ""

    def n_scarcest(self) -> int:
        return int(self.informative()[0].sum())

    def defect(self) -> str | None:
        return None if (self.values != self.values[:1]).any() else "The outcome is constant"

    @staticmethod
    def expected(scores: np.ndarray) -> np.ndarray:
        """The predictions that a model's scores stand for."""
        return scores

    def score(self, scores: np.ndarray, weights: np.ndarray) -> float:
        return self.judge(self.expected(scores[:, 0]), weights)

    def judge(self, predictions: np.ndarray, weights: np.ndarray) -> float:
        """The `measure` of these predictions, which a constant outcome does not have."""
        rows = np.flatnonzero(weights)
        counted = self.take(rows)
        return np.nan if counted.defect() else counted.explained(predictions[rows], weights[rows])

    def explained(self, predictions: np.ndarray, weights: np.ndarray) -> float:
        """The share of the mean's loss that these predictions avoid. Here that is R²."""
        errors = (self.values - predictions) / self.mean_and_std(weights)[1]
        return 1 - float(np.average(errors**2, weights=weights))

    def fingerprint(self) -> list[np.ndarray]:
        return [self.values]

    def mean_and_std(self, weights: np.ndarray) -> tuple[float, float]:
        # The squares of very large or very small numbers are beyond float64.
        size = np.abs(self.values).max()
        mean = np.average(self.values / size, weights=weights)
        variance = np.average((self.values / size - mean) ** 2, weights=weights)
        return float(size * mean), float(size * np.sqrt(variance))
