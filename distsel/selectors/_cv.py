"""Choose the number of features by cross-validation."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import get_scorer

from distsel._base import Training, draw_seed
from distsel._base._sklearn import Interval
from distsel.data import ArraySource, read_block
from distsel.engine import Job, single_threaded_blas
from distsel.selection._linear_model import LinearModel
from distsel.selection._problem import Problem
from distsel.selection._scanner import Scanner
from distsel.selection._splits import make_folds
from distsel.selectors._forward import ForwardSelector

CV_ATTRIBUTES = ("n_features_", "cv_score_", "cv_scores_", "cv_results_")

# A model that is only scored need not be exact.
_TOLERANCE = 1e-7


class CrossValidatedSelector(ForwardSelector):
    """Each fold selects from its own training rows. All share every pass over the matrix."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ForwardSelector._parameter_constraints,
        "max_features": [Interval(Integral, 1, None, closed="left")],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
    }

    max_features: int
    cv: Any
    scoring: Any

    def _fit(self, training: Training, groups: Any) -> None:
        scorer, seed = self.scoring and get_scorer(self.scoring), draw_seed(self.random_state)
        folds = make_folds(self.cv, training, groups, seed)
        searches = self._searches(training, [train for train, _ in folds], self.max_features, seed)
        whole, *problems = (search.problem for search in searches)
        scalings = [training.weights, *(each.spread(each.weights) for each in problems)]
        with Job("cross-validate", verbose=bool(self.verbose)) as job, single_threaded_blas():
            scanner = self._scanner(job, training, searches[0], scalings, len(searches))
            state = self._run(job, training, scanner, searches, folds)
            picks, *self.fold_selected_ = (selection.chosen for selection in state.selections)
            lengths = self._prefix_lengths(picks)
            sizes = self._sizes(len(lengths) - 1)
            scanner.fetch(whole.with_forced(picks, *self.fold_selected_))
            folded = zip(problems, self.fold_selected_, folds, strict=True)
            scores = [
                self._score_path(problem, chosen, sizes, test, training, scanner, scorer, seed)
                for problem, chosen, (_, test) in folded
            ]
            self._summarize(sizes, np.array(scores))
            self._keep(picks[: lengths[self.n_features_]], whole, scanner, seed)
        self._describe_search(state, training)
        self._warn_if_short(picks, 1)

    def _sizes(self, most: int) -> np.ndarray:
        sizes = [min(most, 1)]
        while sizes[-1] < most:
            sizes.append(min(self._family().next_size(sizes[-1]), most))
        return np.array(sizes)

    def _score_path(
        self,
        problem: Problem,
        picks: np.ndarray,
        sizes: np.ndarray,
        test: np.ndarray,
        training: Training,
        scanner: Scanner,
        scorer: Any,
        seed: int,
    ) -> list[float]:
        """A fold's score on its test rows with each number of its picks."""
        lengths = self._prefix_lengths(picks)
        widths = len(problem.forced) + lengths[np.minimum(sizes, len(lengths) - 1)]
        columns = scanner.fetch(problem.with_forced(picks))
        values, weights = columns.to_numpy(test), training.weigh()[test]
        path = self._family().fit_path(problem, columns, widths.tolist(), seed, _TOLERANCE)
        if scorer is None:
            # scikit-learn's scorer would take several times as long as the fit that it scores.
            source, outcome = ArraySource(values), training.outcome.take(test)
            blocks = (read_block(source.subset(columns=slice(width))) for width in widths)
            pairs = zip(path, blocks, strict=True)
            return [outcome.score(model.scores(block), weights) for model, block in pairs]
        options = {} if training.weights is None else {"sample_weight": weights}
        y = self.classes_[training.outcome.codes[test]]
        return [
            scorer(self._as_estimator(model), values[:, : len(model.mean)], y, **options)
            for model in path
        ]

    def _as_estimator(self, model: LinearModel) -> Self:
        estimator, width = type(self)(), len(model.mean)
        estimator.model_, estimator.classes_ = model, self.classes_
        estimator.selected_, estimator.n_features_in_ = np.arange(width), width
        return estimator

    def _summarize(self, sizes: np.ndarray, scores: np.ndarray) -> None:
        if not np.isfinite(scores).all():
            fold = np.isfinite(scores).all(axis=1).argmin()
            raise ValueError(
                f"scoring={self.scoring!r} is undefined on the test rows of fold {fold}."
            )
        self.cv_results_ = {
            "n_features": sizes,
            "mean_test_score": scores.mean(axis=0),
            "std_test_score": scores.std(axis=0),
            **{f"split{fold}_test_score": row for fold, row in enumerate(scores)},
        }
        self.n_features_ = int(sizes[one_standard_error(scores)])
        chosen = [one_standard_error(np.delete(scores, fold, 0)) for fold in range(len(scores))]
        self.cv_scores_ = scores[np.arange(len(scores)), chosen]
        self.cv_score_ = float(self.cv_scores_.mean())


def one_standard_error(scores: np.ndarray) -> int:
    """The first column whose mean is within a standard error of the best; or else the last."""
    if len(scores) == 0:
        return -1
    mean = scores.mean(axis=0)
    best = mean.argmax()
    error = scores[:, best].std(ddof=1) / np.sqrt(len(scores)) if len(scores) > 1 else 0.0
    return int(np.argmax(mean >= mean[best] - error - 1e-12))
