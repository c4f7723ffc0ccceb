"""Exact bookkeeping on the few hundred columns that the driver holds.

Around the current SVM, J is modelled as a quadratic with the Hessian H = I + ρ AAᵀ, where A is the
design and ρ the share of samples that are support vectors. One H serves all classes, and one Gram
matrix a whole pass. The model lives in a swept table, with a row below it per class:

    column outside:  table[j, j] = hⱼ         below it gⱼ    adding gains   Σ g² / 2hⱼ
    column inside:   table[j, j] = −[H⁻¹]ⱼⱼ   below it wⱼ    dropping costs Σ w² / 2[H⁻¹]ⱼⱼ

The model only proposes. The SVM is trained again after each batch of moves, and has the last word.
"""

from __future__ import annotations

import numpy as np

from distsel.svm._design import Design
from distsel.svm._linear import Problem, Solution, penalties, train
from distsel.svm._queries import quality_unit

NEAR_COPY = 0.9
"""A column with a greater r² to a chosen one goes last: the ridge would reward it for nothing."""

_TOLERANCE = 2e-4
# A swap must gain this share of what the least useful column is worth.
_SWAP_MARGIN, _WIDEST_MARGIN = 0.05, 0.5
_FINE_COUNT = 50
_SWAP_BATCHES, _BATCH_SWAPS = 3, 60


class Pool:
    """Candidate columns. Row 0 is the bias, the forced columns follow, and then the rest."""

    def __init__(self, problem: Problem, design: Design, chosen: np.ndarray) -> None:
        from distsel.svm._compiled import find_near_copies

        self.problem, self.design = problem, design
        self.gram, self.near = design.gram(), np.zeros((len(design), len(design)), bool)
        means = self.gram[0] / np.sqrt(self.gram[0, 0])
        find_near_copies(self.gram, means, self.gram.diagonal() - means**2, NEAR_COPY, self.near)
        self.inside = np.concatenate([np.ones(problem.n_fixed, bool), chosen])
        self.promise = np.zeros(len(design))

    def keep(self, rows: np.ndarray) -> None:
        """Before `start`, narrow the pool to the rows of a mask."""
        self.design = self.design.take(rows)
        self.inside, self.promise = self.inside[rows], self.promise[rows]
        self.gram, self.near = (
            np.ascontiguousarray(a[rows][:, rows]) for a in (self.gram, self.near)
        )

    def start(self, solution: Solution) -> None:
        """Build the model around the SVM on the rows that are `inside`."""
        size, chosen = len(self.design), np.flatnonzero(self.inside)
        costs = self.problem.costs
        share = (solution.pull != 0).mean(axis=0) @ costs / costs.sum()
        self.table = np.empty((size + len(solution.weights), size))
        hessian = np.multiply(self.gram, max(share, 0.01), out=self.table[:size])
        # The last term outweighs float32's rounding, which could make H indefinite at a large C.
        diagonal = penalties(self.problem, size) + 2e-6 * self.gram.diagonal() + 1e-12
        hessian.flat[:: size + 1] += diagonal
        others, rows = np.flatnonzero(~self.inside), hessian[chosen]
        inverse, across = np.linalg.inv(rows[:, chosen]), rows[:, others]
        regression = inverse @ across
        hessian[others[:, None], others] -= across.T @ regression
        rows[:, chosen], rows[:, others] = -inverse, regression
        hessian[chosen], hessian[:, chosen] = rows, rows.T
        self._adopt(solution)

    def n_chosen(self) -> int:
        return int(self.inside.sum()) - self.problem.n_fixed

    def add(self, count: int, threshold: float | None, *, copies: bool = False) -> int:
        """Add up to `count` columns by gain and train again. Return how many were added."""
        from distsel.svm._compiled import add_best

        floor = -1.0 if threshold is None else threshold * self._quality_unit()
        near = np.zeros_like(self.near) if copies else self.near
        added = add_best(self.table, self.inside, near, count, floor, np.empty((2, len(near))))
        if added:
            self._adopt(self._train())
        return added

    def swap(self) -> None:
        """Exchange columns for better ones. Swaps stand only if J falls, so they cannot cycle."""
        from distsel.svm._compiled import swap_best

        count, n_fixed = min(int(self.inside.sum()), _BATCH_SWAPS), self.problem.n_fixed
        scratch = np.empty((5, len(self.near)))
        for _ in range(_SWAP_BATCHES):
            before = self.table.copy(), self.inside.copy()
            margin = min(_SWAP_MARGIN * self.coarseness(), _WIDEST_MARGIN) * self.least_worth()
            margin += 2e-5 * self.solution.objective
            model = (self.table, self.inside, self.near, n_fixed)
            if not (made := swap_best(*model, count, margin, self.promise, scratch)):
                return
            solution = self._train()
            if solution.objective < self.solution.objective:
                self._adopt(solution)
                continue
            self.table, self.inside = before
            if made == 1:
                return
            count = max(made // 4, 1)

    def best_quality(self) -> float:
        """The greatest quality, as a pass defines it, among the columns that could be added."""
        open_rows = ~(self.inside | self.near[self.inside].any(axis=0))
        return float(self._pulls()[open_rows].max(initial=0)) / self._quality_unit()

    def worth(self) -> np.ndarray:
        """What dropping each chosen row would cost, and what adding each other row would gain."""
        return self._pulls() / (2 * np.abs(self.table.diagonal()))

    def coarseness(self) -> float:
        """Among many picks each matters less, so a gain must be this much larger to count."""
        return max(self.n_chosen() / _FINE_COUNT, 1.0) ** 2

    def least_worth(self) -> float:
        n_fixed = self.problem.n_fixed
        return float(self.worth()[n_fixed:][self.inside[n_fixed:]].min())

    def order_of_importance(self) -> np.ndarray:
        """Positions among the chosen columns, by how long each survives dropping the cheapest."""
        from distsel.svm._compiled import drop_all

        rows = np.concatenate([self.inside, np.ones(len(self.solution.weights), bool)])
        table = np.ascontiguousarray(self.table[rows][:, self.inside])
        size, n_fixed = table.shape[1], self.problem.n_fixed
        order = np.empty(size - n_fixed, np.int64)
        drop_all(table, np.ones(size, bool), order)
        return order - n_fixed

    def _pulls(self) -> np.ndarray:
        below = self.table[len(self.design) :]
        return np.einsum("cj,cj->j", below, below)

    def _quality_unit(self) -> float:
        return quality_unit(self.solution.pull * self.problem.targets)

    def _train(self) -> Solution:
        chosen = np.flatnonzero(self.inside)
        swept = self.table[:, chosen]
        start, inverse = swept[len(self.design) :], -swept[chosen]
        design = self.design.take(chosen).widened()
        return train(self.problem, design, start, _TOLERANCE, inverse=inverse)

    def _adopt(self, solution: Solution) -> None:
        self.solution = solution
        below = self.table[len(self.design) :]
        below[:] = self.design.correlate(solution.pull)
        below[:, self.inside] = solution.weights
