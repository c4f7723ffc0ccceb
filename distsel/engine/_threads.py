"""Run scans on this process's threads."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from distsel.data import ColumnSource
from distsel.engine import _settings
from distsel.engine._blas import single_threaded_blas
from distsel.engine._cache import BlockCache, BlockPlan, Scan
from distsel.engine._plan import split_blocks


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
    """A placement's blocks in this process. The calling thread scans a part of them too."""

    def __init__(self, threads: Threads, cache: BlockCache, costs: np.ndarray) -> None:
        self._threads, self._cache, self._costs = threads, cache, costs

    def scan(self, scan: Scan, blocks: np.ndarray) -> list[Any]:
        parts = split_blocks(blocks, self._costs, np.ones(self._threads.n_threads))
        mine, *others = [part for part in parts if len(part)]
        if not others:
            return [self._cache.run(scan, mine)]
        with single_threaded_blas():
            futures = [self._threads.pool.submit(self._cache.run, scan, part) for part in others]
            return [self._cache.run(scan, mine), *(future.result() for future in futures)]

    def release(self) -> None:
        del self._cache
