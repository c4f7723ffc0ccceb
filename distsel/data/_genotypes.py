"""Genotypes, read in place as counts of alleles, with −1 for no call."""

from __future__ import annotations

from abc import abstractmethod
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from distsel.data._blocks import spans
from distsel.data._calls import NO_CALL, Calls, NotHardCalls, packed_length
from distsel.data._sources import (
    ALL,
    ColumnSource,
    Index,
    compact,
    extent,
    holds_all_rows,
    positions,
)
from distsel.data._stamps import PinnedFile, StoreError
from distsel.data._stored import ZarrSource, pinned, read_pinned

BED_MAGIC = b"\x6c\x1b\x01"
# So much is read at a time where it is not what will be kept.
_PIECE_BYTES = 8 * 2**20
# A scan needs some hundred bytes for each column of a block, however short the column is.
_BLOCK_BYTES, _BLOCK_COLUMNS = 31 * 2**20, 2**16
# Reading on over so much is quicker than a seek.
_SEEK_BYTES = 2**14
# So many rows and columns at each end show whether a store of bytes holds hard calls.
_PROBED_CELLS = 256


class PackedSource(ColumnSource):
    """A source of hard calls."""

    dtype, missing, packed = Calls.dtype, NO_CALL, True

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        return self.read_calls(rows, columns).to_numpy()


class HeldCalls(PackedSource):
    """Calls in memory."""

    portable = False

    def __init__(self, calls: Calls) -> None:
        self._calls, self.shape = calls, calls.shape

    def read_calls(self, rows: Index = ALL, columns: Index = ALL) -> Calls:
        return self._calls[rows, columns]


