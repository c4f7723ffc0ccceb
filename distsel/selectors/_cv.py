"""Choose the number of features by cross-validation."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import get_scorer

from distsel._base import Training, draw_seed
from distsel._base._sklearn import Interval
from distsel.engine import Job, single_threaded_blas
from distsel.selection._held_out import FoldPath, hold_out
from distsel.selection._predictions import CrossValidation, Predictions
from distsel.selection._problem import Problem
from distsel.selection._search import run_searches
from distsel.selection._settings import SETTINGS
from distsel.selection._splits import make_folds
from distsel.selectors._forward import ForwardSelector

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
        with Job("cross-validate", verbose=bool(self.verbose)) as job, single_threaded_blas():
            scanner = self._scanner(job, training, searches[0], scalings, len(searches))
            state = self._run(
                job, training, searches, partial(run_searches, scanner, searches), folds
            )
            picks, *self.fold_selected_ = (selection.chosen for selection in state.selections)
            whole, lengths = (
                searches[0].problem_of(state.selections[0]),
                self._prefix_lengths(picks),
            )
            sizes = self._sizes(len(lengths) - 1)
            scanner.fetch(whole.with_forced(picks, *self.fold_selected_))

            def fold_paths(sizes: np.ndarray) -> list[FoldPath]:
                in_folds = zip(searches[1:], state.selections[1:], folds, strict=True)
                return [
                    self._fold_path(search, selection, sizes, test, scanner, seed)
                    for search, selection, (_, test) in in_folds
                ]

            paths = fold_paths(sizes)
            step = self._choose_size(sizes, paths, partial(self._score_folds, whole, scorer))
            forced_only = fold_paths(np.array([0])) if len(whole.forced) else None
            own_sizes, every_row = sizes[[step, -1]], np.arange(len(training.rows))
            own = self._fold_path(
                searches[0], state.selections[0], own_sizes, every_row, scanner, seed
            )
            predict = partial(self._predict_fold, training, whole)
            self._cross_validation = CrossValidation.of(
                training, groups, predict, paths, self._fold_steps, forced_only, own, step
            )
            held_out = hold_out(paths, step, len(whole.forced)) if self._calibrates else None
            self._keep(picks[: lengths[self.n_features_]], whole, scanner, seed, held_out)
        self._describe_search(state, training)
        self._warn_if_short(picks, 1)

    def _usual_max_features(self, training: Training) -> int:
        return SETTINGS.max_features

    def _sizes(self, most: int) -> np.ndarray:
        sizes = [min(most, 1)]
        while sizes[-1] < most:
            sizes.append(min(self._family().next_size(sizes[-1]), most))
        return np.array(sizes)

    def _choose_size(
        self, sizes: np.ndarray, paths: list[FoldPath], score: Callable[..., list[float]]
    ) -> int:
        """Score every size, set the results, and return the position of the chosen one."""
        scores = np.array([score(step, paths, paths) for step in range(len(sizes))]).T
        if not np.isfinite(scores).all():
            measure = "The score" if self.scoring is None else f"scoring={self.scoring!r}"
            fold = np.isfinite(scores).all(axis=1).argmin()
            raise ValueError(f"{measure} is undefined on the test rows of fold {fold}.")
        self.cv_results_ = {
            "n_features": sizes,
            "mean_test_score": scores.mean(axis=0),
            "std_test_score": scores.std(axis=0),
            **{f"split{fold}_test_score": row for fold, row in enumerate(scores)},
        }
        self.cv_scores_, self._fold_steps = np.empty(len(paths)), []
        for fold, path in enumerate(paths):
            others = [other for other in paths if other is not path]
            step = self._best_step(np.delete(scores, fold, axis=0))
            (self.cv_scores_[fold],) = score(step, [path], others or paths)
            self._fold_steps.append(step)
        self.cv_score_, step = float(self.cv_scores_.mean()), self._best_step(scores)
        self.n_features_ = int(sizes[step])
        return step

    def _best_step(self, scores: np.ndarray) -> int:
        return first_near_best(scores, self._family().standard_errors)

    def _score_folds(
        self,
        whole: Problem,
        scorer: Any,
        step: int,
        paths: list[FoldPath],
        calibrating: list[FoldPath],
    ) -> list[float]:
        """These folds' scores at one size, with any calibration learnt from `calibrating`."""
        family, n_forced = self._family(), len(whole.forced)
        stand_in, calibration, scores = self._for_scorers(), None, []
        # Calibration leaves the SVM's own scores as they are.
        if self._calibrates and (scorer or family.is_likelihood):
            calibration = self._calibrate(whole, hold_out(calibrating, step, n_forced))
        for path in paths:
            calibrated = (
                path.scaled[step].calibrated(calibration, n_forced) if calibration else None
            )
            stand_in._use(path.models[step], calibrated)
            model, outcome = stand_in.model_, whole.outcome.take(path.test)
            weights = whole.weights[path.test]
            if scorer is None:
                # scikit-learn's scorer would take several times as long as the fit that it scores.
                scores.append(family.score(outcome, model.scores(path.test_block(step)), weights))
                continue
            stand_in.n_features_in_ = len(model.mean)
            stand_in.selected_ = np.arange(len(model.mean))
            options = {} if (whole.weights == 1).all() else {"sample_weight": weights}
            scores.append(scorer(stand_in, path.test_values(step), outcome.to_numpy(), **options))
        return scores

    def _predict_fold(
        self,
        training: Training,
        whole: Problem,
        path: FoldPath,
        step: int,
        calibrating: list[FoldPath],
        calibrating_step: int,
    ) -> Predictions:
        """A fold's predictions, with any calibration learnt from `calibrating`."""
        stand_in, calibrated, n_forced = self._for_scorers(), None, len(whole.forced)
        if self._calibrates:
            calibration = self._calibrate(whole, hold_out(calibrating, calibrating_step, n_forced))
            calibrated = path.scaled[step].calibrated(calibration, n_forced)
        stand_in._use(path.models[step], calibrated)
        # A matrix needs a column, though the model may use none.
        values = np.pad(path.test_values(step), ((0, 0), (0, 1)))
        stand_in.n_features_in_, stand_in.selected_ = (
            values.shape[1],
            np.arange(values.shape[1] - 1),
        )
        outcome, rows = whole.outcome.take(path.test), training.rows[path.test]
        return Predictions.of(stand_in, values, outcome, rows)

    def _for_scorers(self) -> Self:
        """An estimator like this one, to be given a fold's model and columns without names."""
        stand_in: Any = copy(self)
        for name in ("feature_names_in_", "variants_in_", "_frame_columns"):
            vars(stand_in).pop(name, None)
        return stand_in


def first_near_best(scores: np.ndarray, n_errors: float) -> int:
    """The first column whose mean is within so many standard errors of the best, or the last."""
    if len(scores) == 0:
        return -1
    mean = scores.mean(axis=0)
    best = mean.argmax()
    error = scores[:, best].std(ddof=1) / np.sqrt(len(scores)) if len(scores) > 1 else 0.0
    return int(np.argmax(mean >= mean[best] - n_errors * error - 1e-12))
