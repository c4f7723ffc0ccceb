"""The inner loop of `_posterior`."""

from __future__ import annotations

import numpy as np

from distsel._jit import compiled


@compiled("reassoc", "contract")
def gibbs_sweep(
    gram: np.ndarray,
    products: np.ndarray,
    variances: np.ndarray,
    base_log_odds: np.ndarray,
    noise: float,
    places: np.ndarray,
    effects: np.ndarray,
    uniforms: np.ndarray,
    normals: np.ndarray,
    cumulative: np.ndarray,
) -> None:
    """Draw each place's column and effects anew, given the others. An empty place holds −1.

    Parameters
    ----------
    products : the residuals' product with each column. They are kept up to date.
    variances : the posterior variance of each column's effect, divided by `noise`.
    base_log_odds : each column's log odds of filling a place, if its product were zero.
    cumulative : scratch space, for the running sum of the columns' odds.
    """
    n_outputs, width = products.shape
    occupied = 0
    for place in range(len(places)):
        occupied += places[place] >= 0
    # The odds hold for as long as the residuals stay the same.
    has_changed = True
    empty_odds = 1.0

    for place in range(len(places)):
        # Empty the place, and give its effect back to the residuals.
        old = places[place]
        if old >= 0:
            for c in range(n_outputs):
                for j in range(width):
                    products[c, j] += effects[place, c] * gram[old, j]
            places[place] = -1
            occupied -= 1
            has_changed = True

        if has_changed:
            for j in range(width):
                cumulative[j] = base_log_odds[j]
            for c in range(n_outputs):
                for j in range(width):
                    cumulative[j] += products[c, j] ** 2 * variances[j] / (2 * noise)
            top, total = 0.0, 0.0
            for j in range(width):
                top = max(top, cumulative[j])
            for j in range(width):
                total += np.exp(cumulative[j] - top)
                cumulative[j] = total
            # With these odds, every number of occupied places is equally likely beforehand.
            empty_odds = np.exp(-top) * (len(places) - occupied) / (occupied + 1)
            has_changed = False

        # Draw a column or none, and then its effects.
        target = uniforms[place] * (cumulative[width - 1] + empty_odds)
        if target >= cumulative[width - 1]:
            continue
        new = 0
        while cumulative[new] <= target:
            new += 1
        for c in range(n_outputs):
            deviation = np.sqrt(noise * variances[new])
            effects[place, c] = products[c, new] * variances[new] + deviation * normals[place, c]
            for j in range(width):
                products[c, j] -= effects[place, c] * gram[new, j]
        places[place] = new
        occupied += 1
        has_changed = True
