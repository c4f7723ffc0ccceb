"""Choose the number of features by cross-validation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import get_scorer

from distsel._base import Training, draw_seed
from distsel._base._sklearn import Interval
from distsel.engine import Job, single_threaded_blas
from distsel.selection._held_out import FoldPath, hold_out
from distsel.selection._models import Models
from distsel.selection._predictions import CrossValidation
from distsel.selection._queries import NO_COLUMNS
from distsel.selection._scanner import Scanner
from distsel.selection._search import Search, SearchState, run_searches
from distsel.selection._settings import SETTINGS
from distsel.selection._splits import Fold, make_folds
from distsel.selectors._folds import FoldJudge
from distsel.selectors._forward import ForwardSelector
from distsel.selectors._open_size import OpenSize, has_peaked
from distsel.selectors._panel import PanelFit
from distsel.selectors._panel_folds import validate_panel

CV_ATTRIBUTES = ("n_features_", "cv_score_", "cv_scores_", "cv_results_")


class CrossValidatedSelector(ForwardSelector):
    """Each fold selects from its own training rows. All share every pass over the matrix."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ForwardSelector._parameter_constraints,
        "max_features": [Interval(Integral, 1, None, closed="left"), None],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
    }

    max_features: int | None
    cv: Any
    scoring: Any

    def _fit(self, training: Training, groups: Any) -> None:
        seed = draw_seed(self.random_state)
        folds = make_folds(self.cv, training, groups, seed)
        obstacle = self._obstacle_to_descent()
        if self.max_features is not None:
            descends = self._descends(training, self.max_features, obstacle)
            self._cross_validate(training, groups, folds, seed, self.max_features, descends)
            return

        size = OpenSize(training, self._usual_max_features(training))
        if self._descends(training, size.first_size, obstacle):
            self._cross_validate(training, groups, folds, seed, size, descends=True)
            return
        by_descent = copy(self)
        self._cross_validate(training, groups, folds, seed, size.usual, descends=False)
        if size.should_grow(self.n_features_) and self.solver == "auto" and not obstacle:
            if self.checkpoint_dir is not None:
                by_descent.checkpoint_dir = Path(self.checkpoint_dir) / "descent"
            by_descent._cross_validate(training, groups, folds, seed, size, descends=True)
            self._adopt_if_better(by_descent)

    def _adopt_if_better(self, other: Self) -> None:
        """Take the results of another fit on the same folds, if it scores clearly better."""
        n_passes = self.n_passes_ + other.n_passes_
        scores = np.column_stack([self.cv_scores_, other.cv_scores_])
        if _first_near_best(scores, self._family().standard_errors) == 1:
            self.__dict__ = vars(other) | {"checkpoint_dir": self.checkpoint_dir}
        self.n_passes_ = n_passes

    def _cross_validate(
        self,
        training: Training,
        groups: Any,
        folds: list[Fold],
        seed: int,
        size: int | OpenSize,
        descends: bool,
    ) -> None:
        """Search up to this size, on all rows and in each fold, and keep the best model.

        Each list here has the search on all rows first, and then the folds.
        """
        tests = [np.arange(len(training.rows)), *(test for _, test in folds)]
        with Job("cross-validate", verbose=bool(self.verbose)) as job, single_threaded_blas():
            if isinstance(size, OpenSize):
                n_outputs = self._family().problem(training, NO_COLUMNS).loss.n_outputs
                goal = self._goal(size.within_memory(job, len(tests), n_outputs))
            else:
                goal = self._goal(size)
            searches = self._searches(training, folds, goal, descends, seed, scores_sizes=True)
            scanner = self._scanner_for_folds(job, training, searches)
            whole = searches[0].problem
            judge = FoldJudge(self, whole, training.rows, self.scoring and get_scorer(self.scoring))

            def models(state: SearchState) -> list[Models]:
                pairs = zip(searches, state.selections, strict=True)
                return [self._models(*pair, scanner, seed) for pair in pairs]

            def should_stop(state: SearchState) -> bool:
                is_open = isinstance(size, OpenSize)
                return is_open and has_peaked(models(state)[1:], tests[1:], judge)

            solve = partial(_solve, scanner, searches, should_stop)
            state = self._run(scanner, training, searches, solve, folds)

            picks, *self.fold_selected_ = (selection.chosen for selection in state.selections)
            if not descends:
                # One fetch brings the columns of all the fits that follow.
                scanner.fetch(whole.with_forced(picks, *self.fold_selected_))
            self._finish(models(state), tests, judge, training, groups, seed)

        self._describe_search(state, training)
        self._warn_if_short(picks, 1)
        if isinstance(size, OpenSize):
            size.warn_if_memory_decided(self.n_features_, goal.count)

    def _scanner_for_folds(self, job: Job, training: Training, searches: list[Search]) -> Scanner:
        """Each fold standardises the columns on its own training rows."""
        problems = (search.problem for search in searches[1:])
        scalings = [training.weights, *(each.on_all_rows(each.weights) for each in problems)]
        return self._scanner(job, training, searches[0], scalings, len(searches))

    def _finish(
        self,
        models: list[Models],
        tests: list[np.ndarray],
        judge: FoldJudge,
        training: Training,
        groups: Any,
        seed: int,
    ) -> None:
        """Choose the size, and keep that model. Each list has the whole, and then the folds."""
        whole, n_forced = models[0], len(judge.whole.forced)
        # Forced columns alone are a model too, and may be the best.
        sizes = np.union1d(whole.sizes(), [0] * n_forced).astype(np.int64)
        paths = judge.paths(models[1:], tests[1:], sizes)
        step, fold_steps = self._choose_size(sizes, paths, judge)

        forced_only = judge.paths(models[1:], tests[1:], sizes[:1]) if n_forced else None
        (own,) = judge.paths([whole], tests[:1], sizes[[step, -1]])
        self._cross_validation = CrossValidation.of(
            training, groups, judge.predictions, paths, fold_steps, forced_only, own, step
        )
        held_out = hold_out(paths, step, n_forced) if self._calibrates else None
        self._keep(whole.fit(self.n_features_), seed, held_out)
        if panel := PanelFit.of(self, training, whole.fetch):
            chosen = sizes[[step, *fold_steps]].tolist()
            validate_panel(panel, models, tests, chosen, judge, groups, forced_only)

    def _usual_max_features(self, training: Training) -> int:
        return SETTINGS.max_features

    def _choose_size(
        self, sizes: np.ndarray, paths: list[FoldPath], judge: FoldJudge
    ) -> tuple[int, list[int]]:
        """Score every size and set the results.

        Returns the position of the chosen size, and for each fold that of the others' choice.
        """
        scores = np.array([judge.scores(paths, step, paths) for step in range(len(sizes))]).T
        if not np.isfinite(scores).all():
            measure = "The score" if self.scoring is None else f"scoring={self.scoring!r}"
            fold = int(np.isfinite(scores).all(axis=1).argmin())
            test = paths[fold].test
            defect = judge.whole.outcome.take(test).defect()
            raise ValueError(
                f"{measure} is undefined on the test rows of fold {fold}."
                + (f" {defect} in those {len(test):,}: use fewer folds." if defect else "")
            )
        self.cv_results_ = {
            "n_features": sizes,
            "mean_test_score": scores.mean(axis=0),
            "std_test_score": scores.std(axis=0),
            **{f"split{fold}_test_score": row for fold, row in enumerate(scores)},
        }
        n_errors = self._family().standard_errors
        # Each fold is scored at the size that the others choose, so the choice cannot flatter it.
        fold_steps = []
        self.cv_scores_ = np.empty(len(paths))
        for fold, path in enumerate(paths):
            others = [other for other in paths if other is not path]
            fold_steps.append(_first_near_best(np.delete(scores, fold, axis=0), n_errors))
            (self.cv_scores_[fold],) = judge.scores([path], fold_steps[-1], others or paths)
        self.cv_score_ = float(self.cv_scores_.mean())
        step = _first_near_best(scores, n_errors)
        self.n_features_ = int(sizes[step])
        return step, fold_steps


def _solve(
    scanner: Scanner,
    searches: Sequence[Search],
    should_stop: Callable[[SearchState], bool],
    start: SearchState | None,
) -> Iterator[SearchState]:
    """A checkpoint does not record the stop, since it may be resumed with another `scoring`."""
    if start is not None and should_stop(start):
        return
    for state in run_searches(scanner, searches, start):
        yield state
        if should_stop(state):
            return


def _first_near_best(scores: np.ndarray, n_errors: float) -> int:
    """The first column whose mean is within so many standard errors of the best, or the last."""
    if len(scores) == 0:
        return -1
    mean = scores.mean(axis=0)
    best = mean.argmax()
    error = scores[:, best].std(ddof=1) / np.sqrt(len(scores)) if len(scores) > 1 else 0.0
    return int(np.argmax(mean >= mean[best] - n_errors * error - 1e-12))
