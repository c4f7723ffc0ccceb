"""The driver's side of a pass, which any number of selections can share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from distsel.data import Column, ColumnSource
from distsel.engine import Job
from distsel.svm._blocks import Spares, rank_columns, take_columns
from distsel.svm._queries import NO_COLUMNS, Query
from distsel.svm._shortlist import Ranking, join

# Each query has a fixed cost per block, so many queries want large blocks.
_BLOCK_BYTES_FOR_MANY = 64 * 2**20
_ROUND_COLUMNS = 200


class Scanner:
    """Ranks and fetches the columns of a matrix.

    Parameters
    ----------
    scalings : the sample weights, over all rows, for each set of means and deviations in use.
    """

    def __init__(
        self,
        job: Job,
        source: ColumnSource,
        scalings: Sequence[np.ndarray | None],
        n_searches: int = 1,
    ) -> None:
        self.n_features = source.shape[1]
        self._scalings = scalings
        many = n_searches > 10 and not source.resident
        regions = job.split(source, block_bytes=_BLOCK_BYTES_FOR_MANY if many else None)
        self._starts = np.array([region.columns.start for region in regions])  # type: ignore[union-attr]
        self._placement = job.place(source, regions)
        # The threads' spare columns add up to a few shortlists, however many threads there are.
        self._spare_share = min(4 / job.n_threads, 1.0)
        column_bytes = source.shape[0] * np.result_type(source.dtype, np.float32).itemsize
        self._columns_in_a_round_trip = job.round_trip_bytes // column_bytes
        self._room = max(job.driver_budget // 3 // column_bytes, 1)
        self._most_spare = max(
            min(self._room // job.n_threads, job.thread_budget // 3 // column_bytes), 1
        )
        if n_searches > 1:
            job.require_driver_memory(
                min(self._room, _ROUND_COLUMNS * n_searches) * column_bytes, "Fetching"
            )
        self._recent: dict[int, Column] = {}
        self._older: dict[int, Column] = {}
        self._final: dict[int, Column] = {}

    def rank(
        self, queries: Sequence[Query], also: np.ndarray = NO_COLUMNS
    ) -> tuple[list[Ranking], np.ndarray]:
        """One pass. Returns each query's shortlist, and all qualities for the first.

        Fetching the shortlists, or the sorted columns `also`, then takes no second read.
        """
        cheap = sum(query.count for query in queries) <= self._columns_in_a_round_trip
        spares = Spares(self._spare_share, also, self._most_spare, cheap)
        answers = self._placement.scan(
            "rank features", rank_columns, queries, self._scalings, spares
        )
        self._older, self._recent = self._recent, {}
        quality = np.empty(self.n_features, dtype=np.float32)
        for answer in answers:
            self._older |= answer.spare
            for first, values in answer.quality:
                quality[first : first + len(values)] = values
        by_query = zip(*(answer.rankings for answer in answers), strict=True)
        rankings = [
            join(list(parts)).shortlist(query.depth)
            for query, parts in zip(queries, by_query, strict=True)
        ]
        return rankings, quality

    def in_batches(self, wanted: Mapping[int, np.ndarray]) -> Iterator[int]:
        """Yield each key once its columns are at hand, fetching as many together as fit."""
        batches: list[tuple[list[int], set[int]]] = [([], set())]
        for key, columns in wanted.items():
            if batches[-1][0] and len(batches[-1][1]) + len(columns) > self._room:
                batches.append(([], set()))
            batches[-1][0].append(key)
            batches[-1][1].update(columns.tolist())
        for number, (keys, union) in enumerate(batches):
            if number:
                self._older, self._recent = self._recent, {}
            self.fetch(np.fromiter(union, np.int64))
            self._older = {}
            yield from keys

    def hold(self, columns: np.ndarray) -> None:
        """Keep a finished search's picks at hand while other searches go on."""
        # Copies, since a view would keep all that was fetched with it.
        self._final |= zip(columns.tolist(), (c.copy() for c in self.fetch(columns)), strict=True)

    def fetch(self, columns: np.ndarray) -> list[Column]:
        """These columns as floats, with NaN where missing. Those of the last round are at hand."""
        wanted = columns.tolist()
        self._recent |= {i: self._final[i] for i in wanted if i in self._final}
        if absent := {i for i in wanted if i not in self._recent and i not in self._older}:
            unread = np.array(sorted(absent))
            blocks = self._starts.searchsorted(unread, side="right") - 1
            for taken in self._placement.scan("fetch features", take_columns, unread, only=blocks):
                self._recent |= taken
        self._recent |= {i: self._older[i] for i in wanted if i not in self._recent}
        return [self._recent[i] for i in wanted]
