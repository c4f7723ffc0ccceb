"""Read zarr stores, our own and anybody else's. docs/formats.md describes ours."""

from __future__ import annotations

from typing import Any

import numpy as np
import zarr
from fsspec.core import split_protocol, strip_protocol
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from distsel.data import (
    ALL,
    ColumnSource,
    FeatureMatrix,
    Index,
    StoredCscSource,
    Transposed,
    ZarrSource,
    as_matrix,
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
        value = await super().get(key, prototype, byte_range)
        if value is None and not key.endswith(_METADATA_FILES):
            raise DamagedStoreError(f"The store is damaged: its chunk {key} is missing.")
        return value


class _Checked(ColumnSource):
    """Says what a failed checksum means."""

    def __init__(self, parent: ColumnSource, missing: float | None) -> None:
        self.parent, self.missing = parent, missing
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


def read_store(
    location: Any, array: str | None, features_in_rows: bool, storage_options: dict[str, Any] | None
) -> FeatureMatrix:
    """The matrix in a zarr array or group, with any labels and names that lie beside it."""
    node = _open_node(location, storage_options) if isinstance(location, str) else location
    beside: dict[str, np.ndarray] = {}
    if isinstance(node, zarr.Array):
        if array is not None:
            raise ValueError(f"array={array!r} was given, but the store is a single array.")
        source = as_matrix(node).source
    else:
        if MARKER in node.attrs and array in (None, "X"):
            store = node.store
            node = zarr.open_group(_CompleteStore(store), path=node.path, mode="r")
            source = _our_matrix(node, store)
        else:
            source = as_matrix(_only_matrix(node, array)).source
        for name in ("labels", "feature_names", "sample_ids"):
            if isinstance(vector := node.get(name), zarr.Array):
                beside[name] = as_vector(vector)
    if (labels := beside.get("labels")) is not None and labels.dtype == object:
        labels[labels == ""] = None
    if isinstance(location, str) and location.startswith("memory://"):
        source.portable = False
    return FeatureMatrix(Transposed(source) if features_in_rows else source, **beside)


def _open_node(location: str, storage_options: dict[str, Any] | None) -> Any:
    try:
        return zarr.open(zarr_store(location, storage_options, read_only=True), mode="r")
    except FileNotFoundError:
        raise FileNotFoundError(
            f"There is no zarr store at {location}, or its writer did not finish."
        ) from None


def _our_matrix(group: Any, store: Any) -> ColumnSource:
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
    return _Checked(source, about["missing"])


def _only_matrix(group: Any, array: str | None) -> Any:
    if array is not None and isinstance(named := group.get(array), zarr.Array):
        return named
    found = {
        name: member
        for name, member in group.members(max_depth=None)
        if isinstance(member, zarr.Array) and member.ndim == 2
    }
    if array is None and (len(found) == 1 or "X" in found):
        return found["X" if "X" in found else next(iter(found))]
    problem = "no single matrix" if array is None else f"no array {array!r}"
    raise ValueError(
        f"The zarr group has {problem}. Its two-dimensional arrays are {sorted(found)}:"
        " name one with array= or --array."
    )
