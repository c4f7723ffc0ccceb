"""Passes over a matrix that multiple kernel learning and the discriminant both make."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from distsel.data import ColumnSource, ColumnStatistics, read_block
from distsel.engine import Job, Placement, Region, Slot

# Costly work reads the whole model for each block, so a block has at least so many rows.
_COSTLY_ROWS = 512
# Less work than this, in cells times sweeps, is not worth a round trip to a cluster.
_LITTLE_WORK = 2**21
# Sending a cell to a worker takes as long as so many sweeps over it.
_SENDING_SWEEPS = 8


def add_to(total: np.ndarray | None, part: np.ndarray) -> np.ndarray:
    """A running sum that starts as its first part, which saves a sweep over a large matrix."""
    return part if total is None else np.add(total, part, out=total)


def column_statistics(job: Job, source: ColumnSource, weights: Any) -> ColumnStatistics:
    """The weighted means and standard deviations of all columns."""
    placement = job.place(source, job.split(source), constants=weights, keep=False)
    parts = placement.map("summarise columns", _summarize)
    placement.release()
    return ColumnStatistics(
        np.concatenate([part.mean for part in parts]),
        np.concatenate([part.std for part in parts]),
        any(part.has_missing for part in parts),
    )


def _summarize(slot: Slot) -> ColumnStatistics:
    return slot.data.summarize(slot.constants)[0]


def column_products(placement: Placement, vectors: np.ndarray, weights: Any) -> np.ndarray:
    """(X − mean)ᵀ r for each row r of `vectors`: a row for each column of X.

    A block's statistics are taken from `notes["statistics"]`, if an earlier scan left them there.
    """
    return np.vstack(placement.map("weigh columns", _multiply, vectors, weights))


def _multiply(slot: Slot, vectors: np.ndarray, weights: Any) -> np.ndarray:
    if "statistics" in slot.notes:
        return slot.data.product(vectors, slot.notes["statistics"]).T
    return slot.data.summarize(weights, vectors)[1].T


def sum_over_blocks(
    name: str,
    source: ColumnSource,
    function: Callable[..., np.ndarray],
    *model: Any,
    axis: int,
    cost: float = 1.0,
) -> np.ndarray:
    """Add up what blocks contribute to their rows of a prediction.

    `function(source, columns, *model)` gets a block's lazy source and where its columns are.
    `cost` is its work per cell, in sweeps.
    """
    n_rows, width = source.shape
    is_little = n_rows * width * cost <= _LITTLE_WORK
    if source.portable:
        local = is_little and source.asks_cluster
    else:
        local = is_little or cost < _SENDING_SWEEPS
    with Job(name, local=local) as job:
        if cost == 1:
            regions = job.split(source, axis=axis)
        else:
            cell_bytes = source.cell_bytes * cost
            size = max(int(_COSTLY_ROWS * width * cell_bytes), 2**25)
            regions = job.split(source, axis=axis, cell_bytes=cell_bytes, block_bytes=size)
        placement = job.place(source, regions, _stay_lazy, constants=model, keep=False)
        per_thread = placement.scan(name, _contribute, function, read_ahead=False)
    parts = [part for result in per_thread for part in result]
    total = np.zeros((n_rows, parts[0][1].shape[1]))
    for rows, part in parts:
        total[rows] += part
    return total


def _stay_lazy(source: ColumnSource, region: Region) -> ColumnSource:
    return source


def _contribute(slots: Iterable[Slot], function: Any) -> list[tuple[Any, np.ndarray]]:
    """Each span of rows with its result. Neighbouring blocks of the same rows are added up."""
    parts: list[tuple[Any, np.ndarray]] = []
    for slot in slots:
        part = function(slot.data, slot.region.columns, *slot.constants)
        if parts and parts[-1][0] == slot.region.rows:
            part += parts.pop()[1]
        parts.append((slot.region.rows, part))
    return parts


def project(source: ColumnSource, mean: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(X − mean) · directions, block by block, with a missing cell counted as the mean."""
    axis = source.natural_axis()
    return sum_over_blocks("project rows", source, _project, mean, directions, axis=axis)


def _project(
    source: ColumnSource, columns: slice, mean: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    return read_block(source.narrowed()).project(mean[columns], directions[columns])
