"""Choose the ridge from the data.

If the picks' true weights are drawn at random, the best ridge is the noise's variance over theirs:
k (1 − R²) / R² for k picks. A pick that does not stand clear of the noise was itself fitted to it,
and counts as many. So the ridge is small while every pick is clear, and large beyond that.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import chdtri

from distsel.selection._settings import SETTINGS
from distsel.selection.losses import RegressionLoss

if TYPE_CHECKING:
    from distsel.selection._pool import Pool


@dataclass(frozen=True)
class Signal:
    """How much the best columns explain.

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


class Measurement(NamedTuple):
    """A pool's signal, and where its clear columns are. The strong ones are clear by far."""

    signal: Signal
    clear: np.ndarray
    strong: np.ndarray


def measure_signal(pool: Pool) -> Measurement:
    """Select forward from a pool that has no pick yet."""
    problem, loss = pool.problem, pool.problem.loss
    n_samples, degrees = problem.weights.sum(), max(loss.n_outputs - 1, 1)
    by_chance = chdtri(degrees, SETTINGS.clear_level / problem.n_columns) / degrees
    # Forced columns that fit perfectly leave no curvature.
    curvature = max(float(pool.curvature.sum()), 1e-300)
    overlap = pool.mean_squared_correlation() - 1 / float(n_samples)
    clear, strong, noise = (_by_fits if loss.is_steep else _by_least_squares)(pool, by_chance)
    least = SETTINGS.least_steep_ridge if loss.is_steep else SETTINGS.least_ridge
    return Measurement(Signal(len(clear), noise, curvature, overlap, least), clear, strong)


def _by_least_squares(pool: Pool, by_chance: float) -> tuple[np.ndarray, np.ndarray, float]:
    """The clear and strong columns and the `noise`, from regressing the residuals on the pool."""
    problem, n_samples = pool.problem, pool.problem.weights.sum()
    total = (pool.fit.residuals**2 / problem.loss.weights).sum()
    # A panel pays for its fit by its ridge, and not in degrees of freedom.
    penalty = (pool.fit.coef**2 * problem.penalties(problem.n_fixed)).sum()
    total += penalty * pool.curvature.sum() / problem.loss.weights.sum()
    n_free = n_samples - problem.n_unpenalized - 1
    clear, costs, left = _regress_forward(pool, total, n_free, by_chance)
    if not len(clear):
        return clear, clear, float(1e9 / n_samples)

    def unexplained(absorbed: float | np.ndarray) -> float:
        """1 − R² on new samples, if each clear column has fitted noise worth this χ²."""
        return float(left * np.prod(1 + absorbed / (n_free - np.arange(len(clear)))))

    def chi_squares(share: float) -> np.ndarray:
        return n_samples * costs / share

    share = unexplained(by_chance)
    if isinstance(problem.loss, RegressionLoss):
        # A column that barely passed may be all luck. One far beyond chance had no need of it.
        for _ in range(SETTINGS.luck_rounds):
            share = unexplained(by_chance**2 / chi_squares(share).clip(by_chance, by_chance**2))
    strong = clear[chi_squares(share) > SETTINGS.strong_margin * by_chance]
    return clear, strong, float(share / max(1 - share, 1e-9) / n_samples)


def _regress_forward(
    pool: Pool, total: float, n_free: float, by_chance: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Add the best column for as long as it beats chance.

    Returns those columns, what dropping each would cost, and what they leave unexplained. The last
    two are shares of the residuals' `total` sum of squares.
    """
    from distsel.selection._compiled import sweep

    table, inside = pool.least_squares_table(), pool.inside.copy()

    def gains() -> np.ndarray:
        return (table[len(inside) :] ** 2).sum(axis=0) / np.abs(table.diagonal())

    added: list[int] = []
    left = total
    while not inside.all() and left > 0 and len(added) < n_free:
        outside = np.where(inside, 0, gains())
        best = int(np.argmax(outside >= outside.max() * (1 - SETTINGS.tie)))
        if (1 - outside[best] / left) * (1 + by_chance / (n_free - len(added))) >= 1:
            break
        sweep(table, inside, best)
        added.append(best)
        left -= outside[best]
    total = max(total, 1e-300)
    return np.array(added, np.intp), gains()[added] / total, max(left / total, 1e-30)


def _by_fits(pool: Pool, by_chance: float) -> tuple[np.ndarray, np.ndarray, float]:
    """The same from fits of the loss, whose gains are measured against the residuals' dispersion.

    Strong columns that are still outside inflate that, so a later pick can clear earlier ones.
    """
    problem, n_samples = pool.problem, pool.problem.weights.sum()
    first = last = pool.fit.objective
    clear, noise = np.empty(0, np.intp), 1e9
    least = problem.loss.least_dispersion * problem.weight_of_a_sample
    for size, (picks, fit, curvature) in enumerate(pool.forward_fits(), 1):
        n_free = n_samples - problem.n_unpenalized - size
        gain, last = last - fit.objective, fit.objective
        if n_free <= 0 or gain <= by_chance * last / n_free:
            break
        squares = (fit.residuals**2 / problem.weights).sum()
        dispersion = max(squares / curvature * n_samples / n_free, least)
        explained = 2 * (first - last) - size * by_chance * dispersion
        if 2 * gain > by_chance * dispersion and explained > 0:
            clear, noise = picks, float(dispersion / explained)
    # The dispersion is too rough to call a column strong.
    return clear, clear[:0], noise
