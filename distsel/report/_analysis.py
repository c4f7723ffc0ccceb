"""All that a reader needs in order to trust a list of features."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from distsel.data import FeatureMatrix, as_vector, is_missing, whole_if_possible
from distsel.identity import check_sample_order
from distsel.report._models import choose_model, positive_class
from distsel.selectors import StabilitySelector, selector_classes

# Either of two tests can show a signal, so each gets half of the usual 5%.
_SIGNIFICANT = 0.025
_MODEL_NAMES = {
    "svm": "a support vector machine",
    "logistic": "logistic regression",
    "linear": "linear regression",
    "cox": "Cox regression",
}


@dataclass(frozen=True)
class Accuracy:
    """A cross-validated `measure`, with a 95% interval."""

    value: float
    low: float
    high: float
    chance: float
    n_folds: int
    measure: str

    @classmethod
    def of(cls, scores: np.ndarray, class_sizes: np.ndarray, model: str) -> Accuracy:
        """From the folds' scores, and the number of independent samples in each class.

        Folds may agree by luck, so an accuracy's error is at least that of counting the samples.
        """
        value, n_folds = float(scores.mean()), len(scores)
        margin = float(stdtrit(n_folds - 1, 0.975) * scores.std(ddof=1) / np.sqrt(n_folds))
        if model == "svm":
            recalls = (value * class_sizes + 1) / (class_sizes + 2)
            counting = np.sqrt((recalls * (1 - recalls) / class_sizes).sum()) / len(class_sizes)
            margin = max(margin, 1.96 * float(counting))
        shares = class_sizes / class_sizes.sum()
        measure, least, chance, most = {
            "svm": ("balanced accuracy", 0, 1 / len(shares), 1),
            "logistic": ("negative log loss", -np.inf, float(shares @ np.log(shares)), 0),
            "linear": ("R²", -np.inf, 0, 1),
            "cox": ("concordance", 0, 0.5, 1),
        }[model]
        low, high = max(value - margin, least), min(value + margin, most)
        return cls(value, low, high, chance, n_folds, measure)

    def show(self, value: float, digits: int = 0) -> str:
        is_share = self.measure == "balanced accuracy"
        return f"{value:.{digits}%}" if is_share else f"{value:.{digits + 2}f}"

    def __str__(self) -> str:
        interval = f"{self.show(self.low)} to {self.show(self.high)}"
        return f"{self.show(self.value, 1)} (95% interval {interval})"


@dataclass(frozen=True)
class Analysis:
    """A fitted selector, and whichever of the checks on it were made."""

    model: str
    selector: Any
    validation: Any = None
    accuracy: Accuracy | None = None
    stability: StabilitySelector | None = None
    stand_ins: Any = None

    @property
    def positive(self) -> int | None:
        """The position of the class that the weights point to, if there are two."""
        classes = getattr(self.selector, "classes_", np.empty(0))
        return positive_class(classes, getattr(self.selector, "positive_class_", None))

    def describe_model(self) -> str:
        """The model, and what the sign of a weight means."""
        words = f"The model is {_MODEL_NAMES[self.model]}."
        target = {"linear": "a higher number", "cox": "a higher risk"}.get(self.model)
        if self.positive is not None:
            target = repr(str(self.selector.classes_[self.positive]))
        has_sign = target and hasattr(self.selector, "weights_")
        return f"{words} A positive weight points to {target}." if has_sign else words

    @property
    def found_signal(self) -> bool | None:
        """Whether the accuracy or the permutation test beats chance. None if neither was run."""
        verdicts = []
        if self.accuracy:
            verdicts.append(self.accuracy.low > self.accuracy.chance)
        if self.stability:
            verdicts.append(self.stability.p_value_ <= _SIGNIFICANT)
        return any(verdicts) if verdicts else None

    def picks(self) -> list[dict[str, Any]]:
        """A row for each chosen feature: the forced ones, and then the picks, best first."""
        selector = self.selector
        names = selector.get_feature_names_out()[np.argsort(np.argsort(selector.selected_))]
        n_forced = len(np.unique(selector.forced)) if selector.forced is not None else 0
        if stability := self.stability:
            stable = zip(
                stability.get_support(True), stability.get_feature_names_out(), strict=True
            )
            stable_names = dict(stable)
        weights, rows = getattr(selector, "weights_", None), []
        for place, column in enumerate(selector.selected_.tolist()):
            rank = place + 1 - n_forced if place >= n_forced else "forced"
            row = {"rank": rank, "feature": names[place], "column": column}
            if weights is not None:
                row["weight"] = float(weights[place]) * (-1 if self.positive == 0 else 1)
            if self.stability:
                voted = self.stability.represented_by_.get(column, column)
                row["stability"] = float(self.stability.frequencies_[column])
                row["stable"] = bool(voted in self.stability.selected_)
                shares_votes = row["stable"] and voted != column
                row["stable_with"] = stable_names[voted] if shares_votes else ""
            if self.stand_ins is not None:
                own = self.stand_ins[self.stand_ins.feature_index == column]
                row["stand_ins"] = list(zip(own.stand_in, own.correlation, strict=True))
            rows.append(row)
        return rows


def analyze(
    matrix: FeatureMatrix,
    n_features: int | None = None,
    *,
    model: str = "auto",
    groups: Any = None,
    strata: Any = None,
    positive: Any = None,
    thorough: bool = True,
    n_folds: int | None = None,
    max_features: int = 50,
    **options: Any,
) -> Analysis:
    """Select features from a labelled matrix, and check the selection.

    Parameters
    ----------
    n_features : how many to choose. By default cross-validation decides, up to `max_features`.
    model : "svm", "logistic", "linear", "cox", or "auto"
        That is the SVM for classes, but logistic for genotypes; linear for numbers with decimals;
        and Cox for survival. Over 20 distinct whole numbers may be either, and are an error.
    groups : samples with the same value are kept together in folds and resamples.
    strata : for Cox, samples with the same value share a baseline hazard.
    positive : which of two classes the weights point to. By default the second.
    thorough : also find the accuracy at a given `n_features`, the stability and the stand-ins,
        and give an SVM probabilities.
    n_folds : by default five. With `n_features`, fewer if a class is too small for five.
    options : parameters of the model's selector. Give `forced` as positions or names.
    """
    given = {"strata": strata, "positive": positive}
    model = choose_model(matrix, model, [*options, *(k for k, v in given.items() if v is not None)])
    matrix, groups, strata = _labelled(matrix, groups, strata)
    labels: Any = matrix.labels
    if positive is not None:
        classes = np.unique(labels)
        positive = classes.tolist()[positive_class(classes, positive) or 0]
    by_stratum = {} if strata is None else {"strata": strata}
    plain, cross_validated = selector_classes(model)
    sizes = _class_sizes(labels, groups, model)
    final = (
        {"probability": True} | options
        if model == "svm" and thorough and sizes.min() > 1
        else options
    )

    selector: Any = None
    validation = accuracy = stability = None
    if n_features is not None:
        selector = plain(n_features, **final).fit(matrix, labels, **by_stratum)
    if selector is None or n_folds or (thorough and sizes.min() > 1):
        n_folds = n_folds or (5 if selector is None else int(min(sizes.min(), 5)))
        own = _own_folder(final if selector is None else options, "folds")
        validation = cross_validated(n_features or max_features, cv=n_folds, **own)
        results = validation.fit(matrix, labels, groups=groups, **by_stratum).cv_results_
        at_all = np.array([results[f"split{fold}_test_score"][-1] for fold in range(n_folds)])
        accuracy = Accuracy.of(validation.cv_scores_ if selector is None else at_all, sizes, model)
    selector = validation if selector is None else selector
    if positive is not None:
        selector.positive_class_ = positive
    if not thorough:
        return Analysis(model, selector, validation, accuracy)

    if sizes.min() > 1:
        stability = StabilitySelector(model=model)
        shared = options.keys() & stability.get_params().keys()
        stability.set_params(**_own_folder({name: options[name] for name in shared}, "stability"))
        stability.fit(matrix, labels, groups=groups, **by_stratum)
    stand_ins = selector.find_stand_ins(matrix)
    return Analysis(model, selector, validation, accuracy, stability, stand_ins)


def _labelled(matrix: Any, *vectors: Any) -> tuple[Any, ...]:
    """The matrix and these vectors, without the samples that have no label."""
    for vector in vectors:
        check_sample_order(matrix, vector, "groups or strata")
    known = ~is_missing(matrix.labels)
    if known.all():
        return matrix, *vectors
    warnings.warn(
        f"{(~known).sum():,} of the samples have no label, and are left out.", stacklevel=3
    )
    matrix = matrix[known]
    matrix.labels = whole_if_possible(matrix.labels)
    return matrix, *(None if vector is None else as_vector(vector)[known] for vector in vectors)


def _own_folder(options: dict[str, Any], name: str) -> dict[str, Any]:
    """Each fit needs a checkpoint of its own."""
    folder = options.get("checkpoint_dir")
    return options if folder is None else options | {"checkpoint_dir": Path(folder, name)}


def _class_sizes(labels: np.ndarray, groups: Any, model: str) -> np.ndarray:
    """The independent samples of each class; for a number all, and for survival the events."""
    import pandas as pd

    units = pd.Series(np.arange(len(labels)) if groups is None else as_vector(groups))
    if model in ("linear", "cox"):
        return np.array([(units[labels["event"]] if model == "cox" else units).nunique()])
    return units.groupby(labels).nunique().to_numpy()
