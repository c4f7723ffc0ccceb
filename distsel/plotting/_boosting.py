"""How boosting and a cascade progress."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from distsel.data import as_vector
from distsel.identity import check_sample_order
from distsel.plotting._axes import BLUE, GREY, ORANGE, prepare, whole_numbers


def plot_boosting(model: Any, X: Any = None, y: Any = None, ax: Any = None) -> Any:
    """Each stump's weighted error and, given `X` and `y`, the whole model's after each round."""
    ax = prepare(model, ax)
    rounds = np.arange(1, len(model.estimator_errors_) + 1)
    ax.plot(rounds, model.estimator_errors_, color=GREY, label="the round's stump")
    if X is not None:
        check_sample_order(X, y, "y")
        labels = as_vector(X.labels if y is None else y)
        errors = [1 - balanced_accuracy_score(labels, guess) for guess in model.staged_predict(X)]
        ax.plot(rounds, errors, color=BLUE, label="all stumps so far, balanced")
    ax.set(xlabel="round", ylabel="error", ylim=(0, None))
    whole_numbers(ax.xaxis)
    ax.legend(frameon=False)
    return ax


def plot_cascade(cascade: Any, ax: Any = None) -> Any:
    """The shares of a cascade's training positives and negatives that are left after each stage."""
    ax = prepare(cascade, ax)
    for rate, label, color in [
        ("detection_rate", "positives", BLUE),
        ("false_positive_rate", "negatives", ORANGE),
    ]:
        left = np.cumprod([1.0, *(getattr(stage, rate) for stage in cascade.stages_)])
        ax.plot(np.where(left > 0, left, np.nan), color=color, marker="o", label=label)
    ax.set(xlabel="stage", ylabel="share that passes", yscale="log")
    whole_numbers(ax.xaxis)
    ax.legend(frameon=False)
    return ax
