"""Apply the options that mean the same in every format to what a reader has found."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.data import ColumnSource, as_block, text_ids
from distsel.io._contents import Contents, Options
from distsel.io._labels import typed_labels
from distsel.io._survival import read_survival
from distsel.io.tables._numbers import missing_numbers
from distsel.io.tables._roles import find_column, fitting, names_classes


def apply_options(contents: Contents, options: Options) -> Contents:
    """Mark missing cells, set the IDs and labels, and leave out features.

    Of the columns, only "groups" and "strata" stay.
    """
    matrix = contents.matrix = copy(contents.matrix)
    matrix.source = _with_missing_code(contents, options)
    names: Any = () if matrix.feature_names is None else matrix.feature_names
    width, left_out = matrix.shape[1], []

    def column(wanted: str | int) -> Any:
        beside = list(contents.columns)
        if (j := find_column(beside, 0, wanted)) is not None:
            values = contents.columns[beside[j]]
            return values() if callable(values) else values
        if (j := find_column(names, width, wanted)) is not None:
            left_out.append(j)
            part = matrix.source.subset(columns=np.array([j]))
            return as_block(part.read(), part).to_float().ravel()
        if len(options.files) > 1 and wanted != options.id:
            return None
        known = some([*beside, *names[:9]], len(beside) + 8) or f"numbered 1 to {width}"
        what = "row" if contents.features_in_rows or options.features_in_rows else "column"
        raise ValueError(f"There is no {what} {str(wanted)!r}. They are {known}.")

    if options.id and not contents.is_table:
        matrix.sample_ids, matrix.family_ids = text_ids(column(options.id)), None
    wanted = contents.label if options.label is None else options.label
    as_written = replace(options, **contents.marks)
    if options.time is not None and options.event is not None:
        times, events = column(options.time), column(options.event)
        matrix.labels = None
        if times is not None and events is not None:
            matrix.labels, note = read_survival(times, events, as_written)
            contents.notes.append(note)
    elif wanted is not None and options.labels is None and (values := column(wanted)) is not None:
        tidy = contents.tidy if contents.tidy and not left_out else typed_labels
        matrix.labels = tidy(values, as_written)
        is_declared = find_column(list(contents.categorical), 0, wanted) is not None
        matrix.labels_are_classes = is_declared or names_classes(str(wanted))
        if options.label is None and wanted != "labels":
            contents.notes.append(f"Labels are from {wanted!r}.")
    groupings = {role: column(name) for role, name in options.groupings.items()}

    # In a table, a number has counted the file's columns.
    numbered = 0 if len(names) or contents.is_table else width
    keep = [pattern for pattern in options.keep if pattern not in contents.applied]
    left_out += fitting(names, numbered, options.drop, contents.applied)
    left_out += fitting(names, 0, options.not_features, set())
    if keep and (contents.features_in_rows or len(keep) == len(options.keep)):
        kept = fitting(names, numbered, keep, contents.applied)
        left_out += np.delete(np.arange(width), kept).tolist()
    if left_out:
        contents.leave_out(left_out)
    return replace(contents, columns={role: v for role, v in groupings.items() if v is not None})


def check_options_were_used(parts: list[Contents], options: Options) -> None:
    """Refuse a pattern or a name that fits nothing in any of the files."""
    applied = set().union(*(part.applied for part in parts))
    for verb, patterns in (("drop", options.drop), ("keep", options.keep)):
        if unused := [pattern for pattern in patterns if pattern not in applied]:
            hint = " For a list of samples, --keep needs a file that exists." * (verb == "keep")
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
