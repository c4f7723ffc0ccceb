"""Minimise a problem's objective on a few columns, for any loss."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from distsel.data import Standardized
from distsel.selection._problem import Problem

EXACT = 1e-18
ROUGH = 1e-7
"""The tolerance for a model that is only scored."""

_MOST_CONJUGATE_STEPS = 20
_HESSIAN_STEPS = 4
_MOST_STEPS = 1000
# Where a perfect fit exists J has no scale of its own, and this share of the first J stands in.
_LEAST_OBJECTIVE = 1e-6


@dataclass(frozen=True)
class Fit:
    """`coef` has a row per output and a column per column of the design."""

    coef: np.ndarray
    residuals: np.ndarray
    objective: float


def train(
    problem: Problem,
    design: Standardized,
    start: np.ndarray | None = None,
    tolerance: float = EXACT,
    inverse: np.ndarray | None = None,
) -> Fit:
    """Minimise J, until a step would gain less than `tolerance` × J.

    Conjugate gradients, with one approximate `inverse` of the Hessian for all outputs, usually
    take a few cheap steps. If they do not end soon, each output gets its own Hessian, which is
    then renewed every few steps. If `inverse` is only a diagonal, no Hessian is ever built.
    """
    from distsel.selection._compiled import conjugate

    loss, penalties = problem.loss, problem.penalties(design.shape[1])
    coef = np.zeros((loss.n_outputs, len(penalties))) if start is None else start.copy()
    point = loss.evaluate(design.matvec(coef))
    # A quadratic model's proposal can overshoot so far that a share of it is a better start.
    if not point.value <= loss.at_zero.value:
        along = np.zeros(len(coef)), np.vecdot(penalties * coef, coef)
        steps, point = loss.line_search(loss.at_zero, point.scores, *along)
        coef *= steps[:, None]
    if inverse is None:
        inverse = inverse_hessian(design.gram(loss.shared_curvature(point.scores)), penalties)
    # The fewer the columns and outputs, the less a new Hessian costs.
    patience = min(2 + coef.size // 4, _MOST_CONJUGATE_STEPS)
    patience = patience if inverse.ndim == 2 else _MOST_STEPS + 1
    lifetime = _HESSIAN_STEPS if loss.separable else patience
    # The outputs of a separable loss are problems of their own, each with its own directions.
    shape = coef.shape if loss.separable else (1, coef.size)
    direction, last_newton, decrements = np.zeros(shape), np.zeros(shape), np.zeros(shape[0])

    for step in range(_MOST_STEPS + 1):
        shrinkage = penalties * coef
        objective = point.value + float(np.vdot(shrinkage, coef)) / 2
        descent = design.rmatvec(point.residuals) - shrinkage
        if step >= patience and (step - patience) % lifetime == 0:
            hessians = (_hessian(design.gram(d), penalties) for d in loss.curvature(point.scores))
            factors, decrements[:] = [lu_factor(each, check_finite=False) for each in hessians], 0
        if step < patience:
            newton = (descent @ inverse if inverse.ndim == 2 else descent * inverse).reshape(shape)
        else:
            systems = zip(factors, descent, strict=True)
            newton = np.reshape([lu_solve(*each, check_finite=False) for each in systems], shape)
        decrement = conjugate(descent.reshape(shape), newton, last_newton, decrements, direction)
        enough = tolerance * max(objective, _LEAST_OBJECTIVE * loss.at_zero.value)
        if decrement <= enough or step == _MOST_STEPS:
            break
        move = direction.reshape(coef.shape)
        along = np.vecdot(shrinkage, move), np.vecdot(penalties * move, move)
        steps, point = loss.line_search(point, design.matvec(move), *along)
        if not steps.any():
            break
        coef += steps[:, None] * move
    return Fit(coef, point.residuals, objective)


def inverse_hessian(gram: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """From the design's Gram matrix under the loss's curvature."""
    return np.linalg.inv(_hessian(gram, penalties))


def _hessian(gram: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    # Unpenalised columns may be collinear, or have no curvature at all.
    return gram + np.diag(penalties + 1e-11 * gram.diagonal() + 1e-13)
