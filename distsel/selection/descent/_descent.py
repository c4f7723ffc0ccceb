"""Fit a model on a pool by coordinate descent, and let columns in and out by their price.

The objective is the loss and, on each column's weights, the minimax concave penalty (MCP) and a
ridge. A column enters where its gradient exceeds the price. A weak pick is shrunk by the price, and
one whose gradient would be γ times the price is not shrunk at all.
"""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from distsel.data import Columns
from distsel.selection._ridge import Signal
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import Fit, inverse_hessian
from distsel.selection.descent._baseline import Baseline
from distsel.selection.descent._pool import DescentPool
from distsel.selection.losses import RegressionLoss

if TYPE_CHECKING:
    from distsel.selection.descent._compiled import Penalty

_MOST_HALVINGS = 20
_MOST_PRICES = 10
# The `room` of a sweep in which any number of columns may enter.
_UNLIMITED = -1
# A price of this share of a column's gradient lets it in with a small weight.
_JUST_UNDER = 0.9


class Descent:
    """A model on the fixed columns and on a pool, whose weights are mostly zero.

    Attributes
    ----------
    fixed_coef, coef : a row per output, for the fixed columns and for the pool's.
    price, ridge : the penalty's, in the units of the gradient and the curvature.
    signal : how many picks were clear of the noise, and the most explained, if the ridge is open.
    """

    def __init__(
        self,
        baseline: Baseline,
        pool: DescentPool,
        price: float,
        ridge: float,
        signal: Signal | None,
    ) -> None:
        self.baseline, self.pool, self.problem = baseline, pool, baseline.problem
        self.price, self.ridge, self.signal = price, ridge, signal

    def start(self, fixed_coef: np.ndarray, coef: np.ndarray) -> None:
        self.fixed_coef, self.coef = fixed_coef, coef
        scores = self.baseline.design.matvec(fixed_coef) + self.pool.scores(coef)
        self._point = self.problem.loss.evaluate(scores)
        self._curvature = np.empty(0)
        self._renew_curvature()

    @property
    def picks(self) -> np.ndarray:
        """The positions of the columns that have a weight."""
        return np.flatnonzero(self.coef.any(axis=0))

    @property
    def lengths(self) -> np.ndarray:
        """The length of each column's weights, over the outputs."""
        return np.sqrt(np.einsum("cj,cj->j", self.coef, self.coef))

    def fit_on(self, positions: np.ndarray) -> Fit:
        coef = np.hstack([self.fixed_coef, self.coef[:, positions]])
        return Fit(coef, self._point.residuals, self._objective(self._penalty()))

    def gradients(self, positions: np.ndarray) -> np.ndarray:
        return self.pool.gradients(positions, self._point.residuals)

    def admit(self, candidates: np.ndarray, room: int, lowest_price: float) -> bool:
        """Let up to `room` of these enter, best first, and lower the price to where they stop.

        Returns whether no other can enter above the lowest price.
        """
        self._renew_curvature()
        gradients = self.gradients(candidates)
        order = np.argsort(-gradients, kind="stable")
        candidates = candidates[order]
        # The zero at the end stands for the candidate after the last.
        gradients = np.append(gradients[order], 0).astype(float)
        n_tried = min(SETTINGS.candidates_of_a_place * room, len(candidates))
        price = max(SETTINGS.steepest_price_fall * gradients[0], gradients[n_tried], lowest_price)
        before = self.price
        self.price = float(min(before, price))
        n_seen, _ = self._improve(candidates[gradients[:-1] > self.price], room, 0)
        if gradients[n_seen] <= self.price:
            return price == lowest_price
        # The room ran out first, so the price goes back up to the best column that was left out.
        unseen = self.gradients(candidates[n_seen : n_seen + n_tried])
        self.price = min(before, max(float(unseen.max()), self.price))
        return False

    def converge(self, tolerance: float) -> None:
        """Fit the picks, until few have a gradient that is off by this share of the price."""
        self._converge(tolerance * self.price)

    def price_out(self, size: int) -> None:
        """Raise the price until about so many picks are left."""
        for _ in range(_MOST_PRICES):
            if len(self.picks) <= size / SETTINGS.round_fill:
                return
            price, concavity, ridge = self._penalty()
            length = np.sort(self.lengths)[-size - 1]
            # Only half of what would take that pick out, since those that stay gain weight.
            self.price += min(length * (self._total_curvature + ridge - concavity) / 2, price)
            self.converge(SETTINGS.path_tolerance)

    def keep(self, positions: np.ndarray) -> None:
        """Take all other columns out of the model."""
        coef = np.zeros_like(self.coef)
        coef[:, positions] = self.coef[:, positions]
        self.start(self.fixed_coef, coef)

    def on(self, pool: DescentPool, positions: np.ndarray) -> Descent:
        """A copy, on a pool of just these columns, whose z-scores may be far larger."""
        other = type(self)(self.baseline, pool, self.price, self.ridge, self.signal)
        other.start(self.fixed_coef, np.ascontiguousarray(self.coef[:, positions]))
        other._halve_while_it_helps()
        return other

    def measure_first_signal(self, forced: Columns, columns: Columns, indices: np.ndarray) -> None:
        """A subclass may set `signal` before any pick. The pool holds these `indices`' columns."""

    def choose_ridge(self) -> None:
        """If the problem leaves it open, set the ridge by what the picks explain."""
        if not self.problem.raises_ridge:
            return
        if self.signal is None or self.price > self._clear_gradient:
            self.signal = self._measure_signal()
        elif isinstance(self.problem.loss, RegressionLoss):
            # Many weak picks may together explain far more than the clear ones did. Only a
            # regression needs to know: the other models' scores are calibrated afterwards.
            noise = min(self.signal.noise, self._measure_signal().noise)
            self.signal = replace(self.signal, noise=noise)
        ridge = self.signal.ridge(len(self.picks), *SETTINGS.descent_ridge)
        self.ridge = max(self.problem.ridge, ridge)

    def for_prediction(self, *, is_unchecked: bool) -> Descent:
        """A copy, whose picks are shrunk only as far as helps to predict.

        A ridge that the user gave asks for the plain penalised fit. If the model `is_unchecked`
        by folds or calibration, only its ridge can silence picks that explain nothing.
        """
        model, n_picks = copy(self), len(self.picks)
        n_by_chance = SETTINGS.chance_share * max(n_picks, 1)
        price = min(self.price, self.baseline.chance_gradient(self._point.residuals, n_by_chance))
        model.price = price if self.problem.raises_ridge else 0.0
        tolerance = SETTINGS.final_tolerance * price
        if (signal := self.signal) is not None:
            if self.price > self._clear_gradient:
                # A high price hides much of what the picks explain.
                model._converge(tolerance)
                signal = model._measure_signal()
            doubtful_cost, largest = SETTINGS.descent_model_ridge
            model.ridge = signal.ridge(n_picks, doubtful_cost, largest)
            if is_unchecked:
                part, largest = SETTINGS.ridge_of_noise
                against_noise = part * signal.ridge(n_picks, doubtful_cost, largest / part)
                model.ridge = max(model.ridge, against_noise)
        model._converge(tolerance, is_final=True)
        model._revive(self.picks)
        return model

    def degrees_of_freedom(self) -> float:
        """Stein's estimate, for each output: how fast the weights follow their gradients."""
        price, concavity, ridge = self._penalty()
        lengths, curvature = self.lengths[self.picks], self._total_curvature
        slopes = curvature / (curvature + ridge - concavity * (concavity * lengths < price))
        return self.problem.n_unpenalized + float(slopes.sum())

    def leverage(self) -> float:
        """Leaving a row out would take its residual, times this, from its score."""
        used, n_samples = self.degrees_of_freedom(), self.problem.weights.sum()
        return float(used / self._total_curvature * n_samples / max(n_samples - used, 1))

    def _halve_while_it_helps(self) -> None:
        """Sweeps would crawl back from weights that are many times too large."""
        while self.coef.any():
            half = copy(self)
            half.start(self.fixed_coef, self.coef / 2)
            if half._objective(self._penalty()) >= self._objective(self._penalty()):
                return
            self.start(half.fixed_coef, half.coef)

    def _revive(self, picks: np.ndarray) -> None:
        """Give each of these that has lost its weight a small one, so that it is a pick."""
        price = self.price
        for _ in range(_MOST_PRICES):
            if not len(idle := picks[self.lengths[picks] == 0]):
                break
            self.price = _JUST_UNDER * float(self.gradients(idle).min())
            self._improve(idle, len(idle), 0)
        self.price = price

    def _measure_signal(self) -> Signal:
        residuals = self._point.residuals
        return self.baseline.signal(residuals, len(self.picks), self.degrees_of_freedom())

    def _penalty(self) -> Penalty:
        """MCP's γ rises from its least to its most as the price nears what noise reaches."""
        from distsel.selection.descent._compiled import Penalty

        least, most = SETTINGS.gammas
        nearness = self._clear_gradient / max(self.price, self._clear_gradient, 1e-300)
        concavity = (self._total_curvature + self.ridge) / (least + (most - least) * nearness**2)
        return Penalty(float(self.price), float(concavity), float(self.ridge))

    def _objective(self, penalty: Penalty) -> float:
        price, concavity, ridge = penalty
        lengths = self.lengths
        rising = np.minimum(lengths, price / concavity)
        # Before the first pick the price is infinite, and its product with zero would be NaN.
        concave = (price * rising.sum() if rising.any() else 0) - concavity * (rising @ rising) / 2
        fixed = np.vdot(self.fixed_coef, self.baseline.penalties * self.fixed_coef)
        return float(self._point.value + concave + (ridge * (lengths @ lengths) + fixed) / 2)

    def _renew_curvature(self) -> None:
        """One curvature serves all outputs. It is nowhere zero, so residuals tell the scores."""
        loss, baseline = self.problem.loss, self.baseline
        self._clear_gradient = baseline.chance_gradient(self._point.residuals, SETTINGS.clear_level)
        curvature = loss.curvature(self._point.scores).mean(axis=0)
        if loss.n_outputs > 1 and not loss.separable:
            # A softmax's scores move against each other, which its diagonal leaves out.
            curvature *= loss.n_outputs / (loss.n_outputs - 1)
        mean = max(curvature.sum() / loss.weights.sum(), SETTINGS.least_curvature)
        curvature = np.maximum(curvature, SETTINGS.least_curvature_share * mean * loss.weights)
        if np.array_equal(curvature, self._curvature):
            return
        self._curvature, self._total_curvature = curvature, float(curvature.sum())
        self._curvature_along_lines = self.pool.along_lines(curvature)
        self._fixed_inverse = inverse_hessian(baseline.design.gram(curvature), baseline.penalties)
        self._column_moments = np.full((2, self.coef.shape[1]), np.nan)

    def _converge(self, tolerance: float, *, is_final: bool = False) -> None:
        """Sweep the picks until few move. A final fit renews the curvature until that holds too."""
        picks = self.picks
        for _ in range(SETTINGS.most_quadratics):
            n_busy_sweeps = self._improve(picks, _UNLIMITED, tolerance)[1]
            if n_busy_sweeps < (1 if is_final else SETTINGS.sweeps_of_a_quadratic):
                return
            if is_final:
                self._renew_curvature()

    def _improve(self, order: np.ndarray, room: int, tolerance: float) -> tuple[int, int]:
        """Sweep on a quadratic model of the loss, and move towards its minimum.

        Returns how many columns a sweep saw, and in how many sweeps many moved.
        """
        from distsel.selection.descent._compiled import Quadratic, sweep

        pool, fixed, penalty = self.pool, self.baseline.design, self._penalty()
        residuals, curvature = self._point.residuals, self._curvature_along_lines
        before = pool.along_lines(residuals)
        coef = self.coef.copy()
        offsets = np.zeros(len(residuals))
        model = Quadratic(
            curvature=curvature,
            total_curvature=self._total_curvature,
            residuals=before.copy(),
            totals=residuals.sum(axis=1),
            offsets=offsets,
            means=self._column_moments[0],
            curvatures=self._column_moments[1],
        )
        scratch = np.empty(len(coef))
        most_sweeps = SETTINGS.sweeps_of_a_quadratic if room == _UNLIMITED else 1
        n_busy_sweeps = 0
        while n_busy_sweeps < most_sweeps:
            n_seen, n_moved = sweep(
                pool.lines, model, coef, penalty, order, room, float(tolerance), scratch
            )
            if n_moved <= SETTINGS.moving_share * len(order):
                break
            n_busy_sweeps += 1

        # The change in the scores follows from that in the residuals, with no further product.
        change = (before - model.residuals).take(pool.rows, axis=1) / curvature.take(pool.rows)
        change -= offsets[:, None]
        # The fixed columns may be collinear, so they take one Newton step together.
        gradient = fixed.rmatvec(residuals - self._curvature * change)
        fixed_move = (gradient - self.baseline.penalties * self.fixed_coef) @ self._fixed_inverse
        change += fixed.matvec(fixed_move)
        fixed_move[:, 0] -= offsets + (coef - self.coef) @ pool.lines.zeros
        step = self._move(penalty, fixed_move, coef, change)
        if step < 1:
            # A move that was cut short leaves work for another model, unless nothing came of it.
            n_busy_sweeps = SETTINGS.sweeps_of_a_quadratic if step > 0 else 0
        return n_seen, n_busy_sweeps

    def _move(
        self, penalty: Penalty, fixed_move: np.ndarray, coef: np.ndarray, change: np.ndarray
    ) -> float:
        """Halve the move until it lowers the objective. Returns the share that was taken."""
        old_fixed, old_coef, old_point = self.fixed_coef, self.coef, self._point
        objective = self._objective(penalty)
        for step in 0.5 ** np.arange(_MOST_HALVINGS):
            self.fixed_coef = old_fixed + step * fixed_move
            self.coef = coef if step == 1 else old_coef + step * (coef - old_coef)
            self._point = self.problem.loss.evaluate(old_point.scores + step * change)
            if self._objective(penalty) <= objective + 1e-12 * abs(objective):
                if step < 1:
                    self._renew_curvature()
                return step
        self.fixed_coef, self.coef, self._point = old_fixed, old_coef, old_point
        return 0
