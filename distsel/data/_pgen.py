"""PLINK 2's pgen, read in place through pgenlib."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distsel.data._blocks import spans
from distsel.data._calls import Calls, packed_length
from distsel.data._genotypes import StoredCalls
from distsel.data._sources import ALL, ColumnSource, Index, extent, positions
from distsel.data._stamps import PinnedFile, StoreError

_TILE_CELLS = 2**19
# These come from the pgen specification.
_HARD_CALL_MODES = (0x01, 0x02)
_INDEXED_MODES = (0x10, 0x11)
_VARIANTS_IN_A_BLOCK = 2**16
_DOSAGE_BITS = 0x60


@dataclass(frozen=True)
class _Pgen:
    file: PinnedFile
    shape: tuple[int, int]
    allele_offsets: np.ndarray | None

    def tiles(self, columns: np.ndarray, dtype: type) -> Iterator[tuple[slice, np.ndarray]]:
        """A few variants at a time, in rows: copies of other alleles than REF, or 11 if missing."""
        from pgenlib import PgenReader

        step = _TILE_CELLS // self.shape[0] + 1
        room: np.ndarray = np.empty((min(step, len(columns)), self.shape[0]), dtype)
        offsets = None if self.allele_offsets is None else self.allele_offsets.copy()
        with self.file.unchanged() as path:
            try:
                with PgenReader(os.fsencode(path), *self.shape, None, offsets) as reader:
                    read = reader.read_list if dtype == np.int8 else reader.read_dosages_list
                    for span in spans(len(columns), step):
                        tile = room[: span.stop - span.start]
                        read(columns[span].astype(np.uint32), tile, allele_idx=0)
                        yield span, np.subtract(2, tile, out=tile)
            except RuntimeError as error:
                raise StoreError(
                    f"{path} is damaged, or does not have {self.shape[0]:,} samples and"
                    f" {self.shape[1]:,} variants. {pgenlib_message(error)}"
                ) from error


class _HardCalls(StoredCalls):
    reads_single_columns = True

    def __init__(self, pgen: _Pgen) -> None:
        super().__init__(pgen.shape)
        self._pgen = pgen

    def _read_codes(self, top: int, bottom: int, columns: np.ndarray) -> np.ndarray:
        codes = np.empty((len(columns), packed_length(bottom - top)), np.uint8)
        for span, tile in self._pgen.tiles(columns, np.int8):
            # This turns a missing call into −1, without a branch.
            tile |= -(tile > 2).view(np.int8)
            codes[span] = Calls.of(tile.T[top:bottom]).codes
        return codes


class _Dosages(ColumnSource):
    """float32 holds a pgen's dosages exactly."""

    dtype, reads_single_columns = np.dtype(np.float32), True

    def __init__(self, pgen: _Pgen) -> None:
        self._pgen, self.shape = pgen, pgen.shape

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        wanted = positions(columns, self.shape[1])
        values = np.empty((len(wanted), extent(rows, self.shape[0])), self.dtype)
        for span, tile in self._pgen.tiles(wanted, np.float32):
            np.copyto(tile, np.nan, where=tile > 2)
            values[span] = tile[:, rows]
        return values.T

    @property
    def reads_whole_columns(self) -> bool:
        return True

    def natural_axis(self) -> int:
        return 1


def pgenlib_message(error: RuntimeError) -> str:
    """pgenlib words its errors in bytes."""
    return " ".join(os.fsdecode(part).strip() for part in error.args)


def pgen_source(file: PinnedFile, n_rows: int, allele_offsets: np.ndarray) -> ColumnSource:
    """Counts of the alleles other than REF: packed, unless any variant has dosages.

    Parameters
    ----------
    allele_offsets : for each variant and one more, how many alleles come before it.
    """
    width = len(allele_offsets) - 1
    biallelic = allele_offsets[-1] == 2 * width
    pgen = _Pgen(file, (n_rows, width), None if biallelic else allele_offsets)
    has_dosages = _may_have_dosages(file.path)
    source = _Dosages(pgen) if has_dosages else _HardCalls(pgen)
    # pgenlib checks the header against the shape, and a file that is cut short lacks this variant.
    source.read(ALL, slice(-1, None))
    return source


def _may_have_dosages(path: Path) -> bool:
    """pgenlib does not tell, but the header gives the type of each variant's record."""
    with open(path, "rb") as file:
        mode, n_variants, layout = struct.unpack("<2xBI4xB", file.read(12).ljust(12))
        if mode not in _INDEXED_MODES:
            return mode not in _HARD_CALL_MODES
        if not layout & 0b1100:
            # The types have four bits, which leaves none for dosages.
            return False
        if layout & 0b1000:
            return True
        length_bytes = (layout & 3) + 1
        count_bytes = layout >> 4 & 3
        has_flags = layout >> 6 == 3
        file.seek(8 * -(-n_variants // _VARIANTS_IN_A_BLOCK), os.SEEK_CUR)
        for block in spans(n_variants, _VARIANTS_IN_A_BLOCK):
            size = block.stop - block.start
            if (np.frombuffer(file.read(size), np.uint8) & _DOSAGE_BITS).any():
                return True
            file.seek(size * (length_bytes + count_bytes) + has_flags * -(-size // 8), os.SEEK_CUR)
    return False
