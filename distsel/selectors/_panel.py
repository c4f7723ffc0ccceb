"""A second fit for a selector of counts, for samples in which only its own genes were measured.

Such a sample has no total over all genes. So this fit divides by the total of the panel.
"""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from distsel._base import Training
from distsel._base.counts import NormalizedMatrix, normalize
from distsel.data import Columns, as_matrix, read_block
from distsel.selection._models import Models
from distsel.selection._search import Fetch


class PanelFit:
    """A `twin` of a fitted selector, to be fitted again on its own genes."""

    def __init__(self, selector: Any, training: Training, fetch: Fetch) -> None:
        self.selector, self.twin, self.training = selector, copy(selector), training
        self._fetch, self._genes = fetch, selector.normalization_.columns

    @classmethod
    def of(cls, selector: Any, training: Training, fetch: Fetch) -> PanelFit | None:
        """None unless the selector has two genes, since one would be its own total."""
        rule = selector.normalization_
        has_panel = rule is not None and np.isin(selector.selected_, rule.columns).sum() > 1
        return cls(selector, training, fetch) if has_panel else None

    def refit(self, models: Models, size: int | None = None) -> Models:
        """A search's picks of this size, as a panel."""
        return models.refitted(size, self._fetch_as_panel)

    def _fetch_as_panel(self, columns: np.ndarray) -> Columns:
        """The columns, normalised as if the matrix had no others."""
        if not np.isin(columns, self._genes).any():
            return self._fetch(columns)
        ascending = np.sort(columns)
        block = read_block(self._normalized(ascending).source)
        return block.columns(ascending.searchsorted(columns), columns)

    def keep(self) -> None:
        """Give the selector its `panel_fit_`: the fitted attributes in which the twin differs."""
        columns, own = np.sort(self.selector.selected_), vars(self.selector)
        rule = self._normalized(columns).normalization
        self.twin.normalization_ = replace(rule, columns=columns[rule.columns])
        self.selector.panel_fit_ = {
            name: value
            for name, value in vars(self.twin).items()
            if name.endswith("_") and name != "selected_" and value is not own.get(name)
        }

    def _normalized(self, columns: np.ndarray) -> NormalizedMatrix:
        """The counts are worked back from the columns at hand, which saves a pass."""
        fetched, is_count = self._fetch(columns), np.isin(columns, self._genes)
        rows = np.arange(fetched.n_rows)
        is_sparse = self.training.source.sparse
        raw = []
        for j in range(len(columns)):
            values = fetched.only(columns[j : j + 1]).to_numpy(rows).T
            if is_count[j]:
                values = np.rint(np.expm1(values) * self.training.size_factors)
            raw.append(sparse.csr_array(values) if is_sparse else values)
        matrix = as_matrix((sparse.vstack if is_sparse else np.vstack)(raw).T)
        return normalize(matrix, is_count, self.training.weigh(), as_panel=True)


def panel_model(selector: Any) -> Any:
    """The selector as it predicts from its own genes alone, or None if it cannot."""
    if not hasattr(selector, "panel_fit_"):
        return None
    twin = copy(selector)
    vars(twin).update(vars(twin).pop("panel_fit_"))
    twin._cross_validation = vars(twin).pop("_panel_validation", None)
    return twin
