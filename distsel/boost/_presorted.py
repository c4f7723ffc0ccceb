"""Columns with their cells in order of value, which is how the exact search takes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from distsel.boost._rows import Rows

CELL_BYTES = 13
"""The bytes of a presorted cell: its row, its value and its gap."""
_TILE_CELLS = 2**13


class Presorted(NamedTuple):
    """Lists of cells, each sorted from one end of a column, so a stump cuts off the first few.

    A dense column is one rising list. A sparse one leaves its zeros out: its negative cells rise
    towards them, and its positive cells, as a second list, fall towards them.

    Attributes
    ----------
    keys : twice each list's feature, plus one if it falls. Ties go to the lowest key.
    means : the mean of each one's column.
    firsts, stops : where each one's cells are.
    rows, values : each cell's row and value.
    gaps : whether the next value differs, so that a threshold fits after the cell.
    """

    keys: np.ndarray
    means: np.ndarray
    firsts: np.ndarray
    stops: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    gaps: np.ndarray

    @classmethod
    def blank(cls, count: int, length: int) -> Presorted:
        """Room for so many lists. They have the key -1, and no cells yet."""
        firsts = np.arange(count) * length
        cells = (np.empty(count * length, kind) for kind in (np.uint32, float, bool))
        return cls(np.full(count, -1), np.zeros(count), firsts, firsts.copy(), *cells)

    @classmethod
    def join(cls, parts: Sequence[Presorted]) -> Presorted:
        presorted = cls(*map(np.concatenate, zip(*parts or [cls.blank(0, 0)], strict=True)))
        first = offset = 0
        for part in parts:
            presorted.firsts[first : first + len(part.keys)] += offset
            presorted.stops[first : first + len(part.keys)] += offset
            first, offset = first + len(part.keys), offset + len(part.rows)
        return presorted

    @property
    def by_list(self) -> tuple[np.ndarray, ...]:
        return self.keys, self.means, self.firsts, self.stops

    @property
    def by_cell(self) -> tuple[np.ndarray, ...]:
        return self.rows, self.values, self.gaps

    def select(self, chosen: Any) -> Presorted:
        """Some of the lists. Their cells stay where they are."""
        return Presorted._make([*(each[chosen] for each in self.by_list), *self.by_cell])

    def compacted(self) -> Presorted:
        """A copy with these lists' cells alone, end to end."""
        lengths = self.stops - self.firsts
        stops = lengths.cumsum()
        cells = (self.stops - stops).repeat(lengths) + np.arange(lengths.sum())
        taken = (each.take(cells) for each in self.by_cell)
        return Presorted(self.keys, self.means, stops - lengths, stops, *taken)


def presort_dense(
    features: np.ndarray, values: np.ndarray, means: np.ndarray | None, rows: Rows
) -> Presorted:
    """From finite float64 values, a row per feature, which are sorted in place."""
    if means is None:
        weights = rows.weigh()
        means = np.einsum("ji,i->j", values, weights) / np.sum(weights)
    places, gaps = np.empty(values.shape, np.uint32), np.zeros(values.shape, bool)
    step = _TILE_CELLS // rows.size + 1
    for first in range(0, len(values), step):
        tile = slice(first, first + step)
        places[tile] = _sort_rows(values[tile])
    np.less(values[:, :-1], values[:, 1:], out=gaps[:, :-1])
    firsts = np.arange(len(features)) * rows.size
    cells = (places.ravel(), values.ravel(), gaps.ravel())
    presorted = Presorted(2 * features, means, firsts, firsts + rows.size, *cells)
    return presorted.select(values[:, 0] < values[:, -1])


