"""The loss of Cox's proportional hazards model."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from distsel.selection.losses._base import Loss, Point

if TYPE_CHECKING:
    from distsel._base import Survival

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
    is_likelihood = True

    def __init__(self, outcome: Survival, weights: np.ndarray) -> None:
        super().__init__(outcome, weights)
        self._sets = sets = outcome.risk_sets()
        self._places = np.argsort(sets.order)
        self._times = outcome.time[sets.order][sets.starts[:-1]]
        self._events = (weights * outcome.event)[sets.order]
        totals = np.add.reduceat(self._events, sets.starts[:-1])
        self._terms = np.add.reduceat(outcome.event[sets.order].astype(np.int64), sets.starts[:-1])
        if (weights == weights.round()).all():
            self._copies, self._unit = weights[sets.order], 1.0
            self._terms = np.minimum(totals, _MOST_TERMS_FOR_A_ROW * self._terms).astype(np.int64)
        else:
            # The weights' unit in R and T only adds a constant. This one keeps the loss positive.
            self._copies, self._unit = np.ones(len(weights)), weights.min()
        self._weights = weights[sets.order] / self._unit

    def evaluate(self, scores: np.ndarray) -> Point:
        value, derivatives, _ = self._derivatives(scores)
        return Point(scores, value, derivatives[:1].take(self._places, axis=1))

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        return self._derivatives(scores)[1][1:].take(self._places, axis=1)

    def baselines(self, scores: np.ndarray) -> list[np.ndarray]:
        """For each stratum two rows: its event times, and the log of the cumulative hazard."""
        (tops, steps, *_), baselines = self._derivatives(scores)[2], []
        for first, stop in pairwise(self._sets.strata):
            times = first + np.flatnonzero(self._terms[first:stop])
            # In logs, since a model that orders the samples perfectly has huge risks.
            logs = np.logaddexp.accumulate(np.log(steps[times] / self._unit) - tops[times])
            baselines.append(np.array([self._times[times], logs]))
        return baselines

    def _derivatives(self, scores: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The loss, rows of residuals and curvatures in order of time, and the hazard's steps."""
        from distsel.selection.losses._compiled import efron

        order, starts, strata = self._sets
        rows = scores[0].take(order), self._weights, self._events, self._copies
        by_time, ordered = np.empty((5, len(self._terms))), np.empty((2, len(order)))
        value = efron(*rows, starts, strata, self._terms, by_time, ordered)
        return value, ordered, by_time

    def in_outcome_units(self, coef: np.ndarray) -> np.ndarray:
        """The intercept is arbitrary. At zero, the average sample has a risk of zero."""
        return coef * (np.arange(coef.shape[1]) > 0)


def survival(baseline: np.ndarray, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The chance of no event up to each time, with a row for each risk."""
    event_times, log_hazards = baseline
    logs = np.insert(log_hazards, 0, -np.inf)[event_times.searchsorted(times, "right")]
    with np.errstate(over="ignore"):
        return np.exp(-np.exp(risks[:, None] + logs))
