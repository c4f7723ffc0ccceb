"""For each sample, the time of an event or of the end of its follow-up."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from distsel._base.outcomes._base import Outcome, count_members, quantile_bins, read_numbers
from distsel.data import as_vector, event_and_time, is_instance, survival_labels

_SMALL_STRATUM = 10
_FORMS = (
    "y must be a structured array of event and time, as scikit-survival's Surv makes, or a"
    " DataFrame with the columns 'event' and 'time'"
)


class RiskSets(NamedTuple):
    """The rows in `order` of stratum and then time, cut at each distinct time.

    `starts` has where each time begins in that order, and `strata` the first time of each
    stratum. Both end with the total.
    """

    order: np.ndarray
    starts: np.ndarray
    strata: np.ndarray


@dataclass(frozen=True)
class Survival(Outcome):
    """`event` is False for a censored sample. Only samples of one of the `strata` are compared."""

    event: np.ndarray
    time: np.ndarray
    strata: np.ndarray

    @classmethod
    def as_array(cls, y: Any) -> np.ndarray:
        """A structured array of two fields, of which the event is the first."""
        if is_instance(y, "pandas", "DataFrame"):
            columns = {str(name): column.infer_objects().to_numpy() for name, column in y.items()}
        else:
            y = as_vector(y)
            columns = {name: y[name] for name in y.dtype.names or ()}
        if not columns or y.ndim != (1 if isinstance(y, np.ndarray) else 2):
            raise ValueError(f"{_FORMS}, but it is an array of {y.dtype} with shape {y.shape}.")
        # Each keeps its type until `read`, which names a bad entry's row.
        event, time = event_and_time(columns)
        fields = np.empty(len(event), [("event", event.dtype), ("time", time.dtype)])
        fields["event"], fields["time"] = event, time
        return fields

    @classmethod
    def read(cls, y: np.ndarray, rows: np.ndarray) -> Self:
        event, time = (read_numbers(y[name][rows], rows, name) for name in ("event", "time"))
        if (odd := (event != 0) & (event != 1)).any():
            raise ValueError(
                f"The event of row {rows[odd.argmax()]} is {event[odd.argmax()]:g}. It must be 1"
                " or True for an event, and 0 or False for a censored sample."
            )
        if (time < 0).any():
            raise ValueError(f"The time of row {rows[time.argmin()]} is negative: {time.min():g}.")
        outcome = cls(event == 1, time, np.zeros(len(rows), np.intp))
        if not outcome.event.any():
            raise ValueError("y has no events: every sample is censored.")
        return outcome

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, event=self.event[rows], time=self.time[rows], strata=self.strata[rows])

    def to_numpy(self) -> np.ndarray:
        return survival_labels(self.event, self.time)

    def bins(self, n_sets: int = 2) -> np.ndarray:
        """The events by their time, and then the censored samples if there are enough."""
        bins = np.zeros(len(self.event), np.intp)
        bins[self.event] = quantile_bins(self.time[self.event], n_sets)
        bins[~self.event] = bins.max() + (np.count_nonzero(~self.event) >= n_sets)
        return bins

    def own_groups(self) -> np.ndarray | None:
        """Small strata, such as matched pairs, have nothing to compare once they are split."""
        is_matched = self.strata.any() and np.median(np.bincount(self.strata)) < _SMALL_STRATUM
        return self.strata if is_matched else None

    def require_members(self, groups: np.ndarray | None, least: int, why: str) -> None:
        count, members = count_members(self.event, groups)
        if count < least:
            raise ValueError(f"There is an event in only {members}, and {why}.")

    def n_scarcest(self) -> int:
        return int(self.event.sum())

    def defect(self) -> str | None:
        # One who is censored at the time of an event outlives it.
        ends = np.where(self.event, self.time, np.nextafter(self.time, np.inf))
        last_ends = np.zeros(self.strata.max(initial=0) + 1)
        np.maximum.at(last_ends, self.strata, ends)
        if (self.event & (self.time < last_ends[self.strata])).any():
            return None
        within = " of the same stratum" * bool(self.strata.any())
        return f"There is no event that another sample{within} outlives"

    def score(self, scores: np.ndarray, weights: np.ndarray) -> float:
        """Harrell's concordance: how often, of two samples, the first to fail has more risk."""
        from distsel._base.outcomes._concordance import count_pairs

        order, starts, strata = self.risk_sets()
        ranks = np.unique(scores[order, 0], return_inverse=True)[1] + 1
        tree = np.zeros(ranks.max(initial=0) + 1)
        rows = ranks, self.event[order], weights[order]
        concordant, comparable = count_pairs(*rows, starts, strata, tree)
        return concordant / comparable if comparable else np.nan

    def fingerprint(self) -> list[np.ndarray]:
        return [self.event, self.time, self.strata]

    def risk_sets(self) -> RiskSets:
        order = np.argsort(self.time)
        order = order[np.argsort(self.strata[order], kind="stable")]
        new_stratum = np.diff(self.strata[order], prepend=-1, append=-1) != 0
        starts = np.flatnonzero(new_stratum | (np.diff(self.time[order], prepend=0, append=0) != 0))
        return RiskSets(order, starts, np.flatnonzero(new_stratum[starts]))
