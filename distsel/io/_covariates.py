"""A small table of covariates, such as age and batch, joined to a matrix by sample ID."""

from __future__ import annotations

from os import PathLike

import numpy as np

from distsel.data import ArraySource, FeatureMatrix
from distsel.io._contents import Options, some
from distsel.io._labels import is_missing, match_ids, plainly_spelt
from distsel.io._open import reading
from distsel.io.formats._choose import read_label_file
from distsel.io.tables._numbers import MISSING, find_decimal_mark, to_number
from distsel.io.tables._roles import id_like


def read_covariates(
    url: str | PathLike[str], matrix: FeatureMatrix, options: Options
) -> FeatureMatrix:
    """The table's columns, for the samples of `matrix`. Text becomes columns such as "batch=B".

    The columns that `options` names as labels or groups are left out. Given `options.features`,
    only those are made, whichever values these samples have.
    """
    with reading(url, options) as location:
        file = read_label_file(location, options)
        (header, *rows), ids = file.rows, matrix.sample_ids
        table = np.array(rows, dtype=object).reshape(len(rows), len(header))
        key = None if ids is None else file.id_column(np.array(file.rows, dtype=object), ids)
        if ids is not None and key is not None:
            table = table[match_ids(ids.tolist(), table[:, key].tolist(), "the covariates")]
        elif len(table) != len(matrix) or any(id_like(name) or not name for name in header):
            raise ValueError(
                "The covariates need a header and, like the data, a column of sample IDs; or else"
                f" no IDs and one row for each of the {len(matrix):,} samples."
            )
        columns: dict[str, np.ndarray] = {}
        for j, name in enumerate(header):
            if j != key and name and name not in (options.label, options.groups):
                if options.features is None:
                    _refuse_labels(name, table[:, j], matrix.labels)
                columns |= _encode(name, table[:, j], options)
        if not columns:
            raise ValueError(f"None of the columns {some(header)} is a covariate to use.")
        if matrix.feature_names is not None and (
            both := columns.keys() & set(matrix.feature_names)
        ):
            raise ValueError(f"The data has features named {some(sorted(both))} too. Rename them.")
    values = ArraySource(np.column_stack(list(columns.values())))
    return FeatureMatrix(values, feature_names=list(columns), sample_ids=ids)


def _encode(name: str, cells: np.ndarray, options: Options) -> dict[str, np.ndarray]:
    prefix, wanted = f"{name}=", options.features
    levels = [each.removeprefix(prefix) for each in wanted or () if each.startswith(prefix)]
    if wanted is not None and not levels and name not in wanted:
        return {}
    if not levels:
        placed = ((f"The column {name!r}", cell) for cell in cells)
        decimal, _ = find_decimal_mark(placed, ",", options.decimal)
        numbers = [to_number(cell, decimal) for cell in cells]
        words = [cell for cell, number in zip(cells, numbers, strict=True) if number is None]
        if not words:
            return {name: np.array(numbers, dtype=float)}
        if wanted is not None or len(words) < sum(cell not in MISSING for cell in cells) / 2:
            raise ValueError(f"The column {name!r} has text among its numbers: {some(words)}.")
    kinds = np.array(["" if cell in MISSING else _kind(cell) for cell in cells])
    if not levels:
        # The first level is the reference: it is where all of the others are 0.
        distinct, first = np.unique(kinds, return_index=True)
        levels = cells[first[distinct != ""]][1:].tolist()
        if len(levels) > len(cells) / 2:
            raise ValueError(f"The column {name!r} has too many different values. Remove it.")
    return {
        prefix + level: np.where(kinds == "", np.nan, kinds == _kind(level)) for level in levels
    }


def _kind(cell: str) -> str:
    """Genotypes such as Aa and aa differ only in letter case."""
    plain = plainly_spelt(cell)
    return cell if plain == 2 * plain[:1] else plain


def _refuse_labels(name: str, cells: np.ndarray, labels: np.ndarray | None) -> None:
    if labels is None:
        return
    known = ~is_missing(labels)
    pairs = set(zip(map(str.casefold, cells[known]), labels[known].tolist(), strict=True))
    if len(pairs) == len({cell for cell, _ in pairs}) == len({label for _, label in pairs}):
        raise ValueError(
            f"The column {name!r} tells the classes apart exactly, so no feature could add to it."
            " Remove it."
        )
