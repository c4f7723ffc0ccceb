"""Find where a table begins among its first rows, and whether it has a header."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from distsel.io._contents import Options
from distsel.io.tables._cells import Cells
from distsel.io.tables._numbers import MISSING, is_number, to_number
from distsel.io.tables._roles import heads_a_column

# Enough columns to tell a header from data.
_WINDOW = 60

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """`start` is the first row of data, and `body` the rows of the head from there on."""

    names: list[str] | None
    width: int
    start: int
    body: dict[int, Row]


def filled(row: Row) -> int:
    return len(row) - row.count("")


def is_comment(row: Row) -> bool:
    return row[0].startswith(("#", "!")) and row[0] not in MISSING


def find_layout(head: Cells, options: Options) -> Layout:
    every = {i: row for i in range(len(head)) if filled(row := head.row(i))}
    rows = {i: row for i, row in every.items() if not is_comment(row)}
    if len(rows) < 2 and len({len(row) for row in every.values()}) == 1:
        rows = every
    if not rows:
        raise ValueError("There are no rows of data.")
    fullest = sorted(map(filled, rows.values()))[-2 if len(rows) > 8 else -1]
    full = [i for i, row in rows.items() if 2 * filled(row) > fullest]
    width = Counter(len(rows[i]) for i in reversed(full)).most_common(1)[0][0]

    top = full[0]
    for below in full[1:]:
        # A gene table's header may lack its corner cell, and have a row of labels below it.
        fuller = filled(rows[below]) > filled(rows[top]) + options.features_in_rows
        if not fuller or any(map(is_number, rows[below][:_WINDOW])):
            break
        top = below
    below_top = [row for i, row in rows.items() if i > top]
    has_header = options.header
    if has_header is None:
        has_header = _is_header(rows[top], below_top, options)

    names = rows[top] if has_header else None
    if names is None:
        # A first row with many empty cells is no title.
        top = min(top, *(i for i, row in rows.items() if i == top or _is_data(row, width)))
        above = [row for i, row in every.items() if i < top]
        if options.header is None and above and is_comment(above[-1]):
            first, *others = above[-1]
            names = [first.lstrip("# "), *others] if first != "#" or len(others) < width else others
            names = names if len(names) == width > 1 and filled(names) >= width - 1 else None
    start = top + bool(has_header)
    if has_header and len(below_top) > 1 and _holds_units(below_top[0], below_top[1]):
        start = 1 + next(i for i in rows if i > top)
    body = {i: row for i, row in rows.items() if i >= start}
    if names is not None:
        if len(names) == width - 1 and any(len(row) == width and row[-1] for row in body.values()):
            names = ["", *names]
        while len(names) > width and not names[-1]:
            names = names[:-1]
        names = names + [""] * (width - len(names))
    return Layout(names, len(names) if names else width, start, body)


def _holds_units(row: Row, below: Row) -> bool:
    """Whether the row under the header has neither the name nor the numbers of a row of data."""
    return (
        not row[0] and below[0] not in MISSING and not any(map(is_number, row)) and "NA" not in row
    )


def _is_data(row: Row, width: int) -> bool:
    return len(row) == width and any(map(is_number, row[:_WINDOW]))


def _is_header(row: Row, below: list[Row], options: Options) -> bool:
    row, below = row[:_WINDOW], [other[:_WINDOW] for other in below[:20]]
    if not any(map(is_number, row)) and not MISSING.issuperset(row[1:] or row):
        return True
    words = 0
    for j, cell in enumerate(row):
        column = [other[j] for other in below if j < len(other) and other[j] not in MISSING]
        if cell not in MISSING and not is_number(cell):
            if cell not in column and heads_a_column(cell, options):
                return True
            words += 2 * sum(map(is_number, column)) > len(column)
    # One word among numbers may as well be a slip in the first row of data.
    if words > 1 or (below and not row[0] and all(other[0] for other in below) and all(row[1:])):
        return True
    if _numbers_are_names(row, below):
        return True
    if words:
        raise ValueError(
            "The first row has both numbers and text above columns of numbers. Say whether it is"
            " a header with --header or --no-header (header=)."
        )
    return False


def _numbers_are_names(row: Row, below: list[Row]) -> bool:
    """Whether a row counts the columns, or rises as wavelengths do, or alone has no decimals."""

    def numbers(cells: Row) -> list[float]:
        return [value for cell in cells if (value := to_number(cell, ".")) is not None]

    def rises(cells: Row) -> bool:
        return all(a < b for a, b in pairwise(numbers(cells)))

    def whole(cells: Row) -> bool:
        return all(re.fullmatch(r"\d+", cell) for cell in cells if is_number(cell))

    values = numbers(row)
    if not below or len(set(values)) < len(values):
        return False
    if len(values) >= 3 and whole(row) and values == list(range(len(values))):
        return not any(map(rises, below))
    return len(values) >= 10 and any(
        test(row) and not any(map(test, below)) for test in (rises, whole)
    )
