"""Forward selection for an SVM with an RBF kernel.

With β = α∘y and W = K∘ββᵀ, adding column j at fixed α lowers the objective by a constant plus a
multiple of Σᵢₖ Wᵢₖ exp(−γ (zᵢⱼ − zₖⱼ)²). The Gaussian splits into a series of products, so a pass
scores a block with one matrix product. The best few of the pool are then scored exactly.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from distsel._kernels import fit_svm
from distsel.data import Block, ColumnStatistics
from distsel.svm._linear import Problem, Solution
from distsel.svm._queries import NO_COLUMNS, Query
from distsel.svm._search import Fetch, Goal, Search, Selection
from distsel.svm._shortlist import Ranking

SEARCH_ROWS = 2000
"""W has a cell for each pair of rows, so a search looks at a sample of at most this many."""

_SERIES_TERMS = 4
_POOL = 48
_RESCORED = 3
_TILE_COLUMNS = 256


def gaussian_gram(left: np.ndarray, right: np.ndarray, gamma: float) -> np.ndarray:
    """exp(−γ‖a − b‖²) for each row a of `left` and b of `right`."""
    exponent = left @ (2 * gamma * right).T
    exponent -= gamma * np.einsum("ij,ij->i", left, left)[:, None]
    exponent -= gamma * np.einsum("ij,ij->i", right, right)
    return np.exp(exponent, out=exponent)


def sample_rows(problem: Problem, most: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """At most so many rows, with the classes as even as can be, and costs that make up for it."""
    if len(problem.costs) <= most:
        return np.arange(len(problem.costs)), problem.costs
    rng = np.random.default_rng(seed)
    codes = problem.signs[0] > 0 if len(problem.signs) == 1 else problem.signs.argmax(axis=0)
    turn = np.empty(len(codes))
    for code in np.unique(codes):
        turn[codes == code] = rng.permutation(np.count_nonzero(codes == code))
    rows = np.sort(np.argsort(turn, kind="stable")[:most])
    share = np.bincount(codes[rows]) / np.bincount(codes) * (len(codes) / most)
    return rows, problem.costs[rows] / share[codes[rows].astype(int)]


def _search_gamma(n_columns: int) -> float:
    return 4 / max(n_columns, 4)


@dataclass(frozen=True)
class KernelQuery(Query):
    """`rows` are the support vectors, with their z-scores in the chosen columns and their β."""

    rows: np.ndarray
    points: np.ndarray
    duals: np.ndarray

    @cached_property
    def pairs(self) -> np.ndarray:
        """W, scaled so that scores lie within ±1. Its diagonal adds the same to every column."""
        points, duals = self.points.astype(np.float32), self.duals.astype(np.float32)
        pairs = gaussian_gram(points, points, self.gamma)
        pairs *= duals.T @ duals
        np.fill_diagonal(pairs, 0)
        pairs /= max(np.abs(pairs).sum(), 1e-30)
        # Numbers too small for float32's full precision are very slow to multiply.
        pairs[np.abs(pairs) < 1e-18] = 0
        return pairs

    @property
    def gamma(self) -> float:
        return _search_gamma(self.points.shape[1] + 1)

    def price(self, block: Block, statistics: ColumnStatistics) -> np.ndarray:
        scores = np.empty(block.shape[1])
        scale = 1 / np.where(statistics.std > 0, statistics.std, np.inf)
        for start in range(0, len(scores), _TILE_COLUMNS):
            tile = slice(start, start + _TILE_COLUMNS)
            z = (block.to_float(tile)[self.rows] - statistics.mean[tile]) * scale[tile]
            scores[tile] = self.series_scores(np.nan_to_num(z, copy=False))
        # Qualities must not be negative.
        return np.maximum(scores, 0)

    def series_scores(self, z: np.ndarray) -> np.ndarray:
        """Σₚ φₚᵀ W φₚ for each column of z, with φₚ(z) = exp(−γz²) zᵖ √((2γ)ᵖ / p!)."""
        z = np.clip(z, -4, 4).astype(np.float32)
        term, scores = np.exp(-np.float32(self.gamma) * z * z), np.zeros(z.shape[1])
        for power in range(_SERIES_TERMS):
            scores += np.einsum("ij,ij->j", term, self.pairs @ term, dtype=np.float64)
            term = term * z * np.float32(np.sqrt(2 * self.gamma / (power + 1)))
        return scores

    def exact_score(self, z: np.ndarray) -> float:
        column = z.astype(np.float32)[:, None]
        factors = gaussian_gram(column, column, self.gamma)
        return float(np.einsum("ij,ij->i", self.pairs, factors).sum(dtype=np.float64))


class RbfSearch(Search):
    """Adds one column at a time, and makes a pass whenever the selection has grown by half."""

    def __init__(self, problem: Problem, goal: Goal, scaling: int, seed: int) -> None:
        super().__init__(problem, goal, scaling)
        self._rows, self._costs = sample_rows(problem, SEARCH_ROWS, seed)
        self.sampled_rows = self._rows

    def train_on(self, columns: np.ndarray, fetch: Fetch) -> Solution:
        return self._train(self._points(columns, fetch), None)

    def query(self, selection: Selection, fetch: Fetch) -> KernelQuery:
        return self._query(selection, self._points(selection.chosen, fetch))

    def wanted(self, selection: Selection, ranking: Ranking) -> np.ndarray:
        fresh = ranking.shortlist(self._pool_size(selection)).indices
        return np.concatenate([self.problem.forced, selection.chosen, fresh])

    def advance(self, selection: Selection, ranking: Ranking, fetch: Fetch) -> Selection:
        candidates = ranking.shortlist(self._pool_size(selection)).indices
        n_held = len(self.problem.forced) + len(selection.chosen)
        both = self._points(np.concatenate([selection.chosen, candidates]), fetch)
        points, pool = both[:, :n_held], both[:, n_held:]
        target = self._target(selection, whole=len(candidates) == len(ranking.indices))
        while len(selection.chosen) < target and len(candidates):
            query = self._query(selection, points)
            z = pool[self._support(selection)]
            likely = np.sort(np.argsort(-query.series_scores(z), kind="stable")[:_RESCORED])
            scores = np.array([query.exact_score(z[:, j]) for j in likely])
            best = likely[np.argmax(scores >= scores.max() - 1e-7)]
            points = np.column_stack([points, pool[:, best]])
            selection = replace(
                selection,
                chosen=np.append(selection.chosen, candidates[best]),
                solution=self._train(points, self.duals(selection)[:, self._rows]),
            )
            candidates, pool = np.delete(candidates, best), np.delete(pool, best, axis=1)
        done = len(selection.chosen) == self.goal.count or len(selection.chosen) < target
        return replace(selection, sizes=(*selection.sizes, len(selection.chosen)), done=done)

    def largest_round(self) -> int:
        # Its Gram matrices take as much as a pool of this many columns would.
        return max(2 * self.goal.count + 2 * _POOL, len(self._rows))

    def _target(self, selection: Selection, whole: bool = False) -> int:
        if whole or selection.n_iter + 1 >= self.goal.max_iter:
            return self.goal.count
        return min(len(selection.chosen) * 3 // 2 + 1, self.goal.count)

    def _pool_size(self, selection: Selection) -> int:
        return _POOL + self._target(selection) - len(selection.chosen)

    def _points(self, columns: np.ndarray, fetch: Fetch) -> np.ndarray:
        z, _ = self.problem.z_scores(fetch(np.concatenate([self.problem.forced, columns])))
        return z[:, self._rows].T

    def _support(self, selection: Selection) -> np.ndarray:
        return np.flatnonzero(selection.solution.pull[:, self._rows].any(axis=0))

    def _query(self, selection: Selection, points: np.ndarray) -> KernelQuery:
        support, problem = self._support(selection), self.problem
        rows = self._rows[support]
        chosen = np.sort(np.concatenate([problem.forced, selection.chosen]))
        count = self._pool_size(selection)
        return KernelQuery(
            *(self.scaling, chosen, NO_COLUMNS, count, 2 * count),
            rows=rows if problem.rows is None else problem.rows[rows],
            points=points[support],
            duals=self.duals(selection)[:, rows],
        )

    def _train(self, points: np.ndarray, start: np.ndarray | None) -> Solution:
        signs, duals = self.problem.signs[:, self._rows], np.zeros(self.problem.signs.shape)
        objective = 0.0
        if points.shape[1] == 0:
            # With no column, any α that balances the classes is optimal: spread it evenly.
            for y, row in zip(signs, duals, strict=True):
                totals = np.bincount(y > 0, self._costs)
                row[self._rows] = y * self._costs * (totals.min() / totals)[(y > 0).astype(int)]
        else:
            gram = gaussian_gram(points, points, _search_gamma(points.shape[1]))
            for c, y in enumerate(signs):
                beta, _ = fit_svm(gram, y, self._costs, None if start is None else start[c], 1e-6)
                duals[c, self._rows] = beta
                objective += np.abs(beta).sum() - beta @ gram @ beta / 2
        return Solution(np.empty((len(signs), 0)), duals / self.problem.targets, float(objective))
