"""A list of features that the user brings, such as a gene panel."""

from __future__ import annotations

import csv
from os import PathLike
from typing import Any

from distsel._messages import some
from distsel.data import FeatureMatrix
from distsel.io._location import reading

# Each may also be in the plural.
_HEADINGS = ("feature", "gene", "symbol", "gene_symbol", "gene_name", "name", "marker")


def read_panel(
    path: str | PathLike[str],
    matrix: FeatureMatrix,
    encoding: str | None = None,
    storage_options: Any = None,
) -> list[str]:
    """The names in a text file, each once, which must all be features of the matrix.

    They are on one line, on a line each, or in a table's column that is headed like "gene".
    """
    with reading(path, storage_options) as location:
        with location.text(encoding) as file:
            lines = [line for line in file if line.strip() and not line.startswith("#")]
        mark = max(",\t;", key=lambda mark: lines[0].count(mark) if lines else 0)
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=mark)]
        if matrix.feature_names is None:
            raise ValueError("A panel is a list of names, but the data's features have none.")
        known = set(matrix.feature_names)
        if not (names := list(dict.fromkeys(filter(None, _names(rows, known))))):
            raise ValueError("The panel has no feature.")
        if unknown := [name for name in names if name not in known]:
            raise ValueError(
                f"The data lacks {len(unknown):,} of the panel's {len(names):,} features:"
                f" {some(unknown, 10)}. Its own are named like {some(matrix.feature_names, 3)}."
            )
    return names


def _names(rows: list[list[str]], known: set[str]) -> list[str]:
    if len(rows) <= 1:
        return rows[0] if rows else []
    titles = ["" if cell in known else cell.casefold().replace(" ", "_") for cell in rows[0]]
    titles = [title.removesuffix("s") for title in titles]
    headed = [titles.index(heading) for heading in _HEADINGS if heading in titles]
    place = headed[0] if headed else 0
    return [row[place] for row in rows[bool(headed) :] if place < len(row)]
