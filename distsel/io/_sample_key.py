"""Find which column of a table about samples holds their IDs."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from distsel._messages import some
from distsel.data import FeatureMatrix
from distsel.io._labels import plainly_spelt
from distsel.io.tables._numbers import is_number
from distsel.io.tables._roles import id_like, is_id

if TYPE_CHECKING:
    from distsel.io._sample_table import SampleTable


class Key(NamedTuple):
    """The column of IDs, if any, the columns that are left, and whether the table is PLINK's."""

    column: int | None
    others: list[int]
    is_plink: bool = False


def find_key(table: SampleTable, matrix: FeatureMatrix, ids: set[str]) -> Key:
    """`ids` are the matrix's, in lower case. PLINK's FID and IID are named, if they lack names."""
    names, others, column = table.names, table.others, table.column
    finder = _KeyFinder(table, ids)
    if finder.begins_with_fid_and_iid(matrix):
        names[:2] = "FID", "IID"
    key = table.find("IID")
    if key is not None:
        rest = [j for j in others if not re.fullmatch("[FIS]ID|[PM]AT", names[j], re.I)]
        return Key(key, rest, is_plink=True)

    named = [j for j in others if is_id(names[j])]
    numbering = [j for j in others[:2] if j not in named and counts_rows(column(j))]
    if ids and len(others) > 1:
        key = finder.best_match(named, numbering)
    elif finder.seems_to_have_ids(named, numbering):
        key = (named or numbering or others)[0]
    else:
        return Key(None, others)

    # Row numbers, and copies of the IDs, say nothing about the samples either.
    spare = [j for j in numbering if any(names) and id_like(names[j] or "#")]
    if len(column(key)) > 4:
        spare += [j for j in others[:3] if (column(j) == column(key)).all()]
    return Key(key, [j for j in others if j != key and j not in spare])


def counts_rows(cells: np.ndarray) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..."""
    first = int(cells[0]) if len(cells) and cells[0] in ("0", "1") else None
    return first is not None and cells.tolist() == list(map(str, range(first, first + len(cells))))


class _KeyFinder:
    """Weighs the columns as IDs.

    `named` are the columns whose name says that they are IDs, and `numbering` those that count
    the rows. `overlap(j)` is how many of the matrix's IDs a column has.
    """

    def __init__(self, table: SampleTable, ids: set[str]) -> None:
        self.table, self.ids = table, ids
        column = table.column
        self.overlap = cache(lambda j: len(ids.intersection(map(str.casefold, column(j)))))
        self.is_distinct = cache(lambda j: len(set(column(j))) >= 0.9 * len(column(j)))

    def begins_with_fid_and_iid(self, matrix: FeatureMatrix) -> bool:
        """Whether a table without a header names people by its first two columns."""
        others, column = self.table.others, self.table.column
        if any(self.table.names) or others[:2] != [0, 1] or not self.ids:
            return False
        people = self.ids
        if matrix.family_ids is not None:
            people = _pairs(matrix.family_ids, matrix.sample_ids)
        n_found = len(people & _pairs(column(0), column(1)))
        # Of two columns, the first may be the class.
        if self.is_distinct(1) and (len(others) > 2 or self.is_distinct(0)):
            n_found = max(n_found, self.overlap(1))
        return 2 * n_found > max(self.overlap(0), self.overlap(others[-1]))

    def best_match(self, named: list[int], numbering: list[int]) -> int:
        """The column with most of the matrix's IDs. A tie between different ones is refused."""
        names, others, column = self.table.names, self.table.others, self.table.column
        # Row numbers may happen to match, but never outrank a column of IDs.
        likely = (j for j in others if j not in numbering and self._has_most_ids(j))
        rivals = (
            [j for j in named if self.overlap(j)]
            or [j for j in likely if self.is_distinct(j)]
            or [j for j in others if not (named and j in numbering)]
        )
        key = max(named + rivals, key=self.overlap)
        for j in rivals:
            is_tied = self.overlap(j) == self.overlap(key) > 0 and self.is_distinct(j)
            if is_tied and (column(j) != column(key)).any():
                both = some((names[key] or key + 1, names[j] or j + 1))
                raise ValueError(f"Each of the columns {both} may hold the IDs. Remove one.")
        return key

    def seems_to_have_ids(self, named: list[int], numbering: list[int]) -> bool:
        """For a table of one column, or a matrix without IDs to compare with."""
        first, *rest = self.table.others
        cells = self.table.column(first)
        n_words = len({plainly_spelt(cell) for cell in set(cells) if not is_number(cell)})
        if rest:
            return bool(named or numbering or not self.table.names[first] or n_words == len(cells))
        is_listing = bool(named) or n_words > 5 or self._has_most_ids(first)
        return is_listing and len(cells) > 2 and self.is_distinct(first)

    def _has_most_ids(self, j: int) -> bool:
        return 2 * self.overlap(j) > len(self.ids)


def _pairs(families: Any, ids: Any) -> set[str]:
    return set(map(str.casefold, map("{}_{}".format, families, ids)))
