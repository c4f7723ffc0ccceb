"""Which model suits an outcome, and which of its classes is the positive one."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.data import MOST_NUMBERED_CLASSES, FeatureMatrix, LabelKind, is_missing, label_kind
from distsel.io import is_number
from distsel.selectors import FDRSelector, usual_model
from distsel.selectors._models import MODELS

# The options of `analyze` that are no parameters of a selector.
_OF_ANALYSIS = {
    "classes": ["fdr", "positive", "specificity"],
    "numbers": ["fdr"],
    "survival": ["fdr", "strata"],
}
_CONTROL = re.compile(
    r"\b(controls?|ctrl|ctl|hc|healthy|well|normal|benign|neg|negative|no|not|non\w*|false|absent"
    r"|wild ?type|wt|un(affected|exposed|infected|stimulated|treated)|placebo|sham|mock|vehicle"
    r"|baseline|reference)\b"
)
_ASK = (
    "Say which, with --model (model=): linear for a number, poisson for a count of events, or svm"
    " or logistic for classes."
)


def choose_model(matrix: FeatureMatrix, model: str = "auto", options: Iterable[str] = ()) -> str:
    """The model for the matrix's labels, which must suit them and take all of these options."""
    if matrix.labels is None:
        raise ValueError("The matrix has no labels.")
    kind, options = label_kind(matrix.labels, matrix.labels_are_classes), set(options)
    if model == "auto":
        _refuse_doubtful(matrix.labels[~is_missing(matrix.labels)], kind)
        model = usual_model(matrix.labels)
        # The hinge overlooks rare variants, however strong their effect, and has no p-values.
        prefers_logistic = matrix.variants is not None or "fdr" in options
        if model == "svm" and prefers_logistic and not _foreign(options, "logistic"):
            model = "logistic"
    elif model not in MODELS:
        raise ValueError(f"model must be 'auto' or one of {some(MODELS)}, not {model!r}.")
    elif model == "cox" and kind != "survival":
        raise ValueError("The cox model needs survival. Name its columns with --time and --event.")
    elif kind in ("numbers", "survival") and MODELS[model].labels != kind:
        suited = "linear" if kind == "numbers" else "cox"
        raise ValueError(
            f"The {model} model predicts {MODELS[model].labels}, but the labels are {kind}. Use the"
            f" {suited} model, or other labels."
        )
    if foreign := _foreign(options, model):
        raise ValueError(f"The option {foreign[0]!r} does not apply to the {model} model.")
    if "fdr" in options:
        unused = options - {*_OF_ANALYSIS[MODELS[model].labels], *FDRSelector().get_params()}
        if unused:
            raise ValueError(f"The option {min(unused)!r} does not go with a false discovery rate.")
    return model


def _foreign(options: set[str], model: str) -> list[str]:
    own = _OF_ANALYSIS[MODELS[model].labels]
    # A report's p-values, effects and stability know only each model's usual loss.
    parameters = MODELS[model].plain().get_params().keys() - {"loss"}
    return sorted(options.difference(own, parameters))


def _refuse_doubtful(labels: np.ndarray, kind: str) -> None:
    distinct = list(dict.fromkeys(labels.tolist()))
    if kind == "whole numbers":
        raise ValueError(
            f"The labels are {len(distinct):,} distinct whole numbers, from {min(distinct):g} to"
            f" {max(distinct):g}, which may be amounts or classes. {_ASK}"
        )
    texts = [label for label in distinct if isinstance(label, str)]
    words = [text for text in texts if not is_number(text)]
    # One cell such as ">89" makes text of a column of ages. Text of whole numbers alone is classes.
    is_measured = words or not all(text.isdecimal() for text in texts)
    if is_measured and len(texts) - len(words) > max(MOST_NUMBERED_CLASSES, len(words)):
        but = f" but for {some(words)}, which --missing can name" if words else ", held as text"
        raise ValueError(f"The labels are numbers{but}. They may be amounts or classes. {_ASK}")


def outcome_kind(model: Any) -> LabelKind:
    """What a fitted model predicts."""
    if hasattr(model, "predict_survival"):
        return "survival"
    return "classes" if hasattr(model, "classes_") else "numbers"


def name_class(label: Any) -> str:
    """A class in a sentence, where a bare number or True would not read as one."""
    return label if isinstance(label, str) else f"class {label}"


def find_class(classes: np.ndarray, name: Any) -> int | None:
    """The position of a class, which a user or another file may spell as text."""
    for spell in (_spelling, lambda label: _spelling(label).casefold()):
        known = [spell(label) for label in classes.tolist()]
        if spell(name) in known:
            return known.index(spell(name))
    return None


def _spelling(label: Any) -> str:
    return str(label).removesuffix(".0")


def _is_control(label: Any) -> bool:
    return bool(_CONTROL.search(re.sub("[^a-z]+", " ", str(label).casefold())))


def weighted_class(model: Any) -> int | None:
    """The position of the class that weights point to: the second, unless another was named."""
    if len(classes := getattr(model, "classes_", np.empty(0))) != 2:
        return None
    return positive_class(classes, getattr(model, "positive_class_", classes[1]))


def positive_class(classes: np.ndarray, name: Any = None) -> int | None:
    """The position of the class that scores point to, or None if there are many.

    By default it is the second, unless only that one is named like a control.
    """
    if name is None:
        if len(classes) != 2:
            return None
        first, second = map(_is_control, classes.tolist())
        return 0 if second and not first else 1
    if len(classes) != 2:
        raise ValueError(f"A positive class is one of two, but there are {len(classes)} classes.")
    if (code := find_class(classes, name)) is None:
        raise ValueError(f"There is no class {str(name)!r}. The classes are {some(classes)}.")
    return code
