"""The loss of Cox's proportional hazards model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from distsel.selection.losses._base import Loss, Point

if TYPE_CHECKING:
    from distsel._base import Survival

# Further below its stratum's largest, a score's exponential would vanish when it is squared.
_WIDEST_RANGE = 300
# Efron's terms for one time hardly change beyond so many for each row.
_MOST_TERMS_FOR_A_ROW = 100


class Cox(Loss):
    """The negative log of the partial likelihood, within strata and with Efron's rule for ties.

    At a time with m events of total weight W, the loss gains (W / m) Σₗ log(R − T l / m) for l from
    0 to m − 1. R sums w exp(f) over those at risk, and T over those with an event. If all weights
    are whole, m counts each row that often, so that a weight of two is a repeated row.

    The residuals are the martingale residuals. Adding a constant to a stratum changes nothing.
    """

    separable = False

    def __init__(self, outcome: Survival, weights: np.ndarray) -> None:
        super().__init__(outcome, weights)
        self._sets = sets = outcome.risk_sets()
        self._events = (weights * outcome.event)[sets.order]
        self._weights = weights[sets.order]
        totals = np.add.reduceat(self._events, sets.starts[:-1])
        terms = np.add.reduceat(outcome.event[sets.order].astype(np.int64), sets.starts[:-1])
        self._copies = np.ones(len(weights))
        if (weights == weights.round()).all():
            self._copies = self._weights
            terms = np.minimum(totals, _MOST_TERMS_FOR_A_ROW * terms).astype(np.int64)
        self._terms = terms

    def evaluate(self, scores: np.ndarray) -> Point:
        return self._derivatives(scores)[0]

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        return self._derivatives(scores)[1]

    def _derivatives(self, scores: np.ndarray) -> tuple[Point, np.ndarray]:
        from distsel.selection.losses._compiled import efron

        sets, f = self._sets, scores[0, self._sets.order]
        first_rows = sets.starts[sets.strata]
        f -= np.maximum.reduceat(f, first_rows[:-1]).repeat(np.diff(first_rows))
        risks = self._weights * np.exp(np.maximum(f, -_WIDEST_RANGE))
        sums, ordered = np.empty((4, len(self._terms))), np.empty((2, len(f)))
        rows = risks, self._events, self._copies
        value = efron(*rows, sets.starts, sets.strata, self._terms, sums, ordered)
        derivatives = np.empty(ordered.shape)
        derivatives[:, sets.order] = ordered
        return Point(scores, value - self._events @ f, derivatives[:1]), derivatives[1:]

    def in_outcome_units(self, coef: np.ndarray) -> np.ndarray:
        """The intercept is arbitrary. At zero, the average sample has a risk of zero."""
        return coef * (np.arange(coef.shape[1]) > 0)
