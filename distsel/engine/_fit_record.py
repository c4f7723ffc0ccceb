"""What is known about a fit as it runs: its row on the dashboard."""

from __future__ import annotations

import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from distsel.engine._plan import MemoryPlanError
from distsel.engine._progress import Progress

if TYPE_CHECKING:
    from distsel.engine._reporter import Reporter

_LONGEST_REASON = 400
_REFUSALS = (ValueError, TypeError, MemoryPlanError)

_current: ContextVar[FitRecord | None] = ContextVar("fit", default=None)


def current_fit() -> FitRecord | None:
    """The record of the fit that this thread is in."""
    return _current.get()


@contextmanager
def record_fit(name: str, explain: Callable[[BaseException], str]) -> Iterator[None]:
    """Give a fit one row on the dashboard, however many jobs it runs, and however it ends.

    `explain(error)` is the text that the page may show for an error.
    """
    record = FitRecord(name)
    token = _current.set(record)
    try:
        record.show()
        yield
    except BaseException as error:
        record.end(error, explain)
        raise
    else:
        record.end(None)
    finally:
        _current.reset(token)


class FitRecord:
    """A fit's status, progress and pace. From `show` on, the dashboard is told of each change."""

    def __init__(self, name: str) -> None:
        self._name, self._id, self._data = name, uuid.uuid4().hex, ""
        self._start_time, self._started = time.time(), time.monotonic()
        self._seconds_waited = self._bytes_scanned = 0.0
        self._progress: Progress | None = None
        # The working seconds and the work done: at the start, and after the first round.
        self._origin: tuple[float, float] = (0, 0)
        self._first_round: tuple[float, float] | None = None
        self._reporter: Reporter | None = None
        self._n_reports = 0

    @property
    def shown(self) -> bool:
        return self._reporter is not None

    def show(self) -> None:
        """Put the fit on the dashboard of the current client, if there is one."""
        # Nobody can have a client unless distributed is loaded, and loading it is slow.
        if "distributed" in sys.modules and not self.shown:
            from distsel.engine._client import find_client
            from distsel.engine._reporter import Reporter

            if client := find_client():
                self._reporter = Reporter(client)
                self._publish()

    def describe_data(self, text: str) -> None:
        """Say what the fit works on. The dashboard is shared, so give no path or URL."""
        self._data = text
        self._publish()

    def count_scan(self, n_bytes: float) -> None:
        self._bytes_scanned += n_bytes
        self._publish()

    def resume(self, progress: Progress) -> None:
        """Begin from what an earlier fit did, which says nothing about this one's pace."""
        self._progress = progress
        self._origin = (self._working_seconds(), progress.done)
        self._publish()

    def advance(self, progress: Progress) -> None:
        self._progress = progress
        self._first_round = self._first_round or (self._working_seconds(), progress.done)
        self._publish()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """A wait for workers, which does not count against the fit's pace."""
        self._publish("waiting for workers")
        began = time.monotonic()
        try:
            yield
        finally:
            self._seconds_waited += time.monotonic() - began
        self._publish()

    def end(
        self, error: BaseException | None, explain: Callable[[BaseException], str] | None = None
    ) -> None:
        if error is None or not isinstance(error, Exception):
            self._publish("interrupted" if error else "finished", ended=True)
        elif self.shown:
            refused = isinstance(error, _REFUSALS) and self._first_round is None
            reason = explain(error) if explain else type(error).__name__
            if len(reason) > _LONGEST_REASON:
                reason = reason[:_LONGEST_REASON] + "..."
            self._publish("refused" if refused else "failed", reason, ended=True)

    def _publish(self, status: str = "running", reason: str = "", ended: bool = False) -> None:
        if self._reporter is None:
            return
        self._n_reports += 1
        report = {
            "id": self._id,
            "number": self._n_reports,
            "name": self._name,
            "data": self._data,
            "status": status,
            # A file's name may hold bytes that are not text, which Dask cannot send.
            "reason": reason.encode(errors="replace").decode(),
            "ended": ended,
            "started": self._start_time,
            "seconds": time.monotonic() - self._started,
            "seconds_left": self._seconds_left(),
            "speed": self._bytes_scanned / max(self._working_seconds(), 1e-9),
            "share": None,
            "round": None,
            "measure": "",
            "n_features": None,
        }
        if progress := self._progress:
            report |= {
                "share": float(min(progress.done / max(progress.total, 1e-9), 1)),
                "round": int(progress.done if progress.rounds is None else progress.rounds),
                "measure": progress.describe_measure(),
                "n_features": None if progress.n_features is None else int(progress.n_features),
            }
        self._reporter.send(report)

    def _working_seconds(self) -> float:
        return time.monotonic() - self._started - self._seconds_waited

    def _seconds_left(self) -> float | None:
        """At the pace since the first round, which may have had to read and prepare the blocks."""
        if self._progress is None or self._first_round is None:
            return None
        done, total = self._progress.done, self._progress.total
        since, before = self._first_round if done > self._first_round[1] else self._origin
        if done <= before:
            return None
        return float((self._working_seconds() - since) * max(total - done, 0) / (done - before))
