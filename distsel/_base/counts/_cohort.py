"""Normalise new samples as a model's training samples were, from the genes that they have."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from distsel._base.counts._normalization import Normalization, NormalizedMatrix
from distsel.data import ALL, FeatureMatrix, compact, seems_whole

if TYPE_CHECKING:
    from distsel._base._inputs import ModelInputs

# With less of the other genes' counts than this, a sample's depth is not known well enough.
_LEAST_COVER = 0.5
_NEARLY_ALL = 0.9
# Padding shows among the most abundant genes, of those that should have so many counts.
_FEWEST_ABUNDANT, _MOST_ABUNDANT, _SURELY_SEEN = 20, 100, 5
# A gene that is in every training sample is also in new ones that should have so many counts of it.
_SURELY_SEEN_IN_BULK = 20
# Among cells, one that is in nearly all must have less than this chance of being missed.
_BY_CHANCE = 1e-4
# Among so many genes, another order does not fit so many times better by chance.
_FEWEST_TO_ORDER, _BETTER = 5, 3
# The right order should fit better than luck would have it, by this over the number of genes.
_LUCK = 4


class CountsCohort:
    """New samples for a model that was trained on counts, and that has `selected` some columns.

    The `matrix` has names, or else its columns are put in the order of the training data.
    """

    def __init__(
        self, inputs: ModelInputs, X: Any, matrix: FeatureMatrix, selected: np.ndarray
    ) -> None:
        model = inputs.model
        self._inputs, self._selected, self._matrix = inputs, selected, matrix
        self._panel = getattr(model, "panel_model_", None)
        self._is_present: np.ndarray | None = None
        self._is_transformed = False
        if matrix.feature_names is not None and hasattr(model, "feature_names_in_"):
            return
        every = np.arange(model.n_features_in_)
        # A DataFrame's columns can be matched by their labels, though those are no text.
        has_labels = inputs.frame_columns is not None and hasattr(X, "columns")
        if matrix.shape[1] == len(selected) < len(every) and not has_labels:
            # These are the columns that `transform` gives.
            self._is_transformed, places = True, np.full(len(every), -1)
            places[np.sort(selected)] = np.arange(len(selected))
        else:
            places = inputs.match(X, matrix, every).columns
        self._is_present = places >= 0
        if not np.array_equal(places, every):
            self._matrix = matrix[:, np.maximum(places, 0)]
            self._matrix.feature_names = None

    def require(self, columns: np.ndarray) -> None:
        """Refuse samples that lack any of these columns of the training data."""
        self._inputs.require(columns, self._find(columns))

    def normalize(self) -> tuple[Any, NormalizedMatrix]:
        """The model for all genes, or else that for the panel alone, and the values for it."""
        model, matrix, panel = self._inputs.model, self._matrix, self._panel
        if isinstance(matrix, NormalizedMatrix):
            # These were normalised for one of the two models already.
            is_panel = panel and np.array_equal(
                matrix.normalization.expected, panel.normalization_.expected
            )
            return panel if is_panel else model, matrix
        rule = model.normalization_
        found = self._find(rule.columns)
        if matrix.counts is not None and not matrix.counts.any():
            genes = matrix.source.subset(ALL, compact(found[found >= 0]))
            if not seems_whole(genes):
                return model, NormalizedMatrix.like(matrix, rule)
        cover = rule.covers(found >= 0, self._selected)
        if cover < _LEAST_COVER:
            return self._as_panel(cover)
        totals = rule.add_up(matrix, found)
        others = (found >= 0) & ~np.isin(rule.columns, self._selected)
        if (is_padding := _find_padding(rule, totals.columns, others, len(matrix))).any():
            found = np.where(is_padding, -1, found)
            cover = rule.covers(found >= 0, self._selected)
            if cover < _LEAST_COVER:
                return self._as_panel(cover)
            totals = rule.add_up(matrix, found)
        if cover < _NEARLY_ALL:
            warnings.warn(
                f"X lacks genes that stand for {1 - cover:.0%} of a sample's depth in training,"
                " or has only zeros for them. The depth is estimated from the others.",
                stacklevel=6,
            )
        return model, rule.apply(matrix, found, totals)

    def _as_panel(self, cover: float) -> tuple[Any, NormalizedMatrix]:
        if self._panel is not None:
            rule = self._panel.normalization_
            found = self._find(rule.columns)
            if np.count_nonzero(found >= 0) > 1:
                totals = rule.add_up(self._matrix, found)
                if self._is_transformed:
                    genes = self._selected[np.isin(self._selected, rule.columns)]
                    _check_order(totals.columns, rule.expected, genes)
                return self._panel, rule.apply(self._matrix, found, totals)
        raise ValueError(
            f"The model divides counts by each sample's depth, but X has only {cover:.0%} of the"
            " counts that this is found from. Give all genes. Only a selector of two or more genes"
            " can predict from those alone."
        )

    def _find(self, columns: np.ndarray) -> np.ndarray:
        """Where these columns of the training data are in the matrix, or −1."""
        if self._is_present is not None:
            return np.where(self._is_present[columns], columns, -1)
        return self._inputs.match(self._matrix, self._matrix, columns).columns


def _find_padding(
    rule: Normalization, sums: np.ndarray, others: np.ndarray, n_samples: int
) -> np.ndarray:
    """Which of the `others` were filled in with zeros, as when an assay is joined to an atlas.

    `sums` are the genes' counts in all of the samples. Real ones have most of the abundant genes,
    and all of those that nearly every training sample had.
    """
    is_zero, expected = others & (sums == 0), rule.expected
    if sums.any() and not sums[others].any():
        return is_zero
    depth = sums[expected > 0].sum() / expected.sum()
    due = expected * others * depth
    abundant = np.argsort(-due)[: min(np.count_nonzero(due >= _SURELY_SEEN), _MOST_ABUNDANT)]
    if len(abundant) >= _FEWEST_ABUNDANT and is_zero[abundant].mean() > 0.5:
        return is_zero
    is_sure = due >= _SURELY_SEEN_IN_BULK
    if rule.method == "totals":
        detected = np.zeros(len(due)) if rule.detected is None else rule.detected * others
        is_sure = (detected >= _NEARLY_ALL) & ((1 - detected) ** min(depth, n_samples) < _BY_CHANCE)
    # A zero is taken for padding where that is likelier than a Poisson count of zero.
    share = is_zero[is_sure].sum() / max(is_sure.sum(), 1)
    return is_zero & (share > (1 - share) * np.exp(-due))


def _check_order(sums: np.ndarray, expected: np.ndarray, selected: np.ndarray) -> None:
    """Unnamed genes must be in ascending order. Abundances tell it from that of `selected`."""
    if not sums.any() or (np.diff(selected) > 0).all():
        return
    seen, due = np.sqrt(sums / sums.sum()), np.sqrt(expected / expected.sum())
    misfit = np.linalg.norm(seen - due)
    misfit_as_selected = np.linalg.norm(seen - due[selected.argsort().argsort()])
    if len(sums) >= _FEWEST_TO_ORDER and _BETTER * misfit_as_selected < misfit:
        raise ValueError(
            "The columns of X seem to be in the order of selected_. Without names, they must be in"
            " that of the training data: use transform(X), or X[:, get_support()]."
        )
    if misfit_as_selected <= (1 + _LUCK / len(sums)) * misfit:
        warnings.warn(
            "X has only the selected genes and no names, and their counts do not show their order."
            " They are taken in that of the training data, as transform(X) gives them, and not in"
            " the order of selected_. Give them names to be sure.",
            stacklevel=8,
        )
