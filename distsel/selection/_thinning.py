"""Learn from part of each large class, and from all of each small one.

Among many classes, the error of a fit is mostly that of the small ones. Past a few thousand
samples, a class only adds to the work.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from distsel._base import Classes, Training
from distsel.selection._settings import SETTINGS


def thin(training: Training[Classes], most_rows: int, seed: int) -> Training[Classes]:
    """About so many of the rows, with weights that keep each class's share.

    The rows depend only on the classes and the seed, so they are the same for any layout.
    """
    codes = training.outcome.codes
    sizes = np.bincount(codes)
    kept = np.minimum(sizes, max(_ceiling(sizes, most_rows), SETTINGS.least_kept_of_a_class))
    if (kept == sizes).all():
        return training
    # Thinning has a random stream of its own, so it is independent of folds drawn from the seed.
    (rng,) = np.random.default_rng(seed).spawn(1)
    shuffled = rng.permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    places = np.arange(len(codes)) - np.repeat(sizes.cumsum() - sizes, sizes)
    rows = np.sort(by_class[places < np.repeat(kept, sizes)])
    weights = (sizes / kept * (len(rows) / len(codes)))[codes[rows]]
    return replace(
        training,
        matrix=training.matrix[rows],
        rows=training.rows[rows],
        outcome=training.outcome.take(rows),
        weights=weights,
        is_thinned=True,
    )


def _ceiling(sizes: np.ndarray, total: int) -> int:
    """The most rows that each class may keep, if all together are to keep at most `total`."""
    ascending = np.sort(sizes)
    in_smaller = ascending.cumsum() - ascending
    return int(((total - in_smaller) // np.arange(len(sizes), 0, -1)).max())


def rows_needed(n_weights: int, accuracy: float, n_classes: int) -> float:
    """How many rows a model needs, with so many weights for a class and this balanced accuracy.

    Each weight fits about 1 / n of the outcome's variance by chance. The share that the model
    explains is about the square of how far its accuracy is on the way from chance to one.
    """
    progress = max((accuracy * n_classes - 1) / (n_classes - 1), 1e-9)
    return n_weights / (SETTINGS.most_fitted_noise * progress**2)
