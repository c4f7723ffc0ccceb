"""What a zarr store held when it was opened."""

from __future__ import annotations

import json
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

from distsel.data._stamps import StoreError, changed, out_of_sight


class Snapshot:
    """An array's or a group's metadata document, and a stamp for each file below it.

    zarr reads an absent chunk as zeros, and writes no chunk of zeros. Only a list of the files
    tells those from a chunk that is lost or out of sight.

    Parameters
    ----------
    place : what messages call the store.
    stamps : pairs of a key and something that changes with its file, or None if there is no list.
    """

    def __init__(
        self, place: str, document: bytes | None, stamps: Iterable[tuple[str, str | None]] | None
    ) -> None:
        if document is None:
            raise out_of_sight(place)
        self._place, self._document = place, _digest(document)
        self._essence = _essence(document)
        self.listed = stamps is not None
        # Every worker is sent this, and a store can have a million chunks.
        entries = (text for key, stamp in stamps or () for text in (key, f"{key}\0{stamp}"))
        self._entries = np.sort(np.fromiter((_digest(e.encode()) for e in entries), np.uint64))

    def check_document(self, document: bytes | None) -> None:
        """Refuse changed metadata. Ours holds the store's ID, so no other store passes for it."""
        if document is None:
            raise out_of_sight(self._place)
        if _digest(document) == self._document:
            return
        # Where each chunk has a stamp, a new note or a new array beside them does no harm.
        if not self.listed or _essence(document) != self._essence:
            raise changed(self._place)

    def matches(self, key: str, stamp: str | None) -> bool:
        """Whether a file is as it was. A stamp of None says that it is absent."""
        return not self._has(key) if stamp is None else self._has(f"{key}\0{stamp}")

    def chunk_error(self, key: str, present: bool) -> StoreError:
        if present:
            return changed(f"The chunk {key} of {self._place}")
        return StoreError(f"The store {self._place} is damaged: its chunk {key} is missing.")

    def _has(self, entry: str) -> bool:
        digest = np.uint64(_digest(entry.encode()))
        at = self._entries.searchsorted(digest)
        return bool(at < len(self._entries) and self._entries[at] == digest)


def _essence(document: bytes) -> int:
    """A digest of all but the members' metadata, and the attributes that are not ours."""
    try:
        fields = json.loads(document)
        fields["attributes"] = fields.get("attributes", {}).get("distsel")
    except (ValueError, AttributeError):
        return _digest(document)
    fields["consolidated_metadata"] = None
    return _digest(json.dumps(fields, sort_keys=True).encode())


def _digest(text: bytes) -> int:
    return int.from_bytes(blake2b(text, digest_size=8).digest())
