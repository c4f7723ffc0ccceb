"""Temporary files in Dask's temporary directory, for what does not fit in memory."""

from __future__ import annotations

import io
import os
import pickle
import threading
import weakref
from collections.abc import Callable
from tempfile import TemporaryFile, gettempdir
from typing import Any

import dask.config
import numpy as np

_ALIGNMENT = 64


class _ScratchFile(io.FileIO):
    """A file without a name. If a write fails, the error names its folder instead."""

    def __init__(self) -> None:
        self._folder = dask.config.get("temporary-directory", None) or gettempdir()
        with TemporaryFile(dir=self._folder) as file:
            super().__init__(os.dup(file.fileno()), "r+")

    def write(self, data: Any) -> int:
        rest = whole = np.frombuffer(data, np.uint8).data
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            message = f"{error.strerror} in Dask's temporary-directory"
            raise OSError(error.errno, message, str(self._folder)) from None
        return len(whole)


def scratch_file(owner: object) -> Any:
    """A temporary file, which is deleted when its owner is collected or its process ends."""
    file = _ScratchFile()
    weakref.finalize(owner, file.close)
    return file


class SpillFile:
    """Prepared blocks on disk. The file is created when the first is saved."""

    def __init__(self) -> None:
        self._file: Any = None
        self._lock = threading.Lock()

    def save(self, data: Any) -> Callable[[], Any]:
        """Write `data`, and return a function that maps its arrays back in, read-only."""
        buffers: list[pickle.PickleBuffer] = []
        header = pickle.dumps(data, protocol=5, buffer_callback=buffers.append)
        spans = []
        with self._lock:
            if self._file is None:
                self._file = scratch_file(self)
            for buffer in buffers:
                start = self._file.seek(0, os.SEEK_END)
                spans.append((start, self._file.write(buffer.raw())))
                self._file.write(bytes(_ALIGNMENT - self._file.tell() % _ALIGNMENT))
            self._file.flush()
        return lambda: pickle.loads(header, buffers=[self._map(*span) for span in spans])

    def _map(self, start: int, size: int) -> Any:
        with self._lock:
            return np.memmap(self._file, np.uint8, "r", start, (size,)) if size else b""
