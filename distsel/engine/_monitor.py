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
from typing import Any, NamedTuple

from distsel.engine import _dask_internals, _settings

logger = logging.getLogger("distsel")

_POLL_SECONDS = 0.25
# A silent scheduler is logged after this fraction of its timeout.
_EARLY_NOTICE = 0.25


class WorkersChanged(Exception):
    """A worker that the current step relies on has gone, or has stopped answering."""


@dataclass(frozen=True)
class WorkerInfo:
    """A worker's threads, the bytes that fits may use on it, and how often Dask has paused it."""

    threads: int
    budget: int
    n_pauses: int

    def after_pauses(self, budget: int) -> int:
        """Dask pauses a worker that is short of memory, so each pause halves what it may keep."""
        return budget >> self.n_pauses


class _Heartbeat(NamedTuple):
    """A worker's last heartbeat by the scheduler's clock, and when we noticed it, by ours."""

    last_seen: float
    noticed: float


class WorkerMonitor:
    """Keeps track of the workers that can take tasks, by polling the scheduler.

    `waiting()` is a context that is entered for as long as there are none.
    """

    def __init__(self, client: Any, waiting: Callable[[], AbstractContextManager[None]]) -> None:
        self.client, self._waiting = client, waiting
        self._scheduler = _dask_internals.scheduler_address(client)
        self._timeout = _settings.worker_timeout()
        self._scheduler_timeout = _settings.scheduler_timeout()
        self._heartbeats: dict[str, _Heartbeat] = {}
        self._workers: dict[str, WorkerInfo] = {}
        self.paused: set[str] = set()
        self._pauses: Counter[str] = Counter()
        self._in_use: set[str] = set()
        self._polled = -float("inf")
        self._seconds_unanswered = 0.0
        # Why the scheduler was given up, if it was. It is not waited for a second time.
        self._silence = ""

    def current(
        self, fresh: bool = False, on_paused: Callable[[set[str]], None] = lambda paused: None
    ) -> dict[str, WorkerInfo]:
        """The usable workers by address, as of a moment ago. If there is none, wait for one.

        Before that, `on_paused(addresses)` may free the memory of those that are paused.
        """
        if fresh or self._is_stale():
            self._poll()
        on_paused(self.paused)
        self._log_losses()
        if not self._workers:
            with self._waiting():
                while not self._workers:
                    time.sleep(_POLL_SECONDS)
                    self._poll()
        self._in_use = set(self._workers)
        return self._workers

    def wait_for(self, request: Callable[[], Awaitable[Any]], workers: Any) -> Any:
        """Await a request on the client's loop, for as long as these workers stay usable."""

        def check_workers(_: float) -> None:
            if self._is_stale():
                self._poll()
                # With nobody to take over, a silent worker is still the best hope.
                usable = (self._workers or self._heartbeats).keys() - self.paused
                if not set(workers) <= usable:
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

        If that raises, the request is left to end by itself, since Dask's `gather` prints
        tracebacks when it is cancelled.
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
            seconds += _POLL_SECONDS
            meanwhile(seconds)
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
        reports = identity["workers"]
        paused = {address for address, report in reports.items() if _is_paused_and_idle(report)}
        self._pauses.update(paused - self.paused)
        self.paused = paused
        self._heartbeats = {
            address: self._heartbeat(address, report["last_seen"], now)
            for address, report in reports.items()
        }
        self._workers = {}
        for address, report in sorted(reports.items()):
            is_running = report["status"] in ("running", "paused") and address not in paused
            if is_running and now - self._heartbeats[address].noticed < self._timeout:
                budget = _settings.memory_budget(report["memory_limit"])
                n_pauses = self._pauses[address]
                self._workers[address] = WorkerInfo(report["nthreads"], budget, n_pauses)

    def _heartbeat(self, address: str, last_seen: float, now: float) -> _Heartbeat:
        """The scheduler's clock need not agree with ours, so note when its reading changes."""
        known = self._heartbeats.get(address)
        return known if known and known.last_seen == last_seen else _Heartbeat(last_seen, now)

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


def _is_paused_and_idle(report: dict[str, Any]) -> bool:
    """A paused worker finishes the tasks that it has begun, which often frees its memory."""
    if report["status"] != "paused":
        return False
    return not report["metrics"].get("task_counts", {}).get("executing")
