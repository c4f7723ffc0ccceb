"""Fit a new cohort to a model: features that it lacks, and values on another scale."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from distsel import engine
from distsel._base import ModelInputs, ScaleWarning, find_quartiles, find_score_range
from distsel._base.counts import NormalizedMatrix
from distsel.data import ArraySource, Block, FeatureMatrix, InMemory, Joined, as_matrix
from distsel.engine import fetch_columns
from distsel.identity import FeatureMatch
from distsel.model_files import used_columns

# Columns up to this size are read once and kept, where they are needed several times.
_MOST_CELLS_TO_HOLD = 50_000_000
_FEWEST_TO_STANDARDIZE = 10


def model_columns(model: Any) -> np.ndarray:
    """The columns of the training data that a model reads."""
    columns = used_columns(model)
    return np.arange(model.n_features_in_) if columns is None else columns


def match_cohort(model: Any, matrix: FeatureMatrix, *, partly: bool = False) -> FeatureMatch:
    """Where each of the `model_columns` is in a cohort, which may lack some only if `partly`."""
    inputs, columns = ModelInputs(model), model_columns(model)
    match = inputs.match(matrix, matrix, columns)
    if not partly:
        inputs.require(columns, match.columns)
    return match


def share_of_model(model: Any, columns: np.ndarray) -> float:
    """How much of a model rests on these columns of its training data."""
    return ModelInputs(model).share_of(columns, model_columns(model))


def fill_absent(model: Any, X: Any) -> FeatureMatrix:
    """The features of `X` that a model uses, with missing cells for those that `X` lacks.

    A linear model takes the training mean for a missing cell. Its predictions are then weaker
    than the model's own, and their accuracy must be measured anew.
    """
    columns = model_columns(model)
    model, X = ModelInputs(model).for_cohort(X, needed=columns[:0])
    inputs, matrix = ModelInputs(model), as_matrix(X)
    is_present = inputs.match(X, matrix, columns).columns >= 0
    if not hasattr(model, "feature_names_in_"):
        # Without names nothing can be filled in, so the columns are only checked.
        inputs.find(X, columns)
        return matrix
    # With nothing left of the model, this raises the error that names the features.
    matrix, found = inputs.find(X, columns[is_present] if is_present.any() else columns)
    source = matrix.source.subset(columns=found)
    if len(matrix) * len(found) <= _MOST_CELLS_TO_HOLD:
        source = InMemory(source, fetch_columns(matrix.source, found))
    if not is_present.all():
        blank = np.broadcast_to(np.float32(np.nan), (len(matrix), len(columns) - len(found)))
        source = Joined([source, ArraySource(blank)])
    return _named(model, np.append(columns[is_present], columns[~is_present]), source, matrix)


def standardize_cohort(model: Any, X: Any, keep: Collection[str] = ()) -> FeatureMatrix:
    """The features of `X` that a model uses, each with the training data's mean and deviation.

    This is right only if the cohort has about the same mix of outcomes as the training data.
    The features named in `keep`, such as covariates, change only if they are on another scale.
    """
    model, X = ModelInputs(model).for_cohort(X)
    inputs, columns = ModelInputs(model), model_columns(model)
    if (training := inputs.training_scale()) is None:
        raise ValueError("The model does not record the scale of its training data.")
    matrix, found = inputs.find(X, columns)
    if len(matrix) < _FEWEST_TO_STANDARDIZE:
        raise ValueError(f"A cohort needs {_FEWEST_TO_STANDARDIZE} samples to be standardised.")
    block = fetch_block(matrix, found)
    values, own = block.to_float(), block.summarize()[0]
    z = (values - own.mean) / np.where(own.std > 0, own.std, np.inf)
    moved = training.mean + training.scale * z
    if not hasattr(model, "feature_names_in_"):
        return only_columns(matrix, found, moved)
    is_kept = np.isin(model.feature_names_in_[columns], list(keep)) & ~training.strays(values)
    return _named(model, columns, ArraySource(np.where(is_kept, values, moved)), matrix)


def doubt_about_scale(model: Any, X: Any) -> str | None:
    """Why `X` seems to be on another scale than the training data, if it does."""
    model, X = ModelInputs(model).for_cohort(X)
    inputs, columns = ModelInputs(model), model_columns(model)
    if (training := inputs.training_scale()) is None:
        return None
    scores = None
    if training.score_range is not None:
        with warnings.catch_warnings(action="ignore", category=ScaleWarning):
            scores = getattr(model, "decision_function", model.predict)(X)
    matrix, found = inputs.find(X, columns)
    return inputs.doubt_about_scale(fetch_block(matrix, found), columns, scores)


def record_scale(model: Any, matrix: FeatureMatrix) -> None:
    """Give a fitted model the scale of its training data, unless that takes a long pass."""
    columns = model_columns(model)
    if 0 < len(matrix) * len(columns) <= _MOST_CELLS_TO_HOLD:
        _, matrix = ModelInputs(model).for_cohort(matrix)
        block = fetch_block(matrix, columns)
        statistics, _ = block.summarize()
        model.training_moments_ = statistics.mean, statistics.std
        model.training_quartiles_ = find_quartiles(block.to_float, *block.shape)
        model.score_range_ = find_score_range(model.decision_function(matrix))


def fetch_block(matrix: FeatureMatrix, columns: np.ndarray) -> Block:
    return engine.fetch_block(matrix.source, columns)


def only_columns(matrix: FeatureMatrix, columns: np.ndarray, values: np.ndarray) -> FeatureMatrix:
    """A matrix like this one, with these values in these columns, and zeros in all others."""
    cells = sparse.coo_array(values)
    wide = sparse.csc_array((cells.data, (cells.row, columns[cells.col])), shape=matrix.shape)
    emptied = copy(matrix)
    emptied.source = as_matrix(wide).source
    return emptied


def _named(model: Any, columns: np.ndarray, source: Any, matrix: FeatureMatrix) -> FeatureMatrix:
    """The samples of `matrix`, with a source that holds these columns of the training data."""
    variants = getattr(model, "variants_in_", None)
    named = FeatureMatrix(
        source,
        feature_names=model.feature_names_in_[columns],
        variants=None if variants is None else variants[columns],
        sample_ids=matrix.sample_ids,
        labels=matrix.labels,
    )
    is_normalized = model.normalization_ is not None
    return NormalizedMatrix.like(named, model.normalization_) if is_normalized else named
