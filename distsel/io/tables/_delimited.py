"""Cut delimited text into cells, a block of lines at a time."""

from __future__ import annotations

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import IO

import numpy as np

from distsel.io._location import LONGEST_LINE, read_line
from distsel.io.tables._cells import Cells
from distsel.io.tables._numbers import is_number

_BLOCK_CHARACTERS = 2**21
# A shorter file is read sooner than the compiled scan is loaded, which is mostly numba's import.
_SHORT_BYTES = 2**25
_HEAD_LINES, _HEAD_CHARACTERS, _HEAD_LONG_LINES = 100, 2**17, 4
_NEWLINE, _QUOTE, _SPACE = b'\n" '


class DelimitedText:
    """A table in a text file. `head` is its first rows, and `blocks()` the rest."""

    def __init__(self, file: IO[str], separator: str | None, size: float) -> None:
        self._file, self._line = file, 1
        self._is_short = size < _SHORT_BYTES / (8 if "numba" in sys.modules else 1)
        self._quotes_text = self._quotes_na = False
        text = _first_lines(file)
        if "\0" in text:
            raise ValueError(
                "The file is not UTF-8 text, nor in another format that distsel reads. If it is"
                " text, name its encoding with --encoding (encoding=), such as utf-16-le."
            )
        self.separator = {"\\t": "\t", "tab": "\t"}.get(separator or "", separator) or _sniff(text)
        if not re.fullmatch(r"[\t -!#-*,/:-@\[-`{-~]", self.separator):
            raise ValueError(
                f"The separator must be a tab, a space or a punctuation mark, not {separator!r}."
            )
        self._quotes_text = f'"{self.separator}"' in text
        self.head = _cut(self._whole_rows(text), self.separator, 1)

    @property
    def na_is_missing(self) -> bool:
        """R quotes all text, so there a bare NA is no name."""
        return self._quotes_text and not self._quotes_na

    def blocks(self, decimal: str = ".") -> Iterator[Callable[[], Cells]]:
        """Functions that each give the next rows, and may run on any thread."""
        split = _cut if self._is_short else partial(_scan, decimal=decimal)
        while text := self._file.read(_BLOCK_CHARACTERS * (1 if self._is_short else 2)):
            line = self._line
            data = self._whole_rows(text + read_line(self._file))
            yield partial(split, data, self.separator, line)

    def _whole_rows(self, text: str) -> bytes:
        data = _encoded(text)
        if self.na_is_missing and b"N" in data:
            self._quotes_na = b'"NA"' in data
        if self._is_short:
            n_lines, n_quotes = _count(data, _NEWLINE), _count(data, _QUOTE)
        else:
            from distsel.io.tables._scan import count_two

            n_lines, n_quotes = count_two(np.frombuffer(data, np.uint8), _NEWLINE, _QUOTE)
        more = self._rest_of_quoted_cell() if n_quotes % 2 else ""
        rest = _encoded(more) if more else b""
        self._line += n_lines + rest.count(b"\n")
        return data + rest

    def _rest_of_quoted_cell(self) -> str:
        """Read on to the line that closes it, but not far, since a stray quote has no end."""
        lines, room = [], _BLOCK_CHARACTERS
        while room > 0 and (line := read_line(self._file)):
            lines.append(line)
            room = 0 if line.count('"') % 2 else room - len(line)
        return "".join(lines)


def _encoded(lines: str) -> bytes:
    return (lines if lines.endswith("\n") else lines + "\n").encode()


def _count(data: bytes, byte: int) -> int:
    # NumPy counts several times faster than `bytes` does, and lets other threads run.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == byte))


def _first_lines(file: IO[str]) -> str:
    lines: list[str] = []
    lengths: list[int] = []
    while len(lengths) < _HEAD_LINES and (line := read_line(file)):
        lines.append(line)
        if line.strip() and not line.startswith(("#", "!")):
            lengths.append(len(line))
            if sum(lengths) > _HEAD_CHARACTERS:
                longest = max(lengths)
                if sum(length > longest / 20 for length in lengths) >= _HEAD_LONG_LINES:
                    break
    return "".join(lines)


