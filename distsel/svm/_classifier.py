"""The SVM that classifies with the chosen columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from distsel._kernels import fit_svm, project_block
from distsel.data import Block, Column
from distsel.svm._linear import EXACT, Problem, train
from distsel.svm._rbf import gaussian_gram, sample_rows

RBF_ROWS = 6000
"""The most rows that the final RBF classifier is trained on. Beyond this it draws a sample."""

_RBF_GAMMA = 4.0
_GRAM_CELLS = 2**20


@dataclass(frozen=True)
class SVMClassifier:
    """Scores are `features @ weights.T + intercept`, with a row of `weights` per class.

    The features are the columns' z-scores or, if there are `support_vectors`, the Gaussian kernel
    between those z-scores and each of them.
    """

    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray
    support_vectors: np.ndarray | None = None
    gamma: float | None = None

    def scores(self, block: Block) -> np.ndarray:
        scale = np.where(self.scale > 0, self.scale, np.inf)
        if self.support_vectors is None or self.gamma is None:
            return project_block(block, self.mean, (self.weights / scale).T) + self.intercept
        z = (block.to_float() - self.mean) / scale
        z[np.isnan(z)] = 0
        batches = np.array_split(z, len(z) * len(self.support_vectors) // _GRAM_CELLS + 1)
        grams = (gaussian_gram(batch, self.support_vectors, self.gamma) for batch in batches)
        return np.concatenate([gram @ self.weights.T for gram in grams]) + self.intercept

    def reordered(self, order: np.ndarray) -> SVMClassifier:
        """The same classifier, for the columns in this order."""
        mean, scale = self.mean[order], self.scale[order]
        if self.support_vectors is None:
            return SVMClassifier(mean, scale, self.weights[:, order], self.intercept)
        vectors = self.support_vectors[:, order]
        return SVMClassifier(mean, scale, self.weights, self.intercept, vectors, self.gamma)


def class_codes(scores: np.ndarray) -> np.ndarray:
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)


def fit_classifiers(
    problem: Problem,
    columns: list[Column],
    sizes: Sequence[int],
    kernel: str,
    seed: int,
    tolerance: float = EXACT,
) -> Iterator[SVMClassifier]:
    """A classifier on the first so many columns, for each of the ascending `sizes`."""
    if kernel == "rbf":
        z, (mean, scale) = problem.z_scores(columns)
        rows, costs = sample_rows(problem, RBF_ROWS, seed)
        z = z[:, rows].T
        for size in sizes:
            points, gamma = z[:, :size], _RBF_GAMMA / max(size, 4)
            gram = gaussian_gram(points, points, gamma)
            fits = [fit_svm(gram, signs[rows], costs) for signs in problem.signs]
            duals, intercept = (np.array(part) for part in zip(*fits, strict=True))
            used = duals.any(axis=0)
            yield SVMClassifier(
                mean[:size], scale[:size], duals[:, used], intercept, points[used], gamma
            )
        return
    design, (mean, scale) = problem.design(columns)
    gram, weights = design.gram(), np.zeros((len(problem.signs), len(design)))
    for size in sizes:
        part = slice(size + 1)
        solution = train(
            problem, design.take(part), weights[:, part], tolerance, gram=gram[part, part]
        )
        weights[:, part] = fitted = solution.weights
        yield SVMClassifier(mean[:size], scale[:size], fitted[:, 1:], fitted[:, 0])
