"""Read the state in a checkpoint of format 1, when the only loss was the squared hinge."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from distsel.selection._search import Search, SearchState, Selection
from distsel.selection._solver import Fit


def from_format_1(searches: Sequence[Search], state: dict[str, Any]) -> SearchState:
    """Format 1 held each sample's residual divided by √(2 × its cost), and had other names."""
    selections = []
    for search, selection in zip(searches, state.pop("selections"), strict=False):
        solution = selection.pop("solution")
        residuals = solution["pull"] * np.sqrt(2 * search.problem.loss.weights)
        fit = Fit(solution["weights"], residuals, solution["objective"])
        selections.append(Selection(fit=fit, **selection))
    return SearchState(selections, residuals=state.pop("duals"), **state)
