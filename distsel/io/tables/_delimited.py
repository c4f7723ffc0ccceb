"""Find the separator of delimited text, and cut the text into blocks of whole rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import IO

import numpy as np

from distsel.io._location import read_line
from distsel.io.tables._cells import Cells, scratch, split_text
from distsel.io.tables._numbers import is_number

_BLOCK_CHARACTERS, _PIECES = 2**21, 32
_HEAD_LINES, _HEAD_LONG_LINES, _MOST_REMARKS = 100, 4, 10_000
_PLINK_HEADER = re.compile(r"#?[FI]ID\s", re.I)


class DelimitedText:
    """A table in a text file. `head` is its first rows, and `blocks()` the rest."""

    def __init__(self, file: IO[str], separator: str | None) -> None:
        self._file, self._line = file, 1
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
        # R quotes text and no number. Some programs quote every cell, and GEO all about a sample.
        mark = re.escape(self.separator)
        starts = "\n".join(row[:500] for row in text.split("\n"))
        has_bare = re.search(rf'"{mark}(-?[\d.]|NA\b)|\d{mark}"\w', starts)
        self._quotes_mark_text = bool(has_bare) and not text.startswith("!S")
        self.head = self._split(*self._whole_rows(text.encode()))

    def blocks(self) -> Iterator[Callable[[], Cells]]:
        """Functions that each give the next rows, and may run on any thread."""
        # Small pieces are decoded within the processor's cache.
        pieces = iter(lambda: self._file.read(_BLOCK_CHARACTERS // _PIECES).encode(), b"")
        while block := list(islice(pieces, _PIECES)):
            data = b"".join([*block, read_line(self._file).encode()])
            yield partial(self._split, *self._whole_rows(data))

    def _split(self, data: bytes, line: int) -> Cells:
        if self.separator != " " and b" " in data and b' "' in data:
            # Arrow knows a quote only at the very start of a cell.
            quoted_cell = rf'(?m)(^|{re.escape(self.separator)}) *((?:"[^"]*")+)'
            data = re.sub(quoted_cell.encode(), rb"\1\2", data)
        cells = split_text(data, self.separator, line)
        return replace(cells, quotes_mark_text=self._quotes_mark_text)

    def _whole_rows(self, data: bytes) -> tuple[bytes, int]:
        """The text up to where its last row ends, and the line that it begins on."""
        if _count(data, b'"') % 2:
            data += self._rest_of_quoted_cell().encode()
        data += b"" if data.endswith(b"\n") else b"\n"
        line, self._line = self._line, self._line + _count(data, b"\n")
        return data, line

    def _rest_of_quoted_cell(self) -> str:
        """Read on to the line that closes it, but not far, since a stray quote has no end."""
        lines, room = [], _BLOCK_CHARACTERS
        while room > 0 and (line := read_line(self._file)):
            lines.append(line)
            room = 0 if line.count('"') % 2 else room - len(line)
        return "".join(lines)


def _count(data: bytes, byte: bytes) -> int:
    # NumPy counts several times faster than `bytes` does, and lets other threads run.
    found = np.equal(np.frombuffer(data, np.uint8), ord(byte), out=scratch((len(data),), bool))
    return int(np.count_nonzero(found))


def _first_lines(file: IO[str]) -> str:
    """Any remarks, and then a hundred lines, or a few if they are long."""
    lines: list[str] = []
    lengths: list[int] = []
    while len(lengths) < _HEAD_LINES and len(lines) < _MOST_REMARKS and (line := read_line(file)):
        lines.append(line)
        if line.strip() and not line.startswith(("#", "!")):
            lengths.append(len(line))
            n_long = sum(length > max(lengths) / 20 for length in lengths[-_HEAD_LONG_LINES:])
            if sum(lengths) > _BLOCK_CHARACTERS and n_long == _HEAD_LONG_LINES:
                break
    return "".join(lines)


def _sniff(text: str) -> str:
    """The separator that cuts most lines into equally many cells, and sets off the most numbers."""
    every = [line for line in re.sub(r'"[^"\n]*"', "0", text).split("\n") if line.strip()]
    lines = [line for line in every if line[0] not in "#!" or _PLINK_HEADER.match(line)] or every
    # In PLINK's files, tabs and spaces may be mixed.
    if lines and _PLINK_HEADER.match(lines[0]) and len({len(line.split()) for line in lines}) == 1:
        return " "

    def score(separator: str) -> tuple[bool, int, bool, int]:
        """Whether most lines have it, and then what tells the best of those apart."""
        counts = Counter(filter(None, (line.count(separator) for line in lines)))
        usual = max(counts, key=counts.__getitem__, default=0)
        cells = [cell for line in lines[-20:] for cell in line[:500].split(separator)]
        # Tabs are rarely within a cell, unless they pad another separator.
        tabs = separator == "\t" and not any(re.search(r"^$|[,;|]$", c) for c in cells[:2])
        # R's header lacks one cell.
        regular = counts[usual] + min(counts[usual - 1], 1)
        numbers = sum(is_number(cell.strip()) for cell in cells)
        return 2 * counts.total() >= len(lines), regular, tabs, numbers

    scores = {separator: score(separator) for separator in "\t;|,"}
    best = max(scores, key=scores.__getitem__)
    if scores[best][0]:
        return best
    return " " if score(" ")[0] else "\t"
