"""Rows of text cells, held by Arrow, and the numbers that they spell."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

_NO_VALUE = ("", "NA", "N/A", "NaN", "?", "#N/A", "#NA", "<NA>", "NULL", "None", ".", "-")
MISSING = frozenset(spelt for word in _NO_VALUE for spelt in (word, word.lower(), word.upper()))

_PLAIN = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,'’ \xa0\u202f]\d{3})+(\.\d*)?")
_SWAP_MARKS = str.maketrans(",.", ".,")
_TRUTH = {"true": 1.0, "false": 0.0}


def to_number(cell: str, decimal: str) -> float | None:
    """The value of one trimmed cell, NaN if it is missing, or None if it is text."""
    if cell in MISSING:
        return np.nan
    cell = (cell.translate(_SWAP_MARKS) if decimal == "," else cell).replace("−", "-")
    if _GROUPED.fullmatch(cell):
        cell = re.sub(r"[^-+.\d]", "", cell)
    return float(cell) if re.fullmatch(_PLAIN, cell) else _TRUTH.get(cell.lower())


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return cell not in MISSING and any(to_number(cell, mark) is not None for mark in ".,")


def find_decimal_mark(cells: Iterable[tuple[int, str]], separator: str) -> tuple[str, bool]:
    """The mark that these cells (each with its line) use, and whether they prove it."""
    doubtful, plain = None, False
    for line, cell in cells:
        point, comma = to_number(cell, "."), to_number(cell, ",")
        if (point is None) != (comma is None):
            return "," if point is None else ".", True
        if point != comma and cell not in MISSING:
            doubtful = doubtful or (line, cell)
        plain = plain or (point == comma and point is not None)
    if doubtful and ("," in doubtful[1] or (separator == ";" and plain)):
        raise ValueError(
            f"Line {doubtful[0]} has {doubtful[1]!r}, whose mark may set off decimals or thousands."
            " Name the decimal mark with --decimal (decimal=)."
        )
    return ".", False


@dataclass(frozen=True)
class Cells:
    """Rows of any length. Cell j of row i is `text[step * (first[i] + j)]`.

    `counts` are the rows' lengths, and `filled` how many of their cells are not empty. `values`, if
    given, has each cell's number, or infinity where that is yet to be worked out.
    """

    text: Any
    step: int
    first: np.ndarray
    counts: np.ndarray
    filled: np.ndarray
    lines: np.ndarray
    values: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]], lines: Iterable[int]) -> Cells:
        rows = [row or [""] for row in rows]
        counts = np.array([len(row) for row in rows], dtype=np.intp)
        filled = counts - np.array([row.count("") for row in rows], dtype=np.intp)
        text = pa.array(list(chain.from_iterable(rows)), pa.string())
        return cls(text, 1, np.cumsum(counts) - counts, counts, filled, np.fromiter(lines, np.intp))

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: Any) -> Cells:
        parts = ("first", "counts", "filled", "lines")
        return replace(self, **{name: getattr(self, name)[rows] for name in parts})

    def take(self, columns: np.ndarray) -> Any:
        """These columns' cells, row after row."""
        places = self.step * self.first[:, None] + self.step * columns
        return self.text.take(places.ravel())

    def numbers(
        self, columns: np.ndarray, decimal: str, proven: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """These ascending columns' values, with infinity for text, and where that is (flat)."""
        if self.values is None or len(self) == 0:
            values = np.full((len(self), len(columns)), np.inf)
        elif columns[-1] - columns[0] + 1 == len(columns):
            values = sliding_window_view(self.values, len(columns))[self.first + columns[0]]
        else:
            values = self.values[self.first[:, None] + columns]
        if len(unread := np.flatnonzero(values == np.inf)):
            rows, places = np.divmod(unread, len(columns))
            text = self.text.take(self.step * (self.first[rows] + columns[places]))
            values.ravel()[unread] = found = _to_numbers(text, decimal, proven)
            unread = unread[np.isinf(found)]
        return values, unread

    def column(self, column: int) -> list[str]:
        return pc.utf8_trim_whitespace(self.take(np.array([column]))).to_pylist()

    def row(self, row: int) -> list[str]:
        cells = self[row : row + 1].take(np.arange(self.counts[row]))
        return pc.utf8_trim_whitespace(cells).to_pylist()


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
    text = plain = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
    if decimal == ",":
        swap = np.frombuffer(bytes.maketrans(b",.", b".,"), np.uint8)
        valid, offsets, data = text.buffers()
        swapped = pa.py_buffer(swap[np.frombuffer(data, np.uint8)])
        plain = pa.Array.from_buffers(text.type, len(text), [valid, offsets, swapped])
    with suppress(pa.ArrowInvalid):
        return _cast(plain)
    simple = pc.match_substring_regex(plain, f"^{_PLAIN}$").fill_null(True)
    values = np.array(_cast(pc.if_else(simple, plain, None)))
    others = np.flatnonzero(~simple.to_numpy(zero_copy_only=False))
    spellings = text.take(others).dictionary_encode()
    numbers = [
        to_number(cell, decimal) if proven or "," not in cell else None
        for cell in spellings.dictionary.to_pylist()
    ]
    known = np.array([np.inf if number is None else number for number in numbers])
    values[others] = known[spellings.indices.to_numpy()]
    return values


def _cast(text: Any) -> np.ndarray:
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
