"""Scale a model's scores so that its probabilities hold on new samples.

The rows that chose the columns flatter them, so the scale is fitted to scores that are held out.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distsel.selection._settings import SETTINGS
from distsel.selection.losses import Loss


@dataclass(frozen=True)
class Calibration:
    """A positive slope for each part of a score, and an intercept for each output.

    Parts are an array of parts x outputs x samples.
    """

    slopes: np.ndarray
    intercept: np.ndarray

    def apply(self, parts: np.ndarray) -> np.ndarray:
        return np.einsum("p,pci->ci", self.slopes, parts) + self.intercept[:, None]


def calibrate(loss: Loss, parts: np.ndarray, stretch: float = 1.0) -> Calibration:
    """The calibration of least loss. Weak priors keep it finite, and its slopes above zero.

    The last slope is then multiplied by `stretch`, and the rest is fitted again.
    """
    from scipy.optimize import minimize

    n_parts, n_outputs, _ = parts.shape
    # In these units the curvature is about one, which the optimiser expects.
    unit = 1 / np.sqrt(loss.shared_curvature(loss.at_zero.scores).sum() + 1)

    def calibration(x: np.ndarray) -> Calibration:
        return Calibration(unit * x[:n_parts], unit * x[n_parts:])

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        now = calibration(x)
        point = loss.evaluate(now.apply(parts))
        value = point.value + precisions @ (unit * x) ** 2 / 2 - barrier * np.log(now.slopes).sum()
        by_slope = np.einsum("pci,ci->p", parts, point.residuals) + barrier / now.slopes
        descent = np.concatenate([by_slope, point.residuals.sum(axis=1)])
        return value, unit * (precisions * unit * x - descent)

    def solve(x: np.ndarray) -> np.ndarray:
        # What a smaller gradient could gain is lost in the rounding of the loss.
        options = {"ftol": 1e-14, "gtol": np.sqrt(1e-14 * (1 + loss.at_zero.value))}
        return minimize(objective, x, method="L-BFGS-B", jac=True, bounds=bounds, options=options).x

    counts, barrier = [n_parts, n_outputs], SETTINGS.slope_barrier
    precisions = np.repeat([SETTINGS.slope_prior, SETTINGS.intercept_prior], counts) ** -2.0
    bounds = np.repeat([[1e-6 / unit, np.inf], [-np.inf, np.inf]], counts, axis=0)
    best = solve(np.repeat([1 / unit, 0], counts))
    if stretch != 1:
        best[n_parts - 1] = bounds[n_parts - 1] = stretch * best[n_parts - 1]
        best = solve(best)
    return calibration(best)
