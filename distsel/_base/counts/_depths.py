"""The depth that tests adjust for."""

from __future__ import annotations

import numpy as np

from distsel._base.counts._normalization import NormalizedMatrix
from distsel._base.counts._totals import add_up
from distsel.data import FeatureMatrix

# A typical gene's biological variance, as a share of its squared mean.
_DISPERSION = 0.2
# An empty sample counts as having this share of the median depth.
_SHALLOWEST = 0.01


def find_depths(matrix: FeatureMatrix) -> np.ndarray | None:
    """Each sample's relative depth, or None unless these are normalised training counts.

    A plain total will not do. It also rises and falls with a few abundant genes, so among samples
    of equal totals those genes would seem lower in a class that was sequenced deeper. Here each
    gene has its weight under a negative binomial, 1 / (1 + φ μ), which takes a pass.
    """
    if not isinstance(matrix, NormalizedMatrix) or (depths := matrix.size_factors) is None:
        return None
    if (rule := matrix.normalization).method == "totals":
        weights = 1 / (1 + _DISPERSION * rule.expected)
        shares = weights * rule.expected
        totals = add_up(matrix.raw, rule.columns, column_weights=weights, shares=shares)
        depths = totals.rows / np.maximum(shares.sum() - totals.missing, 1)
    return np.maximum(depths, _SHALLOWEST * np.median(depths[depths > 0]))
