"""Cut a matrix into blocks and deal them out, within a memory budget."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from dask.utils import format_bytes

from distsel.data import ALL, Index

_Owner = TypeVar("_Owner", bound=Hashable)


class MemoryPlanError(MemoryError):
    """A job cannot fit in the memory that it may use. Raised before the work starts."""


class Region(NamedTuple):
    """The rectangle of a source that one block is made from, and anything else that defines it."""

    rows: Index = ALL
    columns: Index = ALL
    tag: Any = None


def require_memory(needed: float, budget: float, what: str, where: str, advice: str = "") -> None:
    if needed > budget:
        raise MemoryPlanError(
            f"{what} needs {format_bytes(int(needed))} {where}, but may use only"
            f" {format_bytes(int(budget))}. Give it more memory (distsel uses up to half of a"
            " process's limit, or the Dask setting distsel.memory-limit)"
            + (f", or {advice}." if advice else ".")
        )


def cut(length: int, edges: np.ndarray | None, target: int, limit: int) -> list[slice]:
    """Cut an axis into even spans of about `target`, along the edges of its chunks.

    Small chunks are grouped. Reading part of a chunk costs the whole chunk, so a large one stays
    whole up to `limit`.
    """
    if edges is None:
        return _even_spans(0, length, target)
    bounds = np.append(edges, length)
    target = -(-length // -(-length // target))
    spans, first = [], 0
    while first < len(bounds) - 1:
        last = max(first + 1, int(np.searchsorted(bounds, bounds[first] + target, "right")) - 1)
        spans += _even_spans(int(bounds[first]), int(bounds[last]), limit)
        first = last
    return spans


def _even_spans(start: int, stop: int, widest: int) -> list[slice]:
    count = -(-(stop - start) // widest)
    bounds = [start + (stop - start) * i // count for i in range(count + 1)]
    return [slice(*pair) for pair in pairwise(bounds)]


def deal(blocks: np.ndarray, sizes: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
    """Split `blocks` into consecutive runs whose total sizes are in proportion to `shares`."""
    if len(shares) == 1 or len(blocks) == 0:
        return [blocks] * len(shares)
    ends = np.cumsum(sizes[blocks])
    bounds = np.cumsum(shares)[:-1] * (ends[-1] / shares.sum())
    return np.split(blocks, np.searchsorted(ends - sizes[blocks] / 2, bounds, "right"))


def reassign(
    owned: Mapping[_Owner, np.ndarray], threads: Mapping[_Owner, int], sizes: np.ndarray
) -> dict[_Owner, np.ndarray]:
    """Give each worker its share of the blocks, moving as few as possible."""
    per_thread = sizes.sum() / sum(threads.values())
    free = np.ones(len(sizes), dtype=bool)
    kept, room = {}, []
    for worker, count in threads.items():
        blocks = owned.get(worker, np.empty(0, dtype=np.intp))
        quota = per_thread * count
        kept[worker] = blocks[np.cumsum(sizes[blocks]) - sizes[blocks] / 2 < quota]
        free[kept[worker]] = False
        room.append(max(quota - sizes[kept[worker]].sum(), 0.0))
    moved = deal(np.flatnonzero(free), sizes, np.array(room))
    return {worker: np.union1d(kept[worker], new) for worker, new in zip(kept, moved, strict=True)}
