"""The columns that could take each pick's place."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from distsel.data import ColumnSource, as_block
from distsel.engine import Job, Slot, fetch_columns
from distsel.svm._placement import Occupied, place_columns
from distsel.svm._pool import NEAR_COPY

_MOST_NEAR_COPIES = 100
# Each column of a block has its sums, and some copies of its correlation with each pick.
_SUMS_BYTES, _PICK_BYTES = 160, 64

Neighbours = tuple[np.ndarray, np.ndarray]
"""Columns and their correlations, each with a row per pick."""


def find_neighbours(source: ColumnSource, picks: np.ndarray, count: int) -> list[Neighbours]:
    """For each pick, the `count` most correlated other columns and all near-copies, best first."""
    if len(picks) == 0:
        return []
    block = as_block(fetch_columns(source, picks), source.subset(columns=picks))
    statistics, _ = block.summarize()
    z = (block.to_float() - statistics.mean) / np.where(statistics.std > 0, statistics.std, np.inf)
    vectors = np.ascontiguousarray(np.nan_to_num(z).T) / len(z)
    most = max(count, _MOST_NEAR_COPIES)
    with Job("stand-ins") as job:
        placement, _ = place_columns(
            job, source, _SUMS_BYTES + _PICK_BYTES * len(picks), keep=False
        )
        parts = placement.scan("correlate features", _correlate, vectors, picks, most)
    found = []
    for columns, correlations in zip(*_strongest(parts, most), strict=True):
        wanted = (np.arange(len(columns)) < count) | (correlations**2 > NEAR_COPY)
        wanted &= correlations != 0
        found.append((columns[wanted], correlations[wanted]))
    return found


def _correlate(
    slots: Iterable[Slot], vectors: np.ndarray, picks: np.ndarray, most: int
) -> Neighbours:
    best: list[Neighbours] = []
    for slot in slots:
        part = Occupied.of(slot)
        statistics, products = part.block.summarize(None, vectors)
        products /= np.where(statistics.std > 0, statistics.std, np.inf)
        columns = part.in_matrix(np.arange(part.width))
        products = products[:, : part.width]
        products[:, np.isin(columns, picks)] = 0
        correlations = products.round(9)
        if best and best[0][1].shape[1] == most:
            # Few columns of a later block beat any pick's weakest neighbour.
            rivals = (np.abs(correlations) > np.abs(best[0][1][:, -1:])).any(axis=0)
            columns, correlations = columns[rivals], correlations[:, rivals]
        best = [
            _strongest([*best, (np.broadcast_to(columns, correlations.shape), correlations)], most)
        ]
    return best[0]


def _strongest(parts: list[Neighbours], most: int) -> Neighbours:
    columns, correlations = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
    strength = np.abs(correlations)
    if strength.shape[1] > most:
        cut = np.partition(strength, -most, axis=1)[:, -most, None]
        # Ties at the cut stay in, so that the lowest index can win.
        width = (strength >= cut).sum(axis=1).max()
        top = np.argpartition(strength, -width, axis=1)[:, -width:]
        columns, correlations = (np.take_along_axis(a, top, 1) for a in (columns, correlations))
    order = np.lexsort((columns, -np.abs(correlations)))[:, :most]
    return np.take_along_axis(columns, order, 1), np.take_along_axis(correlations, order, 1)
