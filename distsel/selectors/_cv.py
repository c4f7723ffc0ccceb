"""Choose the number of features by cross-validation."""

from __future__ import annotations

import warnings
from bisect import bisect_right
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
from distsel.selection._problem import as_counts
from distsel.selection._queries import NO_COLUMNS
from distsel.selection._scanner import Scanner
from distsel.selection._search import Search, SearchState, run_searches
from distsel.selection._settings import SETTINGS
from distsel.selection._splits import Fold, make_folds
from distsel.selection.descent._search import round_bytes
from distsel.selectors._base import has_many_classes
from distsel.selectors._folds import FoldJudge
from distsel.selectors._forward import ForwardSelector
from distsel.selectors._panel import Panel
from distsel.selectors._panel_folds import validate_panel

CV_ATTRIBUTES = ("n_features_", "cv_score_", "cv_scores_", "cv_results_")
# An open size leaves the rest of the workers' memory for keeping blocks.
_OPEN_MEMORY_SHARE = 0.75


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
        folds, obstacle = make_folds(self.cv, training, groups, seed), self._obstacle_to_descent()
        if self.max_features is not None:
            descends = self._descends(training, self.max_features, obstacle)
            self._cross_validate(training, groups, folds, seed, self.max_features, descends)
            return
        usual, most = self._usual_max_features(training), _most_open_picks(training)
        # Many classes mostly want a small panel, and each class would multiply the cost.
        may_grow = min(most, self.n_features_in_) > usual and not has_many_classes(training)
        is_tall = may_grow and len(training.rows) > SETTINGS.most_rows_to_swap
        if self._descends(training, most if is_tall else usual, obstacle):
            self._cross_validate(training, groups, folds, seed, None, True)
            return
        unfitted = copy(self)
        self._cross_validate(training, groups, folds, seed, usual, False)
        is_cramped = may_grow and self.n_features_ >= SETTINGS.share_to_grow * usual
        if is_cramped and most >= SETTINGS.first_round and self.solver == "auto" and not obstacle:
            self._try_descent(unfitted, training, groups, folds, seed)

    def _try_descent(
        self, rival: Self, training: Training, groups: Any, folds: list[Fold], seed: int
    ) -> None:
        """Let a `rival` go on to larger sizes, and take its results if clearly better."""
        if self.checkpoint_dir is not None:
            rival.checkpoint_dir = Path(self.checkpoint_dir) / "descent"
        rival._cross_validate(training, groups, folds, seed, None, True)
        n_passes = self.n_passes_ + rival.n_passes_
        scores = np.column_stack([self.cv_scores_, rival.cv_scores_])
        if first_near_best(scores, self._family().standard_errors):
            self.__dict__ = vars(rival) | {"checkpoint_dir": self.checkpoint_dir}
        self.n_passes_ = n_passes

    def _cross_validate(
        self,
        training: Training,
        groups: Any,
        folds: list[Fold],
        seed: int,
        most: int | None,
        descends: bool,
    ) -> None:
        """With no `most` picks, the searches go on for as long as the folds' scores rise."""
        tests = [np.arange(len(training.rows)), *(test for _, test in folds)]
        with Job("cross-validate", verbose=bool(self.verbose)) as job, single_threaded_blas():
            goal = self._goal(most or self._affordable_picks(job, training, len(tests)))
            searches = self._searches(training, folds, goal, descends, seed, scores_sizes=True)
            problems = (search.problem for search in searches[1:])
            scalings = [training.weights, *(each.spread(each.weights) for each in problems)]
            scanner = self._scanner(job, training, searches[0], scalings, len(searches))
            scorer = self.scoring and get_scorer(self.scoring)
            judge = FoldJudge(self, searches[0].problem, training.rows, scorer)

            def models(state: SearchState) -> list[Models]:
                pairs = zip(searches, state.selections, strict=True)
                return [self._models(*pair, scanner, seed) for pair in pairs]

            def has_peaked(state: SearchState) -> bool:
                return most is None and self._has_peaked(models(state)[1:], tests[1:], judge)

            solve = partial(_solve, scanner, searches, has_peaked)
            state = self._run(job, training, searches, solve, folds)
            picks, *self.fold_selected_ = (selection.chosen for selection in state.selections)
            if not descends:
                scanner.fetch(searches[0].problem.with_forced(picks, *self.fold_selected_))
            self._finish(models(state), tests, judge, training, groups, seed)
        self._describe_search(state, training)
        self._warn_if_short(picks, 1)
        if most is None and goal.count < min(_most_open_picks(training), self.n_features_in_):
            self._warn_if_cramped(goal.count)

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
        paths = self._fold_paths(models[1:], tests[1:], sizes)
        step, fold_steps = self._choose_size(sizes, paths, judge)

        forced_only = self._fold_paths(models[1:], tests[1:], sizes[:1]) if n_forced else None
        (own,) = self._fold_paths([whole], tests[:1], sizes[[step, -1]])
        self._cross_validation = CrossValidation.of(
            training, groups, judge.predictions, paths, fold_steps, forced_only, own, step
        )
        held_out = hold_out(paths, step, n_forced) if self._calibrates else None
        self._keep(whole.fit(self.n_features_), seed, held_out)
        if panel := Panel.of(self, training, whole.fetch):
            chosen = sizes[[step, *fold_steps]].tolist()
            validate_panel(panel, models, tests, chosen, judge, groups, forced_only)

    def _fold_paths(
        self, models: list[Models], tests: list[np.ndarray], sizes: np.ndarray
    ) -> list[FoldPath]:
        pairs = zip(models, tests, strict=True)
        return [each.fold_path(sizes, test, self._calibrates) for each, test in pairs]

    def _usual_max_features(self, training: Training) -> int:
        return SETTINGS.max_features

    def _affordable_picks(self, job: Job, training: Training, n_searches: int) -> int:
        """The most that an open size may reach, within the workers' memory."""
        n_outputs = self._family().problem(training, NO_COLUMNS).loss.n_outputs
        sizes = range(1, _most_open_picks(training) + 1)
        room = job.task_budget(n_searches) * _OPEN_MEMORY_SHARE
        needs = partial(round_bytes, training.source, n_outputs=n_outputs)
        return max(bisect_right(sizes, room, key=needs), 1)

    def _has_peaked(self, models: list[Models], tests: list[np.ndarray], judge: FoldJudge) -> bool:
        """Whether the folds' largest models score no better than those of half the size."""
        size = min(len(each.picks()) for each in models)
        if size < SETTINGS.first_round / 2:
            return False
        paths = self._fold_paths(models, tests, np.array([size // 2, size]))
        smaller, larger = (np.mean(judge.scores(paths, step, paths)) for step in (0, 1))
        return not larger > smaller

    def _warn_if_cramped(self, most: int) -> None:
        if self.n_features_ >= SETTINGS.nearly_all * most:
            message = (
                f"The search stopped at {most:,} features, which is all that memory allows, and"
                " more might predict better. Give it more memory, or use fewer threads."
            )
            warnings.warn(message, UserWarning, stacklevel=6)

    def _choose_size(
        self, sizes: np.ndarray, paths: list[FoldPath], judge: FoldJudge
    ) -> tuple[int, list[int]]:
        """Score every size and set the results.

        Returns the position of the chosen size, and for each fold that of the others' choice.
        """
        scores = np.array([judge.scores(paths, step, paths) for step in range(len(sizes))]).T
        if not np.isfinite(scores).all():
            measure = "The score" if self.scoring is None else f"scoring={self.scoring!r}"
            fold = np.isfinite(scores).all(axis=1).argmin()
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
        n_errors, fold_steps = self._family().standard_errors, []
        self.cv_scores_ = np.empty(len(paths))
        for fold, path in enumerate(paths):
            others = [other for other in paths if other is not path]
            fold_steps.append(first_near_best(np.delete(scores, fold, axis=0), n_errors))
            (self.cv_scores_[fold],) = judge.scores([path], fold_steps[-1], others or paths)
        self.cv_score_, step = float(self.cv_scores_.mean()), first_near_best(scores, n_errors)
        self.n_features_ = int(sizes[step])
        return step, fold_steps


def _most_open_picks(training: Training) -> int:
    affordable = int(as_counts(training.weigh()).sum()) // SETTINGS.samples_for_a_feature
    return min(max(affordable, SETTINGS.max_features), SETTINGS.most_open_picks)


def _solve(
    scanner: Scanner,
    searches: Sequence[Search],
    has_peaked: Callable[[SearchState], bool],
    start: SearchState | None,
) -> Iterator[SearchState]:
    """A checkpoint does not record the peak, since it may be resumed with another `scoring`."""
    if start is not None and has_peaked(start):
        return
    for state in run_searches(scanner, searches, start):
        yield state
        if has_peaked(state):
            return


def first_near_best(scores: np.ndarray, n_errors: float) -> int:
    """The first column whose mean is within so many standard errors of the best, or the last."""
    if len(scores) == 0:
        return -1
    mean = scores.mean(axis=0)
    best = mean.argmax()
    error = scores[:, best].std(ddof=1) / np.sqrt(len(scores)) if len(scores) > 1 else 0.0
    return int(np.argmax(mean >= mean[best] - n_errors * error - 1e-12))
