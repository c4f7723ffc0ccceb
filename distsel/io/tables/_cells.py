"""Rows of text cells, held by Arrow, and the numbers that they spell.

Arrays go to and from Arrow as buffers, since `pyarrow.array` and `to_numpy` import pandas, which
takes longer than reading most tables.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from distsel.io.tables._numbers import MISSING, PLAIN, Notation, StoredNumber, StoredText

# ASCII's record and unit separators, which no table holds.
_ROW_END, _UNUSED = "\x1e", "\x1f"
_NEWLINE = ord("\n")
# So many neighbouring cells are much faster to copy together than one by one.
_LONG_RUN = 200


@dataclass(frozen=True)
class Cells:
    """Rows of any length. Cell j of row i is `text[first[i] + j]`.

    Attributes
    ----------
    text : an Arrow array, in which a bare NA is null.
    counts, filled, lines : each row's length, its cells that are not empty, and its line.
    separator : what a line break within a quoted cell of `text` stands for.
    values : for each cell that was stored as a number, that number, and for the others infinity.
    quotes_mark_text : whether the file quotes text and only text, so that "NA" is a word.
    """

    text: Any
    first: np.ndarray
    counts: np.ndarray
    filled: np.ndarray
    lines: np.ndarray
    separator: str = ""
    values: np.ndarray | None = None
    quotes_mark_text: bool = False

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: Any) -> Cells:
        parts = ("first", "counts", "filled", "lines")
        return replace(self, **{name: getattr(self, name)[rows] for name in parts})

    def row(self, row: int) -> list[str]:
        return self._strings(self.first[row] + np.arange(self.counts[row]))

    def column(self, column: int) -> list[str]:
        """A row that ends before this column gives the mark of its end, which is white space."""
        return self._strings(self.first + np.minimum(column, self.counts))

    def is_empty(self, column: int) -> np.ndarray:
        """Which rows have nothing but spaces in this column."""
        cells = pc.utf8_trim_whitespace(self._take(self.first + np.minimum(column, self.counts)))
        return np.isin(np.arange(len(self)), _where(pc.equal(cells, _EMPTY_CELL)))

    def numbers(self, columns: np.ndarray, notation: Notation) -> np.ndarray:
        """These columns' values, with infinity for text."""
        shape = (len(self), len(columns))
        is_run = len(columns) > _LONG_RUN and columns[-1] - columns[0] < len(columns)
        if is_run and len(self) and self.values is None:
            runs = [self.text.slice(start, len(columns)) for start in self.first + columns[0]]
            return _to_numbers(self._restored(pa.concat_arrays(runs)), notation).reshape(shape)
        places = np.add.outer(self.first, columns, out=scratch(shape, np.int64))
        if self.values is None:
            return _to_numbers(self._take(places.ravel()), notation).reshape(shape)
        values = self.values[places]
        unread = np.isinf(values)
        values[unread] = _to_numbers(self._take(places[unread]), notation)
        return values

    def _strings(self, places: np.ndarray) -> list[str]:
        quoted = StoredText("NA") if self.quotes_mark_text else "NA"
        cells = self._take(places).to_pylist()
        cells = ["NA" if c is None else quoted if c == "NA" else c.strip() for c in cells]
        if self.values is not None:
            for place in np.flatnonzero(np.isfinite(self.values[places])):
                cells[place] = StoredNumber(cells[place])
        return cells

    def _take(self, places: np.ndarray) -> Any:
        buffer = pa.py_buffer(np.ascontiguousarray(places, np.int64))
        indices = pa.Array.from_buffers(pa.int64(), len(places), [None, buffer])
        return self._restored(self.text.take(indices))

    def _restored(self, text: Any) -> Any:
        if self.separator and _NEWLINE in np.frombuffer(text.buffers()[2] or b"", np.uint8):
            for now, was in (f"\n{_ROW_END}\n", _UNUSED), ("\n", self.separator), (_UNUSED, "\n"):
                text = pc.replace_substring(text, now, was)
        return text


def split_text(data: bytes, separator: str, line: int) -> Cells:
    """The cells of whole rows of text, which begins on this line. " " stands for any white space.

    Arrow's reader has a cost for each column, and wants rows of one length. So every separator
    becomes a line break, and it reads one long column, in which a mark follows each row.
    """
    offsets = pa.py_buffer(np.array([0, len(data)], np.int32))
    whole = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])
    raw = np.frombuffer(pc.replace_substring(whole, "\n", f"\n{_ROW_END}\n").buffers()[2], np.uint8)
    for byte in b" \t" if separator == " " else separator.encode():
        # This is `bytes.replace`, several times faster, and it lets other threads run.
        change = np.equal(raw, byte, out=scratch(raw.shape, bool)).view(np.uint8)
        change *= byte ^ _NEWLINE
        raw ^= change
    text = _read_lines(raw, skip_empty=separator == " ", may_have_na=b"N" in data)
    ends = _where(pc.equal(text, _ROW_END_CELL))
    lines = line + np.arange(len(ends) + 1)
    if (len(raw) - len(data)) // 2 > len(ends):
        # Some line breaks are within quotes.
        breaks = _to_numpy(pc.count_substring(text, _ROW_END), np.int32)
        lines[1:] = line + np.cumsum(breaks)[ends]
    if len(ends) == 0 or ends[-1] < len(text) - 1:
        raise ValueError(f"Line {lines[-1]} opens a quote that is never closed.")
    return replace(_rows(text, ends, lines[:-1]), separator=separator if b'"' in data else "")


