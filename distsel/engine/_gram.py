"""The memory plan of jobs that sum square matrices, such as Gram and scatter matrices."""

from __future__ import annotations

from math import isqrt
from typing import Any

from distsel.data import TILE_CELLS, ColumnSource
from distsel.engine._job import BLOCKS_IN_FLIGHT, Job
from distsel.engine._placement import Placement
from distsel.engine._plan import require_memory

PRODUCT_DEPTH = 1024
"""The columns of a tile Z whose Z Zᵀ is added to a sum. With fewer, the additions take the time."""


def require_squares(
    job: Job, size: int, what: str, *, on_driver: float, per_thread: float, unit: str = "rows"
) -> None:
    """Refuse a job unless so many float64 matrices of `size` x `size` fit where they are needed."""
    limits = [
        (job.driver_budget, 8 * on_driver, "on the driver"),
        (job.roomiest_thread_budget, 8 * per_thread, "for each worker thread"),
    ]
    # The tighter of the two limits is the one to report.
    budget, cell_bytes, where = max(limits, key=lambda limit: limit[1] / max(limit[0], 1))
    what = f"{what}, for its {size:,} x {size:,} matrices,"
    advice = f"use at most {isqrt(int(budget / cell_bytes)):,} {unit}"
    require_memory(cell_bytes * size**2, budget, what, where, advice)


def place_for_products(
    job: Job, source: ColumnSource, axis: int, constants: Any, keep: bool = True
) -> Placement:
    """Blocks of whole columns (or rows), with room for each thread to sum their products."""
    regions = job.split(source, axis=axis)
    size = source.shape[1 - axis]
    depth = max(source.subset(*region).shape[axis] for region in regions)
    blocks = 0 if source.resident else BLOCKS_IN_FLIGHT * size * depth * source.block_cell_bytes
    tile = 8 * min(size * depth, max(size * PRODUCT_DEPTH, TILE_CELLS))
    sum_and_term = 2 * 8 * size**2
    # `require_squares` has checked the two matrices. The rest is small, and no reason to refuse.
    scratch = max(min(sum_and_term + blocks + tile, job.roomiest_thread_budget), blocks)
    return job.place(source, regions, constants=constants, scratch_bytes=scratch, keep=keep)
