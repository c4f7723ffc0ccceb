"""Run scans on the workers of a Dask cluster: one task per worker thread and round.

The driver owns placement. Tasks are pinned strictly, so that none is stolen from the worker that
holds its blocks, and the driver places the blocks again whenever the set of workers changes.
"""

from __future__ import annotations

import asyncio
import operator
import pkgutil
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import cloudpickle
import dask
import dask.utils
import distributed
import numpy as np

import distsel
from distsel.data import ColumnSource
from distsel.engine._assignment import Assigner, Assignment
from distsel.engine._cache import BlockCache, BlockPlan, RemoteBlockCache, Scan
from distsel.engine._client import LOST_FUTURES
from distsel.engine._demand import Demand
from distsel.engine._fit_record import FitRecord
from distsel.engine._monitor import WorkerInfo, WorkerMonitor, WorkersChanged
from distsel.engine._plan import MemoryPlanError, split_blocks

_MOST_ATTEMPTS = 8
# Workers add up their results until no more than these are left for the driver to fetch.
_MOST_SUMS = 4
# A task's argument passes through the scheduler, which keeps it and sends it with every task.
_LARGEST_ARGUMENT = 2**20
_LOSSES = (WorkersChanged, CancelledError, asyncio.CancelledError, distributed.KilledWorker)

_checked_workers: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()


