"""What the workers do in a pass: score every column, and hand over the ones asked for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from distsel.data import Columns, ColumnStatistics, read_columns
from distsel.engine import Occupied, Ranking
from distsel.selection._queries import ProductQuery, Query
from distsel.selection._rare_variants import AlleleFloor
from distsel.selection._shortlist import shortlist

if TYPE_CHECKING:
    from distsel.engine import Slot

# Sends a near-copy of a chosen column behind all others.
_LAST = np.float32(1e-20)
# Qualities wait until there are this many, since each shortlist has a fixed cost.
_MOST_PENDING = 2**17


@dataclass(frozen=True)
class Prefetch:
    """Which columns a thread returns with its answer, to save the driver asking for them.

    That `share` of each shortlist and the columns `also`, up to `most` in all. They come from
    blocks that would have to be read again, or from `every_block`.
    """

    share: float
    also: np.ndarray
    most: int
    every_block: bool

    def wanted(self, queries: Sequence[Query], rankings: Sequence[Ranking]) -> np.ndarray:
        shortlists = [
            shortlist(ranking, int(query.count * self.share) + 1).indices
            for query, ranking in zip(queries, rankings, strict=True)
        ]
        return np.unique(np.concatenate([self.also, *shortlists])[: self.most])


@dataclass
class Answer:
    """One thread's result.

    Attributes
    ----------
    rankings : a shortlist for each query.
    quality : for the first query, each block's `Occupied.first` and `offsets`, and its qualities.
    columns : those that `Prefetch` asks for.
    """

    rankings: list[Ranking]
    columns: Columns
    quality: list[tuple[int, np.ndarray | None, np.ndarray]] = field(default_factory=list)


def rank_columns(
    slots: Iterable[Slot],
    queries: Sequence[Query],
    prefetch: Prefetch,
    keep_statistics: bool,
    floor: AlleleFloor | None,
) -> Answer:
    """One thread's part of a pass: a shortlist for each query, over all of its blocks."""
    answer = Answer([], Columns())
    kept = []
    pending: list[list[Ranking]] = [[] for _ in queries]
    n_pending = 0
    for slot in slots:
        part = Occupied.of(slot)
        for position, quality in _qualities(slot, queries, keep_statistics, floor):
            query = queries[position]
            if position == 0:
                answer.quality.append(
                    (part.first, part.offsets, np.maximum(quality[: part.width], 0))
                )
            copies, chosen = (part.in_block(_within(c, slot)) for c in (query.copies, query.chosen))
            usable = candidates(quality, copies, chosen)
            pending[position].append(Ranking(part.in_matrix(usable), quality[usable]))
        n_pending += part.width * len(queries)
        # A streamed block must be gone before the one after the next is read.
        del part
        if not slot.kept or n_pending > _MOST_PENDING:
            answer.rankings = merge_shortlists(pending, queries)
            pending = [[ranking] for ranking in answer.rankings]
            n_pending = 0
        if slot.kept:
            kept.append(slot)
        elif not slot.source.reads_single_columns:
            # Reading this block again would be slow, so take its best columns now.
            wanted = prefetch.wanted(queries, answer.rankings)
            answer.columns = answer.columns.only(wanted)
            answer.columns.update(_take(slot, wanted).copy())
    answer.rankings = merge_shortlists(pending, queries)
    if prefetch.every_block:
        answer.columns.update(take_columns(kept, prefetch.wanted(queries, answer.rankings)))
    return answer


def merge_shortlists(
    pending: Iterable[Sequence[Ranking]], queries: Sequence[Query]
) -> list[Ranking]:
    """Each query's shortlist, from its rankings of parts of the matrix."""
    return [
        shortlist(Ranking.merge(parts), query.depth)
        for parts, query in zip(pending, queries, strict=True)
    ]


def take_columns(slots: Iterable[Slot], columns: np.ndarray) -> Columns:
    taken = Columns()
    for slot in slots:
        taken.update(_take(slot, columns))
    return taken


def _qualities(
    slot: Slot, queries: Sequence[Query], keep_statistics: bool, floor: AlleleFloor | None
) -> Iterable[tuple[int, np.ndarray]]:
    """Each query's qualities, with −1 for a column that is constant, or too rare a variant."""
    block, scalings = Occupied.of(slot).block, slot.constants
    in_use = sorted({query.scaling for query in queries})
    # The statistics that earlier passes left with this block, by their scaling.
    keys = {scaling: f"statistics {scaling}" for scaling in in_use}
    noted = {scaling: slot.notes[key] for scaling, key in keys.items() if key in slot.notes}

    def vectors(scaling: int) -> np.ndarray:
        linear = [
            q.vectors for q in queries if q.scaling == scaling and isinstance(q, ProductQuery)
        ]
        if len(linear) == 1:
            return linear[0]
        return np.concatenate([np.empty((0, slot.source.shape[0]), np.int16), *linear])

    # The folds of a cross-validation share their sweeps.
    shared = iter(block.products(list(map(vectors, noted)), list(noted.values())))
    for scaling in in_use:
        members = {i: query for i, query in enumerate(queries) if query.scaling == scaling}
        if (statistics := noted.get(scaling)) is None:
            statistics, products = block.summarize(scalings[scaling], vectors(scaling))
            if floor is not None:
                statistics = floor.apply(statistics, Occupied.of(slot), scalings[scaling])
            if keep_statistics:
                slot.notes[keys[scaling]] = replace(statistics, present=np.nan)
        else:
            products = next(shared)
        products = per_deviation(products, statistics)
        for position, query in members.items():
            if isinstance(query, ProductQuery):
                mine, products = products[: len(query.vectors)], products[len(query.vectors) :]
                quality = query.qualities_from_products(mine)
            else:
                # A query caches a large matrix. Of many queries, only short-lived copies may.
                own = query if len(queries) == 1 else replace(query)
                quality = own.qualities(block, statistics)
            yield position, comparable(quality, statistics)


def per_deviation(products: np.ndarray, statistics: ColumnStatistics) -> np.ndarray:
    """Turn products with centred columns into those with their z-scores, in place."""
    products /= np.where(statistics.std == 0, np.inf, statistics.std)
    return products


def comparable(quality: np.ndarray, statistics: ColumnStatistics) -> np.ndarray:
    """Qualities as they are compared, with −1 for a column that is constant."""
    # A value this small is only rounding error, which differs from one layout to the next.
    quality[quality < 1e-22] = 0
    quality[statistics.std == 0] = -1
    # Rounding makes columns that tie in theory tie in fact.
    return quality.astype(np.float32)


def candidates(quality: np.ndarray, copies: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Put the `copies` last in `quality`, and return where the columns are that could be added."""
    quality[copies] *= _LAST
    quality[chosen] = -1
    return np.flatnonzero(quality >= 0)


def _take(slot: Slot, columns: np.ndarray) -> Columns:
    if len(inside := _within(columns, slot)) == 0:
        return Columns()
    if slot.streamed and slot.source.reads_single_columns:
        return read_columns(slot.source, inside - slot.first_column, inside)
    part = Occupied.of(slot)
    return part.block.columns(part.in_block(inside), inside)


def _within(columns: np.ndarray, slot: Slot) -> np.ndarray:
    first = slot.first_column
    start, stop = columns.searchsorted((first, first + slot.source.shape[1]))
    return columns[start:stop]
