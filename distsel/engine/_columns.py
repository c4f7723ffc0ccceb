"""Place a matrix for passes that work on each of its columns, within the memory plan.

Hashed features leave most columns empty. Blocks drop those, so they cost no memory and no time.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from distsel.data import ALL, Block, ColumnSource, halve, read_block
from distsel.engine._cache import Slot
from distsel.engine._job import BLOCKS_IN_FLIGHT, Job
from distsel.engine._placement import Placement
from distsel.engine._plan import Region

# A thread's arrays for one block. Larger ones would be no faster.
_WORKING_BYTES = 64 * 2**20
# An occupied column's position, and where its cells begin.
_INDEX_BYTES = 8


class Occupied(NamedTuple):
    """The columns of a region that store any cell.

    Attributes
    ----------
    block : those columns. In a sparse block, one more column is empty and stands for the rest.
    first : where the region begins in the matrix.
    offsets : where they are in the region, or None for a dense block.
    """

    block: Block
    first: int
    offsets: np.ndarray | None

    @classmethod
    def of(cls, slot: Slot) -> Occupied:
        data = slot.data
        return data if isinstance(data, cls) else cls(data, slot.first_column, None)

    def in_matrix(self, positions: np.ndarray) -> np.ndarray:
        """The matrix's columns that are at these positions in the block."""
        if self.offsets is None:
            return positions + self.first
        return self.offsets[positions].astype(np.int64) + self.first

    def in_block(self, columns: np.ndarray) -> np.ndarray:
        """Where these columns of the matrix, which must be in the region, are in the block."""
        if self.offsets is None:
            return columns - self.first
        wanted = (columns - self.first).astype(self.offsets.dtype)
        found = self.offsets.searchsorted(wanted)
        stored = found < self.offsets.searchsorted(wanted, "right")
        return np.where(stored, found, len(self.offsets))

    @property
    def width(self) -> int:
        """How many columns there are, without the one that stands for the empty ones."""
        return self.block.shape[1] if self.offsets is None else len(self.offsets)


def _most_occupied(source: ColumnSource, columns: slice = ALL) -> int:
    """About how many of these columns can store a cell."""
    width = len(range(source.shape[1])[columns])
    return int(min(width, source.n_stored(columns))) if source.sparse else width


def column_results_bytes(source: ColumnSource, each: int) -> int:
    """The size of a result of so many bytes for each occupied column, with any positions."""
    return (each + _INDEX_BYTES * source.sparse) * _most_occupied(source)


def place_columns(
    job: Job,
    source: ColumnSource,
    working_bytes: int,
    *,
    note_bytes: int = 0,
    block_bytes: int | None = None,
    keep: bool = True,
    constants: Any = None,
) -> tuple[Placement, bool]:
    """Place blocks for `Occupied.of`, and say whether there is room for their notes.

    Parameters
    ----------
    working_bytes : what a scan needs for each column of the block in hand.
    note_bytes : what a scan would like to keep for each column, rather than work it out again.
    """

    def size(span: slice) -> float:
        part = source.narrowed(ALL, span)
        return 0 if are_views else part.block_nbytes

    def too_large(span: slice) -> bool:
        working = working_bytes * _most_occupied(source, span)
        # Cutting a dense block again would read its chunks twice, and it needs less of a buffer.
        largest = block_room if source.sparse else 1.5 * block_room
        return working > min(block_room, _WORKING_BYTES) or size(span) > largest

    are_views = job.reads_views(source) and not source.sparse
    # Half of a thread's budget is for the blocks in flight, and a sixth for working on one.
    block_room = max(job.free_thread_budget, job.thread_budget / 8) / (2 * BLOCKS_IN_FLIGHT)
    spans: list[Any] = [region.columns for region in job.split(source, block_bytes=block_bytes)]
    spans = halve(spans, too_large)
    sizes = np.array([size(span) for span in spans])
    widths = np.array([_most_occupied(source, span) for span in spans])

    all_notes = note_bytes * widths.sum()
    notes_per_thread = all_notes / min(job.n_threads, len(spans))
    with_notes = notes_per_thread <= 2 * block_room
    if source.sparse:
        # Notes that outweigh the stored cells take as long to read as to compute again.
        with_notes &= all_notes <= max(8 * source.n_stored(), _WORKING_BYTES)
    scratch = BLOCKS_IN_FLIGHT * sizes.max() + working_bytes * widths.max()
    if with_notes:
        scratch += notes_per_thread

    options: dict[str, Any] = {"scratch_bytes": scratch, "keep": keep, "constants": constants}
    if source.sparse:
        stored = np.array([source.n_stored(span) for span in spans]) * (source.dtype.itemsize + 4)
        options |= {"prepare": _read_occupied, "kept_bytes": stored + _INDEX_BYTES * widths}
    return job.place(source, [Region(columns=span) for span in spans], **options), bool(with_notes)


def _read_occupied(source: ColumnSource, region: Region) -> Occupied:
    assert isinstance(region.columns, slice)
    block, offsets = read_block(source.narrowed()).occupied()
    return Occupied(block, region.columns.start, offsets)
