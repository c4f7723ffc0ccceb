"""Place a matrix that is stored by rows (CSR) as blocks of rows, so that it is never turned."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from distsel.data import ALL, ColumnSource
from distsel.engine._cache import Slot
from distsel.engine._job import BLOCKS_IN_FLIGHT, Job, Placement
from distsel.engine._plan import Region

# Reading some rows of a file also takes a few of these.
_BLOCK_BYTES = 16 * 2**20


def place_rows(
    job: Job,
    source: ColumnSource,
    working_bytes: int = 0,
    *,
    keep: bool = True,
    constants: Any = None,
) -> Placement:
    """Blocks whose data is a CSR array. A scan needs `working_bytes` on each thread."""
    regions = job.split(source, axis=0, block_bytes=_BLOCK_BYTES)
    sizes = np.array([source.subset(*region).nbytes for region in regions])
    scratch = BLOCKS_IN_FLIGHT * sizes.max() + working_bytes
    options = {"kept_bytes": sizes, "scratch_bytes": scratch, "keep": keep, "constants": constants}
    return job.place(source, regions, _read_rows, **options)


def gather_columns(placement: Placement, columns: np.ndarray) -> Any:
    """These columns of all blocks of rows, as a CSC array. However few, they take a pass."""
    lanes = placement.scan("fetch features", _take_columns, columns, read_ahead=False)
    parts = {index: part for lane in lanes for index, part in lane.items()}
    del lanes
    return sparse.vstack([parts.pop(index) for index in sorted(parts)], format="csr").tocsc()


def _read_rows(source: ColumnSource, region: Region) -> Any:
    return source.read_rows()


def _take_columns(slots: Iterable[Slot], columns: np.ndarray) -> dict[int, Any]:
    return {
        slot.index: slot.data[:, columns] if slot.kept else slot.source.read_rows(ALL, columns)
        for slot in slots
    }
