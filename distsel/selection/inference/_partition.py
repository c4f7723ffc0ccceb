"""Sums within and between groups of samples."""

from __future__ import annotations

import numpy as np
from scipy import sparse


class Partition:
    """Samples in numbered parts. Values have a column per sample, and any number of rows."""

    def __init__(self, labels: np.ndarray) -> None:
        _, self.firsts, self.codes, self.sizes = np.unique(
            labels, return_index=True, return_inverse=True, return_counts=True, axis=0
        )
        n = len(self.codes)
        self._members = sparse.csr_array((np.ones(n), (self.codes, np.arange(n))))
        self._order = np.argsort(self.codes, kind="stable")

    def __len__(self) -> int:
        return len(self.sizes)

    def sums(self, values: np.ndarray) -> np.ndarray:
        return (self._members @ values.T).T

    def means(self, values: np.ndarray) -> np.ndarray:
        return self.sums(values) / self.sizes

    def centre(self, values: np.ndarray) -> np.ndarray:
        return values - self.means(values)[..., self.codes]

    def permutation(self, rng: np.random.Generator) -> np.ndarray:
        """A random order of the samples that keeps each in its part."""
        order = np.empty_like(self._order)
        order[self._order] = np.argsort(self.codes + rng.random(len(order)))
        return order
