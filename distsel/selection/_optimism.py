"""Estimate held-out scores from a fit's own rows, where the picks are far beyond chance."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from distsel.data import Standardized
from distsel.selection._linear_model import LinearModel
from distsel.selection._path import Step
from distsel.selection._problem import Problem
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import inverse_hessian
from distsel.selection._weights import effective_size


class Optimism(NamedTuple):
    """How far a model's scores on its own rows flatter it.

    Attributes
    ----------
    parts : the rows' `LinearModel.parts`, about as they would be if each row had been left out.
    is_reliable : whether the picks are few and clear enough for that estimate to hold.
    """

    parts: np.ndarray
    is_reliable: bool


def estimate_optimism(problem: Problem, design: Standardized, model: LinearModel) -> Optimism:
    """Leaving a row out takes its residual, times its leverage, from its score.

    Choosing a column from noise uses up its χ² in degrees of freedom, and not just one, so
    doubtful picks add to the leverage.
    """
    loss, n_samples = problem.loss, problem.weights.sum()
    scores, width = design.matvec(model.coef), design.shape[1]
    residuals = loss.evaluate(scores).residuals
    curvature = loss.shared_curvature(scores)
    information = design.gram(curvature)
    penalties = problem.for_model(width - problem.n_fixed).penalties(width)
    inverse = inverse_hessian(information, penalties)

    expected = information * problem.weight_of_a_sample
    # With skewed columns or rare cases, the residuals show more variance than the model expects.
    observed = design.gram((residuals**2).mean(axis=0) / problem.weights)
    variances = np.maximum(*(np.vecdot(inverse @ each, inverse) for each in (expected, observed)))
    degrees = max(loss.n_outputs - 1, 1)
    chi2 = (degrees * (model.coef**2).mean(axis=0) / (variances + 1e-300))[problem.n_fixed :]

    def doubtful(chi2: np.ndarray) -> float:
        """The part of Σ χ² that is in picks which noise could have matched."""
        return chi2 @ np.minimum(problem.n_columns * chdtrc(degrees, chi2), 1)

    used = np.vdot(inverse, information)
    # The mean over the samples, by their curvature: those without any have no residual either.
    leverage = used / (curvature.sum() + 1e-300) * n_samples / max(n_samples - used, 1)
    leverage *= 1 + SETTINGS.noise_in_doubtful * doubtful(chi2) / degrees / width
    parts = _left_out(problem, design, model, leverage * residuals)

    # A repeated row may be no new evidence, so the estimate must hold for distinct rows too.
    n_rows = effective_size(problem.weights)
    chi2 *= n_rows / n_samples
    is_clear = doubtful(chi2) <= SETTINGS.most_doubtful_share * chi2.sum()
    return Optimism(parts, bool(is_clear and used <= SETTINGS.most_leverage * n_rows))


def optimism_of_step(
    problem: Problem, design: Standardized, model: LinearModel, step: Step
) -> Optimism:
    """A penalised fit's weights follow the data smoothly, so its leverage covers the choice too."""
    residuals = problem.loss.evaluate(design.matvec(model.coef)).residuals
    parts = _left_out(problem, design, model, step.leverage * residuals)
    most = SETTINGS.most_leverage * effective_size(problem.weights)
    # Where cases or events are rare, a few degrees of freedom fit each of them.
    influence = step.leverage * problem.loss.weights.sum() / effective_size(problem.loss.weights)
    return Optimism(
        parts, step.degrees_of_freedom <= most and influence <= SETTINGS.most_self_influence
    )


def _left_out(
    problem: Problem, design: Standardized, model: LinearModel, influence: np.ndarray
) -> np.ndarray:
    """The model's parts, less each row's `influence` on its own score."""
    parts = np.array([design.matvec(each.coef) for each in model.split(len(problem.forced))], float)
    parts[-1] -= influence / problem.weights
    return parts
