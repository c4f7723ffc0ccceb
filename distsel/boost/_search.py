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
from distsel.boost._blocks import BATCH_BYTES, Claim, Indexer, check_claim, collect_ladders
from distsel.boost._growth import Grower
from distsel.boost._index import IndexPlan
from distsel.boost._ladders import Ladders
from distsel.boost._pool import CELL_BYTES, Pool, Run, boost
from distsel.boost._rows import Rows
from distsel.boost._stumps import CHANCE_MARGIN, ERROR
from distsel.boost._trees import Rule
from distsel.data import ColumnSource
from distsel.engine import Job

# A pool of all columns costs less than passes if it has this many cells, or columns, at most.
_FEW_CELLS = 2**19
_FEW_COLUMNS = 24
# What a round spends on starting each column, in cells.
_CELLS_PER_COLUMN = 12
# Each class against the rest begins with passes that confirm little, so more cells are worth it.
_MOST_TURNS_COUNTED = 12
_LARGEST_POOL = 256
# What a pass costs besides its sweep, in cells.
_OVERHEAD_CELLS = 2**20
# With no pass to wait for, runs begin with this many cells and grow to this many weights.
_RUN_CELLS = 2**18
# The weights, lanes and sort buffers of a pass.
_BYTES_PER_ROW = 200
# The bounds of all rounds of a pass, and their order.
_BYTES_PER_COLUMN = 100


def _shortlist_size(source: ColumnSource, n_lanes: int) -> int:
    """How many ladders a thread lists at first: so few that their rounds cost less than a pass."""
    n_rows, n_columns = source.shape
    work = IndexPlan.of(source).kept_bytes * n_columns / n_rows
    cheap = min((work + _OVERHEAD_CELLS / n_rows) / 10, 56)
    return int(min(max(0.7 * np.sqrt(work), cheap, 14), _LARGEST_POOL) / np.sqrt(n_lanes)) + 1


