"""The driver's loop for one boosted classifier."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from distsel.boost._rows import by_class
from distsel.boost._stumps import FEATURE
from distsel.boost._training_error import TrainingError
from distsel.boost._trees import Rule, from_table, no_rounds
from distsel.data import ColumnSource
from distsel.engine import Progress

if TYPE_CHECKING:
    from distsel.boost._search import StumpSearch


@dataclass(frozen=True)
class BoostState:
    """The stumps so far, and the rows' weights (in order of class) after them.

    With early stopping, also the held-out rows' votes, and their loss after each stump. Where
    classes take turns against the rest, all that is of the current turn: `finished` has the stumps
    of those that have ended, and `n_later` the rounds of those to come. `training_error` is that of
    all stumps together, and is worked out only for a fit that somebody watches.
    """

    n_rounds: int
    seed: int
    table: np.ndarray
    weights: np.ndarray
    votes: np.ndarray
    losses: np.ndarray
    n_searched: int = 0
    stop_reason: str | None = None
    finished: list[np.ndarray] = field(default_factory=list)
    n_later: int = 0
    training_error: float | None = None

    def progress(self) -> Progress:
        error = np.nan if self.training_error is None else self.training_error
        table = np.concatenate(self.finished if self.stop_reason else [*self.finished, self.table])
        left = self.n_later + (0 if self.stop_reason else self.n_rounds - len(self.table))
        n_features = len(set(table[:, FEATURE].ravel().tolist()) - {-1})
        return Progress(len(table), len(table) + left, "training error", error, n_features)


@dataclass(frozen=True)
class Validation:
    """Held-out rows, weighted so that every class counts alike."""

    source: ColumnSource
    codes: np.ndarray
    weights: np.ndarray
    patience: int

    def against_rest(self, code: int | None) -> Validation:
        if code is None:
            return self
        codes = (self.codes == code).astype(np.intp)
        weights = self.weights / (2 * np.bincount(codes, self.weights))[codes]
        return replace(self, codes=codes, weights=weights)

    def follow(self, state: BoostState) -> BoostState:
        """Score the stumps that have no loss yet, and cut back to the best if patience runs out."""
        stumps = from_table(state.table[len(state.losses) :])
        votes, losses = state.votes, state.losses.tolist()
        for added in stumps.votes_by_round(stumps.split(self.source), votes.shape[1]):
            votes = votes + added
            misses = softmax(votes, axis=1)
            misses[np.arange(len(votes)), self.codes] -= 1
            losses.append(self.weights @ (misses**2).sum(axis=1))
            if len(losses) - (best := int(np.argmin(losses)) + 1) >= self.patience:
                state = replace(state, table=state.table[:best], stop_reason="no improvement")
                break
        return replace(state, votes=votes, losses=np.array(losses))


class Turn(NamedTuple):
    """Rounds for all classes together, or for the `positive` one against the rest."""

    n_rounds: int
    positive: int | None


def solve_boosting(
    search: StumpSearch,
    turns: list[Turn],
    seed: int,
    state: BoostState | None,
    rule: Rule,
    validation: Validation | None,
    error: TrainingError | None,
) -> Iterator[BoostState]:
    """Yield a state after every few rounds, until the last turn has a reason to stop."""
    if error and state:
        for turn, table in zip(turns, state.finished, strict=False):
            error.begin_turn(turn.positive)
            error.recount(table)
    for number in range(len(state.finished) if state else 0, len(turns)):
        n_rounds, positive = turns[number]
        rows, held = (
            search.rows.against_rest(positive),
            validation and validation.against_rest(positive),
        )
        weights, order = rows.first_weights(), by_class(rows.codes)
        if state and not state.stop_reason:
            weights[order] = state.weights
        else:
            state = BoostState(
                n_rounds,
                seed,
                no_rounds(rule),
                weights[order],
                votes=np.zeros((len(held.codes) if held else 0, rows.n_classes)),
                losses=np.zeros(0),
                finished=state.finished if state else [],
                n_later=sum(turn.n_rounds for turn in turns[number + 1 :]),
            )
        if error:
            error.begin_turn(positive)
            error.recount(state.table)
        for run in search.boost(weights, n_rounds - len(state.table), rule, positive):
            table = np.concatenate([state.table, run.table])
            state = replace(
                state,
                table=table,
                weights=run.weights[-1][order],
                n_searched=search.n_features,
                stop_reason=search.stop_reason
                or ("all rounds" if len(table) == n_rounds else None),
            )
            state = held.follow(state) if held else state
            if error and len(state.table) < len(table):
                error.recount(state.table)
            elif error:
                error.add(run.table, run.is_left)
            state = replace(state, training_error=error.value() if error else None)
            if state.stop_reason:
                state = replace(state, finished=[*state.finished, state.table])
                yield state
                break
            yield state
