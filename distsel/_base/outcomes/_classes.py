"""A class for each sample."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from distsel._base.outcomes._base import Outcome, count_members, require_present


@dataclass(frozen=True)
class Classes(Outcome):
    """`codes` has each row's class, as a position in `classes`."""

    classes: np.ndarray
    codes: np.ndarray

    @classmethod
    def read(cls, y: np.ndarray, rows: np.ndarray) -> Self:
        labels = y[rows]
        require_present(labels, rows, "label")
        if labels.dtype == object and not all(isinstance(label, str) for label in labels):
            if not any(isinstance(label, str) for label in labels):
                labels = np.array(labels.tolist())
            if labels.dtype == object:
                raise ValueError("Unknown label type: y must be all text or all numbers.")
        if labels.dtype.kind == "c":
            raise ValueError("Complex data not supported.")
        if labels.dtype.kind == "f":
            whole = np.isfinite(labels) & (np.floor(labels) == labels)
            if not whole.all():
                raise ValueError(
                    f"Unknown label type: continuous (row {rows[whole.argmin()]} has"
                    f" {labels[whole.argmin()]}). For a number, use ForwardRegressionSelector."
                )
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(
                f"y has only one class, {classes.tolist()[0]!r}; a fit needs at least two."
            )
        return cls(classes, codes)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, codes=self.codes[rows])

    def to_numpy(self) -> np.ndarray:
        return self.classes[self.codes]

    def bins(self, n_sets: int = 2) -> np.ndarray:
        return self.codes

    def require_members(self, groups: np.ndarray | None, least: int, why: str) -> None:
        for code, name in enumerate(self.classes.tolist()):
            count, members = count_members(self.codes == code, groups)
            if count < least:
                raise ValueError(f"The class {name!r} has only {members}, and {why}.")

    def n_scarcest(self) -> int:
        return int(np.bincount(self.codes).min())

    def defect(self) -> str | None:
        sizes = np.bincount(self.codes, minlength=len(self.classes))
        absent = self.classes.tolist()[sizes.argmin()]
        return None if sizes.all() else f"The class {absent!r} has no sample"

    def score(self, scores: np.ndarray, weights: np.ndarray) -> float:
        """The balanced accuracy."""
        totals = np.bincount(self.codes, weights)
        shares = weights / totals[self.codes] / np.count_nonzero(totals)
        return float(shares @ (self.best_codes(scores) == self.codes))

    def fingerprint(self) -> list[np.ndarray]:
        return [self.classes.astype(str), self.codes]

    @staticmethod
    def best_codes(scores: np.ndarray) -> np.ndarray:
        """The class that each row of scores favours. A lone score is the second class's."""
        scores = scores[:, None] if scores.ndim == 1 else scores
        return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)

    def signs(self) -> np.ndarray:
        """±1, with a row for each class against the rest. Two classes need only the second's."""
        positives = np.arange(len(self.classes))[1 if len(self.classes) == 2 else 0 :]
        return np.where(self.codes == positives[:, None], 1.0, -1.0)

    def weigh(self, weights: np.ndarray, class_weight: Any) -> np.ndarray:
        """Each row's sample weight times the weight of its class, as scikit-learn defines it."""
        if class_weight is None:
            return weights
        if class_weight == "balanced":
            totals = np.bincount(self.codes, weights)
            return weights * (totals[totals > 0].mean() / totals[self.codes])
        classes = self.classes.tolist()
        unknown = [label for label in class_weight if label not in classes]
        if unknown and not all(label in class_weight for label in classes):
            raise ValueError(f"class_weight names {unknown}, but the classes are {classes}.")
        factors = np.array([class_weight.get(label, 1.0) for label in classes], dtype=float)
        if not (np.isfinite(factors) & (factors > 0)).all():
            raise ValueError(f"class_weight must be positive, but is {class_weight}.")
        return weights * factors[self.codes]
