"""The models that coordinate descent passes through as it lowers its price."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Step:
    """One model. A larger one need not have all of its picks.

    Attributes
    ----------
    chosen : most important first.
    coef : a row per output, for the fixed columns and then the picks.
    leverage : leaving a row out would take its residual, times this, from its score.
    spread : the deviation of the picks' part of the scores, on the training rows.
    test_scores : that part on the search's test rows, with a row per output.
    """

    chosen: np.ndarray
    coef: np.ndarray
    ridge: float
    degrees_of_freedom: float
    leverage: float
    spread: float
    test_scores: np.ndarray


@dataclass(frozen=True)
class Path:
    """The penalty that a search has reached, and its steps so far, in order of size."""

    price: float = np.inf
    ridge: float = 0.0
    steps: tuple[Step, ...] = ()

    @property
    def sizes(self) -> np.ndarray:
        return np.array([len(step.chosen) for step in self.steps], np.int64)

    def followed_by(self, later: Path) -> Path:
        """A later step has seen more columns, so it replaces any that is not smaller."""
        steps = self.steps
        for step in later.steps:
            steps = (*(each for each in steps if len(each.chosen) < len(step.chosen)), step)
        return replace(later, steps=steps)

    def nearest(self, size: int) -> Step:
        return self.steps[np.abs(np.log((self.sizes + 0.5) / (size + 0.5))).argmin()]
