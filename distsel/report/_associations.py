"""Each column's own link to the outcome beside the covariates, by a score test, from one pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr, xlogy

from distsel.data import Block, round_to_int16
from distsel.engine import Occupied, Slot, map_columns
from distsel.report._study import Study
from distsel.selection._rare_variants import AlleleFloor
from distsel.selection._solver import train
from distsel.selection.inference._null_model import orthonormalizer
from distsel.selection.inference._p_values import t_test

# The covariates explain a column if they leave less than this share of its variance.
_COLLINEAR = 1e-3
_TOLERANCE = 1e-12
# Each column of a block has a few copies of its product with each vector.
_PRODUCT_BYTES = 32


@dataclass(frozen=True)
class NullFit:
    """The plain fit of the outcome, or of one class against the rest, on the covariates alone.

    Attributes
    ----------
    weights : the loss's curvature at each sample, or None for least squares.
    vectors : the residuals, and then the weights times an orthonormal basis of the covariates.
    units : what the `vectors`, which may be rounded to int16, are in multiples of.
    squares : the residuals' sum of squares.
    case_share : the share of the samples that are of the class, or have an event.
    """

    weights: np.ndarray | None
    vectors: np.ndarray
    units: np.ndarray
    squares: float
    case_share: float | None

    @classmethod
    def of(cls, study: Study, target: Any, *, rounded: bool) -> NullFit:
        problem = study.plain_problem(target)
        design, _ = problem.design(study.covariate_columns)
        loss = problem.loss
        z = design.to_numpy().T[1:]
        weights = share = None
        if loss.is_likelihood:
            fit = train(problem, design, None, _TOLERANCE)
            residuals = fit.residuals[0]
            (weights,) = loss.curvature(design.matvec(fit.coef))
            is_case = study.labels["event"] if target is None else study.labels == target
            share = float(is_case.mean())
        else:
            residuals = study.labels.astype(float) - study.labels.mean()
        roots = np.ones(len(residuals)) if weights is None else np.sqrt(weights)
        z = (z - np.average(z, axis=1, weights=roots**2)[:, None]) * roots
        basis = orthonormalizer(z, float(np.linalg.norm(roots))) @ z
        if weights is None:
            residuals = residuals - (basis @ residuals) @ basis
        vectors, units = np.vstack([residuals, basis * roots]), np.ones((1 + len(basis), 1))
        if rounded:
            vectors, units = round_to_int16(vectors)
        return cls(weights, vectors, units, float(residuals @ residuals), share)

    def test(self, block: Block) -> Scores:
        statistics, products = block.summarize(self.weights, self.vectors)
        products *= self.units
        total = statistics.std**2 * (block.shape[0] if self.weights is None else self.weights.sum())
        left = total - (products[1:] ** 2).sum(axis=0)
        return Scores(products[0], np.where(left > _COLLINEAR * total, left, np.inf))

    def chi_squared(self, block: Block, frequencies: np.ndarray) -> np.ndarray:
        """For variants whose counted alleles have these frequencies."""
        scores, n = self.test(block), block.shape[0]
        z = scores.gradient / np.sqrt(scores.information)
        if self.case_share is None:
            return t_test(z**2 / max(self.squares, 1e-300), n - len(self.vectors), 1)
        return np.minimum(z**2, _likelihood_ratio(z, frequencies, self.case_share, 2 * n))


class Scores(NamedTuple):
    """The slope and the curvature of the log likelihood along each column, at zero."""

    gradient: np.ndarray
    information: np.ndarray


def _likelihood_ratio(z: np.ndarray, frequency: np.ndarray, cases: float, n: int) -> np.ndarray:
    """The G-test of the table of n alleles by case status that has this z-score.

    With a rare allele and rare cases, z² alone would make a few carriers significant.
    """
    expected = np.array([cases, 1 - cases])[:, None, None] * np.array([frequency, 1 - frequency])
    excess = z * np.sqrt(expected[0, 0] * expected[1, 1] / n)
    table = np.maximum(expected + np.array([[1, -1], [-1, 1]])[:, :, None] * excess, 0)
    deviances = xlogy(table, table / np.maximum(expected, 1e-300)) - table + expected
    return 2 * n * np.maximum(deviances.sum(axis=(0, 1)), 0)


def one_step_slopes(study: Study, columns: np.ndarray, target: Any) -> np.ndarray:
    """Each column's coefficient after one Newton step from zero. Least squares needs no more."""
    null = NullFit.of(study, target, rounded=False)
    slopes = study.map_columns("estimate effects", columns, _slopes, null, _column_bytes([null]))
    # Counts are tested by least squares, and a small change in a count's log is that over its mean.
    return slopes / study.labels.mean() if study.model == "poisson" else slopes


def _slopes(slot: Slot) -> np.ndarray:
    return np.divide(*slot.constants.test(slot.data))


def significance(study: Study) -> np.ndarray:
    """−log₁₀ p for each variant, and NaN for one that is too rare to pick and for other columns.

    Of many classes, it is the best against the rest, with Bonferroni's correction.
    """
    classes = np.unique(study.labels).tolist() if study.model in ("svm", "logistic") else [None]
    targets = classes[1:] if len(classes) == 2 else classes
    nulls = [NullFit.of(study, each, rounded=True) for each in targets]
    matrix = study.matrix
    constants = nulls, AlleleFloor.of(matrix)
    heights = map_columns("test variants", matrix.source, _heights, constants, _column_bytes(nulls))
    assert matrix.variants is not None
    heights[matrix.variants["effect_allele"] == ""] = np.nan
    return heights


def _heights(slot: Slot) -> np.ndarray:
    nulls, floor = slot.constants
    block = slot.data
    statistics, _ = block.summarize()
    if floor is not None:
        statistics = floor.apply(statistics, Occupied.of(slot), None)
    frequencies = np.nan_to_num(statistics.mean / 2).clip(0, 1)
    best = np.max([null.chi_squared(block, frequencies) for null in nulls], axis=0)
    heights = -(log_ndtr(-np.sqrt(best)) + np.log(2 * len(nulls))) / np.log(10)
    return np.where(statistics.std > 0, np.maximum(heights, 0), np.nan).astype(np.float32)


def _column_bytes(nulls: list[NullFit]) -> int:
    return _PRODUCT_BYTES * (10 + max(len(null.vectors) for null in nulls))
