"""Check and encode the labels and weights of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from distsel.data import ColumnSource, FeatureMatrix, as_vector, check_label_count


@dataclass(frozen=True)
class Training:
    """The rows that a fit learns from: all but those of weight zero.

    Attributes
    ----------
    matrix : those rows, still lazy.
    rows : their positions among the `n_given` rows that the user gave.
    codes : each row's class, as a position in `classes`.
    weights : the rows' sample weights, all positive, or None if all are one.
    labels : those of all the rows that the user gave.
    """

    matrix: FeatureMatrix
    rows: np.ndarray
    n_given: int
    classes: np.ndarray
    codes: np.ndarray
    weights: np.ndarray | None
    labels: Any = None

    @property
    def source(self) -> ColumnSource:
        return self.matrix.source

    def signs(self) -> np.ndarray:
        """±1, with a row for each class against the rest. Two classes need only the second's."""
        positives = np.arange(len(self.classes))[1 if len(self.classes) == 2 else 0 :]
        return np.where(self.codes == positives[:, None], 1.0, -1.0)

    def weigh(self, class_weight: Any = None) -> np.ndarray:
        """Each row's sample weight times the weight of its class, as scikit-learn defines it."""
        weights = np.ones(len(self.codes)) if self.weights is None else self.weights
        if class_weight is None:
            return weights
        if class_weight == "balanced":
            totals = np.bincount(self.codes, weights)
            return weights * (totals.mean() / totals)[self.codes]
        classes = self.classes.tolist()
        unknown = [label for label in class_weight if label not in classes]
        if unknown and not all(label in class_weight for label in classes):
            raise ValueError(f"class_weight names {unknown}, but the classes are {classes}.")
        factors = np.array([class_weight.get(label, 1.0) for label in classes], dtype=float)
        if not (np.isfinite(factors) & (factors > 0)).all():
            raise ValueError(f"class_weight must be positive, but is {class_weight}.")
        return weights * factors[self.codes]


def read_training(matrix: FeatureMatrix, y: Any, sample_weight: Any) -> Training:
    labels = as_vector(y)
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    check_label_count(labels, matrix.shape)
    weights = _sample_weights(sample_weight, len(labels))
    rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
    if weights is not None and len(rows) < len(labels):
        matrix, weights = matrix[rows], weights[rows]
    if weights is not None and (weights == 1).all():
        weights = None
    classes, codes = _encode(labels[rows], rows)
    return Training(matrix, rows, len(labels), classes, codes, weights, labels)


def _sample_weights(sample_weight: Any, n_samples: int) -> np.ndarray | None:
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


def _encode(labels: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if labels.dtype.kind in "fO":
        import pandas as pd

        if (absent := pd.isna(labels)).any():
            raise ValueError(
                f"Input y contains NaN: the label of row {rows[absent.argmax()]} is missing."
                " Leave such rows out, or give them a sample_weight of 0."
            )
    if labels.dtype == object and not all(isinstance(label, str) for label in labels):
        labels = (
            np.array(labels.tolist()) if not any(isinstance(v, str) for v in labels) else labels
        )
        if labels.dtype == object:
            raise ValueError("Unknown label type: y must be all text or all numbers.")
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if (
        labels.dtype.kind == "f"
        and not (whole := np.isfinite(labels) & (np.floor(labels) == labels)).all()
    ):
        raise ValueError(
            f"Unknown label type: continuous (row {rows[whole.argmin()]} has"
            f" {labels[whole.argmin()]}). distsel classifies, and does no regression."
        )
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}; a fit needs at least two."
        )
    return classes, codes
