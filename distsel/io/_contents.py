"""What every reader is asked, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

from distsel.data import ColumnSource, FeatureMatrix, Transposed


@dataclass(frozen=True)
class Options:
    """How to read a source. `open_matrix` describes all but these:

    Attributes
    ----------
    groups, strata : columns that say which samples belong together, and which share a baseline
        hazard. They are then not features.
    numeric_labels : whether the labels must be numbers, even if the file holds them as text.
    categorical, numeric : covariates that hold categories, or amounts, whatever they look like.
    levels : the categories of each covariate that a model was trained on.
    features : the only features that are needed, so that a reader may ignore other columns.
    not_features : columns to leave out if they are there, since the labels file has them too.
    files : all the files that are opened together.
    shared : a cache of what the readers of those files have parsed already.
    """

    array: str | None = None
    features_in_rows: bool | None = None
    missing: Sequence[float | str] = ()
    na_is_class: bool = False
    label: str | int | None = None
    labels: Any = None
    time: str | int | None = None
    event: str | int | None = None
    event_value: Sequence[float | str] = ()
    id: str | int | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    n_features: int | None = None
    counts: bool | None = None
    storage_options: dict[str, Any] | None = field(default=None, repr=False)
    groups: str | int | None = None
    strata: str | int | None = None
    numeric_labels: bool = False
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    levels: dict[str, list[str]] = field(default_factory=dict)
    features: Sequence[str] | None = None
    not_features: Sequence[str] = ()
    files: Sequence[str] = ()
    shared: dict[Any, Any] = field(default_factory=dict)

    @property
    def outcome_columns(self) -> list[str | int]:
        """The columns that are named to hold the labels: one, two for survival, or none."""
        return [name for name in (self.label, self.time, self.event) if name is not None]

    @property
    def groupings(self) -> dict[str, str | int]:
        """The columns of groups and of strata that are named, by their role."""
        roles = {"groups": self.groups, "strata": self.strata}
        return {role: name for role, name in roles.items() if name is not None}

    @property
    def sample_columns(self) -> list[str | int]:
        """All columns that are named to describe the samples, and so are no features."""
        return [*self.outcome_columns, *self.groupings.values()]


@dataclass
class Contents:
    """A matrix with samples in its rows, and what lies beside it.

    Attributes
    ----------
    columns : per-sample vectors by name, or functions that read them.
    label : which of those holds the labels, unless the user names another.
    make_labels : turns such a column into labels, in place of `typed_labels`.
    notes : what the reader decided for itself, for the user to see.
    applied : the patterns of `drop` and `keep` that have matched a column.
    is_table : whether the reader has set aside the columns that the options name.
    categorical : which of `columns` the file declares to hold classes.
    dialect : how the file writes numbers and missing cells, as fields of `Options`.
    """

    matrix: FeatureMatrix
    columns: dict[str, Any] = field(default_factory=dict)
    label: str | None = None
    make_labels: Callable[[np.ndarray, Options], np.ndarray] | None = None
    notes: list[str] = field(default_factory=list)
    applied: set[str] = field(default_factory=set)
    is_table: bool = False
    features_in_rows: bool = False
    categorical: set[str] = field(default_factory=set)
    dialect: dict[str, Any] = field(default_factory=dict)

    def leave_out(self, features: Any) -> None:
        self.matrix = self.matrix[:, np.delete(np.arange(self.matrix.shape[1]), features)]


def oriented(
    source: ColumnSource, options: Options, features: Any = None, samples: Any = None
) -> FeatureMatrix:
    """A matrix of the file's values, transposed if its rows are features."""
    source = Transposed(source) if options.features_in_rows else source
    return FeatureMatrix(source, feature_names=features, sample_ids=samples)


def require(module: str, extra: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Reading this format needs {module}. Install it with: pip install 'distsel[{extra}]'"
        ) from error
