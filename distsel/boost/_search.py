"""Exact rounds of AdaBoost over all columns, several to a pass.

The driver runs the next rounds on a small pool of likely columns. One pass then checks them all
against every other column. The rounds before the first one that the pool gets wrong are kept,
and the pass brings that round's true winner. So the pool changes the time, never the result.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Self

import numpy as np

from distsel._lanes import LANES
from distsel.boost._blocks import BATCH_BYTES, Indexer, Proposal, check_proposal, collect_presorted
from distsel.boost._growth import Grower
from distsel.boost._index import IndexPlan
from distsel.boost._pool import PresortedPool
from distsel.boost._presorted import CELL_BYTES, Presorted
from distsel.boost._rounds import Rounds, boost
from distsel.boost._rows import Rows
from distsel.boost._stumps import CHANCE_MARGIN, ERROR
from distsel.boost._trees import Rule
from distsel.data import ColumnSource
from distsel.engine import Job, Region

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
# With all columns pooled, the first rounds that are yielded together search this many cells. Their
# number then doubles, until they hold this many weights.
_CELLS_AT_ONCE = 2**18
# Shortlists shrink after a pass that confirms all of its rounds, and grow after one that does not.
_SHORTLIST_SHRINKS, _SHORTLIST_GROWS = 0.95, 1.3
# The weights, their integer copies and the sort buffers of a pass.
_BYTES_PER_ROW = 200
# The bounds of all rounds of a pass, and their order.
_BYTES_PER_COLUMN = 100
# A matrix in memory is binned without a copy, so its blocks can be large.
_BYTES_BINNED_IN_PLACE = 2**26


def _shortlist_size(source: ColumnSource, n_threads: int) -> int:
    """How many columns a thread lists at first: so few that their rounds cost less than a pass."""
    n_rows, n_columns = source.shape
    # A pass costs about as much as a round on so many columns. The factors below are empirical.
    pass_cost = IndexPlan.of(source).kept_bytes * n_columns / n_rows
    nearly_free = min((pass_cost + _OVERHEAD_CELLS / n_rows) / 10, 56)
    size = min(max(0.7 * np.sqrt(pass_cost), nearly_free, 14), _LARGEST_POOL)
    return int(size / np.sqrt(n_threads)) + 1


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
    n_features : how many features are searched, once `boost` has yielded.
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
        self._most_pooled_cells = min(job.driver_budget, job.thread_budget) / 8 / CELL_BYTES
        self._round_cells = n_cells + _CELLS_PER_COLUMN * source.shape[1]
        few_cells = self._round_cells <= _FEW_CELLS * min(n_turns, _MOST_TURNS_COUNTED)
        is_small = few_cells or source.shape[1] <= _FEW_COLUMNS
        self._pools_all = is_small and n_cells <= self._most_pooled_cells
        self._place()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._placement.release()

    def _place(self) -> None:
        """Index the blocks on the workers, and begin the pool: empty, or with every column."""
        job, source, plan = self._job, self._source, self._plan
        n_rows, n_columns = source.shape
        binned = plan.binnable and not self._pools_all
        keep_values = binned and self._should_keep_values()
        regions, making_bytes = self._split(binned)
        n_threads = min(job.n_threads, len(regions))
        self._size_shortlists(n_threads)

        # Tell the engine what the driver, each block and each thread will need.
        pooled = plan.cells * n_columns if self._pools_all else self._most_wanted * n_rows
        per_pass = _BYTES_PER_ROW * n_rows + 2 * pooled * CELL_BYTES
        job.require_driver_memory(per_pass, f"Boosting on {n_rows:,} rows")
        widths = np.array([source.subset(columns=region.columns).shape[1] for region in regions])
        stored = source.cell_bytes * n_rows
        per_block = 2 * widths.max() * making_bytes + min(BATCH_BYTES, stored * widths.max())
        self._placement = job.place(
            source,
            regions,
            Indexer(self.rows, self._screen_error, binned, keep_values, self._means),
            kept_bytes=widths * (plan.kept_bytes + stored * keep_values),
            scratch_bytes=per_pass + self._bounds_bytes(n_threads) + per_block,
            keep=not self._pools_all,
            spill=not self._pools_all,
        )

        if self._pools_all:
            blocks = self._placement.map("search stumps", collect_presorted, read_ahead=False)
            self._placement.release()
            parts, counts = zip(*blocks, strict=True)
            self._presorted, self.n_features = Presorted.join(parts), sum(counts)
        else:
            self._pool = PresortedPool((self._most_wanted + 1) * n_threads, n_rows)
            self._presorted, self.n_features = self._pool.presorted, n_columns

    def _should_keep_values(self) -> bool:
        """A store's single columns are slow to read, so they stay beside the bins if both fit."""
        job, source = self._job, self._source
        needed = (self._plan.kept_bytes + source.cell_bytes * source.shape[0]) * source.shape[1]
        return source.edges(1) is not None and 2 * needed < job.thread_budget * job.n_threads

    def _split(self, binned: bool) -> tuple[list[Region], float]:
        """The blocks, and the bytes that a column takes while its index is made."""
        source, plan, n_rows = self._source, self._plan, self._source.shape[0]
        making_bytes = plan.kept_bytes if binned else plan.kept_bytes + plan.sorting_bytes
        block_bytes: int | None = _BYTES_BINNED_IN_PLACE
        if not (binned and source.resident):
            making_bytes += source.cell_bytes * n_rows
            # A computed source names a size of block that stays in the cache until it is binned.
            block_bytes = source.block_bytes if source.edges(1) is None else None
        regions = self._job.split(source, cell_bytes=making_bytes / n_rows, block_bytes=block_bytes)
        return regions, making_bytes

    def _size_shortlists(self, n_threads: int) -> None:
        affordable = max(int(self._most_pooled_cells / self.rows.size / n_threads), 1)
        usual = _shortlist_size(self._source, n_threads)
        self._most_wanted: int = min(2 * usual, affordable)
        self._n_wanted: float = min(usual, affordable)

    def _bounds_bytes(self, n_threads: int) -> float:
        """What a thread needs for the bounds of its columns."""
        n_columns = self._source.shape[1]
        if self._plan.binnable:
            return min(_BYTES_PER_COLUMN * n_columns / n_threads, self._job.thread_budget / 4)
        # With a cell or two in each column, the bounds outweigh the matrix.
        return _BYTES_PER_COLUMN * min(n_columns, self._source.n_stored()) / n_threads

    def boost(
        self, weights: np.ndarray, n_rounds: int, rule: Rule, positive: int | None = None
    ) -> Iterator[Rounds]:
        """Yield up to `n_rounds` rounds, a few at a time, beginning with these weights.

        If a `positive` class is given, it stands against the rest.
        """
        self.stop_reason, n_classes = None, self.rows.against_rest(positive).n_classes
        if not rule.is_discrete:
            grow = self._trees
        else:
            grow = self._stumps_without_passes if self._pools_all else self._stumps
        for rounds in grow(weights, n_rounds, rule, positive):
            error = rounds.table[-1, ERROR].flat[0]
            if error >= 1 - 1 / n_classes - CHANCE_MARGIN:
                self.stop_reason = "no stump beats chance"
                yield rounds.head(len(rounds.table) - 1)
            else:
                self.stop_reason = "zero error" if error == 0 else None
                yield rounds
            if self.stop_reason:
                return

    def _stumps_without_passes(
        self, weights: np.ndarray, n_rounds: int, rule: Rule, positive: int | None
    ) -> Iterator[Rounds]:
        """The pool has every column, so no round needs a check."""
        rows = self.rows.against_rest(positive)
        count = max(int(_CELLS_AT_ONCE / (self._round_cells + rows.size)), LANES)
        self._drop_empty_screen()
        while n_rounds:
            rounds = boost(self._presorted, rows, weights, min(count, n_rounds), rule.rebalance)
            yield rounds
            weights, n_rounds = rounds.weights[-1], n_rounds - len(rounds.table)
            count = max(min(2 * count, _CELLS_AT_ONCE // rows.size), LANES)

    def _stumps(
        self, weights: np.ndarray, n_rounds: int, rule: Rule, positive: int | None
    ) -> Iterator[Rounds]:
        """Boost on the pool, and keep the rounds that a pass confirms."""
        rows, pool_has_winner = self.rows.against_rest(positive), False
        while n_rounds:
            count = 1 if pool_has_winner else min(LANES, n_rounds)
            rounds = boost(self._presorted, rows, weights, count, rule.rebalance)
            if pool_has_winner:
                # The pass that found this round wrong brought its winner, so it needs no check.
                pool_has_winner = False
            else:
                best = rounds.winners[:, :2].tolist()
                confirmed = self._check(rounds.weights[:-1], best, positive)
                rounds, pool_has_winner = rounds.head(confirmed), confirmed < len(best)
            if len(rounds.table) and not self._drop_empty_screen():
                yield rounds
                weights, n_rounds = rounds.weights[-1], n_rounds - len(rounds.table)

    def _trees(
        self, weights: np.ndarray, n_rounds: int, rule: Rule, positive: int | None
    ) -> Iterator[Rounds]:
        """As `_stumps`, but a pass checks the searches of the next nodes, of one tree or more."""
        grower = Grower(self.rows.against_rest(positive), self._source.shape[1], rule)
        partial, pool_has_winner = grower.begin(weights), False
        while n_rounds:
            nodes = [grower.search_next(partial, self._presorted)]
            if self._pools_all or pool_has_winner:
                pool_has_winner = False
            else:
                while len(nodes) < LANES and sum(bool(node.tree) for node in nodes) < n_rounds:
                    nodes.append(grower.search_next(nodes[-1].partial, self._presorted))
                proposed = np.array([node.weights for node in nodes])
                confirmed = self._check(proposed, [node.best for node in nodes], positive)
                nodes, pool_has_winner = nodes[:confirmed], confirmed < len(nodes)
            if self._drop_empty_screen():
                continue
            for node in nodes:
                partial = node.partial
                if node.tree:
                    n_rounds -= 1
                    yield node.tree

    def _check(self, weights: np.ndarray, best: list[list[int]], positive: int | None) -> int:
        """How many of the first searches are right. The pool gains the winner of the next."""
        proposal = Proposal(positive, weights, best, self._presorted.keys.tolist())
        checks = self._placement.scan(
            "search stumps", check_proposal, proposal, round(self._n_wanted)
        )
        self.n_features = sum(check.n_features for check in checks)
        listed = [key for check in checks for key in check.shortlist]
        newcomers = [presorted for check in checks for presorted in check.newcomers]
        self._pool.admit(listed, newcomers)
        self._presorted = self._pool.presorted
        confirmed = min(check.confirmed for check in checks)
        if proposal.pooled:
            change = _SHORTLIST_SHRINKS if confirmed == len(best) else _SHORTLIST_GROWS
            wanted = self._n_wanted * change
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
