"""`ForwardSVMSelector`."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar, Self

from distsel._base import draw_seed, recorded
from distsel._base._sklearn import Interval, RealNotInt
from distsel.engine import Job, single_threaded_blas
from distsel.svm._base import BaseSVMClassifier

_DEFAULT_COUNT = 10


class ForwardSVMSelector(BaseSVMClassifier):
    """Choose the few columns that matter to an SVM, and classify with them.

    An SVM on a few columns gives each sample a weight α. One pass over the matrix then prices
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
        The cost of margin errors, on standardised columns. "auto" selects at 0.003, which keeps
        the search from chasing noise, and fits the final classifier at 0.1. With the RBF kernel
        it is 0.2 and 3.
    kernel : {"linear", "rbf"}, default="linear"
        "rbf" also finds columns whose effect is curved or depends on others, but is much slower.
    max_iter : int, default=20
        The most rounds to run. The last one completes the selection.
    class_weight : dict, "balanced" or None, default="balanced"
    forced : positions, names or mask, optional
        Columns that are always in the model, unpenalised, such as age or batch. The picks come on
        top of them, and must add information beyond them.
    feature_groups : dict of name to columns, or one label per column, optional
        Columns that enter and leave together. `n_features_to_select` then counts groups.
    random_state : int, RandomState or None, default=0
        Draws the columns that "rerank" and "shrink" start from, and the rows that "rbf" samples.
    checkpoint_dir : path, optional
        A folder in which to save each round, and from which to resume.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    selected_ : ndarray of shape (n_selected,)
        The forced columns, and then the picks, most important first.
    coef_ : ndarray of shape (1 or n_classes, n_selected)
        Weights, in the data's own units, on the columns that `transform` returns.
    intercept_ : ndarray of shape (1 or n_classes,)
    scale_ : ndarray of shape (n_selected,)
        Those columns' standard deviations.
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
    n_passes_, n_iter_ : int
        The passes over the matrix, and the rounds.
    classes_, n_features_in_, feature_names_in_ : as in scikit-learn.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 5000))
    >>> y = 2 * X[:, 7] - X[:, 4000] > 0
    >>> ForwardSVMSelector(n_features_to_select=2).fit(X, y).selected_
    array([   7, 4000])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVMClassifier._parameter_constraints,
        "n_features_to_select": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
            None,
        ],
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
        forced: Any = None,
        feature_groups: Any = None,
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
        self.forced = forced
        self.feature_groups = feature_groups
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose

    @recorded("select")
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Choose the columns, and train the classifier on them.

        Parameters
        ----------
        X : FeatureMatrix, or NumPy, SciPy sparse, pandas, Dask or zarr array
        y : array-like of shape (n_samples,), by default a FeatureMatrix's own labels
        sample_weight : array-like of shape (n_samples,), optional
        """
        training = self._start_fit(X, y, sample_weight)
        problem, count, seed = self._problem(training), self._count(), draw_seed(self.random_state)
        searches = self._searches(training, [problem], count, seed)
        with Job("select", verbose=bool(self.verbose)) as job, single_threaded_blas():
            scanner = self._scanner(job, training, searches[0], [training.weights])
            state = self._run(job, training, scanner, searches)
            picks = state.selections[0].chosen
            self._keep(picks, problem, scanner, seed)
        self._describe_search(state, training)
        self._warn_if_short(picks, 1 if self.n_features_to_select is None else count)
        return self

    def _count(self) -> int:
        count = self.n_features_to_select
        if count is None:
            return _DEFAULT_COUNT if self.threshold is None else self.n_features_in_
        return int(count if isinstance(count, Integral) else max(count * self.n_features_in_, 1))
