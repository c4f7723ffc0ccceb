"""A small table of covariates, such as age and batch, joined to a matrix by sample ID."""

from __future__ import annotations

from os import PathLike

import numpy as np

from distsel._messages import some
from distsel.data import ArraySource, FeatureMatrix, is_missing, is_survival
from distsel.io._contents import Options
from distsel.io._labels import clean_words, plainly_spelt, read_numbers
from distsel.io._location import reading
from distsel.io._sample_table import SampleTable, read_sample_table
from distsel.io.tables._layouts import PLINK_COLUMNS
from distsel.io.tables._numbers import Notation, find_decimal_mark
from distsel.io.tables._roles import ROW_NUMBERS, id_like

# Fewer values may be in the same order by chance.
_FEWEST_TO_COMPARE = 7


def read_covariates(
    url: str | PathLike[str], matrix: FeatureMatrix, options: Options
) -> tuple[FeatureMatrix, np.ndarray]:
    """The table's columns, and which samples of `matrix` they are for.

    Text becomes columns such as "batch=B". IDs, labels and groups are left out. Given
    `options.features`, only those are made, whichever values these samples have.
    """
    with reading(url, options.storage_options) as location:
        table = read_sample_table(location, options.encoding, matrix)
        rows = table.rows_of(matrix, "the covariates")
        has_names = any(table.names[j] for j in table.others)
        if table.key is not None and matrix.sample_ids is not None and not has_names:
            for number, j in enumerate(table.others, 1):
                table.names[j] = f"{PLINK_COLUMNS.get(location.suffix, 'COVAR')}{number}"
        if len(rows) != len(matrix) or not any(table.names):
            raise ValueError(
                "The covariates need a header and, like the data, a column of sample IDs; or else"
                f" no IDs and one row for each of the {len(matrix):,} samples."
            )
        options, people = table.with_marks(matrix, options), matrix[rows >= 0]
        columns: list[tuple[str, np.ndarray]] = []
        for j in _covariate_columns(table, options):
            words = clean_words(table.column(j)[rows[rows >= 0]], options)
            if options.features is None and people.labels is not None:
                _refuse_labels(table.names[j], words, people.labels, options)
            columns += _encode(table.names[j], words, options).items()
        if not columns:
            raise ValueError(f"None of the columns {some(table.names)} is a covariate to use.")
        names = [name for name, _ in columns]
        taken = set(() if matrix.feature_names is None else matrix.feature_names)
        if both := [name for name in names if name in taken or names.count(name) > 1]:
            raise ValueError(f"Other features are named {some(both)} too. Rename them.")
    values = ArraySource(np.column_stack([values for _, values in columns]))
    covariates = FeatureMatrix(values, feature_names=names)
    covariates.sample_ids, covariates.family_ids = people.sample_ids, people.family_ids
    return covariates, np.flatnonzero(rows >= 0)


def _covariate_columns(table: SampleTable, options: Options) -> list[int]:
    def holds_ids(j: int) -> bool:
        # A "batch_id" has few values, and is a covariate.
        cells = table.column(j)
        return len(set(cells)) > min(max(len(cells) / 10, 4), len(cells) / 3)

    taken = [table.find(name) for name in options.sample_columns]
    usable = [
        j for j in table.others if j not in taken and not ROW_NUMBERS.fullmatch(table.names[j])
    ]
    return [j for j in usable if options.features or not (id_like(table.names[j]) and holds_ids(j))]


def _encode(name: str, cells: list[str], options: Options) -> dict[str, np.ndarray]:
    prefix, wanted = f"{name}=", options.features
    levels = [each.removeprefix(prefix) for each in wanted or () if each.startswith(prefix)]
    if wanted is not None and not levels and name not in wanted:
        return {}
    distinct = list(dict.fromkeys(cells))
    if not levels:
        placed = ((f"The column {name!r}", cell) for cell in distinct)
        to_number = Notation(find_decimal_mark(placed, ",", options.decimal)[0]).to_number
        value = {cell: to_number(cell) for cell in distinct}
        numbers = [value[cell] for cell in cells]
        if not (words := [cell for cell in cells if value[cell] is None]):
            return {name: np.array(numbers, dtype=float)}
        if wanted is not None or len(words) < sum(number == number for number in numbers) / 2:
            raise ValueError(f"The column {name!r} has text among its numbers: {some(words)}.")
    kind = {cell: _kind(cell) for cell in distinct}
    kinds = np.array([kind[cell] for cell in cells])
    if not levels:
        # The first level is the reference: it is where all of the others are 0.
        every, first = np.unique(kinds, return_index=True)
        levels = [cells[row] for row in first[every != ""][1:]]
        if len(levels) > len(cells) / 2:
            raise ValueError(f"The column {name!r} has too many different values. Remove it.")
    return {prefix + v: np.where(kinds == "", np.nan, kinds == _kind(v)) for v in levels}


def _kind(cell: str) -> str:
    """Genotypes such as Aa and aa differ only in letter case."""
    plain = "" if cell == "-" else plainly_spelt(cell)
    return cell if plain and plain == 2 * plain[:1] else plain


def _refuse_labels(name: str, cells: list[str], labels: np.ndarray, options: Options) -> None:
    """Refuse a covariate that is the outcome, or a part of it, under another name."""
    rows = np.flatnonzero(~is_missing(labels))
    cells, labels = [cells[row].casefold() for row in rows], labels[rows]
    parts = {"tells the classes apart exactly": labels}
    if is_survival(labels):
        parts = {"holds the times": labels["time"], "holds the events": labels["event"]}
    for fault, values in parts.items():
        n_values = len(set(values.tolist()))
        if 2 * n_values <= len(rows) or values.dtype.kind not in "iuf":
            n_pairs = len(set(zip(cells, values.tolist(), strict=True)))
            is_copy = 1 < n_values == n_pairs == len(set(cells))
        else:
            # Any two columns of distinct values pair off one to one, so compare their order.
            numbers = read_numbers(cells, options, f"The column {name!r}")
            own = np.array([numbers.get(cell, np.nan) for cell in cells])
            ranks = [np.unique(each, return_inverse=True)[1] for each in (own, values)]
            is_copy = n_values >= _FEWEST_TO_COMPARE and np.array_equal(ranks[0], ranks[1])
            fault = fault if is_survival(labels) else "holds the outcome"
        if is_copy:
            raise ValueError(
                f"The column {name!r} {fault}, so no feature could add to it. Remove it."
            )
