"""The base of every estimator: what it accepts in `fit`, and what it notes about that."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from distsel._base._inputs import ModelInputs, non_empty_matrix, unnamed_frame_columns
from distsel._base._recording import record_data
from distsel._base._sklearn import check_parameters
from distsel._base._training import Training, read_training
from distsel._base.counts import Normalization, NormalizedMatrix, prepare_counts
from distsel._base.outcomes import Classes, Outcome
from distsel._messages import some
from distsel.data import Block, FeatureMatrix, is_missing
from distsel.engine import fetch_block
from distsel.identity import check_sample_order

_FEWEST_IN_A_CLASS = 3


class MatrixEstimator(BaseEstimator):
    """Takes any matrix without loading it, and matches columns by name after `fit`."""

    normalization_: Normalization | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags

    def _outcome_type(self, y: Any) -> type[Outcome]:
        return Classes

    def _start_fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Training:
        """Check parameters and inputs, and set `n_features_in_`, the names and any `classes_`."""
        check_parameters(self)
        matrix = non_empty_matrix(X)
        record_data(matrix.source)
        check_sample_orders(X, y=y, sample_weight=sample_weight, groups=groups)
        if y is None and (y := matrix.labels) is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        is_own = matrix.labels is not None and y is matrix.labels
        if is_own and sample_weight is None and (absent := is_missing(np.asarray(y))).any():
            message = f"{absent.sum():,} of the samples have no label, and are left out."
            warnings.warn(message, stacklevel=4)
            sample_weight = ~absent
        training = read_training(matrix, y, sample_weight, self._outcome_type(y))
        self._describe_inputs(X, matrix, training.outcome)
        counts = getattr(self, "counts", None)
        training = prepare_counts(training, counts, self._forced_columns(training))
        if isinstance(training.matrix, NormalizedMatrix) and training.size_factors is not None:
            self.normalization_ = training.matrix.normalization
        return training

    def _describe_inputs(self, X: Any, matrix: FeatureMatrix, outcome: Outcome) -> None:
        """Forget any earlier fit, and note this one's columns and classes."""
        for fitted in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, fitted)
        self.n_features_in_ = matrix.shape[1]
        if isinstance(outcome, Classes):
            self.classes_ = outcome.classes
            _warn_of_tiny_classes(outcome)
        if matrix.feature_names is not None:
            self.feature_names_in_ = matrix.feature_names
        if matrix.variants is not None:
            self.variants_in_ = matrix.variants
        self._frame_columns = unnamed_frame_columns(X, matrix)

    def _forced_columns(self, training: Training) -> np.ndarray:
        return np.empty(0, np.intp)

    def _share_of(self, some_columns: np.ndarray, columns: np.ndarray) -> float:
        """How much of the model rests on some of the `columns` that it reads."""
        return float(np.isin(columns, some_columns).mean())

    def _training_moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The training means and deviations of the columns that the model reads, if it has them."""
        return getattr(self, "training_moments_", None)

    def _for_cohort(self, X: Any) -> tuple[Self, Any]:
        return ModelInputs(self).for_cohort(X)

    def _find_columns(
        self, X: Any, columns: np.ndarray, *, raw: bool = False
    ) -> tuple[FeatureMatrix, np.ndarray]:
        return ModelInputs(self).find(X, columns, raw=raw)

    def _read_columns(self, X: Any, columns: np.ndarray) -> Block:
        """A few columns of the training data, read from `X`."""
        matrix, found = self._find_columns(X, columns)
        return fetch_block(matrix.source, found)


class MatrixClassifierMixin(ClassifierMixin):
    """scikit-learn's mixin, with a check: it would pair a Series with the rows whatever its IDs."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on these samples."""
        check_sample_orders(X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)


class MatrixRegressorMixin(RegressorMixin):
    """The same for numbers."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on these samples."""
        check_sample_orders(X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)


def check_sample_orders(X: Any, **columns: Any) -> None:
    for name, values in columns.items():
        check_sample_order(X, values, name)


def _warn_of_tiny_classes(outcome: Classes) -> None:
    """They are often misspelt labels, or a number such as age that was taken for classes."""
    tiny = outcome.classes[np.bincount(outcome.codes) < _FEWEST_IN_A_CLASS]
    if len(tiny) == 0:
        return
    message = f"These classes have under {_FEWEST_IN_A_CLASS} samples: {some(tiny)}."
    if tiny.dtype.kind in "iuf" and len(outcome.classes) > 2:
        message += (
            " If y is an amount, and not a class, use ForwardRegressionSelector (--model linear)."
        )
    warnings.warn(message, stacklevel=6)
