"""Map uncompressed local zarr chunks into memory.

zarr copies each chunk three times on its way, and even one copy takes longer than scanning it.
Anything unusual is left to zarr, errors included.
"""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from distsel.data._sources import Index, positions

_LARGEST_PANEL_BYTES = 64 * 2**20


@dataclass(frozen=True)
class PlainChunks:
    """A two-dimensional array whose chunk files hold its bytes and, perhaps, their CRC-32C."""

    folder: Path
    metadata: Any
    dtype: np.dtype
    checked: bool

    @classmethod
    def of(cls, array: Any, store: Any) -> PlainChunks | None:
        """The chunks of `array`, which is held in `store`, if they are of that kind."""
        from zarr.storage import LocalStore

        if type(store) is not LocalStore or array.metadata.zarr_format != 3:
            return None
        serializer, *others = (codec.to_dict() for codec in array.metadata.codecs)
        endian = serializer.get("configuration", {}).get("endian", "little")
        if serializer["name"] != "bytes" or others not in ([], [{"name": "crc32c"}]):
            return None
        dtype = np.dtype(array.dtype).newbyteorder(endian)
        return cls(store.root / array.path, array.metadata, dtype, bool(others))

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
        chunks = [self._chunk(tile, column) for tile in tiles]
        sound = [chunk for chunk in chunks if chunk is not None]
        if len(sound) < len(chunks):
            return None
        return sound[0] if len(sound) == 1 else np.concatenate(sound)

    def _chunk(self, row: int, column: int) -> np.ndarray | None:
        import pyarrow as pa
        from google_crc32c import value as crc32c

        try:
            # Python's own map would hold a file descriptor for each chunk that a fit keeps.
            with pa.memory_map(
                str(self.folder / self.metadata.encode_chunk_key((row, column)))
            ) as file:
                if hasattr(os, "posix_fadvise"):
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
                stored = np.frombuffer(file.read_buffer(), np.uint8)
        except OSError:
            return None
        size = math.prod(self.metadata.chunks) * self.dtype.itemsize
        cells = stored[:size]
        expected = crc32c(cells).to_bytes(4, "little") if self.checked else b""
        if len(cells) != size or stored[size : size + 5].tobytes() != expected:
            return None
        return cells.view(self.dtype).reshape(self.metadata.chunks)
