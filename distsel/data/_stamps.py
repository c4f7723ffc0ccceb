"""Notice that a file is no longer the one that was opened."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class StoreError(OSError):
    """Stored data cannot be found, is damaged, or has changed since it was opened."""


def out_of_sight(place: object) -> StoreError:
    return StoreError(f"{place} cannot be found, though it was there when it was opened.")


def changed(place: object) -> StoreError:
    return StoreError(f"{place} has changed since it was opened.")


def file_stamp(path: str | os.PathLike[str]) -> str | None:
    """A file's size and time of last change, which all machines see alike. None if it is absent."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


class PinnedFile:
    """A local file as it is now."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._stamp = file_stamp(self.path)

    @contextmanager
    def unchanged(self) -> Iterator[Path]:
        """Yield the path to read from, and then refuse what was read if the file has changed.

        A write sets the file's time before its bytes, so a check after the read misses none.
        """
        try:
            yield self.path
        finally:
            if (stamp := file_stamp(self.path)) != self._stamp:
                raise (out_of_sight if stamp is None else changed)(self.path)
