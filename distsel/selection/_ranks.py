"""Ranks in place of values that have a long tail."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from distsel.selection._settings import SETTINGS

# Genotypes have no more values, with the mean for a missing call. Ranks would hardly change them.
_MOST_CALLS = 4
# Ranking takes several copies, so only so many cells are ranked at a time.
_TILE_CELLS = 2**20


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Each row's ranks as normal z-scores. For log-normal values, those are the logarithms."""
    from scipy.stats import rankdata

    # Rounded, so that values which tie in theory tie in fact.
    ranks = rankdata(values.astype(np.float32), axis=1)
    scores = ndtri((ranks - 0.5) / values.shape[1])
    scores -= scores.mean(axis=1, keepdims=True)
    return scores / np.maximum(scores.std(axis=1, keepdims=True), 1e-9)


def are_skewed(z: np.ndarray) -> bool:
    """Whether most rows of z-scores are like intensities that were not logged."""
    is_skewed = (z * z * z).mean(axis=1) > SETTINGS.unlogged_skew * (z * z).mean(axis=1) ** 1.5
    count = sum(len(np.unique(z[i].round(6))) > _MOST_CALLS for i in np.flatnonzero(is_skewed))
    return 2 * count > len(z)


def toward_ranks(z: np.ndarray, share: float) -> np.ndarray:
    """Z-scores, moved this share of the way to their normal scores. Half is like a square root."""
    if not share:
        return z
    tiles = np.array_split(z, min(z.size // _TILE_CELLS, len(z)) + 1)
    return np.concatenate([tile + share * (normal_scores(tile) - tile) for tile in tiles])