class StumpSearch:
    """A source's columns, indexed on the workers. Leaving the context frees the index.

    Parameters
    ----------
    codes, weights : each row's class, from 0 with none empty, and its sample weight (or None).
    screen_error : search only the columns whose error under the first weights is lower.
    means : what each column's missing cells count as, if not its mean over these rows.
    n_turns : how many times `boost` will begin afresh.

    Attributes
    ----------
    rows : their classes and weights.
    stop_reason : why the last `boost` ended early, if it did.
    n_features : how many features are searched, after the first run.
    """

    def __init__(
        self,
        job: Job,
        source: ColumnSource,
        codes: np.ndarray,
        weights: np.ndarray | None,
        screen_error: float | None = None,
        means: np.ndarray | None = None,
        n_turns: int = 1,
    ) -> None:
        self._job, self._source, self._means = job, source, means
        self.rows, self._screen_error = Rows.of(codes, weights), screen_error
        self.stop_reason: str | None = None
        self._plan = IndexPlan.of(source)
        n_cells = self._plan.cells * source.shape[1]
        self._room = min(job.driver_budget, job.thread_budget) / 8 / CELL_BYTES
        self._round_cells = n_cells + _CELLS_PER_COLUMN * source.shape[1]
        few_cells = self._round_cells <= _FEW_CELLS * min(n_turns, _MOST_TURNS_COUNTED)
        self._whole = (few_cells or source.shape[1] <= _FEW_COLUMNS) and n_cells <= self._room
        self._place()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._placement.release()

    def _place(self) -> None:
        job, source, plan = self._job, self._source, self._plan
        n_rows, n_columns = source.shape
        per_column, stored = plan.kept_bytes, source.cell_bytes * n_rows
        binned = plan.binnable and not self._whole
        # Single columns of a store are slow to read: keep them if there is room.
        roomy = 2 * (per_column + stored) * n_columns < job.thread_budget * job.n_threads
        keep_values = binned and roomy and source.edges(1) is not None
        views = binned and source.resident
        in_making = per_column if binned else per_column + plan.sorting_bytes
        in_making += 0 if views else stored
        # A computed source names a size of block that stays in the cache until it is binned.
        natural = source.block_bytes if source.edges(1) is None else None
        regions = job.split(
            source, cell_bytes=in_making / n_rows, block_bytes=2**26 if views else natural
        )
        widths = np.array([source.subset(columns=region.columns).shape[1] for region in regions])

        n_lanes = min(job.n_threads, len(regions))
        affordable = max(int(self._room / n_rows / n_lanes), 1)
        usual = _shortlist_size(source, n_lanes)
        self._most_wanted = min(2 * usual, affordable)
        self._n_wanted: float = min(usual, affordable)
        pooled = plan.cells * n_columns if self._whole else self._most_wanted * n_rows
        per_pass = _BYTES_PER_ROW * n_rows + 2 * pooled * CELL_BYTES
        job.require_driver_memory(per_pass, f"Boosting on {n_rows:,} rows")
        bounds = min(_BYTES_PER_COLUMN * n_columns / n_lanes, job.thread_budget / 4)
        if not plan.binnable:
            # With a cell or two in each column, the bounds outweigh the matrix.
            bounds = _BYTES_PER_COLUMN * min(n_columns, source.n_stored()) / n_lanes
        self._placement = job.place(
            source,
            regions,
            Indexer(self.rows, self._screen_error, binned, keep_values, self._means),
            kept_bytes=widths * (per_column + stored * keep_values),
            scratch_bytes=per_pass
            + bounds
            + 2 * widths.max() * in_making
            + min(BATCH_BYTES, stored * widths.max()),
            keep=not self._whole,
            spill=not self._whole,
        )
        if self._whole:
            blocks = self._placement.map("search stumps", collect_ladders, read_ahead=False)
            self._placement.release()
            parts, counts = zip(*blocks, strict=True)
            self._ladders, self.n_features = Ladders.join(parts), sum(counts)
        else:
            self._pool = Pool((self._most_wanted + 1) * n_lanes, n_rows)
            self._ladders, self.n_features = self._pool.ladders, n_columns

    def boost(
        self, weights: np.ndarray, n_rounds: int, rule: Rule, positive: int | None = None
    ) -> Iterator[Run]:
        """Yield up to `n_rounds` rounds, a few at a time, beginning with these weights.

        If a `positive` class is given, it stands against the rest.
        """
        self.stop_reason, n_classes = None, self.rows.against_rest(positive).n_classes
        rounds = self._stumps if rule.is_discrete else self._trees
        for run in rounds(weights, n_rounds, rule, positive):
            error = run.table[-1, ERROR].flat[0]
            if error >= 1 - 1 / n_classes - CHANCE_MARGIN:
                self.stop_reason = "no stump beats chance"
                yield run.head(len(run.table) - 1)
            else:
                self.stop_reason = "zero error" if error == 0 else None
                yield run
            if self.stop_reason:
                return

    def _stumps(
        self, weights: np.ndarray, n_rounds: int, rule: Rule, positive: int | None
    ) -> Iterator[Run]:
        rows, certain = self.rows.against_rest(positive), False
        depth = max(int(_RUN_CELLS / (self._round_cells + rows.size)) if self._whole else 0, LANES)
        while n_rounds:
            count = 1 if certain else min(depth, n_rounds)
            run = boost(self._ladders, rows, weights, count, rule.rebalance)
            if self._whole:
                depth = max(min(2 * depth, _RUN_CELLS // rows.size), LANES)
            elif certain:
                certain = False
            else:
                confirmed = self._check(run.weights[:-1], run.picks[:, :2].tolist(), positive)
                certain = confirmed < len(run.table)
                if confirmed == 0:
                    continue
                run = run.head(confirmed)
            if not self._drop_empty_screen():
                weights, n_rounds = run.weights[-1], n_rounds - len(run.table)
                yield run

    def _trees(
        self, weights: np.ndarray, n_rounds: int, rule: Rule, positive: int | None
    ) -> Iterator[Run]:
        """As `_stumps`, but a pass checks the searches of the next nodes, of one tree or more."""
        grower = Grower(self.rows.against_rest(positive), self._source.shape[1], rule)
        growth, certain = grower.begin(weights), False
        while n_rounds:
            sure = self._whole or certain
            steps, certain = [grower.step(growth, self._ladders)], False
            if not sure:
                while len(steps) < LANES and sum(bool(step.tree) for step in steps) < n_rounds:
                    steps.append(grower.step(steps[-1].growth, self._ladders))
                lanes = np.array([step.weights for step in steps])
                confirmed = self._check(lanes, [step.best for step in steps], positive)
                steps, certain = steps[:confirmed], confirmed < len(steps)
            if self._drop_empty_screen():
                continue
            for step in steps:
                growth = step.growth
                if step.tree:
                    n_rounds -= 1
                    yield step.tree

    def _check(self, weights: np.ndarray, best: list[list[int]], positive: int | None) -> int:
        """How many of the first searches stand. The pool gains the winner of the next."""
        claim = Claim(positive, weights, best, self._ladders.keys.tolist())
        verdicts = self._placement.scan("search stumps", check_claim, claim, round(self._n_wanted))
        self.n_features = sum(verdict.n_features for verdict in verdicts)
        listed = [key for verdict in verdicts for key in verdict.shortlist]
        newcomers = [ladders for verdict in verdicts for ladders in verdict.newcomers]
        self._pool.admit(listed, newcomers)
        self._ladders = self._pool.ladders
        confirmed = min(verdict.confirmed for verdict in verdicts)
        if claim.pooled:
            # Just enough that most passes confirm all of their rounds.
            wanted = self._n_wanted * (0.95 if confirmed == len(best) else 1.3)
            self._n_wanted = min(max(wanted, self._most_wanted / 3, 1), self._most_wanted)
        return confirmed

    def _drop_empty_screen(self) -> bool:
        """Begin again without a screen that has left nothing, and say whether that was so."""
        if self.n_features or self._screen_error is None:
            return False
        warnings.warn(
            f"No feature has an error below screen_error={self._screen_error}."
            " Going on without the screen.",
            stacklevel=2,
        )
        self._screen_error = None
        self._placement.release()
        self._place()
        return True
