"""Estimate held-out scores from a fit's own rows, where the picks are far beyond chance."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from distsel.data import Columns
from distsel.selection._linear_model import LinearModel
from distsel.selection._problem import Problem
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import inverse_hessian


class Optimism(NamedTuple):
    """How far a model's scores on its own rows flatter it.

    Attributes
    ----------
    doubtful_share : how much of the picks' χ² comes from picks that noise could have matched.
    parts : the rows' `LinearModel.parts`, about as they would be if each row had been left out.
    """

    doubtful_share: float
    parts: np.ndarray


def estimate_optimism(problem: Problem, columns: Columns, model: LinearModel) -> Optimism:
    """Leaving a row out takes its residual, times its leverage, from its score.

    Choosing a column from noise uses up its χ² in degrees of freedom, and not just one, so
    doubtful picks add to the leverage.
    """
    loss, (design, _) = problem.loss, problem.design(columns)
    coef = model.coef
    scores = design.matvec(coef)
    residuals = loss.evaluate(scores).residuals
    information = design.gram(loss.shared_curvature(scores))
    sized = problem.for_model(len(columns) - len(problem.forced))
    inverse = inverse_hessian(information, sized.penalties(design.shape[1]))

    # With skewed columns or rare cases, the residuals show more variance than the model expects.
    observed = design.gram((residuals**2).mean(axis=0) / problem.weights)
    variances = np.maximum(
        *(np.vecdot(inverse @ each, inverse) for each in (information, observed))
    )
    is_pick = np.arange(design.shape[1]) >= problem.n_fixed
    degrees = max(loss.n_outputs - 1, 1)
    chi2 = degrees * (coef**2).mean(axis=0)[is_pick] / np.maximum(variances[is_pick], 1e-300)
    doubtful = chi2 @ np.minimum(problem.n_columns * chdtrc(degrees, chi2), 1)

    n_samples = problem.weights.sum()
    leverage = np.vdot(inverse, design.gram(problem.weights)) / n_samples
    leverage /= max(1 - np.vdot(inverse, information) / n_samples, 1 / design.shape[1])
    leverage *= 1 + SETTINGS.noise_in_doubtful * doubtful / degrees / design.shape[1]
    parts = np.array([design.matvec(each.coef) for each in model.split(len(problem.forced))])
    parts[-1] -= leverage * residuals / problem.weights
    return Optimism(doubtful / max(chi2.sum(), 1e-300), parts)
