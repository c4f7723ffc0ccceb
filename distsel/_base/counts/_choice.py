"""Decide which columns of a fit are normalised, and warn of counts that nobody has declared."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from distsel._base._training import Training
from distsel._base.counts._bare import covariates_among, depth_follows_outcome
from distsel._base.counts._normalization import NormalizedMatrix, normalize
from distsel.data import FeatureMatrix, declared_counts, joined_with


class CountsWarning(UserWarning):
    """A table seems to hold raw counts, whose depth alone would predict the outcome."""

    FINDING = (
        "The data seems to be raw counts, and the samples' totals follow the outcome, so sequencing"
        " depth alone could pass for a signal."
    )


def prepare_counts(training: Training, counts: bool | str | None, forced: np.ndarray) -> Training:
    """The training data, normalised if it holds counts.

    `counts` is the estimator's parameter, or None if it has none.
    """
    matrix = training.matrix
    is_declared = isinstance(counts, bool | np.bool_)
    if isinstance(matrix, NormalizedMatrix) or (is_declared and not counts):
        return training
    if matrix.counts is not None and matrix.counts.any():
        is_count = matrix.counts
    elif is_declared:
        is_count = _without_covariates(matrix, forced)
    else:
        if matrix.counts is None and depth_follows_outcome(matrix, training.outcome, forced):
            say = "counts={}" if counts else "open_matrix(X, counts={})"
            message = (
                f"{CountsWarning.FINDING} Say {say.format(True)} to normalise them, once any"
                f" estimates are rounded, or {say.format(False)} to take the values as they are."
            )
            warnings.warn(message, CountsWarning, stacklevel=5)
        return training
    return replace(training, matrix=normalize(matrix, is_count, training.weigh()))


def _without_covariates(matrix: FeatureMatrix, forced: np.ndarray) -> np.ndarray:
    """Where nothing is marked, a forced column is a gene if it lies among genes and acts as one."""
    is_count = declared_counts(matrix, forced if len(forced) < matrix.shape[1] else ())
    if len(doubtful := forced[joined_with(matrix, is_count)[forced]]):
        genes = np.flatnonzero(is_count)
        is_count[doubtful] = True
        is_count[covariates_among(matrix, doubtful, genes)] = False
    return is_count
