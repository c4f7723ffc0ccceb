"""Passes over a matrix that is stored by rows.

Each block of rows adds its part to every column's products, so the driver scores the columns.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from distsel.data import Block, Columns, ColumnSource, ColumnStatistics, RowSums, as_block
from distsel.engine import Job, Ranking, Slot, gather_columns, place_rows
from distsel.selection._blocks import Answer, candidates, comparable, per_deviation
from distsel.selection._queries import ProductQuery
from distsel.selection._shortlist import shortlist

# Queries wait for another sweep once their sums take this much, and leave the cache far behind.
_SUMS_BYTES = 16 * 2**20
# A thread has its sums and those of missing cells, and the driver some copies as it scores them.
_COPIES = 4
# With fewer stored cells for each column, the sums would outweigh the matrix.
_FEWEST_CELLS = 4


def _working_bytes(source: ColumnSource, n_outputs: int, n_scalings: int) -> int:
    return _COPIES * 8 * source.shape[1] * (n_outputs + 2 * n_scalings)


class RowPasses:
    """`scalings` are the sample weights for each set of means and deviations in use."""

    def __init__(
        self, job: Job, source: ColumnSource, scalings: Sequence[np.ndarray | None], n_outputs: int
    ) -> None:
        self._source = source
        self._statistics: dict[int, ColumnStatistics] = {}
        self._scalings = [np.ones(source.shape[0]) if each is None else each for each in scalings]
        sums_bytes = min(_SUMS_BYTES, job.free_thread_budget // (4 * _COPIES))
        self._most_vectors = max(sums_bytes // (8 * source.shape[1]), n_outputs)
        working = _working_bytes(source, self._most_vectors, len(scalings))
        self._placement = place_rows(job, source, working, constants=self._scalings)

    @staticmethod
    def suit(job: Job, source: ColumnSource, n_scalings: int, n_outputs: int) -> bool:
        """Whether the matrix is stored by rows where it is scanned, and is not too wide."""
        if not source.by_rows or job.reads_views(source):
            return False
        has_room = _working_bytes(source, n_outputs, n_scalings) <= job.free_thread_budget // 3
        return has_room and source.n_stored() >= _FEWEST_CELLS * source.shape[1]

    def rank(self, queries: Sequence[ProductQuery], also: np.ndarray) -> Answer:
        """No column comes with it: the best are known only once the last row has been seen."""
        answer = Answer([], Columns())
        for batch in self._batches(queries):
            sums = self._sum(batch)
            first = 0
            for query in batch:
                statistics = self._statistics[query.scaling]
                which = slice(first, first + len(query.vectors))
                first = which.stop
                products = sums.product(which, query.vectors, statistics.mean)
                quality = query.qualities_from_products(per_deviation(products, statistics))
                quality = comparable(quality, statistics)
                if not answer.rankings:
                    answer.quality.append((0, None, np.maximum(quality, 0)))
                usable = candidates(quality, query.copies, query.chosen)
                answer.rankings.append(shortlist(Ranking(usable, quality[usable]), query.depth))
        return answer

    def fetch(self, columns: np.ndarray) -> Columns:
        return self._read(columns).columns(np.arange(len(columns)), columns)

    def release(self) -> None:
        self._placement.release()

    def _batches(self, queries: Sequence[ProductQuery]) -> Iterator[list[ProductQuery]]:
        batch: list[ProductQuery] = []
        for query in queries:
            if batch and sum(len(each.vectors) for each in [*batch, query]) > self._most_vectors:
                yield batch
                batch = []
            batch.append(query)
        yield batch

    def _sum(self, queries: Sequence[ProductQuery]) -> RowSums:
        """One sweep, which also finds the statistics that these queries are the first to need."""
        new = sorted({query.scaling for query in queries} - self._statistics.keys())
        vectors = np.concatenate([query.vectors for query in queries])
        sums = self._placement.sum("rank features", _sum_rows, vectors, new)
        found = sums.statistics([self._scalings[i] for i in new], self._read)
        self._statistics |= zip(new, found, strict=True)
        return sums

    def _read(self, columns: np.ndarray) -> Block:
        values = gather_columns(self._placement, columns)
        return as_block(values, self._source.subset(columns=columns))


def _sum_rows(slots: Iterable[Slot], vectors: np.ndarray, scalings: list[int]) -> RowSums:
    sums: Any = None
    for slot in slots:
        rows = slot.region.rows
        n_rows, width = slot.source.shape
        weights = np.reshape([slot.constants[i][rows] for i in scalings], (len(scalings), n_rows))
        sums = sums or RowSums(width, vectors, weights)
        sums.add(slot.data, slot.source.missing, vectors[:, rows], weights)
    return sums
