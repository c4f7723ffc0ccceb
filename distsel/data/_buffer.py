"""Memory that is used again and again, since fresh pages cost as much as filling them does."""

from __future__ import annotations

from typing import Any

import numpy as np


class Buffer:
    """Gives out matrices of one dtype. Each overwrites the one before."""

    def __init__(self, dtype: Any = np.float64) -> None:
        self._memory = np.empty(0, dtype)

    def take(self, shape: tuple[int, int], order: Any = "C") -> np.ndarray:
        if self._memory.size < (size := shape[0] * shape[1]):
            self._memory = np.empty(size, self._memory.dtype)
        return self._memory[:size].reshape(shape, order=order)
