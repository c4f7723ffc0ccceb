"""Apply the options that mean the same in every format to what a reader has found."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.data import ColumnSource, as_block, text_ids
from distsel.io._contents import Contents, Options
from distsel.io._labels import typed_labels
from distsel.io._survival import read_survival
from distsel.io.tables._numbers import missing_numbers
from distsel.io.tables._roles import find_column, matching_columns, names_classes


def apply_options(contents: Contents, options: Options) -> Contents:
    """Mark missing cells, set the IDs and labels, and leave out features.

    Of the columns, only "groups" and "strata" stay.
    """
    matrix = contents.matrix = copy(contents.matrix)
    matrix.source = _with_missing_code(contents, options)
    columns = _NamedColumns(contents, options)
    if options.id and not contents.is_table:
        matrix.sample_ids, matrix.family_ids = text_ids(columns.take(options.id)), None
    _set_labels(contents, options, columns)
    groupings = {role: columns.take(name) for role, name in options.groupings.items()}
    left_out = columns.taken_features + _unwanted_features(contents, options)
    if left_out:
        contents.leave_out(left_out)
    return replace(contents, columns={role: v for role, v in groupings.items() if v is not None})


@dataclass
class _NamedColumns:
    """Finds the columns that options name: beside the matrix, or else among its features."""

    contents: Contents
    options: Options
    taken_features: list[int] = field(default_factory=list)

    def take(self, wanted: str | int) -> Any:
        """The column's values, or None if another of several files may have it."""
        contents, options, matrix = self.contents, self.options, self.contents.matrix
        beside = list(contents.columns)
        if (j := find_column(beside, 0, wanted)) is not None:
            values = contents.columns[beside[j]]
            return values() if callable(values) else values
        names, width = _feature_names(contents), matrix.shape[1]
        if (j := find_column(names, width, wanted)) is not None:
            self.taken_features.append(j)
            part = matrix.source.subset(columns=np.array([j]))
            return as_block(part.read(), part).to_float().ravel()
        if len(options.files) > 1 and wanted != options.id:
            return None
        known = some([*beside, *names[:9]], len(beside) + 8) or f"numbered 1 to {width}"
        what = "row" if contents.features_in_rows or options.features_in_rows else "column"
        raise ValueError(f"There is no {what} {str(wanted)!r}. They are {known}.")


def _feature_names(contents: Contents) -> Any:
    names = contents.matrix.feature_names
    return () if names is None else names


def _set_labels(contents: Contents, options: Options, columns: _NamedColumns) -> None:
    """Make the matrix's labels of the columns that the options or the reader have named."""
    matrix = contents.matrix
    as_written = replace(options, **contents.dialect)
    if options.time is not None and options.event is not None:
        times, events = columns.take(options.time), columns.take(options.event)
        matrix.labels = None
        if times is not None and events is not None:
            matrix.labels, note = read_survival(times, events, as_written)
            contents.notes.append(note)
        return

    wanted = contents.label if options.label is None else options.label
    if wanted is None or options.labels is not None:
        return
    values = columns.take(wanted)
    if values is None:
        return
    if contents.make_labels and not columns.taken_features:
        matrix.labels = contents.make_labels(values, as_written)
    else:
        matrix.labels = typed_labels(values, as_written)
    is_declared = find_column(list(contents.categorical), 0, wanted) is not None
    matrix.labels_are_classes = is_declared or names_classes(str(wanted))
    if options.label is None and wanted != "labels":
        contents.notes.append(f"Labels are from {wanted!r}.")


def _unwanted_features(contents: Contents, options: Options) -> list[int]:
    """The features that `drop`, `keep` and `not_features` leave out."""
    names, width = _feature_names(contents), contents.matrix.shape[1]
    # A table's reader has applied the patterns that are numbers, which count the file's columns.
    n_numbered = 0 if len(names) or contents.is_table else width
    keep = [pattern for pattern in options.keep if pattern not in contents.applied]
    unwanted = matching_columns(names, n_numbered, options.drop, contents.applied)
    unwanted += matching_columns(names, 0, options.not_features, set())
    if keep and (contents.features_in_rows or len(keep) == len(options.keep)):
        kept = matching_columns(names, n_numbered, keep, contents.applied)
        unwanted += np.delete(np.arange(width), kept).tolist()
    return unwanted


def check_options_were_used(parts: list[Contents], options: Options) -> None:
    """Refuse a pattern or a name that fits nothing in any of the files."""
    applied = set().union(*(part.applied for part in parts))
    for verb, patterns in (("drop", options.drop), ("keep", options.keep)):
        if unused := [pattern for pattern in patterns if pattern not in applied]:
            hint = " For a list of samples, --keep needs a file that exists."
            hint = hint if verb == "keep" else ""
            raise ValueError(
                f"Nothing to {verb} is named {unused[0]!r}. Wildcards are * and ?.{hint}"
            )
    if (named := options.outcome_columns) and all(part.matrix.labels is None for part in parts):
        columns = "a column" if len(named) == 1 else "both of the columns"
        raise ValueError(f"None of the files has {columns} {some(named)}.")
    for role, name in options.groupings.items():
        if not any(role in part.columns for part in parts):
            raise ValueError(f"None of the files has a column {str(name)!r}.")
    if (options.drop or named) and not any(part.matrix.shape[1] for part in parts):
        raise ValueError("No feature is left. See --drop and --keep.")


def _with_missing_code(contents: Contents, options: Options) -> ColumnSource:
    source = contents.matrix.source
    codes = [code for code in missing_numbers(options.missing) if code != source.missing]
    has_labels = options.labels is not None or options.outcome_columns or contents.label
    if source.dtype.kind != "f":
        limits = np.iinfo(np.uint8 if source.dtype == bool else source.dtype)
        possible = [int(c) for c in codes if limits.min <= c <= limits.max and c % 1 == 0]
        # A table's dtype follows its values, and the code may be meant for the labels.
        if possible != codes and not (contents.is_table or has_labels):
            raise ValueError(f"missing={codes[0]:g} cannot occur in a matrix of {source.dtype}.")
        codes = list(possible)
    if not codes or (contents.matrix.variants is not None and has_labels):
        return source
    if len(codes) > 1 or source.missing is not None:
        raise ValueError("Only one number can mark the missing cells of a matrix.")
    if source.sparse and codes[0] == 0:
        raise ValueError("missing=0 cannot be used with a sparse matrix, whose zeros are values.")
    marked = source.subset()
    marked.missing = codes[0]
    return marked
