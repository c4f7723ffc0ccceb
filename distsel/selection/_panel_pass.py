"""Give each search's panel its ridge. For a number, that takes a pass.

Strong effects outside a panel would count as noise, and the panel would be shrunk far too much.
So the pass finds the clear ones, and the ridge is estimated beside them. Classes and survival are
noisy enough in themselves, and gain nothing by it on real data.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distsel.selection._panel_ridge import with_panel_ridge
from distsel.selection._pool import Pool
from distsel.selection._problem import Problem
from distsel.selection._queries import NO_COLUMNS, Query, linear_query
from distsel.selection._ridge import measure_signal
from distsel.selection._scanner import Scanner
from distsel.selection._search import Fetch, Search
from distsel.selection._settings import SETTINGS
from distsel.selection.losses import RegressionLoss


def weigh_panels(searches: Sequence[Search], scanner: Scanner) -> None:
    """Set the ridge on the forced columns, before the searches start or resume."""
    given = [search.problem for search in searches]
    for search in searches:
        search.weigh_panel(scanner.fetch)
    first = given[0]
    if not (first.has_panel and first.raises_ridge and isinstance(first.loss, RegressionLoss)):
        return
    rankings, _ = scanner.rank([_query(search, scanner.fetch) for search in searches])
    best = [np.sort(ranking.best(SETTINGS.panel_shortlist).indices) for ranking in rankings]
    for i in scanner.in_batches({i: first.with_forced(each) for i, each in enumerate(best)}):
        _weigh_beside(searches[i], given[i], best[i], scanner.fetch)


def _query(search: Search, fetch: Fetch) -> Query:
    problem, count = search.problem, SETTINGS.panel_shortlist
    residuals = problem.on_all_rows(search.train_on(NO_COLUMNS, fetch).residuals)
    return linear_query(residuals, count, count, problem.forced, scaling=search.scaling)


def _weigh_beside(search: Search, given: Problem, columns: np.ndarray, fetch: Fetch) -> None:
    """A smaller ridge makes more of these columns clear, and they in turn lower the ridge."""
    design, _ = given.design(fetch(given.with_forced(columns)), np.float32)
    n_clear, unchosen = 0, np.zeros(len(columns), bool)
    while len(columns):
        pool = Pool(search.problem, design, unchosen, search.train_on(NO_COLUMNS, fetch))
        clear = columns[measure_signal(pool).clear - given.n_fixed]
        if len(clear) <= n_clear:
            return
        search.problem, n_clear = with_panel_ridge(given, fetch, beside=clear), len(clear)
