"""Which columns are worth bringing to the driver."""

from __future__ import annotations

import numpy as np

from distsel.engine import Ranking
from distsel.selection._settings import SETTINGS


def shortlist(ranking: Ranking, count: int) -> Ranking:
    """The best columns, and the best of those that lead their window of neighbours.

    Genotypes and Haar features come in correlated runs, which would crowd out all else. Where
    columns are independent the leaders are among the best anyway. The shortlist of merged
    shortlists is that of the whole, so it does not depend on the blocks.
    """
    from distsel.selection._compiled import window_leaders

    if len(ranking.indices) <= count:
        return ranking
    wanted = np.zeros(len(ranking.indices), dtype=bool)
    wanted[ranking.best_positions(count)] = True
    positions, leaders = None, ranking
    for bits in SETTINGS.window_bits:
        found = np.empty(len(leaders.indices), np.int64)
        found = found[: window_leaders(leaders.indices, leaders.scores, bits, found)]
        positions = found if positions is None else positions[found]
        leaders = leaders.take(found)
        wanted[positions[leaders.best_positions(int(count * SETTINGS.window_share))]] = True
    return ranking.take(np.flatnonzero(wanted))
