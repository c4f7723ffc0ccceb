"""Passes over blocks of whole columns, which the workers score and shortlist."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from distsel.data import Columns, ColumnSource, fetched_column_bytes
from distsel.engine import Job, place_columns
from distsel.selection._blocks import Answer, Prefetch, merge_shortlists, rank_columns, take_columns
from distsel.selection._queries import Query, ScanNeeds
from distsel.selection._rare_variants import AlleleFloor

# Each query has a fixed cost per block, so many queries want large blocks.
_BLOCK_BYTES_FOR_MANY = 64 * 2**20
# For each column of the block in hand: its sums and statistics, and its product with one vector.
_SUMS_BYTES, _PRODUCT_BYTES = 160, 40
_STATISTICS_BYTES = 16


class ColumnPasses:
    """The driver has `room` for so many fetched columns."""

    def __init__(
        self,
        job: Job,
        source: ColumnSource,
        scalings: Sequence[np.ndarray | None],
        needs: ScanNeeds,
        room: int,
        floor: AlleleFloor | None,
    ) -> None:
        self._floor = floor
        has_many_queries = needs.n_searches > 10 and not source.resident
        self._placement, self._keep_statistics = place_columns(
            job,
            source,
            _SUMS_BYTES + _PRODUCT_BYTES * needs.n_vectors,
            note_bytes=_STATISTICS_BYTES * len(scalings),
            block_bytes=_BLOCK_BYTES_FOR_MANY if has_many_queries else None,
            constants=scalings,
        )
        self._starts = np.array([region.columns.start for region in self._placement.regions])  # type: ignore[union-attr]
        self._reads_whole_blocks = not source.reads_single_columns
        column_bytes = fetched_column_bytes(source)
        # What the threads send unasked adds up to a few shortlists, however many they are.
        self._prefetch_share = min(4 / job.n_threads, 1.0)
        self._columns_in_a_round_trip = job.round_trip_bytes // column_bytes
        self._most_prefetched = max(
            min(room // job.n_threads, job.thread_budget // 3 // column_bytes), 1
        )

    def rank(self, queries: Sequence[Query], also: np.ndarray) -> Answer:
        cheap = sum(query.count for query in queries) <= self._columns_in_a_round_trip
        prefetch = Prefetch(self._prefetch_share, also, self._most_prefetched, cheap)
        answers = self._placement.scan(
            "rank features", rank_columns, queries, prefetch, self._keep_statistics, self._floor
        )
        by_query = zip(*(answer.rankings for answer in answers), strict=True)
        merged = Answer(merge_shortlists(by_query, queries), Columns())
        for answer in answers:
            merged.columns.update(answer.columns)
            merged.quality += answer.quality
        return merged

    def fetch(self, columns: np.ndarray) -> Columns:
        blocks = self._starts.searchsorted(columns, side="right") - 1
        fetched = Columns()
        options: dict[str, Any] = {"only": blocks, "read_ahead": self._reads_whole_blocks}
        for taken in self._placement.scan("fetch features", take_columns, columns, **options):
            fetched.update(taken)
        return fetched
