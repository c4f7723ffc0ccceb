"""The driver's side of a pass, which any number of selections can share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from distsel.data import Columns, ColumnSource, fetched_bytes, fetched_column_bytes
from distsel.engine import Job, Ranking, column_results_bytes
from distsel.selection._column_passes import ColumnPasses
from distsel.selection._queries import NO_COLUMNS, ProductQuery, Query, ScanNeeds
from distsel.selection._rare_variants import AlleleFloor
from distsel.selection._row_passes import RowPasses

_ROUND_COLUMNS = 200
# A float32 in this pass's answers, their joined copy, and the last pass's.
_QUALITY_BYTES = 12


class Qualities(NamedTuple):
    """The qualities of some `columns`, or of all if that is None. Any other column's is zero."""

    values: np.ndarray
    columns: np.ndarray | None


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
        needs: ScanNeeds,
        floor: AlleleFloor | None = None,
    ) -> None:
        self.job, self.source, self._n_features = job, source, source.shape[1]
        column_bytes = fetched_column_bytes(source)
        self._room = _reserve(job, source, needs, column_bytes)
        self._by_columns = partial(ColumnPasses, job, source, scalings, needs, self._room, floor)
        by_rows = floor is None and RowPasses.suit(job, source, len(scalings), needs.n_outputs)
        self._passes: Any = (
            RowPasses(job, source, scalings, needs.n_outputs) if by_rows else self._by_columns()
        )
        self._occupied: np.ndarray | None = None
        # Columns at hand: those of this round, of the last, and of searches that have ended.
        self._recent, self._older, self._final = Columns(), Columns(), Columns()

    def rank(
        self, queries: Sequence[Query], also: np.ndarray = NO_COLUMNS
    ) -> tuple[list[Ranking], Qualities]:
        """One pass. Returns each query's shortlist, and all qualities for the first.

        From blocks of columns, the shortlists and the sorted columns `also` take no second read.
        """
        needs_cells = not all(isinstance(query, ProductQuery) for query in queries)
        if needs_cells and isinstance(self._passes, RowPasses):
            self._passes.release()
            self._passes = self._by_columns()
        answer = self._passes.rank(queries, also)
        self._older, self._recent = self._recent, Columns()
        self._older.update(answer.columns)
        return answer.rankings, self._join(answer.quality)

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
            self._recent.update(self._passes.fetch(unread))
        return self._recent.only(columns)


def _reserve(job: Job, source: ColumnSource, needs: ScanNeeds, column_bytes: int) -> int:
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
