"""The model on the forced columns alone, against which every other column is judged."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from distsel._base import Outcome, Survival
from distsel.data import Columns, Standardized
from distsel.selection._problem import Problem
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import Fit, train
from distsel.selection.inference._exchange import Exchange, GroupExchange, stratify
from distsel.selection.inference._partition import Partition

# A fit ends when a step would gain less than so much log likelihood. The null model's must show
# whether it is perfect.
_PRECISION, _NULL_PRECISION = 1e-3, 1e-7
# Directions with less than this share of the scale are rounding.
_RANK_CUT = 1e-4


class NullModel:
    """Holds values with a row per column or output, and a column per *unit*.

    A unit is a sample. But where each group has one outcome, as a patient has one diagnosis, a
    unit is a group, and its values are the means of its samples.

    Attributes
    ----------
    fit : the fit on the forced columns, and on the depth if the columns hold counts.
    n_fixed : the columns of that fit, with the constant.
    freedom : the degrees of freedom that it leaves.
    contrasts : the combinations of the outputs that make its adjusted `residuals` orthonormal.
        K classes have K − 1, and a perfect fit has none.
    """

    def __init__(
        self,
        problem: Problem,
        groups: np.ndarray | None,
        forced: Columns,
        depths: np.ndarray | None = None,
    ) -> None:
        self._sample_weights = problem.weights
        self._units = None
        parts = None if groups is None else Partition(groups)
        if parts is not None and _is_constant_within(problem.outcome, parts):
            # The groups become the units, which are independent.
            problem = _on_group_means(problem, parts)
            self._units, parts = parts, None
        self.problem = problem
        outcome = problem.outcome
        one_stratum = np.zeros(len(problem.weights))
        self._given_strata = Partition(
            outcome.strata if isinstance(outcome, Survival) else one_stratum
        )

        self._fixed = np.vstack([np.ones(len(problem.weights)), self.z_scores(forced)])
        if depths is not None:
            self._fixed = np.vstack([self._fixed, self._depth_terms(np.log(depths))])
        self.n_fixed = len(self._fixed)
        self.fit = self.train(self._fixed[:0])
        self.exchange = self._exchange(parts)

        self._offsets = self.exchange.whiten(self._fixed[0])
        # `adjust` takes out the basis, so it is empty while the covariates themselves are adjusted.
        self._basis = self._fixed[:0]
        covariates = self.adjust(self._fixed[1:])
        self._basis = orthonormalizer(covariates, np.sqrt(len(self._offsets))) @ covariates
        self.freedom = len(problem.weights) - len(self._given_strata) - len(self._basis)

        residuals = self.adjust(self.fit.residuals)
        scale = np.linalg.norm(self._given_strata.centre(problem.loss.at_zero.residuals))
        self.contrasts = orthonormalizer(residuals, float(scale))
        self.residuals = self.contrasts @ residuals

    def z_scores(self, columns: Columns) -> np.ndarray:
        limits = np.full(len(columns), np.inf)
        design, _ = columns.standardize(None, self._sample_weights, limits, np.float64)
        z = design.to_numpy().T[1:]
        return z if self._units is None else self._units.means(z)

    def _depth_terms(self, depths: np.ndarray) -> np.ndarray:
        """Z-scores of a curve in log depth. Shallow counts have more zeros, however normalised."""
        n_terms = np.clip(
            len(self.problem.weights) // SETTINGS.samples_for_a_depth_term,
            1,
            SETTINGS.most_depth_terms,
        )
        # Powers of the ranks, since those of an empty sample's depth would only single it out.
        ranks = np.sort(depths).searchsorted(depths) / len(depths) - 0.5
        terms = np.array([depths, *(ranks**power for power in range(2, n_terms + 1))])
        terms = terms if self._units is None else self._units.means(terms)
        terms = terms - terms.mean(axis=1, keepdims=True)
        root = np.sqrt(terms.shape[1])
        return root * orthonormalizer(terms, root) @ terms

    def train(self, picks: np.ndarray, start: np.ndarray | None = None) -> Fit:
        """The fit on the forced columns and these z-scores."""
        design = Standardized(np.vstack([self._fixed, picks]).T)
        precision = _PRECISION if len(picks) else _NULL_PRECISION
        scale = max(self.problem.loss.at_zero.value, 1)
        return train(self.problem, design, start, precision / scale)

    def adjust(self, values: np.ndarray) -> np.ndarray:
        """Whiten values, and take out what the strata and the forced columns explain."""
        return self.project(self.exchange.whiten(values))

    def project(self, values: np.ndarray) -> np.ndarray:
        """Take what the strata and the forced columns explain out of whitened values."""
        given, offsets = self._given_strata, self._offsets
        levels = given.sums(values * offsets) / given.sums(offsets**2)
        # In place, since the values of a whole pool can take hundreds of megabytes.
        left = levels.take(given.codes, axis=-1)
        left *= -offsets
        left += values
        if len(self._basis):
            left -= (left @ self._basis.T) @ self._basis
        return left

    def for_pass(self, adjusted: np.ndarray) -> np.ndarray:
        """Vectors whose products with raw columns are those of these with adjusted columns."""
        values, units = self.exchange.whiten(adjusted), self._units
        return values if units is None else (values / units.sizes)[:, units.codes]

    def _exchange(self, groups: Partition | None) -> Exchange:
        given, covariates = self._given_strata.codes, self._fixed[1:]
        scores = self.fit.coef @ self._fixed
        # Of several outputs, the one that the covariates move most decides the strata.
        scores = scores[scores.std(axis=1).argmax()]
        scores = scores / (np.abs(scores).max() or 1)
        if groups is None:
            return Exchange(stratify(given, covariates, scores))
        strata = stratify(given[groups.firsts], groups.means(covariates), groups.means(scores))
        return GroupExchange(strata, groups, self.fit.residuals)


def orthonormalizer(rows: np.ndarray, scale: float) -> np.ndarray:
    """The map that makes rows orthonormal, and drops directions that are tiny beside `scale`."""
    squares, directions = np.linalg.eigh(rows @ rows.T)
    kept = squares > (_RANK_CUT * scale) ** 2
    return (directions[:, kept] / np.sqrt(squares[kept])).T


def _on_group_means(problem: Problem, groups: Partition) -> Problem:
    outcome = problem.outcome.take(groups.firsts)
    weights = groups.means(problem.weights)
    loss = type(problem.loss)(outcome, weights)
    return replace(problem, outcome=outcome, loss=loss, weights=weights)


def _is_constant_within(outcome: Outcome, groups: Partition) -> bool:
    repeated = outcome.take(groups.firsts[groups.codes])
    return all(map(np.array_equal, repeated.fingerprint(), outcome.fingerprint()))
