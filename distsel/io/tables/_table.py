"""Put a table together from its parsed rows, whatever file they come from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.data import ColumnSource, FeatureMatrix, Transposed, mark_counts
from distsel.engine import RowBatch, Spool
from distsel.identity import pedigree_ids
from distsel.io._contents import Contents, Options
from distsel.io.tables._layouts import HTSEQ_TALLIES
from distsel.io.tables._numbers import MISSING
from distsel.io.tables._roles import ROW_NUMBERS, Roles, find_column, label_like, matching_columns

_SUMMARY_ROWS = {"total", "totals", "grand total", "sum", "mean", "average"}


@dataclass
class ParsedRows:
    """Rows that have been parsed. `beside` holds the labels and the like that were among them."""

    batch: RowBatch
    ids: list[Any]
    beside: dict[str, list[Any]]


def parse(
    rows: Any, numbers: Callable[..., np.ndarray], roles: Roles, options: Options
) -> ParsedRows:
    """`rows` give a `row` or a `column` as a list, and `numbers(rows, columns)` their values."""
    ids = [] if roles.id is None else rows.column(roles.id)
    if roles.spare_id is not None:
        spares = rows.column(roles.spare_id)
        ids = [spare if name in MISSING else name for name, spare in zip(ids, spares, strict=True)]
    beside = {name: rows.column(column) for name, column in roles.kept.items()}
    numeric = np.ones(len(rows), dtype=bool)
    if options.features_in_rows:
        # In a gene table the labels and groups are rows, which are taken out of the numbers.
        ids = list(map(str, ids))
        named = (*options.sample_columns, *options.not_features)
        found = [find_column(ids, 0, name) for name in named]
        if options.label is None:
            found += [row for row in label_like(ids) if len(ids[row]) > 1]
        for row in found:
            if row is not None:
                cells = rows.row(row)
                beside[ids[row]], numeric[row] = [cells[j] for j in roles.numbers], False
        ids = [name for name, keep in zip(ids, numeric.tolist(), strict=False) if keep]
    values = numbers(rows if numeric.all() else rows[numeric], roles.numbers)
    return ParsedRows(RowBatch(values), ids, beside)


def assemble(
    parsed: Iterable[ParsedRows], names: Sequence[str] | None, roles: Roles, options: Options
) -> Contents:
    ids: list[Any] = []
    beside: dict[str, list[Any]] = {}

    def batches() -> Iterator[RowBatch]:
        for part in parsed:
            ids.extend(part.ids)
            for name, values in part.beside.items():
                beside.setdefault(name, []).extend(values)
            yield part.batch

    source: ColumnSource = Spool(batches())
    headers = None if names is None else [names[j] for j in roles.numbers.tolist()]
    features, samples, label = headers, ids or None, roles.label
    in_rows = options.features_in_rows
    if in_rows is None:
        in_rows = not HTSEQ_TALLIES.isdisjoint(ids[:5] + ids[-5:])
    if in_rows:
        features, samples = samples, features
        source = Transposed(source)
        label = next((name for name in beside if label_like([name])), None)
    for axis in (samples, ids):
        if axis and str(axis[-1]).casefold() in _SUMMARY_ROWS:
            raise ValueError(f"The last entry, {axis[-1]!r}, sums up the others. Remove it.")
    matrix = FeatureMatrix(source, feature_names=features, sample_ids=samples)
    if roles.family is not None:
        matrix.sample_ids, matrix.family_ids = pedigree_ids(ids, beside["family"])
    columns = {name: np.array(values, dtype=object) for name, values in beside.items()}
    contents = Contents(matrix, columns, label, None, roles.notes, roles.applied, is_table=True)
    contents.features_in_rows = bool(in_rows)
    if features and not HTSEQ_TALLIES.isdisjoint(features):
        tallies = [j for j, name in enumerate(features) if name.startswith(("__", "X__"))]
        contents.notes.append(f"Left out {some(features[j] for j in tallies)}: tallies, not genes.")
        contents.leave_out(tallies)
        mark_counts(contents.matrix)
    return contents


def text_columns_error(titles: Sequence[str], example: str) -> ValueError:
    distinct = list(dict.fromkeys(titles))
    return ValueError(
        f"Text where numbers should be, in column{'s' * (len(distinct) > 1)} {some(distinct)}"
        f" ({example}). Name the labels with --label (or --time and --event) and the IDs with"
        " --id, and leave out other columns with --drop or --keep (in Python: label=, id=, drop=,"
        " keep=)."
    )


def refuse_hidden_ids(contents: Contents, names: Any, roles: Roles, options: Options) -> None:
    """In a file sorted by class, a first column of row numbers or IDs gives away the label."""
    title = names[roles.numbers[0]] if names else str(roles.numbers[0] + 1)
    named = title in (options.features or ()) or matching_columns([title], 0, options.keep, set())
    if options.id is not None or named:
        return
    matrix, in_rows = contents.matrix, contents.features_in_rows
    values = (matrix[:1] if in_rows else matrix[:, :1]).to_numpy().ravel()
    ids = matrix.feature_names if in_rows else matrix.sample_ids
    is_numbered = ids is not None and names and ROW_NUMBERS.fullmatch(names[roles.id])
    has_ids = ids is not None and not (is_numbered and ids[0] in ("0", "1"))
    values = values[values == values].astype(np.float64)
    if len(values) < 3 or (values != np.rint(values)).any() or len(set(values)) < len(values):
        return
    if not has_ids or (len(values) > 4 and (np.diff(values) == 1).all()):
        raise ValueError(
            f"The first column of numbers, {title!r}, holds distinct whole numbers, as IDs do. If"
            f" they are IDs, say --id {title!r} (id=). If they are measurements, say --no-id"
            " (id=False), or name the column that has the IDs."
        )
