"""One fit's use of the workers."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from distsel.data import ALL, ArraySource, Block, ColumnSource, compose, halve, read_block, sections
from distsel.engine import _settings
from distsel.engine._cache import BlockPlan, Prepare
from distsel.engine._fit_record import FitRecord, current_fit
from distsel.engine._placement import Placement
from distsel.engine._plan import Region, cut, require_memory
from distsel.engine._progress import Progress, ProgressBar
from distsel.engine._rechunk import shared_chunks
from distsel.engine._threads import Threads

if TYPE_CHECKING:
    from distsel.engine._cluster import Cluster

_BLOCK_BYTES = 32 * 2**20
# Views cost no memory, and long rows read faster.
_VIEW_BYTES = 512 * 2**20
# Scanning a smaller block takes less time than handing it to another thread.
_SMALLEST_BLOCK_BYTES = 2 * 2**20
# Enough for a worker that joins late to get a fair share.
_BLOCKS_PER_CLUSTER_THREAD = 4
# A thread that streams holds the block in use, the next one, and the reader's buffers.
BLOCKS_IN_FLIGHT = 3
# Sending this much to a worker takes about as long as one more scan would.
_ROUND_TRIP_BYTES = 2 * 2**20


def _read_narrow(source: ColumnSource, region: Region) -> Block:
    return read_block(source.narrowed())


def read_as_given(source: ColumnSource, region: Region) -> Block:
    """A `prepare` that gives all blocks of a joined matrix one dtype and one missing code."""
    return read_block(source)


def _load_item(load: Callable[[Any], Any], item: Any, source: ColumnSource, region: Region) -> Any:
    return load(item)


class Job:
    """A context in which blocks are placed and scanned. Leaving it frees all that it held.

    Parameters
    ----------
    name : what the progress bar and Dask's span call this job. So does the dashboard, if the job
        reports rounds outside of any fit.
    verbose : whether to show a progress bar.
    local : whether to keep to this process's threads even if there is a client.

    Attributes
    ----------
    n_threads : the threads of all workers together.
    n_sums : how many results of `Placement.sum` the driver may hold at once.
    thread_budget : the bytes that any one worker thread may use. Size things by this.
    roomiest_thread_budget : the same on the worker with most to spare. Refuse only what exceeds
        this, since a smaller worker takes part with fewer threads, or with none.
    driver_budget : the bytes that this process may use.
    round_trip_bytes : how much to send in case it is needed, rather than risk another scan.
    """

    def __init__(self, name: str, *, verbose: bool = False, local: bool = False) -> None:
        self.name, self._verbose, self._local = name, verbose, local
        self._record = current_fit() or FitRecord(name)
        self._in_fit = self._record is current_fit()
        self._reserved_for_driver = self._reserved_for_tasks = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._workers = self._find_workers(stack)
            stack.callback(self._workers.close)
            self.n_threads, self.n_sums = self._workers.n_threads, self._workers.n_sums
            self.thread_budget = self._workers.tightest_thread_budget
            self.roomiest_thread_budget = self._workers.budget // self._workers.threads_per_worker
            self.driver_budget = _settings.memory_budget()
            self.round_trip_bytes = _ROUND_TRIP_BYTES if self._workers.remote else 0
            self._bar = ProgressBar(self.name) if self._verbose else None
            if self._bar:
                stack.callback(self._bar.close)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with self._stack:
            if not self._in_fit:
                self._record.end(error)

    def _find_workers(self, stack: ExitStack) -> Threads | Cluster:
        # Nobody can have a client unless distributed is loaded, and loading it is slow.
        if "distributed" in sys.modules and not self._local:
            from distsel.engine._client import current_client
            from distsel.engine._cluster import Cluster

            if client := stack.enter_context(current_client()):
                return Cluster(client, self.name, self._record)
        return Threads()

    def require_driver_memory(self, needed: float, what: str, advice: str = "") -> None:
        """Refuse the job unless this process may use so many bytes.

        Without a cluster the blocks share the process, so later placements keep that much less.
        """
        require_memory(needed, self.driver_budget, what, "on the driver", advice)
        if not self._workers.remote:
            self._reserved_for_driver = max(self._reserved_for_driver, int(needed))

    def require_worker_memory(self, needed: float, n_tasks: int, what: str, advice: str) -> None:
        """The same for tasks that run between the scans, each of which needs so many bytes."""
        needed *= min(self._workers.threads_per_worker, n_tasks)
        self._require_of_workers(needed, what, f"{advice} or use fewer threads")
        self._reserved_for_tasks = max(self._reserved_for_tasks, int(needed))

    def _require_of_workers(self, needed: float, what: str, advice: str) -> None:
        where = "on each worker" if self._workers.remote else "in this process"
        require_memory(needed, self._workers.budget, what, where, advice)

    def task_budget(self, n_tasks: int) -> int:
        """The most that `require_worker_memory` allows each of so many tasks."""
        return self._workers.budget // min(self._workers.threads_per_worker, n_tasks)

    @property
    def free_thread_budget(self) -> int:
        """`thread_budget`, less a thread's part of what the driver needs in the same process."""
        return self.thread_budget - self._reserved_for_driver // self.n_threads

    def split(
        self,
        source: ColumnSource,
        *,
        axis: int = 1,
        cell_bytes: float | None = None,
        block_bytes: int | None = None,
        column_bytes: int = 0,
    ) -> list[Region]:
        """Cut a source into blocks of whole columns (or, with `axis=0`, of whole rows).

        Parameters
        ----------
        cell_bytes : the memory that a cell takes while its block is made, if more than stored.
        block_bytes : the size to aim for, if not the usual one.
        column_bytes : what a scan needs for each column, even for one that stores no cell.
        """
        as_stored = axis == 1 and cell_bytes is None
        if as_stored and len(source.seams()):
            return self._split_sections(source, block_bytes, column_bytes)

        # Choose the blocks' size in bytes.
        if cell_bytes is None and self.reads_views(source):
            usual, largest = _VIEW_BYTES, float(_VIEW_BYTES)
        else:
            usual = (source.block_bytes if as_stored else None) or _BLOCK_BYTES
            largest = self.thread_budget / (2 * BLOCKS_IN_FLIGHT)
        wanted = min(_settings.block_bytes() or block_bytes or usual, largest)

        # Cut the axis into spans of that size.
        line_bytes = max(source.shape[1 - axis] * (cell_bytes or source.block_cell_bytes), 1)
        length = source.shape[axis]
        target, limit = self._block_lengths(length, line_bytes, wanted, largest)
        spans = cut(length, source.edges(axis), target, limit)
        if axis == 0:
            return [Region(rows=span) for span in spans]

        # Halve those that are still too large. Stored cells are seldom spread evenly over columns.
        if source.sparse and as_stored:
            most_stored = largest / (source.dtype.itemsize + 4)
            spans = halve(spans, lambda span: source.n_stored(span) > most_stored)
        if column_bytes:
            widest = min(largest, _BLOCK_BYTES) / column_bytes
            spans = halve(spans, lambda span: span.stop - span.start > widest)
        return [Region(columns=span) for span in spans]

    def _split_sections(
        self, source: ColumnSource, block_bytes: int | None, column_bytes: int
    ) -> list[Region]:
        """Split each part of a joined matrix by itself, so that no block crosses a seam."""
        return [
            Region(columns=compose(span, region.columns, source.shape[1]))
            for span in sections(source)
            for region in self.split(
                source.narrowed(ALL, span), block_bytes=block_bytes, column_bytes=column_bytes
            )
        ]

    def _block_lengths(
        self, length: int, line_bytes: float, wanted: float, largest: float
    ) -> tuple[int, int]:
        """How many of `length` columns (or rows) a block should have, and the most that it may.

        A block is smaller than the `wanted` bytes if threads would otherwise be idle. It may grow
        to the `largest`, in order to keep a chunk whole.
        """
        bytes_per_thread = -(-length // self.n_threads) * line_bytes
        blocks_per_thread = _BLOCKS_PER_CLUSTER_THREAD if self._workers.remote else 1
        target = min(wanted, max(bytes_per_thread / blocks_per_thread, _SMALLEST_BLOCK_BYTES))
        limit = max(target, min(largest, bytes_per_thread))
        return max(round(target / line_bytes), 1), max(round(limit / line_bytes), 1)

    def place(
        self,
        source: ColumnSource,
        regions: Sequence[Region],
        prepare: Prepare | Sequence[Prepare] = _read_narrow,
        *,
        constants: Any = None,
        kept_bytes: Sequence[float] | np.ndarray | None = None,
        scratch_bytes: float | None = None,
        keep: bool = True,
        spill: bool = False,
    ) -> Placement:
        """Plan where blocks go and which stay in memory. Nothing is read until a scan asks.

        Parameters
        ----------
        prepare : `prepare(source, region)` makes a block's data, on its worker, from the lazy
            source of its rectangle. By default it reads a `Block`, which in a joined
            matrix has the dtype of its own part. Blocks that are made differently take a list,
            with a function for each region.
        constants : what every scan needs and none changes, such as the weights of folds. Each
            worker is sent it once, and scans read it as `slot.constants`.
        kept_bytes : the size of each block's data, if not that of its stored cells.
            Work is divided among the threads in proportion to it.
        scratch_bytes : what one thread needs besides the kept blocks. By default, three blocks.
        keep : False for blocks that will be used once.
        spill : write blocks that do not fit to the worker's disk, rather than make them again.
        """
        # A matrix in memory is sent to workers in its common dtype.
        cut_out = source.narrowed if prepare is _read_narrow and source.portable else source.subset
        stored = np.array([cut_out(*region).block_nbytes for region in regions])
        costs = np.maximum(stored if kept_bytes is None else np.asarray(kept_bytes, float), 1.0)
        are_views = kept_bytes is None and self.reads_views(source, regions)
        if scratch_bytes is None:
            scratch_bytes = 0 if are_views else BLOCKS_IN_FLIGHT * costs.max()
        scratch = int(scratch_bytes * min(self._workers.threads_per_worker, len(regions)))
        what = f"Working on {source.shape[0]:,} rows"
        self._require_of_workers(scratch, what, "use fewer threads")

        if are_views:
            claims = np.zeros_like(costs)
        elif keep:
            claims = costs
        else:
            # A cache keeps no block that claims far more than its whole budget.
            claims = np.full_like(costs, self._workers.budget * 2.0**20)
        prepares = [prepare] * len(regions) if callable(prepare) else prepare
        plan = BlockPlan(
            regions, prepares, constants, claims, spill, shared_chunks(source, regions)
        )
        # The tasks of `require_worker_memory` never run during a scan, so they reuse its scratch.
        scratch = max(scratch, self._reserved_for_tasks) + self._reserved_for_driver
        blocks = self._workers.place(source, plan, costs, scratch)
        placement = Placement(self._record, regions, blocks, costs)
        self._stack.callback(placement.release)
        return placement

    def place_items(
        self, items: Sequence[Any], load: Callable[[Any], Any], sizes: Any, **options: Any
    ) -> Placement:
        """Place things that are no part of a matrix, such as pictures.

        A slot's data is `load(item)`, of about so many bytes. Every worker is sent all the items.
        The options are those of `place`.
        """
        placeholder = ArraySource(np.zeros((1, 1)))
        regions = [Region()] * len(items)
        loaders = [partial(_load_item, load, item) for item in items]
        return self.place(placeholder, regions, loaders, kept_bytes=sizes, **options)

    def reads_views(self, source: ColumnSource, regions: Sequence[Region] = ()) -> bool:
        """Whether blocks are views of an array that their process holds, and so cost no memory."""
        sliced = all(isinstance(i, slice) for r in regions for i in (r.rows, r.columns))
        return sliced and (source.resident or (self._workers.remote and not source.portable))

    @property
    def watched(self) -> bool:
        """Whether a progress bar or a dashboard shows what is reported."""
        return bool(self._verbose) or self._record.shown

    def resume(self, progress: Progress) -> None:
        """Show the round that the job goes on from, which an earlier one reached."""
        self._record.resume(progress)
        self._show(progress)

    def report(self, progress: Progress) -> None:
        """Show the end of a round on the progress bar and the dashboard."""
        self._record.advance(progress)
        self._show(progress)

    def _show(self, progress: Progress) -> None:
        if self._bar:
            self._bar.show(progress)
        if not self._in_fit:
            self._record.show()
