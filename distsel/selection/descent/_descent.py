"""Grow a model on a pool of columns, by lowering the price of a pick.

The objective is the loss and, on each column's weights, the minimax concave penalty (MCP) and a
ridge. A column enters where its gradient exceeds the price. A weak pick is shrunk by the price, and
one whose gradient would be γ times the price is not shrunk at all.
"""

from __future__ import annotations

import math
from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from distsel.data import Columns
from distsel.selection._problem import Problem
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import Fit, inverse_hessian, train

if TYPE_CHECKING:
    from distsel.selection.descent._compiled import Penalty

_MOST_HALVINGS, _MOST_RAISES = 20, 10
_UNLIMITED = -1
# Columns whose products with noise are this close, in its deviations, are the same.
_SAME_MARK = 1e-11


class Descent:
    """A model on the fixed columns and on a pool, whose weights are mostly zero.

    Attributes
    ----------
    fixed_coef, coef : a row per output, for the fixed columns and for the pool's.
    price, ridge : the penalty's, in the units of the gradient and the curvature.
    """

    def __init__(
        self, problem: Problem, forced: Columns, pool: Columns, price: float, ridge: float
    ) -> None:
        self.problem, self.loss, self.price, self.ridge = problem, problem.loss, price, ridge
        self._fixed = problem.design(forced)[0].in_float64()
        self._fixed_penalties = problem.for_model(0).penalties(problem.n_fixed)
        self._null_squares = self._residual_squares(
            train(problem, self._fixed, None, 1e-7).residuals
        )
        weights, limits = problem.spread(problem.weights), np.full(len(pool), np.inf)
        design = pool.standardize(None, weights, limits, np.float32)[0]
        self._lines, self._all_rows = design.lines.take(slice(1, None)), design.line_rows
        self._rows = self._all_rows if problem.rows is None else self._all_rows[problem.rows]

    def start(self, fixed_coef: np.ndarray, coef: np.ndarray) -> None:
        self.fixed_coef, self.coef = fixed_coef.copy(), coef.copy()
        scores = self._lines.combine(coef).take(self._rows, axis=1)
        self._point = self.loss.evaluate(scores + self._fixed.matvec(fixed_coef))
        self._curvature = np.empty(0)
        self._renew_curvature()

    @property
    def picks(self) -> np.ndarray:
        """The positions of the columns that have a weight."""
        return np.flatnonzero(self.coef.any(axis=0))

    @property
    def lengths(self) -> np.ndarray:
        return np.sqrt(np.einsum("cj,cj->j", self.coef, self.coef))

    def pool_scores(self) -> np.ndarray:
        """The picks' part of the scores, for all rows of the matrix."""
        return self._lines.combine(self.coef).take(self._all_rows, axis=1)

    def fit_on(self, positions: np.ndarray) -> Fit:
        coef = np.hstack([self.fixed_coef, self.coef[:, positions]])
        return Fit(coef, self._point.residuals, self._objective())

    def gradients(self, positions: np.ndarray) -> np.ndarray:
        """The length of each column's gradient, rounded so that ties in theory are ties in fact."""
        residuals = self._lines.spread(self._point.residuals, self._rows)
        products = self._lines.take(positions).products(residuals)
        return np.sqrt(np.einsum("cj,cj->j", products, products)).astype(np.float32)

    def admit(self, candidates: np.ndarray, room: int, lowest_price: float) -> bool:
        """Let up to `room` of these enter, best first, and lower the price to where they stop.

        Returns whether no other can enter above the lowest price.
        """
        self._renew_curvature()
        gradients = self.gradients(candidates)
        order = np.argsort(-gradients, kind="stable")
        candidates, gradients = candidates[order], np.append(gradients[order], 0).astype(float)
        n_rivals = min(SETTINGS.rivals_of_an_entry * room, len(candidates))
        price = max(SETTINGS.steepest_price_fall * gradients[0], gradients[n_rivals], lowest_price)
        before, self.price = self.price, min(self.price, price)
        n_seen = self._improve(candidates[gradients[:-1] > self.price], room, 0)
        if gradients[n_seen] <= self.price:
            return price == lowest_price
        unseen = self.gradients(candidates[n_seen : n_seen + n_rivals])
        self.price = min(before, max(float(unseen.max()), self.price))
        return False

    def converge(self, tolerance: float) -> None:
        """Fit the picks, until few have a gradient that is off by this share of the price."""
        self._converge(tolerance * self.price)

    def without_price(self) -> Descent:
        """A copy, in which only the ridge shrinks the picks."""
        free = copy(self)
        free.price = 0.0
        free._converge(SETTINGS.final_tolerance * self.price)
        return free

    def _converge(self, tolerance: float) -> None:
        picks = self.picks
        for _ in range(SETTINGS.most_sweeps):
            self._improve(picks, _UNLIMITED, tolerance)
            if self._n_moved <= SETTINGS.restless_share * len(picks):
                return

    def keep(self, positions: np.ndarray) -> None:
        """Take all other columns out of the model."""
        coef = np.zeros_like(self.coef)
        coef[:, positions] = self.coef[:, positions]
        self.start(self.fixed_coef, coef)

    def price_out(self, size: int) -> None:
        """Raise the price by about what leaves so many picks."""
        for _ in range(_MOST_RAISES):
            if len(self.picks) <= size / SETTINGS.round_fill:
                return
            (price, concavity, ridge), length = self._penalty(), np.sort(self.lengths)[-size - 1]
            self.price += min(length * (self._total_curvature + ridge - concavity) / 2, price)
            self.converge(SETTINGS.path_tolerance)

    def find_copies(self) -> np.ndarray:
        """A mask of the columns that repeat an earlier one on these rows, or its mirror image."""
        noise = np.random.default_rng(0).random((1, len(self._rows))) - 0.5
        marks = np.abs(self._lines.products(self._lines.spread(noise, self._rows))[0])
        order = np.argsort(marks)
        is_new = np.diff(marks[order], prepend=-1) > _SAME_MARK * np.sqrt(len(self._rows))
        is_copy = np.ones(len(marks), bool)
        is_copy[np.minimum.reduceat(order, np.flatnonzero(is_new)) if len(order) else order] = False
        return is_copy

    def leverage(self) -> float:
        """Leaving a row out would take its residual, times this, from its score."""
        used, n_samples = self.degrees_of_freedom(), self.problem.weights.sum()
        return float(used / self._total_curvature * n_samples / max(n_samples - used, 1))

    def choose_ridge(self) -> None:
        """If the problem leaves it open, set the ridge by how much the picks explain."""
        if not self.problem.raises_ridge or not (n_picks := len(self.picks)):
            return
        n_samples = self.problem.weights.sum()
        left = self._residual_squares(self._point.residuals) / self._null_squares
        unexplained = left / max(1 - self.degrees_of_freedom() / n_samples, 1e-3) ** 2
        noise = unexplained / max(1 - unexplained, 1e-9) / n_samples
        factor, largest = SETTINGS.descent_ridge
        share = min(max(factor * n_picks * noise, SETTINGS.least_ridge), largest)
        self.ridge = max(self.problem.ridge, share * self._total_curvature)

    def _residual_squares(self, residuals: np.ndarray) -> float:
        return float((residuals**2 / self.loss.weights).sum()) + 1e-300

    def degrees_of_freedom(self) -> float:
        """Stein's, for each output: how fast the weights follow their gradients."""
        price, concavity, ridge = self._penalty()
        lengths, curvature = self.lengths[self.picks], self._total_curvature
        slopes = curvature / (curvature + ridge - concavity * (concavity * lengths < price))
        return self.problem.n_fixed + float(slopes.sum())

    def _penalty(self) -> Penalty:
        from distsel.selection.descent._compiled import Penalty

        return Penalty(float(self.price), self._total_curvature / SETTINGS.gamma, float(self.ridge))

    def _objective(self) -> float:
        (price, concavity, ridge), lengths = self._penalty(), self.lengths
        rising = np.minimum(lengths, price / concavity)
        fixed = float((self.fixed_coef**2 @ self._fixed_penalties).sum())
        on_picks = rising @ (price - concavity / 2 * rising) if math.isfinite(price) else 0
        return self._point.value + float(on_picks + ridge * lengths @ lengths / 2) + fixed / 2

    def _renew_curvature(self) -> None:
        """One curvature serves all outputs. It is nowhere zero, so residuals tell the scores."""
        loss, scores = self.loss, self._point.scores
        curvature = loss.curvature(scores).mean(axis=0)
        mean = max(curvature.sum() / loss.weights.sum(), SETTINGS.least_curvature)
        curvature = np.maximum(curvature, SETTINGS.least_curvature_share * mean * loss.weights)
        if np.array_equal(curvature, self._curvature):
            return
        self._curvature, self._total_curvature = curvature, float(curvature.sum())
        self._along = self._lines.spread(curvature, self._rows)
        self._fixed_inverse = inverse_hessian(self._fixed.gram(curvature), self._fixed_penalties)
        self._column_moments = np.full((2, self.coef.shape[1]), np.nan)

    def _improve(self, order: np.ndarray, room: int, tolerance: float) -> int:
        """One sweep on the quadratic model, then as much of its move as lowers the objective."""
        from distsel.selection.descent._compiled import Quadratic, sweep

        residuals, n_outputs = self._point.residuals, self.loss.n_outputs
        before = self._lines.spread(residuals, self._rows)
        after, offsets, coef = before.copy(), np.zeros(n_outputs), self.coef.copy()
        totals = residuals.sum(axis=1)
        model = Quadratic(
            self._along, self._total_curvature, after, totals, offsets, *self._column_moments
        )
        arguments = order, room, float(tolerance), np.empty(n_outputs)
        n_seen, self._n_moved = sweep(self._lines, model, coef, self._penalty(), *arguments)

        change = (before - after).take(self._rows, axis=1) / self._along.take(self._rows)
        change -= offsets[:, None]
        descent = self._fixed.rmatvec(residuals - self._curvature * change)
        fixed_move = (descent - self._fixed_penalties * self.fixed_coef) @ self._fixed_inverse
        change += self._fixed.matvec(fixed_move)
        fixed_move[:, 0] -= offsets + (coef - self.coef) @ self._lines.zeros
        self._move(fixed_move, coef, change)
        return n_seen

    def _move(self, fixed_move: np.ndarray, coef: np.ndarray, change: np.ndarray) -> None:
        start, objective = (self.fixed_coef, self.coef, self._point), self._objective()
        for halvings in range(_MOST_HALVINGS):
            step = 0.5**halvings
            self.fixed_coef = start[0] + step * fixed_move
            self.coef = start[1] + step * (coef - start[1]) if halvings else coef
            self._point = self.loss.evaluate(start[2].scores + step * change)
            if self._objective() <= objective + 1e-12 * abs(objective):
                if halvings:
                    self._renew_curvature()
                return
        self.fixed_coef, self.coef, self._point = start
        self._n_moved = 0
