"""The two-class SVM on a Gram matrix, solved to many digits and from a warm start."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

_MAX_CYCLES = 500
_FEWEST_STEPS = 300


def fit_svm(
    gram: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    start: np.ndarray | None = None,
    tolerance: float = 1e-8,
) -> tuple[np.ndarray, float]:
    """β = α∘y over all rows, and the intercept b. The decision values are `gram @ β + b`.

    Parameters
    ----------
    gram : a symmetric n x n matrix.
    signs : each row's label, -1 or +1.
    costs : each row's bound on α, which is C times its weight.
    start : the β of an earlier fit with the same signs and costs.
    tolerance : the largest violation of the margin conditions to leave.
    """
    signs = np.asarray(signs, dtype=np.float64)
    lower, upper = np.minimum(signs * costs, 0.0), np.maximum(signs * costs, 0.0)
    start = np.zeros(len(signs)) if start is None else start
    dual, residual = minimize_quadratic(gram, signs, lower, upper, start, tolerance)
    free = free_positions(dual, lower, upper)
    if len(free):
        return dual, float(residual[free].mean())
    # Without a free support vector the intercept is only bounded, so take the middle.
    rising = dual - lower < upper - dual
    return dual, float(residual[rising].max() + residual[~rising].min()) / 2


def minimize_quadratic(
    matrix: np.ndarray,
    target: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    start: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise ½ xᵀ matrix x − targetᵀx within bounds, keeping Σx as it is in `start`.

    Returns x and the residual, target − matrix x. Pairwise descent finds which bounds hold but is
    slow to finish, so it alternates with Newton steps on the free entries, at about equal cost.
    """
    from distsel._kernels._smo import descend

    matrix = np.ascontiguousarray(matrix, dtype=np.float64)
    x, diagonal = np.array(start, dtype=np.float64), matrix.diagonal().copy()
    residual = target - matrix @ x
    flat = 1e-14 * max(np.abs(diagonal).max(), 1e-100)
    steps = max(len(x), _FEWEST_STEPS)
    for _ in range(_MAX_CYCLES):
        if descend(matrix, diagonal, lower, upper, x, residual, flat, tolerance, steps):
            break
        free = free_positions(x, lower, upper)
        if len(free) > 1 and steps >= _steps_worth_a_factor(len(free), len(x)):
            _newton_step(matrix, lower, upper, x, residual, free)
        steps += steps // 4 if steps < 20 * len(x) else 0
    # Where a step met two bounds at once, rounding leaves a tiny value in place of zero.
    x[np.abs(x) < 1e-13 * np.abs(x).max()] = 0.0
    return x, residual


def free_positions(x: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Where `x` is between its bounds by more than rounding."""
    return np.flatnonzero(np.minimum(x - lower, upper - x) > 1e-11 * np.abs(x).max())


class FreeBlock:
    """Some rows and columns of a matrix, factored. B is its inverse among vectors of sum zero."""

    def __init__(self, matrix: np.ndarray, free: np.ndarray) -> None:
        size = max(np.abs(matrix.diagonal()[free]).mean(), 1e-100)
        # The ridge covers repeated rows and rounding; its last value covers any kernel.
        for ridge in (1e-11, 1e-7, 1e-5, 1e-2, 2.0 * len(free)):
            block = matrix[np.ix_(free, free)]
            # A constant leaves B as it is, and makes a centred kernel definite.
            block += size
            block.flat[:: len(free) + 1] += ridge * size
            self._factor, failed = lapack.dpotrf(block.T, lower=1, clean=0, overwrite_a=1)
            if not failed:
                break
        ones = self._divide(np.ones((len(free), 1)))
        self._ones = ones / np.linalg.norm(ones)

    def _divide(self, vectors: np.ndarray, transposed: bool = False) -> np.ndarray:
        return lapack.dtrtrs(self._factor, vectors, lower=1, trans=int(transposed))[0]

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """U such that UᵀU = VᵀBV, for the columns V."""
        divided = self._divide(vectors)
        return divided - self._ones * (self._ones.T @ divided)

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """B times a vector."""
        solution = self._divide(self.whiten(vector[:, None]), transposed=True)[:, 0]
        return solution - solution.mean()


def _steps_worth_a_factor(n_free: int, n: int) -> float:
    """How many pairwise steps take about as long as one Cholesky factorisation."""
    return min(n_free**2 * (n_free / 100 + 10) / n, 20 * n)


def _newton_step(
    matrix: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    x: np.ndarray,
    residual: np.ndarray,
    free: np.ndarray,
) -> None:
    """Move the free entries towards their optimum, as far as the first bound."""
    slopes = residual[free] - residual[free].mean()
    direction = np.zeros(len(x))
    direction[free] = FreeBlock(matrix, free).solve(slopes)
    moving = np.flatnonzero(direction)
    if len(moving) == 0:
        return
    change = matrix @ direction
    bounds = np.where(direction > 0, upper, lower)[moving]
    reach = (bounds - x[moving]) / direction[moving]
    length, curvature = reach.min(), direction @ change
    if curvature > 0:
        length = min(length, max(slopes @ direction[free], 0.0) / curvature)
    x[moving] = np.where(reach <= length, bounds, x[moving] + length * direction[moving])
    residual -= length * change
