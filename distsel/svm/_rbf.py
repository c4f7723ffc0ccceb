"""Forward selection for an SVM with an RBF kernel.

With β = α∘y and W = K∘ββᵀ, adding column j at fixed α lowers the objective by a constant plus a
multiple of Σᵢₖ Wᵢₖ exp(−γ (zᵢⱼ − zₖⱼ)²). The Gaussian splits into a series of products, so a pass
scores a block with one matrix product. The best few of the pool are then scored exactly.

A column that matters only beside others has little to show at first, so noise can enter before it.
Each round therefore ends with swaps, and the picks are ranked only at the end.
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
from distsel.selection._search import DriverSearch, Fetch, Goal, Selection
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
    # Between far outliers, rounding can leave a large positive exponent.
    return np.exp(np.minimum(exponent, 0, out=exponent), out=exponent)


def limit_weights(weights: np.ndarray) -> np.ndarray:
    """The weights, with any few that dwarf the rest cut down."""
    rank = min(SETTINGS.rbf_heavy_rows, (len(weights) + 1) // 2)
    return np.minimum(weights, SETTINGS.rbf_weight_limit * np.partition(weights, -rank)[-rank])


def sample_rows(problem: Problem, most: int, seed: int) -> tuple[np.ndarray, ...]:
    """Draw at most `most` rows, with classes as even as can be. Returns rows, signs and costs.

    The costs are scaled so that each class keeps its share of the total.
    """
    assert isinstance(problem.loss, SquaredHinge)
    codes, signs, costs = problem.outcome.bins(), problem.loss.signs, problem.loss.weights
    if len(codes) <= most:
        return np.arange(len(codes)), signs, costs
    rng = np.random.default_rng(seed)
    # Taking rows by their rank within their class makes the classes take turns.
    rank_in_class = np.empty(len(codes))
    for code in np.unique(codes):
        rank_in_class[codes == code] = rng.permutation(np.count_nonzero(codes == code))
    rows = np.sort(np.argsort(rank_in_class, kind="stable")[:most])
    share = np.bincount(codes[rows]) / np.bincount(codes) * (len(codes) / most)
    return rows, signs[:, rows], costs[rows] / share[codes[rows]]


def kernel_gamma(n_columns: int) -> float:
    return SETTINGS.rbf_gamma / max(n_columns, SETTINGS.rbf_gamma)


@dataclass(frozen=True)
class KernelQuery(Query):
    """`rows` are the support vectors, with their z-scores in the chosen columns and their β.

    `weights` define the columns' means and deviations, if they are not the pass's own.
    """

    rows: np.ndarray
    points: np.ndarray
    duals: np.ndarray
    weights: np.ndarray | None = None

    @cached_property
    def pairs(self) -> np.ndarray:
        """W, scaled so that scores lie within ±1. Its diagonal adds the same to every column."""
        points = self.points.astype(np.float32)
        duals = (self.duals / np.abs(self.duals).max(initial=1e-300)).astype(np.float32)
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

    def qualities(self, block: Block, statistics: ColumnStatistics) -> np.ndarray:
        if self.weights is not None:
            statistics, _ = block.summarize(self.weights)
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
        term = np.exp(-np.float32(self.gamma) * z * z)
        scores = np.zeros(z.shape[1])
        for power in range(SETTINGS.rbf_series_terms):
            scores += np.einsum("ij,ij->j", term, self.pairs @ term, dtype=np.float64)
            term = term * z * np.float32(np.sqrt(2 * self.gamma / (power + 1)))
        return scores

    def exact_score(self, z: np.ndarray) -> float:
        column = z.astype(np.float32)[:, None]
        factors = gaussian_gram(column, column, self.gamma)
        return float(np.einsum("ij,ij->i", self.pairs, factors).sum(dtype=np.float64))

    def best_column(self, z: np.ndarray) -> int:
        """The column of z that would lower the objective most. Of equals, the first."""
        likely = np.sort(np.argsort(-self.series_scores(z), kind="stable")[: SETTINGS.rbf_rescored])
        scores = np.array([self.exact_score(z[:, j]) for j in likely])
        return int(likely[np.argmax(scores >= scores.max() - SETTINGS.rbf_tie)])

    def importances(self) -> np.ndarray:
        """How fast the objective rises as each of the kernel's own columns fades out.

        That is a multiple of −½ Σᵢₖ Wᵢₖ (zᵢ − zₖ)², which one product gives for all columns.
        """
        z = self.points.astype(np.float32)
        terms = z * (self.pairs @ z - self.pairs.sum(axis=1)[:, None] * z)
        return terms.sum(axis=0, dtype=np.float64)


@dataclass(frozen=True)
class _KernelPool:
    """A round's columns in ascending order, and their z-scores in the search's rows."""

    columns: np.ndarray
    z: np.ndarray
    forced: np.ndarray

    def points(self, chosen: np.ndarray) -> np.ndarray:
        """The z-scores in the forced columns and then in these."""
        return np.hstack([self.forced, self.z[:, np.searchsorted(self.columns, chosen)]])


class RbfSearch(DriverSearch):
    """Adds and swaps one column at a time, with a pass whenever the selection has grown by half."""

    def __init__(self, problem: Problem, goal: Goal, scaling: int, seed: int) -> None:
        weights = limit_weights(problem.weights)
        is_limited = (weights < problem.weights).any()
        self._limited_weights = problem.on_all_rows(weights) if is_limited else None
        super().__init__(replace(problem, weights=weights), goal, scaling)
        self._rows, self._signs, self._costs = sample_rows(problem, SETTINGS.rbf_search_rows, seed)
        self.sampled_rows = self._rows

    def train_on(self, columns: np.ndarray, fetch: Fetch) -> Fit:
        return self._train(self._points(columns, fetch), None)

    def query(self, selection: Selection, fetch: Fetch) -> KernelQuery:
        return self._query(selection, self._points(selection.chosen, fetch))

    def wanted(self, selection: Selection, ranking: Ranking) -> np.ndarray:
        candidates = shortlist(ranking, self._pool_size(selection)).indices
        return self.problem.with_forced(selection.chosen, candidates)

    def advance(self, selection: Selection, ranking: Ranking, fetch: Fetch) -> Selection:
        candidates = shortlist(ranking, self._pool_size(selection)).indices
        columns = np.union1d(selection.chosen, candidates)
        z, n_forced = self._points(columns, fetch), len(self.problem.forced)
        pool = _KernelPool(columns, z=z[:, n_forced:], forced=z[:, :n_forced])
        picks_before = set(selection.chosen)
        # If the pool holds every column, another pass could bring nothing new.
        is_last = len(candidates) == len(ranking.indices) or self._is_last(selection)
        target = self.goal.count if is_last else self._target(selection)

        while len(selection.chosen) < min(target, len(columns)):
            selection = self._add_best(selection, pool, np.setdiff1d(columns, selection.chosen))
        while (better := self._swap(selection, pool)) is not None:
            selection = better

        done = is_last or set(selection.chosen) == picks_before
        if done:
            selection = replace(selection, chosen=self._ranked(selection, pool))
        return replace(selection, sizes=(*selection.sizes, len(selection.chosen)), done=done)

    def largest_round(self) -> int:
        # Its Gram matrices take as much as a pool of this many columns would.
        return max(2 * self.goal.count + 2 * SETTINGS.rbf_pool, len(self._rows))

    def extra_bytes(self) -> int:
        return 24 * min(len(self.problem.weights), SETTINGS.rbf_final_rows) ** 2

    def _add_best(
        self, selection: Selection, pool: _KernelPool, candidates: np.ndarray
    ) -> Selection:
        query = self._query(selection, pool.points(selection.chosen))
        z = pool.z[np.ix_(self._support(selection), np.searchsorted(pool.columns, candidates))]
        chosen = np.append(selection.chosen, candidates[query.best_column(z)])
        fit = self._train(pool.points(chosen), selection.fit.residuals[:, self._rows])
        return replace(selection, chosen=chosen, fit=fit)

    def _swap(self, selection: Selection, pool: _KernelPool) -> Selection | None:
        """The selection with one of its weakest picks replaced, if that lowers the objective."""
        candidates = np.setdiff1d(pool.columns, selection.chosen)
        if len(candidates) == 0:
            return None
        # A weight above 1 stands for repeats of its row.
        n_samples = len(self._rows) * max(self.problem.weights.mean(), 1)
        margin = max(SETTINGS.rbf_swap_margin / n_samples, SETTINGS.rbf_tie)
        enough = selection.fit.objective * (1 - margin)
        for weak in self._weakest_first(selection, pool)[: SETTINGS.rbf_swap_tries]:
            # Keeping the whole selection's α saves a fit, and finds as good a replacement.
            rest = replace(selection, chosen=selection.chosen[selection.chosen != weak])
            swapped = self._add_best(rest, pool, candidates)
            if swapped.fit.objective < enough:
                return swapped
        return None

    def _ranked(self, selection: Selection, pool: _KernelPool) -> np.ndarray:
        """The picks by backward elimination at fixed α, so that the first few are good alone."""
        dropped: list[int] = []
        while len(selection.chosen) > 1:
            weakest, *rest = self._weakest_first(selection, pool)
            dropped.insert(0, weakest)
            selection = replace(selection, chosen=np.array(rest))
        return np.array([*selection.chosen, *dropped], dtype=np.int64)

    def _weakest_first(self, selection: Selection, pool: _KernelPool) -> np.ndarray:
        """The picks by importance. Of equals, the one with the highest index is the weakest."""
        query = self._query(selection, pool.points(selection.chosen))
        importances = query.importances()[len(self.problem.forced) :]
        order = np.lexsort([-selection.chosen, np.round(importances / SETTINGS.rbf_tie)])
        return selection.chosen[order]

    def _is_last(self, selection: Selection) -> bool:
        return selection.n_iter + 1 >= self.goal.max_iter

    def _target(self, selection: Selection) -> int:
        if self._is_last(selection):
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
        problem = self.problem
        support = self._support(selection)
        rows = self._rows[support]
        count = self._pool_size(selection)
        return KernelQuery(
            scaling=self.scaling,
            chosen=np.sort(problem.with_forced(selection.chosen)),
            copies=NO_COLUMNS,
            count=count,
            depth=2 * count,
            rows=rows if problem.rows is None else problem.rows[rows],
            points=points[support],
            duals=selection.fit.residuals[:, rows],
            weights=self._limited_weights,
        )

    def _train(self, points: np.ndarray, start: np.ndarray | None) -> Fit:
        """Fit an SVM for each output, from the β in `start`. The fit's residuals are the new β."""
        signs = self._signs
        duals = np.zeros((len(signs), len(self.problem.weights)))
        objective = 0.0
        if points.shape[1] == 0:
            # With no column, any α that balances the classes is optimal: spread it evenly.
            for y, row in zip(signs, duals, strict=True):
                totals = np.bincount(y > 0, self._costs)
                row[self._rows] = y * self._costs * (totals.min() / totals)[(y > 0).astype(int)]
        else:
            # An old checkpoint's α may be for weights that were not limited.
            if start is not None and not np.allclose(start.sum(axis=1) / self._costs.sum(), 0):
                start = None
            gram = gaussian_gram(points, points, kernel_gamma(points.shape[1]))
            for c, y in enumerate(signs):
                beta, _ = fit_svm(gram, y, self._costs, None if start is None else start[c], 1e-6)
                duals[c, self._rows] = beta
                objective += np.abs(beta).sum() - beta @ gram @ beta / 2
        return Fit(np.empty((len(signs), 0)), duals, float(objective))
