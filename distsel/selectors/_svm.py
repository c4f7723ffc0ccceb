"""`ForwardSVMSelector` and `ForwardSVMSelectorCV`."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from distsel._base import Training, recorded
from distsel._base._sklearn import Interval, StrOptions
from distsel.selection._family import Family
from distsel.selection._held_out import HeldOut
from distsel.selection._linear_model import LinearModel
from distsel.selection._models import Fitted
from distsel.selection._problem import Problem
from distsel.selection._search import Goal, Search, SearchState
from distsel.selection.losses import log_probabilities
from distsel.selectors._classifying import (
    CLASS_CONSTRAINTS,
    THINNING_CONSTRAINTS,
    ClassifyingSelector,
)
from distsel.selectors._cv import CV_ATTRIBUTES, CrossValidatedSelector
from distsel.selectors._fixed_size import FixedSizeSelector
from distsel.svm._classifier import SVMClassifier
from distsel.svm._family import svm_family
from distsel.svm._literal import RerankSearch, ShrinkSearch

SVM_CONSTRAINTS = {
    "C": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
    "kernel": [StrOptions({"linear", "rbf"})],
    **CLASS_CONSTRAINTS,
}
_CONSTRAINTS = {
    **SVM_CONSTRAINTS,
    "strategy": [StrOptions({"swap", "rerank", "shrink"})],
    "probability": ["boolean"],
    **THINNING_CONSTRAINTS,
}


def _has_probabilities(selector: BaseSVMSelector) -> bool:
    if not selector.probability:
        raise AttributeError("predict_proba needs probability=True.")
    return True


class BaseSVMSelector(ClassifyingSelector):
    """A selector whose model is an SVM, with any strategy and kernel."""

    _saved_attributes: ClassVar[tuple[str, ...]] = ("selected_", "classifier_", "calibrated_")

    C: Any
    kernel: str
    strategy: str
    probability: bool
    model_: SVMClassifier
    # The model whose scores are calibrated log odds.
    calibrated_: LinearModel | None = None

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each sample's probability of each of `classes_`, if `probability` is on.

        They refer to the training data's own shares of the classes. `predict` treats the classes
        as `class_weight` says, so it may name a class that is not the likeliest.
        """
        check_is_fitted(self)
        fitted, X = self._for_cohort(X)
        if fitted.calibrated_ is None:
            raise NotFittedError("The model was fitted without probability=True. Fit it again.")
        scores = fitted.calibrated_.scores(fitted._read_columns(X, np.sort(self.selected_)))
        return np.exp(log_probabilities(scores.T)).T

    @property
    def classifier_(self) -> SVMClassifier:
        """What model files call an SVM's `model_`."""
        return self.model_

    @classifier_.setter
    def classifier_(self, model: SVMClassifier) -> None:
        self.model_ = model

    @property
    def intercept_(self) -> np.ndarray:
        """The constant that goes with `coef_`, or with the kernel's weights."""
        check_is_fitted(self)
        return super().intercept_ if self.model_.support_vectors is None else self.model_.intercept

    def _linear_model(self) -> LinearModel:
        check_is_fitted(self)
        if self.model_.support_vectors is not None:
            raise AttributeError("coef_ is only available with kernel='linear'.")
        return self.model_

    def _family(self) -> Family:
        return svm_family(self.C, self.kernel, self.class_weight)

    @property
    def _calibrates(self) -> bool:
        return bool(self.probability)

    def _without_folds(self, fitted: Fitted) -> HeldOut:
        raise ValueError(
            "probability=True needs samples that the selection does not see, but there are too few"
            " samples or groups to hold any out."
        )

    def _use(self, model: Any, calibrated: LinearModel | None) -> None:
        self.model_, self.calibrated_ = model, calibrated

    def _obstacle_to_descent(self) -> str | None:
        if self.kernel != "linear":
            return f"kernel={self.kernel!r}"
        if self.strategy != "swap":
            return f"strategy={self.strategy!r}"
        return super()._obstacle_to_descent()

    def _search(self, problem: Problem, goal: Goal, scaling: int, seed: int) -> Search:
        unusual = {
            "kernel='rbf'": self.kernel == "rbf",
            "feature_groups": self.feature_groups is not None,
            f"strategy={self.strategy!r}": self.strategy != "swap",
        }
        if self.kernel == "rbf":
            unusual["threshold"] = self.threshold is not None
        if len(given := [name for name, is_given in unusual.items() if is_given]) > 1:
            raise ValueError(f"{given[0]} cannot be combined with {given[1]}.")
        if self.strategy == "swap":
            return super()._search(problem, goal, scaling, seed)
        literal = RerankSearch if self.strategy == "rerank" else ShrinkSearch
        return literal(problem, goal, scaling, self.n_features_in_, seed)

    def _describe_search(self, state: SearchState, training: Training) -> None:
        super()._describe_search(state, training)
        alpha = np.zeros((len(state.residuals), training.n_given))
        alpha[:, training.rows] = np.abs(state.residuals)
        self.alpha_ = alpha[0] if len(alpha) == 1 else alpha


