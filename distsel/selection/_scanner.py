"""The driver's side of a pass, which any number of selections can share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distsel.data import Columns, ColumnSource, fetched_bytes, fetched_column_bytes
from distsel.engine import Job, Ranking, column_results_bytes, place_columns
from distsel.selection._blocks import Prefetch, merge_shortlists, rank_columns, take_columns
from distsel.selection._queries import NO_COLUMNS, Query
from distsel.selection._rare_variants import AlleleFloor

# Each query has a fixed cost per block, so many queries want large blocks.
_BLOCK_BYTES_FOR_MANY = 64 * 2**20
_ROUND_COLUMNS = 200
# For each column of the block in hand: its sums and statistics, and its product with one vector.
_SUMS_BYTES, _PRODUCT_BYTES = 160, 40
_STATISTICS_BYTES = 16
# A float32 in this pass's answers, their joined copy, and the last pass's.
_QUALITY_BYTES = 12


class Qualities(NamedTuple):
    """The qualities of some `columns`, or of all if that is None. Any other column's is zero."""

    values: np.ndarray
    columns: np.ndarray | None


@dataclass(frozen=True)
class Needs:
    """What the searches that share a scanner will ask of it.

    Attributes
    ----------
    n_vectors : the most vectors in a pass, which has one for each output of each query.
    n_picks : the most columns that one search ends with.
    driver_bytes : what the searches themselves take on the driver.
    """

    n_searches: int
    n_vectors: int
    n_picks: int
    driver_bytes: int


class Scanner:
    """Ranks and fetches the columns of a matrix. It refuses at once if memory would not do.

    Parameters
    ----------
    scalings : the sample weights, over all rows, for each set of means and deviations in use.
    floor : keeps rare variants out of every ranking.
    """

    def __init__(
        self,
        job: Job,
        source: ColumnSource,
        scalings: Sequence[np.ndarray | None],
        needs: Needs,
        floor: AlleleFloor | None = None,
    ) -> None:
        self._n_features, self._floor = source.shape[1], floor
        column_bytes = fetched_column_bytes(source)
        self._room = _reserve(job, source, needs, column_bytes)
        many = needs.n_searches > 10 and not source.resident
        self._placement, self._keep_statistics = place_columns(
            job,
            source,
            _SUMS_BYTES + _PRODUCT_BYTES * needs.n_vectors,
            note_bytes=_STATISTICS_BYTES * len(scalings),
            block_bytes=_BLOCK_BYTES_FOR_MANY if many else None,
            constants=scalings,
        )
        self._starts = np.array([region.columns.start for region in self._placement.regions])  # type: ignore[union-attr]
        # What the threads send unasked adds up to a few shortlists, however many they are.
        self._prefetch_share = min(4 / job.n_threads, 1.0)
        self._columns_in_a_round_trip = job.round_trip_bytes // column_bytes
        self._most_prefetched = max(
            min(self._room // job.n_threads, job.thread_budget // 3 // column_bytes), 1
        )
        self._occupied: np.ndarray | None = None
        self._recent, self._older, self._final = Columns(), Columns(), Columns()

    def rank(
        self, queries: Sequence[Query], also: np.ndarray = NO_COLUMNS
    ) -> tuple[list[Ranking], Qualities]:
        """One pass. Returns each query's shortlist, and all qualities for the first.

        Fetching the shortlists, or the sorted columns `also`, then takes no second read.
        """
        cheap = sum(query.count for query in queries) <= self._columns_in_a_round_trip
        prefetch = Prefetch(self._prefetch_share, also, self._most_prefetched, cheap)
        answers = self._placement.scan(
            "rank features", rank_columns, queries, prefetch, self._keep_statistics, self._floor
        )
        self._older, self._recent = self._recent, Columns()
        for answer in answers:
            self._older.update(answer.columns)
        by_query = zip(*(answer.rankings for answer in answers), strict=True)
        rankings = merge_shortlists(by_query, queries)
        return rankings, self._join([piece for answer in answers for piece in answer.quality])

    def _join(self, pieces: list[tuple[int, np.ndarray | None, np.ndarray]]) -> Qualities:
        pieces.sort(key=lambda piece: piece[0])
        if self._occupied is None and any(offsets is not None for _, offsets, _ in pieces):
            kind = np.min_scalar_type(self._n_features)
            self._occupied = np.concatenate(
                [
                    (np.arange(len(values)) if offsets is None else offsets).astype(kind) + first
                    for first, offsets, values in pieces
                ]
            )
        return Qualities(np.concatenate([values for _, _, values in pieces]), self._occupied)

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
                self._older, self._recent = self._recent, Columns()
            self.fetch(np.fromiter(union, np.int64))
            self._older = Columns()
            yield from keys

    def hold(self, columns: np.ndarray) -> None:
        """Keep a finished search's picks at hand while other searches go on."""
        self._final.update(self.fetch(columns).copy())

    def fetch(self, columns: np.ndarray) -> Columns:
        """These columns. Those of the last round are at hand, and the workers send the rest."""
        self._recent.update(self._older.only(self._recent.lacks(columns)))
        self._recent.update(self._final.only(columns))
        if len(unread := self._recent.lacks(columns)):
            blocks = self._starts.searchsorted(unread, side="right") - 1
            for taken in self._placement.scan("fetch features", take_columns, unread, only=blocks):
                self._recent.update(taken)
        return self._recent.only(columns)


def _reserve(job: Job, source: ColumnSource, needs: Needs, column_bytes: int) -> int:
    """Plan the driver's memory, and return how many columns may be fetched together."""
    n_rows, n_columns = source.shape
    needed = needs.driver_bytes + column_results_bytes(source, _QUALITY_BYTES)
    what = f"Selecting {needs.n_picks:,} of {n_columns:,} features from {n_rows:,} rows"
    advice = "select fewer features"
    if needs.n_searches > 1:
        # All searches' picks are held to the end, and are then standardised together.
        n_held = min(needs.n_searches * needs.n_picks, n_columns)
        needed += 2 * fetched_bytes(source, n_held)
        what, advice = f"{what} {needs.n_searches} times", f"{advice}, or fewer times"
    job.require_driver_memory(needed, what, advice)
    room = max((job.driver_budget - needed) // 3 // column_bytes, 1)
    if needs.n_searches > 1:
        batch = fetched_bytes(source, min(room, _ROUND_COLUMNS * needs.n_searches))
        job.require_driver_memory(needed + batch, what, advice)
    return room
