"""The labelled samples of an analysis, and the fits that are made on them."""

from __future__ import annotations

import warnings
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from distsel._base._training import read_training
from distsel._base.counts import prepare_counts
from distsel.data import FeatureMatrix, as_vector, is_missing, whole_if_possible
from distsel.identity import check_sample_order
from distsel.report._cohort import fetch_block, only_columns
from distsel.selectors import selector_classes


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
        known, vectors = ~is_missing(matrix.labels), {}
        for role, values in groupings.items():
            if values is not None:
                check_sample_order(matrix, values, role)
                if len(vector := as_vector(values)) != len(matrix):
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
        outcome = selector_classes(model)[0]()._outcome_type(matrix.labels)
        training = read_training(matrix, matrix.labels, None, outcome)
        study.matrix = copy(prepare_counts(training, options.get("counts", "auto"), study.forced).matrix)
        study.matrix.counts = np.zeros(matrix.shape[1], bool)
        return study

    @property
    def labels(self) -> Any:
        return self.matrix.labels

    @property
    def data(self) -> tuple[FeatureMatrix, Any]:
        return self.matrix, self.labels

    @property
    def forced(self) -> np.ndarray:
        forced = self.options.get("forced")
        return np.unique(self.matrix.column_positions([] if forced is None else forced))

    def count_scarcest(self) -> int:
        """The independent samples in the smallest class, or with an event, or pairs of them."""
        import pandas as pd

        units = pd.Series(self.groupings.get("groups", np.arange(len(self.matrix))))
        if self.model == "linear":
            # R² needs two samples in each fold.
            return int(units.nunique()) // 2
        if self.model == "cox":
            return int(units[self.labels["event"]].nunique())
        return int(units.groupby(self.labels).nunique().min())

    def fit(self, selector: Any, name: str) -> Any:
        """Fit a selector that resamples, with those of the options that it has."""
        own = selector.get_params()
        options = {key: value for key, value in self.options.items() if key in own}
        # Each fit needs a checkpoint of its own.
        if (folder := options.get("checkpoint_dir")) is not None:
            options["checkpoint_dir"] = Path(folder, name)
        return selector.set_params(**options).fit(*self.data, **self.groupings)

    def select(self, count: int, matrix: FeatureMatrix) -> Any:
        selector = selector_classes(self.model)[0](count, **self.options)
        return selector.fit(matrix, self.labels, **self.groupings)

    def refit(self, discoveries: Any) -> Any:
        """A model on exactly the discoveries, in their order."""
        columns = discoveries.selected_
        values = fetch_block(self.matrix, columns).to_float()
        alone = only_columns(self.matrix, columns, values)
        selector = self.select(len(columns) - len(self.forced), alone)
        selector.selected_ = columns[np.isin(columns, selector.selected_)]
        return selector
