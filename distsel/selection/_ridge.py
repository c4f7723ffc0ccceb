"""Choose the ridge from the data.

If the picks' true weights are drawn at random, the best ridge is the noise's variance over theirs:
k (1 − R²) / R² for k picks. A pick that does not stand clear of the noise was itself fitted to it,
and counts as many. So the ridge is small while every pick is clear, and large beyond that.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scipy.special import chdtri

from distsel.selection._settings import SETTINGS

if TYPE_CHECKING:
    from distsel.selection._pool import Pool


@dataclass(frozen=True)
class Signal:
    """How much the first pool explains.

    Attributes
    ----------
    n_clear : how many columns explain more than the best of so many columns of noise would.
    noise : (1 − R²) / (n R²), where R² is theirs, less what noise would have reached.
    curvature : the loss's, along a standardised column. A ridge as large halves a weight.
    overlap : the mean r² among the pool's columns, beyond chance.
    least : the least share of the curvature that a ridge has.
    """

    n_clear: int
    noise: float
    curvature: float
    overlap: float
    least: float = SETTINGS.least_ridge

    def ridge(self, n_picks: int, doubtful_cost: float, largest: float) -> float:
        n_doubtful = max(n_picks - self.n_clear, 0)
        share = (n_picks + doubtful_cost * n_doubtful) * self.noise
        share = min(max(share, self.least), largest)
        # On a grid, the ridge is the same whatever rounding the pool's cells had.
        return 2 ** (round(2 * math.log2(share)) / 2) * self.curvature


def measure_signal(pool: Pool) -> Signal:
    """Select forward from a pool that has no pick yet."""
    problem, loss = pool.problem, pool.problem.loss
    n_samples, degrees = problem.weights.sum(), max(loss.n_outputs - 1, 1)
    by_chance = chdtri(degrees, SETTINGS.clear_level / problem.n_columns) / degrees
    # Forced columns that fit perfectly leave no curvature.
    curvature = max(float(pool.curvature.sum()), 1e-300)
    overlap = pool.mean_squared_correlation() - 1 / float(n_samples)
    if loss.is_steep:
        return Signal(*_by_fits(pool, by_chance), curvature, overlap, SETTINGS.least_steep_ridge)
    return Signal(*_by_least_squares(pool, by_chance), curvature, overlap)


def _by_least_squares(pool: Pool, by_chance: float) -> tuple[int, float]:
    """A signal's `n_clear` and `noise`, from regressing the fit's residuals on the columns."""
    problem, n_samples = pool.problem, pool.problem.weights.sum()
    left = (pool.fit.residuals**2 / problem.loss.weights).sum()
    # A panel pays for its fit by its ridge, and not in degrees of freedom.
    penalty = (pool.fit.coef**2 * problem.penalties(problem.n_fixed)).sum()
    left += penalty * pool.curvature.sum() / problem.loss.weights.sum()
    n_clear, unexplained = 0, 1.0
    for gain in pool.least_squares_gains():
        n_free = n_samples - problem.n_unpenalized - n_clear - 1
        if n_free <= 0 or left <= 0:
            break
        if (factor := (1 - gain / left) * (1 + by_chance / n_free)) >= 1:
            break
        left, n_clear, unexplained = left - gain, n_clear + 1, unexplained * max(factor, 0)
    return n_clear, float(unexplained / max(1 - unexplained, 1e-9) / n_samples)


def _by_fits(pool: Pool, by_chance: float) -> tuple[int, float]:
    """The same from fits of the loss, whose gains are measured against the residuals' dispersion.

    Strong columns that are still outside inflate that, so a later pick can clear earlier ones.
    """
    problem, n_samples = pool.problem, pool.problem.weights.sum()
    first = last = pool.fit.objective
    n_clear, noise, least = 0, 1e9, problem.loss.least_dispersion * problem.weight_of_a_sample
    for size, (fit, curvature) in enumerate(pool.forward_fits(), 1):
        n_free = n_samples - problem.n_unpenalized - size
        gain, last = last - fit.objective, fit.objective
        if n_free <= 0 or gain <= by_chance * last / n_free:
            break
        squares = (fit.residuals**2 / problem.weights).sum()
        dispersion = max(squares / curvature * n_samples / n_free, least)
        explained = 2 * (first - last) - size * by_chance * dispersion
        if 2 * gain > by_chance * dispersion and explained > 0:
            n_clear, noise = size, float(dispersion / explained)
    return n_clear, noise
