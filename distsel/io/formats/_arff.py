"""Weka's ARFF. A nominal attribute becomes a column of zeros and ones for each of its values."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from distsel.io._contents import Contents, Options, require
from distsel.io._location import parsing, read_line
from distsel.io._spool import Band
from distsel.io.tables._roles import Roles, assign_roles, label_like
from distsel.io.tables._table import Piece, assemble, text_columns_error

LOOKS_LIKE = re.compile(r"^\s*@relation\s", re.I | re.M)

_INTEGER = re.compile(r"^(@attribute .* )integer$", re.I)
_BATCH_CELLS = 2**20


def read_arff(file: IO[str], options: Options) -> Contents:
    arff = require("arff", "arff")
    lines = (line.replace("\t", " ").strip() for line in iter(lambda: read_line(file), ""))
    head, in_data = [], False
    for line in lines:
        # The library would cut the decimals off a value that is declared whole.
        head.append(_INTEGER.sub(r"\1numeric", line))
        if in_data and line and line[0] != "%":
            break
        in_data = in_data or line.lower().startswith("@data")
    is_sparse = bool(head) and head[-1].startswith("{")
    with parsing("ARFF"):
        form = arff.LOD_GEN if is_sparse else arff.DENSE_GEN
        counted = _Counted(chain(head, lines))
        loaded = arff.load(counted, encode_nominal=True, return_type=form)
    names, kinds = (list(part) for part in zip(*loaded["attributes"], strict=True))
    if options.label is None and isinstance(kinds[-1], list) and not label_like(names):
        label = None if names[-1] in map(_attribute, options.features or ()) else names[-1]
        options = replace(options, label=label)
    options = replace(options, features=None, features_in_rows=False)
    roles = assign_roles(names, len(names), options, lambda j: kinds[j] == "STRING")
    roles.label = roles.label or (None if options.label is None else str(options.label))
    if text := [names[j] for j in roles.numbers if kinds[j] == "STRING"]:
        raise text_columns_error(text, "declared as string")

    # A sparse file leaves out the first value, whose column would be mostly ones.
    outputs = [
        (j, code)
        for j in roles.numbers.tolist()
        for code in (range(is_sparse, len(kinds[j])) if isinstance(kinds[j], list) else [-1])
    ]

    def pieces() -> Iterator[Piece]:
        size = 4096 if is_sparse else max(_BATCH_CELLS // len(names), 1)
        while rows := _next_rows(loaded["data"], size, counted):
            yield _piece(rows, kinds, roles, outputs)

    features = [names[j] if code < 0 else f"{names[j]}={kinds[j][code]}" for j, code in outputs]
    # The header has declared what is a measurement.
    flat = replace(roles, numbers=np.arange(len(features)))
    return assemble(pieces(), features, flat, replace(options, id=False))


class _Counted:
    """Lines, and how many have been read."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines, self.count = lines, 0

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        self.count += 1
        return next(self._lines)


def _attribute(feature: str) -> str:
    return feature.rpartition("=")[0]


def _next_rows(rows: Iterator[Any], count: int, lines: _Counted) -> list[Any]:
    with parsing("ARFF"):
        try:
            return list(islice(rows, count))
        except Exception as error:
            # The library fills this in only while it reads the header.
            error.line = lines.count  # type: ignore[attr-defined]
            raise


def _piece(rows: list[Any], kinds: list[Any], roles: Roles, outputs: list[Any]) -> Piece:
    is_sparse = isinstance(rows[0], dict)

    def column(j: int) -> list[Any]:
        cells = [row.get(j, 0) if is_sparse else row[j] for row in rows]
        nominal = isinstance(kinds[j], list)
        return [kinds[j][cell] if nominal and cell is not None else cell for cell in cells]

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
    return Piece(Band(values), ids, {name: column(j) for name, j in roles.kept.items()})
