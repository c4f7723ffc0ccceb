"""A small table of covariates, such as age and batch, joined to a matrix by sample ID."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from os import PathLike
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.data import ArraySource, FeatureMatrix, is_missing, is_survival
from distsel.io._contents import Options
from distsel.io._labels import clean_words, plainly_spelt, read_numbers
from distsel.io._location import reading
from distsel.io._sample_table import SampleTable, read_sample_table
from distsel.io.tables._layouts import PLINK_COLUMNS
from distsel.io.tables._numbers import Notation, find_decimal_mark, missing_numbers
from distsel.io.tables._roles import ROW_NUMBERS, id_like

# Fewer values may be in the same order by chance.
_FEWEST_TO_COMPARE = 7
_NOT_IN_A_NUMBER = re.compile(r"[^-+.0-9eE]")
# In a column with such a name, whole numbers are categories and not amounts.
_BATCH = re.compile(
    r"(.* )?(batch|site|cent(er|re)|plate|chip|slide|lane|run|flow ?cell|cohort|study|hospital"
    r"|clinic|lab|scanner|platform) ?(id|no|nr|num|number|code|\d)?",
    re.I,
)


class Covariates(FeatureMatrix):
    """Covariates as features.

    Attributes
    ----------
    levels : for each column of the file that was used, the categories that these samples have,
        or None if it holds amounts.
    """

    levels: dict[str, list[str] | None]

    def describe(self) -> str:
        """How each covariate was taken."""
        return ", ".join(
            f"{name} (an amount)" if levels is None else f"{name} (categories {some(levels)})"
            for name, levels in self.levels.items()
        )

    def unknown_levels(self, name: str, known: Sequence[str]) -> list[str]:
        """The categories of a covariate that are none of those `known`, however spelt."""
        kinds = set(map(_canonical, known))
        return [level for level in self.levels[name] or () if _canonical(level) not in kinds]


def read_covariates(
    url: str | PathLike[str], matrix: FeatureMatrix, options: Options
) -> tuple[Covariates, np.ndarray]:
    """The table's columns, and which samples of `matrix` they are for.

    Text becomes columns such as "batch=B". IDs, labels and groups are left out. Given
    `options.features`, only those are made, whichever values these samples have, and they are
    missing for a category that is not in `options.levels`.
    """
    with reading(url, options.storage_options) as location:
        table = read_sample_table(location, options.encoding, matrix)
        rows = table.rows_of(matrix, "the covariates")
        _name_as_plink_does(table, matrix, location.suffix)
        if len(rows) != len(matrix) or not any(table.names):
            raise ValueError(
                "The covariates need a header and, like the data, a column of sample IDs; or else"
                f" no IDs and one row for each of the {len(matrix):,} samples."
            )
        options = table.with_marks(matrix, options)
        people = matrix[rows >= 0]
        columns: list[tuple[str, np.ndarray]] = []
        levels = {}
        for j in _covariate_columns(table, options):
            name, cells = table.names[j], table.column(j)[rows[rows >= 0]]
            made, found = _make_features(name, cells, people.labels, options)
            columns += made.items()
            if made:
                levels[name] = found
        if not columns:
            raise ValueError(f"None of the columns {some(table.names)} is a covariate to use.")
        names = [name for name, _ in columns]
        taken = set(() if matrix.feature_names is None else matrix.feature_names)
        if both := [name for name in names if name in taken or names.count(name) > 1]:
            raise ValueError(f"Other features are named {some(both)} too. Rename them.")
    values = ArraySource(np.column_stack([values for _, values in columns]))
    covariates = Covariates(values, feature_names=names)
    covariates.levels = levels
    covariates.sample_ids, covariates.family_ids = people.sample_ids, people.family_ids
    return covariates, np.flatnonzero(rows >= 0)


def _name_as_plink_does(table: SampleTable, matrix: FeatureMatrix, suffix: str) -> None:
    """Name the columns of a table that has IDs but no header, as in PC1 or COVAR1."""
    has_names = any(table.names[j] for j in table.others)
    if table.key is not None and matrix.sample_ids is not None and not has_names:
        for number, j in enumerate(table.others, 1):
            table.names[j] = f"{PLINK_COLUMNS.get(suffix, 'COVAR')}{number}"


def _make_features(
    name: str, cells: np.ndarray, labels: np.ndarray | None, options: Options
) -> tuple[dict[str, np.ndarray], list[str] | None]:
    """The features that one column of the file gives, and its levels if it has any."""
    numbers = _plain_decimals(name, cells, options)
    values: Any = clean_words(cells, options) if numbers is None else numbers
    if options.features is None and labels is not None:
        _refuse_labels(name, values, labels, options)
    return _encode(name, values, options) if numbers is None else ({name: numbers}, None)


def _covariate_columns(table: SampleTable, options: Options) -> list[int]:
    def holds_ids(j: int) -> bool:
        # A "batch_id" has few values, and is a covariate.
        cells = table.column(j)
        return len(set(cells)) > min(max(len(cells) / 10, 4), len(cells) / 3)

    taken = [table.find(name) for name in options.sample_columns]
    usable = [
        j for j in table.others if j not in taken and not ROW_NUMBERS.fullmatch(table.names[j])
    ]
    named = [*options.categorical, *options.numeric]
    is_wanted = {j for j in usable if options.features or _is_named(table.names[j], named)}
    return [j for j in usable if j in is_wanted or not (id_like(table.names[j]) and holds_ids(j))]


def _plain_decimals(name: str, cells: np.ndarray, options: Options) -> np.ndarray | None:
    """A column's numbers if all are plain decimals, and otherwise None.

    This is much faster than `_encode`, which matters for a biobank's millions of cells.
    """
    is_wanted = options.features is None or name in options.features
    may_have_commas = options.decimal == "," or options.separator == ";"
    if may_have_commas or not is_wanted or _is_named(name, options.categorical):
        return None
    if set(map(type, cells)) != {str}:
        return None
    is_known = (cells != "NA") & (cells != "")
    if _NOT_IN_A_NUMBER.search("".join(cells[is_known])):
        return None
    numbers = np.full(len(cells), np.nan)
    try:
        numbers[is_known] = cells[is_known].astype(float)
    except ValueError:
        return None
    numbers[np.isin(numbers, missing_numbers(options.missing))] = np.nan
    return numbers if (np.floor(numbers) < numbers).any() else None


def _encode(
    name: str, cells: list[str], options: Options
) -> tuple[dict[str, np.ndarray], list[str] | None]:
    """A covariate's columns, and its levels if it has any."""
    prefix, wanted = f"{name}=", options.features
    if wanted is None:
        numbers = _amounts(name, cells, options)
        if numbers is not None:
            return {name: numbers}, None
        levels = _levels(cells)
        if len(levels) - 1 > len(cells) / 2:
            raise ValueError(f"The column {name!r} has too many different values. Remove it.")
        # The first level is the reference: it is where all of the others are 0.
        made = levels[1:]
    elif name in wanted:
        return {name: _numbers(name, cells, options, strict=True)}, None
    else:
        made = [each.removeprefix(prefix) for each in wanted if each.startswith(prefix)]
        levels = _levels(cells) if made else []
    kinds = np.array(list(map(_canonical, cells)))
    is_known = np.isin(kinds, list(map(_canonical, options.levels.get(name, levels))))
    return {prefix + v: np.where(is_known, kinds == _canonical(v), np.nan) for v in made}, levels


