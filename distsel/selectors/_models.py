"""The kinds of model, by the names that `model=` and `--model` take."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from distsel._base import Classes, Numbers, Outcome, Survival
from distsel.data import LabelKind, as_vector, is_instance, is_survival
from distsel.selection.losses import EventCounts
from distsel.selectors._logistic import ForwardLogisticSelector, ForwardLogisticSelectorCV
from distsel.selectors._regression import ForwardRegressionSelector, ForwardRegressionSelectorCV
from distsel.selectors._survival import ForwardSurvivalSelector, ForwardSurvivalSelectorCV
from distsel.selectors._svm import ForwardSVMSelector, ForwardSVMSelectorCV


class ModelKind(NamedTuple):
    """What a model predicts, and its selectors: of a given size, and cross-validated."""

    outcome: type[Outcome]
    labels: LabelKind
    plain: Any
    cross_validated: Any


MODELS = {
    "svm": ModelKind(Classes, "classes", ForwardSVMSelector, ForwardSVMSelectorCV),
    "logistic": ModelKind(Classes, "classes", ForwardLogisticSelector, ForwardLogisticSelectorCV),
    "linear": ModelKind(Numbers, "numbers", ForwardRegressionSelector, ForwardRegressionSelectorCV),
    "poisson": ModelKind(
        EventCounts,
        "numbers",
        partial(ForwardRegressionSelector, loss="poisson"),
        partial(ForwardRegressionSelectorCV, loss="poisson"),
    ),
    "cox": ModelKind(Survival, "survival", ForwardSurvivalSelector, ForwardSurvivalSelectorCV),
}


def selector_classes(model: str) -> tuple[Any, Any]:
    """A model's selector of a given size, and its cross-validated one."""
    if model not in MODELS:
        raise ValueError(f"model must be one of {', '.join(MODELS)}, not {model!r}.")
    return MODELS[model].plain, MODELS[model].cross_validated


def usual_model(y: Any) -> str:
    """The model for this outcome: Cox's for survival, least squares for decimals, or the SVM."""
    if is_instance(y, "pandas", "DataFrame") and y.shape[1] > 1:
        return "cox"
    values = as_vector(y)
    if is_survival(values):
        return "cox"
    has_decimals = values.dtype.kind == "f" and (np.floor(values) < values).any()
    return "linear" if has_decimals else "svm"
