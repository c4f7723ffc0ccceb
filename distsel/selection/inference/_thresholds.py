"""What the best of many columns of noise can do, and so what a pick must beat."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri

from distsel.selection._settings import SETTINGS
from distsel.selection.inference._signal import SIGNIFICANT


class Thresholds:
    """Benjamini and Hochberg's thresholds, tightened for a model that grows.

    A pick changes the residuals, which gives all other columns a new chance: it *renews* a share of
    those beyond the threshold. So where λ columns of noise pass at first, λ / (1 − renewal · λ) are
    picked in the end.

    Attributes
    ----------
    look_ahead : how many picks a model may try past the last that passed.
    chance_correlation : an |r| that a pick seldom has with any column that is independent of it.
    likeness : the |r| with a pick that a member of its credible set needs.
    """

    def __init__(self, fdr: float, n_columns: int, freedom: int) -> None:
        self._fdr, self.n_columns = fdr, n_columns
        # The share of the variance that a column at the first threshold explains.
        share = float(chdtri(1, fdr / n_columns)) / freedom
        self._renewal = SETTINGS.renewal * share * np.sqrt(freedom / 2 / np.pi)
        self.look_ahead = int(np.clip(SETTINGS.look_ahead_share / share, 1, SETTINGS.look_ahead))
        self.chance_correlation = float(np.sqrt(chdtri(1, SIGNIFICANT / n_columns) / freedom))
        self.likeness = float(np.clip(self.chance_correlation, *SETTINGS.set_likeness))

    def p_value(self, size: int) -> float:
        """The p-value that the picks must pass, in a model of this size."""
        expected = self._fdr / SETTINGS.fdr_caution * size
        return expected / (1 + self._renewal * expected) / self.n_columns

    def q_values(self, p_values: np.ndarray) -> np.ndarray:
        """For picks in order, the least rate at which a list that has each would pass."""
        passing, sizes = p_values * self.n_columns, np.arange(1, len(p_values) + 1)
        rates = passing / np.maximum(1 - self._renewal * passing, 1e-9) / sizes
        return SETTINGS.fdr_caution * np.minimum.accumulate(rates[::-1])[::-1]
