"""The labelled samples of an analysis, and the fits that are made on them."""

from __future__ import annotations

import warnings
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from distsel._base._training import read_training
from distsel._base.counts import prepare_counts
from distsel.data import Columns, FeatureMatrix, as_vector, is_missing, whole_if_possible
from distsel.engine import map_columns
from distsel.identity import check_sample_order
from distsel.report._cohort import fetch_block, only_columns
from distsel.selection._problem import Problem
from distsel.selectors._models import MODELS
from distsel.selectors._survival import with_strata

# A study is large beyond both of the first two, or both of the second two.
_MANY_PICKS, _MANY_PICKED_CELLS = 100, 200_000
_MANY_SAMPLES, _MANY_CELLS = 20_000, 500_000_000
# Or if it has this many scores, with one for each sample and class.
_MANY_SCORES = 200_000
_DETAILED_CELLS, _DETAILED_PICKS = 10_000_000, (20, 100)


@dataclass
class Study:
    """`groupings` has any groups and strata, and `options` the selectors' parameters."""

    matrix: FeatureMatrix
    model: str
    groupings: dict[str, np.ndarray]
    options: dict[str, Any]

    @classmethod
    def of(
        cls, matrix: Any, model: str, groupings: dict[str, Any], options: dict[str, Any]
    ) -> Study:
        """The study of the samples that have a label, with any counts normalised."""
        known = ~is_missing(matrix.labels)
        vectors = {}
        for role, values in groupings.items():
            if values is not None:
                check_sample_order(matrix, values, role)
                vector = as_vector(values)
                if len(vector) != len(matrix):
                    raise ValueError(
                        f"{role} has {len(vector):,} entries for {len(matrix):,} rows."
                    )
                vectors[role] = vector[known]
        if not known.all():
            message = f"{(~known).sum():,} of the samples have no label, and are left out."
            warnings.warn(message, stacklevel=3)
            matrix = matrix[known]
            matrix.labels = whole_if_possible(matrix.labels)
        study = cls(matrix, model, vectors, options)
        # All fits and effects share one pass for the totals, or one warning.
        outcome = MODELS[model].plain()._outcome_type(matrix.labels)
        training = read_training(matrix, matrix.labels, None, outcome)
        study.matrix = copy(
            prepare_counts(training, options.get("counts", "auto"), study.forced).matrix
        )
        study.matrix.counts = np.zeros(matrix.shape[1], bool)
        return study

    @property
    def labels(self) -> Any:
        return self.matrix.labels

    @property
    def data(self) -> tuple[FeatureMatrix, Any]:
        return self.matrix, self.labels

    @cached_property
    def forced(self) -> np.ndarray:
        forced = self.options.get("forced")
        return np.unique(self.matrix.column_positions([] if forced is None else forced))

    @cached_property
    def covariate_columns(self) -> Columns:
        return self.fetch(self.forced)

    @property
    def n_detailed(self) -> int:
        """How many picks of a large study get the checks that cost a fit, or a pass, each."""
        return int(np.clip(_DETAILED_CELLS // len(self.matrix), *_DETAILED_PICKS))

    def is_large(self, n_picks: int) -> bool:
        """Whether the usual checks on so many picks would cost many times their selection."""
        n_samples = len(self.matrix)
        has_many_picks = n_picks > _MANY_PICKS and n_samples * n_picks > _MANY_PICKED_CELLS
        is_tall = n_samples > _MANY_SAMPLES and self.matrix.source.n_stored() > _MANY_CELLS
        return bool(has_many_picks or is_tall or self.has_many_scores)

    @property
    def has_many_scores(self) -> bool:
        n_classes = len(set(self.labels.tolist())) if self.model in ("svm", "logistic") else 1
        return len(self.matrix) * (n_classes - 2) > _MANY_SCORES

    def of_rows(self, rows: np.ndarray | None) -> Study:
        """The study of these samples, or of all."""
        if rows is None:
            return self
        groupings = {role: values[rows] for role, values in self.groupings.items()}
        return Study(self.matrix[rows], self.model, groupings, self.options)

    def name(self, column: int) -> str:
        names = self.matrix.feature_names
        return f"x{column}" if names is None else names[column]

    def fetch(self, columns: np.ndarray) -> Columns:
        if len(columns) == 0:
            return Columns(len(self.matrix))
        return fetch_block(self.matrix, columns).columns(np.arange(len(columns)), columns)

    def map_columns(self, name: str, columns: np.ndarray, *arguments: Any) -> np.ndarray:
        """`engine.map_columns` on some columns, which are read in the order of the matrix."""
        wanted, order = np.unique(columns, return_inverse=True)
        return map_columns(name, self.matrix.source.subset(columns=wanted), *arguments)[..., order]

    def plain_problem(self, target: Any) -> Problem:
        """The problem with no ridge. For classes, it is that of `target` against the rest."""
        selector = MODELS["logistic" if self.model == "svm" else self.model].plain(ridge=0)
        y = self.labels if target is None else self.labels == target
        training: Any = read_training(self.matrix, y, None, selector._outcome_type(y))
        training, _ = with_strata(training, self.groupings.get("strata"))
        return selector._family().problem(training, self.forced)

    def count_scarcest(self) -> int:
        """The independent samples in the smallest class, or with an event, or pairs of them."""
        units = self._units()
        if self.model == "linear":
            # R² needs two samples in each fold.
            return int(units.nunique()) // 2
        if self.model == "poisson":
            return min(int(units[self.labels > 0].nunique()), int(units.nunique()) // 2)
        if self.model == "cox":
            return int(units[self.labels["event"]].nunique())
        return int(self.count_by_class().min())

    def count_by_class(self) -> Any:
        """A Series of the independent samples in each class."""
        return self._units().groupby(self.labels).nunique()

    def _units(self) -> Any:
        import pandas as pd

        return pd.Series(self.groupings.get("groups", np.arange(len(self.matrix))))

    def fit(self, selector: Any, name: str) -> Any:
        """Fit a selector that resamples, with those of the options that it has."""
        own = selector.get_params()
        options = {key: value for key, value in self.options.items() if key in own}
        # Each fit needs a checkpoint of its own.
        if (folder := options.get("checkpoint_dir")) is not None:
            options["checkpoint_dir"] = Path(folder, name)
        return selector.set_params(**options).fit(*self.data, **self.groupings)

    def select(self, count: int, matrix: FeatureMatrix) -> Any:
        selector = MODELS[self.model].plain(count, **self.options)
        return selector.fit(matrix, self.labels, **self.groupings)

    def refit(self, discoveries: Any) -> Any:
        """A model on exactly the discoveries, in their order."""
        columns = discoveries.selected_
        values = fetch_block(self.matrix, columns).to_float()
        alone = only_columns(self.matrix, columns, values)
        selector = self.select(len(columns) - len(self.forced), alone)
        selector.selected_ = columns[np.isin(columns, selector.selected_)]
        return selector
