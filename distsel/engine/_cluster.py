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
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import cloudpickle
import dask
import distributed
import numpy as np
from distributed.worker import thread_state

import distsel
from distsel.data import ColumnSource
from distsel.engine import _dashboard
from distsel.engine._members import Member, Members, WorkersChanged, logger
from distsel.engine._parcel import Parcel
from distsel.engine._plan import deal, reassign, require_memory
from distsel.engine._shelf import Layout, RemoteShelf, Scan, Shelf

_MOST_ATTEMPTS = 8
_MOST_SUMS = 4
_REPORT_SECONDS = 0.2
_LOSSES = (WorkersChanged, CancelledError, asyncio.CancelledError, distributed.KilledWorker)

_checked_workers: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()
_with_page: weakref.WeakSet[Any] = weakref.WeakSet()
cloudpickle.register_pickle_by_value(_dashboard)


@contextmanager
def current_client() -> Iterator[Any]:
    """The current client, or None. A task that fits gives its thread back to the worker."""
    if hasattr(thread_state, "execution_state"):
        with distributed.worker_client() as client:
            yield client
        return
    try:
        client = distributed.Client.current()
    except ValueError:
        client = None
    yield client if client and client.status != "closed" and not client.asynchronous else None


class Cluster:
    """The workers of a client, for the length of one job."""

    remote = True

    def __init__(self, client: Any, name: str) -> None:
        self.client, self.members = client, Members(client)
        members = self.members.current().values()
        self.n_threads = sum(member.threads for member in members)
        self.n_sums = min(self.n_threads, _MOST_SUMS)
        tightest = min(members, key=lambda member: member.budget / member.threads)
        self.budget, self.threads_per_worker = tightest.budget, tightest.threads
        # Elsewhere a client may only be able to reach the scheduler, and its own setting holds.
        self.direct = True if isinstance(client.cluster, distributed.LocalCluster) else None
        self._report_due = False
        self._stack = ExitStack()
        self._stack.enter_context(distributed.span(f"distsel {name}"))

    def place(
        self, source: ColumnSource, layout: Layout, costs: np.ndarray, scratch: int
    ) -> ClusterShelves:
        return ClusterShelves(self, source, layout, costs, scratch / self.threads_per_worker)

    def publish(self, message: dict[str, Any]) -> None:
        """Tell the dashboard. Reports of quick rounds are sent a few times a second at most."""
        self._report = message | {"client": self.client.id}
        if message["status"] != "running":
            with suppress(ConnectionError):
                self.members.wait_for(self._send_report)
        elif not self._report_due:
            self._report_due = True
            self.client.loop.add_callback(self._send_report, _REPORT_SECONDS)

    async def _send_report(self, delay: float = 0) -> None:
        await asyncio.sleep(delay)
        self._report_due = False
        scheduler, page = self.client.scheduler, _dashboard.FitsPage
        try:
            if self.client not in _with_page:
                _with_page.add(self.client)
                plugin = cloudpickle.dumps(page())
                await scheduler.register_scheduler_plugin(
                    plugin=plugin, name=page.name, idempotent=True
                )
            await scheduler.log_event(topic=_dashboard.TOPIC, msg=self._report)
        except Exception:
            # The page rests on Dask's internals, and no fault of its own may fail a fit.
            logger.debug("Could not update the dashboard's distsel page.", exc_info=True)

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
        workers = homes = [task[0] for task in tasks]
        futures = self._submit(name, function, tasks)
        try:
            while summed and len(futures) > _MOST_SUMS:
                pairs = list(zip(homes[::2], futures[::2], futures[1::2], strict=False))
                added, odd = futures[: 2 * len(pairs)], futures[2 * len(pairs) :]
                futures, homes = self._submit("add up", operator.iadd, pairs) + odd, homes[::2]
                for future in added:
                    future.release()
            return self.members.wait_for(
                lambda: self.client.gather(futures, direct=self.direct, asynchronous=True), workers
            )
        finally:
            # A traceback would keep the futures, and so their tasks, alive.
            for future in futures:
                future.release()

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
        if not (workers := sorted(set(workers) - checked)):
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


