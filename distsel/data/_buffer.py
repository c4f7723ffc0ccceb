"""Arrays for compiled loops: memory that is used again, and views that they take alike."""

from __future__ import annotations

from typing import Any

import numpy as np


class Buffer:
    """Gives out matrices of one dtype. Each overwrites the last, since fresh pages are slow."""

    def __init__(self, dtype: Any = np.float64) -> None:
        self._memory = np.empty(0, dtype)

    def take(self, shape: tuple[int, int], order: Any = "C") -> np.ndarray:
        if self._memory.size < (size := shape[0] * shape[1]):
            self._memory = np.empty(size, self._memory.dtype)
        return self._memory[:size].reshape(shape, order=order)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that numba types alike, and so compiles once, whether or not `array` is writable."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
