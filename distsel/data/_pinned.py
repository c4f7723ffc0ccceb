"""zarr stores that give the data that they held when they were opened, or an error."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import zarr
from fsspec.implementations.local import LocalFileSystem
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore, MemoryStore, ZipStore

from distsel.data._snapshot import Snapshot
from distsel.data._stamps import PinnedFile, StoreError, changed, file_stamp

_METADATA_FILES = ("zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")
_faults: ContextVar[list[StoreError] | None] = ContextVar("faults", default=None)


def pin(node: Any, complete: bool) -> Any:
    """A zarr array or group, opened again in a store that checks all that it reads."""
    if isinstance(node.store, PinnedStore):
        node.store.complete |= complete
        return node
    is_array, version = isinstance(node, zarr.Array), node.metadata.zarr_format
    name = "zarr.json" if version == 3 else ".zarray" if is_array else ".zgroup"
    store = _kind_of(node.store)(node.store, node.path, name, complete)
    where = {"path": node.path, "mode": "r", "zarr_format": version}
    if not is_array:
        # None is zarr's word for using consolidated metadata where there is some.
        consolidated = None if node.metadata.consolidated_metadata else False
        return zarr.open_group(store, use_consolidated=consolidated, **where)
    current = zarr.open_array(store, **where)
    if (current.shape, current.dtype) != (node.shape, node.dtype):
        raise changed(store.place)
    return current


def _kind_of(store: Any) -> type[PinnedStore]:
    if type(store) is FsspecStore:
        local = isinstance(getattr(store.fs, "sync_fs", None), LocalFileSystem)
        return PinnedFolder if local else _PinnedUrl
    if type(store) is ZipStore and store.read_only:
        return _PinnedZip
    return PinnedFolder if type(store) is LocalStore else PinnedStore


class PinnedStore(Store):
    """Any store, read-only. It checks that the node's metadata is still there, and the same.

    zarr's `WrapperStore` would hand new ways of reading straight to the store within.
    """

    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, store: Any, path: str, document_name: str, complete: bool) -> None:
        super().__init__(read_only=True)
        self.complete, self._path = complete, path
        self._document_key = f"{path}/{document_name}".lstrip("/")
        # A worker would get a copy of a store in memory, and would open a zip file for writing.
        self.portable = not isinstance(store, MemoryStore | ZipStore)
        self.place = f"the {type(store).__name__}"
        self._snapshot: Any = None
        self._adopt(store)

    def _adopt(self, store: Any) -> None:
        self._inner = store

    def read(self, array: Any, index: tuple[Any, ...]) -> Any:
        """`array.oindex[index]`, for an array in this store.

        If one chunk raised its error, zarr would abandon the other chunks' tasks, and each would
        print a traceback at exit. So the error waits until they have ended.
        """
        faults: list[StoreError] = []
        token = _faults.set(faults)
        try:
            return array.oindex[index]
        except ValueError as error:
            raise StoreError(f"The store {self.place} is damaged: {error}") from error
        finally:
            _faults.reset(token)
            if faults:
                raise faults[0]

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        faults = _faults.get()
        try:
            return None if faults else await self._checked_get(key, prototype, byte_range)
        except StoreError as error:
            if faults is None:
                raise
            faults.append(error)
            return None

    async def _checked_get(self, key: str, prototype: Any, byte_range: Any) -> Any:
        if self._snapshot is None:
            # The snapshot needs zarr's event loop, so it is taken in `pin`'s first read.
            document = await self._document(prototype)
            stamps = None if document is None else await self._list()
            self._snapshot = Snapshot(self.place, document, stamps)
        value = await self._inner.get(key, prototype, byte_range)
        lost = value is None and self.complete and not key.endswith(_METADATA_FILES)
        if lost or not await self._is_unchanged(key, value is not None, prototype):
            self._snapshot.check_document(await self._document(prototype))
            raise self._snapshot.chunk_error(key, value is not None)
        return value

    async def _document(self, prototype: Any) -> bytes | None:
        try:
            value = await self._inner.get(self._document_key, prototype)
        except FileNotFoundError:
            return None
        return None if value is None else value.to_bytes()

    async def _list(self) -> Any:
        """The keys and stamps of the node's files, if the store can tell."""
        return None

    async def _is_unchanged(self, key: str, present: bool, prototype: Any) -> bool:
        self._snapshot.check_document(await self._document(prototype))
        return True

    async def get_partial_values(self, prototype: Any, key_ranges: Any) -> Any:
        return [await self.get(key, prototype, span) for key, span in key_ranges]

    async def exists(self, key: str) -> bool:
        return await self._inner.exists(key)

    def list(self) -> Any:
        return self._inner.list()

    def list_prefix(self, prefix: str) -> Any:
        return self._inner.list_prefix(prefix)

    def list_dir(self, prefix: str) -> Any:
        return self._inner.list_dir(prefix)

    async def set(self, key: str, value: Any) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    def __eq__(self, other: object) -> bool:
        return self is other


