"""Genotypes, read in place as counts of alleles, with −1 for no call."""

from __future__ import annotations

from abc import abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np

from distsel.data._blocks import spans
from distsel.data._calls import NO_CALL, Calls, packed_length
from distsel.data._sources import ALL, ColumnSource, Index, extent, holds_all_rows, positions
from distsel.data._stamps import PinnedFile
from distsel.data._stored import pinned, read_pinned

BED_MAGIC = b"\x6c\x1b\x01"
_READ_BYTES = 4 * 2**20


class PackedSource(ColumnSource):
    """A source of hard calls."""

    dtype, missing, packed = Calls.dtype, NO_CALL, True

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        return self.read_calls(rows, columns).to_numpy()


class StoredCalls(PackedSource):
    """Calls that are read a whole column at a time."""

    def read_calls(self, rows: Index = ALL, columns: Index = ALL) -> Calls:
        n_rows, wanted = self.shape[0], positions(columns, self.shape[1])
        if holds_all_rows(extent(rows, n_rows), n_rows):
            return Calls(self._read_codes(wanted), n_rows)[rows, ALL]
        # Whole columns would take many times the memory of these few rows.
        step = _READ_BYTES // packed_length(n_rows) + 1
        groups = [wanted[span] for span in spans(len(wanted), step)] or [wanted]
        return Calls.side_by_side([Calls(self._read_codes(g), n_rows)[rows, ALL] for g in groups])

    @abstractmethod
    def _read_codes(self, columns: np.ndarray) -> np.ndarray:
        """`Calls.codes` for all rows of these columns."""


class HeldCalls(PackedSource):
    """Calls in memory."""

    portable = False

    def __init__(self, calls: Calls) -> None:
        self._calls, self.shape = calls, calls.shape

    def read_calls(self, rows: Index = ALL, columns: Index = ALL) -> Calls:
        return self._calls[rows, columns]


class BedSource(StoredCalls):
    """Counts of each variant's first allele."""

    reads_single_columns = True

    def __init__(self, file: PinnedFile, shape: tuple[int, int]) -> None:
        self._file, self.shape = file, shape

    def _read_codes(self, columns: np.ndarray) -> np.ndarray:
        length = packed_length(self.shape[0])
        codes = np.empty((len(columns), length), np.uint8)
        runs = np.flatnonzero(np.diff(columns, prepend=-2) != 1).tolist()
        with self._file.unchanged() as path, open(path, "rb") as file:
            for start, stop in pairwise([*runs, len(columns)]):
                file.seek(len(BED_MAGIC) + int(columns[start]) * length)
                file.readinto(codes[start:stop].data)
        return codes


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
