"""Predictions beside what happened. They should be for samples that the model never saw."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from distsel.data import as_labels
from distsel.plotting._axes import BLUE, GREY, ORANGE, axes, literal

# More curves than this cannot be told apart by colour.
_MOST_NAMED_CURVES = 10
_MOST_POINTS = 2000
_SAMPLES_IN_A_BIN, _MOST_BINS = 15, 10
_RISK_GROUPS = {"low": BLUE, "middle": "#6b7280", "high": ORANGE}


def plot_roc(y: Any, scores: Mapping[Any, Any], ax: Any = None) -> Any:
    """A ROC curve for each class in `scores`, against the rest. A high score points to it."""
    from sklearn.metrics import roc_curve

    ax = axes(ax)
    named = len(scores) <= _MOST_NAMED_CURVES
    for name, own in scores.items():
        false_alarms, found, _ = roc_curve(np.asarray(y) == name, own)
        style = {} if named and len(scores) > 1 else {"color": BLUE, "alpha": 1 if named else 0.3}
        ax.plot(false_alarms, found, **style)
    if named:
        names = [literal(name) for name in scores]
        ax.legend(list(ax.lines), names, frameon=False, loc="lower right", fontsize="small")
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    ax.set(xlabel="1 − specificity", ylabel="sensitivity")
    return ax


def plot_calibration(happened: Any, probabilities: Any, ax: Any = None) -> Any:
    """How often something `happened`, against its probability, in bins with 95% intervals."""
    from scipy.stats import binomtest

    ax = axes(ax)
    happened, probabilities = np.asarray(happened), np.asarray(probabilities)
    n_bins = np.clip(len(happened) // _SAMPLES_IN_A_BIN, 2, _MOST_BINS)
    # Equal probabilities share a bin, or the order of the samples would show as a trend.
    edges = np.quantile(probabilities, np.arange(1, n_bins) / n_bins)
    places = np.searchsorted(edges, probabilities)
    bins = [places == place for place in np.unique(places)]
    given = [probabilities[rows].mean() for rows in bins]
    counts = [binomtest(int(happened[rows].sum()), int(rows.sum())) for rows in bins]
    low, high = np.array([count.proportion_ci(method="wilson") for count in counts]).T
    ax.plot(given, [count.statistic for count in counts], color=BLUE, marker="o")
    ax.vlines(given, low, high, color=BLUE, alpha=0.4)
    diagonal = [0, max(*given, *high)]
    ax.plot(diagonal, diagonal, color=GREY, linestyle=":")
    ax.set(xlabel="predicted probability", ylabel="observed share")
    return ax


def plot_predicted(y: Any, predictions: Any, ax: Any = None) -> Any:
    """Predicted numbers against the observed ones. Of many samples, an even spread is drawn."""
    ax = axes(ax)
    y, predictions = np.asarray(y), np.asarray(predictions)
    shown = np.argsort(y, kind="stable")[:: math.ceil(len(y) / _MOST_POINTS)]
    size = 18 if len(shown) < 300 else 6
    ax.scatter(y[shown], predictions[shown], size, color=BLUE, alpha=0.5, linewidths=0)
    diagonal = [y.min(), y.max()]
    ax.plot(diagonal, diagonal, color=GREY, linestyle=":")
    ax.set(xlabel="observed", ylabel="predicted")
    return ax


def plot_survival(y: Any, risks: Any, ax: Any = None) -> Any:
    """Kaplan-Meier curves for the thirds of the samples with low, middle and high `risks`."""
    from scipy.stats import CensoredData, ecdf

    ax = axes(ax)
    y, risks = as_labels(y), np.asarray(risks)
    thirds = np.searchsorted(np.quantile(risks, [1 / 3, 2 / 3]), risks)
    for third, (name, color) in enumerate(_RISK_GROUPS.items()):
        if len(own := y[thirds == third]):
            curve = ecdf(CensoredData.right_censored(own["time"], ~own["event"])).sf
            label = f"{name} risk: {own['event'].sum():,} events in {len(own):,}"
            steps = np.append(0, curve.quantiles), np.append(1, curve.probabilities)
            ax.step(*steps, where="post", color=color, label=label)
    ax.set(xlabel="time", ylabel="share without an event", ylim=(0, 1.02))
    ax.legend(frameon=False, fontsize="small")
    return ax
