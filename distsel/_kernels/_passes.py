"""Passes over a matrix that multiple kernel learning and the discriminant both make."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import isqrt
from typing import Any

import numpy as np

from distsel.data import TILE_CELLS, Block, ColumnSource, ColumnStatistics, read_block
from distsel.engine import Job, Placement, Region, Slot, require_memory

PRODUCT_DEPTH = 1024
"""A tile whose product with itself is summed must be this deep to repay the addition."""

_COSTLY_ROWS = 512
# Below this, starting a job takes longer than the work.
_DIRECT_CELLS = 2**21
_SENDING_SWEEPS = 8


def add_to(total: np.ndarray | None, part: np.ndarray) -> np.ndarray:
    """A running sum that starts as its first part, which saves a sweep over a large matrix."""
    return part if total is None else np.add(total, part, out=total)


def require_squares(
    job: Job, size: int, what: str, *, on_driver: float, per_thread: float, unit: str = "rows"
) -> None:
    """Refuse a job unless so many float64 matrices of `size` x `size` fit where they are needed."""
    limits = [
        (job.driver_budget, 8 * on_driver, "on the driver"),
        (job.roomiest_thread_budget, 8 * per_thread, "for each worker thread"),
    ]
    budget, cell_bytes, where = max(limits, key=lambda limit: limit[1] / max(limit[0], 1))
    what = f"{what}, for its {size:,} x {size:,} matrices,"
    advice = f"use at most {isqrt(int(budget / cell_bytes)):,} {unit}"
    require_memory(cell_bytes * size**2, budget, what, where, advice)


def place_for_products(
    job: Job, source: ColumnSource, axis: int, constants: Any, keep: bool = True
) -> Placement:
    """Blocks of whole columns (or rows), with room for each thread to sum their squares."""
    regions = job.split(source, axis=axis)
    size = source.shape[1 - axis]
    depth = max(source.subset(r.rows, r.columns).shape[axis] for r in regions)
    blocks = 0 if source.resident else 3 * size * depth * source.block_cell_bytes
    tile = 8 * min(size * depth, max(size * PRODUCT_DEPTH, TILE_CELLS))
    # What comes on top of the two squares is modest, and no reason to refuse a job.
    scratch = max(min(16 * size**2 + blocks + tile, job.roomiest_thread_budget), blocks)
    return job.place(source, regions, constants=constants, scratch_bytes=scratch, keep=keep)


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
    `cost` is its work per cell, in sweeps. Little work on a matrix in memory is done at once.
    """
    n_rows, width = source.shape
    if (source.asks_cluster or not source.portable) and n_rows * width * cost <= _DIRECT_CELLS:
        return function(source, slice(None), *model)
    # Sending a cell to a worker takes as long as many sweeps.
    with Job(name, local=not source.portable and cost < _SENDING_SWEEPS) as job:
        weighed = None if cost == 1 else source.cell_bytes * cost
        # Costly work goes over the whole model for each block, which only many rows repay.
        size = max(int(_COSTLY_ROWS * width * weighed), 2**25) if weighed else None
        regions = job.split(source, axis=axis, cell_bytes=weighed, block_bytes=size)
        placement = job.place(source, regions, _stay_lazy, constants=model, keep=False)
        lanes = placement.scan(name, _contribute, function, read_ahead=False)
    parts = [part for lane in lanes for part in lane]
    total = np.zeros((n_rows, parts[0][1].shape[1]))
    for rows, part in parts:
        total[rows] += part
    return total


def _stay_lazy(source: ColumnSource, region: Region) -> ColumnSource:
    return source


def _contribute(slots: Iterable[Slot], function: Any) -> list[tuple[Any, np.ndarray]]:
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
    return project_block(read_block(source.narrowed()), mean[columns], directions[columns])


def project_block(block: Block, mean: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """`project`, for a block that is at hand."""
    return block.project(mean, directions)