class ForwardSVMSelector(BaseSVMSelector, FixedSizeSelector):
    """Choose the few columns that matter to an SVM, and classify with them.

    An SVM on a few columns gives each sample a weight α. One pass over the matrix then ranks
    every column by its α-weighted correlation with the labels. The passes run on local threads,
    or on the current `distributed.Client`, with the same result.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        How many columns to choose, or what fraction. By default 10, or any number
        with `threshold`.
    strategy : {"swap", "rerank", "shrink"}, default="swap"
        "swap" adds and exchanges columns by how much they lower the SVM's objective. The others
        are the claims of US 8,756,174 as written, and are less accurate.
    threshold : float, optional
        Choose only columns whose quality is above this. Quality is a squared correlation, so its
        scale depends neither on the number of samples nor on `C`.
    C : float or "auto", default="auto"
        The cost of margin errors, on standardised columns. "auto" selects at 0.003, or at less
        if the signal is weak, and fits the final classifier at 0.1. With the RBF kernel
        it is 0.2 and 3.
    kernel : {"linear", "rbf"}, default="linear"
        "rbf" also finds columns whose effect is curved or depends on others, but is much slower.
    max_iter : int, default=20
        The most rounds to run. The last one completes the selection.
    class_weight : dict, "balanced" or None, default="balanced"
        By default each class has the same total weight, so that a rare one is not ignored.
    probability : bool, default=False
        Whether to offer `predict_proba`. Five folds then repeat the selection, on the same passes,
        so that the probabilities are calibrated on rows that it did not see.
    max_samples : int or None, default=30_000
        With three or more classes and no sample weights, learn from about so many samples: all of
        each small class, and a random part of each large one. If the classes then prove hard to
        tell apart, the fit is repeated on more. None uses all.
    forced : positions, names or mask, optional
        Columns that are always in the model, such as age or batch. The picks come on top of them,
        and must add information beyond them. Over 20, or over a quarter as many as the samples,
        count as a panel and get a ridge, unless they were joined to X by `hstack`. With two
        classes, those that stand out stay free, and all do if each class has 20 samples for each.
    feature_groups : dict of name to columns, or one label per column, optional
        Columns that enter and leave together. `n_features_to_select` then counts groups.
    counts : bool or "auto", default="auto"
        Whether X holds sequencing counts, which are normalised for depth in `fit` and `predict`.
        "auto" goes by the format that X came from, and warns of a bare table that seems to.
    solver : {"auto", "swap", "descent"}, default="auto"
        "swap" chooses best among few picks, but its cost grows with their cube. "descent" serves
        hundreds to tens of thousands, and with C="auto" it shrinks the weak ones. "auto" takes it
        above 200 picks, or 500 with three or more classes, unless there is a `threshold`. It
        cannot be combined with `feature_groups`, another `strategy` or the RBF kernel.
    random_state : int, RandomState or None, default=0
        Draws the columns that "rerank" and "shrink" start from, the rows that "rbf" samples, and
        the folds of `probability`.
    checkpoint_dir : path, optional
        A folder in which to save each round, and from which to resume.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    selected_ : ndarray of shape (n_selected,)
        The forced columns, and then the picks, most important first.
    coef_ : ndarray of shape (1 or n_classes, n_features_in_)
        Weights in the data's own units, with zero for a column that was not chosen.
    intercept_ : ndarray of shape (1 or n_classes,)
    scale_ : ndarray of shape (n_selected,)
        The standard deviations of the columns that `transform` returns.
    weights_ : ndarray of shape (n_selected,)
        Weights per standard deviation, in the order of `selected_`. With more than two classes,
        the largest that any class gives.
    alpha_ : ndarray of shape (n_samples,) or (n_classes, n_samples)
        The sample weights α of the last ranking.
    feature_quality_ : ndarray of shape (n_features_in_,)
        That ranking: (Σ αᵢ yᵢ zᵢⱼ / Σ αᵢ)². It measures what a column would add, so it is small
        for one that the SVM had already.
    subset_sizes_ : ndarray of shape (n_iter_ + 1,)
        The number of columns in the SVM at the start and after each round.
    sampled_rows_ : ndarray or None
        The rows that the fit learnt from, if `max_samples` left any out.
    n_passes_, n_iter_ : int
        The passes over the matrix, and the rounds.
    normalization_, panel_model_ : None unless counts were normalised
        How that was done, and the model that predicts from the selected genes alone.
    classes_, n_features_in_, feature_names_in_ : as in scikit-learn

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 5000))
    >>> y = 2 * X[:, 7] - X[:, 4000] > 0
    >>> ForwardSVMSelector(n_features_to_select=2).fit(X, y).selected_
    array([   7, 4000])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **FixedSizeSelector._parameter_constraints,
        **_CONSTRAINTS,
    }

    def __init__(
        self,
        n_features_to_select: int | float | None = None,
        *,
        strategy: str = "swap",
        threshold: float | None = None,
        C: float | str = "auto",
        kernel: str = "linear",
        max_iter: int = 20,
        class_weight: Any = "balanced",
        probability: bool = False,
        max_samples: int | None = 30_000,
        forced: Any = None,
        feature_groups: Any = None,
        counts: bool | str = "auto",
        solver: str = "auto",
        random_state: Any = 0,
        checkpoint_dir: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.strategy = strategy
        self.threshold = threshold
        self.C = C
        self.kernel = kernel
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.max_samples = max_samples
        self.probability = probability
        self.forced = forced
        self.feature_groups = feature_groups
        self.counts = counts
        self.solver = solver
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose

    @recorded("select")
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the columns, and train the classifier on them.

        Parameters
        ----------
        X : FeatureMatrix, or NumPy, SciPy sparse, pandas, Dask or zarr array
        y : array-like of shape (n_samples,), by default a FeatureMatrix's own labels
        sample_weight : array-like of shape (n_samples,), optional
        groups : array-like of shape (n_samples,), optional
            Samples with the same value, such as one patient's, stay together in the folds that
            calibrate probabilities.
        """
        for training in self._attempts(self._start_fit(X, y, sample_weight, groups)):
            self._fit(training, groups)
        return self


