"""Read uncompressed local zarr chunks straight into their place.

zarr copies each chunk three times on its way, and even one copy takes longer than scanning it.
A map would need none, but it shows later writes, and kills the process if its file is cut short.
Anything unusual is left to zarr, errors included.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from distsel.data._sources import Index, compact, positions

# So much is checked and copied while it is still in the processor's cache.
_BAND_BYTES = 2**20


@dataclass(frozen=True)
class PlainChunks:
    """A two-dimensional array whose chunk files hold its bytes and, perhaps, their CRC-32C."""

    store: Any
    path: str
    metadata: Any
    dtype: np.dtype
    checked: bool

    @classmethod
    def of(cls, array: Any) -> PlainChunks | None:
        """The chunks of a pinned array, if they are of that kind."""
        from distsel.data._pinned import PinnedFolder

        if not isinstance(array.store, PinnedFolder) or array.metadata.zarr_format != 3:
            return None
        serializer, *others = (codec.to_dict() for codec in array.metadata.codecs)
        endian = serializer.get("configuration", {}).get("endian", "little")
        if serializer["name"] != "bytes" or others not in ([], [{"name": "crc32c"}]):
            return None
        dtype = np.dtype(array.dtype).newbyteorder(endian)
        return cls(array.store, array.path, array.metadata, dtype, bool(others))

    def read(self, rows: Index, columns: Index) -> np.ndarray | None:
        """The values, or None where zarr should read them."""
        n_rows, n_columns = self.metadata.shape
        height, width = self.metadata.chunks
        taken, wanted = positions(rows, n_rows), positions(columns, n_columns)
        if (np.diff(wanted) < 0).any():
            return None
        values = np.empty((len(taken), len(wanted)), self.dtype)
        order = np.argsort(taken, kind="stable")
        for chunk_row, down in _runs(taken[order], height):
            places = order[down]
            for chunk_column, across in _runs(wanted, width):
                chunk = chunk_row, chunk_column
                its_rows, its_columns = taken[places] % height, compact(wanted[across] % width)
                if not self._copy(chunk, its_rows, its_columns, values[:, across], places):
                    return None
        return values

    def _copy(
        self,
        chunk: tuple[int, int],
        rows: np.ndarray,
        columns: Index,
        out: np.ndarray,
        places: np.ndarray,
    ) -> bool:
        """Copy a chunk's ascending `rows` to these `places` of `out`, and say if it is sound."""
        from google_crc32c import extend

        height, width = self.metadata.chunks
        checksum = 0
        key = f"{self.path}/{self.metadata.encode_chunk_key(chunk)}".lstrip("/")
        step = max(_BAND_BYTES // (width * self.dtype.itemsize), 1)
        buffer = np.empty((min(step, height), width), self.dtype)
        all_columns = (
            isinstance(columns, slice) and out.shape[1] == width and out.flags.c_contiguous
        )
        try:
            with open(self.store.root / key, "rb") as file:
                for top in range(0, height, step):
                    band = buffer[: height - top]
                    span = slice(*rows.searchsorted([top, top + step]))
                    inner, outer = compact(rows[span] - top), compact(places[span])
                    all_rows = isinstance(inner, slice) and len(rows[span]) == len(band)
                    in_place = all_columns and all_rows and isinstance(outer, slice)
                    cells = (out[outer] if in_place else band).reshape(-1).view(np.uint8)
                    if file.readinto(cells.data) < len(cells):
                        return False
                    checksum = extend(checksum, cells) if self.checked else 0
                    if not in_place:
                        out[outer] = band[inner][:, columns]
                rest = file.read(5)
        except OSError:
            return False
        expected = checksum.to_bytes(4, "little") if self.checked else b""
        return rest == expected and self.store.is_unchanged(key)


def _runs(ascending: np.ndarray, length: int) -> Iterator[tuple[int, slice]]:
    """Each chunk of this length that the positions touch, and which of them lie in it."""
    chunks = ascending // length
    bounds = [*np.flatnonzero(np.diff(chunks, prepend=-1)).tolist(), len(chunks)]
    return ((int(chunks[start]), slice(start, stop)) for start, stop in pairwise(bounds))
