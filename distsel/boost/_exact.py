"""Compiled loops that find the best stump on presorted columns exactly, and boost with it.

A stump's *score* is the weight that it classifies correctly. It is summed in integers, so that no
order of adding changes it, and then put on a coarser grid, so that weights which differ only by
rounding tie. Among equal scores the lowest feature wins, then the lowest threshold.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import compiled, helper
from distsel._lanes import four_bytes
from distsel.boost._stumps import (
    BIAS,
    CHANCE_MARGIN,
    ERROR,
    LEAST_ERROR,
    LEFT,
    PERFECT_SCORE,
    RIGHT,
    WEIGHT,
)

WINNER_SCORE, WINNER_KEY, WINNER_LIST, WINNER_CELL = range(4)
"""The columns of `winners`, which say where each round's stump lies."""

_SHIFT = 25
_ONE = PERFECT_SCORE * 2**_SHIFT
# Simple fractions such as 1/2 would lie on the grid's edges, where rounding would decide.
_OFFSET = int(0.382 * 2**_SHIFT)
# Classes that are closer in weight tie, and the first is named.
_SAME_WEIGHT = int(1e-13 * _ONE)


@helper()
def _best_cut_two_classes(
    cells: Any, first: int, stop: int, totals: np.ndarray, floor: int, rising: int
) -> Any:
    """The best score from `floor` up, its last cell, and the classes before and after the cut.

    `rising` is 1 if the list rises, so that the first of equal cuts wins, and 0 if it falls.
    `lead` is the first class's weight less the second's, among the cells passed so far.
    """
    rows, gaps, units = cells
    best: Any = (-1, 0, 0, 0)
    lead, cell = 0, first
    while cell < stop:
        # While the first class's lead lies in this range, no stump reaches the floor.
        needed = (floor << _SHIFT) - _OFFSET
        low, high = totals[0] - needed + 1, needed - totals[1]
        width, above = np.uint64(high - low if high > low else 0), lead - low
        # Skip eight cells at a time while the lead stays in that range, or no threshold fits.
        while cell + 8 <= stop:
            ahead, highest = above, np.uint64(0)
            for step in range(8):
                ahead += units[rows[np.uint64(cell + step)]]
                highest = np.uint64(ahead) if np.uint64(ahead) > highest else highest
            if highest >= width and four_bytes(gaps, cell) | four_bytes(gaps, cell + 4):
                break
            above, cell = ahead, cell + 8
        # Try each cut among the next eight.
        lead, end = above + low, cell + 8 if cell + 8 < stop else stop
        for at in range(np.uint64(cell), np.uint64(end)):
            lead += units[rows[at]]
            if np.uint64(lead - low) >= width and gaps[at]:
                outer = np.int64(totals[0] - lead > totals[1] + lead)
                score = ((totals[0] - lead if outer else totals[1] + lead) + _OFFSET) >> _SHIFT
                if score >= floor:
                    best, floor = (score, np.int64(at), outer, 1 - outer), score + rising
        cell = end
    return best


@helper()
def _best_cut_many_classes(
    cells: Any, first: int, stop: int, totals: np.ndarray, floor: int, rising: int, many: Any
) -> Any:
    """The same for SAMME. `passed` is room for each class's weight before the cut."""
    (rows, gaps, units), (codes, passed) = cells, many
    best: Any = (-1, 0, 0, 0)
    lacking = 0
    for k in range(totals.size):
        passed[k] = 0
    for cell in range(np.uint64(first), np.uint64(stop)):
        row = rows[cell]
        passed[codes[row]] += units[row]
        # A score rises by no more than the weight that crosses the threshold.
        lacking -= units[row]
        if lacking <= 0 and gaps[cell]:
            outer = inner = 0
            before = after = -_SAME_WEIGHT - 1
            for k in range(totals.size):
                if passed[k] > before + _SAME_WEIGHT:
                    outer, before = k, passed[k]
                if totals[k] - passed[k] > after + _SAME_WEIGHT:
                    inner, after = k, totals[k] - passed[k]
            score = (before + after + _OFFSET) >> _SHIFT
            if score >= floor:
                best, floor = (score, np.int64(cell), outer, inner), score + rising
            lacking = ((floor - 1) << _SHIFT) - _OFFSET - before - after
    return best


