"""A second file that describes the samples: their labels, groups or covariates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.data import FeatureMatrix, take_labels
from distsel.identity import Samples, align_samples
from distsel.io._contents import Options
from distsel.io._labels import parse_labels, plink_labels
from distsel.io._location import Location, parsing
from distsel.io._sample_key import counts_rows, find_key
from distsel.io._survival import read_survival
from distsel.io.tables._layouts import PLINK_MISSING, read_cls
from distsel.io.tables._numbers import as_cells, with_point
from distsel.io.tables._reader import open_table
from distsel.io.tables._roles import (
    find_column,
    id_like,
    label_like,
    names_classes,
    require_column,
)


@dataclass
class SampleTable:
    """A table with a row for each sample.

    Attributes
    ----------
    names : the header. Without one, each name is "".
    column : `column(j)` gives a column's cells.
    others : the columns that are neither IDs nor blank.
    key : the column of sample IDs, if there is one.
    """

    names: list[str]
    column: Callable[[int], np.ndarray]
    others: list[int]
    key: int | None = None
    is_plink: bool = False
    separator: str | None = None
    holds_classes: bool = False

    def find(self, wanted: str | int | None) -> int | None:
        return None if wanted is None else find_column(self.names, 0, wanted)

    def rows_of(self, matrix: FeatureMatrix, holder: str = "the labels file") -> np.ndarray:
        """Each sample's row. People may be absent (−1) from the files of a genetic study."""
        if self.key is None:
            return np.arange(len(self.column(self.others[0])))
        ids = self.column(self.key)
        if matrix.sample_ids is None:
            if counts_rows(ids):
                return np.arange(len(ids))
            raise ValueError(
                "The file has sample IDs, but the data has none to match them with. Name its"
                " column of IDs with --id (id=), or give one line to each sample, without IDs."
            )
        family = self.find("FID") if self.is_plink else None
        given = Samples(ids, None if family is None else self.column(family))
        may_lack = self.is_plink or matrix.variants is not None
        return align_samples(matrix, given, holder, may_lack=may_lack)

    def with_marks(self, matrix: FeatureMatrix, options: Options) -> Options:
        """The options, with this table's separator and its marks for a missing cell."""
        marks: tuple[Any, ...] = ()
        if self.is_plink:
            marks = PLINK_MISSING
        elif matrix.variants is not None:
            marks = PLINK_MISSING[:1]
        return replace(options, missing=[*options.missing, *marks], separator=self.separator)

    def groupings(self, options: Options) -> dict[str, int]:
        """Where the groups and the strata are, if this table has them."""
        places = {role: self.find(name) for role, name in options.groupings.items()}
        return {role: j for role, j in places.items() if j is not None}

    def survival(self, matrix: FeatureMatrix, options: Options) -> tuple[np.ndarray, str]:
        """The samples' survival, and how it was read. All rows show how events are coded."""
        width = len(self.names)
        places = (require_column(self.names, width, name) for name in options.outcome_columns)
        times, events = map(self.column, places)
        rows = self.rows_of(matrix)
        times = np.where(np.isin(np.arange(len(times)), rows), times, "")
        labels, note = read_survival(times, events, self.with_marks(matrix, options))
        return take_labels(labels, rows), note

    def labels(self, matrix: FeatureMatrix, options: Options) -> tuple[np.ndarray, bool]:
        """The samples' labels, and whether the file says that they are classes."""
        j = self._label_column(options)
        cells = self.column(j)
        are_classes = self.holds_classes or names_classes(self.names[j])
        rows = self.rows_of(matrix)
        own = np.where(rows < 0, "", cells[rows])
        options = self.with_marks(matrix, options)
        if not self.is_plink and matrix.variants is None:
            return parse_labels(own, options), are_classes
        # The cases may all be among people that the data lacks.
        has_cases = 2 in map(with_point, set(cells))
        return plink_labels(own, options, has_cases or "PAT" in self.names), are_classes

    def only_groups(self, options: Options) -> bool:
        """Whether the file is there for its groups or strata: no column is plainly the label."""
        names = [self.names[j] for j in self._label_candidates(options)]
        is_plain = len(names) == 1 and names[0] != "" and not id_like(names[0])
        return bool(self.groupings(options)) and options.label is None and not is_plain

    def _label_candidates(self, options: Options) -> list[int]:
        others = [j for j in self.others if j not in self.groupings(options).values()]
        others = [j for j in others if self.names[j] and not id_like(self.names[j])] or others
        return [j for j in label_like(self.names) if j in others] or others

    def _label_column(self, options: Options) -> int:
        if options.label is not None:
            return require_column(self.names, len(self.names), options.label)
        if not (others := self._label_candidates(options)):
            raise ValueError("The labels file has the sample IDs, but no column of labels.")
        if len(others) > 1:
            listed = some((self.names[j] or j + 1 for j in others), 40)
            raise ValueError(
                f"It has the columns {listed}. Choose one with --label (label=), or for survival"
                " two, with --time and --event."
            )
        return others[0]

    def label_names(self, options: Options) -> list[str]:
        """The names under which the data may hold these labels, and these groups, too."""
        groups = [self.names[j] for j in self.groupings(options).values()]
        # R calls a nameless vector x.
        names = [n for n in self.names if len(n) > 2 and not id_like(n) and n not in groups]
        if options.outcome_columns:
            return [*map(str, options.outcome_columns), *groups]
        return groups if len(names) > 2 or label_like(names) else names + groups