class PinnedFolder(PinnedStore):
    """A local folder. Its path is made absolute, for the workers' sake."""

    def _adopt(self, store: Any) -> None:
        self.root = Path(store.root if isinstance(store, LocalStore) else store.path).absolute()
        self._inner, self.place = LocalStore(self.root, read_only=True), str(self.root / self._path)

    def is_unchanged(self, key: str, present: bool = True) -> bool:
        """Whether a file that has just been read, or found absent, is as it was."""
        try:
            document = (self.root / self._document_key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            document = None
        self._snapshot.check_document(document)
        stamp = str(file_stamp(self.root / key)) if present else None
        return not self._snapshot.listed or self._snapshot.matches(key, stamp)

    async def _is_unchanged(self, key: str, present: bool, prototype: Any) -> bool:
        return self.is_unchanged(key, present)

    async def _list(self) -> Any:
        try:
            return [*self._stamps(self._path)]
        except PermissionError:
            return None

    def _stamps(self, folder: str, *above: Path) -> Iterator[tuple[str, str | None]]:
        """Follows links, but none that leads back to a folder on the way here, or above one."""
        with os.scandir(self.root / folder) as entries:
            for entry in entries:
                key = f"{folder}/{entry.name}".lstrip("/")
                if not entry.is_dir():
                    yield key, file_stamp(entry)
                elif not entry.is_symlink():
                    yield from self._stamps(key, *above)
                else:
                    way, target = (*above, (self.root / folder).resolve()), Path(entry).resolve()
                    if not any(passed.is_relative_to(target) for passed in way):
                        yield from self._stamps(key, *way)


class _PinnedUrl(PinnedStore):
    """An object store, or another of fsspec's file systems."""

    def _adopt(self, store: Any) -> None:
        self._inner, self._root = store, store.path.rstrip("/")
        # The rest of a URL may hold credentials.
        self.place = f"{urlsplit(self._root).path}/{self._path}".rstrip("/")

    async def _list(self) -> Any:
        fs = self._inner.fs
        if "http" in fs.protocol:
            return None
        fs.invalidate_cache()
        try:
            files = await fs._find(f"{self._root}/{self._path}".rstrip("/"), detail=True)
        except (OSError, NotImplementedError):
            return None
        stamps = {name[len(self._root) :].lstrip("/"): _tag(info) for name, info in files.items()}
        # A list is of no use if it describes a file otherwise than a question about that file does.
        agrees = stamps.get(self._document_key) == await self._stamp(self._document_key)
        return stamps.items() if agrees else None

    async def _is_unchanged(self, key: str, present: bool, prototype: Any) -> bool:
        if not self._snapshot.listed:
            return await super()._is_unchanged(key, present, prototype)
        return self._snapshot.matches(key, await self._stamp(key) if present else None)

    async def _stamp(self, key: str) -> str:
        path = f"{self._root}/{key}"
        self._inner.fs.invalidate_cache(path)
        try:
            return _tag(await self._inner.fs._info(path))
        except FileNotFoundError:
            return ""


def _tag(info: dict[str, Any]) -> str:
    version = str(info.get("ETag") or info.get("etag") or info.get("mtime")).strip('"')
    return f"{info['size']} {version}"


class _PinnedZip(PinnedStore):
    """A zip file, which each process opens when it first reads."""

    def _adopt(self, store: Any) -> None:
        self._file = PinnedFile(store.path)
        self.place, self.portable = str(self._file.path), True
        self._inner = None

    async def _checked_get(self, key: str, prototype: Any, byte_range: Any) -> Any:
        with self._file.unchanged():
            if self._inner is None:
                self._inner = await ZipStore.open(self._file.path, mode="r")
            return await super()._checked_get(key, prototype, byte_range)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_inner": None}
