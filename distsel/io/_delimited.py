"""Cut delimited text into cells, a block of lines at a time."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from distsel.io._cells import Cells, is_number
from distsel.io._location import LONGEST_LINE, read_line

_BLOCK_CHARACTERS = 2**21
# A shorter file is read sooner than the compiled scan is loaded.
_SHORT_CHARACTERS = 2**23
_HEAD_LINES, _HEAD_CHARACTERS, _HEAD_LONG_LINES = 100, 2**17, 4
_NEWLINE, _QUOTE = b'\n"'


class DelimitedText:
    """A table in a text file. `head` is its first rows, and `blocks()` the rest."""

    def __init__(self, file: IO[str], separator: str | None) -> None:
        self._file, self._line = file, 1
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
        self.head = _split(self._whole_rows(text), self.separator, 1)

    @property
    def na_is_missing(self) -> bool:
        """R quotes all text, so there a bare NA is no name."""
        return self._quotes_text and not self._quotes_na

    def blocks(self, decimal: str = ".") -> Iterator[Callable[[], Cells]]:
        """Functions that each give the next rows, and may run on any thread."""
        split: Any = None
        size = _SHORT_CHARACTERS
        while text := self._file.read(size):
            split = split or (_split if len(text) < size else partial(_scan, decimal=decimal))
            line, size = self._line, _BLOCK_CHARACTERS
            data = self._whole_rows(text + read_line(self._file))
            yield partial(split, data, self.separator, line)

    def _whole_rows(self, text: str) -> bytes:
        # NumPy searches several times faster than str does, and lets other threads run.
        data = _encoded(text)
        raw = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(raw == _QUOTE) if b'"' in data else np.empty(0, np.intp)
        pairs = quotes[:-1][np.diff(quotes) == 3]
        self._quotes_na |= bool(((raw[pairs + 1] == ord("N")) & (raw[pairs + 2] == ord("A"))).any())
        if len(quotes) % 2 and (rest := self._rest_of_quoted_cell()):
            data += _encoded(rest)
        self._line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == _NEWLINE))
        return data

    def _rest_of_quoted_cell(self) -> str:
        """Read on to the line that closes it, but not far, since a stray quote has no end."""
        lines, room = [], _BLOCK_CHARACTERS
        while room > 0 and (line := read_line(self._file)):
            lines.append(line)
            room = 0 if line.count('"') % 2 else room - len(line)
        return "".join(lines)


def _encoded(lines: str) -> bytes:
    return (lines if lines.endswith("\n") else lines + "\n").encode()


def _first_lines(file: IO[str]) -> str:
    lines: list[str] = []
    lengths: list[int] = []
    while len(lengths) < _HEAD_LINES and (line := read_line(file)):
        lines.append(line)
        if line.strip() and not line.startswith(("#", "!")):
            lengths.append(len(line))
            long = sum(length > max(lengths) / 20 for length in lengths)
            if sum(lengths) > _HEAD_CHARACTERS and long >= _HEAD_LONG_LINES:
                break
    return "".join(lines)


def _sniff(text: str) -> str:
    """The separator that cuts most lines, and sets off the most numbers."""
    lines = [line[:500] for line in text.split("\n") if line.strip() and line[0] != "#"][-20:]

    def merit(separator: str) -> tuple[bool, int, int]:
        rows = [next(csv.reader([line], delimiter=separator)) for line in lines]
        lengths = Counter(len(row) for row in rows if len(row) > 1)
        numbers = sum(is_number(cell.strip()) for row in rows if len(row) > 1 for cell in row)
        return 2 * lengths.total() >= len(rows), numbers, max(lengths.values(), default=0)

    best = max("\t;|,", key=merit)
    return best if merit(best)[0] else " " if merit(" ")[0] else "\t"


def _split(data: bytes, separator: str, line: int) -> Cells:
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


def _scan(data: bytes, separator: str, line: int, decimal: str) -> Cells:
    """What `_split` gives, and the plain numbers too, ten times as fast once it is loaded."""
    from distsel.io._scan import scan

    if separator == " " and (b"  " in data or b"\n " in data or data.startswith(b" ")):
        return _split(data, separator, line)
    raw = np.frombuffer(data, np.uint8)
    n_lines = np.count_nonzero(raw == _NEWLINE)
    most = n_lines + np.count_nonzero(raw == ord(separator))
    bounds, values = np.empty(2 * most, np.int32), np.empty(most)
    rows = np.empty((n_lines, 3), np.intp)
    mark = -1 if decimal == separator else ord(decimal)
    if (n_rows := scan(raw, ord(separator), mark, bounds, values, rows)) < 0:
        return _split(data, separator, line)
    counts, filled, lines = rows[:n_rows].T
    # Arrow's strings have no gaps, so every second one is what lies between two cells.
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    text = pa.Array.from_buffers(pa.string(), 2 * counts.sum() - 1, buffers)
    first, lines = counts.cumsum() - counts, line + lines.cumsum() - lines
    return Cells(text, 2, first, counts, filled, lines, values)
