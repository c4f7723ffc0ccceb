"""The model with no pick, against which a descent measures signal and noise."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import chdtri

from distsel.data import Columns
from distsel.selection._problem import Problem
from distsel.selection._ridge import Signal
from distsel.selection._solver import ROUGH, train


class Baseline:
    """The `design` of the fixed columns, the `penalties` on them, and the `fit`."""

    def __init__(self, problem: Problem, forced: Columns) -> None:
        self.problem, self.design = problem, problem.design(forced)[0]
        self.penalties = problem.for_model(0).penalties(problem.n_fixed)
        self.fit = fit = train(problem, self.design, tolerance=ROUGH)
        # Free forced columns flatter this fit as they do any with picks.
        unused = max(1 - (problem.n_unpenalized - 1) / problem.weights.sum(), 1e-3)
        self._squares = self._sum_of_squares(fit.residuals) / unused**2
        self._curvature = float(problem.loss.shared_curvature(self.design.matvec(fit.coef)).sum())

    def chance_gradient(self, residuals: np.ndarray, n_columns: float) -> float:
        """What so many of the matrix's columns would reach with these residuals, as noise."""
        problem = self.problem
        degrees, share = max(problem.loss.n_outputs - 1, 1), min(n_columns / problem.n_columns, 1)
        variance = np.vdot(residuals, residuals / problem.weights) / degrees
        return math.sqrt(variance * chdtri(degrees, share))

    def signal(self, residuals: np.ndarray, n_picks: int, degrees_of_freedom: float) -> Signal:
        """How much a model explains, by generalised cross-validation."""
        n_samples, left = self.problem.weights.sum(), self._sum_of_squares(residuals)
        unexplained = left / self._squares / max(1 - degrees_of_freedom / n_samples, 1e-3) ** 2
        noise = float(unexplained / max(1 - unexplained, 1e-9) / n_samples)
        return Signal(n_picks, noise, self._curvature, overlap=0.0)

    def _sum_of_squares(self, residuals: np.ndarray) -> float:
        return float(np.vdot(residuals, residuals / self.problem.loss.weights)) + 1e-300
