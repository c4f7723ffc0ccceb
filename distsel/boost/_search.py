"""Exact rounds of AdaBoost over all columns, several to a pass.

The driver runs the next rounds on a small pool of likely columns. One pass then checks them all
against every other column. The rounds before the first one that the pool gets wrong stand, and
the pass brings that round's true winner. So the pool decides the time taken, never the result.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Self

import numpy as np

from distsel._lanes import LANES
from distsel.boost._blocks import BATCH_BYTES, Claim, Indexer, check_claim
from distsel.boost._index import Rows, index_bytes
from distsel.boost._pool import Pool, Run, column_bytes
from distsel.boost._stumps import CHANCE_MARGIN, ERROR
from distsel.data import ColumnSource
from distsel.engine import Job

# A pool of all columns costs less than passes if it has this many bytes, or columns, at most.
_SMALL_BYTES = 2**23
_FEW_COLUMNS = 24
_LARGEST_POOL = 256
# What a pass costs besides its sweep, in cells.
_OVERHEAD_CELLS = 2**20
# With no pass to wait for, runs grow to this many weights.
_RUN_CELLS = 2**18
# The weights, lanes and sort buffers of a pass.
_BYTES_PER_ROW = 200
# At worst, the bounds of all rounds of a pass and their order. Most columns are pruned first.
_BYTES_PER_COLUMN = 100


def _shortlist_size(source: ColumnSource, rows: Rows, n_lanes: int) -> int:
    """How many columns each thread adds to the pool.

    Enough that most passes confirm all rounds, and so few that those rounds cost less than a pass.
    """
    n_rows, n_columns = source.shape
    if n_columns <= _FEW_COLUMNS or n_columns * column_bytes(rows) <= _SMALL_BYTES:
        return n_columns
    work = index_bytes(source) * n_columns / n_rows
    cheap = min((work + _OVERHEAD_CELLS / n_rows) / 10, 40 if source.sparse else 96)
    return int(min(max(np.sqrt(work), cheap, 14), _LARGEST_POOL) / np.sqrt(n_lanes)) + 1


class StumpSearch:
    """A source's columns, indexed on the workers. Leaving the context frees the index.

    Parameters
    ----------
    codes, weights : each row's class, from 0 with none empty, and its sample weight (or None).
    screen_error : search only the columns whose error under the first weights is lower.
    means : what each column's missing cells count as, if not its mean over these rows.

    Attributes
    ----------
    rows : the order in which runs list the rows.
    stop_reason : why `boost` ended early, if it did.
    screen_error : None once a screen has left no column.
    n_columns : how many columns are searched, after the first pass.
    """

    def __init__(
        self,
        job: Job,
        source: ColumnSource,
        codes: np.ndarray,
        weights: np.ndarray | None,
        screen_error: float | None = None,
        means: np.ndarray | None = None,
    ) -> None:
        self._job, self._source, self._means = job, source, means
        self.rows, self.screen_error = Rows.by_class(codes, weights), screen_error
        self.stop_reason: str | None = None
        self.n_columns = source.shape[1]
        self._place()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._placement.release()

    def _place(self) -> None:
        job, source = self._job, self._source
        n_rows, n_columns = source.shape
        per_column, stored = index_bytes(source), source.cell_bytes * n_rows
        # Single columns of a store or a sparse matrix are slow to read: keep them if there is room.
        roomy = 2 * (per_column + stored) * n_columns < job.thread_budget * job.n_threads
        keep_values = roomy and (source.sparse or source.edges(1) is not None)
        views = source.resident and not source.sparse
        in_making = per_column if views else per_column + (3 if source.sparse else 1) * stored
        # A computed source names a size of block that stays in the cache until it is binned.
        natural = source.block_bytes if source.edges(1) is None else None
        regions = job.split(
            source, cell_bytes=in_making / n_rows, block_bytes=2**26 if views else natural
        )
        if self._means is not None:
            regions = [region._replace(tag=self._means[region.columns]) for region in regions]
        widths = np.array([source.subset(columns=region.columns).shape[1] for region in regions])

        n_lanes = min(job.n_threads, len(regions))
        room = int(min(job.driver_budget, job.thread_budget) / 8 / column_bytes(self.rows))
        self._n_wanted = max(min(_shortlist_size(source, self.rows, n_lanes), room // n_lanes), 1)
        size = min((self._n_wanted + 1) * n_lanes, n_columns)
        per_pass = _BYTES_PER_ROW * n_rows + 2 * self._n_wanted * column_bytes(self.rows)
        job.require_driver_memory(per_pass, f"Boosting on {n_rows:,} rows")
        self._pool = Pool(self.rows, size)
        self._placement = job.place(
            source,
            regions,
            Indexer(self.rows, self.screen_error, keep_values),
            kept_bytes=widths * (per_column + stored * keep_values),
            scratch_bytes=per_pass
            + min(_BYTES_PER_COLUMN * n_columns / n_lanes, job.thread_budget / 4)
            + 2 * widths.max() * in_making
            + min(BATCH_BYTES, stored * widths.max()),
            spill=True,
        )

    def boost(self, weights: np.ndarray, n_rounds: int, rebalance: bool) -> Iterator[Run]:
        """Yield up to `n_rounds` rounds, a few at a time, beginning with these weights."""
        chance, depth, certain = 1 - 1 / self.rows.n_classes, LANES, False
        while n_rounds and not self.stop_reason:
            run = self._pool.boost(weights, 1 if certain else min(depth, n_rounds), rebalance)
            if np.count_nonzero(self._pool.features >= 0) >= self.n_columns:
                depth, certain = max(min(2 * depth, _RUN_CELLS // len(weights)), LANES), False
            elif certain:
                certain = False
            else:
                confirmed = self._check(run)
                certain = confirmed < len(run.table)
                if self.n_columns == 0 and self.screen_error is not None:
                    self._drop_screen()
                    continue
                if confirmed == 0:
                    continue
                run = run.head(confirmed)
            if run.table[-1, ERROR] >= chance - CHANCE_MARGIN:
                run, self.stop_reason = run.head(len(run.table) - 1), "no stump beats chance"
            elif run.table[-1, ERROR] == 0:
                self.stop_reason = "zero error"
            weights, n_rounds = run.weights[-1], n_rounds - len(run.table)
            yield run

    def _check(self, run: Run) -> int:
        """How many of the run's first rounds stand. The pool gains the winner of the next."""
        pooled = self._pool.features
        claim = Claim(run.weights[:-1], run.table, pooled)
        verdicts = self._placement.scan("search stumps", check_claim, claim, self._n_wanted)
        self.n_columns = sum(verdict.n_columns for verdict in verdicts)
        # Workers may have joined since the pool was sized.
        if (needed := sum(len(verdict.shortlist) for verdict in verdicts)) > len(pooled):
            self._pool = self._pool.enlarged(self.rows, needed)
        listed = {feature for verdict in verdicts for feature in verdict.shortlist}
        held = self._pool.features.tolist()
        free = [place for place, feature in enumerate(held) if feature not in listed]
        free.sort(key=lambda place: held[place] >= 0)
        for verdict in verdicts:
            count = len(verdict.columns.features)
            self._pool.put(np.array(free[:count], np.int64), verdict.columns)
            del free[:count]
        return min(verdict.confirmed for verdict in verdicts)

    def _drop_screen(self) -> None:
        warnings.warn(
            f"No feature has an error below screen_error={self.screen_error}."
            " Going on without the screen.",
            stacklevel=2,
        )
        self.screen_error, self.n_columns = None, self._source.shape[1]
        self._placement.release()
        self._place()
