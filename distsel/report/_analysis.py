"""All that a reader needs in order to trust a list of features."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from distsel.data import FeatureMatrix
from distsel.selectors import ForwardSVMSelector, ForwardSVMSelectorCV, StabilitySelector

# Either of two tests can show a signal, so each gets half of the usual 5%.
_SIGNIFICANT = 0.025


@dataclass(frozen=True)
class Accuracy:
    """A cross-validated balanced accuracy, with a 95% interval."""

    value: float
    low: float
    high: float
    chance: float
    n_folds: int

    @classmethod
    def of(cls, scores: np.ndarray, class_sizes: np.ndarray) -> Accuracy:
        """From the folds' scores, and the number of independent samples in each class.

        Folds may agree by luck, so the error is at least that of counting so few samples.
        """
        value, n_folds = float(scores.mean()), len(scores)
        recalls = (value * class_sizes + 1) / (class_sizes + 2)
        counting = np.sqrt((recalls * (1 - recalls) / class_sizes).sum()) / len(class_sizes)
        between_folds = scores.std(ddof=1) / np.sqrt(n_folds)
        margin = float(max(stdtrit(n_folds - 1, 0.975) * between_folds, 1.96 * counting))
        return cls(
            value, max(value - margin, 0), min(value + margin, 1), 1 / len(class_sizes), n_folds
        )

    def __str__(self) -> str:
        return f"{self.value:.1%} (95% interval {self.low:.0%} to {self.high:.0%})"


@dataclass(frozen=True)
class Analysis:
    """A fitted selector, and whichever of the checks on it were made."""

    selector: ForwardSVMSelector | ForwardSVMSelectorCV
    validation: ForwardSVMSelectorCV | None = None
    accuracy: Accuracy | None = None
    stability: StabilitySelector | None = None
    stand_ins: Any = None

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
                row["weight"] = float(weights[place])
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
    groups: Any = None,
    thorough: bool = True,
    n_folds: int | None = None,
    max_features: int = 50,
    **options: Any,
) -> Analysis:
    """Select features from a labelled matrix, and check the selection.

    Parameters
    ----------
    n_features : how many to choose. By default cross-validation decides, up to `max_features`.
    groups : samples with the same value are kept together in folds and resamples.
    thorough : also find the accuracy at a given `n_features`, the stability and the stand-ins.
    n_folds : by default five. With `n_features`, fewer if a class is too small for five.
    options : parameters of `ForwardSVMSelector`. Give `forced` as positions or names.
    """
    labels = matrix.labels
    if labels is None:
        raise ValueError("The matrix has no labels.")
    selector: Any = None
    if n_features is not None:
        selector = ForwardSVMSelector(n_features, **options).fit(matrix, labels)
        if not thorough and n_folds is None:
            return Analysis(selector)

    sizes = _class_sizes(labels, groups)
    validation = accuracy = stability = None
    if selector is None or n_folds or sizes.min() > 1:
        n_folds = n_folds or (5 if selector is None else int(min(sizes.min(), 5)))
        validation = ForwardSVMSelectorCV(
            n_features or max_features, cv=n_folds, **_own_folder(options, "folds")
        )
        results = validation.fit(matrix, labels, groups=groups).cv_results_
        at_all = np.array([results[f"split{fold}_test_score"][-1] for fold in range(n_folds)])
        accuracy = Accuracy.of(validation.cv_scores_ if selector is None else at_all, sizes)
    selector = validation if selector is None else selector
    if not thorough:
        return Analysis(selector, validation, accuracy)

    if sizes.min() > 1:
        stability = StabilitySelector()
        shared = options.keys() & stability.get_params().keys()
        stability.set_params(**_own_folder({name: options[name] for name in shared}, "stability"))
        stability.fit(matrix, labels, groups=groups)
    return Analysis(selector, validation, accuracy, stability, selector.find_stand_ins(matrix))


def _own_folder(options: dict[str, Any], name: str) -> dict[str, Any]:
    """Each fit needs a checkpoint of its own."""
    folder = options.get("checkpoint_dir")
    return options if folder is None else options | {"checkpoint_dir": Path(folder, name)}


def _class_sizes(labels: np.ndarray, groups: Any) -> np.ndarray:
    import pandas as pd

    units = pd.Series(np.arange(len(labels)) if groups is None else np.asarray(groups))
    return units.groupby(labels).nunique().to_numpy()
