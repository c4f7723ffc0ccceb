"""Choose the ridge from the data.

If the picks' true weights are drawn at random, the best ridge is the noise's variance over theirs,
which goes as (1 − R²) / R². R² is estimated on the first pool, and only from columns that explain
more than the best of so many columns of noise would.
"""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri

from distsel.selection._pool import Pool
from distsel.selection._settings import SETTINGS


def choose_ridge(pool: Pool) -> float:
    """The ridge for a pool with no pick yet. The pool must be started again afterwards."""
    problem, explained = pool.problem, _explained_share(pool)
    noise_to_signal = (1 - explained) / max(explained, 1e-9)
    share = SETTINGS.ridge_samples * noise_to_signal / problem.weights.sum()
    share = np.clip(share, *SETTINGS.ridge_limits)
    # On a grid, the ridge is the same whatever rounding the pool's cells had.
    return float(2 ** (np.round(2 * np.log2(share)) / 2) * pool.curvature.sum())


def _explained_share(pool: Pool) -> float:
    """Forward selection's R² on the quadratic model, less what the search itself would find."""
    problem, loss = pool.problem, pool.problem.loss
    n_samples, degrees = problem.weights.sum(), max(loss.n_outputs - 1, 1)
    by_chance = chdtri(degrees, SETTINGS.ridge_level / problem.n_columns) / degrees
    squares = (pool.fit.residuals**2 / loss.weights).sum()
    left, unexplained = squares * loss.weights.sum() / pool.curvature.sum() / 2, 1.0
    pool.start(ridge=SETTINGS.ridge_limits[0] * pool.curvature.sum())
    for gain in pool.trial_gains():
        n_samples -= 1
        factor = max(1 - gain / left, 0) * (1 + by_chance / max(n_samples - problem.n_fixed, 1e-9))
        if factor >= 1 or gain >= left:
            break
        left, unexplained = left - gain, unexplained * factor
    return 1 - unexplained
