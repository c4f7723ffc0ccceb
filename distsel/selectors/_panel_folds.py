"""Cross-validate the fit on a panel's own totals, with the panel that each fold selected."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distsel.selection._held_out import FoldPath, hold_out
from distsel.selection._predictions import CrossValidation
from distsel.selection._search import Search, Selection
from distsel.selectors._folds import FoldJudge
from distsel.selectors._panel import Panel


@dataclass(frozen=True)
class _PanelPath(FoldPath):
    """Models on two panels. Each has totals, and so `test` values, of its own."""

    first_values: np.ndarray

    def test_values(self, step: int) -> np.ndarray:
        return (self.first_values, self.values)[step]


def validate_panel(
    panel: Panel,
    fits: Sequence[tuple[Search, Selection, np.ndarray, int]],
    judge: FoldJudge,
    groups: Any,
    forced_only: list[FoldPath] | None,
    seed: int,
) -> None:
    """Fit the panel's model, and give the selector its `panel_score_`.

    `fits` has, for the whole and then for each fold, its search, its selection, its test rows and
    the size that was chosen for it.
    """
    twin, selector = panel.twin, panel.selector

    def path(search: Search, selection: Selection, test: np.ndarray, size: int) -> _PanelPath:
        """The models at the chosen size, and on all picks."""
        lengths = twin._prefix_lengths(selection.chosen)
        first = last = twin._fold_path(search, selection, None, test, panel, seed)
        if size < len(lengths) - 1:
            fewer = replace(selection, chosen=selection.chosen[: lengths[size]])
            first = twin._fold_path(search, fewer, None, test, panel, seed)
        models, scaled = first.models + last.models, first.scaled + last.scaled
        return _PanelPath(models, scaled, test, last.values, first.values)

    own, *in_folds = (path(*fit) for fit in fits)
    paths: list[FoldPath] = [*in_folds]
    scores = [
        judge.scores([each], 0, [other for other in paths if other is not each] or paths)
        for each in paths
    ]
    n_forced, steps = len(judge.whole.forced), [0] * len(paths)
    held_out = hold_out(paths, 0, n_forced) if twin._calibrates else None
    twin._keep(selector.selected_[n_forced:], judge.whole, panel, seed, held_out)
    twin.cv_scores_ = np.ravel(scores)
    twin.cv_score_ = selector.panel_score_ = float(np.mean(scores))
    panel.keep()
    selector._panel_validation = CrossValidation.of(
        panel.training, groups, judge.predictions, paths, steps, forced_only, own, 0
    )
