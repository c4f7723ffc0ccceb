"""What a round does with its pool. It runs on a worker, and needs nothing but its request."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distsel.data import Columns
from distsel.selection._path import Path, Step
from distsel.selection._problem import Problem
from distsel.selection._ridge import Signal
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import Fit
from distsel.selection.descent._baseline import Baseline
from distsel.selection.descent._descent import Descent
from distsel.selection.descent._pool import DescentPool
from distsel.selection.descent._steep import SteepDescent
from distsel.selection.losses import RegressionLoss

_MOST_STALLS = 8
_MOST_FILLS = 20
# After a step that did not grow the model, the price falls by this factor.
_NUDGE = 0.9


@dataclass(frozen=True)
class Task:
    """What stays the same in all of a search's rounds.

    Attributes
    ----------
    forced : the values of the problem's forced columns.
    test : the rows of the matrix whose scores each step records.
    every_size : whether to record a step for each size on the way, or only the last.
    """

    problem: Problem
    forced: Columns
    test: np.ndarray
    every_size: bool

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline(self.problem, self.forced)


@dataclass(frozen=True)
class Request:
    """Grow the model on the `chosen` columns, whose weights are `coef`, with others of the `pool`.

    Attributes
    ----------
    pool : in ascending order.
    size : how many picks to aim for.
    is_exact : whether to end with exactly so many, if the pool has them.
    least_price : no column enters with a smaller gradient.
    uses_all : whether the price may fall as far as it takes, though better columns are left out.
    """

    pool: np.ndarray
    chosen: np.ndarray
    coef: np.ndarray
    price: float
    ridge: float
    signal: Signal | None
    size: int
    is_exact: bool
    least_price: float
    uses_all: bool


@dataclass(frozen=True)
class Result:
    """The picks, most important first, the round's part of the path, and the pool's copies."""

    chosen: np.ndarray
    fit: Fit
    path: Path
    signal: Signal | None
    copies: np.ndarray


def run_round(task: Task, request: Request, columns: Columns) -> Result:
    return _Round(task, request, columns).run()


def _resume_descent(task: Task, request: Request, columns: Columns) -> Descent:
    """The model that the last round ended with, on this round's pool."""
    problem, n_fixed = task.problem, task.problem.n_fixed
    pool = DescentPool(problem, columns, problem.loss.z_limit)
    kind = SteepDescent if problem.loss.is_steep else Descent
    descent = kind(task.baseline, pool, request.price, request.ridge, request.signal)
    coef = np.zeros((len(request.coef), len(request.pool)))
    coef[:, request.pool.searchsorted(request.chosen)] = request.coef[:, n_fixed:]
    descent.start(request.coef[:, :n_fixed], coef)
    if problem.raises_ridge and request.signal is None:
        descent.measure_first_signal(task.forced, columns, request.pool)
    return descent


