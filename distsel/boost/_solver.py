"""The driver's loop for one boosted classifier."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from distsel.boost._rows import Rows, balanced, by_class
from distsel.boost._stumps import FEATURE
from distsel.boost._training_error import TrainingError
from distsel.boost._trees import Rule, from_table, no_rounds
from distsel.data import ColumnSource
from distsel.engine import Progress

if TYPE_CHECKING:
    from distsel.boost._search import StumpSearch


@dataclass(frozen=True)
class BoostState:
    """A fit so far. Checkpoints store these fields by name.

    Where classes take turns against the rest, the first six are of the current turn.

    Attributes
    ----------
    table, weights : the stumps, and the rows' weights after them, in order of class.
    votes, losses : with early stopping, the held-out rows' votes, and their loss after each stump.
    finished, n_later : the stumps of each turn that has ended, and the rounds of those to come.
    training_error : that of all stumps together. It is worked out only if somebody watches the fit.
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
class EarlyStopping:
    """Held-out rows, weighted so that every class counts alike, and how long to wait for a gain."""

    source: ColumnSource
    codes: np.ndarray
    weights: np.ndarray
    patience: int

    def against_rest(self, code: int | None) -> EarlyStopping:
        if code is None:
            return self
        codes = (self.codes == code).astype(np.intp)
        return replace(self, codes=codes, weights=balanced(self.weights, codes, 2))

    def apply(self, state: BoostState) -> BoostState:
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


@dataclass(frozen=True)
class Booster:
    """Runs the turns of one fit. `error` is given if somebody watches it."""

    search: StumpSearch
    rule: Rule
    turns: list[Turn]
    early_stopping: EarlyStopping | None
    error: TrainingError | None

    def solve(self, seed: int, state: BoostState | None) -> Iterator[BoostState]:
        """Yield a state after every few rounds, until the last turn has a reason to stop."""
        finished = state.finished if state else []
        if self.error:
            for turn, table in zip(self.turns, finished, strict=False):
                self.error.begin_turn(turn.positive, table)
        for turn in self.turns[len(finished) :]:
            rows = self.search.rows.against_rest(turn.positive)
            if state is None or state.stop_reason:
                state = self._first_state(rows, seed, state.finished if state else [])
            state = yield from self._take_turn(turn, rows, state)

    def _first_state(self, rows: Rows, seed: int, finished: list[np.ndarray]) -> BoostState:
        """The state in which the turn after the `finished` ones begins."""
        turn, *later = self.turns[len(finished) :]
        n_held = len(self.early_stopping.codes) if self.early_stopping else 0
        return BoostState(
            turn.n_rounds,
            seed,
            no_rounds(self.rule),
            rows.first_weights()[by_class(rows.codes)],
            votes=np.zeros((n_held, rows.n_classes)),
            losses=np.zeros(0),
            finished=finished,
            n_later=sum(each.n_rounds for each in later),
        )

    def _take_turn(
        self, turn: Turn, rows: Rows, state: BoostState
    ) -> Generator[BoostState, None, BoostState]:
        """Yield the states of the rest of this turn, and return the last."""
        search, order, weights = self.search, by_class(rows.codes), np.empty(rows.size)
        weights[order] = state.weights
        stopping = self.early_stopping and self.early_stopping.against_rest(turn.positive)
        if self.error:
            self.error.begin_turn(turn.positive, state.table)
        n_left = turn.n_rounds - len(state.table)
        for rounds in search.boost(weights, n_left, self.rule, turn.positive):
            table = np.concatenate([state.table, rounds.table])
            is_complete = len(table) == turn.n_rounds
            state = replace(
                state,
                table=table,
                weights=rounds.weights[-1][order],
                n_searched=search.n_features,
                stop_reason=search.stop_reason or ("all rounds" if is_complete else None),
                training_error=None,
            )
            if stopping:
                state = stopping.apply(state)
            if self.error:
                if len(state.table) < len(table):
                    # Early stopping has dropped some stumps that were counted.
                    self.error.recount(state.table)
                else:
                    self.error.add(rounds.table, rounds.is_left)
                state = replace(state, training_error=self.error.value())
            if state.stop_reason:
                break
            yield state
        state = replace(state, finished=[*state.finished, state.table])
        yield state
        return state
