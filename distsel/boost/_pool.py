"""Exact rounds on presorted columns, and the driver's pool of the likeliest ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from distsel.boost import _exact
from distsel.boost._exact import PICK_KEY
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

CELL_BYTES = 13
"""The bytes of a presorted cell: its row, its value and its gap."""
_POOL_PER_LISTED = 1.5
_NO_KEY = 2**62


class Run(NamedTuple):
    """Consecutive rounds: their stumps, where those lie, the rows sent left, and the weights.

    `weights[t]` are those before round t, so there is one row more than there are rounds.
    A tree is a run of its own, with a row of `is_left` for each node, and the weights after it.
    """

    table: np.ndarray
    picks: np.ndarray
    is_left: np.ndarray
    weights: np.ndarray

    def head(self, count: int) -> Run:
        return Run(
            self.table[:count], self.picks[:count], self.is_left[:count], self.weights[: count + 1]
        )


def _run(
    presorted: Presorted,
    rows: Rows,
    weights: np.ndarray,
    to_beat: Sequence[int],
    n_rounds: int = 1,
    rebalance: bool = False,
    scores: np.ndarray | None = None,
) -> Run:
    run = Run(
        np.zeros((n_rounds, NO_STUMPS.shape[1])),
        np.full((n_rounds, 4), (*to_beat, -1, -1)),
        np.empty((n_rounds, rows.size), bool),
        np.empty((n_rounds + 1, rows.size)),
    )
    run.weights[0] = weights
    units, totals = np.empty(rows.size, np.int64), np.empty(rows.n_classes, np.int64)
    passed = None if rows.n_classes == 2 else np.empty_like(totals)
    cells = (presorted.keys, presorted.firsts, presorted.stops, presorted.rows, presorted.gaps)
    room = (units, totals, passed, units[:0] if scores is None else scores)
    # Arrays from a wire may be read-only, and numba would compile again for those.
    codes = np.require(rows.codes, None, "W")
    return run.head(_exact.boost(*cells, codes, *room, rebalance, *run))


def boost(
    presorted: Presorted, rows: Rows, weights: np.ndarray, n_rounds: int, rebalance: bool
) -> Run:
    """Boost on these columns alone. The last round may have no stump, or a useless one."""
    run = _run(presorted, rows, weights, (0, _NO_KEY), n_rounds, rebalance)
    found = run.picks[:, PICK_KEY] != _NO_KEY
    run.table[~found, ERROR] = 1
    _, keys, places, cells = run.picks[found].T
    # After a list's last cell come the zeros.
    inside = cells + 1 < presorted.stops[places]
    ends = presorted.values[cells], np.where(inside, presorted.values[cells + inside], 0)
    _set_thresholds(run.table[: len(keys)], keys, presorted.means[places], ends)
    return run


def split_node(
    presorted: Presorted, rows: Rows, weights: np.ndarray, members: np.ndarray, floor: float
) -> Run:
    """The best stump for the `members` of a node. Its feature is -1 if none scores `floor`."""
    run = _run(presorted, rows, weights, (int(floor * PERFECT_SCORE), _NO_KEY))
    _, key, place, cell = run.picks[0]
    if key == _NO_KEY:
        run.table[0, FEATURE] = -1
        return run
    first, stop = presorted.firsts[place], presorted.stops[place]
    values = presorted.values[first:stop]
    # A sparse list ends at the zeros, whichever rows have them. A dense one must cut alike.
    marks = np.flatnonzero(members.take(presorted.rows[first:stop]) | (values == 0))
    after = marks.searchsorted(cell - first, "right")
    ends = [values[marks[after - 1]]], [values[marks[after]] if after < len(marks) else 0]
    _set_thresholds(run.table, key, presorted.means[place], ends)
    return run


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
    return _run(presorted, rows, weights, best).picks[0, :2].tolist()


def screened_features(presorted: Presorted, rows: Rows, error: float) -> np.ndarray:
    """The features with a stump whose error under the first weights is lower than this."""
    scores, floor = (
        np.empty_like(presorted.keys),
        int((1 - error + CHANCE_MARGIN) * PERFECT_SCORE) + 1,
    )
    _run(presorted, rows, rows.first_weights(), (floor, _NO_KEY), scores=scores)
    return presorted.keys[scores >= 0] >> 1


class Pool:
    """The shortlisted columns, and half as many again from earlier passes, since many return."""

    def __init__(self, most_listed: int, n_rows: int) -> None:
        self._room, self._n_rows = (
            Presorted.blank(int(_POOL_PER_LISTED * most_listed), n_rows),
            n_rows,
        )
        # Each key's place, from the one that was listed longest ago.
        self._places: dict[int, int] = {}

    @property
    def presorted(self) -> Presorted:
        # The likeliest winners come first, and raise the floor for the others.
        return self._room.select(list(self._places.values())[::-1])

    def admit(self, listed: Sequence[int], newcomers: list[Presorted]) -> None:
        """Hold all `listed` keys, of which `newcomers` has those that are not here yet."""
        size = int(_POOL_PER_LISTED * len(listed))
        keys = list(dict.fromkeys([*listed, *reversed(self._places)]))[:size]
        if len(keys) > len(self._room.keys):
            # Workers have joined since the pool was sized.
            staying = self._room.select([self._places[key] for key in keys if key in self._places])
            self._room, self._places = Presorted.blank(size, self._n_rows), {}
            newcomers = [staying, *newcomers]
        taken = {self._places.get(key) for key in keys}
        free = (place for place in range(len(self._room.keys)) if place not in taken)
        self._places = {
            key: self._places[key] if key in self._places else next(free) for key in reversed(keys)
        }
        for presorted in newcomers:
            for each in zip(*(column.tolist() for column in presorted[:4]), strict=True):
                self._put(presorted, *each)

    def _put(self, source: Presorted, key: int, mean: float, first: int, stop: int) -> None:
        room, place = self._room, self._places[key]
        start, end = place * self._n_rows, place * self._n_rows + stop - first
        room.keys[place], room.means[place], room.stops[place] = key, mean, end
        for target, cells in zip(room[4:], source[4:], strict=True):
            target[start:end] = cells[first:stop]
