"""Credible sets: for each pick, a few correlated columns of which one has the effect."""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

from distsel.selection._settings import SETTINGS
from distsel.selection.inference._posterior import sample_models
from distsel.selection.inference._regression import Regression
from distsel.selection.inference._thresholds import Thresholds


def credible_sets(
    fit: Regression, thresholds: Thresholds, q_values: np.ndarray, seed: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each pick's set, as positions in the pool, and its chance of holding no effect.

    A pick that is like no other column stands in for none, so its chance is at most its q-value.
    """
    correlations = fit.correlations()
    statistics = fit.in_place_of_picks()
    sets = [
        _candidates(pick, statistics[i], correlations[i], thresholds.likeness)
        for i, pick in enumerate(fit.picks)
    ]
    alone = (correlations > thresholds.chance_correlation).sum(axis=1) <= 1
    if alone.all():
        return sets, q_values

    draws = sample_models(fit, thresholds.n_columns, np.random.default_rng(seed))
    sets = [_thinned(members, r, draws) for members, r in zip(sets, correlations, strict=True)]
    hits = np.array([np.isin(draws, members).any(axis=1).mean() for members in sets])
    misses = SETTINGS.posterior_caution * (1 - hits)
    return sets, np.where(alone, np.minimum(misses, q_values), misses)


def _candidates(
    pick: int, statistics: np.ndarray, correlations: np.ndarray, likeness: float
) -> np.ndarray:
    """The pick, and the fewest columns like it that together have most of the likelihood."""
    alike = np.flatnonzero(correlations >= likeness)
    weights = softmax(statistics[alike] / (2 * SETTINGS.set_temperature)).astype(np.float32)
    ranked = np.argsort(-weights, kind="stable")
    last = ranked[np.cumsum(weights[ranked]).searchsorted(SETTINGS.set_coverage)]
    # Columns that tie go in together.
    members = alike[ranked[weights[ranked] >= weights[last]]]
    members = np.concatenate([[pick], members[members != pick]])
    distinct = np.cumsum(correlations[members] ** 2 <= SETTINGS.near_copy)
    return members[distinct < SETTINGS.largest_set]


def _thinned(members: np.ndarray, correlations: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The members that the sampler uses. Near-copies stay, since they split their draws."""
    held = (draws[:, :, None] == members).any(axis=1)
    shares = np.bincount(held.argmax(axis=1), held.any(axis=1), len(members)) / len(draws)
    is_copy = correlations[members] ** 2 > SETTINGS.near_copy
    return members[is_copy | (shares >= SETTINGS.member_share)]