def typed_cells(rows: Sequence[Sequence[Any]], line: int) -> Cells:
    """The cells of a sheet, whose numbers need no parsing."""
    cells = [cell for row in rows for cell in (*row, _ROW_END)]
    values = np.array([cell if type(cell) in (int, float) else np.inf for cell in cells], float)
    text = pa.array([repr(c).removesuffix(".0") if type(c) is float else str(c) for c in cells])
    ends = np.cumsum([len(row) + 1 for row in rows]) - 1
    return replace(_rows(text, ends, line + np.arange(len(rows))), values=values)


def scratch(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array from Arrow's pool. NumPy would ask the system for fresh pages for each block."""
    return np.ndarray(shape, dtype, pa.allocate_buffer(prod(shape) * np.dtype(dtype).itemsize))


def _rows(text: Any, ends: np.ndarray, lines: np.ndarray) -> Cells:
    first = np.append(0, ends[:-1] + 1)
    offsets = np.frombuffer(text.buffers()[1], np.int32, len(text) + 1)
    is_empty = offsets[1:] == offsets[:-1]
    is_empty[_where(text.is_null()) if text.null_count else []] = False
    empty = np.diff(np.searchsorted(np.flatnonzero(is_empty), ends), prepend=0)
    return Cells(text, first, ends - first, ends - first - empty, lines)


def _read_lines(data: Any, skip_empty: bool = False, may_have_na: bool = False) -> Any:
    reading = csv.ReadOptions(column_names=["cell"], use_threads=False, block_size=len(data) + 1)
    parsing = csv.ParseOptions(delimiter=_UNUSED, newlines_in_values=True)
    parsing.ignore_empty_lines = skip_empty
    types = csv.ConvertOptions(column_types={"cell": pa.string()}, check_utf8=False)
    types.null_values, types.strings_can_be_null = ["NA"], may_have_na
    types.quoted_strings_can_be_null = False
    try:
        table = csv.read_csv(pa.py_buffer(data), reading, parsing, types)
    except pa.ArrowInvalid as error:
        raise ValueError("The file is no table: it holds control characters.") from error
    return table[0].chunk(0) if table[0].num_chunks == 1 else table[0].combine_chunks()


def _words(*words: str) -> Any:
    return _read_lines("".join(f'"{word}"\n' for word in words).encode())


_ROW_END_CELL, _EMPTY_CELL, _NAN, _INFINITY = _words(_ROW_END, "", "nan", "inf")
_MISSING = _words(*MISSING)


def _to_numbers(text: Any, notation: Notation) -> np.ndarray:
    """The values of an Arrow array of cells, with infinity for those that are no numbers.

    Each attempt is slower and accepts more.
    """
    if notation.decimal == ".":
        with suppress(pa.ArrowInvalid):
            # A failed cast is slow, so a few cells try first.
            _cast(text[:2000])
            return _cast(text)
    text = pc.utf8_trim_whitespace(pc.coalesce(text, _EMPTY_CELL))
    absent = pc.is_in(text, _MISSING)
    plain = pc.if_else(absent, _NAN, text)
    if notation.decimal == ",":
        valid, offsets, data = plain.buffers()
        swapped = pa.py_buffer(bytes(data or b"").translate(bytes.maketrans(b",.", b".,")))
        plain = pa.Array.from_buffers(text.type, len(text), [valid, offsets, swapped])
    with suppress(pa.ArrowInvalid):
        return _cast(plain)
    simple = pc.or_(absent, pc.match_substring_regex(plain, f"^{PLAIN.pattern}$"))
    values = _cast(pc.if_else(simple, plain, _INFINITY))
    others = pc.invert(simple)
    spellings = text.filter(others).dictionary_encode()
    numbers = map(notation.to_number, spellings.dictionary.to_pylist())
    known = np.array([np.inf if number is None else number for number in numbers])
    values[_where(others)] = known[_to_numpy(spellings.indices, np.int32)]
    return values


def _cast(text: Any) -> np.ndarray:
    values = text.cast(pa.float64())
    values = pc.coalesce(values, _NAN.cast(pa.float64())) if values.null_count else values
    return _to_numpy(values, np.float64)


def _where(mask: Any) -> np.ndarray:
    """Arrow's own `indices_nonzero` takes ten times as long."""
    bits = (pc.and_kleene(mask, mask.is_valid()) if mask.null_count else mask).buffers()[1] or b""
    flags = np.unpackbits(np.frombuffer(bits, np.uint8), count=len(mask), bitorder="little")
    return np.flatnonzero(flags.view(bool))


def _to_numpy(result: Any, dtype: type) -> np.ndarray:
    """The values of an array that Arrow has just computed."""
    return np.frombuffer(result.buffers()[1] or b"", dtype, len(result))