class ClusterShelves:
    """One shelf per worker, and the record of which blocks each owns."""

    def __init__(
        self,
        cluster: Cluster,
        source: ColumnSource,
        layout: Layout,
        costs: np.ndarray,
        scratch_per_thread: float,
    ) -> None:
        self._cluster, self._source, self._layout = cluster, source, layout
        self._costs, self._scratch_per_thread = costs, scratch_per_thread
        self._members: dict[str, Member] = {}
        self._owned: dict[str, np.ndarray] = {}
        self._shelves: dict[str, Any] = {}

    def scan(self, scan: Scan, blocks: np.ndarray) -> list[Any]:
        payload = cloudpickle.dumps(scan)
        for attempt in range(_MOST_ATTEMPTS):
            members = self._cluster.members.current(attempt > 0, self._relieve)
            try:
                self._follow(members)
                return self._run(scan, payload, blocks)
            except _LOSSES:
                continue
            except (OSError, KeyError):
                # So a worker's death looks from inside a transfer, but so may a store's fault.
                if not self._cluster.members.lost(members):
                    raise
        raise RuntimeError(
            f"Workers were lost {_MOST_ATTEMPTS} times in a row during {scan.name!r}. If their logs"
            " show that they ran out of memory, lower the Dask setting distsel.memory-limit."
        )

    def release(self) -> None:
        for worker in list(self._shelves):
            self._shelves.pop(worker).release()

    def _relieve(self, paused: set[str]) -> None:
        """A paused worker cannot go on until its memory is freed."""
        for worker in paused & self._shelves.keys():
            self._shelves.pop(worker).release()

    def _run(self, scan: Scan, payload: bytes, blocks: np.ndarray) -> list[Any]:
        wanted = np.zeros(len(self._costs), dtype=bool)
        wanted[blocks] = True
        tasks = [
            (worker, self._shelves[worker], payload, _packed(lane), _packed(owned))
            for worker, owned in self._owned.items()
            for lane in deal(
                owned[wanted[owned]], self._costs, np.ones(self._members[worker].threads)
            )
            if len(lane)
        ]
        return self._cluster.run(scan.name, operator.call, tasks, scan.summed)

    def _follow(self, members: dict[str, Member]) -> None:
        """Give every member its share of the blocks, and a shelf that can make them."""
        if members != self._members:
            self._cluster.check_versions(members)
            threads = {worker: member.threads for worker, member in members.items()}
            owned = reassign(self._owned, threads, self._costs)
            for worker in list(self._shelves):
                gains = worker in owned and not np.isin(owned[worker], self._owned[worker]).all()
                if worker not in owned or (gains and not self._source.portable):
                    self._shelves.pop(worker).release()
            self._members = members
            self._owned = {worker: blocks for worker, blocks in owned.items() if len(blocks)}
        bare = [
            worker
            for worker in self._owned
            if worker not in self._shelves or self._shelves[worker].status != "finished"
        ]
        # Parcels are made one at a time, to bound what the driver holds.
        for group in [bare] if bare and self._source.portable else [[worker] for worker in bare]:
            self._send({worker: self._new_shelf(worker) for worker in group})

    def _new_shelf(self, worker: str) -> Shelf:
        member, source = self._members[worker], self._source
        budget = member.budget - int(self._scratch_per_thread * member.threads)
        if not source.portable:
            source = Parcel(source, [self._layout.regions[i] for i in self._owned[worker]])
            advice = "add workers, or pass a store (distsel.write_matrix) that they can stream"
            what = "Its share of this in-memory matrix"
            require_memory(source.nbytes, member.budget, what, "on each worker", advice)
            source.fill()
            budget -= source.nbytes
        return RemoteShelf(source, self._layout, budget >> member.n_pauses)

    def _send(self, shelves: dict[str, Shelf]) -> None:
        client = self._cluster.client

        async def send(worker: str, shelf: Shelf) -> None:
            # Scattered, a store's credentials never become part of a task, which Dask may log.
            key = f"distsel-blocks-{uuid.uuid4().hex}"
            sent = await client.scatter(
                {key: shelf}, workers=[worker], direct=self._cluster.direct, asynchronous=True
            )
            self._shelves[worker] = sent[key]

        self._cluster.members.wait_for(
            lambda: asyncio.gather(*(send(*item) for item in shelves.items())), set(shelves)
        )


def _packed(blocks: np.ndarray) -> bytes:
    return blocks.astype(np.int32).tobytes()
