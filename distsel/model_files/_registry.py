"""The estimators that a model file can hold. Files name them by key, so a key never changes."""

from __future__ import annotations

from operator import attrgetter
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np


class Kind(NamedTuple):
    """An estimator class, which names what to save in `_saved_attributes`.

    Attributes
    ----------
    package : where in distsel the class is.
    columns : the attribute with the columns that prediction reads, or None if it reads all.
    record : the path of the dataclass in its attributes. Only that, and any in it, may be loaded.
    takes_counts : whether it may also hold a normalisation, which imports all that training needs.
    """

    package: str
    columns: str | None = None
    record: str | None = None
    takes_counts: bool = True

    def find(self, name: str) -> Any:
        return resolve_name(f"distsel.{self.package}.{name}")

    def records(self) -> list[type]:
        names = self.record, _NORMALIZATION if self.takes_counts else None
        return [resolve_name(f"distsel.{name}") for name in names if name]


_NORMALIZATION = "_base.counts.Normalization"
_SVM_SELECTOR = Kind("selectors", "selected_", "svm._classifier.SVMClassifier")
_LINEAR_SELECTOR = Kind("selectors", "selected_", "selection._linear_model.LinearModel")

KINDS = {
    "CascadeClassifier": Kind("boost", "features_", "boost._stages.Stage"),
    "CascadeDetector": Kind("vision", record="vision._cascade.Cascade", takes_counts=False),
    "FDRSelector": Kind("selectors", "selected_"),
    "FisherDiscriminant": Kind("lda"),
    "ForwardSVMSelector": _SVM_SELECTOR,
    "ForwardSVMSelectorCV": _SVM_SELECTOR,
    "ForwardLogisticSelector": _LINEAR_SELECTOR,
    "ForwardLogisticSelectorCV": _LINEAR_SELECTOR,
    "ForwardRegressionSelector": _LINEAR_SELECTOR,
    "ForwardRegressionSelectorCV": _LINEAR_SELECTOR,
    "ForwardSurvivalSelector": _LINEAR_SELECTOR,
    "ForwardSurvivalSelectorCV": _LINEAR_SELECTOR,
    "MultipleKernelSVC": Kind("mkl", "_model.columns", "mkl._model.Model"),
    "StabilitySelector": Kind("selectors", "selected_"),
    "StumpBoostClassifier": Kind("boost", "features_", "boost._trees.Learners"),
}


def kind_of(model: Any) -> Kind:
    name = type(model).__name__
    if name not in KINDS or KINDS[name].find(name) is not type(model):
        raise TypeError(f"A model file cannot hold a {name}, only one of {', '.join(KINDS)}.")
    return KINDS[name]


def used_columns(model: Any) -> np.ndarray | None:
    """The columns that a fitted model reads in order to predict, or None if it reads all."""
    attribute = kind_of(model).columns
    return None if attribute is None else np.unique(attrgetter(attribute)(model)).astype(np.intp)


def read_columns(model: Any) -> np.ndarray | None:
    """The `used_columns`, and those of any counts from which a sample's depth is found."""
    columns, normalization = used_columns(model), getattr(model, "normalization_", None)
    if columns is None or normalization is None:
        return columns
    return np.union1d(columns, normalization.columns)


def used_feature_names(model: Any) -> list[str] | None:
    """The names of the features that a fitted model reads, if they have any."""
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        return None
    columns = read_columns(model)
    return (names if columns is None else names[columns]).tolist()
