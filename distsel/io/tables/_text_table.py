"""Read a matrix from a table whose cells are text: CSV and its kin, or a sheet of a workbook."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import NoReturn

import numpy as np

from distsel.data import mark_counts
from distsel.io._contents import Contents, Options
from distsel.io._labels import parse_labels, plink_labels
from distsel.io._location import Location
from distsel.io.tables._cells import Cells
from distsel.io.tables._header import Layout
from distsel.io.tables._layouts import FEATURE_COUNTS, PLINK, PLINK_MISSING, Match
from distsel.io.tables._numbers import MISSING, Notation, find_decimal_mark, is_number
from distsel.io.tables._reader import TableReader, open_table
from distsel.io.tables._roles import ROW_NUMBERS, Roles, assign_roles, matching_columns, only_label
from distsel.io.tables._table import assemble, parse, refuse_hidden_ids, text_columns_error

_CELLS_FOR_DECIMAL_MARK = 5000


def read_table(location: Location, options: Options) -> Contents:
    with open_table(location, options) as table:
        layout, known = table.layout, table.layout.known
        if not layout.body:
            raise ValueError("There are no rows of data.")
        if known and known.layout.features_in_rows and options.features_in_rows is None:
            options = replace(options, features_in_rows=True)
        roles = _assign_roles(table, options)
        notation = _notation(table, roles, options)
        numbers = partial(_numbers, layout, notation)
        parsed = table.map(lambda cells: parse(cells, numbers, roles, options))
        contents = assemble(parsed, layout.names, roles, options)
    contents.make_labels = parse_labels
    decimal = notation.decimal if notation.certain else None
    contents.dialect = {"separator": table.separator, "decimal": decimal}
    if known:
        _add_what_the_layout_says(contents, known, roles, options)
        return contents
    refuse_hidden_ids(contents, layout.names, roles, options)
    if layout.names is None:
        contents.notes.append("The table has no header.")
        if contents.features_in_rows and len(contents.matrix) == 1:
            contents.matrix.sample_ids = np.array([_sample_name(location, options)], dtype=object)
    return contents


def _sample_name(location: Location, options: Options) -> str:
    """HTSeq writes a file for each sample. If the files share a name, the folder is the sample."""
    path = PurePosixPath(location.path)
    names = [PurePosixPath(file).name for file in options.files]
    return path.parent.name if names.count(path.name) > 1 else location.name.rsplit(".", 1)[0]


def _assign_roles(table: TableReader, options: Options) -> Roles:
    layout, known = table.layout, table.layout.known

    def holds_names(column: int) -> bool:
        cells = [row[column] for row in layout.body.values() if len(row) > max(column, 1)]
        cells = [cell for cell in cells if cell not in MISSING]
        distinct = options.features_in_rows or len(set(cells)) > 0.8 * len(cells)
        return distinct and 2 * sum(map(is_number, cells)) < len(cells)

    excluded = [*table.blank, *range(known.n_leading if known else 0)]
    is_numbered = options.id is False and layout.names and ROW_NUMBERS.fullmatch(layout.names[0])
    if is_numbered and all(row[0].isdecimal() for row in layout.body.values()):
        excluded.append(0)
    id = known.id if known else None
    roles = assign_roles(layout.names, layout.width, options, holds_names, excluded, id)
    if known and roles.id == known.id:
        roles.spare_id = known.spare_id
    if known and known.layout is PLINK and layout.names:
        roles.is_measurement[matching_columns(layout.names[:8], 0, ["PHENOTYPE"], set())] = False
    _refuse_nameless(layout, roles, options)
    return roles


def _notation(table: TableReader, roles: Roles, options: Options) -> Notation:
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"The decimal mark is '.' or ',', not {options.decimal!r}.")
    body = table.layout.body
    columns = roles.numbers[: _CELLS_FOR_DECIMAL_MARK // len(body) + 1].tolist()
    places = {i: f"Line {table.lines[i]}" for i in body}
    cells = ((places[i], row[j]) for i, row in body.items() for j in columns if j < len(row))
    mark = (options.decimal, True) if options.decimal else find_decimal_mark(cells, table.separator)
    return Notation(*mark, options.missing)


def _add_what_the_layout_says(
    contents: Contents, known: Match, roles: Roles, options: Options
) -> None:
    contents.notes.insert(0, f"Read as {known.layout.name}.")
    for name, row in known.annotations.items():
        cells = [row[j] if j < len(row) else "" for j in roles.numbers.tolist()]
        contents.columns[name] = np.array(cells, dtype=object)
    contents.label = only_label(list(known.annotations)) or contents.label
    n_rows = contents.matrix.shape[1 if contents.features_in_rows else 0]
    if known.n_rows not in (None, n_rows):
        message = f"The file says that it has {known.n_rows:,} rows, but has {n_rows:,}."
        warnings.warn(f"{message} Is it cut short?", stacklevel=2)
    if known.layout is FEATURE_COUNTS:
        mark_counts(contents.matrix)
    if known.layout is PLINK:
        contents.make_labels = partial(plink_labels, zero_is_unknown=known.n_leading > 4)
        contents.dialect["missing"] = [*options.missing, *PLINK_MISSING]


def _numbers(layout: Layout, notation: Notation, cells: Cells, columns: np.ndarray) -> np.ndarray:
    values = cells.numbers(columns, notation)
    if layout.known and layout.known.layout is PLINK:
        values[values == PLINK_MISSING[0]] = np.nan
    if np.isinf(values).any():
        _refuse_text(layout, notation, cells, columns, values)
    return values


def _refuse_text(
    layout: Layout, notation: Notation, cells: Cells, columns: np.ndarray, values: np.ndarray
) -> NoReturn:
    """Explain the first cell that is no number. Such cells are infinite in `values`."""
    row, column = np.argwhere(np.isinf(values))[0]
    cell = cells.row(row)[columns[column]]
    titles = [(layout.names and layout.names[j]) or str(j + 1) for j in columns.tolist()]
    place = f"line {cells.lines[row]}, column {titles[column]!r} has {cell!r}"
    place = place if len(cell) < 60 else f"{place[:120]}..."
    overflows = notation.to_number(cell) in (np.inf, -np.inf)
    if overflows or cell.lower().lstrip("+-") in ("inf", "infinity"):
        raise ValueError(f"Infinity: {place}. Replace it with a number, or with NA.")
    if is_number(cell):
        raise ValueError(
            f"The decimal mark seems to be {notation.decimal!r}, but {place}. Name the mark with"
            " --decimal (decimal=), or correct the cell."
        )
    of_text = np.isinf(values).sum(axis=0) > np.isfinite(values).sum(axis=0)
    if of_text[column]:
        raise text_columns_error([titles[j] for j in np.flatnonzero(of_text)], place)
    raise ValueError(f"Not a number: {place}. Correct it, or name it with --missing (missing=).")


def _refuse_nameless(layout: Layout, roles: Roles, options: Options) -> None:
    if layout.names is None:
        return
    id, numbers = roles.id, roles.numbers.tolist()
    nameless = [j for j in numbers if not layout.names[j] and (j or options.id is not False)]
    if id is not None and not layout.names[id] and options.id is None:
        cells = [row[id] for row in layout.body.values() if id < len(row)]
        fractions = [cell for cell in cells if is_number(cell) and not cell.isdigit()]
        # Fractions are measurements that have lost their name, and not IDs.
        if 2 * len(fractions) > len(cells) and not options.features_in_rows:
            nameless.append(id)
    if nameless:
        raise ValueError(
            f"Column {nameless[0] + 1} has values, but no name in the header. Give it one, or pass"
            " its number to --id or --drop (id=, drop=)."
        )
