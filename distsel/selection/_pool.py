"""Exact bookkeeping on the few hundred columns that the driver holds.

Around the current fit, J is modelled as a quadratic with the Hessian H = ridge + Zᵀ D Z, where D is
the loss's shared curvature. One H serves all outputs and a whole round. The model lives in a swept
table, with a row below it for each output:

    column outside:  table[j, j] = hⱼ         below it gⱼ    adding gains   Σ g² / 2hⱼ
    column inside:   table[j, j] = −[H⁻¹]ⱼⱼ   below it wⱼ    dropping costs Σ w² / 2[H⁻¹]ⱼⱼ

The model only proposes. After each batch of moves the loss itself is fitted, and has the last word.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from itertools import groupby

import numpy as np

from distsel.data import Standardized
from distsel.selection._problem import Problem
from distsel.selection._queries import quality_unit
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import Fit, train


class Pool:
    """Candidate columns, after the problem's fixed ones. `fit` is on those that are `chosen`.

    Attributes
    ----------
    inside : which of the design's columns are in the model.
    near : which pairs of them are near-copies.
    repeats : which are exact copies of an earlier one. No swap takes those.
    swap_gains : after `swap`, what each column's best swap would gain.
    """

    def __init__(
        self, problem: Problem, design: Standardized, chosen: np.ndarray, fit: Fit
    ) -> None:
        from distsel.selection._compiled import find_near_copies

        self.problem, self.design, self.fit = problem, design, fit
        self.inside = np.concatenate([np.ones(problem.n_fixed, bool), chosen])
        self.curvature = problem.loss.shared_curvature(self._model().matvec(fit.coef))
        self.gram = design.gram(self.curvature)
        self.near = np.zeros(self.gram.shape, bool)
        means = self.gram[0] / np.sqrt(self.gram[0, 0])
        variances = self.gram.diagonal() - means**2
        self.repeats = np.zeros(len(means), bool)
        near_r2, exact_r2 = SETTINGS.near_copy, 1 - SETTINGS.tie
        find_near_copies(self.gram, means, variances, near_r2, exact_r2, self.near, self.repeats)

    def keep(self, mask: np.ndarray) -> None:
        """Before `start`, narrow the pool to some of the design's columns."""
        self.design, self.inside = self.design.take(mask), self.inside[mask]
        self.repeats = self.repeats[mask]
        self.gram, self.near = self.gram[np.ix_(mask, mask)], self.near[np.ix_(mask, mask)]

    def start(self, problem: Problem) -> None:
        """Build the swept table around the fit, now that the problem's ridge is known."""
        self.problem, self.swap_gains = problem, np.zeros(len(self.inside))
        self.table = _swept_table(problem, self.gram, self.inside)
        self._adopt(self.fit)

    def refit(self) -> None:
        """After `start`, fit the picks again, since their fit had another ridge."""
        self._adopt(self._train())

    def without_picks(self, fit: Fit) -> Pool:
        """Before `start`, a copy with no column chosen. `fit` is on the fixed ones alone."""
        empty = copy(self)
        empty.inside, empty.fit = np.arange(len(self.inside)) < self.problem.n_fixed, fit
        return empty

    def mean_squared_correlation(self) -> float:
        """Among the pairs of columns that are not fixed."""
        free = slice(self.problem.n_fixed, None)
        means = self.gram[0, free] / np.sqrt(self.gram[0, 0] + 1e-300)
        covariances = self.gram[free, free] - np.outer(means, means)
        precisions, size = 1 / np.maximum(covariances.diagonal(), 1e-150), len(means)
        return float(precisions @ covariances**2 @ precisions - size) / max(size * (size - 1), 1)

    def n_chosen(self) -> int:
        return int(self.inside.sum()) - self.problem.n_fixed

    def add(self, count: int, threshold: float | None, *, copies: bool = False) -> int:
        """Add up to `count` columns by gain, and fit again. Return how many were added.

        Each must have a quality above `threshold`, and be no near-copy unless `copies` are allowed.
        """
        from distsel.selection._compiled import add_best

        near = np.zeros_like(self.near) if copies else self.near
        least, scratch = self._least_squared_gradient(threshold), np.empty((2, len(near)))
        if added := add_best(self.table, self.inside, near, count, least, SETTINGS.tie, scratch):
            self._adopt(self._train())
        return added

    def least_squares_table(self) -> np.ndarray:
        """Before `start`, the swept table for regressing the fit's residuals on the columns."""
        weights, inside = self.problem.loss.weights, self.inside
        factor = weights.sum() / max(self.curvature.sum(), 1e-300)
        is_alike = np.allclose(factor * self.curvature / weights, 1)
        gram = factor * self.gram if is_alike else self.design.gram(weights)
        ridge = SETTINGS.least_ridge * weights.sum()
        table = _swept_table(self.problem.with_ridge(ridge), gram, inside)
        table[len(inside) :] = self.design.rmatvec(self.fit.residuals)
        return table

    def forward_fits(self) -> Iterator[tuple[np.ndarray, Fit, float]]:
        """Before `start`, a copy's picks, fit and total curvature as it adds one at a time."""
        trial = copy(self)
        trial.inside = self.inside.copy()
        trial.start(self.problem.with_ridge(SETTINGS.least_steep_ridge * self.curvature.sum()))
        while trial.add(1, None):
            scores = trial._model().matvec(trial.fit.coef)
            picks = np.flatnonzero(trial.inside & ~self.inside)
            yield picks, trial.fit, float(self.problem.loss.shared_curvature(scores).sum())

    def swap(self) -> None:
        """Exchange columns for better ones. Swaps stand only if J falls, so they cannot cycle."""
        from distsel.selection._compiled import swap_best

        count = min(int(self.inside.sum()), SETTINGS.swaps_in_a_batch)
        scratch = np.empty((5, len(self.near)))
        for _ in range(SETTINGS.swap_batches):
            before = self.table.copy(), self.inside.copy()
            made = swap_best(
                self.table,
                self.inside,
                self.near,
                self.repeats,
                self.problem.n_fixed,
                count,
                self._swap_margin(),
                SETTINGS.tie,
                SETTINGS.swap_tie,
                self.swap_gains,
                scratch,
            )
            if not made:
                return
            fit = self._train()
            if fit.objective < self.fit.objective:
                self._adopt(fit)
                continue
            # The quadratic model was wrong, so undo the batch and try a smaller one.
            self.table, self.inside = before
            if made == 1:
                return
            count = max(made // 4, 1)

    def best_quality(self) -> float:
        """The greatest quality, as a pass defines it, among the columns that could be added."""
        best = self._squares()[self.unlike()].max(initial=0)
        return float(best) / quality_unit(self.fit.residuals)

    def unlike(self) -> np.ndarray:
        """Which columns are neither inside nor near-copies of one that is."""
        return ~(self.inside | self.near[self.inside].any(axis=0))

    def gains(self) -> np.ndarray:
        """What adding each column would gain or, if it is inside, what dropping it would cost."""
        return self._squares() / (2 * np.abs(self.table.diagonal()))

    def weakest_cost(self) -> float:
        """What dropping the least useful pick would cost."""
        n_fixed = self.problem.n_fixed
        return float(self.gains()[n_fixed:][self.inside[n_fixed:]].min())

    def margin_factor(self) -> float:
        """Among many picks each matters less, so a gain must be this much larger to count."""
        return max(self.n_chosen() / SETTINGS.fine_picks, 1.0) ** 2

    def order_of_importance(self, problem: Problem) -> np.ndarray:
        """Positions among the chosen columns, by how long each survives dropping the cheapest.

        If the `problem` raises its ridge, that shrinks with the model, as it would for a smaller k.
        """
        from distsel.selection._compiled import drop_all

        n_fixed = self.problem.n_fixed
        gram = self.gram[np.ix_(self.inside, self.inside)]
        linear_term = self.fit.coef @ _hessian(self.problem, gram)
        order = np.arange(len(gram))
        sizes = range(len(gram) - n_fixed, 0, -1)
        # Each time the ridge changes, the picks that are left are ranked again.
        for ridge, run in groupby(sizes, problem.search_ridge):
            size = next(run)
            left = np.sort(order[: n_fixed + size])
            ranked = np.empty(size, np.int64)
            inverse = np.linalg.inv(_hessian(problem.with_ridge(ridge), gram[left][:, left]))
            table = np.concatenate([-inverse, linear_term[:, left] @ inverse])
            drop_all(np.ascontiguousarray(table), np.ones(len(left), bool), SETTINGS.tie, ranked)
            order[n_fixed : len(left)] = left[ranked]
        return order[n_fixed:] - n_fixed

    def _swap_margin(self) -> float:
        share = min(SETTINGS.swap_margin * self.margin_factor(), SETTINGS.widest_swap_margin)
        return share * self.weakest_cost() + SETTINGS.tie * self.fit.objective

    def _least_squared_gradient(self, threshold: float | None) -> float:
        return -1.0 if threshold is None else threshold * quality_unit(self.fit.residuals)

    def _squares(self) -> np.ndarray:
        """Σ g² or Σ w² over the outputs."""
        below = self.table[len(self.inside) :]
        return np.einsum("cj,cj->j", below, below)

    def _model(self) -> Standardized:
        return self.design.take(np.flatnonzero(self.inside)).in_float64()

    def _train(self) -> Fit:
        chosen = np.flatnonzero(self.inside)
        swept = self.table[:, chosen]
        start, inverse = swept[len(self.inside) :], -swept[chosen]
        return train(self.problem, self._model(), start, SETTINGS.pool_tolerance, inverse)

    def _adopt(self, fit: Fit) -> None:
        self.fit = fit
        below = self.table[len(self.inside) :]
        below[:] = self.design.rmatvec(fit.residuals)
        below[:, self.inside] = fit.coef


def _hessian(problem: Problem, gram: np.ndarray) -> np.ndarray:
    hessian = gram.copy()
    jitter = SETTINGS.pool_jitter * gram.diagonal() + 1e-12
    hessian.flat[:: len(gram) + 1] += problem.penalties(len(gram)) + jitter
    return hessian


def _swept_table(problem: Problem, gram: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The table with these columns inside. The rows below it are left for the caller to fill."""
    table = np.empty((len(gram) + problem.loss.n_outputs, len(gram)))
    hessian = table[: len(gram)]
    hessian[:] = _hessian(problem, gram)
    chosen, others = np.flatnonzero(inside), np.flatnonzero(~inside)
    rows = hessian[chosen]
    inverse, across = np.linalg.inv(rows[:, chosen]), rows[:, others]
    regression = inverse @ across
    hessian[others[:, None], others] -= across.T @ regression
    rows[:, chosen], rows[:, others] = -inverse, regression
    hessian[chosen], hessian[:, chosen] = rows, rows.T
    return table
