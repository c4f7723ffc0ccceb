"""`ForwardSVMSelectorCV`."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import get_scorer

from distsel._base import Training, draw_seed, recorded
from distsel._base._sklearn import Interval
from distsel.data import ArraySource, read_block
from distsel.engine import Job, single_threaded_blas
from distsel.svm._base import BaseSVMClassifier
from distsel.svm._classifier import SVMClassifier, class_codes, fit_classifiers
from distsel.svm._estimator import ForwardSVMSelector
from distsel.svm._linear import Problem
from distsel.svm._scanner import Scanner
from distsel.svm._splits import make_folds

# Every size up to these is scored, and then steps of a tenth. An RBF fit costs far more.
_EVERY_SIZE_UP_TO = {"linear": 50, "rbf": 6}
_GROWTH = {"linear": 1.1, "rbf": 1.3}


class ForwardSVMSelectorCV(BaseSVMClassifier):
    """`ForwardSVMSelector` with the number of features chosen by cross-validation.

    Each fold selects from its own training rows, with its own means and deviations, so the scores
    are honest. The folds and the final fit share every pass over the matrix.

    Parameters
    ----------
    max_features : int, default=50
        The most features to consider. Smaller models take the most important of those.
    cv : int, scikit-learn splitter, or iterable of (train, test), default=5
        A number means shuffled, stratified folds, which keep each of `groups` on one side.
    scoring : str or callable, optional
        Any scikit-learn scorer. By default, balanced accuracy.
    strategy, threshold, C, kernel, max_iter, class_weight, forced, feature_groups, random_state,
    checkpoint_dir, verbose : as in `ForwardSVMSelector`.

    Attributes
    ----------
    n_features_ : int
        The fewest features whose mean score is within one standard error of the best. It counts
        as `max_features` does: forced features are extra, and a group is one.
    cv_score_ : float
        The score to report: the mean of `cv_scores_`.
    cv_scores_ : ndarray of shape (n_splits,)
        Each fold's score at the size that the other folds chose, so that the choice of size does
        not inflate it.
    cv_results_ : dict of ndarray
        "n_features", "mean_test_score", "std_test_score" and "split0_test_score", and so on.
    fold_selected_ : list of ndarray
        Each fold's `max_features` picks, most important first.
    selected_, coef_, intercept_, alpha_, feature_quality_, n_passes_, n_iter_ :
        As in `ForwardSVMSelector`, for the fit on all rows.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 2000))
    >>> y = 2 * X[:, 7] - X[:, 900] > 0
    >>> ForwardSVMSelectorCV(max_features=10).fit(X, y).selected_
    array([  7, 900])
    """

    _saved_attributes: ClassVar[tuple[str, ...]] = (
        *BaseSVMClassifier._saved_attributes,
        *("n_features_", "cv_score_", "cv_scores_", "cv_results_"),
    )
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVMClassifier._parameter_constraints,
        "max_features": [Interval(Integral, 1, None, closed="left")],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
    }

    def __init__(
        self,
        max_features: int = 50,
        *,
        cv: Any = 5,
        scoring: str | Callable[..., float] | None = None,
        strategy: str = "swap",
        threshold: float | None = None,
        C: float | str = "auto",
        kernel: str = "linear",
        max_iter: int = 20,
        class_weight: Any = "balanced",
        forced: Any = None,
        feature_groups: Any = None,
        random_state: Any = 0,
        checkpoint_dir: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.max_features = max_features
        self.cv = cv
        self.scoring = scoring
        self.strategy = strategy
        self.threshold = threshold
        self.C = C
        self.kernel = kernel
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.forced = forced
        self.feature_groups = feature_groups
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose

    @recorded("cross-validate")
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select within each fold, choose the number of features, and train on all rows.

        Parameters
        ----------
        X, y, sample_weight : as in `ForwardSVMSelector.fit`.
        groups : array-like of shape (n_samples,), optional
            Samples with the same value, such as one patient's, never lie on both sides of a split.
        """
        training = self._start_fit(X, y, sample_weight, groups)
        scorer, seed = self.scoring and get_scorer(self.scoring), draw_seed(self.random_state)
        folds = make_folds(self.cv, training, training.labels, groups, seed)
        problems = [self._problem(training, rows) for rows in [None, *(t for t, _ in folds)]]
        searches = self._searches(training, problems, self.max_features, seed)
        scalings = [training.weights, *(each.spread(each.weights) for each in problems[1:])]
        with Job("cross-validate", verbose=bool(self.verbose)) as job, single_threaded_blas():
            scanner = self._scanner(job, training, searches[0], scalings, len(searches))
            state = self._run(job, training, scanner, searches, folds)
            picks, *self.fold_selected_ = (selection.chosen for selection in state.selections)
            lengths = self._prefix_lengths(picks)
            sizes = self._sizes(len(lengths) - 1)
            scanner.fetch(np.concatenate([problems[0].forced, picks, *self.fold_selected_]))
            folded = zip(problems[1:], self.fold_selected_, folds, strict=True)
            scores = [
                self._score_path(problem, chosen, sizes, test, training, scanner, scorer, seed)
                for problem, chosen, (_, test) in folded
            ]
            self._summarize(sizes, np.array(scores))
            self._keep(picks[: lengths[self.n_features_]], problems[0], scanner, seed)
        self._describe_search(state, training)
        self._warn_if_short(picks, 1)
        return self

    def _sizes(self, most: int) -> np.ndarray:
        sizes = list(range(1, min(most, _EVERY_SIZE_UP_TO[self.kernel]) + 1)) or [0]
        while sizes[-1] < most:
            sizes.append(min(int(sizes[-1] * _GROWTH[self.kernel]) + 1, most))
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
        columns = scanner.fetch(np.concatenate([problem.forced, picks]))
        values = (
            np.array([np.asarray(column)[test] for column in columns], float)
            .reshape(-1, len(test))
            .T
        )
        final = self._final_problem(problem)
        path = fit_classifiers(final, columns, widths.tolist(), self.kernel, seed, 1e-7)
        codes, weights = training.codes[test], training.weigh()[test]
        if scorer is None:
            # scikit-learn's scorer would take several times as long as the fit that it scores.
            shares = weights / np.bincount(codes, weights)[codes] / len(np.unique(codes))
            source = ArraySource(values)
            blocks = (read_block(source.subset(columns=slice(width))) for width in widths)
            guesses = map(class_codes, map(SVMClassifier.scores, path, blocks))
            return [float(shares @ (guess == codes)) for guess in guesses]
        options = {} if training.weights is None else {"sample_weight": weights}
        labels = self.classes_[codes]
        return [
            scorer(self._as_estimator(each), values[:, : len(each.mean)], labels, **options)
            for each in path
        ]

    def _as_estimator(self, classifier: SVMClassifier) -> ForwardSVMSelector:
        estimator, width = ForwardSVMSelector(kernel=self.kernel), len(classifier.mean)
        estimator.classifier_, estimator.classes_ = classifier, self.classes_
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
