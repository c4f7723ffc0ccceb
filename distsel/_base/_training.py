"""The rows, outcome and weights of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from distsel._base.outcomes import Outcome
from distsel.data import ColumnSource, FeatureMatrix, as_vector, check_label_count

_Outcome = TypeVar("_Outcome", bound=Outcome)


@dataclass(frozen=True)
class Training(Generic[_Outcome]):
    """The rows that a fit learns from: all but those of weight zero.

    Attributes
    ----------
    matrix : those rows, still lazy.
    rows : their positions among the `n_given` rows that the user gave.
    weights : the rows' sample weights, all positive, or None if all are one.
    y : the outcome as the user gave it, for all rows.
    is_thinned : whether the rows are only a sample of those that could be used.
    """

    matrix: FeatureMatrix
    rows: np.ndarray
    n_given: int
    outcome: _Outcome
    weights: np.ndarray | None
    y: Any = None
    is_thinned: bool = False

    @property
    def source(self) -> ColumnSource:
        return self.matrix.source

    @property
    def size_factors(self) -> np.ndarray | None:
        """Each row's relative depth, if the matrix holds normalised counts."""
        return getattr(self.matrix, "size_factors", None)

    def weigh(self) -> np.ndarray:
        """Each row's sample weight."""
        return np.ones(len(self.rows)) if self.weights is None else self.weights

    def encode(self, values: Any, name: str, each: str) -> tuple[np.ndarray, np.ndarray]:
        """A code from 0 for each training row's entry of `values`, and what each code stands for.

        In messages, `name` is the argument, such as "groups", and `each` is one entry of it.
        """
        import pandas as pd

        values = as_vector(values)
        if values.shape != (self.n_given,):
            raise ValueError(f"{name} has shape {values.shape}, not ({self.n_given},).")
        codes, distinct = pd.factorize(values[self.rows])
        if (codes < 0).any():
            raise ValueError(f"The {each} of row {self.rows[codes.argmin()]} is missing.")
        return codes, distinct


def read_training(
    matrix: FeatureMatrix, y: Any, sample_weight: Any, kind: type[_Outcome]
) -> Training[_Outcome]:
    y = kind.as_array(y)
    check_label_count(y, matrix.shape)
    weights = read_sample_weights(sample_weight, len(y))
    rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    if weights is not None and len(rows) < len(y):
        matrix, weights = matrix[rows], weights[rows]
    if weights is not None and (weights == 1).all():
        weights = None
    return Training(matrix, rows, len(y), kind.read(y, rows), weights, y)


def read_sample_weights(sample_weight: Any, n_samples: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = as_vector(sample_weight).astype(np.float64)
    if weights.ndim == 0:
        weights = np.full(n_samples, weights)
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weights.shape}, not ({n_samples},).")
    if not (valid := np.isfinite(weights) & (weights >= 0)).all():
        row = valid.argmin()
        raise ValueError(f"sample_weight is {weights[row]} at row {row}: it must be 0 or more.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights
