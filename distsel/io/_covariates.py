"""A small table of covariates, such as age and batch, joined to a matrix by sample ID."""

from __future__ import annotations

from os import PathLike

import numpy as np

from distsel._messages import some
from distsel.data import ArraySource, FeatureMatrix, is_missing
from distsel.io._contents import Options
from distsel.io._labels import clean_words, plainly_spelt
from distsel.io._location import reading
from distsel.io._sample_table import SampleTable, read_sample_table
from distsel.io.tables._numbers import Notation, find_decimal_mark
from distsel.io.tables._roles import ROW_NUMBERS, id_like


def read_covariates(
    url: str | PathLike[str], matrix: FeatureMatrix, options: Options
) -> tuple[FeatureMatrix, np.ndarray]:
    """The table's columns, and which samples of `matrix` they are for.

    Text becomes columns such as "batch=B". IDs, labels and groups are left out. Given
    `options.features`, only those are made, whichever values these samples have.
    """
    with reading(url, options.storage_options) as location:
        table = read_sample_table(location, options.encoding, matrix, "COVAR")
        rows = table.rows_of(matrix, "the covariates")
        if table.key is not None and not any(table.names) and matrix.sample_ids is not None:
            for number, j in enumerate(table.others, 1):
                table.names[j] = f"COVAR{number}"
        if len(rows) != len(matrix) or not any(table.names):
            raise ValueError(
                "The covariates need a header and, like the data, a column of sample IDs; or else"
                f" no IDs and one row for each of the {len(matrix):,} samples."
            )
        options, people = table.with_missing_marks(matrix, options), matrix[rows >= 0]
        columns: list[tuple[str, np.ndarray]] = []
        for j in _covariate_columns(table, options):
            words = clean_words(table.column(j)[rows[rows >= 0]], options)
            if options.features is None and people.labels is not None:
                _refuse_labels(table.names[j], words, people.labels)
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

    taken = table.find(options.label), table.find(options.groups)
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


def _refuse_labels(name: str, cells: list[str], labels: np.ndarray) -> None:
    rows = np.flatnonzero(~is_missing(labels))
    pairs = {(cells[row].casefold(), label) for row, label in zip(rows, labels[rows], strict=True)}
    if 1 < len(pairs) == len({cell for cell, _ in pairs}) == len({label for _, label in pairs}):
        raise ValueError(
            f"The column {name!r} tells the classes apart exactly, so no feature could add to it."
            " Remove it."
        )
