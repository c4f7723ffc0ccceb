"""Read uncompressed local zarr chunks straight into their place.

zarr copies each chunk three times on its way, and even one copy takes longer than scanning it.
A map would need none, but it shows later writes, and kills the process if its file is cut short.
Anything unusual is left to zarr, errors included.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from distsel.data._sources import Index, positions

_LARGEST_PANEL_BYTES = 64 * 2**20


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
        (n_rows, n_columns), (height, width) = self.metadata.shape, self.metadata.chunks
        taken, wanted = positions(rows, n_rows), positions(columns, n_columns)
        if len(taken) == 0 or len(wanted) == 0 or (np.diff(wanted) < 0).any():
            return None
        tiles = range(taken.min() // height, taken.max() // height + 1)
        panel_bytes = len(tiles) * height * width * self.dtype.itemsize
        if panel_bytes > _LARGEST_PANEL_BYTES and 2 * len(wanted) < width:
            return None
        top = tiles[0] * height
        inner_rows = (
            slice(taken[0] - top, taken[-1] + 1 - top) if isinstance(rows, slice) else rows - top
        )

        pieces = []
        for part in np.split(wanted, np.flatnonzero(np.diff(wanted // width)) + 1):
            if (panel := self._panel(tiles, part[0] // width)) is None:
                return None
            inner = part % width
            if isinstance(columns, slice):
                piece = panel[inner_rows, inner[0] : inner[-1] + 1]
            else:
                piece = panel[:, inner][inner_rows]
            # A small view would keep the whole panel alive.
            pieces.append(piece if 1.1 * piece.size > panel.size else np.array(piece))
        return pieces[0] if len(pieces) == 1 else np.hstack(pieces)

    def _panel(self, tiles: range, column: int) -> np.ndarray | None:
        height, width = self.metadata.chunks
        chunks = np.empty((len(tiles), height, width), self.dtype)
        for tile, chunk in zip(tiles, chunks, strict=True):
            key = f"{self.path}/{self.metadata.encode_chunk_key((tile, column))}".lstrip("/")
            if not self._fill(chunk.reshape(-1).view(np.uint8), key):
                return None
        return chunks.reshape(-1, width)

    def _fill(self, cells: np.ndarray, key: str) -> bool:
        """Read a chunk's bytes, and say whether they are sound."""
        from google_crc32c import value as crc32c

        try:
            with open(self.store.root / key, "rb") as file:
                whole, rest = file.readinto(cells.data) == len(cells), file.read(5)
        except OSError:
            return False
        expected = crc32c(cells).to_bytes(4, "little") if self.checked else b""
        return whole and rest == expected and self.store.is_unchanged(key)
