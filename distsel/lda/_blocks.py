"""What each thread sums over its blocks: a Gram matrix if X is wide, a scatter if it is tall.

The placement's constants are the `Labels`.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from distsel._kernels import add_to
from distsel.data import Block, Scaling, compose
from distsel.engine import PRODUCT_DEPTH

if TYPE_CHECKING:
    from distsel.engine import Slot

# If a smaller share of a column's variance lies within classes, that is only rounding.
_NO_SPREAD = 1e-9
# Such a column is scaled as if this share did.
_ASSUMED_SPREAD = 1e-4


@dataclass(frozen=True)
class Labels:
    """Each row's class, and its weight (None if all are one)."""

    codes: np.ndarray
    weights: np.ndarray | None

    @cached_property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.codes)) if self.weights is None else self.weights

    @cached_property
    def masses(self) -> np.ndarray:
        """Each class's total weight."""
        return np.bincount(self.codes, self.row_weights)

    @property
    def shares(self) -> np.ndarray:
        return self.masses / self.masses.sum()

    def indicator(self, rows: Any = slice(None)) -> Any:
        """The sparse classes x rows matrix of these rows' weights."""
        codes = self.codes[rows]
        weights = np.ones(len(codes)) if self.weights is None else self.weights[rows]
        shape = (len(self.masses), len(codes))
        return sparse.csc_array((weights, codes, np.arange(len(codes) + 1)), shape=shape)

    @cached_property
    def averages(self) -> np.ndarray:
        """The classes x rows matrix that takes each class's mean."""
        return self.indicator().toarray() / self.masses[:, None]


def within_class_scale(variance: np.ndarray, centres: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """One over each column's pooled σ, or 0 if it is constant. `centres` are about the mean."""
    within = variance - shares @ centres**2
    within = np.where(within > _NO_SPREAD * variance, within, _ASSUMED_SPREAD * variance)
    return np.divide(1.0, np.sqrt(within), out=np.zeros_like(within), where=within > 0)


@dataclass
class GramSum:
    """The inner products of the scaled rows over some blocks, and each block's scaling."""

    products: Any
    scalings: dict[int, Scaling]

    def __iadd__(self, other: GramSum) -> Self:
        self.products += other.products
        self.scalings |= other.scalings
        return self


def sum_gram(slots: Iterable[Slot]) -> GramSum:
    gram, scalings = None, {}
    for slot in slots:
        labels: Labels = slot.constants
        statistics, others = slot.data.summarize(labels.weights, labels.averages[1:])
        slot.notes["statistics"] = statistics
        # The weighted class centres sum to zero about the mean, so the others give the first.
        centres = np.vstack([-(labels.shares[1:] @ others) / labels.shares[0], others])
        scale = within_class_scale(statistics.std**2, centres, labels.shares)
        scaling = scalings[slot.index] = Scaling(statistics.mean, scale)
        for _, tile in slot.data.tiles(scaling, 1, PRODUCT_DEPTH):
            gram = add_to(gram, tile.inner(tile))
    return GramSum(gram, scalings)


@dataclass
class ScatterSums:
    """Weighted sums over some rows of x − shift, which counts as zero where x is missing.

    `absent` is the weight of each column's missing cells.
    """

    shift: np.ndarray
    class_masses: np.ndarray
    class_sums: np.ndarray
    absent: np.ndarray
    scatter: Any = None

    @np.errstate(over="ignore", invalid="ignore")
    def __iadd__(self, other: ScatterSums) -> Self:
        """Take in other rows. With missing cells, the means are right but not the scatter."""
        # The other's sums are moved to this shift, which adds a term and its transpose.
        step, mass = other.shift - self.shift, other.class_masses.sum()
        half = np.outer(other.class_sums.sum(axis=0) + mass / 2 * step, step)
        for term in (other.scatter, half, half.T):
            self.scatter += term
        self.class_sums += other.class_sums + np.outer(other.class_masses, step)
        self.class_sums[0] -= other.absent * step
        self.class_masses += other.class_masses
        self.absent += other.absent
        return self

    @property
    def drift(self) -> np.ndarray:
        """The mean of the cells that are present, less the shift."""
        mass = self.class_masses.sum()
        return self.class_sums.sum(axis=0) / np.maximum(mass - self.absent, 1e-12 * mass)


def sum_scatter(slots: Iterable[Slot], shift: np.ndarray | None) -> ScatterSums:
    """The sums over these blocks of rows, about `shift` or else about their first row."""
    sums = None
    for slot in slots:
        labels: Labels = slot.constants
        if sums is None:
            shift = _first_row(slot.data) if shift is None else shift
            c, d = len(labels.masses), len(shift)
            sums = ScatterSums(shift, np.zeros(c), np.zeros((c, d)), np.zeros(d))
        for span, tile in slot.data.tiles(Scaling(sums.shift), 0, 2 * PRODUCT_DEPTH):
            indicator = labels.indicator(compose(slot.region.rows, span, len(labels.codes)))
            with np.errstate(over="ignore", invalid="ignore"):
                scatter = tile.gram(None if labels.weights is None else indicator.data)
                sums.scatter = add_to(sums.scatter, scatter)
            sums.class_sums += tile.rmatvec(indicator)
            sums.class_masses += np.bincount(indicator.indices, indicator.data, len(labels.masses))
            if tile.filled is not None:
                sums.absent += indicator.data @ tile.filled
    assert sums is not None
    return sums


def _first_row(block: Block) -> np.ndarray:
    row = block.part(slice(0, 1)).to_float()[0]
    return np.where(np.isnan(row), 0.0, row)


def sum_fourth_powers(slots: Iterable[Slot], scaling: Scaling, centres: np.ndarray) -> float:
    """Σ wᵢ ‖zᵢ − its class's centre‖⁴ over these blocks of rows, for Ledoit and Wolf's rule.

    `centres` are about the mean, and not scaled.
    """
    total, metric = 0.0, scaling.scale**2
    for slot in slots:
        labels: Labels = slot.constants
        codes, weights = labels.codes[slot.region.rows], labels.row_weights[slot.region.rows]
        for span, tile in slot.data.tiles(Scaling(scaling.mean), 0):
            total += weights[span] @ tile.squared_distances(centres, codes[span], metric) ** 2
    return total
