"""Choose a given number of features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from distsel._base import Training, draw_seed
from distsel._base._sklearn import Interval, RealNotInt
from distsel.engine import Job, single_threaded_blas
from distsel.selection._held_out import hold_out
from distsel.selection._optimism import estimate_optimism
from distsel.selection._scanner import Scanner
from distsel.selection._search import Search, SearchState, run_searches
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import ROUGH
from distsel.selection._splits import Fold, deal, group_codes, usable_folds
from distsel.selectors._forward import ForwardSelector
from distsel.selectors._panel import Panel

_DEFAULT_COUNT = 10


class FixedSizeSelector(ForwardSelector):
    """To calibrate its model, it repeats the selection in folds where it must."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ForwardSelector._parameter_constraints,
        "n_features_to_select": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
            None,
        ],
    }

    n_features_to_select: int | float | None

    def _fit(self, training: Training, groups: Any) -> None:
        count, seed = self._count(), draw_seed(self.random_state)
        codes, sets, folds = group_codes(groups, training), None, []
        if self._calibrates:
            n_folds, rng = SETTINGS.calibration_folds, np.random.default_rng(seed)
            sets = deal(training.outcome.bins(n_folds), codes, n_folds, rng)
            folds = usable_folds(training.outcome, sets)
        searches = self._searches(training, [train for train, _ in folds], count, seed)
        with Job("select", verbose=bool(self.verbose)) as job, single_threaded_blas():
            scanner = self._scanner(job, training, searches[0], [training.weights], len(searches))
            # One patient's samples would pass for independent evidence.
            may_estimate = self._family().loss.is_likelihood and codes is None
            solve = partial(self._solve, scanner, searches, sets, may_estimate, seed)
            state = self._run(job, training, searches, solve)
            self._finish(state, searches, folds, scanner, seed)
            if panel := Panel.of(self, training, scanner):
                panel.twin._finish(state, searches, folds, panel, seed)
                panel.keep()
        self._describe_search(state, training)
        asked = 1 if self.n_features_to_select is None else count
        self._warn_if_short(state.selections[0].chosen, asked)

    def _count(self) -> int:
        count = self.n_features_to_select
        if count is None:
            return _DEFAULT_COUNT if self.threshold is None else self.n_features_in_
        return int(count if isinstance(count, Integral) else max(count * self.n_features_in_, 1))

    def _solve(
        self,
        scanner: Scanner,
        searches: Sequence[Search],
        sets: np.ndarray | None,
        may_estimate: bool,
        seed: int,
        state: SearchState | None,
    ) -> Iterator[SearchState]:
        """Run the search on all rows, and those in the folds that hold out each of the `sets`.

        If it `may_estimate` held-out scores from the first, the folds wait until that has failed.
        """
        state = state or SearchState()
        if not np.array_equal(state.folds, sets):  # type: ignore[arg-type]
            # Of a checkpoint with other folds, or none, the first search still holds.
            state = replace(state, selections=state.selections[:1], folds=sets)
            if state.selections:
                yield state
        folds_are_waiting = len(state.selections) <= 1 < len(searches)
        if may_estimate and folds_are_waiting:
            for state in run_searches(scanner, searches[:1], state):  # noqa: B020
                yield state
            if self._needs_no_folds(searches[0], state, scanner, seed):
                return
        yield from run_searches(scanner, searches, state)

    def _needs_no_folds(
        self, search: Search, state: SearchState, scanner: Scanner, seed: int
    ) -> bool:
        problem = search.problem_of(state.selections[0])
        columns = scanner.fetch(problem.with_forced(state.selections[0].chosen))
        (model,) = self._family().fit_path(problem, columns, [len(columns)], seed, ROUGH)
        return estimate_optimism(problem, columns, model).is_reliable

    def _finish(
        self,
        state: SearchState,
        searches: Sequence[Search],
        folds: list[Fold],
        scanner: Scanner,
        seed: int,
    ) -> None:
        whole, *in_folds = state.selections
        problem, held_out = searches[0].problem_of(whole), None
        if in_folds:
            paths = [
                self._fold_path(search, selection, None, test, scanner, seed)
                for search, selection, (_, test) in zip(searches[1:], in_folds, folds, strict=True)
            ]
            held_out = hold_out(paths, 0, len(problem.forced))
            held_out = held_out._replace(stretch=SETTINGS.whole_over_fold)
        self._keep(whole.chosen, problem, scanner, seed, held_out)
