"""The classes and weights of the rows that a search works on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Rows(NamedTuple):
    """The training rows.

    Attributes
    ----------
    codes, weights : each one's class, and its sample weight (or None).
    order : lists them class by class, as a dense block's bins do.
    """

    codes: np.ndarray
    weights: np.ndarray | None
    n_classes: int
    order: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, weights: np.ndarray | None) -> Rows:
        return cls(codes.astype(np.uint32), weights, int(codes.max()) + 1, by_class(codes))

    @property
    def size(self) -> int:
        return len(self.codes)

    def against_rest(self, code: int | None) -> Rows:
        """With this class as 1 and all others as 0. None changes nothing."""
        if code is None:
            return self
        return self._replace(codes=(self.codes == code).astype(np.uint32), n_classes=2)

    def weigh(self) -> np.ndarray:
        """Each row's sample weight."""
        return np.ones(self.size) if self.weights is None else self.weights

    def first_weights(self) -> np.ndarray:
        """The weights with which boosting begins."""
        return balanced(self.weigh(), self.codes, self.n_classes)


def balanced(weights: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Weights that sum to one, and give every class the same total."""
    return weights / (n_classes * np.bincount(codes, weights))[codes]


def by_class(codes: np.ndarray) -> np.ndarray:
    """The positions of the rows, class by class."""
    # NumPy sorts small integers by counting.
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
    return order.astype(np.uint32)