class ForwardSVMSelectorCV(BaseSVMSelector, CrossValidatedSelector):
    """`ForwardSVMSelector` with the number of features chosen by cross-validation.

    Each fold selects from its own training rows, with its own means and deviations, so the scores
    are honest. The folds and the final fit share every pass over the matrix.

    Parameters
    ----------
    max_features : int or None, default=50
        The most features to consider. Smaller models take the most important of those, or are
        steps of the descent. None is 50 too, but goes on by descent while larger models score
        better. That is the default of the other models.
    cv : int, scikit-learn splitter, or iterable of (train, test), default=5
        A number means shuffled, stratified folds, which keep each of `groups` on one side.
    scoring : str or callable, optional
        Any scikit-learn scorer. By default, balanced accuracy.
    strategy, threshold, C, kernel, max_iter, class_weight, max_samples, forced, feature_groups,
    counts, solver, random_state, checkpoint_dir, verbose : as in `ForwardSVMSelector`
    probability : bool, default=False
        Whether to offer `predict_proba`, which the same folds calibrate.

    Attributes
    ----------
    n_features_ : int
        The fewest features whose mean score is within one standard error of the best, or a
        quarter of one for the other models. It counts as `max_features` does: forced features are
        extra, and a group is one. It is 0 if the forced features do as well alone.
    cv_score_ : float
        The score to report: the mean of `cv_scores_`.
    panel_score_ : float
        For counts, the same score where only the selected genes are measured.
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
        *BaseSVMSelector._saved_attributes,
        *CV_ATTRIBUTES,
    )
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CrossValidatedSelector._parameter_constraints,
        **_CONSTRAINTS,
    }

    def __init__(
        self,
        max_features: int | None = 50,
        *,
        cv: Any = 5,
        scoring: str | Callable[..., float] | None = None,
        strategy: str = "swap",
        threshold: float | None = None,
        C: float | str = "auto",
        kernel: str = "linear",
        max_iter: int = 20,
        class_weight: Any = "balanced",
        probability: bool = False,
        max_samples: int | None = 30_000,
        forced: Any = None,
        feature_groups: Any = None,
        counts: bool | str = "auto",
        solver: str = "auto",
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
        self.max_samples = max_samples
        self.probability = probability
        self.forced = forced
        self.feature_groups = feature_groups
        self.counts = counts
        self.solver = solver
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose

    @recorded("cross-validate")
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select within each fold, choose the number of features, and train on all rows.

        Parameters
        ----------
        X, y, sample_weight : as in `ForwardSVMSelector.fit`
        groups : array-like of shape (n_samples,), optional
            Samples with the same value, such as one patient's, never lie on both sides of a split.
        """
        for training in self._attempts(self._start_fit(X, y, sample_weight, groups)):
            self._fit(training, groups)
        return self
