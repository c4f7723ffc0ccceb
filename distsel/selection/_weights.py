"""How many samples a set of sample weights is worth."""

from __future__ import annotations

import numpy as np

from distsel.selection._settings import SETTINGS


def as_counts(weights: np.ndarray) -> np.ndarray:
    """The weights, on a scale where their sum is the number of samples that they are worth.

    Small whole numbers count repeated rows. Other weights, such as a survey's, add no evidence.
    """
    if (weights == weights.round()).all() and weights.max() <= SETTINGS.most_repeats:
        return weights
    return weights * (effective_size(weights) / weights.sum())


def effective_size(weights: np.ndarray) -> float:
    """Kish's effective size: how many rows of equal weight would give as exact a mean."""
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))
