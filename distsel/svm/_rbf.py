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
from distsel.engine import Ranking
from distsel.selection._problem import Problem
from distsel.selection._queries import NO_COLUMNS, Query
from distsel.selection._search import Fetch, Goal, Search, Selection
from distsel.selection._settings import SETTINGS
from distsel.selection._shortlist import shortlist
from distsel.selection._solver import Fit
from distsel.selection.losses import SquaredHinge

_TILE_COLUMNS = 256


def gaussian_gram(left: np.ndarray, right: np.ndarray, gamma: float) -> np.ndarray:
    """exp(−γ‖a − b‖²) for each row a of `left` and b of `right`."""
    exponent = left @ (2 * gamma * right).T
    exponent -= gamma * np.einsum("ij,ij->i", left, left)[:, None]
    exponent -= gamma * np.einsum("ij,ij->i", right, right)
    return np.exp(exponent, out=exponent)


def sample_rows(problem: Problem, most: int, seed: int) -> tuple[np.ndarray, ...]:
    """At most so many rows, with classes as even as can be; their signs; and costs to match."""
    assert isinstance(problem.loss, SquaredHinge)
    codes, signs, costs = problem.outcome.bins(), problem.loss.signs, problem.loss.weights
    if len(codes) <= most:
        return np.arange(len(codes)), signs, costs
    rng = np.random.default_rng(seed)
    turn = np.empty(len(codes))
    for code in np.unique(codes):
        turn[codes == code] = rng.permutation(np.count_nonzero(codes == code))
    rows = np.sort(np.argsort(turn, kind="stable")[:most])
    share = np.bincount(codes[rows]) / np.bincount(codes) * (len(codes) / most)
    return rows, signs[:, rows], costs[rows] / share[codes[rows]]


def kernel_gamma(n_columns: int) -> float:
    return SETTINGS.rbf_gamma / max(n_columns, SETTINGS.rbf_gamma)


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
        return kernel_gamma(self.points.shape[1] + 1)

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
        z = np.clip(z, -SETTINGS.rbf_z_limit, SETTINGS.rbf_z_limit).astype(np.float32)
        term, scores = np.exp(-np.float32(self.gamma) * z * z), np.zeros(z.shape[1])
        for power in range(SETTINGS.rbf_series_terms):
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
        self._rows, self._signs, self._costs = sample_rows(problem, SETTINGS.rbf_search_rows, seed)
        self.sampled_rows = self._rows

    def train_on(self, columns: np.ndarray, fetch: Fetch) -> Fit:
        return self._train(self._points(columns, fetch), None)

    def query(self, selection: Selection, fetch: Fetch) -> KernelQuery:
        return self._query(selection, self._points(selection.chosen, fetch))

    def wanted(self, selection: Selection, ranking: Ranking) -> np.ndarray:
        fresh = shortlist(ranking, self._pool_size(selection)).indices
        return self.problem.with_forced(selection.chosen, fresh)

    def advance(self, selection: Selection, ranking: Ranking, fetch: Fetch) -> Selection:
        candidates = shortlist(ranking, self._pool_size(selection)).indices
        n_held = len(self.problem.forced) + len(selection.chosen)
        both = self._points(np.concatenate([selection.chosen, candidates]), fetch)
        points, pool = both[:, :n_held], both[:, n_held:]
        target = self._target(selection, whole=len(candidates) == len(ranking.indices))
        while len(selection.chosen) < target and len(candidates):
            query = self._query(selection, points)
            z = pool[self._support(selection)]
            likely = np.sort(
                np.argsort(-query.series_scores(z), kind="stable")[: SETTINGS.rbf_rescored]
            )
            scores = np.array([query.exact_score(z[:, j]) for j in likely])
            best = likely[np.argmax(scores >= scores.max() - 1e-7)]
            points = np.column_stack([points, pool[:, best]])
            selection = replace(
                selection,
                chosen=np.append(selection.chosen, candidates[best]),
                fit=self._train(points, selection.fit.residuals[:, self._rows]),
            )
            candidates, pool = np.delete(candidates, best), np.delete(pool, best, axis=1)
        done = len(selection.chosen) == self.goal.count or len(selection.chosen) < target
        return replace(selection, sizes=(*selection.sizes, len(selection.chosen)), done=done)

    def largest_round(self) -> int:
        # Its Gram matrices take as much as a pool of this many columns would.
        return max(2 * self.goal.count + 2 * SETTINGS.rbf_pool, len(self._rows))

    def extra_bytes(self) -> int:
        return 24 * min(len(self.problem.weights), SETTINGS.rbf_final_rows) ** 2

    def _target(self, selection: Selection, whole: bool = False) -> int:
        if whole or selection.n_iter + 1 >= self.goal.max_iter:
            return self.goal.count
        return min(int(len(selection.chosen) * SETTINGS.rbf_growth) + 1, self.goal.count)

    def _pool_size(self, selection: Selection) -> int:
        return SETTINGS.rbf_pool + self._target(selection) - len(selection.chosen)

    def _points(self, columns: np.ndarray, fetch: Fetch) -> np.ndarray:
        design, _ = self.problem.design(fetch(self.problem.with_forced(columns)))
        return np.asfortranarray(design.to_numpy()[self._rows, 1:])

    def _support(self, selection: Selection) -> np.ndarray:
        return np.flatnonzero(selection.fit.residuals[:, self._rows].any(axis=0))

    def _query(self, selection: Selection, points: np.ndarray) -> KernelQuery:
        support, problem = self._support(selection), self.problem
        rows = self._rows[support]
        chosen = np.sort(problem.with_forced(selection.chosen))
        count = self._pool_size(selection)
        return KernelQuery(
            *(self.scaling, chosen, NO_COLUMNS, count, 2 * count),
            rows=rows if problem.rows is None else problem.rows[rows],
            points=points[support],
            duals=selection.fit.residuals[:, rows],
        )

    def _train(self, points: np.ndarray, start: np.ndarray | None) -> Fit:
        signs, duals = self._signs, np.zeros((len(self._signs), len(self.problem.weights)))
        objective = 0.0
        if points.shape[1] == 0:
            # With no column, any α that balances the classes is optimal: spread it evenly.
            for y, row in zip(signs, duals, strict=True):
                totals = np.bincount(y > 0, self._costs)
                row[self._rows] = y * self._costs * (totals.min() / totals)[(y > 0).astype(int)]
        else:
            gram = gaussian_gram(points, points, kernel_gamma(points.shape[1]))
            for c, y in enumerate(signs):
                beta, _ = fit_svm(gram, y, self._costs, None if start is None else start[c], 1e-6)
                duals[c, self._rows] = beta
                objective += np.abs(beta).sum() - beta @ gram @ beta / 2
        return Fit(np.empty((len(signs), 0)), duals, float(objective))
