"""Swaps for a number that many columns explain, under a ridge from the data.

Strong effects hide weaker ones from the first pass, so its pool shows too little signal and the
ridge comes out too large. Such a ridge leaves much of the strong effects in the residuals, and they
go on hiding the others. So the search ranks columns by the residuals of the clear ones alone, and
measures the signal again on each pool, for as long as it grows.

Classes and survival tell too little about each sample for this to help.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from distsel.selection._pool import Pool
from distsel.selection._queries import NO_COLUMNS
from distsel.selection._ridge import measure_signal
from distsel.selection._search import Fetch, Selection
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import Fit
from distsel.selection._swap import SwapSearch


class ManyEffectsSearch(SwapSearch):
    """While a selection has `clear` columns, the next pass ranks by their residuals."""

    def _fit_to_rank_by(self, selection: Selection, fetch: Fetch) -> Fit:
        if len(selection.clear):
            return self.train_on(selection.clear, fetch)
        return super()._fit_to_rank_by(selection, fetch)

    def _with_signal(
        self, selection: Selection, columns: np.ndarray, pool: Pool, fetch: Fetch
    ) -> Selection:
        """The selection with the largest signal so far, and `clear` columns if it may grow."""
        last = selection.signal
        if last is not None:
            if not len(selection.clear):
                return selection
            pool = pool.without_picks(self.train_on(NO_COLUMNS, fetch))
        signal, clear, strong = measure_signal(pool)
        if last is not None:
            if signal.n_clear <= last.n_clear or signal.noise >= last.noise:
                return replace(selection, clear=NO_COLUMNS)
            signal = replace(last, n_clear=signal.n_clear, noise=signal.noise)

        # This is R², from the definition of `Signal.noise`.
        explained = 1 / (1 + signal.noise * self.problem.weights.sum())
        if explained <= SETTINGS.hiding_share or signal.n_clear >= self.goal.count:
            return replace(selection, signal=signal, clear=NO_COLUMNS, strong=NO_COLUMNS)
        # The measurement has positions in the pool, where the fixed columns come first.
        clear, strong = (columns[each - self.problem.n_fixed] for each in (clear, strong))
        return replace(selection, signal=signal, clear=clear, strong=strong)

    def _in_order(self, selection: Selection, columns: np.ndarray, pool: Pool) -> np.ndarray:
        """Strong columns go first, and take the place of the weakest picks if they are not picks.

        A large ridge prefers several columns that resemble each other to one that stands alone.
        """
        ranked = super()._in_order(selection, columns, pool)
        is_strong = np.isin(ranked, selection.strong)
        missed = np.intersect1d(selection.strong, columns[pool.unlike()[self.problem.n_fixed :]])
        return np.concatenate([ranked[is_strong], missed, ranked[~is_strong]])[: len(ranked)]
