"""Find the user's Dask client, and wait on it without hanging."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from typing import Any

import distributed

from distsel.engine._dask_internals import in_task
from distsel.engine._monitor import WorkerMonitor

LOST_FUTURES = (
    "The futures in a Dask array or frame are gone once they are cancelled or released or, if they"
    " were scattered, once their worker is lost."
)


def find_client() -> Any:
    """The current client, or None."""
    if in_task():
        return distributed.get_client()
    try:
        client = distributed.Client.current()
    except ValueError:
        return None
    return client if client.status != "closed" and not client.asynchronous else None


@contextmanager
def current_client() -> Iterator[Any]:
    """The current client, or None. A fit inside a task gives its thread back to the worker."""
    if in_task():
        with distributed.worker_client() as client:
            yield client
    else:
        yield find_client()


def watch(call: Callable[[], Any]) -> Any:
    """`call()`, or a `ConnectionError` if the scheduler stops answering meanwhile."""
    # A task must give its thread back to the worker while it waits for other tasks, and a
    # background thread cannot do that for it.
    client = None if in_task() else find_client()
    if client is None:
        return call()
    monitor = WorkerMonitor(client, nullcontext)
    work: Future[Any] = Future()

    def run() -> None:
        try:
            work.set_result(call())
        except BaseException as error:
            work.set_exception(error)

    # The call may never return. A daemon thread lets the process end anyway; a pool's would not.
    threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
    try:
        return monitor.wait_for_thread(work)
    except CancelledError as error:
        raise RuntimeError(f"The data could not be read. {LOST_FUTURES}") from error
