"""The base of every estimator: what it accepts in `fit`, and how it finds its columns again."""

from __future__ import annotations

import warnings
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from distsel._base._recording import record_data
from distsel._base._scale import TrainingScale
from distsel._base._sklearn import check_parameters
from distsel._base._training import Training, read_training
from distsel._base.counts import Cohort, Normalization, NormalizedMatrix, prepare_counts
from distsel._base.outcomes import Classes, Outcome
from distsel._messages import some
from distsel.data import Block, FeatureMatrix, Flipped, as_matrix, is_instance, is_missing
from distsel.engine import fetch_block
from distsel.identity import FeatureMatch, align_features, check_sample_order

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
        matrix = _non_empty(X)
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
        self._frame_columns = _unnamed_frame_columns(X, matrix)

    def _forced_columns(self, training: Training) -> np.ndarray:
        return np.empty(0, np.intp)

    def _for_cohort(self, X: Any, needed: np.ndarray | None = None) -> tuple[Self, Any]:
        """The model that suits these samples, and their values as it reads them.

        That is this model and `X`, unless it was trained on counts. `needed` are the columns of
        the training data that `X` must have, if not just those that were selected.
        """
        if self.normalization_ is None:
            return self, X
        selected = getattr(self, "selected_", np.empty(0, np.intp))
        cohort = Cohort(self, X, _non_empty(X), selected)
        cohort.require(selected if needed is None else needed)
        return cohort.normalize()

    def _find_columns(
        self, X: Any, columns: np.ndarray, *, raw: bool = False
    ) -> tuple[FeatureMatrix, np.ndarray]:
        """`X` as a lazy matrix, and where these columns of the training data are in it.

        A matrix with names needs only those columns, in any order. Where it counts a variant's
        other allele, the matrix that is returned counts the model's. Sequencing counts are
        normalised as in training, unless they are wanted `raw`.
        """
        check_is_fitted(self)
        if not raw:
            _, X = self._for_cohort(X, columns)
        matrix = _non_empty(X)
        match = self._match_columns(X, matrix, columns)
        if (absent := match.columns < 0).any():
            raise self._absent_error(columns[absent], columns)
        for doubt in match.doubts():
            warnings.warn(doubt, stacklevel=3)
        if match.flipped.any():
            matrix = copy(matrix)
            matrix.source = Flipped(matrix.source, match.columns[match.flipped])
        return matrix, match.columns

    def _match_columns(self, X: Any, matrix: FeatureMatrix, columns: np.ndarray) -> FeatureMatch:
        """Match these columns of the training data by name, or by position without names."""
        names, given = getattr(self, "feature_names_in_", None), matrix.feature_names
        variants = getattr(self, "variants_in_", None)
        if names is None:
            names, given = getattr(self, "_frame_columns", None), _unnamed_frame_columns(X, matrix)
        if names is None or given is None:
            if matrix.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting"
                    f" {self.n_features_in_} features as input."
                )
            unchecked = matrix.variants is not None or variants is not None
            return FeatureMatch(columns, np.zeros(len(columns), dtype=bool), unchecked=unchecked)
        usual = columns if len(given) == len(names) else None
        variants = None if variants is None else variants[columns]
        return align_features(names[columns], variants, given, matrix.variants, usual)

    def _absent_error(self, absent: np.ndarray, columns: np.ndarray) -> ValueError:
        """The error for data that lacks some of these `columns` of the training data."""
        absent, has_names = np.unique(absent), hasattr(self, "feature_names_in_")
        names: Any = self.feature_names_in_ if has_names else self._frame_columns
        listed = some(names[absent], 10)
        message = f"X lacks {len(absent):,} of the feature names that the model uses: {listed}."
        if hasattr(self, "variants_in_") and any(self.variants_in_["effect_allele"][absent]):
            message += (
                " A variant must have the same position, or ID, and the same alleles, only once."
            )
        if has_names and not np.isin(columns, absent).all():
            message += (
                f" They are about {self._share_of(absent, columns):.0%} of the model. To do without"
                " them, and take their training means, use --fill-absent"
                " (distsel.report.fill_absent), or add them as columns of NaN."
            )
        return ValueError(message)

    def _share_of(self, some_columns: np.ndarray, columns: np.ndarray) -> float:
        """How much of the model rests on some of the `columns` that it reads."""
        return float(np.isin(columns, some_columns).mean())

    def _training_moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The training means and deviations of the columns that the model reads, if it has them."""
        return getattr(self, "training_moments_", None)

    def _training_scale(self) -> TrainingScale | None:
        if (moments := self._training_moments()) is None:
            return None
        extents = (getattr(self, name, None) for name in ("training_quartiles_", "score_range_"))
        return TrainingScale(*moments, *extents)

    def _doubt_about_scale(self, block: Block, columns: np.ndarray, scores: Any) -> str | None:
        """Why a block of all the `columns` that the model reads seems to be on another scale."""
        if (scale := self._training_scale()) is None:
            return None
        names = getattr(self, "feature_names_in_", None)
        return scale.doubt(block, scores, columns if names is None else names[columns])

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


def _non_empty(X: Any) -> FeatureMatrix:
    matrix = as_matrix(X)
    for length, what in zip(matrix.shape, ("sample", "feature"), strict=True):
        if length == 0:
            raise ValueError(
                f"Found array with 0 {what}(s) (shape={matrix.shape}) while a minimum of 1 is"
                " required."
            )
    return matrix


def _unnamed_frame_columns(X: Any, matrix: FeatureMatrix) -> np.ndarray | None:
    """A DataFrame's column labels where they are not text. They can be reordered all the same."""
    if (
        matrix.feature_names is None
        and is_instance(X, "pandas", "DataFrame")
        and X.columns.is_unique
    ):
        return X.columns.to_flat_index().to_numpy()
    return None
