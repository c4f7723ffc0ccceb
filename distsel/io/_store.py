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
    Index,
    StoredCscSource,
    ZarrSource,
    as_matrix,
    as_vector,
)
from distsel.io._anndata import is_anndata, read_anndata
from distsel.io._contents import Contents, Options, oriented
from distsel.io._genotypes import read_vcf_zarr
from distsel.io._location import Location

FORMAT_VERSION = 1
MARKER = "distsel"
_BESIDE = ("labels", "feature_names", "sample_ids")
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


def open_node(location: Location) -> Any:
    try:
        store = zarr_store(location.url, location.storage_options, read_only=True)
        return zarr.open(store, mode="r")
    except FileNotFoundError:
        raise FileNotFoundError(
            f"There is no file or zarr store at {location}, or its writer did not finish."
        ) from None


def read_store(node: Any, options: Options) -> Contents:
    """The matrix in a zarr array or group, with any labels and names that lie beside it."""
    array = options.array
    if isinstance(node, zarr.Array):
        if array is not None:
            raise ValueError(f"array={array!r} was given, but the store is a single array.")
        return Contents(oriented(as_matrix(node).source, options))
    if MARKER in node.attrs and array in (None, "X"):
        store = node.store
        node = zarr.open_group(_CompleteStore(store), path=node.path, mode="r")
        source = _our_matrix(node, store)
        names = [name for name in node.attrs[MARKER]["members"] if name != "X"]
    elif array in (None, "call_genotype") and "call_genotype" in node:
        return read_vcf_zarr(node)
    elif is_anndata(node):
        return read_anndata(node, options)
    else:
        source = as_matrix(_only_matrix(node, array)).source
        names = [*_BESIDE, *(str(name) for name in (options.label, options.groups) if name)]
    beside = {name: _vector(v) for name in names if isinstance(v := node.get(name), zarr.Array)}
    features, samples = beside.pop("feature_names", None), beside.pop("sample_ids", None)
    for vector in beside.values():
        if vector.dtype == object:
            vector[vector == ""] = None
    label = "labels" if "labels" in beside else None
    return Contents(oriented(source, options), features, samples, beside, label, tidy=True)


def _vector(array: Any) -> np.ndarray:
    try:
        return as_vector(array)
    except ValueError as error:
        raise DamagedStoreError(f"The store is damaged: {error}") from error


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
    return _Checked(source, about["missing"], about.get("missing_cells"))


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
