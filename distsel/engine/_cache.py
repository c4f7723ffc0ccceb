"""The worker's side of a placement: its blocks, kept as far as memory allows."""

from __future__ import annotations

import ctypes
import pickle
import sys
import threading
import weakref
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from distsel.data import ColumnSource, StoreError
from distsel.engine._plan import Region
from distsel.engine._rechunk import rechunk
from distsel.engine._scratch import SpillFile

Prepare = Callable[[ColumnSource, Region], Any]

# If more blocks than this lie in one chunk of a store, they are rechunked.
_MOST_READS_OF_A_CHUNK = 2


class _Ledger:
    """The bytes kept in this process. Jobs that share a worker share its budget too."""

    def __init__(self) -> None:
        self.used = 0
        # Reentrant, because the garbage collector may free a slot in the middle of a claim.
        self._lock = threading.RLock()

    def claim(self, holder: object, size: int, budget: int) -> bool:
        """Count `size` bytes for as long as `holder` lives, unless they exceed the budget."""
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
        self, index: int, source: ColumnSource, plan: BlockPlan, budget: int, spill: SpillFile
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
        self._spill = SpillFile()

    def run(self, scan: Scan, blocks: np.ndarray) -> Any:
        """Run one thread's part of a scan, over the blocks of these indices."""
        indices = blocks.tolist()
        if new := [index for index in indices if index not in self._slots]:
            self._make_slots(new)
        # Reading a Dask collection waits for other tasks. A task must give its thread back to the
        # worker while it waits, and a background thread cannot do that for it.
        read_ahead = scan.read_ahead and not self.source.asks_cluster
        slots = _iterate([self._slots[index] for index in indices], read_ahead)
        try:
            return scan.function(slots, *scan.state)
        finally:
            slots.close()

    def _make_slots(self, indices: list[int]) -> None:
        slots = [Slot(i, self.source, self.plan, self.budget, self._spill) for i in indices]
        chunks = self.plan.shared_chunks
        if chunks is not None:
            for _, in_one_chunk in groupby(slots, lambda slot: chunks[slot.index]):
                self._rechunk_if_many(list(in_one_chunk))
        self._slots |= zip(indices, slots, strict=True)

    def _rechunk_if_many(self, slots: list[Slot]) -> None:
        if len(slots) > _MOST_READS_OF_A_CHUNK:
            spans: list[Any] = [slot.region.columns for slot in slots]
            for slot, source in zip(slots, rechunk(self.source, spans), strict=True):
                slot.source = source


def _iterate(slots: list[Slot], read_ahead: bool) -> Generator[Slot, None, None]:
    """Yield each slot, while a background thread reads the next one that is streamed."""
    streamed = (slot for slot in slots if read_ahead and slot.streamed)
    with ThreadPoolExecutor(1, "distsel-read") as reader:

        def start_next() -> dict[Slot, Future[None]]:
            slot = next(streamed, None)
            return {} if slot is None else {slot: reader.submit(_load, slot)}

        reading = start_next()
        for slot in slots:
            if slot in reading:
                reading[slot].result()
                reading = start_next()
            try:
                yield slot
            finally:
                slot.drop_unless_kept()


def _load(slot: Slot) -> None:
    """Returns nothing, since a future that held the data would keep it in memory."""
    _ = slot.data


class RemoteBlockCache(BlockCache):
    """A cache that is scattered to a worker, so that Dask frees it if the client dies.

    It is pickled without its blocks, so that Dask never copies those.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteBlockCache, (self.source, self.plan, self.budget)

    def __call__(self, scan: bytes, blocks: bytes, owned: bytes) -> Any:
        """The task that a worker runs. It first drops the blocks that are no longer `owned`.

        The arguments are bytes so that the scheduler need not import distsel.
        """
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
