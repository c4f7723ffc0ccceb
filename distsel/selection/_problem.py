"""What one selection minimises, and on which rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from distsel.data import Columns, Moments, Standardized
from distsel.selection._ridge import Signal
from distsel.selection._settings import SETTINGS
from distsel.selection.losses import Loss

if TYPE_CHECKING:
    from distsel._base import Outcome


@dataclass(frozen=True)
class Problem:
    """The objective J = loss(Z w) + ½ ridge ‖w‖², where the ridge spares the fixed columns.

    The design Z has a column of ones and the forced columns, which are the fixed ones, and then
    the picks. All but the first are standardised.

    Attributes
    ----------
    raises_ridge : whether the ridge may be more, by the `signal` that the first round measures.
    rows : which of the matrix's `n_rows` rows it learns from, or None for all.
    weights : their sample weights, which the columns' means and deviations follow.
    """

    outcome: Outcome
    loss: Loss
    ridge: float
    raises_ridge: bool
    rows: np.ndarray | None
    n_rows: int
    n_columns: int
    weights: np.ndarray
    forced: np.ndarray
    signal: Signal | None = None

    @property
    def n_fixed(self) -> int:
        return 1 + len(self.forced)

    def for_search(self, n_picks: int) -> Problem:
        """The problem, with the ridge under which to choose so many columns."""
        return self._with_ridge(n_picks, *SETTINGS.search_ridge)

    def for_model(self, n_picks: int) -> Problem:
        """The problem, with the ridge under which to predict from so many columns."""
        return self._with_ridge(n_picks, *SETTINGS.model_ridge)

    def _with_ridge(self, n_picks: int, doubtful_cost: float, largest: float) -> Problem:
        if self.signal is None or not self.raises_ridge:
            return self
        ridge = max(self.ridge, self.signal.ridge(n_picks, doubtful_cost, largest))
        return replace(self, ridge=ridge, raises_ridge=False)

    def with_forced(self, *picks: np.ndarray) -> np.ndarray:
        """The forced columns, and then these."""
        return np.concatenate([self.forced, *picks])

    def penalties(self, width: int) -> np.ndarray:
        """The ridge on each column of a design."""
        penalties = np.zeros(width)
        penalties[self.n_fixed :] = self.ridge
        return penalties

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values for this problem's rows, along the last axis, as values for the matrix's."""
        if self.rows is None:
            return values
        spread = [np.bincount(self.rows, row, self.n_rows) for row in np.atleast_2d(values)]
        return np.reshape(spread, (*values.shape[:-1], self.n_rows))

    def design(
        self, columns: Columns, dtype: type = np.float64, limit: float = np.inf
    ) -> tuple[Standardized, Moments]:
        """Z, from the forced columns and then others, whose z-scores are held within ±`limit`."""
        limits = np.full(len(columns), limit)
        limits[: len(self.forced)] = np.inf
        return columns.standardize(self.rows, self.weights, limits, dtype)
