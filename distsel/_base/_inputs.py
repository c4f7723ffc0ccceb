"""Find a fitted model's columns in new data, and compare their values with those in training."""

from __future__ import annotations

import warnings
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from distsel._base._scale import TrainingScale
from distsel._base.counts import CountsCohort
from distsel._messages import some
from distsel.data import Block, FeatureMatrix, Flipped, as_matrix, is_instance
from distsel.identity import FeatureMatch, align_features


@dataclass(frozen=True)
class ModelInputs:
    """What a `MatrixEstimator` reads. All `columns` are positions in its training data."""

    model: Any

    def for_cohort(self, X: Any, needed: np.ndarray | None = None) -> tuple[Any, Any]:
        """The model that suits these samples, and their values as it reads them.

        That is this model and `X`, unless it was trained on counts. `needed` are the columns that
        `X` must have, if not just those that were selected.
        """
        if self.model.normalization_ is None:
            return self.model, X
        selected = getattr(self.model, "selected_", np.empty(0, np.intp))
        cohort = CountsCohort(self, X, non_empty_matrix(X), selected)
        cohort.require(selected if needed is None else needed)
        return cohort.normalize()

    def find(
        self, X: Any, columns: np.ndarray, *, raw: bool = False
    ) -> tuple[FeatureMatrix, np.ndarray]:
        """`X` as a lazy matrix, and where these columns are in it.

        A matrix with names needs only those columns, in any order. Where it counts a variant's
        other allele, the matrix that is returned counts the model's. Sequencing counts are
        normalised as in training, unless they are wanted `raw`.
        """
        check_is_fitted(self.model)
        if not raw:
            _, X = self.for_cohort(X, columns)
        matrix = non_empty_matrix(X)
        match = self.match(X, matrix, columns)
        self.require(columns, match.columns)
        for doubt in match.doubts():
            warnings.warn(doubt, stacklevel=4)
        if match.flipped.any():
            matrix = copy(matrix)
            matrix.source = Flipped(matrix.source, match.columns[match.flipped])
        return matrix, match.columns

    def read(self, X: Any, columns: np.ndarray) -> Block:
        """The values that `X` has for a few of the columns."""
        return self.model._read_columns(X, columns)

    def outcome_type(self, y: Any = None) -> type[Any]:
        """The subclass of `Outcome` that the model takes `y` for."""
        return self.model._outcome_type(y)

    def match(self, X: Any, matrix: FeatureMatrix, columns: np.ndarray) -> FeatureMatch:
        """Match these columns with those of `X`'s matrix: by name, or else by position."""
        model = self.model
        names, given = getattr(model, "feature_names_in_", None), matrix.feature_names
        variants = getattr(model, "variants_in_", None)
        if names is None:
            names, given = self.frame_columns, unnamed_frame_columns(X, matrix)
        if names is None or given is None:
            if matrix.shape[1] != model.n_features_in_:
                raise ValueError(
                    f"X has {matrix.shape[1]} features, but {type(model).__name__} is expecting"
                    f" {model.n_features_in_} features as input."
                )
            unchecked = matrix.variants is not None or variants is not None
            return FeatureMatch(columns, np.zeros(len(columns), dtype=bool), unchecked=unchecked)
        usual = columns if len(given) == len(names) else None
        variants = None if variants is None else variants[columns]
        return align_features(names[columns], variants, given, matrix.variants, usual)

    def require(self, columns: np.ndarray, found: np.ndarray) -> None:
        """Refuse data that lacks any of these columns, and so has −1 where they were `found`."""
        if (found >= 0).all():
            return
        model = self.model
        absent = np.unique(columns[found < 0])
        has_names = hasattr(model, "feature_names_in_")
        names: Any = model.feature_names_in_ if has_names else self.frame_columns
        listed = some(names[absent], 10)
        message = f"X lacks {len(absent):,} of the feature names that the model uses: {listed}."
        if hasattr(model, "variants_in_") and any(model.variants_in_["effect_allele"][absent]):
            message += (
                " A variant must have the same position, or ID, and the same alleles, only once."
            )
        if has_names and not np.isin(columns, absent).all():
            message += (
                f" They are about {self.share_of(absent, columns):.0%} of the model. To do without"
                " them, and take their training means, use --fill-absent"
                " (distsel.report.fill_absent), or add them as columns of NaN."
            )
        raise ValueError(message)

    @property
    def frame_columns(self) -> np.ndarray | None:
        """The `unnamed_frame_columns` of the training data."""
        return getattr(self.model, "_frame_columns", None)

    def share_of(self, some_columns: np.ndarray, columns: np.ndarray) -> float:
        """How much of the model rests on some of the `columns` that it reads."""
        return float(self.model._share_of(some_columns, columns))

    def training_scale(self) -> TrainingScale | None:
        moments = self.model._training_moments()
        if moments is None:
            return None
        mean, scale = moments
        quartiles = getattr(self.model, "training_quartiles_", None)
        return TrainingScale(mean, scale, quartiles, getattr(self.model, "score_range_", None))

    def doubt_about_scale(self, block: Block, columns: np.ndarray, scores: Any) -> str | None:
        """Why a block of all the `columns` that the model reads seems to be on another scale."""
        scale = self.training_scale()
        if scale is None:
            return None
        names = getattr(self.model, "feature_names_in_", None)
        return scale.doubt(block, scores, columns if names is None else names[columns])


def non_empty_matrix(X: Any) -> FeatureMatrix:
    matrix = as_matrix(X)
    for length, what in zip(matrix.shape, ("sample", "feature"), strict=True):
        if length == 0:
            raise ValueError(
                f"Found array with 0 {what}(s) (shape={matrix.shape}) while a minimum of 1 is"
                " required."
            )
    return matrix


def unnamed_frame_columns(X: Any, matrix: FeatureMatrix) -> np.ndarray | None:
    """A DataFrame's column labels where they are not text. They can be reordered all the same."""
    if (
        matrix.feature_names is None
        and is_instance(X, "pandas", "DataFrame")
        and X.columns.is_unique
    ):
        return X.columns.to_flat_index().to_numpy()
    return None
