"""Exact rounds of boosting on a few presorted columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from distsel.boost import _exact
from distsel.boost._exact import WINNER_KEY
from distsel.boost._presorted import Presorted
from distsel.boost._rows import Rows
from distsel.boost._stumps import (
    CHANCE_MARGIN,
    ERROR,
    FEATURE,
    MISSING_LEFT,
    NO_STUMPS,
    PERFECT_SCORE,
    THRESHOLD,
)

# Ties go to the lowest key, so any column wins a tie with this one.
_NO_KEY = 2**62


class Rounds(NamedTuple):
    """Consecutive rounds of stumps, or the one round of a tree.

    Attributes
    ----------
    table : the stumps, as `_stumps` describes them.
    winners : each stump's score and key, and its list and last cell in the presorted columns.
    is_left : the rows that each stump, or each node of the tree, sends left.
    weights : the rows' weights before each stump, and after the last. A tree has only those after.
    """

    table: np.ndarray
    winners: np.ndarray
    is_left: np.ndarray
    weights: np.ndarray

    def head(self, count: int) -> Rounds:
        return Rounds(
            self.table[:count],
            self.winners[:count],
            self.is_left[:count],
            self.weights[: count + 1],
        )


def _search(
    presorted: Presorted,
    rows: Rows,
    weights: np.ndarray,
    to_beat: Sequence[int],
    n_rounds: int = 1,
    rebalance: bool = False,
    scores: np.ndarray | None = None,
) -> Rounds:
    """Call `_exact.boost`, which allocates nothing. `to_beat` is a score and a key."""
    rounds = Rounds(
        np.zeros((n_rounds, NO_STUMPS.shape[1])),
        np.full((n_rounds, 4), (*to_beat, -1, -1)),
        np.empty((n_rounds, rows.size), bool),
        np.empty((n_rounds + 1, rows.size)),
    )
    rounds.weights[0] = weights
    units, totals = np.empty(rows.size, np.int64), np.empty(rows.n_classes, np.int64)
    passed = None if rows.n_classes == 2 else np.empty_like(totals)
    cells = (presorted.keys, presorted.firsts, presorted.stops, presorted.rows, presorted.gaps)
    room = (units, totals, passed, units[:0] if scores is None else scores)
    # Arrays that were sent to a worker may be read-only, and numba would compile again for those.
    codes = np.require(rows.codes, None, "W")
    return rounds.head(_exact.boost(*cells, codes, *room, rebalance, *rounds))


def boost(
    presorted: Presorted, rows: Rows, weights: np.ndarray, n_rounds: int, rebalance: bool
) -> Rounds:
    """Boost on these columns alone. The last round may have no stump, or a useless one."""
    rounds = _search(presorted, rows, weights, (0, _NO_KEY), n_rounds, rebalance)
    found = rounds.winners[:, WINNER_KEY] != _NO_KEY
    rounds.table[~found, ERROR] = 1
    _, keys, places, cells = rounds.winners[found].T
    # After a list's last cell come the zeros.
    inside = cells + 1 < presorted.stops[places]
    ends = presorted.values[cells], np.where(inside, presorted.values[cells + inside], 0)
    _set_thresholds(rounds.table[: len(keys)], keys, presorted.means[places], ends)
    return rounds


def split_node(
    presorted: Presorted, rows: Rows, weights: np.ndarray, members: np.ndarray, floor: float
) -> Rounds:
    """The best stump for the `members` of a node. Its feature is -1 if none scores `floor`."""
    rounds = _search(presorted, rows, weights, (int(floor * PERFECT_SCORE), _NO_KEY))
    _, key, place, cell = rounds.winners[0]
    if key == _NO_KEY:
        rounds.table[0, FEATURE] = -1
        return rounds
    first, stop = presorted.firsts[place], presorted.stops[place]
    values = presorted.values[first:stop]
    # A sparse list ends at the zeros, whichever rows have them. A dense one must cut alike.
    marks = np.flatnonzero(members.take(presorted.rows[first:stop]) | (values == 0))
    after = marks.searchsorted(cell - first, "right")
    ends = [values[marks[after - 1]]], [values[marks[after]] if after < len(marks) else 0]
    _set_thresholds(rounds.table, key, presorted.means[place], ends)
    return rounds


def _set_thresholds(table: np.ndarray, keys: Any, means: Any, ends: Any) -> None:
    """Put each stump halfway between the two values on either side of its cut."""
    low, high = np.sort(np.array(ends, float), axis=0)
    middle = low / 2 + high / 2
    thresholds = np.where((low <= middle) & (middle < high), middle, low)
    table[:, FEATURE], table[:, THRESHOLD] = keys >> 1, thresholds
    # A mean often lies on the threshold, and then its rounding must not decide.
    table[:, MISSING_LEFT] = means <= thresholds + (high / 1e9 - low / 1e9)


def best_stump(presorted: Presorted, rows: Rows, weights: np.ndarray, best: list[int]) -> list[int]:
    """The score and key of the best stump: that given, or one on these columns."""
    return _search(presorted, rows, weights, best).winners[0, :2].tolist()


def screened_features(presorted: Presorted, rows: Rows, error: float) -> np.ndarray:
    """The features with a stump whose error under the first weights is lower than this."""
    scores = np.empty_like(presorted.keys)
    floor = int((1 - error + CHANCE_MARGIN) * PERFECT_SCORE) + 1
    _search(presorted, rows, rows.first_weights(), (floor, _NO_KEY), scores=scores)
    return presorted.keys[scores >= 0] >> 1
