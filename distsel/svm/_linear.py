"""The linear SVM that every strategy trains: squared hinge, with an unpenalised bias.

    J(w, b) = ½‖w‖² + C Σ sᵢ max(0, 1 − yᵢ fᵢ)²

Sample i's values are multiplied by tᵢ = √(2C sᵢ) beforehand, which leaves a plain sum of squares:
J = ½‖w‖² + ½ Σ max(0, tᵢ − yᵢ wᵀaᵢ)². The bias is the feature t itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distsel.data import Column
from distsel.svm._design import Design, make_design

EXACT = 1e-18
_MOST_CONJUGATE_STEPS = 20
_MOST_STEPS = 500


@dataclass(frozen=True)
class Problem:
    """Which rows a selection learns from, and what each costs.

    Attributes
    ----------
    rows : which of the matrix's `n_rows` rows, or None for all.
    signs : ±1, with a row for each class against the rest. Two classes need only one row.
    weights : the sample weights, which the columns' means and deviations follow.
    costs : C times each sample's weight and class weight.
    forced : columns that are always in the model, unpenalised.
    """

    rows: np.ndarray | None
    n_rows: int
    signs: np.ndarray
    weights: np.ndarray
    costs: np.ndarray
    forced: np.ndarray

    @cached_property
    def targets(self) -> np.ndarray:
        return np.sqrt(2 * self.costs)

    @property
    def n_fixed(self) -> int:
        """How many rows of a design are unpenalised: the bias, then the forced columns."""
        return 1 + len(self.forced)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values for this problem's rows, along the last axis, as values for the matrix's."""
        if self.rows is None:
            return values
        spread = [np.bincount(self.rows, row, self.n_rows) for row in np.atleast_2d(values)]
        return np.reshape(spread, (*values.shape[:-1], self.n_rows))

    def design(
        self, columns: Sequence[Column], dtype: type = np.float64, limit: float = np.inf
    ) -> tuple[Design, np.ndarray]:
        """The bias and these columns, standardised and scaled by t; and their means and σ.

        The forced columns come first. The others' z-scores are held within ±`limit`.
        """
        limits = np.full(len(columns), limit)
        limits[: len(self.forced)] = np.inf
        return make_design(columns, self.rows, self.weights, self.targets, limits, dtype)

    def z_scores(self, columns: Sequence[Column]) -> tuple[np.ndarray, np.ndarray]:
        """The columns' z-scores, with a row for each; and their means and σ."""
        limits, ones = np.full(len(columns), np.inf), np.ones(len(self.costs))
        design, moments = make_design(columns, self.rows, self.weights, ones, limits, np.float64)
        return design.dense()[1:], moments


@dataclass(frozen=True)
class Solution:
    """`weights` has a row per class and a column per row of the design. `pull` × t is α∘y."""

    weights: np.ndarray
    pull: np.ndarray
    objective: float


def penalties(problem: Problem, size: int) -> np.ndarray:
    ridge = np.zeros(size)
    ridge[problem.n_fixed :] = 1
    return ridge


def train(
    problem: Problem,
    design: Design,
    start: np.ndarray | None = None,
    tolerance: float = EXACT,
    *,
    inverse: np.ndarray | None = None,
    gram: np.ndarray | None = None,
) -> Solution:
    """Minimise J for all classes at once, until a step promises under `tolerance` × J.

    Conjugate gradients, with one approximate `inverse` of the Hessian for all classes, take a few
    cheap steps at a small C. If they do not end soon, each class takes Newton steps instead.
    """
    from distsel.svm._compiled import conjugate, line_search

    signs, ridge = problem.signs, penalties(problem, len(design))
    weights = np.zeros((len(signs), len(design))) if start is None else start.copy()
    slack = design.combine(-weights)
    slack *= signs
    slack += problem.targets
    pull = np.maximum(slack, 0)
    pull *= signs
    objective = float(np.vdot(pull, pull) + np.vdot(weights * ridge, weights)) / 2
    if inverse is None:
        inverse = np.linalg.inv(_hessian(design.gram() if gram is None else gram.copy(), ridge))
    direction, previous = np.zeros(weights.shape), np.zeros(weights.shape)
    decrements = np.zeros(len(signs))
    # The fewer the rows and classes, the less a Newton step costs.
    patience = min(2 + len(design) * len(signs) // 4, _MOST_CONJUGATE_STEPS)

    for step in range(_MOST_STEPS):
        descent = design.correlate(pull) - ridge * weights
        if step < patience:
            scaled = descent @ inverse
        else:
            scaled, decrements[:] = _newton_steps(design, ridge, slack > 0, descent), 0
        decrement = conjugate(descent, scaled, previous, decrements, direction)
        if decrement <= tolerance * objective + 1e-28 * problem.costs[0]:
            break
        change = design.combine(direction)
        objective = line_search(slack, pull, weights, signs, ridge, direction, change)
    return Solution(weights, pull, objective)


def _hessian(hessian: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """Turn a Gram matrix into the Hessian, in place."""
    # Unpenalised rows may be collinear, or have no support vector.
    hessian.flat[:: len(hessian) + 1] += ridge + 1e-11 * hessian.diagonal() + 1e-13
    return hessian


def _newton_steps(
    design: Design, ridge: np.ndarray, active: np.ndarray, descent: np.ndarray
) -> np.ndarray:
    hessians = (_hessian(design.gram(samples), ridge) for samples in active)
    return np.array([np.linalg.solve(*system) for system in zip(hessians, descent, strict=True)])
