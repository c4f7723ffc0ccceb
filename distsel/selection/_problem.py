"""What one selection minimises, and on which rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from distsel.data import Columns, Moments, Standardized, scatter_rows
from distsel.selection._ridge import Signal
from distsel.selection._settings import SETTINGS
from distsel.selection.losses import Loss

if TYPE_CHECKING:
    from distsel._base import Outcome


@dataclass(frozen=True)
class Problem:
    """The objective J = loss(Z w) + ½ ridge ‖w‖², where forced columns have `forced_ridge`.

    The design Z has a column of ones and the forced columns, which are the fixed ones, and then
    the picks. All but the first are standardised.

    Attributes
    ----------
    raises_ridge : whether the ridge may be more, by the `signal` that the search measures.
    averages : whether the search may spend doubtful picks on columns that resemble clear ones.
    rows : which of the matrix's `n_rows` rows it learns from, or None for all.
    weights : their sample weights `as_counts`, which the columns' means and deviations follow.
    is_given_pick : which forced columns lie among the candidates, and were not joined to them.
    has_panel : whether those are too many to be fitted freely. Folds go by the whole, to agree.
    panel_easing : how many times smaller a panel's ridge is here than in the final model.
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
    is_given_pick: np.ndarray
    has_panel: bool
    panel_easing: float = 1.0
    signal: Signal | None = None
    forced_ridge: float | np.ndarray = 0.0
    averages: bool = True

    @property
    def n_fixed(self) -> int:
        return 1 + len(self.forced)

    @property
    def n_unpenalized(self) -> int:
        """The fixed columns that have no ridge."""
        return int(np.count_nonzero(self.penalties(self.n_fixed) == 0))

    @property
    def weight_of_a_sample(self) -> float:
        """The weight in the loss of a sample that `weights` count as one."""
        return float(self.loss.weights.sum() / self.weights.sum())

    def search_ridge(self, n_picks: int) -> float:
        """The ridge under which to choose so many columns."""
        doubtful_cost, largest = SETTINGS.search_ridge
        if self.signal is not None and self.signal.overlap < SETTINGS.least_overlap:
            doubtful_cost = SETTINGS.independent_cost
        return self._raised(n_picks, doubtful_cost * self.averages, largest)

    def for_model(self, n_picks: int) -> Problem:
        """The problem, with the ridge under which to predict from so many columns."""
        problem = self.with_ridge(self._raised(n_picks, *SETTINGS.model_ridge))
        if not self.raises_ridge:
            return problem
        least = SETTINGS.forced_ridge if self.loss.is_likelihood else SETTINGS.least_forced_ridge
        forced_ridge = np.maximum(self.forced_ridge, least * self.weight_of_a_sample)
        return replace(problem, forced_ridge=forced_ridge)

    def with_full_panel_ridge(self) -> Problem:
        return replace(self, forced_ridge=self.forced_ridge * self.panel_easing, panel_easing=1.0)

    def with_ridge(self, ridge: float) -> Problem:
        return self if ridge == self.ridge else replace(self, ridge=ridge, raises_ridge=False)

    def _raised(self, n_picks: int, doubtful_cost: float, largest: float) -> float:
        if self.signal is None or not self.raises_ridge:
            return self.ridge
        return max(self.ridge, self.signal.ridge(n_picks, doubtful_cost, largest))

    def with_forced(self, *picks: np.ndarray) -> np.ndarray:
        """The forced columns, and then these."""
        return np.concatenate([self.forced, *picks])

    def penalties(self, width: int) -> np.ndarray:
        """The ridge on each column of a design."""
        penalties = np.zeros(width)
        penalties[1 : self.n_fixed], penalties[self.n_fixed :] = self.forced_ridge, self.ridge
        return penalties

    def on_all_rows(self, values: np.ndarray) -> np.ndarray:
        """Values for this problem's rows, along the last axis, as values for the matrix's."""
        return values if self.rows is None else scatter_rows(values, self.rows, self.n_rows)

    def deviation(self, scores: np.ndarray) -> float:
        """The standard deviation of centred scores on these rows, with a row for each output."""
        # A row with nearly all the weight is the centre itself, and would hide the others' spread.
        weights = np.minimum(self.weights, np.delete(self.weights, self.weights.argmax()).sum())
        return float(np.sqrt((scores**2 @ weights).mean() / weights.sum()))

    def design(
        self, columns: Columns, dtype: type = np.float64, limit: float = np.inf
    ) -> tuple[Standardized, Moments]:
        """Z, from the forced columns and then others, whose z-scores are held within ±`limit`."""
        limits = np.full(len(columns), limit)
        limits[: len(self.forced)] = np.inf
        return columns.standardize(self.rows, self.weights, limits, dtype)
