"""The account that a command gives of the data that it has read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from distsel.cli._output import counted

if TYPE_CHECKING:
    import numpy as np

    from distsel.data import FeatureMatrix, LabelKind

# Counting the missing cells of a larger store would add a noticeable pass to every command.
_MOST_CELLS_TO_COUNT = 50_000_000
_MOST_CLASSES_TO_LIST = 12


def summarize(
    matrix: FeatureMatrix, kind: LabelKind | None = None, *, thorough: bool = False
) -> dict[str, Any]:
    """A matrix's size, outcome and missing cells. Those are None if not counted.

    `kind` says how labels that are numbers will be taken, if that is settled.
    """
    import numpy as np

    from distsel.data import is_missing, label_kind, whole_if_possible
    from distsel.engine import count_missing

    labels = np.full(len(matrix), np.nan) if matrix.labels is None else matrix.labels
    known = whole_if_possible(labels[~is_missing(labels)])
    if kind not in ("classes", "numbers") or known.dtype.kind not in "iu":
        kind = label_kind(known, matrix.labels_are_classes)
    classes, counts = np.unique(
        known if kind in ("classes", "whole numbers") else [], return_counts=True
    )
    return {
        "samples": len(matrix),
        "features": matrix.shape[1],
        "dtype": str(matrix.dtype),
        "sparse": matrix.source.sparse,
        "outcome": _outcome(known, kind) if len(known) else None,
        "classes": dict(zip(map(str, classes.tolist()), counts.tolist(), strict=True)),
        "unlabelled": len(labels) - len(known),
        "missing_cells": count_missing(matrix.source, np.inf if thorough else _MOST_CELLS_TO_COUNT),
    }


def _outcome(labels: np.ndarray, kind: LabelKind) -> dict[str, Any]:
    import numpy as np

    about: dict[str, Any] = {"kind": kind}
    if kind == "classes":
        return about
    if kind == "survival":
        n_events = int(labels["event"].sum())
        about |= {"events": n_events, "censored": len(labels) - n_events}
    values = labels["time"] if kind == "survival" else np.array(labels.tolist(), dtype=float)
    return about | {"min": values.min(), "median": np.median(values), "max": values.max()}


def outcome_in_words(summary: dict[str, Any], most_classes: int | None = None) -> str:
    outcome, classes = summary["outcome"], summary["classes"]
    if outcome is None:
        return "no labels"
    if outcome["kind"] == "classes":
        listed = [f"{name} ({count:,})" for name, count in classes.items()]
        if most_classes and len(listed) > most_classes:
            listed = [*listed[:most_classes], "..."]
        return f"{counted(len(classes), 'class', 'es')}: {', '.join(listed)}"
    span = "from {min:,.6g} to {max:,.6g} (median {median:,.6g})".format(**outcome)
    if outcome["kind"] == "survival":
        events = counted(outcome["events"], "event")
        return f"survival: {events}, {outcome['censored']:,} censored, times {span}"
    if outcome["kind"] == "whole numbers":
        return f"{len(classes):,} distinct whole numbers {span}"
    return f"a number {span}"


def in_words(summary: dict[str, Any]) -> str:
    parts = [
        f"{counted(summary['samples'], 'sample')}, {counted(summary['features'], 'feature')}",
        outcome_in_words(summary, _MOST_CLASSES_TO_LIST),
    ]
    if summary["outcome"] and summary["unlabelled"]:
        parts.append(f"{summary['unlabelled']:,} without a label")
    if summary["missing_cells"] is None:
        parts.append("missing cells not counted (see distsel info)")
    else:
        parts.append(counted(summary["missing_cells"], "missing cell"))
    return "; ".join(parts)
