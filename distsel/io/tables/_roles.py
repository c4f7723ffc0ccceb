"""Decide which columns of a table are IDs, labels and features."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.io._contents import Options

_SUBJECT = "sample|patient|subject|participant|specimen|individual|donor|record"
ROW_NUMBERS = re.compile(r"|unnamed: \d+(\.\d)?|__index_level_\d+__|\.\.\.1", re.I)
# Wherever such a column stands, it is no measurement.
_ID = re.compile(
    rf"(.*[ _.-])?id|iid|({_SUBJECT})([ _.-]?(id|no\.?|nr\.?|num|number|name|code|#))?"
    r"|(case|row|cell)[ _.-]?id|id[ _.-](ref|no|number|[12])",
    re.I,
)
_LEADING_ID = re.compile(
    r"#|no\.?|nr\.?|index|idx|rows?([ _.]?names?)?|name|barcode|[fp]id|gene(id|s)?|probe|feature",
    re.I,
)
_LABEL = re.compile(r"(class[ _.]?)?labels?|class(es)?|target|outcome|diagnosis|phenotype|y", re.I)


@dataclass
class Roles:
    """A table's columns, by position.

    Attributes
    ----------
    is_measurement : which have no other role, and so hold measurements.
    id, spare_id, family : what names the rows, those where the first is empty, and PLINK's FID.
    kept : those that go with the samples, under the name that was asked for.
    label : which of `kept` holds the labels, unless the user has named one.
    applied : the patterns of `drop` and `keep` that fit a column.
    """

    is_measurement: np.ndarray
    id: int | None = None
    spare_id: int | None = None
    family: int | None = None
    kept: dict[str, int] = field(default_factory=dict)
    label: str | None = None
    applied: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.flatnonzero(self.is_measurement)


def find_column(names: Any, width: int, wanted: str | int) -> int | None:
    """The column of this name, in any letter case, or else of this number, counted from 1."""
    text = str(wanted).strip()
    for spelling in (str, str.casefold) if names is not None else ():
        target = spelling(text)
        found = [j for j, name in enumerate(map(spelling, names)) if name == target]
        if len(found) > 1:
            raise ValueError(
                f"Columns {found[0] + 1} and {found[1] + 1} are both named {text!r}. Rename one."
            )
        if found:
            return found[0]
    return int(text) - 1 if text.isdecimal() and 1 <= int(text) <= width else None


def require_column(names: Sequence[str] | None, width: int, wanted: str | int) -> int:
    if (column := find_column(names, width, wanted)) is not None:
        return column
    known = some(names) if names and any(names) else f"numbered from 1 to {width}"
    raise ValueError(f"There is no column {str(wanted)!r}. The columns are {known}.")


def label_like(names: Sequence[str]) -> list[int]:
    found = [j for j, is_label in enumerate(map(_LABEL.fullmatch, names)) if is_label]
    coordinates = "x" in names or "X" in names or len(found) > 1
    return [j for j in found if not (coordinates and names[j] in "yY")]


def only_label(names: Sequence[str]) -> str | None:
    return names[found[0]] if len(found := label_like(names)) == 1 else None


def names_classes(name: str) -> bool:
    """Whether a column's name says that it holds classes. A "label" may be any number."""
    return bool(re.fullmatch(r"class(es|[ _.]?labels?)?|gnd", name, re.I))


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def id_like(name: str) -> bool:
    return is_id(name) or bool(_LEADING_ID.fullmatch(name))


def heads_a_column(cell: str, options: Options) -> bool:
    """Whether this is a word that only a header would hold."""
    if options.features_in_rows and _LABEL.fullmatch(cell):
        return False
    named = [options.id, *options.drop]
    named += [] if options.features_in_rows else options.sample_columns
    given = cell.casefold() in (str(name).casefold() for name in named if name)
    return given or id_like(cell) or (len(cell) > 1 and bool(_LABEL.fullmatch(cell)))


def assign_roles(
    names: Sequence[str] | None,
    width: int,
    options: Options,
    holds_names: Callable[[int], bool],
    excluded: Sequence[int] = (),
    id: int | None = None,
) -> Roles:
    """`holds_names(column)` says whether a column is text that could tell the rows apart.

    The format may say that `excluded` columns hold no measurements, and that `id` names the rows.
    """
    roles = Roles(np.ones(width, dtype=bool))
    is_measurement = roles.is_measurement
    is_measurement[list(excluded)] = False
    is_measurement[matching_columns(names, width, options.drop, roles.applied)] = False
    if not options.features_in_rows:
        _set_aside(roles, names, options, holds_names)
    if options.id is not False:
        roles.id = id if options.id is None else require_column(names, width, options.id)
        if roles.id is not None:
            is_measurement[roles.id] = False
        if options.id is None and not options.features_in_rows:
            _find_pedigree(roles, names)
        _find_ids(roles, names, options, holds_names)
    if kept := matching_columns(names, width, options.keep, roles.applied):
        is_measurement &= np.isin(np.arange(width), kept)
    if names is not None and options.features is not None and not options.features_in_rows:
        needed = {*options.features, *(re.sub(r" \(\d+\)$", "", f) for f in options.features)}
        used = is_measurement & np.array([name in needed for name in names])
        if used.any():
            is_measurement &= used
    if not is_measurement.any():
        why = "See --drop and --keep." if roles.applied else "Is the separator an unusual one?"
        raise ValueError(f"No column of numbers is left. {why}")
    return roles


