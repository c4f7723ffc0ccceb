"""A number for each sample."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from distsel._base.outcomes._base import Outcome, count_members, quantile_bins, read_numbers


@dataclass(frozen=True)
class Numbers(Outcome):
    values: np.ndarray

    @classmethod
    def read(cls, y: np.ndarray, rows: np.ndarray) -> Self:
        outcome = cls(read_numbers(y[rows], rows, "outcome"))
        if outcome.defect():
            _, samples = count_members(np.ones(len(rows), bool), None)
            raise ValueError(
                f"y is constant: it is {outcome.values[0]:g} in its {samples}, so there is nothing"
                " to predict."
            )
        return outcome

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.values[rows])

    def to_numpy(self) -> np.ndarray:
        return self.values

    def bins(self, n_sets: int = 2) -> np.ndarray:
        return quantile_bins(self.values, n_sets)

    def require_members(self, groups: np.ndarray | None, least: int, why: str) -> None:
        count, members = count_members(np.ones(len(self.values), bool), groups)
        if count < least:
            raise ValueError(f"The data has only {members}, and {why}.")

    def defect(self) -> str | None:
        return None if (self.values != self.values[:1]).any() else "The outcome is constant"

    def score(self, scores: np.ndarray, weights: np.ndarray) -> float:
        """R², which a constant outcome does not have."""
        if self.defect():
            return np.nan
        errors = (self.values - scores[:, 0]) / self.mean_and_std(weights)[1]
        return 1 - float(np.average(errors**2, weights=weights))

    def fingerprint(self) -> list[np.ndarray]:
        return [self.values]

    def mean_and_std(self, weights: np.ndarray) -> tuple[float, float]:
        # The squares of very large or very small numbers are beyond float64.
        size = np.abs(self.values).max()
        mean = np.average(self.values / size, weights=weights)
        variance = np.average((self.values / size - mean) ** 2, weights=weights)
        return float(size * mean), float(size * np.sqrt(variance))
