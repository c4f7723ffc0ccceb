"""The p-value of one column, far out in the tail, without shuffling.

It is that of the column's correlation with the residuals, if the column's values were dealt out at
random. That asks nothing of the outcome's model, so it serves every loss, and holds for a model
that overfits. For a normal column it is the t-test. Corrections make it hold for others:

- The variance is summed stratum by stratum, so that groups and noisy batches count in full.
- A column that is noisier among the cases, or groups whose own scores disagree, count for less.
- Rare or skewed values on both sides make large correlations far likelier than the t-test says.
  The statistic is scaled down to the likelihood ratio of the two sides' own distributions.
"""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc, softmax

from distsel.selection._settings import SETTINGS
from distsel.selection.inference._exchange import Exchange

_LEAST_P = 1e-300
_NEWTON_STEPS = 15


def t_test(r2: np.ndarray, freedom: int, n_outputs: int) -> np.ndarray:
    """The χ² statistic, with Bartlett's correction, for these squared partial correlations."""
    return -max(freedom - 1 - n_outputs / 2, 0) * np.log1p(-np.clip(r2, 0, 1 - 1e-15))


def test_column(
    x: np.ndarray, residuals: np.ndarray, freedom: int, exchange: Exchange, noise: np.ndarray
) -> tuple[float, float]:
    """The p-value and the χ² statistic of a column, from which the model has been taken out.

    Parameters
    ----------
    residuals : orthonormal rows.
    freedom : the degrees of freedom that the model leaves.
    noise : the variance of a typical column in each component of the `exchange`.
    """
    r, variance, excess = score_variance(x, residuals, exchange, noise)
    if variance <= 0:
        return 1.0, 0.0
    shape = _tail_shape(x, r)
    r2 = (r @ x) ** 2 / variance / len(x)
    plain, with_excess = t_test(np.array([r2, r2 / excess]), freedom, len(residuals))
    statistic = float(min(shape * plain, with_excess, exchange.most_significant(r, x)))
    # Where a few samples decide, the distribution has steps, and only Chernoff's bound is safe.
    bound = (1 - shape) * np.exp(-statistic / 2)
    return float(max(chdtrc(len(residuals), statistic), bound, _LEAST_P)), statistic


def score_variance(
    x: np.ndarray, residuals: np.ndarray, exchange: Exchange, noise: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """The combination of the outputs that a column follows best, and their score's variance.

    The third result is how many times larger the column's own noise makes that variance.
    """
    r = (residuals @ x) @ residuals
    if r @ r <= 1e-200:
        return r, 0.0, 1.0
    variance = _variance(exchange.energy(r), exchange.energy(x), exchange, noise)
    return r, variance, exchange.excess_variance(r, x, variance)


def _variance(r: np.ndarray, x: np.ndarray, exchange: Exchange, noise: np.ndarray) -> float:
    """The score's variance, from the energies of the residuals `r` and of the column `x`.

    Within a variance group, the column's energy may be shared out evenly or in proportion to
    `noise`. Whichever gives the larger variance is taken.
    """
    freedom = exchange.freedom
    sums = exchange.variance_groups.sums(np.array([x, r, freedom, r * noise, freedom * noise]))
    x, even_r, even_total, noisy_r, noisy_total = np.maximum(sums, 1e-150)
    return float(max(x @ (even_r / even_total), x @ (noisy_r / noisy_total)))


def _tail_shape(x: np.ndarray, r: np.ndarray) -> float:
    """The likelihood ratio of the correlation under shuffles, as a share of a normal one's.

    Both sides are binned. The least surprising table with the same margins and correlation is
    that of a multinomial logit, P(b | a) ∝ exp(βᵦ + θ xₐ rᵦ), which Newton's method fits. For two
    binary sides this is the G-test, and for two normal ones the share is 1.
    """
    rows, x_values = _binned(x)
    columns, r_values = _binned(r)
    if min(len(x_values), len(r_values)) < 2:
        return 1.0
    counts = np.bincount(rows * len(r_values) + columns, minlength=len(x_values) * len(r_values))
    table = counts.reshape(len(x_values), -1) / len(x)
    products = np.outer(x_values, r_values)
    x_margin, r_margin = table.sum(axis=1), table.sum(axis=0)
    correlation = float(np.vdot(table, products))
    normal = -np.log1p(-min(correlation**2, 1 - 1e-15)) / 2
    if normal < 1e-12:
        return 1.0

    def evaluate(coef: np.ndarray) -> tuple[float, np.ndarray]:
        shares = softmax(np.log(r_margin) + coef[:-1] + coef[-1] * products, axis=1)
        return float(np.vdot(table, np.log(np.maximum(shares, _LEAST_P) / r_margin))), shares

    coef = np.zeros(len(r_values) + 1)
    ratio, shares = 0.0, np.tile(r_margin, (len(x_values), 1))
    hessian = np.empty((len(coef), len(coef)))
    for _ in range(_NEWTON_STEPS):
        fitted = shares * x_margin[:, None]
        centred = products - (shares * products).sum(axis=1, keepdims=True)
        gradient = np.append(r_margin - fitted.sum(axis=0), correlation - np.vdot(fitted, products))
        hessian[:-1, :-1] = np.diag(fitted.sum(axis=0)) - fitted.T @ shares
        hessian[-1, :-1] = hessian[:-1, -1] = (fitted * centred).sum(axis=0)
        hessian[-1, -1] = np.vdot(fitted, centred**2)
        step = np.linalg.solve(hessian + 1e-10 * np.eye(len(coef)), gradient)
        if gradient @ step < 2e-3 * ratio or ratio >= normal:
            break
        while (trial := evaluate(coef + step))[0] < ratio - 1e-12:
            step /= 2
        coef = coef + step
        ratio, shares = trial
    return min(ratio / normal, 1.0)


def _binned(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's bin, of equal width, and the occupied bins' means as z-scores."""
    # Not quite a whole number of bins, so that evenly spaced values miss the edges.
    scale = (SETTINGS.tail_bins - 0.0137) / max(np.ptp(values), 1e-300)
    bins = ((values - values.min()) * scale).astype(np.intp)
    counts = np.bincount(bins)
    used = counts > 0
    means = np.bincount(bins, values)[used] / counts[used] - values.mean()
    deviation = np.sqrt(counts[used] @ means**2 / len(values))
    return (np.cumsum(used) - 1)[bins], means / (deviation or 1)
