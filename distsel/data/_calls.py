"""Hard calls at two bits each, in the code and the order of a PLINK .bed.

A byte holds four samples' calls, the first in its lowest bits: 00 for two copies of the counted
allele, 01 for no call, 10 for one copy and 11 for none.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from distsel.data._buffer import read_only
from distsel.data._sources import ALL, Index, compose, extent, holds_all_rows, positions

NO_CALL = -1

COUNTS = np.array([2, NO_CALL, 1, 0], np.int8)
"""What each code stands for."""
FLOAT_COUNTS = np.where(COUNTS == NO_CALL, np.nan, COUNTS)
"""The same with NaN for no call."""
_BYTE_COUNTS = COUNTS[np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3].view(np.uint32).ravel()
# NumPy widens its indices to eight bytes, so it is given few at a time.
_TILE_BYTES = 2**15
# Under one row in so many, picking out their bytes is quicker than a sweep.
_FEW_ROWS = 32


class NotHardCalls(ValueError):
    """Values other than 0, 1, 2 and −1 cannot be packed."""


def packed_length(n_rows: int) -> int:
    """The bytes that a column takes."""
    return -(-n_rows // 4)


def unpack(codes: np.ndarray, n_rows: int) -> np.ndarray:
    """The int8 counts in the bytes along the last axis, with −1 for no call."""
    counts = np.empty(codes.shape, np.uint32)
    given, out = codes.reshape(-1), counts.reshape(-1)
    for start in range(0, len(given), _TILE_BYTES):
        tile = slice(start, start + _TILE_BYTES)
        _BYTE_COUNTS.take(given[tile], out=out[tile], mode="wrap")
    return counts.view(np.int8)[..., :n_rows]


class RowReader:
    """Reads the codes of the same few rows from any packed bytes, along their last axis."""

    def __init__(self, rows: np.ndarray) -> None:
        self._bytes, self._shifts = rows >> 2, (2 * (rows & 3)).astype(np.uint8)

    def __call__(self, packed: np.ndarray) -> np.ndarray:
        return packed.take(self._bytes, axis=-1) >> self._shifts & 3


def pack_codes(codes: np.ndarray) -> np.ndarray:
    """Put bytes of 0 to 3 four to a byte, along the last axis, which is a multiple of four."""
    # The product moves each byte's two bits into the top byte, and nothing else reaches it.
    return (codes.view("<u4") * np.uint32(0x01041040) >> 24).astype(np.uint8)


@dataclass(frozen=True)
class Calls:
    """A samples x variants matrix of hard calls.

    Attributes
    ----------
    codes : a contiguous row of bytes for each variant. Bits past the last sample mean nothing.
    n_held : how many samples those bytes hold.
    rows : which of them are the matrix's, if not all in order. None comes twice. It is quicker to
        move a vector's values to their samples than to move the calls of every variant.
    """

    codes: np.ndarray
    n_held: int
    rows: np.ndarray | None = None

    dtype = np.dtype(np.int8)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_held if self.rows is None else len(self.rows), len(self.codes)

    @classmethod
    def of(cls, counts: np.ndarray) -> Calls:
        """Pack a samples x variants matrix of 0, 1, 2, and −1 for no call."""
        n_rows, width = counts.shape
        if counts.size and (counts.min() < NO_CALL or counts.max() > 2):
            raise NotHardCalls
        codes = np.empty((width, packed_length(n_rows)), np.uint8)
        step = 8 * _TILE_BYTES // max(n_rows, 1) + 1
        for left in range(0, width, step):
            tile = counts.T[left : left + step]
            cells = np.full((len(tile), 4 * codes.shape[1]), 2, np.int8)
            cells[:, :n_rows] = tile
            # The high bit is the inverse of the count's, and the low bit is set for 0 and −1.
            cells = (~cells & 2) | (cells <= 0).view(np.int8)
            codes[left : left + step] = pack_codes(cells)
        return cls(codes, n_rows)

    @classmethod
    def side_by_side(cls, parts: Sequence[Calls]) -> Calls:
        if len(parts) == 1:
            return parts[0]
        n_held, rows = parts[0].n_held, np.asarray(parts[0].rows)
        if not all(p.n_held == n_held and np.array_equal(np.asarray(p.rows), rows) for p in parts):
            parts = [part.compacted() for part in parts]
        return replace(parts[0], codes=np.concatenate([part.codes for part in parts]))

    def __getitem__(self, key: tuple[Index, Index]) -> Calls:
        rows, columns = key
        codes = np.ascontiguousarray(self.codes[columns])
        if isinstance(rows, slice) and rows.step not in (None, 1):
            rows = positions(rows, self.shape[0])
        if isinstance(rows, slice) and extent(rows, self.shape[0]) == self.shape[0]:
            return replace(self, codes=codes)
        rows = compose(ALL if self.rows is None else self.rows, rows, self.n_held)
        if isinstance(rows, slice):
            skipped = rows.start // 4
            n_held = rows.stop - 4 * skipped
            codes = np.ascontiguousarray(codes[:, skipped : skipped + packed_length(n_held)])
            if rows.start % 4 == 0:
                return Calls(codes, n_held)
            return Calls(codes, n_held, np.arange(rows.start % 4, n_held))
        taken = Calls(codes, self.n_held, rows)
        rows_stay = holds_all_rows(len(rows), self.n_held) and _distinct(rows, self.n_held)
        return taken if rows_stay else taken.compacted()

    def compacted(self) -> Calls:
        """The same matrix in bytes that hold just its rows, in order."""
        if self.rows is None:
            return self
        from distsel.data._packed_loops import gather

        n_rows, width = self.shape
        rows = np.zeros(4 * packed_length(n_rows), np.int64)
        rows[:n_rows] = self.rows
        if _FEW_ROWS * n_rows < self.n_held:
            return Calls(pack_codes(RowReader(rows)(self.codes)), n_rows)
        codes = np.empty((width, packed_length(n_rows)), np.uint8)
        room = np.empty(self.codes.shape[1] + codes.shape[1], np.uint64)
        gather(read_only(self.codes), rows, room, codes)
        return Calls(codes, n_rows)

    def to_bed(self) -> np.ndarray:
        """A copy of the matrix's own bytes, with zeros past the last sample as in a .bed."""
        codes = self.codes.copy() if self.rows is None else self.compacted().codes
        codes[:, -1:] &= 0xFF >> 2 * (-self.shape[0] % 4)
        return codes

    def to_numpy(self) -> np.ndarray:
        """The counts in int8, with −1 for no call."""
        codes, n_rows = self.compacted().codes, self.shape[0]
        counts = np.empty((len(codes), n_rows), self.dtype)
        step = _TILE_BYTES // max(codes.shape[1], 1) + 1
        for left in range(0, len(codes), step):
            counts[left : left + step] = unpack(codes[left : left + step], n_rows)
        return counts.T

    def count_missing(self) -> int:
        codes = self.to_bed().reshape(-1)
        words = np.append(codes, np.zeros(-len(codes) % 8, np.uint8)).view(np.uint64)
        tiles = (words[start : start + _TILE_BYTES] for start in range(0, len(words), _TILE_BYTES))
        return sum(int(np.bitwise_count(t & ~(t >> 1) & 0x5555555555555555).sum()) for t in tiles)

    def flipped(self, columns: np.ndarray) -> Calls:
        """With the other allele counted in these columns."""
        codes = self.codes.copy()
        step = _TILE_BYTES // max(codes.shape[1], 1) + 1
        for left in range(0, len(columns), step):
            tile = codes[columns[left : left + step]]
            # 00 and 11 change places.
            codes[columns[left : left + step]] = tile ^ (~(tile ^ tile >> 1) & 0x55) * np.uint8(3)
        return replace(self, codes=codes)


def _distinct(rows: np.ndarray, length: int) -> bool:
    if (rows[1:] > rows[:-1]).all():
        return True
    seen = np.zeros(length, bool)
    seen[rows] = True
    return np.count_nonzero(seen) == len(rows)
