"""Find where a table begins among its first rows, and whether it has a header."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from distsel.io._contents import Options
from distsel.io.tables._cells import Cells
from distsel.io.tables._layouts import Match, Row, recognise
from distsel.io.tables._numbers import MISSING, is_number, with_point
from distsel.io.tables._roles import heads_a_column, id_like

# Enough columns to tell a header from data, and enough rows for the titles above it.
_WINDOW, _MOST_TITLES = 60, 6


@dataclass(frozen=True)
class Layout:
    """`start` is the first row of data, and `body` the rows of the head from there on."""

    names: list[str] | None
    width: int
    start: int
    body: dict[int, Row]
    known: Match | None = None

    def named(self, names: Row | None) -> Layout:
        """The layout with a header that its file lacks."""
        return self if names is None else replace(self, names=names, known=recognise({0: names}))


def filled(row: Row) -> int:
    return len(row) - row.count("")


def is_comment(row: Row) -> bool:
    return row[0].startswith(("#", "!")) and row[0] not in MISSING


def find_layout(head: Cells, options: Options, ids: Set[str] | None = None) -> Layout:
    """For a table about samples, `ids` are those of the data, in lower case: they mark its rows."""
    # Three narrowing sets of rows: those that are not blank, nor remarks, nor titles.
    every = {i: row for i, row in enumerate(map(head.row, range(len(head)))) if filled(row)}
    rows = {i: row for i, row in every.items() if not is_comment(row)}
    if len(rows) < 2 and len({len(row) for row in every.values()}) == 1:
        rows = every
    if not rows:
        raise ValueError("There are no rows of data.")
    fullest = sorted(map(filled, rows.values()))[-2 if len(rows) > 8 else -1]
    full = {i: row for i, row in rows.items() if 2 * filled(row) > fullest or _has_id(row, ids)}
    width = Counter(map(len, reversed(full.values()))).most_common(1)[0][0]

    known = None if options.header is False else recognise(every)
    if known:
        first, *others = every[known.header]
        names: Row | None = [first.lstrip("#"), *others]
        start = known.start
    else:
        names, start = _find_header(every, rows, full, width, options, ids)
    body = {i: row for i, row in rows.items() if i >= start}
    if names is not None:
        first_rows = list(body.values())[:2]
        if len(first_rows) == 2 and _holds_units(first_rows[0], first_rows[1], ids):
            units = min(body)
            del body[units]
            start = units + 1
        if len(names) == width - 1 and any(len(row) == width and row[-1] for row in body.values()):
            # R writes no header above the row names.
            names = ["", *names]
            known = known and recognise({0: names})
        names = _fit_to_width(names, width)
    return Layout(names, len(names) if names else width, start, body, known)


def _fit_to_width(names: Row, width: int) -> Row:
    """Pad a header to the table's width, or trim the empty cells that go beyond it."""
    while len(names) > width and not names[-1]:
        names = names[:-1]
    return names + [""] * (width - len(names))


def _find_header(
    every: dict[int, Row],
    rows: dict[int, Row],
    full: dict[int, Row],
    width: int,
    options: Options,
    ids: Set[str] | None,
) -> tuple[Row | None, int]:
    """The names and the first row of data. `rows` lack the remarks, and `full` the titles too."""
    top = _below_headings(full, options, ids)
    has_header = options.header
    if has_header is None:
        has_header = _is_header(rows[top], [r for i, r in rows.items() if i > top], options, ids)
    if has_header:
        return rows[top], top + 1

    # A first row with many empty cells is no title.
    top = min(top, *(i for i, row in rows.items() if i == top or _is_data(row, width)))
    above = [row for i, row in every.items() if i < top]
    if options.header is False or not above:
        return None, top
    first, *others = above[-1]
    if is_comment(above[-1]):
        names = [first.lstrip("# "), *others] if first != "#" or len(others) < width else others
        return names if len(names) == width > 1 and filled(names) >= width - 1 else None, top
    # The header of two columns is no fuller than a title, if its corner is empty.
    lone = len(others) == 1 if not first else not others and " " not in first
    return above[-1] if width == 2 and lone else None, top


def _below_headings(full: dict[int, Row], options: Options, ids: Set[str] | None) -> int:
    """The first row that is no title, and no heading over a group of columns."""
    leading = list(takewhile(lambda i: not _has_id(full[i], ids), full))[:_MOST_TITLES]
    wordy = [i for i in leading if not any(map(is_number, full[i][:_WINDOW]))]
    # In a gene table, a row below the header may well be called "patient".
    naming = [i for i in wordy if not options.features_in_rows and _names_ids(i, full)]
    top = min(naming or full)
    for i in (i for i in leading if i > top):
        # A gene table's header may lack its corner cell, and have a row of labels below it.
        fuller = filled(full[i]) > filled(full[top]) + bool(options.features_in_rows)
        if i not in wordy or not (i in naming or (fuller and top not in naming)):
            break
        top = i
    return top


def _names_ids(i: int, rows: dict[int, Row]) -> bool:
    """Whether a row has a word such as "sample", and not as a class that other rows have too."""
    return any(
        id_like(cell) and not any(row[j : j + 1] == [cell] for k, row in rows.items() if k > i)
        for j, cell in enumerate(rows[i][:_WINDOW])
    )


def _has_id(row: Row, ids: Set[str] | None) -> bool:
    # pandas heads a nameless column with a number.
    if not ids or (not row[0] and all(map(is_number, row[1:]))):
        return False
    return any(cell.casefold() in ids for cell in (*row[:_WINDOW], "_".join(row[:2])))


def _holds_units(row: Row, below: Row, ids: Set[str] | None) -> bool:
    """Whether the row under the header has neither the name nor the numbers of a row of data."""
    is_data = "NA" in row or any(map(is_number, row)) or _has_id(row, ids)
    return not row[0] and below[0] not in MISSING and not is_data


def _is_data(row: Row, width: int) -> bool:
    return len(row) == width and any(map(is_number, row[:_WINDOW]))


def _is_header(row: Row, below: list[Row], options: Options, ids: Set[str] | None) -> bool:
    row, below = row[:_WINDOW], [other[:_WINDOW] for other in below]
    has_numbers = any(map(is_number, row))
    if ids is None and not has_numbers and not MISSING.issuperset(row[1:] or row):
        return True
    # Count the words above columns of numbers. Note whether any word is typical of a header, and
    # whether any recurs below, as a class would.
    words, heads, recurs = 0, False, False
    for j, cell in enumerate(row):
        column = [other[j] for other in below if j < len(other) and other[j] not in MISSING]
        if cell not in MISSING and not is_number(cell):
            recurs |= cell in column
            heads |= cell not in column and heads_a_column(cell, options)
            words += 2 * sum(map(is_number, column[:20])) > len(column[:20])
    if _has_id(row, ids):
        return heads and id_like(row[0])
    if heads or (below and not row[0] and all(other[0] for other in below) and all(row[1:])):
        return True
    if ids is not None:
        if recurs or has_numbers:
            return words > 1
        return words > 0 or row[0] not in MISSING
    # One word among numbers may as well be a slip in the first row of data.
    if words > 1 or _numbers_are_names(row, below[:20]):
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
        return [value for cell in cells if (value := with_point(cell)) is not None]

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
