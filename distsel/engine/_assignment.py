"""Share a placement's blocks out among workers that differ in threads and in memory."""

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
    """What a placement asks of its workers. `scratch` is each thread's working memory."""

    source: ColumnSource
    plan: BlockPlan
    costs: np.ndarray
    scratch: int

    def assign(
        self, members: Mapping[str, WorkerInfo], before: Mapping[str, Assignment]
    ) -> dict[str, Assignment]:
        """Shares that move few blocks. A worker that is too small to help gets none."""
        largest = max(member.budget for member in members.values())
        what = f"Working on {self.source.shape[0]:,} rows"
        require_memory(self.scratch, largest, what, "on a worker")
        threads = {
            worker: min(member.threads, len(self.costs), member.budget // max(self.scratch, 1))
            for worker, member in members.items()
        }
        budgets = {w: members[w].budget - n * self.scratch for w, n in threads.items() if n}
        room = np.array([budget >> members[w].n_pauses for w, budget in budgets.items()])
        shares = fair_shares(np.array([threads[w] for w in budgets]), room / self._total_bytes())
        owned = {worker: share.blocks for worker, share in before.items()}
        owned = reassign(owned, dict(zip(budgets, shares, strict=True)), self.costs)
        if not self.source.portable:
            owned = self._fit_parcels(owned, members)
        return {
            w: Assignment(blocks, threads[w], budgets[w])
            for w, blocks in owned.items()
            if len(blocks)
        }

    def parcel(self, blocks: np.ndarray) -> ScatteredPart:
        """These blocks of a matrix that workers cannot read for themselves, not yet filled."""
        return ScatteredPart(self.source, [self.plan.regions[index] for index in blocks])

    def _total_bytes(self) -> float:
        """The memory that would keep every block."""
        sent = 0 if self.source.portable else self.parcel(np.arange(len(self.costs))).nbytes
        return max(sent + self.plan.kept_bytes.sum(), 1.0)

    def _fit_parcels(
        self, owned: dict[str, np.ndarray], members: Mapping[str, WorkerInfo]
    ) -> dict[str, np.ndarray]:
        """A block of a store can be read again, but one that is sent must stay in memory."""
        if fitted := move_overflow(
            owned, lambda w, blocks: self.parcel(blocks).nbytes <= members[w].budget
        ):
            return fitted
        what = "Its share of this in-memory matrix"
        advice = "add workers, or pass a store (distsel.write_matrix) that they can stream"
        for worker, blocks in owned.items():
            needed = self.parcel(blocks).nbytes
            require_memory(needed, members[worker].budget, what, "on each worker", advice)
        return owned
