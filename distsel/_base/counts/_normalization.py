"""What a model remembers of its training counts, so that it can treat new ones alike."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from distsel._base.counts._ratios import find_reference, median_ratios
from distsel._base.counts._totals import Totals, add_up
from distsel.data import ALL, FEWEST_GENES, FeatureMatrix, Normalized, compact

_IN_TRAINING = (
    "Give raw counts, rounded if they are estimates, and keep covariates apart from them. Or take"
    " the values as they are, with --no-counts (counts=False)."
)
_IN_A_COHORT = (
    "The model was trained on raw counts, and normalises them itself. If these are normalised"
    " already, say --no-counts, or open_matrix(..., counts=False)."
)


@dataclass(frozen=True)
class Normalization:
    """A count x becomes log(1 + x / s), where s is its sample's size factor.

    Attributes
    ----------
    method : "totals", where s is the sample's total over the median total in training, or
        "ratios", where it is the median of the sample's ratios to a reference.
    columns : the columns of the training data that hold counts, in ascending order.
    expected : for each, its part of the median total, or its reference. Those with 0 do not count
        towards a ratio.
    detected : with totals, for each the share of the training samples that had it.
    """

    method: str
    columns: np.ndarray
    expected: np.ndarray
    detected: np.ndarray | None = None

    @classmethod
    def of_totals(cls, columns: np.ndarray, totals: Totals, weights: np.ndarray) -> Normalization:
        if not (has_counts := totals.rows > 0).any():
            raise ValueError("All of the counts are zero.")
        median = _median(totals.rows[has_counts], weights[has_counts])
        expected = totals.columns * (median / totals.columns.sum())
        # One more sample is counted that lacks every gene, so that none is taken for certain.
        detected = totals.detected / (np.count_nonzero(has_counts) + 1)
        return cls("totals", columns, expected, detected)

    def describe(self) -> str:
        by = {"totals": "its total", "ratios": "the median of its ratios to a reference"}
        return f"Each sample's counts are normalised by {by[self.method]}, and logged."

    def covers(self, is_present: np.ndarray, apart_from: np.ndarray) -> float:
        """How much of what a size factor rests on is present, apart from some of the columns."""
        others = ~np.isin(self.columns, apart_from) & (self.expected > 0)
        if self.method == "ratios" and np.count_nonzero(others & is_present) >= 2 * FEWEST_GENES:
            return 1.0
        weights = self.expected[others] if self.method == "totals" else np.ones(others.sum())
        return float(np.average(is_present[others], weights=weights)) if len(weights) else 1.0

    def add_up(self, matrix: FeatureMatrix, found: np.ndarray) -> Totals:
        """The totals of new samples. `found` is where `columns` are in the matrix, or else −1."""
        order = np.argsort(found)[np.count_nonzero(found < 0) :]
        rows, missing, *sums = add_up(
            matrix, found[order], _IN_A_COHORT, shares=self.expected[order]
        )
        by_column = np.zeros((len(sums), len(found)))
        by_column[:, order] = sums
        return Totals(rows, missing + self.expected[found < 0].sum(), *by_column)

    def apply(self, matrix: FeatureMatrix, found: np.ndarray, totals: Totals) -> NormalizedMatrix:
        """The normalised matrix. A total is compared with that expected of the genes at hand."""
        if self.method == "ratios":
            used = (found >= 0) & (self.expected > 0)
            factors = median_ratios(matrix.source, found[used], self.expected[used])
        else:
            factors = self.factors(totals)
        is_count = np.zeros(matrix.shape[1], bool)
        is_count[found[found >= 0]] = True
        result = NormalizedMatrix.like(matrix, self, factors)
        result.source = Normalized(matrix.source, factors, is_count)
        return result

    def factors(self, totals: Totals) -> np.ndarray:
        """The size factors by totals. An empty sample has that of one count, and stays zero."""
        return np.maximum(totals.rows, 1) / np.maximum(self.expected.sum() - totals.missing, 1)


class NormalizedMatrix(FeatureMatrix):
    """Counts that are normalised as they are read. No model normalises them again.

    Attributes
    ----------
    raw : the counts.
    size_factors : the rows', unless the columns are no longer those of the training data.
    """

    _vectors = (*FeatureMatrix._vectors, "size_factors")
    normalization: Normalization
    raw: FeatureMatrix
    size_factors: np.ndarray | None

    @classmethod
    def like(
        cls, matrix: FeatureMatrix, normalization: Normalization, factors: np.ndarray | None = None
    ) -> NormalizedMatrix:
        """The same cells and names, known to be normalised in this way."""
        result = cls.__new__(cls)
        vars(result).update(vars(matrix), normalization=normalization, size_factors=factors)
        result.raw = matrix
        result.counts = np.zeros(matrix.shape[1], bool)
        return result

    def __getitem__(self, key: Any) -> NormalizedMatrix:
        part: Any = super().__getitem__(key)
        part.raw = self.raw[key]
        if isinstance(key, tuple) and not (isinstance(key[1], slice) and key[1] == ALL):
            part.size_factors = None
        return part


def normalize(
    matrix: FeatureMatrix, is_count: np.ndarray, weights: np.ndarray, *, as_panel: bool = False
) -> NormalizedMatrix:
    """Learn a normalisation from training samples, and apply it.

    Bulk samples go by ratios. But a panel's few genes, which are in memory, always go by totals:
    they were chosen because they change, so their median is no steadier.
    """
    columns = np.flatnonzero(is_count)
    totals = add_up(matrix, columns, _IN_TRAINING, row_weights=weights, local=as_panel)
    rule = Normalization.of_totals(columns, totals, weights)
    genes = matrix.source.subset(ALL, compact(columns))
    means = totals.columns / weights.sum()
    if totals.missing.any():
        # What a missing cell would have added is known only now.
        totals = rule.add_up(matrix, columns)
    reference = None if as_panel else find_reference(genes, means, rule.factors(totals), weights)
    if reference is not None:
        rule = Normalization("ratios", columns, reference)
    return rule.apply(matrix, columns, totals)


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    """The usual median, where a whole weight repeats a value."""
    both = np.array([values, -values])
    low, high = np.quantile(both, 0.5, axis=1, weights=weights, method="inverted_cdf")
    return float(low - high) / 2
