"""One fit's use of the workers."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from distsel.data import ALL, ArraySource, Block, ColumnSource, compose, halve, read_block, sections
from distsel.engine import _settings
from distsel.engine._cache import BlockPlan, Prepare, Scan, Slot
from distsel.engine._fit_record import FitRecord, current_fit
from distsel.engine._plan import Region, cut, require_memory
from distsel.engine._progress import Progress, ProgressBar
from distsel.engine._threads import Threads

if TYPE_CHECKING:
    from distsel.engine._cluster import Cluster

_Result = TypeVar("_Result")

_BLOCK_BYTES = 32 * 2**20
# Views cost no memory, and long rows read faster.
_VIEW_BYTES = 512 * 2**20
# Less than this is scanned sooner than it is handed to another thread.
_SMALLEST_BLOCK_BYTES = 2 * 2**20
# Enough for a worker that joins late to get a fair share.
_BLOCKS_PER_CLUSTER_THREAD = 4
# A thread that streams holds the block in use, the next one, and the reader's buffers.
BLOCKS_IN_FLIGHT = 3
_ROUND_TRIP_BYTES = 2 * 2**20


def _read_narrow(source: ColumnSource, region: Region) -> Block:
    return read_block(source.narrowed())


def read_as_given(source: ColumnSource, region: Region) -> Block:
    """A `prepare` that gives all blocks of a joined matrix one dtype and one missing code."""
    return read_block(source)


def _load_item(load: Callable[[Any], Any], item: Any, source: ColumnSource, region: Region) -> Any:
    return load(item)


def _each_slot(function: Callable[..., Any], slots: Iterable[Slot], *state: Any) -> dict[int, Any]:
    return {slot.index: function(slot, *state) for slot in slots}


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
    round_trip_bytes : how much is better sent on the off chance than asked for in another scan.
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
            self.round_trip_bytes = _ROUND_TRIP_BYTES * self._workers.remote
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
            from distsel.engine._cluster import Cluster, current_client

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
        where = "on each worker" if self._workers.remote else "in this process"
        require_memory(needed, self._workers.budget, what, where, f"{advice} or use fewer threads")
        self._reserved_for_tasks = max(self._reserved_for_tasks, int(needed))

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
        if axis == 1 and cell_bytes is None and len(source.seams()):
            options: dict[str, Any] = {"block_bytes": block_bytes, "column_bytes": column_bytes}
            return [
                Region(columns=compose(span, region.columns, source.shape[1]))
                for span in sections(source)
                for region in self.split(source.narrowed(ALL, span), **options)
            ]
        length = source.shape[axis]
        line_bytes = max(source.shape[1 - axis] * (cell_bytes or source.block_cell_bytes), 1)
        free = cell_bytes is None and self.reads_views(source)
        largest = _VIEW_BYTES if free else self.thread_budget / (2 * BLOCKS_IN_FLIGHT)
        per_thread = -(-length // self.n_threads) * line_bytes
        share = per_thread / (_BLOCKS_PER_CLUSTER_THREAD if self._workers.remote else 1)
        natural = source.block_bytes if axis == 1 and cell_bytes is None else None
        usual = _VIEW_BYTES if free else natural or _BLOCK_BYTES
        usual = _settings.block_bytes() or block_bytes or usual
        target = min(usual, largest, max(share, _SMALLEST_BLOCK_BYTES))
        limit = max(target, min(largest, per_thread))
        widths = (max(round(size / line_bytes), 1) for size in (target, limit))
        spans = cut(length, source.edges(axis), *widths)
        if source.sparse and axis == 1 and cell_bytes is None:
            # Stored cells are seldom spread evenly over the columns.
            most = largest / (source.dtype.itemsize + 4)
            spans = halve(spans, lambda span: source.n_stored(span) > most)
        if column_bytes and axis == 1:
            widest = min(largest, _BLOCK_BYTES) / column_bytes
            spans = halve(spans, lambda span: span.stop - span.start > widest)
        return [Region(columns=span) if axis else Region(rows=span) for span in spans]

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
            Work is dealt out in proportion to it.
        scratch_bytes : what one thread needs besides the kept blocks. By default, three blocks.
        keep : False for blocks that will be used once.
        spill : write blocks that do not fit to the worker's disk, rather than make them again.
        """
        # A matrix in memory is sent to workers in its common dtype.
        cut_out = source.narrowed if prepare is _read_narrow and source.portable else source.subset
        stored = np.array([cut_out(*region).block_nbytes for region in regions])
        costs = np.maximum(stored if kept_bytes is None else np.asarray(kept_bytes, float), 1.0)
        free = kept_bytes is None and self.reads_views(source, regions)
        if scratch_bytes is None:
            scratch_bytes = 0 if free else BLOCKS_IN_FLIGHT * costs.max()
        scratch = int(scratch_bytes * min(self._workers.threads_per_worker, len(regions)))
        where = "on each worker" if self._workers.remote else "in this process"
        what = f"Working on {source.shape[0]:,} rows"
        require_memory(scratch, self._workers.budget, what, where, "use fewer threads")

        never = self._workers.budget * 2.0**20
        claims = np.zeros_like(costs) if free else costs if keep else np.full_like(costs, never)
        prepares = [prepare] * len(regions) if callable(prepare) else prepare
        plan = BlockPlan(
            regions, prepares, constants, claims, spill, _shared_chunks(source, regions)
        )
        # Those tasks never run during a scan, so they share its working memory.
        scratch = max(scratch, self._reserved_for_tasks) + self._reserved_for_driver
        caches = self._workers.place(source, plan, costs, scratch)
        placement = Placement(self._record, regions, caches, costs)
        self._stack.callback(placement.release)
        return placement

    def place_items(
        self, items: Sequence[Any], load: Callable[[Any], Any], sizes: Any, **options: Any
    ) -> Placement:
        """Place things that are no part of a matrix, such as pictures.

        A slot's data is `load(item)`, of about so many bytes. Every worker is sent all the items.
        The options are those of `place`.
        """
        nothing, regions = ArraySource(np.zeros((1, 1))), [Region()] * len(items)
        loaders = [partial(_load_item, load, item) for item in items]
        return self.place(nothing, regions, loaders, kept_bytes=sizes, **options)

    def reads_views(self, source: ColumnSource, regions: Sequence[Region] = ()) -> bool:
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


