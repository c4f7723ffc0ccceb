"""Talk to a cluster without ever hanging on a worker or a scheduler that has gone."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from distsel.engine import _dask_internals, _settings

logger = logging.getLogger("distsel")

_POLL_SECONDS = 0.25
# The share of the scheduler's timeout after which its silence is worth a line.
_EARLY_NOTICE = 0.25


class WorkersChanged(Exception):
    """A worker that the current step relies on has gone, or has stopped answering."""


@dataclass(frozen=True)
class WorkerInfo:
    threads: int
    budget: int
    n_pauses: int


class WorkerMonitor:
    """The workers of a cluster that are fit to take tasks.

    `waiting()` is a context that is entered for as long as there are none.
    """

    def __init__(self, client: Any, waiting: Callable[[], AbstractContextManager[None]]) -> None:
        self.client, self._waiting = client, waiting
        self._scheduler = _dask_internals.scheduler_address(client)
        self._timeout = _settings.worker_timeout()
        self._scheduler_timeout = _settings.scheduler_timeout()
        self._heartbeats: dict[str, tuple[float, float]] = {}
        self._workers: dict[str, WorkerInfo] = {}
        self.paused: set[str] = set()
        self._pauses: Counter[str] = Counter()
        self._in_use: set[str] = set()
        self._polled = -float("inf")
        self._seconds_unanswered = 0.0
        # Why the scheduler was given up, if it was. It is not waited for a second time.
        self._silence = ""

    def current(
        self, fresh: bool = False, relieve: Callable[[set[str]], None] = lambda paused: None
    ) -> dict[str, WorkerInfo]:
        """The workers by address, as of a moment ago. Waits for one, after `relieve(paused)`."""
        if fresh or self._is_stale():
            self._poll()
        relieve(self.paused)
        self._log_losses()
        if not self._workers:
            with self._waiting():
                while not self._workers:
                    time.sleep(_POLL_SECONDS)
                    self._poll()
        self._in_use = set(self._workers)
        return self._workers

    def wait_for(self, request: Callable[[], Awaitable[Any]], workers: Any) -> Any:
        """Await a request on the client's loop, for as long as these workers stay workers."""

        def check_workers(_: float) -> None:
            if self._is_stale():
                self._poll()
                # With nobody to take over, a silent worker is still the best hope.
                rivals = self._workers if self._workers else self._heartbeats
                if not rivals.keys() - self.paused >= set(workers):
                    raise WorkersChanged

        return self._await(request, check_workers)

    def wait_for_thread(self, work: Future[Any]) -> Any:
        """The result of another thread's work, for as long as the scheduler answers."""
        while not wait([work], _POLL_SECONDS).done:
            if self._is_stale():
                self._poll()
        if work.exception():
            self._check_connection()
        return work.result()

    def lost(self, workers: Any) -> bool:
        """Whether one of these workers has left, which the scheduler may learn after we do."""
        for _ in range(2):
            self._poll()
            if not self._workers.keys() >= set(workers):
                return True
            time.sleep(_POLL_SECONDS)
        return False

    def wait_for_newcomer(self) -> bool:
        """Whether a worker joins within the time that a silent one is given."""
        known = set(self._workers)
        with self._waiting():
            for _ in range(round(self._timeout / _POLL_SECONDS)):
                time.sleep(_POLL_SECONDS)
                self._poll()
                if self._workers.keys() - known:
                    return True
        return False

    def _log_losses(self) -> None:
        gone = sorted(self._in_use - self._workers.keys() - self.paused)
        loss = f"lost the worker at {gone[0]}" if len(gone) == 1 else f"lost {len(gone)} workers"
        if not self._workers:
            what = f"{loss}, and the cluster" if gone else "the cluster"
            why = " (all are paused, short of memory)" if self.paused else ""
            logger.warning(f"distsel: {what} has no running workers{why}. Waiting for one...")
        elif gone:
            logger.warning(f"distsel: {loss}. The fit goes on with the others.")

    def _await(
        self, request: Callable[[], Awaitable[Any]], meanwhile: Callable[[float], None]
    ) -> Any:
        """Await a request on the client's loop, and call `meanwhile(seconds)` now and then.

        If that raises, the request is left to end by itself. Cancelled, Dask's `gather` would
        print tracebacks.
        """

        async def run() -> tuple[Any, BaseException | None]:
            try:
                return await request(), None
            except (Exception, asyncio.CancelledError) as error:
                return None, error

        self._check_connection()
        future = asyncio.run_coroutine_threadsafe(run(), _dask_internals.event_loop(self.client))
        # Waits are counted, since a clock would also count the time that this process is stopped.
        seconds = 0.0
        while not wait([future], _POLL_SECONDS).done:
            self._check_connection()
            meanwhile(seconds := seconds + _POLL_SECONDS)
        result, error = future.result()
        if error is None:
            return result
        self._check_connection()
        raise error

    def _is_stale(self) -> bool:
        """A poll costs in proportion to the workers, so a large cluster is polled less often."""
        return time.monotonic() - self._polled >= max(_POLL_SECONDS, len(self._workers) / 50)

    def _poll(self) -> None:
        asked = time.monotonic()
        try:
            identity = self._await(
                lambda: _dask_internals.ask_about_workers(self.client), self._check_silence
            )
        except OSError as error:
            raise self._scheduler_lost() from error
        self._polled = time.monotonic()
        # While the scheduler is silent it hears no heartbeats, which is no fault of the workers.
        self._seconds_unanswered += self._polled - asked
        now = self._polled - self._seconds_unanswered
        # A paused worker finishes the tasks that it has begun, which often frees its memory.
        paused = {
            address
            for address, worker in identity["workers"].items()
            if worker["status"] == "paused"
            and not worker["metrics"].get("task_counts", {}).get("executing")
        }
        self._pauses.update(paused - self.paused)
        self.paused, heartbeats, workers = paused, {}, {}
        for address, worker in sorted(identity["workers"].items()):
            # The scheduler's clock need not agree with ours, so note when its reading changes.
            seen, noticed = self._heartbeats.get(address, (None, now))
            noticed = noticed if seen == worker["last_seen"] else now
            heartbeats[address] = (worker["last_seen"], noticed)
            able = worker["status"] in ("running", "paused") and address not in paused
            if able and now - noticed < self._timeout:
                budget = _settings.memory_budget(worker["memory_limit"])
                workers[address] = WorkerInfo(worker["nthreads"], budget, self._pauses[address])
        self._heartbeats, self._workers = heartbeats, workers

    def _check_silence(self, seconds: float) -> None:
        limit = self._scheduler_timeout
        if seconds >= limit:
            self._silence = f": no answer for {limit:g} s (Dask setting distsel.scheduler-timeout)"
            raise TimeoutError
        if seconds - _POLL_SECONDS < _EARLY_NOTICE * limit <= seconds:
            logger.warning(
                f"distsel: the scheduler at {self._scheduler} does not answer. Waiting up to"
                f" {limit:g} s for it..."
            )

    def _check_connection(self) -> None:
        if self._silence or self.client.status != "running":
            raise self._scheduler_lost()

    def _scheduler_lost(self) -> ConnectionError:
        return ConnectionError(
            f"Lost the connection to the Dask scheduler at {self._scheduler}{self._silence}."
            " Connect a new Client and fit again; with checkpoint_dir, the fit goes on from its"
            " last round."
        )
