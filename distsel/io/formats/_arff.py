"""Weka's ARFF. A nominal attribute becomes a column of zeros and ones for each of its values."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from distsel.engine import RowBatch
from distsel.io._contents import Contents, Options, require
from distsel.io._location import parsing, read_line
from distsel.io.tables._roles import Roles, assign_roles
from distsel.io.tables._table import ParsedRows, assemble, text_columns_error

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_BEFORE_REMARK = re.compile(rf"(?:{_QUOTED}|[^%])*")
_VALUE = re.compile(rf"{_QUOTED}|[^\s,]+")
_WEIGHT = re.compile(r"(?<=[^\s,])[\s,]*\{\s*[\d.eE+-]+\s*\}$")
_TYPE = re.compile(rf"^(@attribute\s+(?:{_QUOTED}|\S+)\s+)(?:(integer)|date\b.*)$", re.I)
_BATCH_CELLS = 2**20


class _PlainLines:
    """The file's lines, in the narrower dialect that the library knows.

    Attributes
    ----------
    dates : the attributes that are dates, which the library is told are strings.
    has_weights : whether any row so far had a weight, which is cut off.
    n_read : how many lines have been read.
    """

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._in_data = False
        self._n_attributes = 0
        self.dates: list[int] = []
        self.has_weights = False
        self.n_read = 0

    def __iter__(self) -> Iterator[str]:
        while line := read_line(self._file):
            self.n_read += 1
            if "%" in line:
                line = _BEFORE_REMARK.match(line)[0]  # type: ignore[index]
            line = line.strip().replace("\t", " ")
            yield self._row(line) if self._in_data else self._declaration(line)

    def _declaration(self, line: str) -> str:
        if found := _TYPE.match(line):
            start, is_integer = found.groups()
            # The library would cut the decimals off a value that is declared whole.
            line = start + ("numeric" if is_integer else "string")
            if not is_integer:
                self.dates.append(self._n_attributes)
        self._n_attributes += line.lower().startswith("@attribute")
        self._in_data = line.lower().startswith("@data")
        return line

    def _row(self, line: str) -> str:
        if line.endswith("}") and (weight := _WEIGHT.search(line, max(len(line) - 60, 0))):
            line = line[: weight.start()]
            self.has_weights = True
        return ",".join(_VALUE.findall(line)) if " " in line and line[0] != "{" else line


def _load(lines: _PlainLines) -> tuple[dict[str, Any], bool]:
    """The library's attributes and lazy rows, and whether the first row is written as sparse."""
    arff = require("arff", "arff")
    rest, head = iter(lines), []
    for line in rest:
        head.append(line)
        if line and line[0] != "@":
            break
    is_sparse = bool(head) and head[-1].startswith("{")
    with parsing("ARFF"):
        form = arff.LOD_GEN if is_sparse else arff.DENSE_GEN
        return arff.load(chain(head, rest), encode_nominal=True, return_type=form), is_sparse


def read_arff(file: IO[str], options: Options) -> Contents:
    lines = _PlainLines(file)
    loaded, is_sparse = _load(lines)
    dates = lines.dates
    names, kinds = (list(part) for part in zip(*loaded["attributes"], strict=True))
    is_class = not options.outcome_columns and isinstance(kinds[-1], list)
    if is_class and names[-1] not in map(_attribute, options.features or ()):
        options = replace(options, label=names[-1], files=())
    options = replace(options, features=None, features_in_rows=False)
    roles = assign_roles(names, len(names), options, lambda j: kinds[j] == "STRING", dates)
    roles.label = roles.label or (None if options.label is None else str(options.label))
    if text := [names[j] for j in roles.numbers if kinds[j] == "STRING"]:
        raise text_columns_error(text, "declared as string")

    # Each feature is an attribute with the code of one of its values, or with -1 for a number.
    # A sparse file leaves out the first value, whose column would be mostly ones.
    outputs = [
        (j, code)
        for j in roles.numbers.tolist()
        for code in (range(is_sparse, len(kinds[j])) if isinstance(kinds[j], list) else [-1])
    ]

    def parsed() -> Iterator[ParsedRows]:
        size = 4096 if is_sparse else max(_BATCH_CELLS // len(names), 1)
        while rows := _next_rows(loaded["data"], size, lines):
            yield _parse_rows(rows, kinds, roles, outputs)

    features = [names[j] if code < 0 else f"{names[j]}={kinds[j][code]}" for j, code in outputs]
    flat = replace(roles, is_measurement=np.ones(len(features), dtype=bool))
    contents = assemble(parsed(), features, flat, options)
    contents.categorical = {name for name, j in roles.kept.items() if isinstance(kinds[j], list)}
    if lines.has_weights:
        contents.notes.append("The file's weights are not used.")
    contents.notes += [f"Left out {names[j]!r}: a date." for j in dates]
    return contents


def _attribute(feature: str) -> str:
    return feature.rpartition("=")[0]


def _next_rows(rows: Iterator[Any], size: int, lines: _PlainLines) -> list[Any]:
    with parsing("ARFF"):
        try:
            return list(islice(rows, size))
        except Exception as error:
            # The library fills this in only while it reads the header.
            error.line = lines.n_read  # type: ignore[attr-defined]
            raise


def _parse_rows(rows: list[Any], kinds: list[Any], roles: Roles, outputs: list[Any]) -> ParsedRows:
    is_sparse = isinstance(rows[0], dict)

    def column(j: int) -> list[Any]:
        cells = [row.get(j, 0) if is_sparse else row[j] for row in rows]
        nominal = isinstance(kinds[j], list)
        # Classes such as {0, 1} are numbers, where that loses nothing.
        whole = nominal and all(re.fullmatch(r"0|-?[1-9]\d*", name) for name in kinds[j])
        names = list(map(int, kinds[j])) if whole else kinds[j]
        return [names[cell] if nominal and cell is not None else cell for cell in cells]

    sources, codes = np.array(outputs).T
    values: Any
    if is_sparse:
        from scipy import sparse

        cells = [(i, j, v) for i, row in enumerate(rows) for j, v in row.items()]
        i, j, v = np.array([c for c in cells if kinds[c[1]] != "STRING"], float).reshape(-1, 3).T
        shape = (len(rows), len(kinds))
        values = sparse.csc_array((v, (i.astype(int), j.astype(int))), shape)[:, sources]
        stored, codes = values.data, np.repeat(codes, np.diff(values.indptr))
    else:
        stored = values = np.array(rows, dtype=object)[:, sources].astype(np.float64)
    stored[...] = np.where((codes < 0) | np.isnan(stored), stored, stored == codes)
    ids = [] if roles.id is None else column(roles.id)
    return ParsedRows(RowBatch(values), ids, {name: column(j) for name, j in roles.kept.items()})
