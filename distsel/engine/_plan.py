"""Cut a matrix into blocks and divide them among workers, within a memory budget."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from dask.utils import format_bytes

from distsel.data import ALL, Index

_Worker = TypeVar("_Worker", bound=Hashable)


class MemoryPlanError(MemoryError):
    """A job cannot fit in the memory that it may use. Raised before the work starts."""


class Region(NamedTuple):
    """The rectangle of a source that one block is made from."""

    rows: Index = ALL
    columns: Index = ALL


def require_memory(needed: float, budget: float, what: str, where: str, advice: str = "") -> None:
    """Refuse a job that needs more than the budget. The other arguments word the message."""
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
    n_spans = -(-length // target)
    target = -(-length // n_spans)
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


def split_blocks(blocks: np.ndarray, sizes: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
    """Split `blocks` into consecutive runs whose total sizes are in proportion to `shares`."""
    if len(shares) == 1 or len(blocks) == 0:
        return [blocks] * len(shares)
    ends = np.cumsum(sizes[blocks])
    bounds = np.cumsum(shares)[:-1] * (ends[-1] / shares.sum())
    return np.split(blocks, np.searchsorted(ends - sizes[blocks] / 2, bounds, "right"))


def fair_shares(threads: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Each worker's share of the work, given the share of it that each has `room` to keep.

    Shares follow threads, but nobody gets more than it can keep while another has room.
    """
    if room.sum() <= 1:
        return room + (1 - room.sum()) * threads / threads.sum()
    shares, work_left, threads_left = np.empty(len(room)), 1.0, threads.sum()
    for worker in np.argsort(room / threads):
        shares[worker] = min(room[worker], work_left * threads[worker] / threads_left)
        work_left -= shares[worker]
        threads_left -= threads[worker]
    return shares


def reassign(
    owned: Mapping[_Worker, np.ndarray], shares: Mapping[_Worker, float], sizes: np.ndarray
) -> dict[_Worker, np.ndarray]:
    """Give each worker its share of the blocks, moving as few as possible."""
    per_share = sizes.sum() / sum(shares.values())
    unassigned = np.ones(len(sizes), dtype=bool)
    kept, room = {}, []
    for worker, share in shares.items():
        blocks = owned.get(worker, np.empty(0, dtype=np.intp))
        quota = per_share * share
        kept[worker] = blocks[np.cumsum(sizes[blocks]) - sizes[blocks] / 2 < quota]
        unassigned[kept[worker]] = False
        room.append(max(quota - sizes[kept[worker]].sum(), 0.0))
    moved = split_blocks(np.flatnonzero(unassigned), sizes, np.array(room))
    return {worker: np.union1d(kept[worker], new) for worker, new in zip(kept, moved, strict=True)}


def move_overflow(
    owned: Mapping[_Worker, np.ndarray], fits: Callable[[_Worker, np.ndarray], bool]
) -> dict[_Worker, np.ndarray] | None:
    """Move the blocks that do not fit their worker to others. None if there is no room for all."""

    def n_fitting(worker: _Worker, held: np.ndarray, offered: np.ndarray) -> int:
        """How many of the offered blocks the worker has room for, beside those that it holds."""

        def too_many(count: int) -> bool:
            return not fits(worker, np.union1d(held, offered[:count]))

        if len(offered) == 0 or not too_many(len(offered)):
            return len(offered)
        return bisect_left(range(1, len(offered) + 1), True, key=too_many)

    nothing = np.empty(0, dtype=np.intp)
    kept = {w: blocks[: n_fitting(w, nothing, blocks)] for w, blocks in owned.items()}
    overflow = np.concatenate([blocks[len(kept[w]) :] for w, blocks in owned.items()])
    for worker, held in kept.items():
        count = n_fitting(worker, held, overflow)
        kept[worker] = np.union1d(held, overflow[:count])
        overflow = overflow[count:]
    return None if len(overflow) else kept
