"""Read a table whose cells are text: CSV and its kin, or a sheet of a workbook."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from distsel.io._contents import Contents, Options
from distsel.io._parallel import in_order
from distsel.io.tables._cells import Cells
from distsel.io.tables._delimited import DelimitedText
from distsel.io.tables._header import Layout, filled, find_layout, is_comment
from distsel.io.tables._numbers import MISSING, find_decimal_mark, is_number, to_number
from distsel.io.tables._roles import assign_roles
from distsel.io.tables._table import Piece, assemble, parse, text_columns_error
from distsel.io.tables._workbook import Sheet

_CELLS_FOR_DECIMAL_MARK = 5000


def read_table(table: DelimitedText | Sheet, options: Options) -> Contents:
    layout = find_layout(table.head, options)
    if not layout.body:
        raise ValueError("There are no rows of data.")
    void = _void_columns(layout)
    roles = assign_roles(
        layout.names, layout.width, options, lambda j: _holds_names(layout, j, options), void
    )
    _refuse_nameless(layout, roles.numbers.tolist(), roles.id, options)
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"The decimal mark is '.' or ',', not {options.decimal!r}.")
    columns = roles.numbers[: _CELLS_FOR_DECIMAL_MARK // len(layout.body) + 1].tolist()
    cells = (
        (place, row[j])
        for place, row in ((f"Line {table.head.lines[i]}", row) for i, row in layout.body.items())
        for j in columns
        if j < len(row)
    )
    mark = (options.decimal, True) if options.decimal else find_decimal_mark(cells, table.separator)

    def read(block: Callable[[], Cells]) -> Piece:
        return parse(_TextRows(_data_rows(block(), layout, void), layout, *mark), roles, options)

    pieces = chain(
        [read(lambda: table.head[layout.start :])], in_order(read, table.blocks(mark[0]))
    )
    contents = assemble(pieces, layout.names, roles, options)
    contents.na_is_missing = table.na_is_missing
    if layout.names is None:
        contents.notes.append("The table has no header.")
    return contents


@dataclass(frozen=True)
class _TextRows:
    cells: Cells
    layout: Layout
    decimal: str
    proven: bool

    def __len__(self) -> int:
        return len(self.cells)

    def column(self, column: int) -> list[str]:
        return self.cells.column(column)

    def row(self, row: int) -> list[str]:
        return self.cells.row(row)

    def numbers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        cells = self.cells[rows]
        values, bad = cells.numbers(columns, self.decimal, self.proven)
        if len(bad) == 0:
            return values

        row, column = divmod(bad[0], len(columns))
        cell = cells.row(row)[columns[column]]
        place = f"line {cells.lines[row]}, column {self._title(columns[column])!r} has {cell!r}"
        place = place if len(cell) < 60 else f"{place[:120]}..."
        if to_number(cell, self.decimal) in (np.inf, -np.inf) or cell.lower().lstrip("+-") in (
            "inf",
            "infinity",
        ):
            raise ValueError(f"Infinity: {place}. Replace it with a number, or with NA.")
        if is_number(cell):
            raise ValueError(
                f"The decimal mark seems to be {self.decimal!r}, but {place}. Name the mark with"
                " --decimal (decimal=), or correct the cell."
            )
        words = np.bincount(bad % len(columns), minlength=len(columns))
        numbers = np.isfinite(values).sum(axis=0)
        if words[column] > numbers[column]:
            raise text_columns_error([self._title(j) for j in columns[words > numbers]], place)
        raise ValueError(f"Not a number: {place}. Correct it, or write NA for a missing value.")

    def _title(self, column: int) -> str:
        return (self.layout.names and self.layout.names[column]) or str(column + 1)


def _void_columns(layout: Layout) -> list[int]:
    """The margins and gaps of a table: columns with neither a name nor values."""

    def empty(j: int) -> bool:
        return not any(j < len(row) and row[j] for row in layout.body.values())

    if layout.names is not None:
        return [j for j, name in enumerate(layout.names) if not name and empty(j)]
    left = next(j for j in range(layout.width + 1) if j == layout.width or not empty(j))
    right = next((j for j in reversed(range(layout.width)) if not empty(j)), layout.width)
    return [*range(left), *range(right + 1, layout.width)]


def _holds_names(layout: Layout, column: int, options: Options) -> bool:
    cells = [row[column] for row in layout.body.values() if len(row) > max(column, 1)]
    cells = [cell for cell in cells if cell not in MISSING]
    distinct = options.features_in_rows or len(set(cells)) > 0.8 * len(cells)
    return distinct and 2 * sum(map(is_number, cells)) < len(cells)


def _refuse_nameless(layout: Layout, numbers: list[int], id: int | None, options: Options) -> None:
    if layout.names is None:
        return
    nameless = [j for j in numbers if not layout.names[j] and (j or options.id is not False)]
    if id is not None and not layout.names[id] and options.id is None:
        cells = [row[id] for row in layout.body.values() if id < len(row)]
        fractions = [cell for cell in cells if is_number(cell) and not cell.isdigit()]
        nameless += [id] * (2 * len(fractions) > len(cells) and not options.features_in_rows)
    if nameless:
        raise ValueError(
            f"Column {nameless[0] + 1} has values, but no name in the header. Give it one, or pass"
            " its number to --id or --drop (id=, drop=)."
        )


def _data_rows(cells: Cells, layout: Layout, void: list[int]) -> Cells:
    """Leave out blank rows and remarks, and refuse rows that do not fit the table."""
    needed = next(j + 1 for j in reversed(range(layout.width)) if j not in void)
    keep = cells.filled > 0
    odd = (cells.counts != layout.width) | (cells.filled == 1)
    if 0 not in void:
        odd |= cells.is_empty(0)
    for i in np.flatnonzero(keep & odd).tolist():
        row, line = cells.row(i), cells.lines[i]
        alone = filled(row) == 1 and needed > 1
        if not filled(row) or (is_comment(row) and (alone or len(row) != layout.width)):
            keep[i] = False
        elif alone and " " in (remark := max(row)) and len(remark) < 500 and needed > 2:
            warnings.warn(f"Skipped line {line}, a remark: {remark[:60]!r}", stacklevel=2)
            keep[i] = False
        elif len(row) < needed or any(row[layout.width :]):
            raise ValueError(f"Line {line} has {len(row):,} cells, but the table has {needed:,}.")
    cells = cells[keep]
    for column in void:
        long = cells[cells.counts > column]
        for line, cell in zip(long.lines, long.column(column), strict=True):
            if cell:
                raise ValueError(
                    f"Line {line} has {cell!r} in column {column + 1}, outside the table."
                )
    return cells