def presort_sparse(
    first_feature: int, stored: Any, means: np.ndarray | None, rows: Rows
) -> Presorted:
    """From a CSC array of finite float64 values."""
    # Drop any stored zeros, and the columns that have no other cell.
    values = stored.data
    starts, cell_rows = stored.indptr.astype(np.int64), stored.indices.astype(np.uint32)
    if not values.all():
        kept = np.flatnonzero(values)
        starts, cell_rows, values = kept.searchsorted(starts), cell_rows[kept], values[kept]
    columns = np.flatnonzero(np.diff(starts))
    if len(columns) == 0:
        return Presorted.blank(0, 0)
    firsts, lengths = starts[columns], np.diff(starts)[columns]

    if means is None:
        with np.errstate(over="ignore", invalid="ignore"):
            weighted = values if rows.weights is None else values * rows.weights[cell_rows]
            means = np.add.reduceat(weighted, firsts) / rows.weigh().sum()
    else:
        means = means[columns]

    # Sort each column: first its rising cells, and then its falling ones.
    has_zeros = lengths < rows.size
    falls = (values > 0) & has_zeros.repeat(lengths)
    # Where all cells are alike, as in a matrix of ones, they are in order.
    if values.min() < values.max():
        order = _sparse_order(values, falls, firsts, lengths)
        cell_rows, values = cell_rows.take(order), values.take(order)

    # Each column is cut where its cells begin to fall, and empty halves are left out.
    turns = firsts + lengths - np.add.reduceat(falls, firsts, dtype=np.int64)
    edges = np.append(np.column_stack([firsts, turns]), len(values))
    halves = np.flatnonzero(np.diff(edges))
    # Lists go in order of length, so that the processor can predict where the short ones end.
    short = np.diff(edges)[halves].clip(max=255).astype(np.uint8)
    halves = halves[np.argsort(short, kind="stable")]
    firsts, stops, owners = edges[halves], edges[halves + 1], halves >> 1
    gaps = np.append(values[:-1] != values[1:], False)
    gaps[stops - 1] = has_zeros[owners]
    keys = 2 * (columns[owners] + first_feature) + (halves & 1)
    presorted = Presorted(keys, means[owners], firsts, stops, cell_rows, values, gaps)
    varies = has_zeros[owners] | (values[firsts] < values[stops - 1])
    return presorted.select(varies).compacted()


def _as_integers(values: np.ndarray) -> np.ndarray:
    """Integers that are in the order of these float64 values.

    NumPy sorts integers several times as fast as `argsort` sorts anything. So the callers put each
    cell's position in its last bits, and sort that. Those bits are zero in a value that was a
    float32. Values that differ only there are sorted again afterwards.
    """
    bits = values.view(np.int64)
    integers = bits >> 63
    integers &= 2**63 - 1
    integers ^= bits
    return integers


def _sort_rows(values: np.ndarray) -> np.ndarray:
    """Sort each row in place, and give where its values were."""
    order, width = _as_integers(values), values.shape[1]
    low_bits = (1 << width.bit_length()) - 1
    order &= ~low_bits
    order |= np.arange(width)
    order.sort()
    order &= low_bits
    values[:] = values.take(order + np.arange(0, values.size, width)[:, None], mode="clip")
    for row in np.flatnonzero((values[:, 1:] < values[:, :-1]).any(axis=1)):
        mended = np.argsort(values[row], kind="stable")
        order[row], values[row] = order[row, mended], values[row, mended]
    return order


def _sparse_order(values: np.ndarray, falls: np.ndarray, firsts: Any, lengths: Any) -> np.ndarray:
    """The order of cells by column, then by whether they fall, and then along their lists."""
    along, starts = np.where(falls, -values, values), firsts.repeat(lengths)
    lists = (2 * np.arange(len(firsts), dtype=np.uint64)).repeat(lengths) + falls
    high, low_bits = (2 * len(firsts)).bit_length(), (1 << int(lengths.max()).bit_length()) - 1
    # One integer holds a cell's list, the leading bits of its value, and its position.
    order = _as_integers(along)
    order >>= high
    order += 1 << 63 - high
    order &= ~low_bits
    order |= np.arange(len(values)) - starts
    order.view(np.uint64)[:] |= lists << np.uint64(64 - high)
    order.view(np.uint64).sort()
    order &= low_bits
    order += starts
    # Values that differ only in the bits that were dropped may still be out of order.
    along, lists = along.take(order), lists.take(order)
    wrong = lists[1:][(along[1:] < along[:-1]) & (lists[1:] == lists[:-1])]
    for number in np.unique(wrong):
        span = slice(*lists.searchsorted([number, number + np.uint64(1)]))
        order[span] = order[span][np.argsort(along[span], kind="stable")]
    return order
