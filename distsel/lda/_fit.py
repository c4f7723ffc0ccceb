"""Fit the discriminant: from the n x n Gram matrix if X is wide, or the d x d scatter if tall."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from distsel._kernels import column_products
from distsel.data import ColumnSource, Scaling
from distsel.engine import Job, Placement, place_for_products, require_squares
from distsel.lda._blocks import (
    Labels,
    ScatterSums,
    sum_fourth_powers,
    sum_gram,
    sum_scatter,
    within_class_scale,
)
from distsel.lda._solver import Solution, solve_tall, solve_wide

# A column whose σ is a smaller share of its mean varies by rounding alone.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Discriminant:
    """`directions(U)` is Σ⁻¹B U in the columns' own units."""

    mean: np.ndarray
    solution: Solution
    directions: Callable[[np.ndarray], np.ndarray]


def fit_discriminant(
    job: Job, source: ColumnSource, labels: Labels, shrinkage: float | None
) -> Discriminant:
    """Work with the smaller of the two matrices. A `shrinkage` of None is Ledoit and Wolf's."""
    wide = source.shape[1] > source.shape[0]
    n_sums = min(job.n_sums, len(job.split(source, axis=int(wide))))
    require_squares(
        job,
        min(source.shape),
        "FisherDiscriminant",
        on_driver=n_sums + 2,
        per_thread=2,
        unit="rows" if wide else "columns",
    )
    placement = place_for_products(job, source, int(wide), labels)
    if wide:
        return _through_gram(placement, labels, shrinkage)
    return _through_scatter(placement, labels, shrinkage)


def _through_gram(placement: Placement, labels: Labels, shrinkage: float | None) -> Discriminant:
    gram = placement.sum("sum Gram matrix", sum_gram)
    scalings = [gram.scalings[index] for index in sorted(gram.scalings)]
    mean = np.concatenate([scaling.mean for scaling in scalings])
    scale = np.concatenate([scaling.scale for scaling in scalings])
    solution = solve_wide(gram.products, labels, int(np.count_nonzero(scale)), shrinkage)

    def directions(mixing: np.ndarray) -> np.ndarray:
        vectors = np.ascontiguousarray((solution.coefficients @ mixing).T)
        products = column_products(placement, vectors, labels.weights)
        products *= scale[:, None] ** 2
        return products

    return Discriminant(mean, solution, directions)


def _through_scatter(placement: Placement, labels: Labels, shrinkage: float | None) -> Discriminant:
    sums = _scatter_sums(placement, None)
    if sums.absent.any():
        # A missing cell counts as the shift, so sum again with the means as the shift.
        sums = _scatter_sums(placement, sums.shift + sums.drift)

    # Find each column's mean and its spread within the classes. Constant columns are left out.
    mass, drift = labels.masses.sum(), sums.drift
    mean = sums.shift + drift
    centres = sums.class_sums / labels.masses[:, None]
    variance = sums.scatter.diagonal() / mass - drift**2
    variance[variance <= (_ROUNDING * mean) ** 2] = 0.0
    scale = within_class_scale(variance, centres - drift, labels.shares)
    used = np.flatnonzero(scale)

    # Turn the scatter, in place, into the within-class covariance of the scaled columns.
    covariance = sums.scatter
    covariance -= centres.T @ sums.class_sums
    covariance *= scale / mass
    covariance *= scale[:, None]
    if len(used) < len(scale):
        covariance = sums.scatter = covariance[np.ix_(used, used)]
    centres -= drift

    def fourth_powers() -> float:
        state = (Scaling(mean, scale), centres)
        return sum(placement.scan("measure shrinkage", sum_fourth_powers, *state))

    solution = solve_tall(covariance, (centres * scale)[:, used], labels, shrinkage, fourth_powers)
    unscaled = np.zeros(centres.T.shape)
    unscaled[used] = solution.coefficients * scale[used, None]
    return Discriminant(mean, solution, lambda mixing: unscaled @ mixing)


def _scatter_sums(placement: Placement, shift: np.ndarray | None) -> ScatterSums:
    sums = placement.sum("sum scatter matrix", sum_scatter, shift)
    finite = np.isfinite(sums.scatter.diagonal())
    if not finite.all():
        raise ValueError(f"Column {finite.argmin()} has values too large to square: rescale it.")
    return sums
