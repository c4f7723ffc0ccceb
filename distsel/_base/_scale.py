"""Notice new data that is on another scale than the training data, such as unlogged values."""

from __future__ import annotations

import numpy as np

from distsel._messages import some
from distsel.data import Block

# All limits are in standard deviations of the training data. They are wide, since a cohort may
# rightly hold one class only. At most a sixteenth of the training rows lie beyond _FAR.
_FAR, _ABSURD = 4.0, 100.0
_NARROWEST, _WIDEST = 1 / 10, 8.0
_FEWEST_FOR_SPREAD = 10
_MOST_TO_CHECK = 200


class ScaleWarning(UserWarning):
    """New data seems to be on another scale than the model's training data."""


def off_scale(values: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Which columns are on another scale. A few may stray by chance, so one counts only if most do.

    `mean` and `scale` are those of the training data. Missing cells are NaN.
    """
    with np.errstate(over="ignore"):
        z = (values - mean) / np.where(scale > 0, scale, np.nan)
    known = z == z
    counts = known.sum(axis=0)
    n = np.maximum(counts, 1)
    # A lone sample strays further than a cohort.
    far = 2 * (abs(z) > _FAR + 3 / np.sqrt(n)).sum(axis=0) > n
    absurd = (2 * (abs(z) > _ABSURD).sum(axis=0) > n) & (counts >= _FEWEST_FOR_SPREAD)
    z = np.where(known, z.clip(-1e100, 1e100), 0)
    spread = np.sqrt((known * (z - z.sum(axis=0) / n) ** 2).sum(axis=0) / n)
    # A rare feature is often constant in a new cohort.
    stretched = (spread > _WIDEST) | ((spread < _NARROWEST) & (spread > 1e-12))
    off = far | (stretched & (counts >= _FEWEST_FOR_SPREAD))
    return off if 2 * off.sum() > np.count_nonzero(counts) else absurd


def doubt_about_scale(
    block: Block, mean: np.ndarray, scale: np.ndarray, names: np.ndarray
) -> str | None:
    """If an even sample of a block's cells is `off_scale`, that in words."""
    if 0 in block.shape:
        return None
    rows, columns = (slice(None, None, -(-length // _MOST_TO_CHECK)) for length in block.shape)
    values = block.part(rows, columns).to_float()
    if not (off := off_scale(values, mean[columns], scale[columns])).any():
        return None
    j = int(off.argmax())
    with np.errstate(over="ignore"):
        here = f"{np.nanmean(values[:, j]):.3g} ± {np.nanstd(values[:, j]):.3g}"
    return (
        "The data seems to be on another scale than the model's training data. The feature"
        f" {some([names[columns][j]])}, for one, is {here} here, and was {mean[columns][j]:.3g} ±"
        f" {scale[columns][j]:.3g}. Prepare the data as in training, with the same units and"
        " logarithms."
    )