def _sniff(text: str) -> str:
    """The separator that cuts most lines, and sets off the most numbers."""
    lines = [line[:500] for line in text.split("\n") if line.strip() and line[0] != "#"][-20:]

    @cache
    def merit(separator: str) -> tuple[bool, int, int]:
        rows = [next(csv.reader([line], delimiter=separator)) for line in lines]
        lengths = Counter(len(row) for row in rows if len(row) > 1)
        numbers = sum(is_number(cell.strip()) for row in rows if len(row) > 1 for cell in row)
        return 2 * lengths.total() >= len(rows), numbers, max(lengths.values(), default=0)

    best = max("\t;|,", key=merit)
    return best if merit(best)[0] else " " if merit(" ")[0] else "\t"


def _split(data: bytes, separator: str, line: int) -> Cells:
    """The rows of `data`, which begins on this line. It is slow, but takes any use of quotes."""
    text = data.decode()
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, lines = [], [line]
    for row in reader:
        rows.append(row)
        lines.append(line + reader.line_num)
    if rows[-1] and rows[-1][-1].endswith("\n") and text.count('"') % 2:
        raise ValueError(f"Line {lines[-2]} opens a quote that is never closed.")
    return Cells.of(rows, lines[:-1])


def _cut(data: bytes, separator: str, line: int) -> Cells:
    """What `_split` gives, by NumPy where quotes only wrap plain cells."""
    if _is_aligned(data, separator):
        return _split(data, separator, line)
    raw = np.frombuffer(data, np.uint8)
    stops = np.flatnonzero((raw == ord(separator)) | (raw == _NEWLINE))
    if has_quotes := b'"' in data:
        # A separator between two quotes is part of a cell.
        inside = np.searchsorted(stops, np.flatnonzero(raw == _QUOTE))
        if len(inside) % 2 == 0 and (inside[::2] < inside[1::2]).any():
            stops = stops[np.bincount(inside, minlength=len(stops)).cumsum() % 2 == 0]
    starts = np.append(0, stops[:-1] + 1)
    counts = np.diff(np.flatnonzero(raw[stops] == _NEWLINE), prepend=-1)
    if has_quotes:
        quoted = np.flatnonzero(raw[starts] == _QUOTE)
        quoted = quoted[(raw[stops[quoted] - 1] == _QUOTE) & (stops[quoted] > starts[quoted] + 1)]
        if 2 * len(quoted) != len(inside) or len(counts) != _count(data, _NEWLINE):
            return _split(data, separator, line)
        starts[quoted] += 1
        stops[quoted] -= 1
    return Cells.between(data, starts, stops, counts, line + np.arange(len(counts)))


def _scan(data: bytes, separator: str, line: int, decimal: str) -> Cells:
    """What `_split` gives, and the plain numbers too, by a compiled loop."""
    from distsel.io.tables._scan import count_two, scan

    if _is_aligned(data, separator):
        return _split(data, separator, line)
    raw, mark = np.frombuffer(data, np.uint8), -1 if decimal == separator else ord(decimal)
    n_lines, n_separators = count_two(raw, _NEWLINE, ord(separator))
    most = n_lines + n_separators
    bounds, values = np.empty(2 * most, np.int32), np.empty(most)
    rows = np.empty((n_lines, 3), np.intp)
    if (n_rows := scan(raw, ord(separator), mark, bounds, values, rows)) < 0:
        return _split(data, separator, line)
    counts, filled, lines = rows[:n_rows].T
    first, lines = counts.cumsum() - counts, line + lines.cumsum() - lines
    return Cells(data, bounds[: 2 * counts.sum()], first, counts, filled, lines, values)


def _is_aligned(data: bytes, separator: str) -> bool:
    """Whether runs of spaces stand for one separator."""
    if separator != " ":
        return False
    raw = np.frombuffer(data, np.uint8)
    return data.startswith(b" ") or bool(((raw[1:] == _SPACE) & (raw[:-1] <= _SPACE)).any())
