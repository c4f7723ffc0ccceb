"""Put a table together from its pieces, whatever file they come from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from distsel.data import ColumnSource
from distsel.io._chunks import keep_for_store
from distsel.io._contents import Contents, Options, oriented, some
from distsel.io._location import Location
from distsel.io._spool import Band, Spool
from distsel.io.tables._roles import Roles, find_column, label_like

_SUMMARY_ROWS = {"total", "totals", "grand total", "sum", "mean", "average"}


class Rows(Protocol):
    """Some consecutive rows of a table."""

    def __len__(self) -> int: ...
    def column(self, column: int) -> list[Any]: ...
    def row(self, row: int) -> list[Any]: ...
    def numbers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray: ...


@dataclass
class Piece:
    """Rows that have been parsed. `beside` holds the labels and the like that were among them."""

    band: Band
    ids: list[Any]
    beside: dict[str, list[Any]]


def parse(rows: Rows, roles: Roles, options: Options) -> Piece:
    ids = [] if roles.id is None else rows.column(roles.id)
    beside = {name: rows.column(column) for name, column in roles.kept.items()}
    numeric = np.ones(len(rows), dtype=bool)
    if options.features_in_rows:
        ids = list(map(str, ids))
        named = (options.label, options.groups, *options.not_features)
        found = [find_column(ids, 0, name) for name in named if name is not None]
        if options.label is None:
            found += [row for row in label_like(ids) if len(ids[row]) > 1]
        for row in found:
            if row is not None:
                cells = rows.row(row)
                beside[ids[row]], numeric[row] = [cells[j] for j in roles.numbers], False
        ids = [name for name, keep in zip(ids, numeric.tolist(), strict=False) if keep]
    return Piece(Band(rows.numbers(np.flatnonzero(numeric), roles.numbers)), ids, beside)


def assemble(
    pieces: Iterable[Piece], names: Sequence[str] | None, roles: Roles, options: Options
) -> Contents:
    ids: list[Any] = []
    beside: dict[str, list[Any]] = {}

    def bands() -> Iterator[Band]:
        for piece in pieces:
            ids.extend(piece.ids)
            for name, values in piece.beside.items():
                beside.setdefault(name, []).extend(values)
            yield piece.band

    store = Location(options.store, options.storage_options) if options.store else None
    spool: ColumnSource
    if store and store.local and not options.features_in_rows:
        spool = keep_for_store(bands(), Path(store.path))
    else:
        spool = Spool(bands())
    _refuse_hidden_ids(spool, names, roles, options)
    headers = None if names is None else [names[j] for j in roles.numbers]
    features, samples = headers, ids or None
    label = roles.label
    if options.features_in_rows:
        features, samples = samples, features
        label = next((name for name in beside if label_like([name])), None)
    for axis in (samples, ids):
        if axis and str(axis[-1]).casefold() in _SUMMARY_ROWS:
            raise ValueError(f"The last entry, {axis[-1]!r}, sums up the others. Remove it.")
    columns = {name: np.array(values, dtype=object) for name, values in beside.items()}
    source = oriented(spool, options)
    return Contents(
        source, features, samples, columns, label, roles.dropped, roles.notes, id_applied=True
    )


def text_columns_error(titles: Sequence[str], example: str) -> ValueError:
    distinct = list(dict.fromkeys(titles))
    return ValueError(
        f"Text where numbers should be, in column{'s' * (len(distinct) > 1)} {some(distinct)}"
        f" ({example}). Name the labels with --label and the IDs with --id, and leave out other"
        " columns with --drop (in Python: label=, id=, drop=)."
    )


def _refuse_hidden_ids(
    spool: ColumnSource, names: Sequence[str] | None, roles: Roles, options: Options
) -> None:
    """In a file sorted by class, row numbers or IDs would give away the label."""
    column = int(roles.numbers[0])
    name = names[column] if names else str(column + 1)
    if options.id is not None or spool.shape[0] < 3 or name in (options.features or ()):
        return
    values = spool.read(columns=slice(0, 1)).ravel()
    values = values[values == values].astype(np.float64)
    if len(values) < 3 or (values != np.rint(values)).any() or len(set(values)) < len(values):
        return
    if roles.id is None or (len(values) > 4 and (np.diff(values) == 1).all()):
        raise ValueError(
            f"The first column of numbers, {name!r}, holds distinct whole numbers, as IDs do. If"
            f" they are IDs, say --id {name!r} (id=). If they are measurements, say --no-id"
            " (id=False), or name the column that has the IDs."
        )
