"""The discriminant from summed matrices: shrinkage, the solve, and the choice of directions.

B holds the class centres and Σ is the shrunk within-class covariance. Both solves end in
Σ⁻¹B and in T = BᵀΣ⁻¹B, the inner products of the centres in Mahalanobis' geometry.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, lapack
from scipy.special import erf

from distsel.lda._blocks import Labels

# A singular covariance gets at least this ridge. Scaled columns have a variance of one.
_LEAST_RIDGE = 1e-6
_SINGULAR_PIVOT = 1e-9
_RANK_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Solution:
    """`coefficients` give Σ⁻¹B: as they stand (tall), or as weights on the scaled rows (wide)."""

    coefficients: np.ndarray
    centre_products: np.ndarray
    shrinkage: float


def solve_wide(
    gram: np.ndarray, labels: Labels, n_columns: int, shrinkage: float | None
) -> Solution:
    """From the inner products of the scaled rows, which are overwritten. None is Ledoit-Wolf."""
    codes, weights, mass = labels.codes, labels.row_weights, labels.masses.sum()
    averages, roots = labels.averages, np.sqrt(weights)

    # Take each row's class centre from it, and weigh it. The matrix then has the nonzero
    # eigenvalues of the within-class covariance.
    with_centres = gram @ averages.T
    among_centres = averages @ with_centres
    residual_with_centres = with_centres - among_centres[codes]
    gram -= with_centres[:, codes].T
    gram -= residual_with_centres[:, codes]
    fourth_powers = weights @ gram.diagonal() ** 2
    gram *= roots / mass
    gram *= roots[:, None]

    if shrinkage is None:
        shrinkage = _ledoit_wolf(gram, fourth_powers, labels, n_columns)
    ridge = max(shrinkage * np.trace(gram) / max(n_columns, 1), _LEAST_RIDGE)

    # Woodbury's identity gives Σ⁻¹B from a solve of size n.
    gram *= 1 - shrinkage
    solve, _ = _factor(gram, ridge)
    solved = solve(roots[:, None] * residual_with_centres)
    solved *= (1 - shrinkage) / mass * roots[:, None]
    coefficients = (averages.T + averages.T @ ((averages > 0) @ solved) - solved) / ridge
    return Solution(coefficients, with_centres.T @ coefficients, shrinkage)


def solve_tall(
    covariance: np.ndarray,
    centres: np.ndarray,
    labels: Labels,
    shrinkage: float | None,
    fourth_powers: Callable[[], float],
) -> Solution:
    """From the scaled columns' within-class covariance, which is overwritten, and centres."""
    n_columns = len(covariance)
    if n_columns == 0:
        return Solution(centres.T, centres @ centres.T, shrinkage or 0.0)
    if shrinkage is None:
        shrinkage = _ledoit_wolf(covariance, fourth_powers(), labels, n_columns)
    ridge = shrinkage * np.trace(covariance) / n_columns
    covariance *= 1 - shrinkage
    solve, singular = _factor(covariance.copy(), ridge)
    if singular:
        solve, _ = _factor(covariance, max(ridge, _LEAST_RIDGE))
    coefficients = solve(centres.T)
    return Solution(coefficients, centres @ coefficients, shrinkage)


def _ledoit_wolf(matrix: np.ndarray, fourth_powers: float, labels: Labels, n_columns: int) -> float:
    """From any matrix with the nonzero eigenvalues of the covariance."""
    weights = labels.row_weights
    mass, squares = weights.sum(), np.vdot(matrix, matrix)
    # Weights count rows, unless they are so small that Kish's effective number is greater.
    n_rows = max(mass, mass**2 / (weights @ weights))
    distance = squares - np.trace(matrix) ** 2 / max(n_columns, 1)
    if distance <= 1e-12 * squares:
        return 0.0
    return float(np.clip((fourth_powers / mass - squares) / (n_rows * distance), 0.0, 1.0))


def _factor(matrix: np.ndarray, ridge: float) -> tuple[Callable[[np.ndarray], np.ndarray], bool]:
    """A solver for matrix + ridge · I, made in place, and whether that sum is singular."""
    matrix.flat[:: len(matrix) + 1] += ridge
    factor, failed = lapack.dpotrf(matrix.T, lower=1, clean=0, overwrite_a=1)
    singular = bool(failed or factor.diagonal().min() ** 2 < _SINGULAR_PIVOT)
    return lambda vectors: cho_solve((factor, True), vectors, check_finite=False), singular


def choose_directions(
    centre_products: np.ndarray, shares: np.ndarray, weighting: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """U, such that W = Σ⁻¹B U has WᵀΣW = I, and each direction's share of the criterion.

    There are c − 1 columns, the best first. Those that the centres do not span are zero.
    """
    n_classes = len(shares)

    # Give the centres coordinates in which Σ is the identity.
    values, vectors = np.linalg.eigh((centre_products + centre_products.T) / 2)
    spanned = np.flatnonzero(values > _RANK_TOLERANCE * max(values[-1], 1e-12))[1 - n_classes :]
    values, vectors = values[spanned], vectors[:, spanned]
    centres = vectors * np.sqrt(values)

    # The axes are the eigenvectors of the scatter between classes, summed over weighted pairs.
    pairs = np.outer(shares, shares)
    if weighting == "apac":
        lengths = np.vecdot(centres, centres)
        squares = np.maximum(lengths + lengths[:, None] - 2 * centres @ centres.T, 1e-12)
        pairs *= erf(np.sqrt(squares / 8)) / (2 * squares)
    np.fill_diagonal(pairs, 0.0)
    spreads, axes = np.linalg.eigh(centres.T @ (np.diag(pairs.sum(axis=1)) - pairs) @ centres)
    spreads, axes = spreads[::-1], axes[:, ::-1]

    # Each axis points away from the first class that is not at its origin.
    positions = centres @ axes
    first = (np.abs(positions) > 1e-4 * np.abs(positions).max(axis=0)).argmax(axis=0)
    axes = axes * -np.sign(positions[first, np.arange(len(spanned))])

    mixing, ratios = np.zeros((n_classes, n_classes - 1)), np.zeros(n_classes - 1)
    mixing[:, : len(spanned)] = vectors / np.sqrt(values) @ axes
    ratios[: len(spanned)] = spreads / spreads.sum()
    return mixing, ratios
