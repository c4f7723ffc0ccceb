"""The labels of a matrix: classes, numbers, or survival times with their events."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

SURVIVAL = np.dtype([("event", bool), ("time", np.float64)])
# More distinct whole numbers than this are as likely to be ages or counts as classes.
MOST_NUMBERED_CLASSES = 20

LabelKind = Literal["classes", "numbers", "whole numbers", "survival"]


def survival_labels(event: Any, time: Any) -> np.ndarray:
    """Survival as labels, from events of 0 and 1. The time is NaN where either is missing."""
    event = np.asarray(event, dtype=np.float64)
    labels = np.zeros(len(event), SURVIVAL)
    labels["time"] = np.where(np.isnan(event), np.nan, time)
    labels["event"] = (event == 1) & ~np.isnan(labels["time"])
    return labels


def is_survival(labels: np.ndarray) -> bool:
    return labels.dtype.names is not None


def as_labels(values: Any) -> np.ndarray:
    """An array of labels. Records are survival, whose fields may have any names and order."""
    labels = np.asarray(values)
    if labels.dtype.names is None or labels.dtype == SURVIVAL:
        return labels
    names = labels.dtype.names
    event = "event" if "event" in names else min(names, key=lambda n: labels[n].dtype != bool)
    others = [name for name in names if name != event]
    if len(others) != 1 or not np.isin(labels[event], (0, 1)).all():
        raise ValueError(
            f"Survival has two fields, an event of True or False and a time, not {labels.dtype}."
        )
    return survival_labels(labels[event], labels[others[0]])


def is_missing(labels: np.ndarray) -> np.ndarray:
    """Which labels are None or NaN."""
    if labels.dtype == object:
        return np.array([label is None or label != label for label in labels.tolist()], dtype=bool)
    return labels != labels


def take_labels(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The labels of these rows, and a missing one for row −1."""
    if (rows >= 0).all():
        return labels[rows]
    none: Any = np.nan if labels.dtype.kind in "biuf" else None
    none = survival_labels([np.nan], np.nan) if is_survival(labels) else none
    return np.where(rows < 0, none, labels[rows])


def whole_if_possible(labels: np.ndarray) -> np.ndarray:
    """Labels may be floats only so that some can be missing."""
    is_whole = labels.dtype.kind == "f" and (abs(labels) < 2**53).all() and (labels % 1 == 0).all()
    return labels.astype(np.int64) if is_whole else labels


def label_kind(labels: np.ndarray, are_classes: bool = False) -> LabelKind:
    """What labels look like. Many "whole numbers" may be either, unless they `are_classes`."""
    if is_survival(labels):
        return "survival"
    known = labels[~is_missing(labels)]
    if known.dtype == object and not any(isinstance(label, str) for label in known):
        known = np.array(known.tolist())
    known = whole_if_possible(known)
    if known.dtype.kind == "f":
        return "numbers"
    is_doubtful = known.dtype.kind in "iu" and len(np.unique(known)) > MOST_NUMBERED_CLASSES
    return "whole numbers" if is_doubtful and not are_classes else "classes"
