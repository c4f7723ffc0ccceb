"""Find the smallest dtype that holds some values exactly."""

from __future__ import annotations

import numpy as np

_INTEGERS = tuple(map(np.dtype, ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")))
# float32 holds every whole number up to this.
_EXACT_IN_FLOAT32 = 2**24


class ValueRange:
    """What the values that were added need of a dtype.

    Attributes
    ----------
    whole : whether all are whole numbers.
    low, high : their bounds, which are updated only while all are whole.
    fits_float32 : whether float32 holds each of them exactly.
    """

    def __init__(self) -> None:
        self.low: float = 0
        self.high: float = 0
        self.whole = self.fits_float32 = True

    def add(self, values: np.ndarray) -> ValueRange:
        if values.size:
            with np.errstate(over="ignore", invalid="ignore"):
                # A few values rule out most dtypes, which spares the checks on all the rest.
                self._check(values.flat[:64])
                self._check(values)
        return self

    def _check(self, values: np.ndarray) -> None:
        if self.whole and values.dtype.kind == "f":
            self.whole = bool((np.rint(values) == values).all())
        if self.whole:
            self.low = min(self.low, values.min().item())
            self.high = max(self.high, values.max().item())
        are_small = self.whole and max(-self.low, self.high) <= _EXACT_IN_FLOAT32
        if self.fits_float32 and not are_small and not np.can_cast(values.dtype, np.float32):
            is_rounded = (values.astype(np.float32) != values) & ~np.isnan(values)
            self.fits_float32 = not is_rounded.any()

    def merge(self, other: ValueRange) -> None:
        self.low = min(self.low, other.low)
        self.high = max(self.high, other.high)
        self.whole &= other.whole
        self.fits_float32 &= other.fits_float32

    @property
    def dtype(self) -> np.dtype:
        floating = np.dtype(np.float32 if self.fits_float32 else np.float64)
        for dtype in _INTEGERS if self.whole else ():
            if np.iinfo(dtype).min <= self.low and self.high <= np.iinfo(dtype).max:
                return dtype if dtype.itemsize <= floating.itemsize else floating
        return floating
