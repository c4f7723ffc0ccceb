"""The driver's side of a pass, which any number of selections can share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distsel.data import ColumnSource
from distsel.engine import Job
from distsel.svm._blocks import rank_columns, take_columns
from distsel.svm._queries import NO_COLUMNS, Query
from distsel.svm._shortlist import Ranking, join

# Each query has a fixed cost per block, so many queries want large blocks.
_BLOCK_BYTES_FOR_MANY = 64 * 2**20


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
        self._recent: dict[int, np.ndarray] = {}
        self._older: dict[int, np.ndarray] = {}

    def rank(
        self, queries: Sequence[Query], also: np.ndarray = NO_COLUMNS
    ) -> tuple[list[Ranking], np.ndarray]:
        """One pass. Returns each query's shortlist, and all qualities for the first.

        Fetching the shortlists, or the sorted columns `also`, then takes no second read.
        """
        state = (queries, self._scalings, self._spare_share, also)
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
