"""Supply a cascade's stages from a matrix, and then from a function that makes more negatives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from distsel._base import Training
from distsel.boost._stages import Stage, StageRows
from distsel.boost._stumps import Stumps
from distsel.data import ColumnSource, Stacked, as_matrix, concatenate
from distsel.engine import Job, hold_columns, map_columns

# How often a function is asked for negatives, so that a fit ends even if none passes.
_MOST_DRAWS = 2000
# What a column's sums and statistics take, even if it is empty.
_SUMMARY_BYTES = 100
# Up to this size, the columns of all stages are read at once where that saves reads.
_MOST_BYTES_AT_ONCE = 2**27


def run_stages(
    stages: Sequence[Stage], source: ColumnSource, columns: np.ndarray | None = None
) -> np.ndarray:
    """Each row's margin at the last stage that it reaches, less one for each stage after that.

    `columns` says where the features of all stumps are, if elsewhere. Only survivors are read,
    unless a read costs much the same for any number of rows.
    """
    scores, alive, first = np.ones(source.shape[0]), np.arange(source.shape[0]), 0
    n_cells = len(scores) * sum(len(stage.stumps.features) for stage in stages)
    all_is_left = None
    if len(stages) > 1 and source.reads_whole_columns and 8 * n_cells <= _MOST_BYTES_AT_ONCE:
        all_is_left = Stumps.join([stage.stumps for stage in stages]).split(source, columns)
    for number, stage in enumerate(stages, 1):
        last = first + len(stage.stumps.features)
        if all_is_left is None:
            survivors = source if len(alive) == len(scores) else source.subset(alive)
            own_columns = None if columns is None else columns[first:last]
            is_left = stage.stumps.split(survivors, own_columns)
        else:
            is_left = all_is_left[alive, first:last]
        margins = stage.margins(is_left)
        scores[alive] = margins - (len(stages) - number) * (margins <= 0)
        alive, first = alive[margins > 0], last
    return scores


def hold_and_average(job: Job, training: Training) -> tuple[ColumnSource, np.ndarray]:
    """The source for all stages, which is in memory if it is small, and its columns' means."""
    from distsel.boost._blocks import average_columns

    source, n_columns = training.source, training.source.shape[1]
    # The means are held twice while they are joined.
    job.require_driver_memory(16 * n_columns, f"A cascade on {n_columns:,} features")
    if source.portable:
        source = hold_columns(job, source, np.arange(n_columns))
    weights = training.weights
    return source, map_columns("average columns", source, average_columns, weights, _SUMMARY_BYTES)


class MatrixSupplier:
    """Gives each stage all positives, and the first `n_negatives` negatives that are still alive.

    The matrix's negatives come first, in a random order, and then those that `draw` makes.
    """

    def __init__(
        self,
        source: ColumnSource,
        training: Training,
        means: np.ndarray,
        n_negatives: int,
        draw: Callable[[int], Any] | None,
        seed: int,
    ) -> None:
        self._source, self._weights, self._means = source, training.weights, means
        self._n_negatives, self._draw = n_negatives, draw
        self._positives = np.flatnonzero(training.outcome.codes)
        self._alive = np.flatnonzero(training.outcome.codes == 0)
        self._ranks = np.random.default_rng(seed).permutation(len(training.outcome.codes))
        self._drawn: list[ColumnSource] = []
        self._n_draws = self._n_applied = 0

    def __call__(self, stages: Sequence[Stage]) -> StageRows | str:
        new, self._n_applied = stages[self._n_applied :], len(stages)
        self._alive = self._alive[run_stages(new, self._source.subset(self._alive)) > 0]
        self._drawn = [self._survivors(new, part) for part in self._drawn]
        taken = np.sort(self._alive[np.argsort(self._ranks[self._alive])[: self._n_negatives]])
        rows = np.concatenate([taken, self._positives])
        source = self._source.subset(rows)
        if extra := self._top_up(stages, self._n_negatives - len(taken)):
            source = Stacked(extra, source)
        n_negatives = source.shape[0] - len(self._positives)
        if n_negatives == 0:
            return "negatives used up"
        weights = self._weights
        if weights is not None:
            # Drawn negatives weigh as much as the matrix's do on average.
            usual = np.delete(weights, self._positives).mean()
            weights = np.append(np.full(source.shape[0] - len(rows), usual), weights[rows])
        return StageRows(source, np.arange(source.shape[0]) >= n_negatives, weights, self._means)

    def _top_up(self, stages: Sequence[Stage], wanted: int) -> ColumnSource | None:
        """Up to `wanted` drawn negatives that pass the stages."""
        count = sum(part.shape[0] for part in self._drawn)
        while count < wanted and self._draw and self._n_draws < _MOST_DRAWS:
            batch, self._n_draws = self._draw(self._n_negatives), self._n_draws + 1
            if batch is None or np.shape(batch)[0] == 0:
                self._draw = None
                break
            source = as_matrix(batch).source
            if source.shape[1] != self._source.shape[1]:
                raise ValueError(
                    f"negatives() gave rows of {source.shape[1]} features, but X has"
                    f" {self._source.shape[1]}."
                )
            self._drawn.append(self._survivors(stages, source))
            count += self._drawn[-1].shape[0]
        if min(count, wanted) == 0:
            return None
        self._drawn = [concatenate(self._drawn, self._source)]
        return self._drawn[0].subset(slice(0, wanted))

    def _survivors(self, stages: Sequence[Stage], source: ColumnSource) -> ColumnSource:
        """The rows that pass, copied into memory, in the form of the matrix."""
        source = source.subset()
        source.missing = self._source.missing
        passed = source.subset(np.flatnonzero(run_stages(stages, source) > 0))
        return concatenate([passed], self._source)
