"""Outputs that appear whole or not at all."""

from __future__ import annotations

import errno
import glob
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from distsel.io._location import Location

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def exists_error(location: Location) -> FileExistsError:
    return FileExistsError(f"{location} exists. Pass overwrite=True or --overwrite to replace it.")


@contextmanager
def atomic_output(
    destination: str | PathLike[str],
    *,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> Iterator[str]:
    """Yield a path or URL to write a file or folder at, and move it into place on success."""
    location = Location(destination, storage_options)
    fs, path, local = location.fs, location.path.rstrip("/"), location.local
    if not local and glob.has_magic(path):
        # fsspec would take the name for a pattern, and delete whatever else it matches.
        raise ValueError(f"{location} has one of * ? [ in its name. Choose a name without them.")
    fs.invalidate_cache()
    if fs.exists(path) and not overwrite:
        raise exists_error(location)
    if local:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    draft = _temporary_name(path, "partial")
    try:
        yield draft if local else fs.unstrip_protocol(draft)
        fs.invalidate_cache()
        _replace(location, draft, path)
    except OSError as error:
        # A failed write names no file, or else the draft, which the user has never heard of.
        if error.errno in _NO_ROOM and str(error.filename or draft).startswith(draft):
            raise OSError(error.errno, error.strerror, str(location)) from None
        raise
    finally:
        fs.invalidate_cache()
        if fs.exists(draft):
            fs.rm(draft, recursive=True)


def _temporary_name(path: str, state: str) -> str:
    return f"{path}.{state}-{uuid.uuid4().hex[:8]}"


def _replace(location: Location, draft: str, path: str) -> None:
    """Move the draft into place. If that fails, whatever was there stays."""
    fs = location.fs
    if not (fs.exists(path) and (fs.isdir(path) or fs.isdir(draft))):
        _move(location, draft, path)
        return
    # A file can replace another in one step, but a folder must be moved aside first.
    old = _temporary_name(path, "old")
    _move(location, path, old)
    try:
        _move(location, draft, path)
    except BaseException:
        if fs.exists(path):
            fs.rm(path, recursive=True)
        _move(location, old, path)
        raise
    fs.rm(old, recursive=True)


def _move(location: Location, source: str, target: str) -> None:
    fs = location.fs
    if location.local:
        os.replace(source, target)
        return
    # An object store has no folders to move, so each file is copied. The root of a zarr store goes
    # last, so that the store does not open until it is whole.
    files = sorted(fs.find(source), key=lambda file: file == f"{source}/zarr.json")
    for part in filter(None, (files[:-1], files[-1:])):
        fs.copy(part, [target + file.removeprefix(source) for file in part])
    fs.rm(source, recursive=True)
    fs.invalidate_cache()
