"""Cross-validate the fit on a panel's own totals, with the panel that each fold selected."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distsel.selection._held_out import FoldPath, hold_out
from distsel.selection._models import Models
from distsel.selection._predictions import CrossValidation
from distsel.selectors._folds import FoldJudge
from distsel.selectors._panel import PanelFit


@dataclass(frozen=True)
class _PanelPath(FoldPath):
    """Models on two panels. Each has totals, and so `test` values, of its own."""

    first_values: np.ndarray

    def test_values(self, step: int) -> np.ndarray:
        return (self.first_values, self.values)[step]


def validate_panel(
    panel: PanelFit,
    models: Sequence[Models],
    tests: Sequence[np.ndarray],
    sizes: Sequence[int],
    judge: FoldJudge,
    groups: Any,
    forced_only: list[FoldPath] | None,
) -> None:
    """Fit the panel's model, and give the selector its `panel_score_`.

    Each sequence has the whole, and then the folds. `sizes` are those that were chosen for them.
    """
    twin, selector = panel.twin, panel.selector

    def path(each: Models, test: np.ndarray, size: int) -> FoldPath:
        """The models at the chosen size, and at any `max_features`."""
        first = last = panel.refit(each, size).fold_path(None, test, twin._calibrates)
        if twin.max_features is not None and len(each.picks(size)) < len(each.picks()):
            last = panel.refit(each).fold_path(None, test, twin._calibrates)
        both, scaled = first.models + last.models, first.scaled + last.scaled
        return _PanelPath(both, scaled, test, last.values, first.values)

    own, *paths = map(path, models, tests, sizes)
    scores = [
        judge.scores([each], 0, [other for other in paths if other is not each] or paths)
        for each in paths
    ]
    n_forced, steps = len(judge.whole.forced), [0] * len(paths)
    held_out = hold_out(paths, 0, n_forced) if twin._calibrates else None
    twin._keep(panel.refit(models[0], sizes[0]).largest, models[0].seed, held_out)
    twin.cv_scores_ = np.ravel(scores)
    twin.cv_score_ = selector.panel_score_ = float(np.mean(scores))
    panel.keep()
    selector._panel_validation = CrossValidation.of(
        panel.training, groups, judge.predictions, paths, steps, forced_only, own, 0
    )