def matching_columns(
    names: Sequence[str] | None, width: int, patterns: Iterable[str], applied: set[str]
) -> list[int]:
    """The columns that any pattern names or numbers. Those that match are added to `applied`."""
    columns = []
    for pattern in patterns:
        fits = re.compile(f"{fnmatch.translate(pattern)}|{re.escape(pattern)}$", re.I).match
        found = [j for j, name in enumerate(() if names is None else names) if fits(name)]
        if not found and (numbered := find_column(None, width, pattern)) is not None:
            found = [numbered]
        if found:
            columns += found
            applied.add(pattern)
    return columns


def _set_aside(
    roles: Roles, names: Sequence[str] | None, options: Options, holds_names: Callable[[int], bool]
) -> None:
    """Take the labels, the groups and their like out of the measurements."""
    is_measurement = roles.is_measurement
    # Of several files, one is enough to have the column.
    find = find_column if len(options.files) > 1 else require_column
    for wanted in options.sample_columns:
        if (column := find(names, len(is_measurement), wanted)) is not None:
            roles.kept[str(wanted)], is_measurement[column] = column, False
    if names is None:
        return
    for name in options.not_features:
        column = find_column(names, 0, name)
        if column is not None and is_measurement[column] and not holds_names(column):
            is_measurement[column] = False
            roles.notes.append(f"Left out column {names[column]!r}, which the labels file has too.")
    if options.label is None:
        needed = set(options.features or ())
        found = [j for j in label_like(names) if is_measurement[j] and names[j] not in needed]
        has_others = options.labels is not None or options.time is not None
        if len(found) > 1 and not has_others and options.features is None:
            raise ValueError(
                f"Each of the columns {some(names[j] for j in found)} may hold the labels. Choose"
                " one with --label (label=), and leave out any that gives it away with --drop."
            )
        is_measurement[found] = False
        if found and has_others:
            roles.notes.append(f"Left out {some(names[j] for j in found)}: labels, not features.")
        elif len(found) == 1:
            roles.label = names[found[0]]
            roles.kept[roles.label] = found[0]


def _find_pedigree(roles: Roles, names: Sequence[str] | None) -> None:
    """PLINK names people by IID, within the family that FID names."""
    first = [name.lstrip("#").upper() for name in (names or ())[:4]]
    if {"FID", "IID"} <= set(first):
        roles.family, roles.id = first.index("FID"), first.index("IID")
        roles.is_measurement[[roles.family, roles.id]] = False
        roles.kept["family"] = roles.family


def _id_columns(
    roles: Roles, names: Sequence[str] | None, options: Options, holds_names: Callable[[int], bool]
) -> tuple[list[int], list[int]]:
    """The columns that are headed like row numbers, and the others that seem to hold IDs."""
    is_measurement = roles.is_measurement
    needed = set(options.features or ())
    numbering, found = [], []
    # Row numbers that one program wrote may follow those of another.
    for column in np.flatnonzero(is_measurement)[:4].tolist():
        name = None if names is None else names[column]
        if name is not None and ROW_NUMBERS.fullmatch(name):
            numbering.append(column)
            continue
        if (name and id_like(name) and name not in needed) or (
            roles.id is None and holds_names(column) and not any(map(holds_names, numbering))
        ):
            found.append(column)
        break
    if names is not None:
        anywhere = (j for j, is_id in enumerate(map(_ID.fullmatch, names)) if is_id)
        found += [
            j for j in anywhere if is_measurement[j] and j not in found and names[j] not in needed
        ]
        last = len(is_measurement) - 1 - int(is_measurement[::-1].argmax())
        if not found and is_measurement[last] and id_like(names[last]) and holds_names(last):
            found.append(last)
    return numbering, found


def _find_ids(
    roles: Roles, names: Sequence[str] | None, options: Options, holds_names: Callable[[int], bool]
) -> None:
    """Take all IDs out of the measurements, and let the likeliest name the rows."""
    numbering, found = _id_columns(roles, names, options, holds_names)
    candidates = sorted(numbering, key=holds_names, reverse=True)
    named_rows = bool(candidates) and holds_names(candidates[0])
    candidates = candidates + found if named_rows else found + candidates
    roles.is_measurement[candidates] = False
    if roles.id is None and candidates:
        roles.id = candidates.pop(0)
        title = repr(names[roles.id]) if names and names[roles.id] else roles.id + 1
        what = "Feature names" if options.features_in_rows else "Sample IDs"
        roles.notes.append(f"{what} are from column {title}.")
    if names and (others := [names[j] for j in candidates if j not in numbering]):
        roles.notes.append(f"Left out {some(others)}: IDs, not features.")
