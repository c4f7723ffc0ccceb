"""A pool of columns, and tests of each given some of the others."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distsel.selection._settings import SETTINGS
from distsel.selection._solver import Fit
from distsel.selection.inference._null_model import NullModel, orthonormalizer
from distsel.selection.inference._p_values import t_test, test_column
from distsel.selection.inference._regression import Regression


class Test(NamedTuple):
    """One column's test. `direction` holds its product with each output's residuals."""

    column: int
    p_value: float
    statistic: float
    direction: np.ndarray

    def beats(self, other: Test) -> bool:
        # P-values have a floor, which very strong columns share.
        return (self.p_value, -self.statistic) < (other.p_value, -other.statistic)


class Candidates:
    """The pool of a search for discoveries. Columns are known by their positions in it.

    Attributes
    ----------
    discounts : for each column, the share of its t-test's statistic that its last full test left.
    """

    def __init__(self, null: NullModel, z: np.ndarray, noise: np.ndarray) -> None:
        self.null, self.z, self.noise = null, z, noise
        self.adjusted = null.adjust(self.z)
        self.gram = self.adjusted @ self.adjusted.T
        self.discounts = np.ones(len(self.z))

    def model(self, picks: list[int], similar: PoolModel | None = None) -> PoolModel:
        """The model on these columns. Its fit starts from the weights of a `similar` one."""
        if not picks:
            return PoolModel(self, picks, self.null.fit)
        start = None
        if similar is not None:
            n_fixed = self.null.n_fixed
            place = {pick: n_fixed + i for i, pick in enumerate(similar.picks)}
            # A new pick starts from the column of zeros that is added last.
            padded = np.pad(similar.fit.coef, ((0, 0), (0, 1)))
            start = padded[:, [*range(n_fixed), *(place.get(pick, -1) for pick in picks)]]
        return PoolModel(self, picks, self.null.train(self.z[picks], start))


class PoolModel:
    """The loss, fitted on the forced columns and some picks."""

    def __init__(self, pool: Candidates, picks: list[int], fit: Fit) -> None:
        self.pool, self.picks, self.fit = pool, picks, fit
        self.freedom = pool.null.freedom - len(picks)
        self._gram_rows = pool.gram[picks]
        self._inverse = np.linalg.inv(self._gram_rows[:, picks])
        self._unexplained = self.take_out(pool.null.contrasts @ pool.null.adjust(fit.residuals))
        self.residuals = orthonormalizer(self._unexplained, 1) @ self._unexplained

    def take_out(self, values: np.ndarray) -> np.ndarray:
        """Adjusted values, less their regression on the picks."""
        picks = self.pool.adjusted[self.picks]
        return values - (values @ picks.T @ self._inverse) @ picks

    def without_each_pick(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """Adjusted values, less their regression on all picks but one."""
        unexplained = self.take_out(values)
        # Each row is along the part of one pick that the others do not explain.
        own_parts = self._inverse @ self.pool.adjusted[self.picks]
        for own in own_parts:
            yield unexplained + np.outer(values @ own, own / (own @ own))

    def test(self, column: int) -> Test:
        pool = self.pool
        x = self.take_out(pool.adjusted[column])
        p_value, statistic = test_column(
            x, self.residuals, self.freedom, pool.null.exchange, pool.noise
        )
        return Test(column, p_value, statistic, self._unexplained @ x)

    def best(self) -> Test | None:
        """The test of the most significant other column, if any adds to the picks."""
        pool, n_outputs = self.pool, len(self.residuals)
        if n_outputs == 0 or self.freedom < n_outputs + 2:
            return None
        # Each column's sum of squares, and what is left of it after regression on the picks.
        squares = pool.gram.diagonal()
        left = squares - np.einsum("ij,ij->j", self._gram_rows, self._inverse @ self._gram_rows)
        usable = np.flatnonzero(left > SETTINGS.collinear * np.maximum(squares, self.freedom))
        r2 = ((self.residuals @ pool.adjusted.T)[:, usable] ** 2).sum(axis=0) / left[usable]
        # Rounding to float32 makes copies of a column tie, so that the lowest index wins.
        plain = t_test(r2.astype(np.float32).astype(float), self.freedom, n_outputs)
        expected = plain * pool.discounts[usable]

        best = None
        for i in np.argsort(-expected, kind="stable"):
            # The full test is slow, and seldom makes a column more significant than expected.
            if best is not None and expected[i] <= best.statistic:
                break
            test = self.test(int(usable[i]))
            pool.discounts[test.column] = min(test.statistic / max(plain[i], 1e-300), 1)
            best = test if best is None or test.beats(best) else best
        return best

    def test_picks(self) -> list[Test]:
        """Each pick's test, given the others."""
        others = ([other for other in self.picks if other != pick] for pick in self.picks)
        models = (self.pool.model(each, self) for each in others)
        return [model.test(pick) for model, pick in zip(models, self.picks, strict=True)]

    def test_in_order(self, picks: list[int]) -> Iterator[Test]:
        """Test each of these picks, given those before it."""
        model = self
        for place, pick in enumerate(picks):
            model = self.pool.model(picks[:place], model)
            yield model.test(pick)

    def regression(self, tests: list[Test]) -> Regression:
        """A linear model in which each column is as significant as in its test."""
        pool, residuals = self.pool, self._unexplained
        squares = max(float(np.vdot(residuals, residuals)), 1e-12)
        # This inverts `t_test`, from each pick's statistic to the squares that it would explain.
        freedom = len(residuals) * (self.freedom + 1) - 1.5
        gains = squares * np.expm1(np.array([test.statistic for test in tests]) / freedom)
        directions = np.transpose([test.direction for test in tests])
        directions /= np.maximum(np.linalg.norm(directions, axis=0), 1e-300)
        effects = directions * np.sqrt(gains * self._inverse.diagonal())
        products = residuals @ pool.adjusted.T * np.sqrt(pool.discounts)
        return Regression(pool.gram, np.array(self.picks), effects, products, squares, self.freedom)
