"""Samples in the space that separates their classes."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel.data import as_vector
from distsel.identity import check_sample_order
from distsel.plotting._axes import literal, prepare


def plot_projection(model: Any, X: Any, y: Any = None, ax: Any = None) -> Any:
    """A `FisherDiscriminant`'s first two directions, or histograms if it has only one."""
    ax = prepare(model, ax)
    points = np.asarray(model.transform(X))
    check_sample_order(X, y, "y")
    labels = as_vector(X.labels if y is None else y)
    classes = np.unique(labels)
    edges = np.histogram_bin_edges(points[:, 0], 30)
    marks = []
    for number, label in enumerate(classes):
        own = points[labels == label]
        if points.shape[1] == 1:
            marks.append(ax.hist(own[:, 0], edges, alpha=0.6)[2])
        else:
            # The colours repeat after ten.
            marker = "os^Dv"[number // 10 % 5]
            marks.append(ax.scatter(own[:, 0], own[:, 1], s=14, alpha=0.7, marker=marker))
    second = "samples" if points.shape[1] == 1 else "second direction"
    ax.set(xlabel="first direction", ylabel=second)
    ax.legend(marks, map(literal, classes), frameon=False, ncols=len(classes) // 13 + 1)
    return ax