class Cluster:
    """The workers of a client, for the length of one job."""

    remote = True

    def __init__(self, client: Any, name: str, record: FitRecord) -> None:
        self.client, self.demand = client, Demand(client)
        self.monitor = WorkerMonitor(client, partial(_waiting, self.demand, record))
        with ExitStack() as stack:
            stack.callback(self.demand.release)
            stack.enter_context(distributed.span(f"distsel {name}"))
            workers = sorted(self.monitor.current().values(), key=_thread_budget)
            self._stack = stack.pop_all()
        self.n_threads = sum(info.threads for info in workers)
        self.n_sums = min(self.n_threads, _MOST_SUMS)
        self.tightest_thread_budget = _thread_budget(workers[0])
        roomiest = workers[-1]
        self.budget, self.threads_per_worker = roomiest.budget, roomiest.threads
        # Local workers can be reached directly. For others, None leaves it to the client's setting.
        self.direct = True if isinstance(client.cluster, distributed.LocalCluster) else None

    def place(
        self, source: ColumnSource, plan: BlockPlan, costs: np.ndarray, scratch: int
    ) -> ClusterBlocks:
        per_thread = scratch // min(self.threads_per_worker, len(costs))
        return ClusterBlocks(self, source, plan, costs, per_thread)

    def close(self) -> None:
        self._stack.close()

    def run(
        self,
        name: str,
        function: Callable[..., Any],
        tasks: list[tuple[Any, ...]],
        summed: bool = False,
    ) -> list[Any]:
        """Call `function` for each task, which is a worker's address and then the arguments.

        If `summed`, the workers add the results up in pairs, until few are left.
        """
        workers = holders = [task[0] for task in tasks]
        futures = self._submit(name, function, tasks)
        try:
            while summed and len(futures) > _MOST_SUMS:
                # Each pair is added on the worker that holds its first result.
                holders = holders[::2]
                pairs = list(zip(holders, futures[::2], futures[1::2], strict=False))
                added, unpaired = futures[: 2 * len(pairs)], futures[2 * len(pairs) :]
                futures = self._submit("add up", operator.iadd, pairs) + unpaired
                for future in added:
                    future.release()
            return self.monitor.wait_for(
                lambda: self.client.gather(futures, direct=self.direct, asynchronous=True), workers
            )
        finally:
            # A traceback would keep the futures, and so their tasks, alive.
            for future in futures:
                future.release()

    async def scatter(self, name: str, data: Any, worker: str) -> Any:
        """A future of data that is sent to a worker, and is no part of any task."""
        key = f"distsel-{name}-{uuid.uuid4().hex}"
        options = {"workers": [worker], "direct": self.direct, "asynchronous": True}
        return (await self.client.scatter({key: data}, **options))[key]

    def _submit(self, name: str, function: Any, tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
        workers, *arguments = zip(*tasks, strict=True)
        keys = [f"{name.replace(' ', '-')}-{uuid.uuid4().hex}" for _ in tasks]
        # One graph costs the scheduler far less than one for each task.
        with dask.annotate(workers={key: [w] for key, w in zip(keys, workers, strict=True)}.get):
            # A fit inside a task must not queue behind other fits that wait for their own scans.
            return self.client.map(function, *arguments, key=keys, priority=1)

    def check_versions(self, workers: Any) -> None:
        """Refuse workers that lack this version of distsel, using only the standard library."""
        checked = _checked_workers.setdefault(self.client, set())
        workers = sorted(set(workers) - checked)
        if not workers:
            return
        tasks = [(worker, "distsel:__version__") for worker in workers]
        advice = f"Install distsel {distsel.__version__} on every worker."
        try:
            versions = self.run("check version", pkgutil.resolve_name, tasks)
        except (ImportError, AttributeError) as error:
            raise RuntimeError(f"A worker cannot import distsel ({error}). {advice}") from None
        for worker, version in zip(workers, versions, strict=True):
            if version != distsel.__version__:
                raise RuntimeError(f"The worker at {worker} has distsel {version}. {advice}")
        checked.update(workers)


class ClusterBlocks:
    """A placement's blocks on a cluster: a cache on each worker, and which blocks each owns."""

    def __init__(
        self,
        cluster: Cluster,
        source: ColumnSource,
        plan: BlockPlan,
        costs: np.ndarray,
        scratch_per_thread: int,
    ) -> None:
        self._cluster, self._source, self._plan = cluster, source, plan
        self._costs = costs
        self._assigner = Assigner(source, plan, costs, scratch_per_thread)
        self._workers: dict[str, WorkerInfo] = {}
        self._assignments: dict[str, Assignment] = {}
        self._caches: dict[str, Any] = {}

    def scan(self, scan: Scan, blocks: np.ndarray) -> list[Any]:
        """Run a scan over these blocks. If workers come or go, reassign the blocks and retry."""
        payload = cloudpickle.dumps(scan)
        for attempt in range(_MOST_ATTEMPTS):
            workers = self._cluster.monitor.current(fresh=attempt > 0, on_paused=self._free_paused)
            try:
                if workers != self._workers:
                    self._reassign(workers)
                self._send_missing_caches()
                return self._run(scan, payload, blocks)
            except _LOSSES:
                continue
            except (OSError, KeyError):
                # A transfer raises these when its worker dies, but a faulty store raises them too.
                if not self._cluster.monitor.lost(workers):
                    raise
        if self._source.asks_cluster:
            raise RuntimeError(
                f"{scan.name!r} lost its workers or its data {_MOST_ATTEMPTS} times in a row."
                f" {LOST_FUTURES}"
            )
        raise RuntimeError(
            f"Workers were lost {_MOST_ATTEMPTS} times in a row during {scan.name!r}. If their logs"
            " show that they ran out of memory, lower the Dask setting distsel.memory-limit."
        )

    def release(self) -> None:
        for worker in list(self._caches):
            self._caches.pop(worker).release()

    def _free_paused(self, paused: set[str]) -> None:
        """A paused worker cannot go on until its memory is freed."""
        for worker in paused & self._caches.keys():
            self._caches.pop(worker).release()

    def _run(self, scan: Scan, payload: bytes, blocks: np.ndarray) -> list[Any]:
        wanted = np.zeros(len(self._costs), dtype=bool)
        wanted[blocks] = True
        state = self._scatter(payload) if len(payload) > _LARGEST_ARGUMENT else payload
        tasks = [
            (worker, self._caches[worker], (state, _as_bytes(part), _as_bytes(owned)))
            for worker, (owned, threads, _) in self._assignments.items()
            for part in split_blocks(owned[wanted[owned]], self._costs, np.ones(threads))
            if len(part)
        ]
        try:
            # The scheduler unpickles a task's function, and its Python may lack `operator.call`.
            return self._cluster.run(scan.name, dask.utils.apply, tasks, scan.summed)
        finally:
            if isinstance(state, distributed.Future):
                state.release()

    def _scatter(self, payload: bytes) -> Any:
        """The driver sends a large state once, and the workers pass it on among themselves."""
        worker = next(iter(self._assignments))
        return self._cluster.monitor.wait_for(
            lambda: self._cluster.scatter("state", payload, worker), {worker}
        )

    def _reassign(self, workers: dict[str, WorkerInfo]) -> None:
        """Divide the blocks among these workers, and release the caches that no longer serve."""
        self._cluster.check_versions(workers)
        try:
            assignments = self._assigner.assign(workers, self._assignments)
        except MemoryPlanError:
            # The worker that had the room may be restarting.
            if self._workers and self._cluster.monitor.wait_for_newcomer():
                raise WorkersChanged from None
            raise
        n_threads = sum(info.threads for info in workers.values())
        self._cluster.demand.ask_for_threads(self._costs, n_threads)
        for worker in list(self._caches):
            if not self._cache_serves(worker, assignments.get(worker)):
                self._caches.pop(worker).release()
        self._workers, self._assignments = workers, assignments

    def _cache_serves(self, worker: str, new: Assignment | None) -> bool:
        """A cache can read any block of a store, but of a matrix in memory only those sent."""
        if new is None:
            return False
        sent = self._assignments[worker].blocks
        return self._source.portable or bool(np.isin(new.blocks, sent).all())

    def _send_missing_caches(self) -> None:
        lacking = [
            worker
            for worker in self._assignments
            if worker not in self._caches or self._caches[worker].status != "finished"
        ]
        if not self._source.portable:
            # Each of these holds a copy of its part of the matrix, so they are made one at a time.
            for worker in lacking:
                self._send({worker: self._new_cache(worker)})
        elif lacking:
            self._send({worker: self._new_cache(worker) for worker in lacking})

    def _new_cache(self, worker: str) -> BlockCache:
        blocks, _, budget = self._assignments[worker]
        source = self._source
        if not source.portable:
            source = self._assigner.part_for(blocks)
            source.fill()
            budget -= source.nbytes
        return RemoteBlockCache(source, self._plan, self._workers[worker].after_pauses(budget))

    def _send(self, caches: dict[str, BlockCache]) -> None:
        # Dask may log a task's arguments. Scattering keeps a store's credentials out of them.
        send = partial(self._cluster.scatter, "blocks")
        futures = self._cluster.monitor.wait_for(
            lambda: asyncio.gather(*(send(caches[worker], worker) for worker in caches)),
            set(caches),
        )
        self._caches |= zip(caches, futures, strict=True)


def _thread_budget(info: WorkerInfo) -> int:
    return info.budget // info.threads


@contextmanager
def _waiting(demand: Demand, record: FitRecord) -> Iterator[None]:
    demand.ask_for_a_worker()
    with record.waiting():
        yield


def _as_bytes(blocks: np.ndarray) -> bytes:
    return blocks.astype(np.int32).tobytes()
