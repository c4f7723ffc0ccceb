"""What a selection strategy is, and the loop that runs several side by side."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from distsel.data import Columns, ColumnSource
from distsel.engine import Job, Progress, Ranking
from distsel.selection._panel_ridge import with_panel_ridge
from distsel.selection._path import Path
from distsel.selection._problem import Problem
from distsel.selection._queries import NO_COLUMNS, Query
from distsel.selection._ridge import Signal
from distsel.selection._scanner import Qualities, Scanner
from distsel.selection._solver import Fit, train

Fetch = Callable[[np.ndarray], Columns]

_USUAL_ROUNDS = 4


@dataclass(frozen=True)
class Goal:
    """When a search ends: at `count` columns, or when none has a quality above `threshold`."""

    count: int
    threshold: float | None
    max_iter: int
    shortlist_size: int | None = None
    """How many columns a pass brings, if not the usual number."""


@dataclass(frozen=True)
class Selection:
    """A search between two rounds: the chosen columns, and the fit on them.

    Attributes
    ----------
    chosen : most important first once it is `done`.
    runners_up : unchosen columns that stay in the pool.
    copies, originals : known near-copies, and the chosen column that each resembles.
    sizes : the number of chosen columns at the start and after each round.
    signal : what the pools have shown, if the ridge is chosen from the data.
    path : the models on the way, if the search is by descent.
    clear : the columns that showed the signal, if the next pass is to rank by their residuals.
    strong : those that were clear by a wide margin, and so must end among the picks.
    """

    chosen: np.ndarray
    fit: Fit
    sizes: tuple[int, ...]
    done: bool = False
    runners_up: np.ndarray = field(default_factory=lambda: NO_COLUMNS)
    copies: np.ndarray = field(default_factory=lambda: NO_COLUMNS)
    originals: np.ndarray = field(default_factory=lambda: NO_COLUMNS)
    signal: Signal | None = None
    path: Path | None = None
    clear: np.ndarray = field(default_factory=lambda: NO_COLUMNS)
    strong: np.ndarray = field(default_factory=lambda: NO_COLUMNS)

    @property
    def kept(self) -> np.ndarray:
        """The columns that the next pool takes over. Some may be listed twice."""
        return np.concatenate([self.chosen, self.runners_up, self.clear, self.strong])

    @property
    def n_iter(self) -> int:
        return len(self.sizes) - 1


Advance = Callable[[Sequence[Selection], Mapping[int, Ranking]], dict[int, Selection]]
"""From all searches' selections and some of their rankings, the next selections of those."""


class Search(ABC):
    """One selection on one problem. A round is a pure function of the last round's `Selection`.

    `scaling` says which of the pass's sample weights define the columns' means and deviations.
    """

    sampled_rows: np.ndarray | None = None
    """The problem's rows that the search looks at, if it may be fewer than all."""

    def __init__(self, problem: Problem, goal: Goal, scaling: int = 0) -> None:
        self.problem, self.goal, self.scaling = problem, goal, scaling

    def problem_of(self, selection: Selection) -> Problem:
        """The problem, with what the search has learnt about its ridge."""
        return replace(self.problem, signal=selection.signal)

    def problem_for_model(self, selection: Selection) -> Problem:
        """The problem that is fitted on the picks."""
        return self.problem_of(selection).with_full_panel_ridge()

    def weigh_panel(self, fetch: Fetch) -> None:
        """Set the ridge on the forced columns, from those alone."""
        self.problem = with_panel_ridge(self.problem, fetch)

    def start(self, fetch: Fetch) -> Selection:
        return Selection(NO_COLUMNS, self.train_on(NO_COLUMNS, fetch), (0,))

    @abstractmethod
    def query(self, selection: Selection, fetch: Fetch) -> Query:
        """What the next pass must find."""

    @classmethod
    @abstractmethod
    def advancing(
        cls, searches: Sequence[Any], scanner: Scanner
    ) -> AbstractContextManager[Advance]:
        """A context with the function that advances these searches, which are all of this kind."""

    @abstractmethod
    def largest_round(self) -> int:
        """How many columns a round holds."""

    @abstractmethod
    def reserve(self, job: Job, source: ColumnSource, n_searches: int) -> int:
        """Plan for so many searches like this. Returns the bytes that they need on the driver."""

    def most_picks(self) -> int:
        """How many columns the search is expected to end with, at most."""
        return min(self.goal.count, self.largest_round())

    def rank_at_hand(self, selection: Selection, fetch: Fetch) -> Ranking | None:
        """This round's ranking, if it takes no pass."""
        return None

    def train_on(self, columns: np.ndarray, fetch: Fetch) -> Fit:
        design, _ = self.problem.design(fetch(self.problem.with_forced(columns)))
        return train(self.problem, design, tolerance=1e-12)


