"""The model on the chosen columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from distsel.data import Block, Columns
from distsel.selection._calibration import Calibration
from distsel.selection._problem import Problem
from distsel.selection._solver import inverse_hessian, train

# Beyond so many columns, a Hessian costs more than the steps that it saves.
_WIDEST_HESSIAN = 2500


@dataclass(frozen=True)
class LinearModel:
    """Scores are `z @ weights.T + intercept`, where z is (x − mean) / scale, or 0 if missing."""

    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray

    def scores(self, block: Block) -> np.ndarray:
        """A row for each sample, and a column for each row of `weights`."""
        return block.project(self.mean, self.slopes.T) + self.intercept

    def split(self, n_forced: int) -> list[Self]:
        """Models whose scores are calibrated apart: any on the forced columns, and the picks'."""
        is_forced = np.arange(len(self.mean)) < n_forced
        picked = replace(self, weights=self.weights * ~is_forced, intercept=0 * self.intercept)
        return [replace(self, weights=self.weights * is_forced), picked] if n_forced else [picked]

    def with_picks_divided(self, n_forced: int, divisor: float) -> Self:
        """The model with the picks' part of its scores divided, unless that would be by zero."""
        divisors = np.where(np.arange(len(self.mean)) < n_forced, 1, divisor or 1)
        return replace(self, weights=self.weights / divisors)

    def parts(self, block: Block, n_forced: int) -> np.ndarray:
        """The scores of each model of the `split`, as parts x outputs x samples."""
        return np.array([model.scores(block).T for model in self.split(n_forced)])

    def calibrated(self, calibration: Calibration, n_forced: int) -> Self:
        """The model whose scores are the calibrated `parts`."""
        terms = list(zip(calibration.slopes, self.split(n_forced), strict=True))
        weights: Any = sum(slope * model.weights for slope, model in terms)
        intercept = sum(slope * model.intercept for slope, model in terms)
        return replace(self, weights=weights, intercept=intercept + calibration.intercept)

    @property
    def coef(self) -> np.ndarray:
        """The weights on a design, whose first column is of ones."""
        return np.column_stack([self.intercept, self.weights])

    @property
    def slopes(self) -> np.ndarray:
        """The weights in the columns' own units."""
        return self.weights / np.where(self.scale > 0, self.scale, np.inf)

    def reordered(self, order: np.ndarray) -> Self:
        """The same model, for the columns in this order."""
        mean, scale = self.mean[order], self.scale[order]
        return replace(self, mean=mean, scale=scale, weights=self.weights[:, order])


def fit_path(
    problem: Problem, columns: Columns, sizes: Sequence[int], tolerance: float
) -> Iterator[LinearModel]:
    """A model on the first so many columns, for each of the ascending `sizes`."""
    design, (mean, scale) = problem.design(columns)
    loss, coef = problem.loss, np.zeros((problem.loss.n_outputs, design.shape[1]))
    curvature = loss.shared_curvature(loss.at_zero.scores)
    gram = design.gram(curvature) if sizes[-1] <= _WIDEST_HESSIAN else None
    for size in sizes:
        part, sized = slice(size + 1), problem.for_model(size - len(problem.forced))
        penalties = sized.penalties(size + 1)
        if gram is None:
            inverse = 1 / (curvature.sum() + penalties)
        else:
            inverse = inverse_hessian(gram[part, part], penalties)
        fitted = train(sized, design.take(part), coef[:, part], tolerance, inverse).coef
        coef[:, part] = fitted
        fitted = loss.in_outcome_units(fitted)
        yield LinearModel(mean[:size], scale[:size], fitted[:, 1:], fitted[:, 0])
