"""Cut delimited text into cells, a block of lines at a time."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa

from distsel.io._cells import Cells, is_number
from distsel.io._location import LONGEST_LINE, read_line

_BLOCK_CHARACTERS = 2**20
_HEAD_LINES, _HEAD_CHARACTERS, _HEAD_LONG_LINES = 100, 2**17, 4
_NEWLINE, _QUOTE = b'\n"'


class DelimitedText:
    """A table in a text file. `head` is its first rows, and `blocks()` the rest."""

    def __init__(self, file: IO[str], separator: str | None) -> None:
        self._file, self._line = file, 1
        self._quotes_text = self._quotes_na = False
        text = self._whole_rows(_first_lines(file))
        if "\0" in text:
            raise ValueError(
                "The file is not UTF-8 text, nor in another format that distsel reads. If it is"
                " text, name its encoding with --encoding (encoding=), such as utf-16-le."
            )
        self.separator = {"\\t": "\t", "tab": "\t"}.get(separator or "", separator) or _sniff(text)
        if len(self.separator.encode()) != 1:
            raise ValueError(f"The separator must be one ASCII character, not {separator!r}.")
        self._quotes_text = f'"{self.separator}"' in text
        self.head = self._splitter(text)()

    @property
    def na_is_missing(self) -> bool:
        """R quotes all text, so there a bare NA is no name."""
        return self._quotes_text and not self._quotes_na

    def blocks(self) -> Iterator[Callable[[], Cells]]:
        """Functions that each give the next rows, and may run on any thread."""
        while text := self._file.read(_BLOCK_CHARACTERS):
            yield self._splitter(self._whole_rows(text + read_line(self._file)))

    def _whole_rows(self, text: str) -> str:
        """Read on to the end of a quoted cell that spans lines. A stray quote has no end."""
        more: list[str] = []
        room, unclosed = _BLOCK_CHARACTERS, '"' in text and _count(text, _QUOTE) % 2
        while unclosed and room > 0 and (line := read_line(self._file)):
            more.append(line)
            room, unclosed = room - len(line), line.count('"') % 2 == 0
        text += "".join(more)
        return text if text.endswith("\n") else text + "\n"

    def _splitter(self, text: str) -> Callable[[], Cells]:
        line = self._line
        self._line += _count(text, _NEWLINE)
        self._quotes_na = self._quotes_na or (self._quotes_text and '"NA"' in text)
        return partial(_split, text, self.separator, line)


def _count(text: str, character: int) -> int:
    """Several times faster than `str.count`."""
    return int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == character))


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


def _split(text: str, separator: str, line: int) -> Cells:
    aligned = separator == " " and ("  " in text or "\n " in text or text[0] == " ")
    cells = None if aligned else _split_at_every_separator(text.encode(), ord(separator), line)
    if cells is not None:
        return cells
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, lines = [], [line]
    for row in reader:
        rows.append(row)
        lines.append(line + reader.line_num)
    if rows[-1] and rows[-1][-1].endswith("\n") and text.count('"') % 2:
        raise ValueError(f"Line {lines[-2]} opens a quote that is never closed.")
    return Cells.of(rows, lines[:-1])


def _split_at_every_separator(data: bytes, separator: int, line: int) -> Cells | None:
    """The cells, without a copy. None if any quote does more than wrap a plain cell."""
    raw = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero((raw == separator) | (raw == _NEWLINE))
    last = np.flatnonzero(raw[ends] == _NEWLINE)
    # Arrow's strings have no gaps, so every second one is a separator.
    bounds = np.zeros(2 * len(ends) + 1, np.int32)
    bounds[1::2], bounds[2::2] = ends, ends + 1
    starts, stops = bounds[:-1:2], bounds[1::2]
    if b'"' in data:
        quoted = np.flatnonzero(raw[starts] == _QUOTE)
        starts[quoted] += 1
        stops[quoted] -= 1
        closed = (raw[stops[quoted]] == _QUOTE) & (stops[quoted] >= starts[quoted])
        if not closed.all() or np.count_nonzero(raw == _QUOTE) != 2 * len(quoted):
            return None
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    text = pa.Array.from_buffers(pa.string(), len(bounds) - 1, buffers)
    counts = np.diff(last, prepend=-1)
    first = last + 1 - counts
    filled = np.add.reduceat(stops > starts, first, dtype=np.int32)
    return Cells(text, 2, first, counts, filled, line + np.arange(len(first)))
