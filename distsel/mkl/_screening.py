"""Screen groups of features, so that a group of noise gets no weight.

The SVM's objective rewards any kernel that can memorise the training rows, and one on many columns
of noise does that well. So the identity competes too, and a group takes part only once it explains
the labels, or what the other groups leave of them, better than chance would.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from distsel.mkl._grams import Grams
from distsel.mkl._solver import State

# The evidence, in standard deviations, that is asked of a kernel of at least this effective rank.
# One of lower rank memorises little, and is asked less in proportion.
_SIGNIFICANT, _FULL_RANK = 3.0, 30


class GroupScreen:
    """The kernels of some groups, and after them the identity, which adds nothing to a prediction.

    `weights` are those of the samples. Without `screen`, every group takes part.
    """

    def __init__(
        self, grams: Grams, groups: Sequence[Any], weights: np.ndarray, screen: bool
    ) -> None:
        self._grams, self._diagonal = grams, 1 / weights
        self.scales = np.append(grams.scales, 1.0)
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
        self._groups = np.array([numbers[group] for group in groups])
        # A weight counts as so many rows, unless that would make fewer rows than there are.
        self._n_rows = max(weights.sum(), len(weights))
        self._counts = weights * (self._n_rows / weights.sum())
        self._mean_squares = grams.mean_squares(weights) if screen else None

    def combine(self, weights: np.ndarray) -> np.ndarray:
        gram = self._grams.combine(weights[:-1])
        gram[np.diag_indices(len(gram))] += weights[-1] * self._diagonal
        return gram

    def multiply(self, duals: np.ndarray, wanted: Any = True) -> np.ndarray:
        wanted = np.full(len(self.scales), wanted)[:-1]
        products = self._grams.multiply(duals, wanted | ~wanted.any())
        return np.vstack([products, (duals * self._diagonal)[duals != 0]])

    def first_admitted(self, signs: np.ndarray) -> np.ndarray:
        """The kernels of the groups that explain the labels; or all, if none clearly does."""
        duals = self._counts * (signs - (signs @ self._counts / self._n_rows)[:, None])
        admitted = self.admitted(duals, self.multiply(duals) @ duals[duals != 0])
        return admitted | ~admitted[:-1].any()

    def admitted(self, duals: np.ndarray, norms: np.ndarray) -> np.ndarray:
        """The kernels of each group in which some βᵀKβ is too large for an unrelated β.

        For a β of random direction, βᵀKβ over its mean is nearly a scaled χ², whose cube root is
        nearly normal (Wilson and Hilferty).
        """
        if self._mean_squares is None:
            return np.ones(len(norms), dtype=bool)
        n, overlaps = self._n_rows, duals / self._counts @ duals.T
        ratios = np.maximum(norms[:-1], 0) * (n - 1) / (n * overlaps.trace())
        variances = 2 * np.maximum((n - 1) * self._mean_squares - 1, 0) / (n + 1)
        variances *= np.square(overlaps / overlaps.trace()).sum()
        needed = _SIGNIFICANT / np.maximum(_FULL_RANK * self._mean_squares, 1)
        passed = np.cbrt(ratios) > 1 - variances / 9 + needed * np.sqrt(variances) / 3 + 1e-6
        return np.append(np.isin(self._groups, self._groups[passed]), True)

    def without_identity(self, state: State) -> np.ndarray:
        """The other kernels' weights. If none has any, the best of them gets a tiny one."""
        weights = state.weights[:-1].copy()
        if not weights.any():
            norms = self._grams.multiply(state.duals) @ state.duals[state.duals != 0]
            weights[norms.argmax()] = 1e-6
        return weights
