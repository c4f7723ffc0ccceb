"""The pass that adds up counts, and refuses what is no count."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import numpy as np

from distsel._messages import some
from distsel.data import (
    ALL,
    ColumnSource,
    FeatureMatrix,
    are_counts,
    compact,
    read_as_stored,
    with_cells,
)
from distsel.engine import Job, Region, Slot

# A cell is held as it was read, as a float64, and in the masks that check it.
_SCRATCH_BYTES = 12


class Totals(NamedTuple):
    """Each row's total and the share of it that is missing, and each column's total.

    `detected` is the number of rows in which a column has a count.
    """

    rows: np.ndarray
    missing: np.ndarray
    columns: np.ndarray
    detected: np.ndarray


class _Flaw(NamedTuple):
    """A cell that is no count."""

    row: int
    column: int
    value: float


def add_up(
    matrix: FeatureMatrix,
    columns: np.ndarray,
    advice: str = "",
    *,
    row_weights: np.ndarray | None = None,
    column_weights: np.ndarray | None = None,
    shares: np.ndarray | None = None,
    local: bool = False,
) -> Totals:
    """One pass over these ascending columns. `advice` ends the error for a cell that is no count.

    A missing cell counts as zero, and its column's entry of `shares` is added to `missing`.
    """
    source = matrix.source.subset(ALL, compact(columns))
    weights = (
        np.ones(len(matrix)) if row_weights is None else row_weights,
        np.ones(len(columns)) if column_weights is None else column_weights,
        np.ones(len(columns)) if shares is None else shares,
    )
    with Job("add up counts", local=local) as job:
        growth = 1 + _SCRATCH_BYTES / (source.dtype.itemsize + 4 * source.sparse)
        axis = 0 if source.by_rows else source.natural_axis()
        regions = job.split(source, axis=axis, cell_bytes=growth * source.cell_bytes)
        placement = job.place(source, regions, _read, keep=False, constants=weights)
        answers = placement.scan("add up counts", _add_blocks)
    if flaws := [answer for answer in answers if isinstance(answer, _Flaw)]:
        row, column, value = min(flaws)
        sample = _place("sample", "row", matrix.sample_ids, row)
        feature = _place("feature", "column", matrix.feature_names, columns[column])
        raise ValueError(
            f"Counts are whole numbers from 0, but {sample} has {value:g} for {feature}. {advice}"
        )
    return Totals._make(np.sum(parts, axis=0) for parts in zip(*answers, strict=True))


def _place(what: str, line: str, names: np.ndarray | None, position: int) -> str:
    return f"{line} {position}" if names is None else f"the {what} {some([names[position]])}"


def _read(source: ColumnSource, region: Region) -> Any:
    return read_as_stored(source)


def _add_blocks(slots: Iterable[Slot]) -> Totals | _Flaw:
    totals = None
    for slot in slots:
        values, code = slot.data, slot.source.missing
        rows, columns = cast(tuple[slice, slice], slot.region)
        row_weights, column_weights, shares = slot.constants
        if totals is None:
            totals = Totals(*np.zeros((2, len(row_weights))), *np.zeros((2, len(shares))))
        stored = values if isinstance(values, np.ndarray) else values.data
        is_sound = are_counts(stored)
        cells = stored.astype(np.float64)
        is_missing = stored != stored
        if code is not None:
            is_missing |= stored == code
        if is_missing.any():
            cells[is_missing], is_sound[is_missing] = 0, True
            totals.missing[rows] += with_cells(values, is_missing) @ shares[columns]
        counts = with_cells(values, cells)
        if not is_sound.all():
            row, column = min(zip(*with_cells(values, ~is_sound).nonzero(), strict=True))
            return _Flaw(
                (rows.start or 0) + row, (columns.start or 0) + column, counts[row, column]
            )
        totals.rows[rows] += counts @ column_weights[columns]
        totals.columns[columns] += row_weights[rows] @ counts
        # In place, since the counts are no longer needed.
        np.minimum(cells, 1, out=cells)
        totals.detected[columns] += np.ones(values.shape[0]) @ with_cells(values, cells)
    assert totals is not None
    return totals
