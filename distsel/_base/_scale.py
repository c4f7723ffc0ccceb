"""Notice new data that is on another scale than the training data, such as unlogged values."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from distsel._messages import some
from distsel.data import Block

# These limits are in standard deviations of the training data. They are wide, since a cohort may
# rightly hold one class only. At most a sixteenth of the training rows lie beyond _FAR.
_FAR, _ABSURD = 4.0, 100.0
_NARROWEST, _WIDEST = 1 / 10, 8.0
# How far a score may lie beyond those of training, as a share of their range.
_OVERSHOOT = 0.25
_FEWEST_FOR_SPREAD = 10
_MOST_TO_CHECK = 200
_TILE_CELLS = 2**20


class ScaleWarning(UserWarning):
    """New data seems to be on another scale than the model's training data."""


@dataclass(frozen=True)
class TrainingScale:
    """What a model's columns and scores were like in training.

    Attributes
    ----------
    quartiles : five rows, from each column's minimum to its maximum. Older models have none.
    score_range : two rows, with each output's lowest and highest score, if they are known.
    """

    mean: np.ndarray
    scale: np.ndarray
    quartiles: np.ndarray | None = None
    score_range: np.ndarray | None = None

    def strays(self, values: np.ndarray) -> np.ndarray:
        """Which columns are far away, or much wider or narrower. Missing cells are NaN."""
        z = self._z_scores(values)
        is_new = self._is_new(values)
        known = ~np.isnan(z)
        n = np.maximum(known.sum(axis=0), 1)
        # A lone sample strays further than a cohort.
        far = 2 * (is_new & (abs(z) > _FAR + 3 / np.sqrt(n))).sum(axis=0) > n
        z = np.where(known, z.clip(-1e100, 1e100), 0)
        spread = np.sqrt((known * (z - z.sum(axis=0) / n) ** 2).sum(axis=0) / n)
        wide = (spread > _WIDEST) & (5 * is_new.sum(axis=0) > n)
        # A rare feature is often constant in a new cohort, or has only a few small counts.
        narrow = (spread < _NARROWEST) & (spread > 1e-12) & (values % 1 > 0).any(axis=0)
        if self.quartiles is not None:
            # One class alone may be narrow too, but it lies where many training values did.
            # Zeros are no sign of that, since they stay zeros on most scales.
            inner = np.where(self.quartiles == 0, np.nan, self.quartiles)[1:]
            lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
            narrow &= ~((lowest <= inner) & (inner <= highest)).any(axis=0)
        return far | ((wide | narrow) & (n >= _FEWEST_FOR_SPREAD))

    def doubt(self, block: Block, scores: np.ndarray | None, names: np.ndarray) -> str | None:
        """Why a block of the columns, with the model's `scores`, seems to be on another scale."""
        if 0 in block.shape:
            return None
        # An even sample of the cells tells as much as all of them.
        rows, columns = (slice(None, None, math.ceil(n / _MOST_TO_CHECK)) for n in block.shape)
        values = block.part(rows, columns).to_float()
        part = self._of_columns(columns)
        j = part._column_to_blame(values, None if scores is None else scores[rows])
        if j is None:
            return None
        with np.errstate(over="ignore"):
            here = f"{np.nanmean(values[:, j]):.3g} ± {np.nanstd(values[:, j]):.3g}"
        return (
            "The data seems to be on another scale than the model's training data. The feature"
            f" {some([names[columns][j]])}, for one, is {here} here, and was {part.mean[j]:.3g} ±"
            f" {part.scale[j]:.3g}. Prepare the data as in training, with the same units and"
            " logarithms."
        )

    def _column_to_blame(self, values: np.ndarray, scores: np.ndarray | None) -> int | None:
        """A column that shows the values to be on another scale, or None if they are not."""
        # A few columns may stray by chance, so they count only if most do.
        strays = self.strays(values)
        n_known = (~np.isnan(values)).sum(axis=0) * (self.scale > 0)
        if 2 * strays.sum() > np.count_nonzero(n_known):
            return int(strays.argmax())

        # But one column is enough if most of its values are absurd.
        is_new = self._is_new(values)
        z = np.nan_to_num(abs(self._z_scores(values)), posinf=1e100)
        is_absurd = 2 * (is_new & (z > _ABSURD)).sum(axis=0) > n_known
        is_absurd &= n_known >= _FEWEST_FOR_SPREAD
        if is_absurd.any():
            return int(is_absurd.argmax())

        if scores is not None and self._overshoot(scores, is_new):
            return int((z * is_new).sum(axis=0).argmax())
        return None

    def _overshoot(self, scores: np.ndarray, is_new: np.ndarray) -> bool:
        """Whether new values take most samples' scores far beyond all those of training."""
        if self.score_range is None:
            return False
        lowest, highest = self.score_range
        n = len(scores)
        scores = scores.reshape(n, -1)
        margin = (_OVERSHOOT + 3 / n) * (highest - lowest)
        beyond = (margin > 0) & ((scores < lowest - margin) | (scores > highest + margin))
        return bool(2 * (beyond.any(axis=1) & is_new.any(axis=1)).sum() > n)

    def _z_scores(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return (values - self.mean) / np.where(self.scale > 0, self.scale, np.nan)

    def _is_new(self, values: np.ndarray) -> np.ndarray:
        """Which cells lie outside what training saw."""
        lowest, highest = (self.mean,) * 2 if self.quartiles is None else self.quartiles[[0, -1]]
        # Training may have had nobody with two copies of a rare allele.
        is_call = np.isin(values, (0, 1, 2)) & (self.mean >= 0) & (self.mean <= 2)
        # Training may have rounded its values to float32.
        slack = 1e-3 * self.scale
        is_outside = (values < lowest - slack) | (values > highest + slack)
        return is_outside & ~is_call & (self.scale > 0)

    def _of_columns(self, columns: slice) -> TrainingScale:
        quartiles = None if self.quartiles is None else self.quartiles[:, columns]
        return replace(
            self, mean=self.mean[columns], scale=self.scale[columns], quartiles=quartiles
        )


def find_quartiles(read: Callable[[slice], np.ndarray], n_rows: int, width: int) -> np.ndarray:
    """The `TrainingScale.quartiles` of the columns that `read` gives, a few at a time."""
    quartiles = np.empty((5, width))
    step = _TILE_CELLS // n_rows + 1
    for start in range(0, width, step):
        tile = slice(start, start + step)
        # NaN is sorted last.
        values = np.sort(read(tile), axis=0)
        last = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
        quartiles[:, tile] = np.take_along_axis(values, np.arange(5)[:, None] * last // 4, axis=0)
    return quartiles


def find_score_range(scores: np.ndarray) -> np.ndarray:
    """The `TrainingScale.score_range` of scores with a row for each sample."""
    scores = scores.reshape(len(scores), -1)
    return np.array([scores.min(axis=0), scores.max(axis=0)])
