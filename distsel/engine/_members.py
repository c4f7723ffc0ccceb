"""Talk to a cluster without ever hanging on a worker or a scheduler that has gone."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Any

from distsel.engine import _settings

logger = logging.getLogger("distsel")

_POLL_SECONDS = 0.25


class WorkersChanged(Exception):
    """A worker that the current step relies on has gone, or has stopped answering."""


@dataclass(frozen=True)
class Member:
    threads: int
    budget: int
    n_pauses: int


class Members:
    """The workers of a cluster that are fit to take tasks."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._scheduler = client.scheduler.address
        self._timeout = _settings.worker_timeout()
        self._heartbeats: dict[str, tuple[float, float]] = {}
        self._members: dict[str, Member] = {}
        self.paused: set[str] = set()
        self._pauses: Counter[str] = Counter()
        self._polled = -float("inf")

    def current(
        self, fresh: bool = False, relieve: Callable[[set[str]], None] = lambda paused: None
    ) -> dict[str, Member]:
        """The members by address, as of a moment ago. Waits for one, after `relieve(paused)`."""
        if fresh or self._is_stale():
            self._poll()
        relieve(self.paused)
        if not self._members:
            why = " (all are paused, short of memory)" if self.paused else ""
            logger.warning(f"distsel: the cluster has no running workers{why}. Waiting for one...")
        while not self._members:
            time.sleep(_POLL_SECONDS)
            self._poll()
        return self._members

    def wait_for(self, request: Callable[[], Awaitable[Any]], workers: Any = ()) -> Any:
        """Await a request on the client's loop, for as long as these workers stay members."""

        async def run() -> tuple[Any, BaseException | None]:
            try:
                return await request(), None
            except (Exception, asyncio.CancelledError) as error:
                return None, error

        self._check_scheduler()
        future = asyncio.run_coroutine_threadsafe(run(), self.client.loop.asyncio_loop)
        try:
            while not wait([future], _POLL_SECONDS).done:
                self._check_scheduler()
                if workers and self._is_stale():
                    self._poll()
                    # With nobody to take over, a silent worker is still the best hope.
                    rivals = self._members if self._members else self._heartbeats
                    if not rivals.keys() - self.paused >= set(workers):
                        raise WorkersChanged
        finally:
            future.cancel()
        result, error = future.result()
        if error is None:
            return result
        self._check_scheduler()
        raise error

    def lost(self, workers: Any) -> bool:
        """Whether one of these workers has left, which the scheduler may learn after we do."""
        for _ in range(2):
            self._poll()
            if not self._members.keys() >= set(workers):
                return True
            time.sleep(_POLL_SECONDS)
        return False

    def _is_stale(self) -> bool:
        """A poll costs in proportion to the workers, so a large cluster is polled less often."""
        return time.monotonic() - self._polled >= max(_POLL_SECONDS, len(self._members) / 50)

    def _poll(self) -> None:
        try:
            identity = self.wait_for(lambda: self.client.scheduler.identity(n_workers=-1))
        except OSError as error:
            raise self._scheduler_lost() from error
        now = self._polled = time.monotonic()
        # A paused worker finishes the tasks that it has begun, which often frees its memory.
        paused = {
            address
            for address, worker in identity["workers"].items()
            if worker["status"] == "paused"
            and not worker["metrics"].get("task_counts", {}).get("executing")
        }
        self._pauses.update(paused - self.paused)
        self.paused, heartbeats, members = paused, {}, {}
        for address, worker in sorted(identity["workers"].items()):
            # The scheduler's clock need not agree with ours, so note when its reading changes.
            seen, noticed = self._heartbeats.get(address, (None, now))
            noticed = noticed if seen == worker["last_seen"] else now
            heartbeats[address] = (worker["last_seen"], noticed)
            able = worker["status"] in ("running", "paused") and address not in paused
            if able and now - noticed < self._timeout:
                budget = _settings.memory_budget(worker["memory_limit"])
                members[address] = Member(worker["nthreads"], budget, self._pauses[address])
        self._heartbeats, self._members = heartbeats, members

    def _check_scheduler(self) -> None:
        if self.client.status != "running":
            raise self._scheduler_lost()

    def _scheduler_lost(self) -> ConnectionError:
        return ConnectionError(
            f"Lost the connection to the Dask scheduler at {self._scheduler}. Connect a new Client"
            " and fit again; with checkpoint_dir, the fit goes on from its last round."
        )
