"""How far cross-validation looks when `max_features` is left open.

Swaps go first, up to a usual size. If many of those picks are needed, or the data is too tall for
swaps, descent goes on for as long as the folds' scores rise, within the samples and the memory.
"""

from __future__ import annotations

import warnings
from bisect import bisect_right
from functools import partial

import numpy as np

from distsel._base import Training
from distsel.engine import Job
from distsel.selection._models import Models
from distsel.selection._settings import SETTINGS
from distsel.selection._weights import as_counts
from distsel.selection.descent._search import round_bytes
from distsel.selectors._base import has_many_classes
from distsel.selectors._folds import FoldJudge

# The rest of the workers' memory is left for keeping blocks.
_MEMORY_SHARE = 0.75


class OpenSize:
    """The `usual` number of picks, and the `most` that the samples can support."""

    def __init__(self, training: Training, usual: int) -> None:
        self._training = training
        self.usual = usual
        supported = int(as_counts(training.weigh()).sum()) // SETTINGS.samples_for_a_feature
        self.most = min(max(supported, SETTINGS.max_features), SETTINGS.most_open_picks)
        self._reachable = min(self.most, training.source.shape[1])
        # Many classes mostly want a small panel, and each class would multiply the cost.
        self._may_grow = self._reachable > usual and not has_many_classes(training)

    @property
    def first_size(self) -> int:
        """The size that decides the solver of the first search."""
        is_tall = len(self._training.rows) > SETTINGS.most_rows_to_swap
        return self.most if self._may_grow and is_tall else self.usual

    def should_grow(self, n_chosen: int) -> bool:
        """Whether to try descent too, after swaps have chosen so many of the usual number."""
        needs_many = n_chosen >= SETTINGS.share_to_grow * self.usual
        return self._may_grow and needs_many and self.most >= SETTINGS.first_round

    def within_memory(self, job: Job, n_searches: int, n_outputs: int) -> int:
        """The most picks that the workers have room for."""
        room = job.task_budget(n_searches) * _MEMORY_SHARE
        needs = partial(round_bytes, self._training.source, n_outputs=n_outputs)
        return max(bisect_right(range(1, self.most + 1), room, key=needs), 1)

    def warn_if_memory_decided(self, n_chosen: int, limit: int) -> None:
        if limit < self._reachable and n_chosen >= SETTINGS.nearly_all * limit:
            message = (
                f"The search stopped at {limit:,} features, which is all that memory allows, and"
                " more might predict better. Give it more memory, or use fewer threads."
            )
            warnings.warn(message, UserWarning, stacklevel=6)


def has_peaked(models: list[Models], tests: list[np.ndarray], judge: FoldJudge) -> bool:
    """Whether the folds' largest models score no better than those of half the size."""
    size = min(len(each.picks()) for each in models)
    if size < SETTINGS.first_round / 2:
        return False
    paths = judge.paths(models, tests, np.array([size // 2, size]))
    smaller, larger = (np.mean(judge.scores(paths, step, paths)) for step in (0, 1))
    return not larger > smaller
