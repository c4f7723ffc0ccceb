"""Single columns, as they travel from the workers to the driver."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy


@dataclass(frozen=True)
class SparseColumn:
    """The stored cells of a long column. NumPy takes it for the whole column."""

    length: int
    rows: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return self.length

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        dense = np.zeros(self.length, dtype or self.values.dtype)
        dense[self.rows] = self.values
        return dense

    def copy(self) -> SparseColumn:
        return SparseColumn(self.length, self.rows.copy(), self.values.copy())

    @staticmethod
    def stack(columns: Sequence[Column]) -> Any:
        """A CSR array with a row for each column, whether that is sparse or not."""
        length = len(columns[0])
        parts = [
            c if isinstance(c, SparseColumn) else SparseColumn(length, np.arange(length), c)
            for c in columns
        ]
        values = np.concatenate([part.values for part in parts])
        rows = np.concatenate([part.rows for part in parts])
        starts = np.cumsum([0, *(len(part.rows) for part in parts)])
        index_type = scipy.sparse.get_index_dtype(maxval=max(length, len(rows)))
        arrays = values, rows.astype(index_type, copy=False), starts.astype(index_type)
        return scipy.sparse.csr_array(arrays, (len(parts), length))


Column: TypeAlias = np.ndarray | SparseColumn
