"""Run scans on this process's threads."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar

import numpy as np
from threadpoolctl import ThreadpoolController

from distsel.data import ColumnSource
from distsel.engine import _settings
from distsel.engine._cache import BlockCache, BlockPlan, Scan
from distsel.engine._plan import split_blocks


@cache
def _blas() -> list[Any]:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which must be seen)

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """The limit is global to the process, so the last user to leave is the one to lift it."""

    lock = threading.Lock()
    users = 0
    before: ClassVar[list[int]] = []


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to one thread, so that its idle threads do not spin on the cores that scan."""
    with _BlasLimit.lock:
        if _BlasLimit.users == 0:
            _BlasLimit.before = [library.num_threads for library in _blas()]
            for library in _blas():
                library.set_num_threads(1)
        _BlasLimit.users += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.users -= 1
            if _BlasLimit.users == 0:
                for library, count in zip(_blas(), _BlasLimit.before, strict=True):
                    library.set_num_threads(count)


class Threads:
    """This process, as the one worker of a job."""

    remote = False

    def __init__(self) -> None:
        self.n_threads = self.threads_per_worker = self.n_sums = _settings.local_threads()
        self.budget = _settings.memory_budget()
        self.tightest_thread_budget = self.budget // self.n_threads
        self.pool = ThreadPoolExecutor(self.n_threads, "distsel-scan")

    def place(
        self, source: ColumnSource, plan: BlockPlan, costs: np.ndarray, scratch: int
    ) -> LocalBlocks:
        return LocalBlocks(self, BlockCache(source, plan, self.budget - scratch), costs)

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)


class LocalBlocks:
    def __init__(self, threads: Threads, cache: BlockCache, costs: np.ndarray) -> None:
        self._threads, self._cache, self._costs = threads, cache, costs

    def scan(self, scan: Scan, blocks: np.ndarray) -> list[Any]:
        shares = np.ones(self._threads.n_threads)
        mine, *others = [lane for lane in split_blocks(blocks, self._costs, shares) if len(lane)]
        if not others:
            return [self._cache.run(scan, mine)]
        with single_threaded_blas():
            futures = [self._threads.pool.submit(self._cache.run, scan, lane) for lane in others]
            return [self._cache.run(scan, mine), *(future.result() for future in futures)]

    def release(self) -> None:
        del self._cache
