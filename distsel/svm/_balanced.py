"""Choose a logistic model's columns as the SVM would, where some of many classes are rare.

The likelihood counts a class by its size, so it spends its picks on the large ones. With class
weights it does not, but its search then takes several times as long, for no better picks.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from distsel.selection._panel_ridge import with_panel_ridge
from distsel.selection._problem import Problem
from distsel.selection._search import Fetch, Goal, Selection
from distsel.selection._settings import SETTINGS
from distsel.selection._swap import SwapSearch
from distsel.svm._family import svm_family


def has_rare_classes(problem: Problem) -> bool:
    outcome: Any = problem.outcome
    sizes = np.bincount(outcome.codes, problem.weights)
    is_uneven = bool(sizes.max() >= SETTINGS.rarity * sizes.min())
    return len(sizes) >= SETTINGS.many_classes and is_uneven


class BalancedSearch(SwapSearch):
    """A search under the SVM's loss, with all classes alike, for a model of the `given` problem."""

    def __init__(self, given: Problem, goal: Goal, scaling: int) -> None:
        super().__init__(svm_family("auto", "linear", "balanced").pose(given), goal, scaling)
        self._given = given

    def weigh_panel(self, fetch: Fetch) -> None:
        super().weigh_panel(fetch)
        self._given = with_panel_ridge(self._given, fetch).with_full_panel_ridge()

    def problem_for_model(self, selection: Selection) -> Problem:
        if selection.signal is None:
            return self._given
        loss = self._given.loss
        curvature = float(loss.shared_curvature(loss.at_zero.scores).sum())
        return replace(self._given, signal=replace(selection.signal, curvature=curvature))
