"""Open our own zarr store, and notice any damage. docs/formats.md describes it."""

from __future__ import annotations

from typing import Any

import numpy as np
import zarr
from fsspec.core import split_protocol, strip_protocol
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from distsel.data import (
    ALL,
    ColumnSource,
    Index,
    StoredCscSource,
    ZarrSource,
    as_vector,
)

FORMAT_VERSION = 1
MARKER = "distsel"
_METADATA_FILES = ("zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")


class DamagedStoreError(OSError):
    """A store of ours lacks a chunk, or one fails its checksum."""


class _CompleteStore(WrapperStore):
    """We write every chunk, so an absent one has been lost. zarr would read it as zeros."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        return _present(key, await super().get(key, prototype, byte_range))

    def get_sync(self, key: str, **options: Any) -> Any:
        """The fused pipeline of later zarr versions reads by this."""
        return _present(key, self._store.get_sync(key, **options))


def _present(key: str, value: Any) -> Any:
    if value is None and not key.endswith(_METADATA_FILES):
        raise DamagedStoreError(f"The store is damaged: its chunk {key} is missing.")
    return value


class _Checked(ColumnSource):
    """Says what a failed checksum means."""

    def __init__(self, parent: ColumnSource, missing: float | None, n_missing: int | None) -> None:
        self.parent, self.missing, self.n_missing = parent, missing, n_missing
        self.shape, self.dtype = parent.shape, parent.dtype
        self.sparse, self.portable = parent.sparse, parent.portable
        self.block_bytes = parent.block_bytes

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        try:
            return self.parent.read(rows, columns)
        except ValueError as error:
            raise DamagedStoreError(f"The store is damaged: {error}") from error

    def edges(self, axis: int) -> np.ndarray | None:
        return self.parent.edges(axis)

    @property
    def cell_bytes(self) -> float:
        return self.parent.cell_bytes


def zarr_store(location: str, storage_options: dict[str, Any] | None, *, read_only: bool) -> Any:
    """The zarr store at a path or URL. A path is made absolute, for the workers' sake."""
    if split_protocol(location)[0] in (None, "file", "local"):
        return LocalStore(strip_protocol(location), read_only=read_only)
    return FsspecStore.from_url(location, storage_options, read_only=read_only)


def read_vector(array: Any) -> np.ndarray:
    try:
        return as_vector(array)
    except ValueError as error:
        raise DamagedStoreError(f"The store is damaged: {error}") from error


def open_our_store(group: Any) -> tuple[Any, ColumnSource]:
    """The group, in a form that misses no lost chunk, and its matrix."""
    store = group.store
    group = zarr.open_group(_CompleteStore(store), path=group.path, mode="r")
    about = group.attrs[MARKER]
    if about["format"] > FORMAT_VERSION:
        raise ValueError(
            f"This store has format {about['format']}, and this distsel reads up to format"
            f" {FORMAT_VERSION}. Upgrade distsel."
        )
    if lost := [name for name in about["members"] if name not in group]:
        raise DamagedStoreError(f"The store is damaged: its array {lost[0]!r} is missing.")
    stored = group["X"]
    source: ColumnSource
    if isinstance(stored, zarr.Array):
        source = ZarrSource(stored, store)
    else:
        arrays = (stored["data"], stored["indices"], stored["indptr"][:])
        source = StoredCscSource(*arrays, n_rows=stored.attrs["shape"][0])
    return group, _Checked(source, about["missing"], about.get("missing_cells"))
