"""How many features are needed, and how stable they are."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._base import ModelInputs
from distsel.plotting._axes import BLUE, GREY, ORANGE, bars, feature_names, prepare, whole_numbers


def plot_accuracy(
    selector: Any, ax: Any = None, *, chosen: int | None = None, relative: bool = False
) -> Any:
    """A cross-validated selector's score against the number of features, ± one standard error.

    A line marks `chosen`, which is by default the selector's own choice. With `relative`, scores
    are given as changes from the one at that size.
    """
    ax = prepare(selector, ax)
    results = selector.cv_results_
    sizes, mean = results["n_features"], results["mean_test_score"]
    error = results["std_test_score"] / np.sqrt(max(len(selector.cv_scores_) - 1, 1))
    chosen = chosen or selector.n_features_
    if relative:
        mean = mean - np.interp(chosen, sizes, mean)
    ax.fill_between(sizes, mean - error, mean + error, color=BLUE, alpha=0.2, linewidth=0)
    ax.plot(sizes, mean, color=BLUE, marker=".")
    ax.axvline(chosen, color=ORANGE, label=f"chosen: {chosen}")
    measure, chance = _measure(selector)
    if chance is not None and not relative:
        ax.axhline(chance, color=GREY, linestyle=":", label="chance")
    ax.set(
        xlabel="number of features",
        ylabel=f"{'change in' if relative else 'cross-validated'} {measure}",
    )
    whole_numbers(ax.xaxis)
    ax.legend(frameon=False)
    return ax


def _measure(selector: Any) -> tuple[str, float | None]:
    """What a selector's folds were scored by, and what chance gives if that is known."""
    if selector.scoring is not None:
        return selector.scoring if isinstance(selector.scoring, str) else "score", None
    if hasattr(selector, "predict_survival"):
        return "concordance", 0.5
    if not hasattr(selector, "classes_"):
        return ModelInputs(selector).outcome_type().measure_in_words, 0
    if hasattr(selector, "kernel"):
        return "balanced accuracy", 1 / len(selector.classes_)
    return "negative log loss", None


def plot_stability(selector: Any, ax: Any = None, *, top: int = 20) -> Any:
    """A `StabilitySelector`'s most frequent features, and its cut-off."""
    ax = prepare(selector, ax)
    frequencies = selector.frequencies_
    picked = np.flatnonzero(frequencies)
    shown = picked[np.argsort(-frequencies[picked], kind="stable")[:top]]
    colors = np.where(np.isin(shown, selector.selected_), BLUE, GREY)
    names = feature_names(selector, shown)
    bars(
        ax,
        names,
        frequencies[shown],
        colors,
        f"share of half-samples (cut-off {selector.cutoff_:.2f})",
    )
    ax.axvline(selector.cutoff_, color=ORANGE)
    ax.set_xlim(0, 1.02)
    return ax
