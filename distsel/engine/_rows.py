"""Place a matrix that is stored by rows (CSR) as blocks of rows, without converting it to CSC."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from distsel.data import ALL, ColumnSource
from distsel.engine._cache import Slot
from distsel.engine._job import BLOCKS_IN_FLIGHT, Job
from distsel.engine._placement import Placement
from distsel.engine._plan import Region

# Blocks are small, since reading one from a file needs buffers of a few times its size.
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
    parts = placement.map("fetch features", _take_columns, columns, read_ahead=False)
    stacked = sparse.vstack(parts, format="csr")
    # The parts are freed before the conversion makes a third copy.
    del parts
    return stacked.tocsc()


def _read_rows(source: ColumnSource, region: Region) -> Any:
    return source.read_rows()


def _take_columns(slot: Slot, columns: np.ndarray) -> Any:
    return slot.data[:, columns] if slot.kept else slot.source.read_rows(ALL, columns)
