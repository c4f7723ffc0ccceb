"""Which of a few features mark each class."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from distsel._base import Classes
from distsel.data import ColumnSource, as_block
from distsel.engine import fetch_columns

# A feature that is so seldom higher in a class than in the others is no marker of it.
_LEAST_AUC = 0.55


def marker_table(
    source: ColumnSource, columns: np.ndarray, names: np.ndarray, outcome: Classes, count: int
) -> Any:
    """For each class, up to `count` of the columns, as `ForwardSVMSelector.find_markers` says."""
    import pandas as pd

    codes, sizes = outcome.codes, np.bincount(outcome.codes)
    shares = sparse.csr_array((1 / sizes[codes], (codes, np.arange(len(codes)))))
    block = as_block(fetch_columns(source, columns), source.subset(columns=columns))
    tables = []
    for place, name in enumerate(names):
        values = block.to_float(slice(place, place + 1))[:, 0]
        values = np.nan_to_num(values, nan=np.nanmean(values) if (values == values).any() else 0)
        detected, mean = shares @ (values > 0), shares @ values
        table = {
            "class": outcome.classes,
            "feature": name,
            "auc": _aucs(values, codes, shares),
            "detected": detected,
            "detected_elsewhere": _elsewhere(detected),
            "mean": mean,
            "mean_elsewhere": _elsewhere(mean),
        }
        tables.append(pd.DataFrame(table))
    every = pd.concat(tables, ignore_index=True)
    every = every[every.auc >= _LEAST_AUC].sort_values(["class", "auc"], ascending=[True, False])
    return every.groupby("class").head(count).reset_index(drop=True)


def _aucs(values: np.ndarray, codes: np.ndarray, shares: Any) -> np.ndarray:
    """The chance that a sample of each class outranks one of another class, with ties as halves."""
    ranks = np.unique(values, return_inverse=True)[1]
    # Each class has a mass of one, and outranks half of its own.
    masses = np.bincount(ranks, 1 / np.bincount(codes)[codes])
    outranked = shares @ (masses.cumsum() - masses / 2)[ranks]
    return (outranked - 0.5) / (len(outranked) - 1)


def _elsewhere(by_class: np.ndarray) -> np.ndarray:
    """The mean over the other classes, so that a large one does not hide the rest."""
    return (by_class.sum() - by_class) / (len(by_class) - 1)
