"""Least squares on a pool's Gram matrix, which stands in for any loss when sets are formed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distsel.selection._settings import SETTINGS
from distsel.selection.inference._p_values import t_test


@dataclass(frozen=True)
class Regression:
    """A fit on some of the pool's columns.

    Attributes
    ----------
    picks : positions in the pool.
    effects : a row per output, and a column per pick.
    products : those of the residuals with each column of the pool.
    squares, freedom : the residuals' sum of squares, and each output's degrees of freedom.
    """

    gram: np.ndarray
    picks: np.ndarray
    effects: np.ndarray
    products: np.ndarray
    squares: float
    freedom: int

    def correlations(self) -> np.ndarray:
        """For each pick a row: its |r| with every column."""
        lengths = np.sqrt(np.maximum(self.gram.diagonal(), 1e-9))
        return np.abs(self.gram[self.picks]) / np.outer(lengths[self.picks], lengths)

    def in_place_of_picks(self) -> np.ndarray:
        """For each pick a row: every column's χ² statistic, given the other picks."""
        rows, n_outputs = self.gram[self.picks], len(self.effects)
        inverse = np.linalg.inv(rows[:, self.picks])
        loadings = inverse @ rows
        left = self.gram.diagonal() - np.einsum("ij,ij->j", rows, loadings)
        statistics = np.empty(rows.shape)
        for i, scale in enumerate(inverse.diagonal()):
            effect = self.effects[:, i]
            products = self.products + np.outer(effect, loadings[i] / scale)
            lengths = left + loadings[i] ** 2 / scale
            lengths[lengths <= SETTINGS.collinear * self.gram.diagonal()] = np.inf
            squares = self.squares + effect @ effect / scale
            r2 = (products**2).sum(axis=0) / lengths / squares
            statistics[i] = t_test(r2, n_outputs * (self.freedom + 1), 1)
        return statistics
