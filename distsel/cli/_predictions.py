"""What a model says about each sample, as columns of a CSV and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Answers:
    """`columns` are named as in the CSV, and `fields` as in the JSON."""

    columns: dict[str, Any]
    fields: dict[str, Any]

    def table(self, **leading: Any) -> tuple[list[str], Any]:
        """The headers and the rows, after these columns."""
        columns = leading | self.columns
        return list(columns), zip(*(values.tolist() for values in columns.values()), strict=True)


def sample_names(matrix: Any) -> Any:
    """The samples' IDs, or else their numbers from 1."""
    import numpy as np

    return np.arange(1, len(matrix) + 1) if matrix.sample_ids is None else matrix.sample_ids


def of_classes(
    classes: Any, positive: int | None, predictions: Any, scores: Any, probabilities: Any
) -> Answers:
    """Of two classes, only the `positive` one's score and probability. Otherwise each one's."""
    names = classes.tolist()
    columns, fields = {"prediction": predictions}, {"predictions": predictions, "classes": classes}
    if positive is None:
        columns |= {f"score_{name}": scores[:, k] for k, name in enumerate(names)}
        if probabilities is not None:
            columns |= {f"probability_{name}": probabilities[:, k] for k, name in enumerate(names)}
    else:
        fields["positive"] = names[positive]
        columns["score"] = scores = scores if positive else -scores
        if probabilities is not None:
            columns[f"probability_{names[positive]}"] = probabilities = probabilities[:, positive]
    fields["scores"] = scores
    if probabilities is not None:
        fields["probabilities"] = probabilities
    return Answers(columns, fields)


def of_numbers(predictions: Any) -> Answers:
    return Answers({"prediction": predictions}, {"predictions": predictions})


def of_survival(risks: Any, times: Sequence[float] = (), survival: Any = None) -> Answers:
    columns = {f"survival_{time:.15g}": survival[:, k] for k, time in enumerate(times)}
    fields = {"times": times, "survival": survival} if times else {}
    return Answers({"risk": risks} | columns, {"predictions": risks} | fields)
