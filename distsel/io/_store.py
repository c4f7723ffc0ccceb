"""Open our own zarr store. docs/formats.md describes it."""

from __future__ import annotations

from typing import Any

import numpy as np
import zarr
from fsspec.core import split_protocol, strip_protocol
from zarr.storage import FsspecStore, LocalStore

from distsel.data import ColumnSource, StoredCscSource, StoreError, ZarrSource, as_vector, pinned

FORMAT_VERSION = 1
MARKER = "distsel"


def zarr_store(location: str, storage_options: dict[str, Any] | None, *, read_only: bool) -> Any:
    """The zarr store at a path or URL. A path is made absolute, for the workers' sake."""
    if split_protocol(location)[0] in (None, "file", "local"):
        return LocalStore(strip_protocol(location), read_only=read_only)
    return FsspecStore.from_url(location, storage_options, read_only=read_only)


def read_vector(array: Any) -> np.ndarray:
    return as_vector(array)


def open_our_store(group: Any) -> tuple[Any, ColumnSource]:
    """The group, in a form that misses no lost or changed chunk, and its matrix."""
    group = pinned(group, complete=True)
    about = group.attrs[MARKER]
    if about["format"] > FORMAT_VERSION:
        raise ValueError(
            f"This store has format {about['format']}, and this distsel reads up to format"
            f" {FORMAT_VERSION}. Upgrade distsel."
        )
    if lost := [name for name in about["members"] if name not in group]:
        raise StoreError(f"The store is damaged: its array {lost[0]!r} is missing.")
    stored = group["X"]
    source: Any
    if isinstance(stored, zarr.Array):
        source = ZarrSource(stored)
    else:
        source = StoredCscSource(stored, n_rows=stored.attrs["shape"][0])
    source.missing, source.n_missing = about["missing"], about.get("missing_cells")
    return group, source
