"""The workers' side: index a block, and check the driver's next rounds against every column."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from distsel.boost import _bounds
from distsel.boost._index import BlockIndex, Lanes, Rows, index_block, read_columns
from distsel.boost._pool import Columns, column_bytes, pool_of
from distsel.boost._stumps import CHANCE_MARGIN, FEATURE, GRADE, GRADES
from distsel.data import ColumnSource, read_block
from distsel.engine import Region, Slot

BATCH_BYTES = 2**23
# Rows lighter than this share of the mean weight times the stumps' lead over chance are not swept.
_LIGHT = 0.25


@dataclass(frozen=True)
class Indexer:
    """Makes a block's index. A region's tag, if any, is what its missing cells count as."""

    rows: Rows
    screen_error: float | None
    keep_values: bool

    def __call__(self, source: ColumnSource, region: Region) -> tuple[Rows, BlockIndex]:
        block = read_block(source)
        index = index_block(block, self.rows, region.tag)
        if self.screen_error is not None:
            index.columns = self._screen(index, source, block.values, self.screen_error)
        if self.keep_values:
            index.values = block.values
        return self.rows, index

    def _screen(self, index: BlockIndex, source: ColumnSource, values: Any, limit: float) -> Any:
        weights = self.rows.first_weights()
        lanes = Lanes(weights[None], self.rows, 0.0)
        hopeful = index.columns[index.bound(lanes)[:, 0] >= lanes.to_beat(np.array([1 - limit]))[0]]
        step, passes = _batch_size(self.rows), np.zeros(len(hopeful), bool)
        for first in range(0, len(hopeful), step):
            batch = hopeful[first : first + step]
            columns = Columns(batch, *read_columns(source, values, index.means, batch, self.rows))
            errors = pool_of(self.rows, columns).least_errors(weights)[: len(batch)]
            passes[first : first + step] = errors < limit - CHANCE_MARGIN
        return hopeful[passes]


def _batch_size(rows: Rows) -> int:
    return max(BATCH_BYTES // column_bytes(rows), 4)


class Claim(NamedTuple):
    """Rounds that the driver ran on the `pooled` features: their weights, and the stumps found."""

    weights: np.ndarray
    table: np.ndarray
    pooled: np.ndarray


class Verdict(NamedTuple):
    """One thread's answer to a claim.

    Attributes
    ----------
    confirmed : how many of the first rounds none of its columns wins.
    shortlist : its likeliest winners. If it wins the round after those, that winner is first.
    columns : those of the shortlist that the pool lacks.
    n_columns : how many columns it searches.
    """

    confirmed: int
    shortlist: np.ndarray
    columns: Columns
    n_columns: int


class _Reader:
    """Reads any columns of a thread's blocks, once the blocks' indexes have been put down."""

    rows: Rows

    def __init__(self) -> None:
        self._firsts: list[int] = []
        self._blocks: list[tuple[ColumnSource, Any, np.ndarray | None]] = []

    def add(self, slot: Slot) -> None:
        self.rows, index = slot.data
        self._firsts.append(slot.first_column)
        self._blocks.append((slot.source, index.values, index.means))

    def read(self, features: np.ndarray) -> Columns:
        features = np.sort(features)
        edges = [*np.searchsorted(features, self._firsts).tolist(), len(features)]
        parts = [
            read_columns(*block, features[start:stop] - first, self.rows)
            for block, first, start, stop in zip(
                self._blocks, self._firsts, edges, edges[1:], strict=False
            )
            if stop > start
        ] or [(np.empty((0, len(self.rows))), np.empty(0))]
        if len(parts) == 1:
            return Columns(features, *parts[0])
        return Columns(features, *map(np.concatenate, zip(*parts, strict=True)))


def check_claim(slots: Iterable[Slot], claim: Claim, n_wanted: int) -> Verdict:
    """Find the first round, if any, in which one of these blocks' columns beats the claim."""
    reader, lanes, parts, n_columns = _Reader(), None, [], 0
    for slot in slots:
        reader.add(slot)
        rows, index = slot.data
        if lanes is None:
            scores = claim.table[:, GRADE] / GRADES
            lightest = _LIGHT * (scores.min() - 1 / rows.n_classes) / len(rows)
            lanes = Lanes(claim.weights, rows, 0.0 if slot.source.sparse else lightest)
            to_beat = lanes.to_beat(scores)
        bounds, leads = index.bound(lanes), np.empty(len(index.columns), np.int64)
        _bounds.measure_leads(bounds, to_beat, leads)
        kept = np.arange(len(leads))
        if len(leads) > n_wanted:
            kept = np.flatnonzero(leads >= min(np.partition(leads, -n_wanted)[-n_wanted], 0))
        features = index.columns[kept].astype(np.int64) + slot.first_column
        parts.append((features, bounds[kept], leads[kept]))
        n_columns += len(leads)
    assert lanes is not None
    features, bounds, leads = map(np.concatenate, zip(*parts, strict=True))
    outside = ~among(features, claim.pooled)

    confirmed = 0
    for weights, stump in zip(claim.weights, claim.table, strict=True):
        rivals = np.flatnonzero(outside & (bounds[:, confirmed] >= to_beat[confirmed]))
        reach = bounds[rivals, confirmed] + lanes.omitted[confirmed] + 1.0
        winner = _best_feature(reader, features[rivals], reach / _bounds.UNIT, weights, stump)
        if winner != stump[FEATURE]:
            leads[features == winner] = 4 * _bounds.UNIT
            break
        confirmed += 1
    best = np.argsort(-leads)[:n_wanted]
    return Verdict(confirmed, features[best], reader.read(features[best[outside[best]]]), n_columns)


def _best_feature(
    reader: _Reader, rivals: np.ndarray, bounds: np.ndarray, weights: np.ndarray, stump: np.ndarray
) -> float:
    """Search the rivals exactly, highest bound first, until none can beat the best stump."""
    order, step = np.argsort(-bounds), 4
    while len(order := order[bounds[order] >= stump[GRADE] / GRADES]):
        pool = pool_of(reader.rows, reader.read(rivals[order[:step]]))
        found = pool.boost(weights, 1, rebalance=False).table[0]
        if (found[GRADE], -found[FEATURE]) > (stump[GRADE], -stump[FEATURE]):
            stump = found
        order, step = order[step:], min(4 * step, _batch_size(reader.rows))
    return stump[FEATURE]


def among(items: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`np.isin` for short arrays, without its overhead."""
    others = np.sort(others)
    return np.searchsorted(others, items, "right") > np.searchsorted(others, items)


def column_means(slots: Iterable[Slot], weights: np.ndarray | None) -> list[tuple[int, Any]]:
    return [(slot.index, slot.data.summarize(weights)[0].mean) for slot in slots]