def _amounts(name: str, cells: list[str], options: Options) -> np.ndarray | None:
    """The numbers in a column, or None if it holds categories."""
    if _is_named(name, options.categorical):
        return None
    is_numeric = _is_named(name, options.numeric)
    numbers = _numbers(name, cells, options, strict=is_numeric)
    if numbers is None or is_numeric:
        return numbers
    codes = np.unique(numbers[numbers == numbers])
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip()
    is_batch = _BATCH.fullmatch(words) and (codes % 1 == 0).all() and len(codes) <= len(cells) / 2
    return None if is_batch else numbers


def _is_named(name: str, names: Sequence[str]) -> bool:
    return name.casefold() in map(str.casefold, names)


def _numbers(name: str, cells: list[str], options: Options, strict: bool) -> Any:
    """A column's numbers. If it is mostly text, None, unless it must be numbers."""
    distinct = list(dict.fromkeys(cells))
    placed = ((f"The column {name!r}", cell) for cell in distinct)
    to_number = Notation(find_decimal_mark(placed, ",", options.decimal)[0]).to_number
    value = {cell: to_number(cell) for cell in distinct}
    numbers = [value[cell] for cell in cells]
    if not (words := [cell for cell in cells if value[cell] is None]):
        return np.array(numbers, dtype=float)
    if strict or len(words) < sum(number == number for number in numbers) / 2:
        offer = "" if strict else " If they are all names, say so with --categorical."
        raise ValueError(f"The column {name!r} has text among its numbers: {some(words)}.{offer}")
    return None


def _levels(cells: list[str]) -> list[str]:
    """A spelling of each value: numbers by size, and then text in alphabetical order."""
    first = {_canonical(cell): cell for cell in reversed(cells)}
    kinds = sorted(filter(None, first), key=lambda k: (int(k) if k.isdecimal() else np.inf, k))
    return [kind if kind.isdecimal() else str(first[kind]) for kind in kinds]


@lru_cache(1024)
def _canonical(cell: str) -> str:
    """What spellings of a value share. Genotypes such as Aa and aa differ only in letter case."""
    if whole := re.fullmatch(r"(0|[1-9]\d*)[.,]0+", cell):
        return whole[1]
    plain = "" if cell == "-" else plainly_spelt(cell)
    return cell if plain and plain == 2 * plain[:1] else plain


def _refuse_labels(name: str, cells: Any, labels: np.ndarray, options: Options) -> None:
    """Refuse a covariate that is the outcome, or a part of it, under another name.

    `cells` are a list of words, or an array of numbers.
    """
    rows = np.flatnonzero(~is_missing(labels))
    own = None
    if isinstance(cells, np.ndarray):
        own = cells[rows]
        cells = np.unique(own, return_inverse=True)[1].tolist()
    else:
        cells = [cells[row].casefold() for row in rows]
    labels = labels[rows]
    parts = {"tells the classes apart exactly": labels}
    if is_survival(labels):
        parts = {"holds the times": labels["time"], "holds the events": labels["event"]}
    for fault, values in parts.items():
        n_values = len(set(values.tolist()))
        if 2 * n_values <= len(rows) or values.dtype.kind not in "iuf":
            pairs = zip(cells, values.tolist(), strict=True)
            is_copy = 1 < n_values == len(set(cells)) == len(set(pairs))
        else:
            # Any two columns of distinct values pair off one to one, so compare their order.
            if own is None:
                numbers = read_numbers(cells, options, f"The column {name!r}")
                own = np.array([numbers.get(cell, np.nan) for cell in cells])
            ranks = [np.unique(each, return_inverse=True)[1] for each in (own, values)]
            is_copy = n_values >= _FEWEST_TO_COMPARE and np.array_equal(ranks[0], ranks[1])
            fault = fault if is_survival(labels) else "holds the outcome"
        if is_copy:
            raise ValueError(
                f"The column {name!r} {fault}, so no feature could add to it. Remove it."
            )
