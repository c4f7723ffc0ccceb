"""Weka's ARFF. A nominal attribute becomes a column of zeros and ones for each of its values."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, islice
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


def _plain_lines(file: IO[str], notes: dict[str, None], dates: list[int]) -> Iterator[str]:
    """The lines, in the narrower dialect that the library knows."""
    in_data, n_attributes = False, 0
    while line := read_line(file):
        line = (_BEFORE_REMARK.match(line)[0] if "%" in line else line).strip()  # type: ignore[index]
        line = line.replace("\t", " ")
        if not in_data:
            # The library would cut the decimals off a value that is declared whole.
            if found := _TYPE.match(line):
                line = found[1] + ("numeric" if found[2] else "string")
                dates += [] if found[2] else [n_attributes]
            n_attributes += line.lower().startswith("@attribute")
            in_data = line.lower().startswith("@data")
        else:
            if line.endswith("}") and (weight := _WEIGHT.search(line, max(len(line) - 60, 0))):
                line, notes["The file's weights are not used."] = line[: weight.start()], None
            line = ",".join(_VALUE.findall(line)) if " " in line and line[0] != "{" else line
        yield line


def read_arff(file: IO[str], options: Options) -> Contents:
    arff, notes, dates = require("arff", "arff"), dict[str, None](), list[int]()
    lines, head, counter = _plain_lines(file, notes, dates), [], count()
    for line in lines:
        head.append(line)
        if line and line[0] != "@":
            break
    is_sparse = bool(head) and head[-1].startswith("{")
    with parsing("ARFF"):
        form = arff.LOD_GEN if is_sparse else arff.DENSE_GEN
        counted = (line for line, _ in zip(chain(head, lines), counter, strict=False))
        loaded = arff.load(counted, encode_nominal=True, return_type=form)
    names, kinds = (list(part) for part in zip(*loaded["attributes"], strict=True))
    is_class = not options.outcome_columns and isinstance(kinds[-1], list)
    if is_class and names[-1] not in map(_attribute, options.features or ()):
        options = replace(options, label=names[-1], files=())
    options = replace(options, features=None, features_in_rows=False)
    roles = assign_roles(names, len(names), options, lambda j: kinds[j] == "STRING", dates)
    roles.label = roles.label or (None if options.label is None else str(options.label))
    if text := [names[j] for j in roles.numbers if kinds[j] == "STRING"]:
        raise text_columns_error(text, "declared as string")

    # A sparse file leaves out the first value, whose column would be mostly ones.
    outputs = [
        (j, code)
        for j in roles.numbers.tolist()
        for code in (range(is_sparse, len(kinds[j])) if isinstance(kinds[j], list) else [-1])
    ]

    def pieces() -> Iterator[ParsedRows]:
        size = 4096 if is_sparse else max(_BATCH_CELLS // len(names), 1)
        while rows := _next_rows(loaded["data"], size, counter):
            yield _piece(rows, kinds, roles, outputs)

    features = [names[j] if code < 0 else f"{names[j]}={kinds[j][code]}" for j, code in outputs]
    flat = replace(roles, free=np.ones(len(features), dtype=bool))
    contents = assemble(pieces(), features, flat, options)
    contents.categorical = {name for name, j in roles.kept.items() if isinstance(kinds[j], list)}
    contents.notes += [*notes, *(f"Left out {names[j]!r}: a date." for j in dates)]
    return contents


def _attribute(feature: str) -> str:
    return feature.rpartition("=")[0]


def _next_rows(rows: Iterator[Any], size: int, counter: Iterator[int]) -> list[Any]:
    with parsing("ARFF"):
        try:
            return list(islice(rows, size))
        except Exception as error:
            # The library fills this in only while it reads the header.
            error.line = next(counter)  # type: ignore[attr-defined]
            raise


def _piece(rows: list[Any], kinds: list[Any], roles: Roles, outputs: list[Any]) -> ParsedRows:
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