class _Round:
    def __init__(self, task: Task, request: Request, columns: Columns) -> None:
        self.task, self.request, self.columns = task, request, columns
        self.descent = _resume_descent(task, request, columns)
        self.is_copy = self.descent.pool.find_copies(self.descent.picks)
        self.lowest_price = request.least_price
        candidates = self._candidates()
        if not request.uses_all and len(candidates):
            median = float(np.median(self.descent.gradients(candidates)))
            self.lowest_price = max(self.lowest_price, SETTINGS.price_for_a_new_pass * median)
        self.steps: list[Step] = []

    def run(self) -> Result:
        descent, request = self.descent, self.request
        if request.is_exact and len(request.chosen) >= request.size * SETTINGS.round_fill:
            self._replace_weakest()
        self._grow()
        picks = self._by_importance(self._settle() if request.is_exact else descent.picks)
        if self.task.every_size or request.is_exact:
            self._record(picks)
        path = Path(descent.price, descent.ridge, tuple(self.steps))
        return Result(
            request.pool[picks],
            descent.fit_on(picks),
            path,
            descent.signal,
            request.pool[self.is_copy],
        )

    @property
    def _size(self) -> int:
        return len(self.descent.picks)

    def _candidates(self) -> np.ndarray:
        return np.flatnonzero(~self.is_copy & (self.descent.lengths == 0))

    def _replace_weakest(self) -> None:
        """A full model's pass may have found better columns than its weakest picks."""
        descent, room = self.descent, int(self._size * SETTINGS.replacement_share) + 1
        descent.admit(self._candidates(), room, np.inf)
        descent.converge(SETTINGS.path_tolerance)
        descent.price_out(self.request.size)

    def _grow(self) -> None:
        """Lower the price in steps, until the model is about full or the pool is spent."""
        descent, request, every_size = self.descent, self.request, self.task.every_size
        growth = SETTINGS.scored_step_growth if every_size else SETTINGS.step_growth
        enough = request.size * SETTINGS.round_fill
        stalls = 0
        is_spent = False
        while self._size < enough and stalls < _MOST_STALLS and not is_spent:
            size = self._size
            aim = max(int(size * growth), size + 1 if every_size else SETTINGS.first_step)
            room = min(aim, request.size) - size
            is_spent = descent.admit(self._candidates(), room, self.lowest_price)
            descent.converge(SETTINGS.path_tolerance)
            descent.choose_ridge()
            if self._size > size:
                stalls = 0
            else:
                stalls += 1
                # At this price, each column that enters only pushes another out.
                descent.price = min(descent.price, max(descent.price * _NUDGE, self.lowest_price))
            if every_size and self._size:
                self._record(self._by_importance(descent.picks))

    def _settle(self) -> np.ndarray:
        """End with exactly so many picks. The last few enter, and none may leave after them."""
        descent, size = self.descent, self.request.size
        if self._size > size:
            descent.keep(self._by_importance(descent.picks)[:size])
        descent.converge(SETTINGS.final_tolerance)
        for _ in range(_MOST_FILLS):
            room = size - self._size
            if room == 0:
                break
            if descent.admit(self._candidates(), room, self.lowest_price):
                break
            if room > size * SETTINGS.unsettled_share:
                descent.converge(SETTINGS.final_tolerance)
        if self.lowest_price or self._size == size:
            return descent.picks
        # Nothing is left to explain, so any columns will do, and they get no weight.
        others = np.flatnonzero(descent.lengths == 0)
        best = np.lexsort([-descent.gradients(others), self.is_copy[others]])
        return np.union1d(descent.picks, others[best[: size - self._size]])

    def _by_importance(self, positions: np.ndarray) -> np.ndarray:
        lengths = self.descent.lengths[positions].astype(np.float32)
        return positions[np.argsort(-lengths, kind="stable")]

    def _record(self, picks: np.ndarray) -> None:
        """Add the model that would predict from these picks to the path."""
        problem, descent = self.task.problem, self.descent
        chosen = self.request.pool[picks]
        if problem.loss.z_limit < np.inf:
            # Prediction does not clip z-scores as the search does, so fit on the plain ones.
            descent = descent.on(DescentPool(problem, self.columns.only(chosen), np.inf), picks)
            picks = np.arange(len(picks))
        is_unchecked = isinstance(problem.loss, RegressionLoss) and not self.task.every_size
        model = descent.for_prediction(is_unchecked=is_unchecked)
        scores = model.pool.scores_of_all(model.coef)
        own_scores = scores if problem.rows is None else scores[:, problem.rows]
        step = Step(
            chosen=chosen,
            coef=model.fit_on(picks).coef,
            ridge=model.ridge,
            degrees_of_freedom=model.degrees_of_freedom(),
            leverage=model.leverage(),
            spread=problem.deviation(own_scores),
            test_scores=scores[:, self.task.test].astype(np.float32),
        )
        self.steps.append(step)