class Placement:
    """Blocks on their workers, ready to be scanned."""

    def __init__(
        self, record: FitRecord, regions: Sequence[Region], caches: Any, costs: np.ndarray
    ) -> None:
        self.regions = regions
        self._record, self._caches, self._costs = record, caches, costs

    def scan(
        self,
        name: str,
        function: Callable[..., _Result],
        *state: Any,
        only: Sequence[int] | np.ndarray | None = None,
        read_ahead: bool = True,
        summed: bool = False,
    ) -> list[_Result]:
        """Call `function(slots, *state)` once per thread, and return the results in any order.

        Parameters
        ----------
        name : what the dashboard calls the tasks, such as "rank features".
        function : takes an iterator over the thread's `Slot`s, in the order of their regions.
            A streamed slot's data is dropped when the next slot is asked for.
        only : the indices of the blocks to scan, if not all.
        read_ahead : False if the function may skip a slot's data.
        summed : whether workers may merge results with `+=` before they come back.
        """
        blocks = np.arange(len(self.regions)) if only is None else np.unique(only)
        if len(blocks) == 0:
            return []
        results = self._caches.scan(Scan(name, function, state, read_ahead, summed), blocks)
        self._record.count_scan(float(self._costs[blocks].sum()))
        return results

    def map(
        self, name: str, function: Callable[..., _Result], *state: Any, **options: Any
    ) -> list[_Result]:
        """A `scan` that gives `function(slot, *state)` for each block, in the regions' order."""
        lanes = self.scan(name, partial(_each_slot, function), *state, **options)
        results = {index: result for lane in lanes for index, result in lane.items()}
        return [results[index] for index in sorted(results)]

    def sum(self, name: str, function: Callable[..., _Result], *state: Any) -> _Result:
        """A `scan`'s results, merged with `+=`. On a cluster the workers do most of that."""
        return reduce(operator.iadd, self.scan(name, function, *state, summed=True))

    def release(self) -> None:
        """Free the blocks before the job ends."""
        if self._caches is not None:
            self._caches.release()
            self._caches = None


def _shared_chunks(source: ColumnSource, regions: Sequence[Region]) -> np.ndarray | None:
    # Staging would turn packed calls into bytes, and their blocks span four times the columns.
    may_rechunk = source.portable and not source.has_calls and (source.by_rows or not source.sparse)
    edges = source.edges(1) if may_rechunk else None
    if edges is None or len(regions) <= len(edges):
        return None
    spans: list[Any] = [region.columns for region in regions if region.rows is ALL]
    if len(spans) < len(regions) or not all(isinstance(s, slice) and s != ALL for s in spans):
        return None
    starts = np.array([span.start for span in spans])
    return np.searchsorted(edges, starts, "right") if (np.diff(starts) > 0).all() else None
