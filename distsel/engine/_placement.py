"""Blocks on their workers, and the three ways to run a function over them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from distsel.engine._cache import Scan, Slot
from distsel.engine._fit_record import FitRecord
from distsel.engine._plan import Region

_Result = TypeVar("_Result")


class Placement:
    """Blocks on their workers, ready to be scanned. `Job.place` makes one.

    `blocks` is a `LocalBlocks` or a `ClusterBlocks`, and `costs` has each block's bytes.
    """

    def __init__(
        self, record: FitRecord, regions: Sequence[Region], blocks: Any, costs: np.ndarray
    ) -> None:
        self.regions = regions
        self._record, self._blocks, self._costs = record, blocks, costs

    def scan(
        self,
        name: str,
        function: Callable[..., _Result],
        *state: Any,
        only: Sequence[int] | np.ndarray | None = None,
        read_ahead: bool = True,
        summed: bool = False,
    ) -> list[_Result]:
        """Call `function(slots, *state)` once per thread, and return the results in any order.

        Parameters
        ----------
        name : what the dashboard calls the tasks, such as "rank features".
        function : takes an iterator over the thread's `Slot`s, in the order of their regions.
            A streamed slot's data is dropped when the next slot is asked for.
        only : the indices of the blocks to scan, if not all.
        read_ahead : False if the function may skip a slot's data.
        summed : whether workers may merge results with `+=` before they come back.
        """
        indices = np.arange(len(self.regions)) if only is None else np.unique(only)
        if len(indices) == 0:
            return []
        results = self._blocks.scan(Scan(name, function, state, read_ahead, summed), indices)
        self._record.count_scan(float(self._costs[indices].sum()))
        return results

    def map(
        self, name: str, function: Callable[..., _Result], *state: Any, **options: Any
    ) -> list[_Result]:
        """A `scan` that gives `function(slot, *state)` for each block, in the regions' order."""
        by_index: dict[int, _Result] = {}
        for results in self.scan(name, partial(_each_slot, function), *state, **options):
            by_index |= results
        return [by_index[index] for index in sorted(by_index)]

    def sum(self, name: str, function: Callable[..., _Result], *state: Any) -> _Result:
        """A `scan`'s results, merged with `+=`. On a cluster the workers do most of that."""
        return reduce(operator.iadd, self.scan(name, function, *state, summed=True))

    def release(self) -> None:
        """Free the blocks before the job ends."""
        if self._blocks is not None:
            self._blocks.release()
            self._blocks = None


def _each_slot(function: Callable[..., Any], slots: Iterable[Slot], *state: Any) -> dict[int, Any]:
    return {slot.index: function(slot, *state) for slot in slots}
