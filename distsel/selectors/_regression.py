"""`ForwardRegressionSelector` and `ForwardRegressionSelectorCV`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from distsel._base import MatrixRegressorMixin, Numbers, Training, check_sample_orders, recorded
from distsel._base._training import read_sample_weights
from distsel.data import as_matrix, check_label_count
from distsel.selection._family import Family
from distsel.selection._settings import SETTINGS
from distsel.selection._weights import as_counts
from distsel.selection.losses import REGRESSION_LOSSES, RegressionLoss
from distsel.selectors._ridged import (
    CrossValidatedRidged,
    FixedSizeRidged,
    OneOutput,
    RidgedSelector,
    read_ridge,
)


class BaseRegressionSelector(MatrixRegressorMixin, OneOutput, RidgedSelector):
    # Also the loss of a pickle that has none.
    loss: str = "squared_error"

    def predict(self, X: Any) -> np.ndarray:
        """A number for each sample. Only the chosen columns of `X` are read."""
        return self._outcome_type(None).expected(self._scores(X)[:, 0])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the deviance that is explained. For the squared error, that is R²."""
        if (kind := self._outcome_type(y)) is Numbers:
            # scikit-learn's R² has a value for a constant y too.
            return super().score(X, y, sample_weight)
        check_sample_orders(X, y=y, sample_weight=sample_weight)
        predictions, y = self.predict(X), kind.as_array(y)
        check_label_count(y, as_matrix(X).shape)
        weights = read_sample_weights(sample_weight, len(y))
        weights = np.ones(len(y)) if weights is None else weights
        rows = np.flatnonzero(weights)
        return kind.read_values(y, rows).judge(predictions[rows], weights[rows])

    @property
    def _calibrates(self) -> bool:
        return False

    def _loss_type(self) -> type[RegressionLoss]:
        # Checked here and not only in `fit`, since a model file may name a later release's loss.
        if self.loss not in REGRESSION_LOSSES:
            names = ", ".join(map(repr, REGRESSION_LOSSES))
            raise ValueError(f"loss must be one of {names} in this release, not {self.loss!r}.")
        return REGRESSION_LOSSES[self.loss]

    def _outcome_type(self, y: Any) -> type[Numbers]:
        return self._loss_type().outcome_type

    def _family(self) -> Family:
        return Family(self._loss_type(), *read_ridge(self.ridge))


class ForwardRegressionSelector(BaseRegressionSelector, FixedSizeRidged):
    """Choose the few columns that predict a number, by least squares or Poisson regression.

    The residuals of a model on a few columns rank every column in one pass over the matrix. The
    passes run on local threads, or on the current `distributed.Client`, with the same result.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        How many columns to choose, or what fraction. By default 10, or any number
        with `threshold`.
    loss : {"squared_error", "poisson"}, default="squared_error"
        "poisson" is for a `y` of counts or rates. `predict` then gives expected counts, `coef_`
        log rate ratios, and `score` the share of the deviance that is explained.
    ridge : float or "auto", default="auto"
        The penalty on the picks' weights per standard deviation, as `alpha` is in scikit-learn's
        `Ridge`. "auto" takes more of it the fewer and noisier the samples are, and 0 takes none.
    threshold, max_iter, forced, feature_groups, counts, solver, random_state, checkpoint_dir,
    verbose :
        As in `ForwardSVMSelector`.

    Attributes
    ----------
    selected_ : ndarray of shape (n_selected,)
        The forced columns, and then the picks, most important first.
    coef_ : ndarray of shape (n_features_in_,)
        Weights in the data's own units, with zero for a column that was not chosen.
    intercept_ : float
    ridge_ : float
        The ridge that was used.
    weights_, scale_, feature_quality_, subset_sizes_, n_passes_, n_iter_ :
        As in `ForwardSVMSelector`.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 5000))
    >>> model = ForwardRegressionSelector(2, ridge=0).fit(X, 2 * X[:, 7] - X[:, 4000])
    >>> model.selected_, model.coef_[model.selected_]
    (array([   7, 4000]), array([ 2., -1.]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **FixedSizeRidged._parameter_constraints,
        "loss": [str],
    }

    def __init__(
        self,
        n_features_to_select: int | float | None = None,
        *,
        loss: str = "squared_error",
        ridge: float | str = "auto",
        threshold: float | None = None,
        max_iter: int = 20,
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
        self.loss = loss

    @recorded("select")
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the columns, and fit the model on them. See `ForwardSVMSelector.fit`."""
        self._fit(self._start_fit(X, y, sample_weight, groups), groups)
        return self


class ForwardRegressionSelectorCV(BaseRegressionSelector, CrossValidatedRidged):
    """`ForwardRegressionSelector` with the number of features chosen by cross-validation.

    Its parameters and attributes are those of `ForwardSVMSelectorCV`, with the `loss` and `ridge`
    of `ForwardRegressionSelector`. The default score is R², or for counts the deviance explained.
    By default the data decides how many features are considered, up to a fifth of the samples, or
    50 if that is more.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2000))
    >>> y = 2 * X[:, 7] - X[:, 900] + rng.normal(size=300)
    >>> ForwardRegressionSelectorCV(max_features=10).fit(X, y).selected_
    array([  7, 900])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CrossValidatedRidged._parameter_constraints,
        "loss": [str],
    }

    def __init__(
        self,
        max_features: int | None = None,
        *,
        cv: Any = 5,
        scoring: str | Callable[..., float] | None = None,
        loss: str = "squared_error",
        ridge: float | str = "auto",
        threshold: float | None = None,
        max_iter: int = 20,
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
        self.loss = loss

    @recorded("cross-validate")
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select in each fold, choose a size, and fit all rows. See `ForwardSVMSelectorCV.fit`."""
        self._fit(self._start_fit(X, y, sample_weight, groups), groups)
        return self

    def _usual_max_features(self, training: Training) -> int:
        affordable = int(as_counts(training.weigh()).sum()) // SETTINGS.samples_for_a_feature
        return min(max(affordable, SETTINGS.max_features), SETTINGS.max_regression_features)
