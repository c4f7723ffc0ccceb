"""The ridge on a panel: forced columns that are too many to be fitted freely.

Free, they would fit the samples by chance, and leave nothing to choose the picks by. So their
weights are taken for random draws, whose variance is estimated by restricted maximum likelihood.
A few strong covariates on many samples get hardly any ridge, and leave nothing to their proxies.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from distsel.data import Columns, Standardized
from distsel.selection._linear_model import LinearModel
from distsel.selection._problem import Problem
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import ROUGH, inverse_hessian, train


def with_panel_ridge(problem: Problem, fetch: Callable[[np.ndarray], Columns]) -> Problem:
    """The problem with a ridge on any panel, if its ridge is open. Joined covariates stay free."""
    in_panel, n_samples = problem.is_given_pick, problem.weights.sum()
    # By all rows, so that the folds agree with the whole.
    most_free = min(SETTINGS.most_free_columns, problem.n_rows / SETTINGS.samples_for_a_free_column)
    if not problem.raises_ridge or np.any(problem.forced_ridge) or in_panel.sum() <= most_free:
        return problem
    loss, is_free = problem.loss, np.append(True, ~in_panel)
    design, _ = problem.design(fetch(problem.forced))
    fit = train(problem, design.take(is_free), tolerance=ROUGH)
    curvature = loss.shared_curvature(design.take(is_free).matvec(fit.coef)).sum()

    # Regress that fit's residuals on what the free columns leave of the panel.
    gram = design.gram(loss.weights)
    across = gram[np.ix_(is_free, ~is_free)]
    inverse = inverse_hessian(gram[np.ix_(is_free, is_free)], np.zeros(is_free.sum()))
    variances, axes = np.linalg.eigh(gram[np.ix_(~is_free, ~is_free)] - across.T @ inverse @ across)
    squares = ((design.rmatvec(fit.residuals)[:, ~is_free] @ axes) ** 2).sum(axis=0)
    total = (fit.residuals**2 / loss.weights).sum() + 1e-300

    # On a grid, the ridge is the same whatever rounding the cells had.
    shares = 2 ** np.arange(np.log2(SETTINGS.least_ridge), np.log2(SETTINGS.most_panel_ridge), 0.5)
    ridges = shares[:, None] * loss.weights.sum()
    left = np.maximum(1 - (squares / (variances + ridges)).sum(axis=1) / total, 1e-12)
    deviance = (n_samples - is_free.sum()) * np.log(left) + np.log1p(variances / ridges).sum(axis=1)
    return replace(problem, forced_ridge=shares[deviance.argmin()] * curvature * in_panel)


def with_panel_scaled(problem: Problem, design: Standardized, model: LinearModel) -> LinearModel:
    """If there is a panel, the model with the forced columns' scores scaled to a deviation of one.

    Each fold has a ridge of its own, and could not share a calibration otherwise.
    """
    if not np.any(problem.forced_ridge):
        return model
    weights, n_forced = model.weights.copy(), len(problem.forced)
    scores = design.take(slice(1, problem.n_fixed)).matvec(weights[:, :n_forced])
    weights[:, :n_forced] /= problem.deviation(scores) or 1
    return replace(model, weights=weights)
