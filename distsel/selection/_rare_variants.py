"""Variants that are too rare to be picked. A pass finds them from the statistics that it has."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from distsel.data import ColumnStatistics, FeatureMatrix, minor_allele_counts, usual_allele_count
from distsel.engine import Occupied
from distsel.selection._weights import as_counts


@dataclass(frozen=True)
class AlleleFloor:
    """`edges` are the columns at which runs of variants begin and end, in turn."""

    edges: np.ndarray

    @classmethod
    def of(cls, matrix: FeatureMatrix) -> AlleleFloor | None:
        if matrix.variants is None or matrix.keeps_rare_variants:
            return None
        return cls(np.flatnonzero(np.diff(matrix.variants["effect_allele"] != "", prepend=False)))

    def apply(
        self, statistics: ColumnStatistics, part: Occupied, weights: np.ndarray | None
    ) -> ColumnStatistics:
        """The statistics of a block under these weights, with rare variants made constant."""
        n_samples = mass = part.block.shape[0]
        if weights is not None:
            n_samples, mass = as_counts(weights).sum(), weights.sum()
        counts = (minor_allele_counts(statistics, mass) * (n_samples / mass)).round(6)
        rare = np.flatnonzero(counts[: part.width] < usual_allele_count(n_samples))
        is_variant = self.edges.searchsorted(part.in_matrix(rare), "right") % 2 == 1
        std = statistics.std.copy()
        std[rare[is_variant]] = 0
        return replace(statistics, std=std)