class StoredCalls(PackedSource):
    """Calls that are read a stretch of each column at a time."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.block_bytes = min(_BLOCK_BYTES, _BLOCK_COLUMNS * packed_length(shape[0]))

    def read_calls(self, rows: Index = ALL, columns: Index = ALL) -> Calls:
        wanted, n_taken = positions(columns, self.shape[1]), extent(rows, self.shape[0])
        if n_taken == 0 or len(wanted) == 0:
            return Calls(np.empty((len(wanted), packed_length(n_taken)), np.uint8), n_taken)
        # Read only the stretch that has the rows, from the start of a byte.
        top, bottom = 0, self.shape[0]
        if isinstance(rows, slice):
            start, bottom, _ = rows.indices(bottom)
            top = start - start % 4
            rows = slice(start % 4, None)
        elif not holds_all_rows(n_taken, bottom):
            top, bottom = int(rows.min()) // 4 * 4, int(rows.max()) + 1
            rows = rows - top
        step = len(wanted)
        if not holds_all_rows(n_taken, bottom - top):
            # The whole stretch would take many times the memory of these few rows.
            step = _PIECE_BYTES // packed_length(bottom - top) + 1
        pieces = (
            Calls(self._read_codes(top, bottom, wanted[group]), bottom - top)[rows, ALL]
            for group in spans(len(wanted), step)
        )
        return Calls.side_by_side(list(pieces))

    @abstractmethod
    def _read_codes(self, top: int, bottom: int, columns: np.ndarray) -> np.ndarray:
        """`Calls.codes` for these columns, from a row that is a multiple of four."""


class BedSource(StoredCalls):
    """Counts of each variant's first allele."""

    reads_single_columns = True

    def __init__(self, file: PinnedFile, shape: tuple[int, int]) -> None:
        super().__init__(shape)
        self._file = file

    def _read_codes(self, top: int, bottom: int, columns: np.ndarray) -> np.ndarray:
        codes = np.empty((len(columns), packed_length(bottom - top)), np.uint8)
        length = packed_length(self.shape[0])
        if 0 < length - codes.shape[1] < _SEEK_BYTES:
            for group in spans(len(columns), _PIECE_BYTES // length):
                whole = self._read_codes(0, self.shape[0], columns[group])
                codes[group] = whole[:, top // 4 : packed_length(bottom)]
            return codes
        starts = len(BED_MAGIC) + top // 4 + columns.astype(np.int64) * length
        runs = np.flatnonzero(np.diff(starts) != codes.shape[1]) + 1
        with self._file.unchanged() as path, open(path, "rb") as file:
            for first, stop in pairwise([0, *runs.tolist(), len(columns)]):
                file.seek(int(starts[first]))
                file.readinto(codes[first:stop].data)
        return codes


class ZarrCalls(StoredCalls):
    """A zarr array that has each variant's bytes in a row."""

    def __init__(self, array: Any, n_rows: int) -> None:
        super().__init__((n_rows, array.shape[0]))
        self._codes = ZarrSource(array)
        self.portable = self._codes.portable

    def _read_codes(self, top: int, bottom: int, columns: np.ndarray) -> np.ndarray:
        return self._codes.read(compact(columns), slice(top // 4, packed_length(bottom)))

    def edges(self, axis: int) -> np.ndarray:
        return self._codes.edges(1 - axis) * (1 if axis else 4)


class PackedAsRead(StoredCalls):
    """A chunked source of int8 calls. `read_calls` raises `NotHardCalls` at any other value."""

    def __init__(self, counts: ColumnSource) -> None:
        super().__init__(counts.shape)
        self._counts, self.portable = counts, counts.portable

    @classmethod
    def if_possible(cls, source: ColumnSource) -> ColumnSource:
        """A source that may hold anything, packed if its first and last cells are hard calls."""
        if source.dtype == cls.dtype and source.missing == NO_CALL and not source.sparse:
            first, last = slice(_PROBED_CELLS), slice(-_PROBED_CELLS, None)
            with suppress(NotHardCalls, StoreError):
                for columns in first, last:
                    Calls.of(source.subset(first, columns).read())
                return cls(source)
        return source

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        return self._counts.read(rows, columns)

    def _read_codes(self, top: int, bottom: int, columns: np.ndarray) -> np.ndarray:
        codes = np.empty((len(columns), packed_length(bottom - top)), np.uint8)
        row_edges, column_edges = self.edges(0), self.edges(1)
        chunks = column_edges.searchsorted(columns, "right")
        for chunk in np.unique(chunks):
            places = compact(np.flatnonzero(chunks == chunk))
            wanted = columns[places]
            # Bands begin with a chunk, so that none is read twice, and with a byte.
            tops = row_edges[(row_edges > top) & (row_edges < bottom)] // 4 * 4
            tops = tops[np.diff((tops - top) * len(wanted) // _PIECE_BYTES, prepend=0) > 0]
            for start, stop in pairwise([top, *tops.tolist(), bottom]):
                band = Calls.of(self._counts.read(slice(start, stop), compact(wanted)))
                codes[places, (start - top) // 4 : packed_length(stop - top)] = band.codes
        return codes

    def edges(self, axis: int) -> np.ndarray:
        edges = self._counts.edges(axis)
        assert edges is not None
        return edges


class CallsSource(ColumnSource):
    """Counts of non-reference alleles, from calls of shape variants x samples x ploidy."""

    dtype, missing = np.dtype(np.int8), NO_CALL

    def __init__(self, calls: Any) -> None:
        self.calls, self.shape = pinned(calls), (calls.shape[1], calls.shape[0])
        self.portable = self.calls.store.portable

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        calls = read_pinned(self.calls, columns, rows, ALL)
        counts, absent = np.zeros(calls.shape[:2], np.int8), calls[..., 0] < 0
        for alleles in np.moveaxis(calls, 2, 0):
            counts += alleles > 0
            absent |= alleles == NO_CALL
        counts[absent] = NO_CALL
        return counts.T

    def edges(self, axis: int) -> np.ndarray:
        return np.arange(0, self.shape[axis], self.calls.chunks[1 - axis])
