"""What a pass adds up for every column of a matrix that is stored by rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from distsel.data._blocks import Block, ColumnStatistics, moments_from_sums
from distsel.data._sparse_source import with_cells


class RowSums:
    """Sums over some blocks of rows. Those over other blocks are merged with `+=`.

    Each column gets its product with each vector, and its moments under each set of weights.
    """

    def __init__(self, width: int, vectors: np.ndarray, weights: np.ndarray) -> None:
        from distsel.data._sparse_products import padded_width

        self._n_vectors = len(vectors)
        n_factors, n_weights = padded_width(len(vectors) + len(weights)), padded_width(len(weights))
        self._cells, self._squares = np.zeros((width, n_factors)), np.zeros((width, n_weights))
        self._absent: Any = 0

    def add(self, values: Any, missing: Any, vectors: np.ndarray, weights: np.ndarray) -> None:
        """Add a CSR block. The `vectors` and `weights` are the parts for its rows."""
        from distsel.data._sparse_products import add_products, as_factors

        factors = as_factors(np.concatenate([vectors, weights]))
        if (absent := _missing_cells(values.data, missing)) is not None:
            self._absent = self._absent + np.zeros_like(self._cells)
            add_products(with_cells(values, absent.astype(values.dtype)), factors, self._absent)
            values = with_cells(values, np.where(absent, 0, values.data).astype(values.dtype))
        add_products(values, factors, self._cells)
        if len(weights):
            add_products(values, as_factors(weights), self._squares, squared=True)

    def __iadd__(self, other: RowSums) -> Self:
        # What has come from another process may be read-only.
        self._cells, self._squares = self._cells + other._cells, self._squares + other._squares
        self._absent = self._absent + other._absent
        return self

    def statistics(
        self, weights: Sequence[np.ndarray], read: Callable[[np.ndarray], Block]
    ) -> list[ColumnStatistics]:
        """For each set of weights. `read` gives the columns whose sums leave a doubt."""
        found = []
        for place, each in enumerate(weights):
            total, absent = (sums[:, self._n_vectors + place] for sums in self._with_absent())
            mass = each.sum()
            squares = self._squares[:, place]
            mean, centred_squares, present, doubtful = moments_from_sums(
                total, squares, absent, mass
            )
            centred_squares[doubtful] = 0
            std = np.sqrt(centred_squares / mass)
            if len(doubtful):
                exact, _ = read(doubtful).summarize(each)
                mean[doubtful], std[doubtful] = exact.mean, exact.std
            found.append(ColumnStatistics(mean, std, bool(absent.any()), present))
        return found

    def product(self, which: slice, vectors: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """What `Block.product` gives for these of the vectors."""
        cells, absent = (sums[:, which].T for sums in self._with_absent())
        return cells - mean * (vectors.sum(axis=1, dtype=np.float64)[:, None] - absent)

    def _with_absent(self) -> tuple[np.ndarray, np.ndarray]:
        return self._cells, np.broadcast_to(self._absent, self._cells.shape)


def _missing_cells(data: np.ndarray, code: Any) -> np.ndarray | None:
    # One NaN makes the greatest value NaN.
    if code is None and not (data.dtype.kind == "f" and np.isnan(data.max(initial=0))):
        return None
    absent = (data != data) | (data == code) if code is not None else np.isnan(data)
    return absent if absent.any() else None
