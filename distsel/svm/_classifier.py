"""The SVM that classifies with the chosen columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from distsel._kernels import fit_svm
from distsel.data import Block, Columns
from distsel.selection._linear_model import LinearModel
from distsel.selection._problem import Problem
from distsel.selection._settings import SETTINGS
from distsel.svm._rbf import gaussian_gram, kernel_gamma, limit_weights, sample_rows

_GRAM_CELLS = 2**20


@dataclass(frozen=True)
class SVMClassifier(LinearModel):
    """A linear model, or a kernel one if it has `support_vectors`.

    A kernel model has a weight for each support vector, which multiplies its Gaussian kernel with
    a sample's z-scores.
    """

    support_vectors: np.ndarray | None = None
    gamma: float | None = None

    def scores(self, block: Block) -> np.ndarray:
        if self.support_vectors is None or self.gamma is None:
            return super().scores(block)
        z = (block.to_float() - self.mean) / np.where(self.scale > 0, self.scale, np.inf)
        z[np.isnan(z)] = 0
        batches = np.array_split(z, len(z) * len(self.support_vectors) // _GRAM_CELLS + 1)
        grams = (gaussian_gram(batch, self.support_vectors, self.gamma) for batch in batches)
        return np.concatenate([gram @ self.weights.T for gram in grams]) + self.intercept

    def split(self, n_forced: int) -> list[Self]:
        """A kernel's score cannot be split."""
        return super().split(n_forced) if self.support_vectors is None else [self]

    def reordered(self, order: np.ndarray) -> Self:
        if self.support_vectors is None:
            return super().reordered(order)
        vectors = self.support_vectors[:, order]
        return replace(
            self, mean=self.mean[order], scale=self.scale[order], support_vectors=vectors
        )


def fit_kernel_path(
    problem: Problem, columns: Columns, sizes: Sequence[int], seed: int
) -> Iterator[SVMClassifier]:
    """An RBF classifier on the first so many columns, for each of the `sizes`."""
    design, (mean, scale) = replace(problem, weights=limit_weights(problem.weights)).design(columns)
    rows, signs, costs = sample_rows(problem, SETTINGS.rbf_final_rows, seed)
    z = design.to_numpy()[rows, 1:]
    for size in sizes:
        points = z[:, :size]
        gamma = kernel_gamma(size)
        gram = gaussian_gram(points, points, gamma)
        fits = [fit_svm(gram, y, costs) for y in signs]
        duals, intercept = (np.array(part) for part in zip(*fits, strict=True))
        used = duals.any(axis=0)
        yield SVMClassifier(
            mean[:size], scale[:size], duals[:, used], intercept, points[used], gamma
        )
