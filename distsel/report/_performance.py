"""How well a model predicts samples that it never saw, in the measures of each field."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from distsel._base import Numbers
from distsel._messages import some
from distsel.data import FeatureMatrix, is_missing, label_kind
from distsel.evidence import Estimate, Predictions, Validation, validate_cohort
from distsel.report._models import find_class, name_class, outcome_kind, positive_class
from distsel.selection.losses import REGRESSION_LOSSES

SPECIFICITY = 0.9
_WORST_NAMED = 3
# A narrower interval, as from a biobank, needs another digit.
_NARROW = 0.02
MEASURES = {
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "concordance": "concordance",
} | {
    loss.outcome_type.measure: loss.outcome_type.measure_in_words
    for loss in REGRESSION_LOSSES.values()
}


@dataclass(frozen=True)
class Accuracy(Estimate):
    """The estimate of a `measure`, such as "auc"."""

    measure: str

    @property
    def name(self) -> str:
        return MEASURES[self.measure]

    def show(self, value: float, digits: int = 0) -> str:
        """A value of this measure, as its users write it."""
        is_share = self.measure == "balanced_accuracy"
        return f"{value:z.{digits}%}" if is_share else f"{value:z.{digits + 2}f}"

    def __str__(self) -> str:
        digits = int(0 < self.high - self.low < _NARROW)
        interval = f"{self.show(self.low, digits)} to {self.show(self.high, digits)}"
        return f"{self.show(self.value, 1)} (95% interval {interval})"


@dataclass(frozen=True)
class Performance:
    """The measures of held-out predictions, or of those for another cohort.

    Attributes
    ----------
    positive
        The position of the positive class, if there are two.
    specificity
        That at which the sensitivity is given.
    """

    validation: Validation
    positive: int | None = None
    specificity: float = SPECIFICITY

    @property
    def predictions(self) -> Predictions:
        return self.validation.predictions

    @property
    def outcome(self) -> Any:
        return self.predictions.outcome

    @property
    def accuracy(self) -> Accuracy:
        """The one measure that sums the others up."""
        return self._as_accuracy(self.validation.estimate)

    @property
    def classes(self) -> list[Any]:
        return [] if self.predictions.codes is None else self.outcome.classes.tolist()

    @cached_property
    def confusion(self) -> np.ndarray:
        """The count of samples for each true class, in rows, and each predicted one."""
        count = len(self.classes)
        cells = count * self.outcome.codes + self.predictions.codes
        return np.bincount(cells, minlength=count**2).reshape(count, count)

    @property
    def recall(self) -> dict[Any, float]:
        """The share of each class's samples that were predicted rightly."""
        rows = enumerate(zip(self.classes, self.confusion, strict=True))
        return {name: float(row[k] / row.sum()) for k, (name, row) in rows if row.any()}

    def worst_first(self) -> list[tuple[Any, float, Any]]:
        """Each class by ascending recall, and the class that it is most often taken for, if any."""
        errors = self.confusion * ~np.eye(len(self.classes), dtype=bool)
        others = [self.classes[row.argmax()] if row.any() else None for row in errors]
        taken_for = dict(zip(self.classes, others, strict=True))
        ranked = sorted(self.recall.items(), key=lambda item: item[1])
        return [(name, recall, taken_for[name]) for name, recall in ranked]

    def class_scores(self) -> dict[Any, np.ndarray]:
        """Scores that point to the positive class, or else those for each class that is there."""
        scores = self.predictions.scores
        if self.positive is not None:
            return {self.classes[self.positive]: scores if self.positive else -scores}
        scores = self.predictions.class_scores
        return {name: scores[:, k] for k, name in enumerate(self.classes) if name in self.recall}

    def forecasts(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Whether each sample is of the positive class, or else its likeliest; and that chance."""
        if (probabilities := self.predictions.probabilities) is None:
            return None
        codes = probabilities.argmax(axis=1) if self.positive is None else self.positive
        rows, weights = np.arange(len(probabilities)), self.validation.weights
        happened, chances = self.outcome.codes == codes, probabilities[rows, codes]
        # Probabilities refer to the weighted samples, so each is repeated as its weight says.
        drawn = weights.cumsum().searchsorted((rows + 0.5) * weights.mean())
        return happened[drawn], chances[drawn]

    @cached_property
    def sensitivity(self) -> float | None:
        """The share of positives found by the best cut-off that keeps the specificity."""
        from sklearn.metrics import roc_curve

        if self.positive is None:
            return None
        (scores,) = self.class_scores().values()
        is_positive = self.outcome.codes == self.positive
        false_alarms, found, _ = roc_curve(is_positive, scores, drop_intermediate=False)
        return float(found[false_alarms <= 1 - self.specificity + 1e-12].max())

    @cached_property
    def calibration(self) -> dict[str, Any] | None:
        """The mean probability, the share observed, and the logistic slope on the log odds."""
        from scipy.special import logit
        from sklearn.linear_model import LogisticRegression

        if (forecasts := self.forecasts()) is None:
            return None
        happened, probabilities = forecasts
        log_odds = logit(probabilities.clip(1e-9, 1 - 1e-9))
        slope = None
        hits, misses = log_odds[happened], log_odds[~happened]
        # Without overlap, the slope is infinite.
        if len(hits) and len(misses) and hits.min() < misses.max() and misses.min() < hits.max():
            slope = LogisticRegression(C=1e6).fit(log_odds[:, None], happened).coef_.item()
        return {"predicted": probabilities.mean(), "observed": happened.mean(), "slope": slope}

    @property
    def rmse(self) -> float | None:
        if not isinstance(self.outcome, Numbers):
            return None
        return float(np.sqrt(np.mean((self.outcome.values - self.predictions.scores) ** 2)))

    def facts(self) -> dict[str, str]:
        """The measures other than the main one, in words, by their headings."""
        validation, facts = self.validation, {}
        if validation.baseline is not None:
            facts["Covariates alone"] = str(self._as_accuracy(validation.baseline))
            # Where no fold chose a feature, both predict the same, and there is no interval.
            gain = validation.gain
            is_same = max(abs(gain.value), abs(gain.low)) < 1e-9
            facts["Gain over the covariates"] = "none" if is_same else str(self._as_accuracy(gain))
        if "auc" in validation.measures and validation.measure != "auc":
            facts["AUC"] = str(self._as_accuracy(validation.measures["auc"], "auc"))
        if len(self.classes) > _WORST_NAMED:
            facts["Lowest recall"] = "; ".join(
                f"{name_class(name)} {recall:.0%}"
                + ("" if other is None else f", most often taken for {name_class(other)}")
                for name, recall, other in self.worst_first()[:_WORST_NAMED]
            )
        if self.positive is not None:
            name = name_class(self.classes[self.positive])
            heading = f"Sensitivity for {name} at {100 * self.specificity:g}% specificity"
            facts[heading] = f"{self.sensitivity:.0%}"
        if calibration := self.calibration:
            of = (
                "the likeliest class"
                if self.positive is None
                else name_class(self.classes[self.positive])
            )
            slope = "" if calibration["slope"] is None else f"; slope {calibration['slope']:.2f}"
            facts[f"Calibration for {of}"] = (
                f"mean probability {calibration['predicted']:.1%},"
                f" observed {calibration['observed']:.1%}{slope}"
            )
        if self.rmse is not None:
            facts["Root mean squared error"] = f"{self.rmse:.3g}"
        return facts

    def as_json(self) -> dict[str, Any]:
        validation = self.validation
        estimates = validation.measures
        if validation.baseline is not None:
            estimates = estimates | {"baseline": validation.baseline, "gain": validation.gain}
        result: dict[str, Any] = {
            "measure": validation.measure,
            "chance": validation.chance,
            "measures": {
                name: {"value": each.value, "interval": [each.low, each.high]}
                for name, each in estimates.items()
            },
            "calibration": self.calibration,
            "rmse": self.rmse,
        }
        if self.classes:
            recall = {str(name): share for name, share in self.recall.items()}
            result |= {"recall": recall, "confusion": self.confusion}
        if self.positive is not None:
            result |= {"sensitivity": self.sensitivity, "specificity": self.specificity}
        return {name: value for name, value in result.items() if value is not None}

    def _as_accuracy(self, estimate: Estimate, measure: str | None = None) -> Accuracy:
        return Accuracy(
            estimate.value, estimate.low, estimate.high, measure or self.validation.measure
        )


def measure_cohort(
    model: Any,
    matrix: FeatureMatrix,
    *,
    groups: np.ndarray | None = None,
    strata: np.ndarray | None = None,
    positive: Any = None,
    specificity: float | None = None,
) -> Performance:
    """How well a fitted model predicts the labels of another cohort: an external validation.

    Samples with no label, or of a class that the model does not know, are left out. The other
    parameters are as in `analyze`.
    """
    if (labels := matrix.labels) is None or is_missing(labels).all():
        raise ValueError("The data has no labels.")
    kind, found = outcome_kind(model), label_kind(labels)
    has_text_for_numbers = kind == "numbers" and labels.dtype.kind in "OU"
    if (kind == "survival") != (found == "survival") or has_text_for_numbers:
        raise ValueError(f"The model predicts {kind}, but the labels are {found}.")
    is_known = ~is_missing(labels)
    code = None
    if kind == "classes":
        positive = getattr(model, "positive_class_", None) if positive is None else positive
        code = positive_class(model.classes_, positive)
        labels, is_known = _as_classes_of(model, labels)
    groups, strata = (
        None if each is None else np.asarray(each)[is_known] for each in (groups, strata)
    )
    validation = validate_cohort(model, matrix[is_known], labels[is_known], groups, strata)
    return Performance(validation, code, specificity or SPECIFICITY)


def _as_classes_of(model: Any, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels as the model spells its classes, and which of them are any of those."""
    names = dict.fromkeys(labels[~is_missing(labels)].tolist())
    codes = {name: find_class(model.classes_, name) for name in names}
    if foreign := [name for name, place in codes.items() if place is None]:
        problem = f"The model knows the classes {some(model.classes_)}, but not {some(foreign)}."
        if len(foreign) == len(codes):
            raise ValueError(problem)
        warnings.warn(f"{problem} Those samples are left out of the measures.", stacklevel=3)
    places = [codes.get(name) for name in labels.tolist()]
    is_known = np.array([place is not None for place in places])
    return model.classes_[[place or 0 for place in places]], is_known
