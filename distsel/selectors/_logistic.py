"""`ForwardLogisticSelector` and `ForwardLogisticSelectorCV`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from distsel._base import recorded
from distsel.selection._family import Family, LogisticFamily
from distsel.selection._problem import Problem
from distsel.selection._search import Goal, Search
from distsel.selection.losses import Logistic, log_probabilities
from distsel.selectors._classifying import (
    CLASS_CONSTRAINTS,
    THINNING_CONSTRAINTS,
    ClassifyingSelector,
)
from distsel.selectors._ridged import (
    CrossValidatedRidged,
    FixedSizeRidged,
    RidgedSelector,
    read_ridge,
)
from distsel.svm._balanced import BalancedSearch, has_rare_classes


class BaseLogisticSelector(ClassifyingSelector, RidgedSelector):
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each sample's probability of each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of `predict_proba`."""
        return log_probabilities(self._scores(X).T).T

    def _family(self) -> Family:
        return LogisticFamily(Logistic, *read_ridge(self.ridge), self.class_weight)

    def _search(self, problem: Problem, goal: Goal, scaling: int, seed: int) -> Search:
        is_usual = self.ridge == "auto" and self.class_weight in (None, "balanced")
        is_plain = self.threshold is None and self._groups is None
        # The hinge overlooks rare variants.
        has_variants = hasattr(self, "variants_in_")
        if is_usual and is_plain and not has_variants and has_rare_classes(problem):
            return BalancedSearch(problem, goal, scaling)
        return super()._search(problem, goal, scaling, seed)


class ForwardLogisticSelector(BaseLogisticSelector, FixedSizeRidged):
    """Choose the few columns that predict a class, and give probabilities from them.

    Two classes get a logistic regression, and more a softmax. `predict` is the likeliest class.
    Among five or more classes of very unequal sizes, `ridge="auto"` takes the columns that
    `ForwardSVMSelector` would choose, so that the small classes get their share of them.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        How many columns to choose, or what fraction. By default 10, or any number
        with `threshold`.
    ridge : float or "auto", default="auto"
        The penalty on the picks' weights per standard deviation: 1 / C in scikit-learn's
        `LogisticRegression`. "auto" chooses it from the data, and then scales the weights so that
        the probabilities hold on new samples. A number gives the plain penalised fit, and 0 the
        maximum of the likelihood.
    class_weight : dict, "balanced" or None, default=None
        As in scikit-learn, the probabilities then refer to the weighted classes.
    random_state : int, RandomState or None, default=0
        Draws the folds that calibrate the probabilities.
    threshold, max_iter, max_samples, forced, feature_groups, counts, solver, checkpoint_dir,
    verbose :
        As in `ForwardSVMSelector`.

    Attributes
    ----------
    selected_ : ndarray of shape (n_selected,)
        The forced columns, and then the picks, most important first.
    coef_ : ndarray of shape (1 or n_classes, n_features_in_)
        Log odds per unit of each column, with zero for a column that was not chosen.
    intercept_ : ndarray of shape (1 or n_classes,)
    ridge_ : float
        The ridge that was used.
    weights_, scale_, feature_quality_, subset_sizes_, n_passes_, n_iter_, classes_ :
        As in `ForwardSVMSelector`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 5000))
    >>> y = 2 * X[:, 7] - X[:, 4000] + rng.logistic(size=400) > 0
    >>> model = ForwardLogisticSelector(2).fit(X, y)
    >>> model.selected_, model.predict_proba(X).mean(axis=0).round(1)
    (array([   7, 4000]), array([0.5, 0.5]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **FixedSizeRidged._parameter_constraints,
        **CLASS_CONSTRAINTS,
        **THINNING_CONSTRAINTS,
    }

    def __init__(
        self,
        n_features_to_select: int | float | None = None,
        *,
        ridge: float | str = "auto",
        threshold: float | None = None,
        max_iter: int = 20,
        class_weight: Any = None,
        max_samples: int | None = 30_000,
        forced: Any = None,
        feature_groups: Any = None,
        counts: bool | str = "auto",
        solver: str = "auto",
        random_state: Any = 0,
        checkpoint_dir: Any = None,
        verbose: bool | int = False,
    ) -> None:
        super().__init__(
            n_features_to_select,
            ridge=ridge,
            threshold=threshold,
            max_iter=max_iter,
            forced=forced,
            feature_groups=feature_groups,
            counts=counts,
            solver=solver,
            random_state=random_state,
            checkpoint_dir=checkpoint_dir,
            verbose=verbose,
        )
        self.class_weight = class_weight
        self.max_samples = max_samples

    @recorded("select")
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the columns, and fit the model on them. See `ForwardSVMSelector.fit`."""
        for training in self._attempts(self._start_fit(X, y, sample_weight, groups)):
            self._fit(training, groups)
        return self


class ForwardLogisticSelectorCV(BaseLogisticSelector, CrossValidatedRidged):
    """`ForwardLogisticSelector` with the number of features chosen by cross-validation.

    Its parameters and attributes are those of `ForwardSVMSelectorCV`, with the `ridge` and
    `class_weight` of `ForwardLogisticSelector`. The default score is the negative log loss. The
    same folds calibrate the probabilities.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 2000))
    >>> y = 2 * X[:, 7] - X[:, 900] + rng.logistic(size=400) > 0
    >>> ForwardLogisticSelectorCV(max_features=10).fit(X, y).selected_
    array([  7, 900])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CrossValidatedRidged._parameter_constraints,
        **CLASS_CONSTRAINTS,
        **THINNING_CONSTRAINTS,
    }

    def __init__(
        self,
        max_features: int | None = None,
        *,
        cv: Any = 5,
        scoring: str | Callable[..., float] | None = None,
        ridge: float | str = "auto",
        threshold: float | None = None,
        max_iter: int = 20,
        class_weight: Any = None,
        max_samples: int | None = 30_000,
        forced: Any = None,
        feature_groups: Any = None,
        counts: bool | str = "auto",
        solver: str = "auto",
        random_state: Any = 0,
        checkpoint_dir: Any = None,
        verbose: bool | int = False,
    ) -> None:
        super().__init__(
            max_features,
            cv=cv,
            scoring=scoring,
            ridge=ridge,
            threshold=threshold,
            max_iter=max_iter,
            forced=forced,
            feature_groups=feature_groups,
            counts=counts,
            solver=solver,
            random_state=random_state,
            checkpoint_dir=checkpoint_dir,
            verbose=verbose,
        )
        self.class_weight = class_weight
        self.max_samples = max_samples

    @recorded("cross-validate")
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select in each fold, choose a size, and fit all rows. See `ForwardSVMSelectorCV.fit`."""
        for training in self._attempts(self._start_fit(X, y, sample_weight, groups)):
            self._fit(training, groups)
        return self
