"""Minimise a problem's objective on a few columns, for any loss."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distsel.data import Standardized
from distsel.selection._problem import Problem

EXACT = 1e-18
ROUGH = 1e-7
"""The tolerance for a model that is only scored."""

_MOST_CONJUGATE_STEPS = 20
_MOST_STEPS = 500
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
    take a few cheap steps. If they do not end soon, each output gets its own Hessian, which for a
    separable loss gives Newton's method.
    """
    loss, penalties = problem.loss, problem.penalties(design.shape[1])
    coef = np.zeros((loss.n_outputs, len(penalties))) if start is None else start.copy()
    point = loss.evaluate(design.matvec(coef))
    if inverse is None:
        inverse = inverse_hessian(design.gram(loss.shared_curvature(point.scores)), penalties)
    # The fewer the columns and outputs, the less a new Hessian costs.
    patience = min(2 + coef.size // 4, _MOST_CONJUGATE_STEPS)
    directions, hessians = _ConjugateDirections(loss.separable), None

    for step in range(_MOST_STEPS + 1):
        shrinkage = penalties * coef
        objective = point.value + float(np.vdot(shrinkage, coef)) / 2
        descent = design.rmatvec(point.residuals) - shrinkage
        if step >= patience and (loss.separable or step % patience == 0):
            grams = map(design.gram, loss.curvature(point.scores))
            hessians = np.array([_hessian(gram, penalties) for gram in grams])
            directions = _ConjugateDirections(loss.separable)
        if hessians is None:
            newton = descent @ inverse
        else:
            newton = np.linalg.solve(hessians, descent[..., None])[..., 0]
        enough = tolerance * max(objective, _LEAST_OBJECTIVE * loss.at_zero.value)
        if np.vdot(descent, newton) <= enough or step == _MOST_STEPS:
            break
        direction = directions.next(descent, newton)
        along = np.vecdot(shrinkage, direction), np.vecdot(penalties * direction, direction)
        steps, point = loss.line_search(point, design.matvec(direction), *along)
        if not steps.any():
            break
        coef += steps[:, None] * direction
    return Fit(coef, point.residuals, objective)


def inverse_hessian(gram: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """From the design's Gram matrix under the loss's curvature."""
    return np.linalg.inv(_hessian(gram, penalties))


def _hessian(gram: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    # Unpenalised columns may be collinear, or have no curvature at all.
    return gram + np.diag(penalties + 1e-11 * gram.diagonal() + 1e-13)


class _ConjugateDirections:
    """The Polak-Ribière rule, for each output apart if they are `independent`."""

    def __init__(self, independent: bool) -> None:
        self._axis = 1 if independent else None
        self._last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def next(self, descent: np.ndarray, newton: np.ndarray) -> np.ndarray:
        direction, decrement = newton, self._inner(descent, newton)
        if self._last is not None:
            last_direction, last_newton, last_decrement = self._last
            turn = np.maximum(decrement - self._inner(descent, last_newton), 0)
            share = turn / np.where(last_decrement > 0, last_decrement, np.inf)
            direction = newton + share * last_direction
            # After an inexact line search, that may lead uphill.
            direction = np.where(self._inner(descent, direction) > 0, direction, newton)
        self._last = direction, newton, decrement
        return direction

    def _inner(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return (left * right).sum(axis=self._axis, keepdims=True)
