"""The driver's side of a pass, which any number of selections can share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distsel.data import ColumnSource, round_to_int16
from distsel.engine import Job
from distsel.svm._blocks import Query, rank_columns, take_columns
from distsel.svm._pool import quality_unit
from distsel.svm._shortlist import Ranking, join

NO_COLUMNS = np.empty(0, dtype=np.int64)


@dataclass(frozen=True)
class Request:
    """What a selection wants from a pass. `Query` explains the fields."""

    duals: np.ndarray
    rows: np.ndarray | None
    count: int
    depth: int
    chosen: np.ndarray
    copies: np.ndarray
    scaling: int = 0


class Scanner:
    """Ranks and fetches the columns of a matrix.

    Parameters
    ----------
    scalings : the sample weights, over all rows, for each set of means and deviations in use.
    """

    def __init__(
        self, job: Job, source: ColumnSource, scalings: Sequence[np.ndarray | None]
    ) -> None:
        self.n_samples, self.n_features = source.shape
        self._scalings = scalings
        regions = job.split(source)
        self._starts = np.array([region.columns.start for region in regions])  # type: ignore[union-attr]
        self._placement = job.place(source, regions)
        # The threads' spare columns add up to a few shortlists, however many threads there are.
        self._spare_share = min(4 / job.n_threads, 1.0)
        self._recent: dict[int, np.ndarray] = {}
        self._older: dict[int, np.ndarray] = {}

    def rank(self, requests: Sequence[Request]) -> tuple[list[Ranking], np.ndarray]:
        """One pass. Returns each request's shortlist, and all qualities for the first."""
        queries = [self._query(request) for request in requests]
        state = (queries, self._scalings, self._spare_share)
        answers = self._placement.scan("rank features", rank_columns, *state)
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

    def fetch(self, columns: np.ndarray) -> list[np.ndarray]:
        """These columns as floats, with NaN where missing. Those of the last round are at hand."""
        wanted = columns.tolist()
        if absent := {i for i in wanted if i not in self._recent and i not in self._older}:
            unread = np.array(sorted(absent))
            blocks = self._starts.searchsorted(unread, side="right") - 1
            for taken in self._placement.scan("fetch features", take_columns, unread, only=blocks):
                self._recent |= taken
        self._recent |= {i: self._older[i] for i in wanted if i not in self._recent}
        return [self._recent[i] for i in wanted]

    def _query(self, request: Request) -> Query:
        vectors, units = round_to_int16(request.duals)
        if request.rows is not None:
            vectors, rounded = np.zeros((len(vectors), self.n_samples), np.int16), vectors
            vectors[:, request.rows] = rounded
        units = units[:, 0] / np.sqrt(quality_unit(request.duals))
        excluded = np.sort(request.chosen), np.sort(request.copies)
        return Query(vectors, units, request.scaling, *excluded, request.count, request.depth)
