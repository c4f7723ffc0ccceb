"""What R² stands to lose to values larger than any in the samples.

On intensities that were not logged, an effect usually levels off, and a linear model overshoots at
large values. Much of its squared error is then in rare samples, of which a study may have none.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from distsel._base import Numbers, Outcome
from distsel.selection._ranks import normal_scores

# A log-normal curve is fitted to the median, and to the quantiles this far from either end.
_OUTER = 0.05
_FEWEST_VALUES = 10
# Its σ is raised by this share over √n. A selection favours columns that have shown no outlier.
_CAUTION, _CAUTION_IF_SELECTED = 2.0, 4.0
# It is followed for so many normal deviations beyond the largest value that is expected.
_REACH, _STEPS = 2.0, 50
# But only to so many times the largest that was seen, since it suits no column with two modes.
_FURTHEST = 30
_NEGLIGIBLE = 1e-3


class UnseenLoss(NamedTuple):
    """That loss, from the forced columns and from the picks."""

    forced: float = 0.0
    picks: float = 0.0

    @staticmethod
    def applies_to(outcome: Outcome) -> bool:
        return isinstance(outcome, Numbers) and outcome.measure == "r2"

    @classmethod
    def of(
        cls, values: np.ndarray, slopes: np.ndarray, y: np.ndarray, n_forced: int, *, is_own: bool
    ) -> UnseenLoss:
        """For a linear model whose first columns are forced, on its own samples or on a cohort."""
        medians, squares = _unseen_squares(values, _CAUTION_IF_SELECTED if is_own else _CAUTION)
        slopes, y = slopes / y.std(), y / y.std()
        if (losses := slopes**2 * squares).sum() < _NEGLIGIBLE:
            return cls()
        # The model overshoots only as far as the outcome follows the ranks, and not the values.
        effects = np.nan_to_num(values - medians) * slopes
        design = np.array([effects.sum(axis=1), effects.std(axis=0) @ normal_scores(effects.T)]).T
        by_values, by_ranks = np.linalg.lstsq(design - design.mean(axis=0), y)[0]
        losses *= np.clip(by_ranks / max(by_values + by_ranks, 1e-9), 0, 1) ** 2
        return cls(float(losses[:n_forced].sum()), float(losses[n_forced:].sum()))


def _unseen_squares(values: np.ndarray, caution: float) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and what unseen values add to its mean square about that."""
    ordered, squares = np.sort(values, axis=0), np.zeros(values.shape[1])
    # The least value may be a floor, as zero is. Missing values are sorted last.
    first, counts = (ordered == ordered[0]).sum(axis=0), (ordered > ordered[0]).sum(axis=0)
    places = first + np.outer([_OUTER, 0.5, 1 - _OUTER, 1], counts - 1).round().astype(np.intp)
    quantiles = np.take_along_axis(ordered, places.clip(0, len(values) - 1), axis=0)
    low, _, high, most = quantiles - quantiles[1]
    skewed = (counts >= _FEWEST_VALUES) & (high > -1.01 * low) & (low < 0)
    low, high, most, counts = low[skewed], high[skewed], most[skewed], counts[skewed]

    ratio, step = (high / -low) ** (1 + caution / np.sqrt(counts)), _REACH / _STEPS
    z = step * np.arange(_STEPS)[:, None] - ndtri(1 / counts)
    curve = np.minimum(high * (ratio ** (z / -ndtri(_OUTER)) - 1) / (ratio - 1), _FURTHEST * most)
    chances = step * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * counts / len(values)
    squares[skewed] = (chances * curve**2).sum(axis=0)
    return quantiles[1], squares
