"""The columns that could take each pick's place."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from distsel.data import ColumnSource, as_block, round_to_int16
from distsel.engine import Job, Occupied, Ranking, Slot, fetch_columns, place_columns
from distsel.selection._queries import NO_COLUMNS
from distsel.selection._settings import SETTINGS

_MOST_NEAR_COPIES = 100
# Each column of a block has its sums, and some copies of its correlation with each pick.
_SUMS_BYTES, _PICK_BYTES = 160, 64

Neighbours = tuple[np.ndarray, np.ndarray]
"""Some columns, and their correlations with a pick."""


def find_neighbours(source: ColumnSource, picks: np.ndarray, count: int) -> list[Neighbours]:
    """For each pick, the `count` most correlated other columns and all near-copies, best first."""
    if len(picks) == 0:
        return []
    block = as_block(fetch_columns(source, picks), source.subset(columns=picks))
    statistics, _ = block.summarize()
    z = (block.to_float() - statistics.mean) / np.where(statistics.std > 0, statistics.std, np.inf)
    vectors = np.ascontiguousarray(np.nan_to_num(z).T) / len(z)
    most, units = max(count, _MOST_NEAR_COPIES), np.ones((len(picks), 1))
    if source.has_calls:
        # Packed calls multiply by these five times as fast, and four digits are left.
        vectors, units = round_to_int16(vectors)
    with Job("stand-ins") as job:
        placement, _ = place_columns(
            job, source, _SUMS_BYTES + _PICK_BYTES * len(picks), keep=False
        )
        parts = placement.scan("correlate features", _correlate, vectors, units, picks, most)
    return [best_neighbours(*_strongest(each, most), count) for each in zip(*parts, strict=True)]


def best_neighbours(columns: np.ndarray, correlations: np.ndarray, count: int) -> Neighbours:
    """The `count` most correlated of these columns and all near-copies, best first."""
    order = np.argsort(-np.abs(correlations), kind="stable")[: max(count, _MOST_NEAR_COPIES)]
    columns, correlations = columns[order], correlations[order]
    wanted = (np.arange(len(columns)) < count) | (correlations**2 > SETTINGS.near_copy)
    wanted &= correlations != 0
    return columns[wanted], correlations[wanted]


def _correlate(
    slots: Iterable[Slot], vectors: np.ndarray, units: np.ndarray, picks: np.ndarray, most: int
) -> list[Ranking]:
    best = [Ranking(NO_COLUMNS, np.empty(0))] * len(picks)
    for slot in slots:
        part = Occupied.of(slot)
        statistics, products = part.block.summarize(None, vectors)
        products /= np.where(statistics.std > 0, statistics.std, np.inf)
        products = (products * units).clip(-1, 1)
        columns = part.in_matrix(np.arange(part.width))
        correlations = np.where(np.isin(columns, picks), 0, products[:, : part.width].round(9))
        best = [
            _strongest([held, Ranking(columns, row)], most)
            for held, row in zip(best, correlations, strict=True)
        ]
    return best


def _strongest(parts: Sequence[Ranking], count: int) -> Ranking:
    """The columns whose correlations are greatest in size."""
    merged = Ranking.merge(parts)
    return merged.take(merged._replace(scores=np.abs(merged.scores)).best_positions(count))
