"""The one reader of tables in text files and workbooks: for data, labels and covariates alike."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from itertools import chain
from typing import TypeVar

import numpy as np

from distsel.engine import in_order
from distsel.io._contents import Options
from distsel.io._location import Location
from distsel.io.tables._cells import Cells
from distsel.io.tables._delimited import DelimitedText
from distsel.io.tables._header import filled, find_layout, is_comment
from distsel.io.tables._layouts import plink_names
from distsel.io.tables._workbook import WORKBOOKS, Sheet

_Result = TypeVar("_Result")


@contextmanager
def open_table(
    location: Location, options: Options, ids: Set[str] | None = None
) -> Iterator[TableReader]:
    """For a table about samples, `ids` are those of the data, in lower case."""
    if location.suffix in WORKBOOKS:
        with location.open() as binary:
            sheet = Sheet(binary, options.array, of_numbers=ids is None)
        yield TableReader(sheet, location.suffix, options, ids)
    else:
        with location.text(options.encoding) as file:
            yield TableReader(DelimitedText(file, options.separator), location.suffix, options, ids)


class TableReader:
    """A table's `layout`, its empty margins and gaps (`blank`), and its rows of data."""

    def __init__(
        self, file: DelimitedText | Sheet, suffix: str, options: Options, ids: Set[str] | None
    ) -> None:
        self._file, self.separator, self.lines = file, file.separator, file.head.lines
        # Clinical tables often lack the separators before a row's last, empty cells.
        self._may_be_short = ids is not None
        layout = find_layout(file.head, options, ids)
        # In a table about samples, the data's IDs tell more than a suffix does.
        if layout.names is None and layout.body and (ids is None or suffix == ".fam"):
            layout = layout.named(plink_names(suffix, list(layout.body.values())))
        self.layout = layout

        def empty(j: int) -> bool:
            return not any(j < len(row) and row[j] for row in layout.body.values())

        if layout.names is not None:
            self.blank = [j for j, name in enumerate(layout.names) if not name and empty(j)]
        else:
            left = next(j for j in range(layout.width + 1) if j == layout.width or not empty(j))
            right = next((j for j in reversed(range(layout.width)) if not empty(j)), layout.width)
            self.blank = [*range(left), *range(right + 1, layout.width)]

    def map(self, function: Callable[[Cells], _Result]) -> Iterator[_Result]:
        """Call a function on each block of rows of data, on several threads."""
        blocks = chain([lambda: self._file.head[self.layout.start :]], self._file.blocks())
        return in_order(lambda block: function(self._data_rows(block())), blocks)

    def _data_rows(self, cells: Cells) -> Cells:
        """Leave out blank rows and remarks, and refuse rows that do not fit the table."""
        width = self.layout.width
        needed = next(j + 1 for j in reversed(range(width)) if j not in self.blank)
        keep = cells.filled > 0
        # Only the odd rows are looked at one by one, which is slow.
        odd = (cells.counts != width) | ((cells.filled == 1) & (needed > 1))
        if 0 not in self.blank:
            odd |= cells.is_empty(0)
        for i in np.flatnonzero(keep & odd).tolist():
            row, line = cells.row(i), cells.lines[i]
            alone = filled(row) == 1 and needed > 1
            remark = max(row, default="")
            may_be_short = self._may_be_short and (alone or self.separator != " ")
            if not filled(row) or (is_comment(row) and (alone or len(row) != width)):
                keep[i] = False
            elif alone and needed > 2 and " " in remark and len(remark) < 500:
                warnings.warn(f"Skipped line {line}, a remark: {remark[:60]!r}", stacklevel=2)
                keep[i] = False
            elif (len(row) < needed and not may_be_short) or any(row[width:]):
                raise ValueError(
                    f"Line {line} has {len(row):,} cells, but the table has {needed:,}."
                )
        cells = cells[keep]
        for column in self.blank:
            empty = cells.is_empty(column)
            if not empty.all():
                line, cell = cells.lines[empty.argmin()], cells.column(column)[empty.argmin()]
                raise ValueError(
                    f"Line {line} has {cell!r} in column {column + 1}, outside the table."
                )
        return cells
