"""The worker's side of a placement: its blocks, kept as far as memory allows."""

from __future__ import annotations

import ctypes
import pickle
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from distsel.data import ColumnSource, StoreError
from distsel.engine._plan import Region
from distsel.engine._rechunk import rechunk, scratch_file

Prepare = Callable[[ColumnSource, Region], Any]

_MOST_READS_OF_A_CHUNK = 2


class _Ledger:
    """The bytes kept in this process. Jobs that share a worker share its budget too."""

    def __init__(self) -> None:
        self.used = 0
        # Reentrant, because the garbage collector may free a slot in the middle of a claim.
        self._lock = threading.RLock()

    def claim(self, holder: object, size: int, budget: int) -> bool:
        with self._lock:
            if size and self.used + size > budget:
                return False
            self.used += size
        weakref.finalize(holder, self._release, size)
        return True

    def _release(self, size: int) -> None:
        with self._lock:
            self.used -= size


LEDGER = _Ledger()


@dataclass(frozen=True)
class BlockPlan:
    """What the blocks of a placement are, and how to make them."""

    regions: Sequence[Region]
    prepares: Sequence[Prepare]
    constants: Any
    kept_bytes: np.ndarray
    spill: bool
    shared_chunks: np.ndarray | None
    """For blocks that are narrower than their store's chunks, the chunk that each begins in."""


class _SpillFile:
    """A nameless file of prepared blocks, which goes when its process does."""

    def __init__(self) -> None:
        self._file: Any = None
        self._lock = threading.Lock()

    def save(self, data: Any) -> Callable[[], Any]:
        """Write `data`, and return a function that maps its arrays back in, read-only."""
        buffers: list[pickle.PickleBuffer] = []
        header = pickle.dumps(data, protocol=5, buffer_callback=buffers.append)
        spans = []
        with self._lock:
            if self._file is None:
                self._file = scratch_file(self)
            for buffer in buffers:
                start = self._file.seek(0, 2)
                spans.append((start, self._file.write(buffer.raw())))
                self._file.write(bytes(64 - self._file.tell() % 64))
            self._file.flush()
        return lambda: pickle.loads(header, buffers=[self._map(*span) for span in spans])

    def _map(self, start: int, size: int) -> Any:
        with self._lock:
            return np.memmap(self._file, np.uint8, "r", start, (size,)) if size else b""


class Slot:
    """One block, as a scan sees it.

    Attributes
    ----------
    index : the block's position among the placement's regions.
    region, source : its rectangle, and the lazy source of just that rectangle.
    constants : what the placement was given for all its blocks. Threads share it: never change it.
    kept : whether `data` stays in memory between scans. If not, it is made again for each.
    notes : a place for small results, such as column statistics, that outlive streamed data.
        They are lost when the block moves to another worker, so a scan must be able to redo them.
    """

    def __init__(
        self, index: int, source: ColumnSource, plan: BlockPlan, budget: int, spill: _SpillFile
    ) -> None:
        self.index, self.region = index, plan.regions[index]
        self.source = source.subset(self.region.rows, self.region.columns)
        self.constants = plan.constants
        self.kept = LEDGER.claim(self, int(plan.kept_bytes[index]), budget)
        self.notes: dict[str, Any] = {}
        self._prepare = plan.prepares[index]
        self._spill = spill if plan.spill and not self.kept else None
        self._reload: Callable[[], Any] | None = None
        self._data: Any = None

    @property
    def data(self) -> Any:
        """What `prepare` makes of the region. Read on first use."""
        data = self._data
        if data is None:
            data = self._reload() if self._reload else self._prepare(self.source, self.region)
            if self._spill and not self._reload:
                self._reload = self._spill.save(data)
            self._data = data
        return data

    @property
    def first_column(self) -> int:
        """Where a block of consecutive columns begins."""
        assert isinstance(self.region.columns, slice)
        return self.region.columns.start or 0

    @property
    def streamed(self) -> bool:
        """Whether the next use of `data` reads a block that will not be kept."""
        return not self.kept and self._data is None and self._reload is None

    def drop_unless_kept(self) -> None:
        if not self.kept:
            self._data = None


@dataclass(frozen=True)
class Scan:
    """A function to run over blocks, with the driver's state for this round."""

    name: str
    function: Callable[..., Any]
    state: tuple[Any, ...]
    read_ahead: bool
    summed: bool


class BlockCache:
    """The blocks that one process holds for one placement.

    Blocks are kept first come, first served, and never evicted: in a scan that cycles, any other
    policy misses every time.
    """

    def __init__(self, source: ColumnSource, plan: BlockPlan, budget: int) -> None:
        self.source, self.plan, self.budget = source, plan, budget
        self._slots: dict[int, Slot] = {}
        self._spill = _SpillFile()

    def run(self, scan: Scan, blocks: np.ndarray) -> Any:
        indices = blocks.tolist()
        if new := [index for index in indices if index not in self._slots]:
            self._make_slots(new)
        # Only a task's own thread can make way for the tasks that its read waits for.
        read_ahead = scan.read_ahead and not self.source.asks_cluster
        slots = self._in_turn([self._slots[index] for index in indices], read_ahead)
        try:
            return scan.function(slots, *scan.state)
        finally:
            slots.close()

    def _make_slots(self, indices: list[int]) -> None:
        slots = [Slot(i, self.source, self.plan, self.budget, self._spill) for i in indices]
        if (chunks := self.plan.shared_chunks) is not None:
            for _, sharing in groupby(slots, lambda slot: chunks[slot.index]):
                if len(group := list(sharing)) > _MOST_READS_OF_A_CHUNK:
                    spans: list[Any] = [slot.region.columns for slot in group]
                    for slot, source in zip(group, rechunk(self.source, spans), strict=True):
                        slot.source = source
        self._slots |= zip(indices, slots, strict=True)

    @staticmethod
    def _in_turn(slots: list[Slot], read_ahead: bool) -> Any:
        """Yield each slot, reading the next streamed one meanwhile."""
        upcoming = [slot for slot in reversed(slots) if read_ahead and slot.streamed]
        with ThreadPoolExecutor(1, "distsel-read") if upcoming else nullcontext() as reader:

            def start() -> Any:
                return reader and upcoming and reader.submit(lambda: upcoming[-1].data is None)

            reading = start()
            for slot in slots:
                if upcoming and slot is upcoming[-1]:
                    reading.result()
                    upcoming.pop()
                    reading = start()
                try:
                    yield slot
                finally:
                    slot.drop_unless_kept()


class RemoteBlockCache(BlockCache):
    """A cache as a piece of Dask's data, so that it goes when its client does. A copy is empty."""

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteBlockCache, (self.source, self.plan, self.budget)

    def __call__(self, scan: bytes, blocks: bytes, owned: bytes) -> Any:
        """A cluster's task. Its arguments are bytes so that the scheduler need not import us."""
        for index in self._slots.keys() - set(np.frombuffer(owned, np.int32).tolist()):
            self._slots.pop(index, None)
        try:
            return self.run(pickle.loads(scan), np.frombuffer(blocks, np.int32))
        except StoreError as error:
            from distributed import get_worker

            raise StoreError(
                f"On the worker at {get_worker().address}: {error} Every worker needs the same"
                " files at that address, or copies that keep their times, as cp -a makes."
            ) from error

    def __del__(self) -> None:
        if self._slots:
            self._slots.clear()
            # glibc would keep the freed blocks, and Dask would count them against the worker.
            if trim := sys.platform == "linux" and getattr(ctypes.CDLL(None), "malloc_trim", None):
                trim(0)
