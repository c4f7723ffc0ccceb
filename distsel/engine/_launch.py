"""Start a cluster on this machine, or join one."""

from __future__ import annotations

import logging
import signal
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any

import dask.config
import dask.system

_DASHBOARD_PORT = 8787

WORKER_CONFIG = {
    # By default freed buffers go straight back to the system, which slows reading severalfold.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**26,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    # This log keeps every message, and so every round's state.
    "distributed.admin.low-level-log-length": 0,
}


@contextmanager
def local_cluster(workers: int, **options: Any) -> Iterator[Any]:
    """A `LocalCluster` that is tuned for reading, and listens on loopback only, dashboard too."""
    from distributed import LocalCluster

    defaults = {
        "threads_per_worker": max(dask.system.CPU_COUNT // max(workers, 1), 1),
        "dashboard_address": f"127.0.0.1:{_dashboard_port()}",
        "worker_dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
    }

    def start() -> Any:
        _hide_ctrl_c()
        cluster = LocalCluster(n_workers=workers, host="127.0.0.1", **defaults | options)
        return stack.enter_context(cluster)

    with dask.config.set(WORKER_CONFIG), ExitStack() as stack:
        # After Ctrl-C this waits for the start to end, since half a cluster cannot be closed.
        with ThreadPoolExecutor(1, "distsel-launch") as launcher:
            cluster = launcher.submit(start).result()
        yield cluster


@contextmanager
def connect(
    workers: int | None = None, scheduler: str | None = None, **options: Any
) -> Iterator[Any]:
    """A client on a new `local_cluster`, or on a running scheduler. With neither, None."""
    if workers is None and scheduler is None:
        yield None
        return

    from distributed import Client

    from distsel.engine._reporter import install_page

    with ExitStack() as stack:
        cluster = None
        if workers is not None:
            cluster = stack.enter_context(local_cluster(workers, **options))
        stack.enter_context(_quiet_disconnection())
        client = stack.enter_context(Client(scheduler if cluster is None else cluster))
        install_page(client)
        yield client


@contextmanager
def _quiet_disconnection() -> Iterator[None]:
    """Drop the tracebacks that a client logs when its scheduler dies. The fit's error says it."""
    from asyncio import CancelledError

    from distributed.comm import CommClosedError

    def wanted(record: logging.LogRecord) -> bool:
        error = record.exc_info and record.exc_info[1]
        return not isinstance(error, CancelledError | CommClosedError)

    with ExitStack() as stack:
        for log in map(logging.getLogger, ("distributed.client", "distributed.batched")):
            log.addFilter(wanted)
            stack.callback(log.removeFilter, wanted)
        yield


def _hide_ctrl_c() -> None:
    """Keep Ctrl-C from this thread, and from every thread and process that descends from it.

    A terminal sends it to the workers too, and each would die with a traceback. It is for the
    driver to stop them.
    """
    if hasattr(signal, "pthread_sigmask"):
        # Starting multiprocessing's tracker unblocks SIGINT, so it must start first.
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


def _dashboard_port() -> int:
    """Dask's usual port if it is free, or else any. Dask's own fallback warns."""
    try:
        socket.create_server(("127.0.0.1", _DASHBOARD_PORT)).close()
    except OSError:
        return 0
    return _DASHBOARD_PORT
