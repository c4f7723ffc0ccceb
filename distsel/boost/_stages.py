"""The driver's loop for a cascade, over any supplier of each stage's rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from distsel.boost._stumps import WEIGHT
from distsel.boost._trees import LEARNING_RATE, Learners, Rule, from_table
from distsel.data import ColumnSource
from distsel.engine import Job, Progress

# Votes closer than this are the same sum, but for rounding.
_SAME_VOTE = 1e-7
# A stage that misses its rates, and passes over this share of its negatives, is not worth keeping.
_USELESS_RATE = 0.9


@dataclass(frozen=True)
class Stage:
    """One stage of a cascade. A row passes if its votes for the positives exceed `threshold`.

    Attributes
    ----------
    stumps
        Stumps or Trees, whose class 1 is the positives.
    detection_rate, false_positive_rate
        The shares of its training rows that pass.
    n_positives, n_negatives
        How many rows it was trained on.
    stop_reason
        "rates met", "max_stumps reached", "zero error" or "no stump beats chance". In a soft
        cascade, "all rounds".
    """

    stumps: Learners
    threshold: float
    detection_rate: float
    false_positive_rate: float
    n_positives: int
    n_negatives: int
    stop_reason: str

    def margins(self, is_left: np.ndarray) -> np.ndarray:
        """Each row's votes above the threshold, as a share of all votes. Positive if it passes."""
        votes = self.stumps.count_votes(is_left, 2)[:, 1]
        return (votes - self.threshold) / self.stumps.weights.sum()


class StageRows(NamedTuple):
    """What one stage learns from. Indexing is fastest with the negatives first.

    Attributes
    ----------
    weights
        The rows' sample weights, or None.
    means
        What each column's missing cells count as, if not its mean over these rows.
    """

    source: ColumnSource
    is_positive: np.ndarray
    weights: np.ndarray | None = None
    means: np.ndarray | None = None


Supplier = Callable[[Sequence[Stage]], StageRows | str]
"""Given the stages so far, gives rows that pass them all, or else the reason to stop."""


@dataclass(frozen=True)
class CascadeSettings:
    """How each stage is trained. These are parameters of `CascadeClassifier`."""

    min_detection_rate: float
    max_false_positive_rate: float
    max_stumps: int
    screen_error: float | None = None
    rebalance: bool = False
    max_depth: int = 1
    learning_rate: float = LEARNING_RATE

    @property
    def rule(self) -> Rule:
        return Rule(self.max_depth, bool(self.rebalance), self.learning_rate)

    @classmethod
    def of(cls, estimator: object, **changes: Any) -> CascadeSettings:
        return cls(**{item.name: getattr(estimator, item.name) for item in fields(cls)} | changes)


@dataclass(frozen=True)
class CascadeState:
    """The stages so far. `seed` is kept for the supplier, so that a resumed fit draws alike.

    `soft` says whether a detector's votes add up over all stages. Earlier releases left it out.
    """

    n_stages: int
    seed: int = 0
    stages: list[Stage] = field(default_factory=list)
    stop_reason: str | None = None
    soft: bool | None = None

    def add(self, stage: Stage) -> CascadeState:
        reason = "target met" if len(self.stages) + 1 == self.n_stages else None
        return replace(self, stages=[*self.stages, stage], stop_reason=reason)

    def progress(self) -> Progress:
        total = len(self.stages) if self.stop_reason else self.n_stages
        rate = prod(stage.false_positive_rate for stage in self.stages)
        features = {feature for stage in self.stages for feature in stage.stumps.features.tolist()}
        return Progress(len(self.stages), total, "false positives", rate, len(features))


def solve_cascade(
    job: Job, supply: Supplier, settings: CascadeSettings, state: CascadeState
) -> Iterator[CascadeState]:
    """Yield a state after each stage. A resumed fit is the same if `supply` gives the same rows."""
    return add_stages(state, lambda stages: _train_stage(job, supply(stages), settings))