@helper("reassoc")
def _reweigh(
    old: np.ndarray,
    codes: np.ndarray,
    is_left: np.ndarray,
    n_classes: int,
    rebalance: bool,
    stump: np.ndarray,
    new: np.ndarray,
) -> None:
    """Fill in the stump's error, vote and bias, and make the next round's weights."""
    left, right = np.uint32(stump[LEFT]), np.uint32(stump[RIGHT])
    hits = misses = second_hits = second_misses = 0.0
    for i in range(old.size):
        miss = old[i] if codes[i] != (left if is_left[i] else right) else 0.0
        hit, second = old[i] - miss, 1.0 if codes[i] else 0.0
        hits, second_hits = hits + hit, second_hits + hit * second
        misses, second_misses = misses + miss, second_misses + miss * second
    error = misses / (hits + misses)
    gain = (1 - error) / (error if error > LEAST_ERROR else LEAST_ERROR) * (n_classes - 1)
    total, second_total = hits + gain * misses, second_hits + gain * second_misses
    first_scale = 0.5 / (total - second_total) if rebalance else 1 / total
    second_scale = 0.5 / second_total if rebalance else first_scale
    stump[ERROR], stump[WEIGHT] = error, np.log(gain)
    stump[BIAS] = np.log(first_scale / second_scale) / 2
    for i in range(old.size):
        factor = gain if codes[i] != (left if is_left[i] else right) else 1.0
        new[i] = old[i] * factor * (second_scale if codes[i] else first_scale)


@compiled()
def boost(
    keys: np.ndarray,
    firsts: np.ndarray,
    stops: np.ndarray,
    rows: np.ndarray,
    gaps: np.ndarray,
    codes: np.ndarray,
    units: np.ndarray,
    totals: np.ndarray,
    passed: np.ndarray | None,
    scores: np.ndarray,
    rebalance: bool,
    table: np.ndarray,
    winners: np.ndarray,
    is_left: np.ndarray,
    weights: np.ndarray,
) -> int:
    """Boost from `weights[0]`, a round per row of `table`. Returns how many rounds were run.

    Each stump must beat the score and key that are in `winners`. The rounds end early if none does,
    or with one that is perfect or no better than chance. `passed` is None for two classes. If there
    is room in `scores`, no stump is chosen: each list that would win gets its score there.
    """
    for t in range(table.shape[0]):
        stump, winner, old, sides = table[t], winners[t], weights[t], is_left[t]

        # Turn the weights into integers, and add them up by class.
        for k in range(totals.size):
            totals[k] = 0
        for i in range(old.size):
            unit = np.int64(old[i] * _ONE)
            totals[codes[i]] += unit
            units[i] = -unit if passed is None and codes[i] else unit

        # Find the best cut of all lists. One with a higher key must score more, and not just tie.
        best, key, best_list = (winner[WINNER_SCORE], 0, 0, 0), winner[WINNER_KEY], -1
        for j in range(keys.size):
            floor, rising, cells = best[0] + (keys[j] > key), ~keys[j] & 1, (rows, gaps, units)
            if passed is None:
                found = _best_cut_two_classes(cells, firsts[j], stops[j], totals, floor, rising)
            else:
                many = (codes, passed)
                found = _best_cut_many_classes(
                    cells, firsts[j], stops[j], totals, floor, rising, many
                )
            if scores.size:
                scores[j] = found[0]
            elif found[0] >= 0:
                best, key, best_list = found, keys[j], j
        if best_list < 0:
            return t + 1

        # Record the stump, and the rows that it sends left.
        score, last, outer, inner = best
        winner[WINNER_SCORE], winner[WINNER_KEY] = score, key
        winner[WINNER_LIST], winner[WINNER_CELL] = best_list, last
        falls = key & 1 == 1
        stump[LEFT], stump[RIGHT] = inner if falls else outer, outer if falls else inner
        for i in range(sides.size):
            sides[i] = falls
        for cell in range(np.uint64(firsts[best_list]), np.uint64(last + 1)):
            sides[rows[cell]] = not falls

        _reweigh(old, codes, sides, totals.size, rebalance, stump, weights[t + 1])
        if not 0 < stump[ERROR] < 1 - 1 / totals.size - CHANCE_MARGIN:
            return t + 1
    return table.shape[0]
