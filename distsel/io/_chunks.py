"""How our stores are cut into chunks, and how a tall table becomes chunks while it is parsed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from distsel.data import ALL, ColumnSource, Index, ZarrSource
from distsel.io._parallel import in_order
from distsel.io._spool import Band, Spool

# Large enough to hide zarr's cost per chunk, small enough that one column is cheap to read.
_CHUNK_BYTES = 8 * 2**20
_NARROWEST_CHUNK = 64
# The number of rows is not known in advance, and the last chunk is padded to this height.
_STREAMED_HEIGHT = 8192
# Less than this is written twice in no time. A wider table would need too many open files.
_STREAMED_BYTES, _WIDEST_STREAMED = 32 * 2**20, 8192


def chunk_shape(shape: tuple[int, int], dtype: np.dtype) -> tuple[int, int]:
    cells = _CHUNK_BYTES // dtype.itemsize
    height = even_step(shape[0], cells // min(_NARROWEST_CHUNK, shape[1]))
    return height, even_step(shape[1], cells // height)


def even_step(length: int, most: int) -> int:
    """The step of at most `most` that wastes least of the last chunk."""
    return -(-length // -(-length // most))


def create_array(group: Any, name: str, shape: tuple[int, ...], chunks: Any, dtype: Any) -> Any:
    from zarr.codecs import Crc32cCodec, ZstdCodec

    text = dtype is str
    return group.create_array(
        name,
        shape=shape,
        chunks=chunks,
        dtype=dtype if text else dtype.newbyteorder("="),
        compressors=[ZstdCodec(), Crc32cCodec()] if text else [Crc32cCodec()],
        config={"write_empty_chunks": True},
    )


def keep_for_store(bands: Iterator[Band], store: Path) -> Spool | StreamedChunks:
    """Chunks, if the first rows show that they will be large and need float64."""
    first, size = [], 0
    while size <= _STREAMED_BYTES and (band := next(bands, None)):
        first.append(band)
        size += band.arrays[0].nbytes
    fits = size > _STREAMED_BYTES and not first[0].sparse and first[0].shape[1] <= _WIDEST_STREAMED
    if fits and any(band.range.dtype == np.float64 for band in first):
        return StreamedChunks(chain(first, bands), first[0].shape[1], store)
    return Spool(chain(first, bands))


class StreamedChunks(ColumnSource):
    """A float64 array in a temporary folder beside `store`, which can take it over as it is."""

    dtype, portable = np.dtype(np.float64), False

    def __init__(self, bands: Iterable[Band], n_columns: int, store: Path) -> None:
        import zarr

        store.parent.mkdir(parents=True, exist_ok=True)
        self._scratch = TemporaryDirectory(prefix=f"{store.name}.partial-", dir=store.parent)
        self.folder = Path(self._scratch.name, "X")
        self.shape, self.n_missing = (0, n_columns), 0
        width = even_step(n_columns, _NARROWEST_CHUNK)
        self._chunks = (_STREAMED_HEIGHT * (_NARROWEST_CHUNK // width), width)
        self._files: list[Any] = []
        try:
            group = zarr.create_group(self._scratch.name)
            array = create_array(group, "X", self.shape, self._chunks, self.dtype)
            with ExitStack() as self._open:
                self.n_missing = sum(in_order(self._append, bands, most_threads=1))
                if self._files:
                    self._close_chunks()
        except BaseException:
            self._scratch.cleanup()
            raise
        array.resize(self.shape)
        self._source = ZarrSource(array)

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        return self._source.read(rows, columns)

    def edges(self, axis: int) -> np.ndarray:
        return self._source.edges(axis)

    def suits(self, dtype: np.dtype) -> bool:
        """Whether a store of this dtype would cut its rows into chunks too."""
        return dtype == self.dtype and chunk_shape(self.shape, dtype)[0] < self.shape[0]

    def _append(self, band: Band) -> int:
        (height, width), values = self._chunks, band.arrays[0]
        while len(values):
            tile, top = divmod(self.shape[0], height)
            if top == 0:
                (folder := self.folder / "c" / str(tile)).mkdir(parents=True)
                paths = (folder / str(j) for j in range(-(-self.shape[1] // width)))
                self._files = [self._open.enter_context(path.open("wb")) for path in paths]
                self._checksums = [0] * len(self._files)
            part, values = values[: height - top], values[height - top :]
            self._write(part)
            self.shape = (self.shape[0] + len(part), self.shape[1])
            if top + len(part) == height:
                self._close_chunks()
        return band.n_missing

    def _write(self, rows: np.ndarray) -> None:
        from google_crc32c import extend

        width = self._chunks[1]
        for j, file in enumerate(self._files):
            part, cells = rows[:, j * width : (j + 1) * width], np.zeros((len(rows), width), "<f8")
            cells[:, : part.shape[1]] = part
            self._checksums[j] = extend(self._checksums[j], cells.ravel().view(np.uint8))
            file.write(cells.data)

    def _close_chunks(self) -> None:
        self._write(np.empty((-self.shape[0] % self._chunks[0], 0)))
        for file, checksum in zip(self._files, self._checksums, strict=True):
            file.write(checksum.to_bytes(4, "little"))
        self._open.close()
        self._files = []
