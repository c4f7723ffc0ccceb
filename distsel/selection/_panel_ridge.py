"""The ridge on a panel: forced columns that are too many to be fitted freely.

Free, they would fit the samples by chance, and leave nothing to choose the picks by. So their
weights are taken for random draws, whose variance is estimated by restricted maximum likelihood.
Any that stand out, as age may, stay free. Else picks would stand in for what the ridge took.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import chdtri

from distsel.data import Columns, Standardized
from distsel.selection._linear_model import LinearModel
from distsel.selection._problem import Problem
from distsel.selection._queries import NO_COLUMNS
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import ROUGH, inverse_hessian, train

if TYPE_CHECKING:
    from distsel._base import Outcome


def is_panel(n_columns: int, outcome: Outcome, n_rows: int) -> bool:
    """Whether so many forced columns are too many to be fitted freely."""
    is_ample = outcome.n_scarcest() >= SETTINGS.ample_for_a_free_column * n_columns
    return n_columns > _most_free(n_rows) and not is_ample


def panel_easing(n_columns: int, outcome: Outcome) -> float:
    """How many times smaller the ridge on a panel of so many columns is in the search."""
    is_enough = outcome.n_scarcest() >= SETTINGS.enough_to_ease_a_panel * n_columns
    return SETTINGS.panel_easing if is_enough else 1.0


def _most_free(n_rows: int) -> int:
    return min(SETTINGS.most_free_columns, n_rows // SETTINGS.samples_for_a_free_column)


def with_panel_ridge(
    problem: Problem, fetch: Callable[[np.ndarray], Columns], beside: np.ndarray = NO_COLUMNS
) -> Problem:
    """The problem with a ridge on any panel, if the data sets it. Joined covariates stay free.

    What the unforced columns `beside` explain does not count as noise.
    """
    if not (problem.has_panel and problem.raises_ridge) or np.any(problem.forced_ridge):
        return problem
    loss = problem.loss
    is_free = np.concatenate([[True], ~problem.is_given_pick, np.ones(len(beside), bool)])
    design, _ = problem.design(fetch(problem.with_forced(beside)))
    fit = train(problem, design.take(is_free), tolerance=ROUGH)
    curvature = loss.shared_curvature(design.take(is_free).matvec(fit.coef)).sum()

    # Regress that fit's residuals on what the free columns leave of the panel.
    gram = design.gram(loss.weights)
    across = gram[np.ix_(is_free, ~is_free)]
    inverse = inverse_hessian(gram[np.ix_(is_free, is_free)], np.zeros(is_free.sum()))
    regression = _Regression(
        gram=gram[np.ix_(~is_free, ~is_free)] - across.T @ inverse @ across,
        products=design.rmatvec(fit.residuals)[:, ~is_free],
        total=(fit.residuals**2 / loss.weights).sum() + 1e-300,
        freedom=problem.weights.sum() - is_free.sum(),
        weight=loss.weights.sum(),
        taken_out=[],
    )
    share, deviance = regression.likeliest_ridge()
    rest = regression.without_clear(_most_free(problem.n_rows))
    in_panel = problem.is_given_pick.copy()
    if rest.taken_out:
        # Correlated genes that share an effect each seem clear, but one ridge suits them better.
        share_of_rest, deviance_of_rest = rest.likeliest_ridge()
        if deviance_of_rest + len(rest.taken_out) * rest.by_chance < deviance:
            share, in_panel[np.flatnonzero(in_panel)[rest.taken_out]] = share_of_rest, False
    return replace(problem, forced_ridge=share * curvature * in_panel / problem.panel_easing)


class _Regression(NamedTuple):
    """Least squares on a panel's columns, from their Gram matrix and products with the residuals.

    Attributes
    ----------
    total, freedom : the residuals' sum of squares, and its degrees of freedom at the start.
    weight : that of all rows, which is a standardised column's sum of squares.
    taken_out : the columns that have been fitted freely, and are left with nothing.
    """

    gram: np.ndarray
    products: np.ndarray
    total: float
    freedom: float
    weight: float
    taken_out: list[int]

    @property
    def by_chance(self) -> float:
        """What the best of the columns could take from the deviance if none had an effect."""
        return float(chdtri(1, SETTINGS.panel_level / len(self.gram)))

    def without_clear(self, most: int) -> _Regression:
        """Take out, one by one, up to so many columns whose effect is beyond chance."""
        gram, products, total, taken_out = self.gram, self.products, self.total, []
        for _ in range(most):
            variances = np.maximum(gram.diagonal(), SETTINGS.least_ridge * self.weight)
            gains = (products**2).sum(axis=0) / variances
            best, left = int(gains.argmax()), max(total - gains.max(), 1e-12 * self.total)
            if self.freedom * np.log(total / left) <= self.by_chance:
                break
            slopes = gram[best] / variances[best]
            products = products - np.outer(products[:, best], slopes)
            gram, total = gram - np.outer(gram[best], slopes), left
            taken_out.append(best)
        return self._replace(gram=gram, products=products, total=total, taken_out=taken_out)

    def likeliest_ridge(self) -> tuple[float, float]:
        """The ridge as a share of `weight`, and its deviance."""
        variances, axes = np.linalg.eigh(self.gram)
        squares = ((self.products @ axes) ** 2).sum(axis=0)
        # On a grid, the ridge is the same whatever rounding the cells had.
        least, most = np.log2([SETTINGS.least_ridge, SETTINGS.most_panel_ridge])
        shares = 2 ** np.arange(least, most, 0.5)
        ridges = shares[:, None] * self.weight
        explained = (squares / (variances + ridges)).sum(axis=1)
        left = np.maximum(self.total - explained, 1e-12 * self.total)
        deviances = self.freedom * np.log(left) + np.log1p(variances / ridges).sum(axis=1)
        fitted = (variances / (variances + ridges[:-1])).sum(axis=1)
        most_fitted = SETTINGS.most_panel_freedom * self.freedom - len(self.taken_out)
        deviances[:-1][fitted > most_fitted] = np.inf
        return float(shares[deviances.argmin()]), float(deviances.min())


def with_panel_scaled(problem: Problem, design: Standardized, model: LinearModel) -> LinearModel:
    """If there is a panel, the model with the forced columns' scores scaled to a deviation of one.

    Each fold has a ridge of its own, and could not share a calibration otherwise.
    """
    if not np.any(problem.forced_ridge):
        return model
    weights, n_forced = model.weights.copy(), len(problem.forced)
    scores = design.take(slice(1, problem.n_fixed)).matvec(weights[:, :n_forced])
    weights[:, :n_forced] /= problem.deviation(scores) or 1
    # The intercept grew with the weights as they were, so it is left for the calibration to find.
    return replace(model, weights=weights, intercept=0 * model.intercept)
