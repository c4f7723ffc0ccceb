"""A round's columns, standardised and in their stored form."""

from __future__ import annotations

import numpy as np

from distsel.data import Columns, scatter_rows
from distsel.selection._problem import Problem

# Columns whose products with noise are this close, in its deviations, are the same.
_SAME_MARK = 1e-11


class DescentPool:
    """The `lines` hold all rows of the matrix, so that a fold's test rows get scores too.

    Attributes
    ----------
    rows : where the problem's rows are in the lines.
    """

    def __init__(self, problem: Problem, columns: Columns, z_limit: float) -> None:
        weights = problem.on_all_rows(problem.weights)
        limits = np.full(len(columns), z_limit)
        design = columns.standardize(None, weights, limits, np.float32)[0]
        self.lines, self._all_rows = design.lines.take(slice(1, None)), design.line_rows
        self.rows = self._all_rows if problem.rows is None else self._all_rows[problem.rows]

    def scores(self, coef: np.ndarray) -> np.ndarray:
        """For the problem's rows."""
        return self.lines.combine(coef).take(self.rows, axis=1)

    def scores_of_all(self, coef: np.ndarray) -> np.ndarray:
        return self.lines.combine(coef).take(self._all_rows, axis=1)

    def along_lines(self, values: np.ndarray) -> np.ndarray:
        """Values for the problem's rows, in the order of the lines."""
        return scatter_rows(values, self.rows, self.lines.length)

    def gradients(self, positions: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """The length of each column's gradient, rounded so that ties in theory are ties in fact."""
        products = self.lines.take(positions).products(self.along_lines(residuals))
        return np.sqrt(np.einsum("cj,cj->j", products, products)).astype(np.float32)

    def find_copies(self, picks: np.ndarray) -> np.ndarray:
        """A mask of the columns that repeat or mirror a pick, or else an earlier column."""
        # Copies have the same product with a random vector, so sorting by it brings them together.
        noise = np.random.default_rng(0).random((1, len(self.rows))) - 0.5
        marks = np.abs(self.lines.products(self.along_lines(noise))[0])
        order = np.argsort(marks)
        # Of each set of copies, the one of least rank stays. Picks rank below all others.
        rank = np.arange(len(marks))
        rank[picks] -= len(marks)
        is_new = np.diff(marks[order], prepend=-1) > _SAME_MARK * np.sqrt(len(self.rows))
        is_copy = np.ones(len(marks), bool)
        is_copy[np.minimum.reduceat(rank[order], np.flatnonzero(is_new))] = False
        return is_copy