def read_sample_table(location: Location, encoding: str | None, matrix: Any) -> SampleTable:
    """Without the `matrix` that it describes, only the header is read."""
    given = () if matrix is None or matrix.sample_ids is None else matrix.sample_ids
    ids = set(map(str.casefold, given))
    if location.suffix == ".cls":
        with location.text(encoding) as file:
            return replace(_of_columns([""], [read_cls(file)]), holds_classes=True)
    if location.suffix == ".npy":
        with location.open() as binary, parsing("NumPy"):
            return _of_columns([""], [as_cells(np.load(binary).ravel())])
    if location.suffix == ".parquet":
        from distsel.io.formats._frames import read_parquet_cells

        table = _of_columns(*read_parquet_cells(location))
    else:
        table = _read_text(location, Options(encoding=encoding), ids, matrix)
    if matrix is not None:
        table.key, table.others, table.is_plink = find_key(table, matrix, ids)
    return table


def _of_columns(names: list[str], columns: list[Any]) -> SampleTable:
    return SampleTable(names, lambda j: np.array(columns[j], object), list(range(len(names))))


def _read_text(location: Location, options: Options, ids: set[str], matrix: Any) -> SampleTable:
    with open_table(location, options, ids) as reader:
        layout, known = reader.layout, reader.layout.known
        if known and known.annotations:
            rows = {"sample": layout.names or []} | known.annotations
            return _of_columns(list(rows), [row[known.n_leading :] for row in rows.values()])
        has_repeats = len(set(map(tuple, layout.body.values()))) < len(layout.body)
        if reader.separator == " " and has_repeats:
            # Rows with IDs never repeat, so these are labels such as "not ill".
            return _read_text(location, replace(options, separator="\t"), ids, matrix)
        blocks = [] if matrix is None else list(reader.map(lambda cells: cells))

    # Half a million people's covariates would take gigabytes as strings.
    @lru_cache(4)
    def column(j: int) -> np.ndarray:
        return np.array([cell for block in blocks for cell in block.column(j)], dtype=object)

    names = layout.names or [""] * layout.width
    others = [j for j in range(layout.width) if j not in reader.blank]
    if matrix is None or len(others) > 1:
        return SampleTable(names, column, others, separator=reader.separator)
    # With one entry a line, their count tells whether the first is a header.
    first, *rest = list(filter(None, names)) + column(others[0]).tolist()
    if (id_like(first) or label_like([first]) or len(rest) == len(matrix)) and first not in rest:
        return _of_columns([first], [rest])
    return _of_columns([""], [[first, *rest]])
