"""What descent does differently for a loss whose curvature has no bound, as under a log link."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from distsel.data import Columns
from distsel.selection._pool import Pool
from distsel.selection._ridge import Signal, measure_signal
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import inverse_hessian
from distsel.selection._weights import effective_size
from distsel.selection.descent._descent import Descent

_MOST_NEWTON_STEPS = 30
# Newton's steps hold the picks dense, so they are taken only on up to so many cells.
_MOST_CELLS = 2**22


class SteepDescent(Descent):
    """A quadratic model holds only near its fit, and shrunk picks hide what they explain."""

    def measure_first_signal(self, forced: Columns, columns: Columns, indices: np.ndarray) -> None:
        """By unshrunk fits on the pool's best columns, as the swap solver measures it."""
        problem, fit = self.problem, self.baseline.fit
        gradients = self.pool.gradients(np.arange(len(indices)), fit.residuals)
        best = indices[np.argsort(-gradients, kind="stable")[: SETTINGS.fewest_candidates]]
        values = forced.copy()
        values.update(columns.only(best))
        design = problem.design(values, np.float32)[0]
        pool = Pool(problem, design, np.zeros(len(best), bool), fit)
        self.signal = measure_signal(pool).signal

    def _measure_signal(self) -> Signal:
        """The measurement that explains most stands."""
        assert self.signal is not None
        latest = replace(super()._measure_signal(), least=self.signal.least)
        if self.price <= self._clear_gradient:
            latest = replace(latest, noise=max(latest.noise, self._noise_by_deviance()))
        return min(self.signal, latest, key=lambda signal: signal.noise)

    def _noise_by_deviance(self) -> float:
        """Doubtful picks fit the few largest residuals, so their squares would flatter a model."""
        problem, n_samples = self.problem, self.problem.weights.sum()
        free_share = max(1 - self.degrees_of_freedom() / n_samples, 1e-3)
        least = problem.loss.least_dispersion * problem.weight_of_a_sample
        left = 2 * self._point.value / free_share**2
        explained = 2 * self.baseline.fit.objective - left
        return float(max(left / n_samples, least) / explained) if explained > 0 else np.inf

    def _converge(self, tolerance: float, *, is_final: bool = False) -> None:
        """Every fit is as careful as a final one."""
        if self._is_lopsided():
            self._move_together()
        super()._converge(tolerance, is_final=True)

    def _is_lopsided(self) -> bool:
        """Whether so few samples hold the curvature that the picks look alike, and sweeps crawl."""
        n_samples, n_picks = len(self._curvature), len(self.picks)
        is_cheap = 0 < n_picks <= SETTINGS.most_swapped and n_samples * n_picks <= _MOST_CELLS
        return is_cheap and effective_size(self._curvature) < SETTINGS.lopsided_share * n_samples

    def _move_together(self) -> None:
        """Newton's steps on the fixed columns and all picks at once."""
        picks, n_fixed, penalty = self.picks, self.problem.n_fixed, self._penalty()
        picked = self.pool.scores(1.0 * (picks[:, None] == np.arange(self.coef.shape[1])))
        design = np.vstack([self.baseline.design.matvec(np.eye(n_fixed)), picked])
        ridges = np.append(self.baseline.penalties, np.full(len(picks), penalty.ridge))
        for _ in range(_MOST_NEWTON_STEPS):
            fit, lengths = self.fit_on(picks), self.lengths[picks]
            gradient = fit.residuals @ design.T - ridges * fit.coef
            slopes = np.maximum(penalty.price - penalty.concavity * lengths, 0)
            gradient[:, n_fixed:] -= slopes * np.sign(self.coef[:, picks])
            gram = design * self.problem.loss.shared_curvature(self._point.scores) @ design.T
            move, coef = gradient @ inverse_hessian(gram, ridges), self.coef.copy()
            coef[:, picks] += move[:, n_fixed:]
            self._move(penalty, move[:, :n_fixed], coef, move @ design)
            if self._objective(penalty) >= (1 - SETTINGS.pool_tolerance) * fit.objective:
                break
        self._renew_curvature()
