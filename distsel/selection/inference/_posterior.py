"""How likely it is that a set of columns holds one with an effect, among all sparse models.

A pick can be significant and still be false: it may only be correlated with several true columns,
and so beat each of them. No test of one column against one model sees that. A Gibbs sampler does,
by visiting the models in which others take its place.

The model has places. Each is empty, or holds any column with a normal effect.
"""

from __future__ import annotations

import numpy as np

from distsel.selection._settings import SETTINGS
from distsel.selection.inference._regression import Regression


def sample_models(fit: Regression, n_columns: int, rng: np.random.Generator) -> np.ndarray:
    """A row of places for each draw. The pool's columns are the best of `n_columns`."""
    from distsel.selection.inference._compiled import gibbs_sweep

    gram = fit.gram
    n_outputs, n_picks = fit.effects.shape
    base, slope = SETTINGS.posterior_places
    places = np.full(base + int(slope * n_picks), -1)
    effects = np.zeros((len(places), n_outputs))
    places[:n_picks], effects[:n_picks] = fit.picks, fit.effects.T

    products = fit.products.copy()
    freedom = n_outputs * (fit.freedom + n_picks)
    # The products and the sum of squares of the model that has no column.
    at_zero = products + fit.effects @ gram[fit.picks]
    total = fit.squares + np.vdot(fit.effects, at_zero[:, fit.picks])
    # Effects are taken to be as large as the picks' are, beside the noise.
    prior = np.mean(fit.effects**2) * n_outputs * fit.freedom / fit.squares
    variances = 1 / (gram.diagonal() + 1 / prior)
    log_odds = n_outputs / 2 * np.log(variances / prior) - np.log(n_columns)

    draws, scratch = [], np.empty(len(gram))
    for _ in range(SETTINGS.posterior_burn_in + SETTINGS.posterior_draws):
        # Draw the noise's variance given the model, and then the model given that.
        in_model = places[places >= 0]
        coef = effects[places >= 0].T
        squares = total - np.vdot(coef, (at_zero + products)[:, in_model])
        squares = max(squares, 0) + np.vdot(coef, coef) / prior
        noise = squares / rng.chisquare(freedom + coef.size)
        uniforms = rng.random(len(places))
        normals = rng.standard_normal(effects.shape)
        gibbs_sweep(
            gram, products, variances, log_odds, noise, places, effects, uniforms, normals, scratch
        )
        draws.append(places.copy())
    return np.array(draws[SETTINGS.posterior_burn_in :])
