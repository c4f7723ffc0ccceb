"""Choose a given number of features."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from distsel._base import Training, draw_seed
from distsel._base._sklearn import Interval, RealNotInt
from distsel.engine import Job, single_threaded_blas
from distsel.selection._held_out import hold_out
from distsel.selection._models import Models
from distsel.selection._scanner import Scanner
from distsel.selection._search import Search, SearchState, run_searches
from distsel.selection._settings import SETTINGS
from distsel.selection._splits import Fold, deal, group_codes, usable_folds
from distsel.selectors._forward import ForwardSelector
from distsel.selectors._panel import PanelFit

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
        count = self._count()
        seed = draw_seed(self.random_state)
        codes = group_codes(groups, training)
        fold_of_row, folds = self._calibration_folds(training, codes, seed)
        descends = self._descends(training, count, self._obstacle_to_descent())
        searches = self._searches(training, folds, self._goal(count), descends, seed)
        # With groups the folds are always needed, since one patient's samples are not independent.
        may_skip_folds = self._family().loss.is_likelihood and codes is None

        with Job("select", verbose=bool(self.verbose)) as job, single_threaded_blas():
            scanner = self._scanner(job, training, searches[0], [training.weights], len(searches))
            # The model on all rows is fitted once, though it may be looked at before the folds run.
            finished: dict[int, Models] = {}

            def models_of(state: SearchState, i: int) -> Models:
                if i not in finished:
                    finished[i] = self._models(searches[i], state.selections[i], scanner, seed)
                return finished[i]

            def needs_no_folds(state: SearchState) -> bool:
                # The estimate of optimism does not cover a panel's own slope.
                has_panel = np.any(searches[0].problem.forced_ridge)
                return not has_panel and models_of(state, 0).largest.optimism.is_reliable

            skip_folds = needs_no_folds if may_skip_folds else None
            solve = partial(_solve, scanner, searches, fold_of_row, skip_folds)
            state = self._run(scanner, training, searches, solve)

            models = [models_of(state, i) for i in range(len(state.selections))]
            self._finish(models, folds, seed)
            if panel := PanelFit.of(self, training, scanner.fetch):
                panel.twin._finish([panel.refit(each) for each in models], folds, seed)
                panel.keep()

        self._describe_search(state, training)
        asked = 1 if self.n_features_to_select is None else count
        self._warn_if_short(state.selections[0].chosen, asked)

    def _calibration_folds(
        self, training: Training, groups: np.ndarray | None, seed: int
    ) -> tuple[np.ndarray | None, list[Fold]]:
        """The fold that holds out each row, and the folds. Only calibration needs any."""
        if not self._calibrates:
            return None, []
        n_folds = SETTINGS.calibration_folds
        rng = np.random.default_rng(seed)
        fold_of_row = deal(training.outcome.bins(n_folds), groups, n_folds, rng)
        return fold_of_row, usable_folds(training.outcome, fold_of_row)

    def _count(self) -> int:
        count = self.n_features_to_select
        if count is None:
            return _DEFAULT_COUNT if self.threshold is None else self.n_features_in_
        return int(count if isinstance(count, Integral) else max(count * self.n_features_in_, 1))

    def _finish(self, models: Sequence[Models], folds: Sequence[Fold], seed: int) -> None:
        """Keep the model on all rows, calibrated by those of any folds that were run."""
        whole, *in_folds = models
        held_out = None
        if in_folds:
            tests = (test for _, test in folds)
            paths = [each.fold_path(None, next(tests), calibrates=True) for each in in_folds]
            held_out = hold_out(paths, 0, len(whole.problem.forced))
            held_out = held_out._replace(stretch=SETTINGS.whole_over_fold)
        self._keep(whole.largest, seed, held_out)


def _solve(
    scanner: Scanner,
    searches: Sequence[Search],
    fold_of_row: np.ndarray | None,
    needs_no_folds: Callable[[SearchState], bool] | None,
    state: SearchState | None,
) -> Iterator[SearchState]:
    """Run the search on all rows, and those in the folds.

    If the first may turn out to need no folds, they wait for it.
    """
    state = state or SearchState()
    if not np.array_equal(state.folds, fold_of_row):  # type: ignore[arg-type]
        # The checkpoint has other folds, or none, so only its search on all rows can be kept.
        state = replace(state, selections=state.selections[:1], folds=fold_of_row)
        if state.selections:
            yield state
    folds_are_waiting = len(state.selections) <= 1 < len(searches)
    if needs_no_folds and folds_are_waiting:
        for state in run_searches(scanner, searches[:1], state):  # noqa: B020
            yield state
        if needs_no_folds(state):
            return
    yield from run_searches(scanner, searches, state)
