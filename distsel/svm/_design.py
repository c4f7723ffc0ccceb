"""The matrix A that the driver's SVMs work on: a row for the bias, and one for each column.

The bias's row is t, the samples' scale. A column's row is t times its z-scores.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from distsel.data import Column, SparseColumn

# Above this share of stored cells, BLAS finds the Gram matrix sooner.
_SPARSE_SHARE = 0.07
_TILE_CELLS = 2**16


@dataclass(frozen=True)
class Design:
    """A, held as it is."""

    rows: Any

    def __len__(self) -> int:
        return self.rows.shape[0]

    def take(self, rows: Any) -> Design:
        """Some rows, of which the bias is the first."""
        return Design(self.rows[rows])

    def widened(self) -> Design:
        return Design(self.rows.astype(np.float64))

    def combine(self, weights: np.ndarray) -> np.ndarray:
        """weights · A, with a value for each sample."""
        return weights @ self.rows

    def correlate(self, pull: np.ndarray) -> np.ndarray:
        """pull · Aᵀ, with a value for each row."""
        return pull.astype(self.rows.dtype, copy=False) @ self.rows.T

    def gram(self, samples: np.ndarray | None = None) -> np.ndarray:
        """A Aᵀ in float64, over all samples or those of a mask."""
        rows = self.rows if samples is None else self.rows.compress(samples, axis=1)
        return (rows @ rows.T).astype(np.float64, copy=False)

    def dense(self) -> np.ndarray:
        return self.rows


@dataclass(frozen=True)
class SparseDesign(Design):
    """A = rows + offsets ⊗ t, in float64. A column's offset is the z-score of its zeros."""

    offsets: np.ndarray
    targets: np.ndarray

    def take(self, rows: Any) -> Design:
        return SparseDesign(self.rows[rows], self.offsets[rows], self.targets)

    def widened(self) -> Design:
        return self

    def combine(self, weights: np.ndarray) -> np.ndarray:
        combined = (weights @ self.offsets)[:, None] * self.targets
        combined += (self._transposed @ weights.T).T
        return combined

    def correlate(self, pull: np.ndarray) -> np.ndarray:
        products = (pull @ self.targets)[:, None] * self.offsets
        products += (self.rows @ pull.T).T
        return products

    def gram(self, samples: np.ndarray | None = None) -> np.ndarray:
        from distsel.svm._compiled import add_outer_products

        cells, stored = self._by_sample
        targets = self.targets if samples is None else self.targets * samples
        stored = stored if samples is None else stored.compress(samples[stored])
        lower = np.zeros((len(self), len(self)))
        add_outer_products(cells.data, cells.indices, cells.indptr, stored, lower)
        cross = np.outer(self.rows @ targets + targets @ targets / 2 * self.offsets, self.offsets)
        return lower + np.tril(lower, -1).T + (cross + cross.T)

    def dense(self) -> np.ndarray:
        return self.rows.toarray() + np.outer(self.offsets, self.targets)

    @cached_property
    def _transposed(self) -> Any:
        return self.rows.T

    @cached_property
    def _by_sample(self) -> tuple[Any, np.ndarray]:
        """The rows as CSC, and the samples that have a stored cell."""
        cells = self.rows.tocsc()
        return cells, np.flatnonzero(cells.indptr[1:] > cells.indptr[:-1])


def make_design(
    columns: Sequence[Column],
    samples: np.ndarray | None,
    weights: np.ndarray,
    targets: np.ndarray,
    limits: np.ndarray,
    dtype: type,
) -> tuple[Design, np.ndarray]:
    """The design on these `samples` of the columns, and the columns' means and deviations.

    Each column's z-scores are held within its limit.
    """
    from distsel.svm._compiled import standardize

    moments = np.empty((len(columns), 2))
    if _are_sparse(columns):
        return _sparse_design(columns, samples, weights, targets, limits, moments), moments.T
    rows: np.ndarray = np.empty((1 + len(columns), len(targets)), dtype)
    rows[0] = targets
    step = max(_TILE_CELLS // len(targets), 1)
    for start in range(0, len(columns), step):
        part = slice(start, start + step)
        values = np.array(
            columns[part]
            if samples is None
            else [np.asarray(c).take(samples) for c in columns[part]]
        )
        standardize(values, weights, targets, limits[part], rows[1:][part], moments[part])
    return Design(rows), moments.T


def _are_sparse(columns: Sequence[Column]) -> bool:
    if SparseColumn not in set(map(type, columns)):
        return False
    stored = sum(len(c.values if isinstance(c, SparseColumn) else c) for c in columns)
    return stored <= _SPARSE_SHARE * len(columns) * len(columns[0])


def _sparse_design(
    columns: Sequence[Column],
    samples: np.ndarray | None,
    weights: np.ndarray,
    targets: np.ndarray,
    limits: np.ndarray,
    moments: np.ndarray,
) -> Design:
    from distsel.svm._compiled import standardize

    n_samples, ones = len(targets), np.ones(len(targets))
    cells = SparseColumn.stack(columns)
    cells = cells if samples is None else cells[:, samples]
    data, offsets = np.empty(cells.nnz), np.ones(1 + len(columns))
    mass, zero, cell_weights = weights.sum(), np.zeros(1, cells.dtype), weights.take(cells.indices)
    for j, (start, stop) in enumerate(pairwise(cells.indptr.tolist())):
        values, shares = cells.data[start:stop], cell_weights[start:stop]
        if has_zeros := stop - start < n_samples:
            # One cell stands for all of the zeros.
            values = np.concatenate([values, zero])
            shares = np.concatenate([shares, [mass - shares.sum()]])
        z = np.empty((1, len(values)))
        standardize(values[None], shares, ones, limits[j:], z, moments[j:])
        offsets[1 + j] = offset = z[0, -1] if has_zeros else 0
        np.subtract(z[0, : stop - start], offset, out=data[start:stop])
    data *= targets.take(cells.indices)
    arrays = data, cells.indices, np.insert(cells.indptr, 0, 0)
    return SparseDesign(sparse.csr_array(arrays, (len(offsets), n_samples)), offsets, targets)
