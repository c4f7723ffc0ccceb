"""Our settings, which live in Dask's configuration under `distsel.`."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import dask.config
import dask.system
import psutil
from dask.utils import parse_bytes, parse_timedelta

# Dask pauses a worker at 80% of its limit, and Python with our libraries takes about this much.
_LIBRARY_BYTES = 380_000_000
_CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def local_threads() -> int:
    return dask.config.get("num_workers", None) or dask.system.CPU_COUNT


def memory_budget(limit: int | None = None) -> int:
    """The bytes that fits may use in a process with this memory limit (this one, if None)."""
    setting = dask.config.get("distsel.memory-limit", None)
    if setting is not None and not limit:
        return parse_bytes(setting)
    limit = limit or _machine_memory()
    usable = int(min(max(0.7 * limit - _LIBRARY_BYTES, limit / 20), limit / 2))
    return usable if setting is None else min(parse_bytes(setting), usable)


def block_bytes() -> int | None:
    """The size of a block, if the user would rather not have it chosen."""
    setting = dask.config.get("distsel.block-size", None)
    return None if setting is None else parse_bytes(setting)


def worker_timeout() -> float:
    """The seconds without a heartbeat after which a worker's blocks go to the others."""
    return parse_timedelta(dask.config.get("distsel.worker-timeout", "10s"))


def scheduler_timeout() -> float:
    """The seconds without an answer after which a fit gives its scheduler up."""
    return parse_timedelta(dask.config.get("distsel.scheduler-timeout", "60s"))


@cache
def _machine_memory() -> int:
    """Physical memory, or a container's limit. `distributed` knows this, but is slow to import."""
    limits = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.is_file()]
    return min([psutil.virtual_memory().total, *map(int, filter(str.isdigit, limits))])