def add_stages(
    state: CascadeState, train: Callable[[list[Stage]], Stage | str]
) -> Iterator[CascadeState]:
    """Yield a state after each stage. Given those so far, `train` makes one or says why not."""
    while not state.stop_reason:
        stage = train(state.stages)
        state = replace(state, stop_reason=stage) if isinstance(stage, str) else state.add(stage)
        yield state


def _train_stage(job: Job, rows: StageRows | str, settings: CascadeSettings) -> Stage | str:
    """Add stumps until the rates are met. A string, given or returned, is a reason to stop."""
    from distsel.boost._search import StumpSearch

    if isinstance(rows, str):
        return rows
    codes = rows.is_positive.astype(np.uint8)
    options = (rows.weights, settings.screen_error, rows.means)
    with StumpSearch(job, rows.source, codes, *options) as search:
        shares, order = search.rows.first_weights(), search.rows.order
        growing = _GrowingStage(2 * shares[order], len(codes) - int(codes.sum()), settings)
        for rounds in search.boost(shares, settings.max_stumps, settings.rule):
            by_round = from_table(rounds.table).votes_by_round(rounds.is_left.T, 2)
            for stump, votes in zip(rounds.table, by_round, strict=True):
                growing.add(stump, votes[:, 1].take(order))
                if growing.false_positive_rate <= settings.max_false_positive_rate:
                    return growing.stage("rates met")
    if growing.false_positive_rate > _USELESS_RATE:
        return "no progress"
    return growing.stage(search.stop_reason or "max_stumps reached")


class _GrowingStage:
    """A growing stage's votes. The negatives come first, and each class's shares sum to 1."""

    def __init__(self, shares: np.ndarray, n_negatives: int, settings: CascadeSettings) -> None:
        self._shares, self._votes = shares, np.zeros(len(shares))
        self._negatives, self._positives = slice(n_negatives), slice(n_negatives, None)
        # The share of the positives that may be rejected, and the most rows that this can be.
        self._allowance = 1 - settings.min_detection_rate + 1e-12
        positives = shares[self._positives]
        self._most_rejected = int(min(self._allowance / positives.min() + 1, len(positives) - 1))
        self._stumps: list[np.ndarray] = []
        self._half_of_votes, self.false_positive_rate = 0.0, 1.0

    def add(self, stump: np.ndarray, votes: np.ndarray) -> None:
        """Count a stump. The threshold falls from half the votes until enough positives pass."""
        self._stumps.append(stump)
        self._votes += votes
        self._half_of_votes += stump[WEIGHT].flat[0] / 2
        self._threshold = min(self._half_of_votes, self._weakest_to_keep()) - _SAME_VOTE
        self.false_positive_rate = self._rate(self._negatives)

    def _weakest_to_keep(self) -> float:
        """The votes of the weakest positive that must pass."""
        votes, shares = self._votes[self._positives], self._shares[self._positives]
        weakest = votes.argpartition(self._most_rejected)[: self._most_rejected + 1]
        weakest = weakest[votes[weakest].argsort()]
        n_rejected = int(shares[weakest].cumsum().searchsorted(self._allowance))
        return votes[weakest[min(n_rejected, self._most_rejected)]]

    def stage(self, reason: str) -> Stage:
        passes = self._votes > self._threshold
        lowest = self._votes[passes].min()
        # Halfway to the next vote down, so that no training row lies on the threshold.
        threshold = (lowest + (lowest - 1 if passes.all() else self._votes[~passes].max())) / 2
        rates = self._rate(self._positives), self.false_positive_rate
        counts = len(passes[self._positives]), len(passes[self._negatives])
        stumps = from_table(np.array(self._stumps))
        return Stage(stumps, float(threshold), *rates, *counts, reason)

    def _rate(self, rows: slice) -> float:
        shares = self._shares[rows]
        return round(float(shares @ (self._votes[rows] > self._threshold) / shares.sum()), 12)
