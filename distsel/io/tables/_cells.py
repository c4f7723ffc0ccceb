"""Rows of text cells, held by Arrow, and the numbers that they spell.

Arrays go to and from Arrow as buffers, since `pyarrow.array` and `to_numpy` import pandas.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from distsel.io.tables._numbers import MISSING, PLAIN, to_number


@dataclass(frozen=True)
class Cells:
    """Rows of any length. Cell k = first[i] + j, of row i, is `data[bounds[2k] : bounds[2k + 1]]`.

    `counts` are the rows' lengths, and `filled` how many of their cells are not empty. `values`, if
    given, has each cell's number, or infinity where that is yet to be worked out.
    """

    data: bytes
    bounds: np.ndarray
    first: np.ndarray
    counts: np.ndarray
    filled: np.ndarray
    lines: np.ndarray
    values: np.ndarray | None = None

    @classmethod
    def between(
        cls, data: bytes, starts: np.ndarray, stops: np.ndarray, counts: np.ndarray, lines: Any
    ) -> Cells:
        bounds, first = np.empty(2 * len(starts), np.int32), counts.cumsum() - counts
        bounds[::2], bounds[1::2] = starts, stops
        empty = np.searchsorted(np.flatnonzero(starts == stops), np.append(first, len(starts)))
        return cls(data, bounds, first, counts, counts - np.diff(empty), lines)

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]], lines: Iterable[int]) -> Cells:
        rows = [row or [""] for row in rows]
        # Each cell ends in the byte 255, which UTF-8 never uses.
        data = "\udcff".join([*chain.from_iterable(rows), ""]).encode(errors="surrogateescape")
        stops = np.flatnonzero(np.frombuffer(data, np.uint8) == 255)
        counts, lines = np.fromiter(map(len, rows), np.intp), np.fromiter(lines, np.intp)
        return cls.between(data, np.append(0, stops + 1)[:-1], stops, counts, lines)

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: Any) -> Cells:
        parts = ("first", "counts", "filled", "lines")
        return replace(self, **{name: getattr(self, name)[rows] for name in parts})

    def numbers(
        self, columns: np.ndarray, decimal: str, proven: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """These ascending columns' values, with infinity for text, and where that is (flat)."""
        if self.values is None or len(self) == 0:
            found = _to_numbers(self.take((self.first[:, None] + columns).ravel()), decimal, proven)
            return found.reshape(len(self), len(columns)), np.flatnonzero(np.isinf(found))
        if columns[-1] - columns[0] + 1 == len(columns):
            values = sliding_window_view(self.values, len(columns))[self.first + columns[0]]
        else:
            values = self.values[self.first[:, None] + columns]
        if len(unread := np.flatnonzero(values == np.inf)):
            rows, places = np.divmod(unread, len(columns))
            text = self.take(self.first[rows] + columns[places])
            values.ravel()[unread] = found = _to_numbers(text, decimal, proven)
            unread = unread[np.isinf(found)]
        return values, unread

    def column(self, column: int) -> list[str]:
        return pc.utf8_trim_whitespace(self.take(self.first + column)).to_pylist()

    def row(self, row: int) -> list[str]:
        cells = self.take(self.first[row] + np.arange(self.counts[row]))
        return pc.utf8_trim_whitespace(cells).to_pylist()

    def is_empty(self, column: int) -> np.ndarray:
        """Which rows have nothing but spaces in this column."""
        cells = pc.utf8_trim_whitespace(self.take(self.first + column))
        return _from_arrow(pc.binary_length(cells), np.int32) == 0

    def take(self, cells: np.ndarray) -> Any:
        """The cells with these numbers, as an Arrow array."""
        # Arrow's strings have no gaps, so every second one is what lies between two cells.
        buffers = [None, pa.py_buffer(self.bounds), pa.py_buffer(self.data)]
        text = pa.Array.from_buffers(pa.string(), len(self.bounds) - 1, buffers)
        places = pa.py_buffer(np.multiply(cells, 2, dtype=np.int64))
        return text.take(pa.Array.from_buffers(pa.int64(), len(cells), [None, places]))


def _words(*words: str) -> Any:
    return Cells.of([words], [1]).take(np.arange(len(words)))


_MISSING = _words(*MISSING)
_NAN, _INFINITY = _words("nan", "inf")


def _to_numbers(text: Any, decimal: str, proven: bool) -> np.ndarray:
    """The values of an Arrow array of cells, with infinity for those that are no numbers.

    Each attempt is slower and accepts more. Unless the decimal mark is `proven`, a comma is
    not taken to set off thousands.
    """
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            # A failed cast is slow, so a few cells try first.
            _cast(text[:2000])
            return _cast(text)
    text = pc.utf8_trim_whitespace(text)
    absent = pc.is_in(text, _MISSING)
    plain = pc.if_else(absent, _NAN, text)
    if decimal == ",":
        valid, offsets, data = plain.buffers()
        swapped = pa.py_buffer(bytes(data or b"").translate(bytes.maketrans(b",.", b".,")))
        plain = pa.Array.from_buffers(text.type, len(text), [valid, offsets, swapped])
    with suppress(pa.ArrowInvalid):
        return _cast(plain)
    simple = pc.or_(absent, pc.match_substring_regex(plain, f"^{PLAIN.pattern}$"))
    values = _cast(pc.if_else(simple, plain, _INFINITY)).copy()
    others = pc.invert(simple)
    spellings = text.filter(others).dictionary_encode()
    numbers = [
        to_number(cell, decimal) if proven or "," not in cell else None
        for cell in spellings.dictionary.to_pylist()
    ]
    known = np.array([np.inf if number is None else number for number in numbers])
    places = _from_arrow(pc.indices_nonzero(others), np.int64)
    values[places] = known[_from_arrow(spellings.indices, np.int32)]
    return values


def _cast(text: Any) -> np.ndarray:
    return _from_arrow(text.cast(pa.float64()), np.float64)


def _from_arrow(result: Any, dtype: type) -> np.ndarray:
    """The values of an array that Arrow has just computed, and that has no nulls."""
    return np.frombuffer(result.buffers()[1], dtype, len(result))