class DriverSearch(Search):
    """A search whose rounds run on the driver. Several take turns."""

    @abstractmethod
    def wanted(self, selection: Selection, ranking: Ranking) -> np.ndarray:
        """The columns that `advance` will begin by fetching."""

    @abstractmethod
    def advance(self, selection: Selection, ranking: Ranking, fetch: Fetch) -> Selection:
        """The selection after this pass."""

    @classmethod
    def advancing(
        cls, searches: Sequence[Any], scanner: Scanner
    ) -> AbstractContextManager[Advance]:
        return nullcontext(partial(_in_turn, searches, scanner))

    def reserve(self, job: Job, source: ColumnSource, n_searches: int) -> int:
        size = min(self.largest_round(), source.shape[1])
        return 12 * size * source.shape[0] + 32 * size**2 + self.extra_bytes()

    def extra_bytes(self) -> int:
        """What the search and its last fit need on the driver, besides the round's columns."""
        return 0


def _in_turn(
    searches: Sequence[DriverSearch],
    scanner: Scanner,
    selections: Sequence[Selection],
    rankings: Mapping[int, Ranking],
) -> dict[int, Selection]:
    turns: Iterable[int] = sorted(rankings)
    if len(rankings) > 1:
        turns = scanner.in_batches(
            {i: searches[i].wanted(selections[i], rankings[i]) for i in turns}
        )
    advanced = {}
    for i in turns:
        advanced[i] = searches[i].advance(selections[i], rankings[i], scanner.fetch)
        if advanced[i].done and len(searches) > 1:
            scanner.hold(advanced[i].chosen)
    return advanced


@dataclass(frozen=True)
class SearchState:
    """All searches after a round, and the residuals and qualities of the first's last ranking.

    `quality` and `quality_columns` are the two parts of a `Qualities`. If the searches after the
    first serve to calibrate it, `folds` has the fold that holds each row out.
    """

    selections: list[Selection] = field(default_factory=list)
    n_passes: int = 0
    residuals: np.ndarray = field(default_factory=lambda: np.empty(0))
    quality: np.ndarray = field(default_factory=lambda: np.empty(0))
    quality_columns: np.ndarray | None = None
    folds: np.ndarray | None = None

    def progress(self) -> Progress:
        first = self.selections[0]
        rounds = max(each.n_iter for each in self.selections)
        left = 0 if all(each.done for each in self.selections) else max(_USUAL_ROUNDS - rounds, 1)
        return Progress(rounds, rounds + left, "objective", first.fit.objective, len(first.chosen))


def run_searches(
    scanner: Scanner, searches: Sequence[Search], state: SearchState | None
) -> Iterator[SearchState]:
    """Advance every unfinished search by a round, with one pass and one fetch for them all.

    Searches that the state does not have yet are started.
    """
    state = state or SearchState()
    starts = [search.start(scanner.fetch) for search in searches[len(state.selections) :]]
    state = replace(state, selections=state.selections + starts)
    with searches[0].advancing(searches, scanner) as advance:
        while active := [i for i in range(len(searches)) if not state.selections[i].done]:
            rankings, state = _rank(scanner, {i: searches[i] for i in active}, state)
            advanced = advance(state.selections, rankings)
            selections = [advanced.get(i, each) for i, each in enumerate(state.selections)]
            state = replace(state, selections=selections)
            yield state


def _rank(
    scanner: Scanner, searches: dict[int, Search], state: SearchState
) -> tuple[dict[int, Ranking], SearchState]:
    """Each search's ranking, from at most one pass, and the state with a record of that."""
    selections, fetch = state.selections, scanner.fetch
    at_hand = {i: search.rank_at_hand(selections[i], fetch) for i, search in searches.items()}
    rankings = {i: ranking for i, ranking in at_hand.items() if ranking is not None}
    first = Qualities(rankings[0].scores, rankings[0].indices) if 0 in rankings else None
    if passing := [i for i in searches if i not in rankings]:
        found, qualities = scanner.rank([searches[i].query(selections[i], fetch) for i in passing])
        rankings |= zip(passing, found, strict=True)
        first = qualities if 0 in passing else first
        state = replace(state, n_passes=state.n_passes + 1)
    if first is not None:
        residuals = selections[0].fit.residuals
        state = replace(
            state, residuals=residuals, quality=first.values, quality_columns=first.columns
        )
    return rankings, state
