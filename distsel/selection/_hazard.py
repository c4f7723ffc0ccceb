"""The baseline hazard, which turns Cox's risks into survival curves."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from distsel._base import Survival


def breslow(outcome: Survival, risks: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """For each stratum two rows: its event times, and the log of the cumulative hazard at them."""
    order, starts, strata = outcome.risk_sets()
    events = np.add.reduceat((weights * outcome.event)[order], starts[:-1])
    # In logs, since a model that orders the samples perfectly has huge risks.
    masses = np.logaddexp.reduceat((risks + np.log(weights))[order], starts[:-1])
    times, baselines = outcome.time[order][starts[:-1]], []
    for first, stop in pairwise(strata):
        at_risk = np.logaddexp.accumulate(masses[first:stop][::-1])[::-1]
        failed = events[first:stop] > 0
        steps = np.log(events[first:stop][failed]) - at_risk[failed]
        baselines.append(np.array([times[first:stop][failed], np.logaddexp.accumulate(steps)]))
    return baselines


def survival(baseline: np.ndarray, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The chance of no event up to each time, with a row for each risk."""
    event_times, log_hazards = baseline
    logs = np.insert(log_hazards, 0, -np.inf)[event_times.searchsorted(times, "right")]
    with np.errstate(over="ignore"):
        return np.exp(-np.exp(risks[:, None] + logs))
