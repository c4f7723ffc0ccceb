"""Choose the number of features by cross-validation."""

from __future__ import annotations

from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import get_scorer

from distsel._base import Training, draw_seed
from distsel._base._sklearn import Interval
from distsel.engine import Job, single_threaded_blas
from distsel.selection._held_out import FoldPath, hold_out
from distsel.selection._predictions import CrossValidation
from distsel.selection._search import run_searches
from distsel.selection._settings import SETTINGS
from distsel.selection._splits import make_folds
from distsel.selectors._folds import FoldJudge
from distsel.selectors._forward import ForwardSelector
from distsel.selectors._panel import Panel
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
        scorer, seed = self.scoring and get_scorer(self.scoring), draw_seed(self.random_state)
        folds = make_folds(self.cv, training, groups, seed)
        subsets = [train for train, _ in folds]
        count = self.max_features or self._usual_max_features(training)
        searches = self._searches(training, subsets, count, seed, own_scalings=True)
        problems = (search.problem for search in searches[1:])
        scalings = [training.weights, *(each.spread(each.weights) for each in problems)]
        # The model on all rows is tested on those rows, to learn how much they flatter it.
        tests = [np.arange(len(training.rows)), *(test for _, test in folds)]
        with Job("cross-validate", verbose=bool(self.verbose)) as job, single_threaded_blas():
            scanner = self._scanner(job, training, searches[0], scalings, len(searches))
            solve = partial(run_searches, scanner, searches)
            state = self._run(job, training, searches, solve, folds)
            picks, *self.fold_selected_ = (selection.chosen for selection in state.selections)
            whole = searches[0].problem_of(state.selections[0])
            scanner.fetch(whole.with_forced(picks, *self.fold_selected_))

            def path(i: int, sizes: np.ndarray) -> FoldPath:
                selection = state.selections[i]
                return self._fold_path(searches[i], selection, sizes, tests[i], scanner, seed)

            lengths, in_folds = self._prefix_lengths(picks), range(1, len(searches))
            sizes = self._sizes(len(lengths) - 1, len(whole.forced))
            paths, judge = (
                [path(i, sizes) for i in in_folds],
                FoldJudge(self, whole, training.rows, scorer),
            )
            step, fold_steps = self._choose_size(sizes, paths, judge)

            forced_only = [path(i, np.array([0])) for i in in_folds] if len(whole.forced) else None
            own = path(0, sizes[[step, -1]])
            self._cross_validation = CrossValidation.of(
                training, groups, judge.predictions, paths, fold_steps, forced_only, own, step
            )
            held_out = hold_out(paths, step, len(whole.forced)) if self._calibrates else None
            self._keep(picks[: lengths[self.n_features_]], whole, scanner, seed, held_out)
            if panel := Panel.of(self, training, scanner):
                chosen = sizes[[step, *fold_steps]]
                fits = list(zip(searches, state.selections, tests, chosen, strict=True))
                validate_panel(panel, fits, judge, groups, forced_only, seed)
        self._describe_search(state, training)
        self._warn_if_short(picks, 1)

    def _usual_max_features(self, training: Training) -> int:
        return SETTINGS.max_features

    def _sizes(self, most: int, n_forced: int) -> np.ndarray:
        """Forced columns alone are a model too, and may be the best."""
        sizes = [0 if n_forced else min(most, 1)]
        while sizes[-1] < most:
            sizes.append(min(self._family().next_size(sizes[-1]), most))
        return np.array(sizes)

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


def first_near_best(scores: np.ndarray, n_errors: float) -> int:
    """The first column whose mean is within so many standard errors of the best, or the last."""
    if len(scores) == 0:
        return -1
    mean = scores.mean(axis=0)
    best = mean.argmax()
    error = scores[:, best].std(ddof=1) / np.sqrt(len(scores)) if len(scores) > 1 else 0.0
    return int(np.argmax(mean >= mean[best] - n_errors * error - 1e-12))
