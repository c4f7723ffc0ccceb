"""Assign a placement's blocks to workers that differ in threads and in memory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distsel.data import ColumnSource
from distsel.engine._cache import BlockPlan
from distsel.engine._monitor import WorkerInfo
from distsel.engine._plan import fair_shares, move_overflow, reassign, require_memory
from distsel.engine._scattered import ScatteredPart


class Assignment(NamedTuple):
    """A worker's blocks, the threads that scan them, and the bytes left for keeping them."""

    blocks: np.ndarray
    threads: int
    budget: int


@dataclass(frozen=True)
class Assigner:
    """Divides a placement's blocks among workers. `scratch` is each thread's working memory."""

    source: ColumnSource
    plan: BlockPlan
    costs: np.ndarray
    scratch: int

    def assign(
        self, workers: Mapping[str, WorkerInfo], before: Mapping[str, Assignment]
    ) -> dict[str, Assignment]:
        """Assignments that move few blocks. A worker that is too small to help gets none."""
        largest = max(info.budget for info in workers.values())
        what = f"Working on {self.source.shape[0]:,} rows"
        require_memory(self.scratch, largest, what, "on a worker")
        threads = {
            worker: min(info.threads, len(self.costs), info.budget // max(self.scratch, 1))
            for worker, info in workers.items()
        }
        budgets = {w: workers[w].budget - n * self.scratch for w, n in threads.items() if n}
        room = np.array([workers[w].after_pauses(budget) for w, budget in budgets.items()])
        shares = fair_shares(np.array([threads[w] for w in budgets]), room / self._total_bytes())
        owned = {worker: assignment.blocks for worker, assignment in before.items()}
        owned = reassign(owned, dict(zip(budgets, shares, strict=True)), self.costs)
        if not self.source.portable:
            owned = self._fit_in_memory(owned, workers)
        return {
            worker: Assignment(blocks, threads[worker], budgets[worker])
            for worker, blocks in owned.items()
            if len(blocks)
        }

    def part_for(self, blocks: np.ndarray) -> ScatteredPart:
        """These blocks of a matrix that workers cannot read for themselves, not yet filled."""
        return ScatteredPart(self.source, [self.plan.regions[index] for index in blocks])

    def _total_bytes(self) -> float:
        """The memory that would keep every block."""
        sent = 0 if self.source.portable else self.part_for(np.arange(len(self.costs))).nbytes
        return max(sent + self.plan.kept_bytes.sum(), 1.0)

    def _fit_in_memory(
        self, owned: dict[str, np.ndarray], workers: Mapping[str, WorkerInfo]
    ) -> dict[str, np.ndarray]:
        """A block of a store can be read again, but one that is sent must stay in memory."""

        def fits(worker: str, blocks: np.ndarray) -> bool:
            return self.part_for(blocks).nbytes <= workers[worker].budget

        if fitted := move_overflow(owned, fits):
            return fitted
        what = "Its share of this in-memory matrix"
        advice = "add workers, or pass a store (distsel.write_matrix) that they can stream"
        for worker, blocks in owned.items():
            needed = self.part_for(blocks).nbytes
            require_memory(needed, workers[worker].budget, what, "on each worker", advice)
        return owned
