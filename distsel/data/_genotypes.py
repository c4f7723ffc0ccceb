"""Genotypes, read in place as counts of alleles, with −1 for no call."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel.data._sources import ALL, ColumnSource, Index, positions
from distsel.data._stamps import PinnedFile
from distsel.data._stored import pinned, read_pinned

_NO_CALL = -1


class BedSource(ColumnSource):
    """Counts of each variant's first allele."""

    dtype, missing = np.dtype(np.int8), _NO_CALL

    def __init__(self, file: PinnedFile, shape: tuple[int, int]) -> None:
        self._file, self.shape = file, shape

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        from bed_reader import open_bed

        index = (positions(rows, self.shape[0]), positions(columns, self.shape[1]))
        with self._file.unchanged() as path, open_bed(path, *self.shape, num_threads=1) as bed:
            values = bed.read(index, dtype="int8")
        return np.maximum(values, _NO_CALL, out=values)


class CallsSource(ColumnSource):
    """Counts of non-reference alleles, from calls of shape variants x samples x ploidy."""

    dtype, missing = np.dtype(np.int8), _NO_CALL

    def __init__(self, calls: Any) -> None:
        self.calls, self.shape = pinned(calls), (calls.shape[1], calls.shape[0])
        self.portable = self.calls.store.portable

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        calls = read_pinned(self.calls, columns, rows, ALL)
        counts, absent = np.zeros(calls.shape[:2], np.int8), calls[..., 0] < 0
        for alleles in np.moveaxis(calls, 2, 0):
            counts += alleles > 0
            absent |= alleles == _NO_CALL
        counts[absent] = _NO_CALL
        return counts.T

    def edges(self, axis: int) -> np.ndarray:
        return np.arange(0, self.shape[axis], self.calls.chunks[1 - axis])
