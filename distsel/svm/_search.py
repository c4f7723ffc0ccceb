"""What a selection strategy is, and the loop that runs several side by side."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from distsel.data import Column
from distsel.engine import Progress
from distsel.svm._linear import Problem, Solution, train
from distsel.svm._queries import NO_COLUMNS, Query
from distsel.svm._scanner import Qualities, Scanner
from distsel.svm._shortlist import Ranking

Fetch = Callable[[np.ndarray], list[Column]]


@dataclass(frozen=True)
class Goal:
    """When a search ends: at `count` columns, or when none has a quality above `threshold`."""

    count: int
    threshold: float | None
    max_iter: int
    pool: int | None = None
    """How many columns a pass brings, if not the usual number."""


@dataclass(frozen=True)
class Selection:
    """A search between two rounds: the chosen columns, and the SVM on them.

    Attributes
    ----------
    chosen : in ascending order during the search, and most important first once it is `done`.
    runners_up : unchosen columns that stay in the pool.
    copies, originals : known near-copies, and the chosen column that each resembles.
    sizes : the number of chosen columns at the start and after each round.
    """

    chosen: np.ndarray
    solution: Solution
    sizes: tuple[int, ...]
    done: bool = False
    runners_up: np.ndarray = field(default_factory=lambda: NO_COLUMNS)
    copies: np.ndarray = field(default_factory=lambda: NO_COLUMNS)
    originals: np.ndarray = field(default_factory=lambda: NO_COLUMNS)

    @property
    def n_iter(self) -> int:
        return len(self.sizes) - 1


class Search(ABC):
    """One selection on one problem. A round is a pure function of the last round's `Selection`."""

    sampled_rows: np.ndarray | None = None
    """The problem's rows that the search looks at, if it may be fewer than all."""

    def __init__(self, problem: Problem, goal: Goal, scaling: int = 0) -> None:
        self.problem, self.goal, self.scaling = problem, goal, scaling

    def start(self, fetch: Fetch) -> Selection:
        return Selection(NO_COLUMNS, self.train_on(NO_COLUMNS, fetch), (0,))

    @abstractmethod
    def query(self, selection: Selection, fetch: Fetch) -> Query:
        """What the next pass must find."""

    @abstractmethod
    def wanted(self, selection: Selection, ranking: Ranking) -> np.ndarray:
        """The columns that `advance` will begin by fetching."""

    @abstractmethod
    def advance(self, selection: Selection, ranking: Ranking, fetch: Fetch) -> Selection:
        """The selection after this pass."""

    @abstractmethod
    def largest_round(self) -> int:
        """How many columns a round holds."""

    def most_picks(self) -> int:
        """How many columns the search is expected to end with, at most."""
        return min(self.goal.count, self.largest_round())

    def rank_at_hand(self, selection: Selection, fetch: Fetch) -> Ranking | None:
        """This round's ranking, if it takes no pass."""
        return None

    def train_on(self, columns: np.ndarray, fetch: Fetch) -> Solution:
        design, _ = self.problem.design(fetch(np.concatenate([self.problem.forced, columns])))
        return train(self.problem, design, tolerance=1e-12)

    def duals(self, selection: Selection) -> np.ndarray:
        """α∘y, with a row per class."""
        return selection.solution.pull * self.problem.targets


@dataclass(frozen=True)
class SearchState:
    """All searches after a round, and the α∘y and qualities of the first one's last ranking.

    `quality` and `quality_columns` are the two parts of a `Qualities`.
    """

    selections: list[Selection]
    n_passes: int
    duals: np.ndarray
    quality: np.ndarray
    quality_columns: np.ndarray | None = None

    def progress(self) -> Progress:
        first, rounds = self.selections[0], max(each.n_iter for each in self.selections)
        left = 0 if all(each.done for each in self.selections) else max(4 - rounds, 1)
        objective = first.solution.objective
        return Progress(rounds, rounds + left, "objective", objective, len(first.chosen))


def run_searches(
    scanner: Scanner, searches: Sequence[Search], state: SearchState | None
) -> Iterator[SearchState]:
    """Advance every unfinished search by a round, with one pass and one fetch for them all."""
    if state is None:
        starts = [each.start(scanner.fetch) for each in searches]
        state = SearchState(starts, 0, np.empty(0), np.empty(0))
    while active := [i for i, selection in enumerate(state.selections) if not selection.done]:
        selections = list(state.selections)
        rankings = {
            i: ranking
            for i in active
            if (ranking := searches[i].rank_at_hand(selections[i], scanner.fetch)) is not None
        }
        quality = Qualities(state.quality, state.quality_columns)
        if 0 in rankings:
            quality = Qualities(rankings[0].quality, rankings[0].indices)
        if passing := [i for i in active if i not in rankings]:
            found, first = scanner.rank(
                [searches[i].query(selections[i], scanner.fetch) for i in passing]
            )
            rankings |= zip(passing, found, strict=True)
            quality = first if 0 in passing else quality
        if 0 in active:
            state = replace(
                state,
                duals=searches[0].duals(selections[0]),
                quality=quality.values,
                quality_columns=quality.columns,
            )
        turns: Iterable[int] = active
        if len(active) > 1:
            turns = scanner.in_batches(
                {i: searches[i].wanted(selections[i], rankings[i]) for i in active}
            )
        for i in turns:
            selections[i] = searches[i].advance(selections[i], rankings[i], scanner.fetch)
            if selections[i].done and len(searches) > 1:
                scanner.hold(selections[i].chosen)
        state = replace(state, selections=selections, n_passes=state.n_passes + bool(passing))
        yield state
