"""Plain data in one file, without pickle: an npz of arrays, and JSON that says where each goes."""

from __future__ import annotations

import dataclasses
import json
import typing
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

_CONTENTS = "contents"
# Floats hardly compress, and trying takes a third of a second for so many bytes of them.
_MOST_COMPRESSED_FLOATS = 2**23


def write_archive(file: IO[bytes], contents: Any, *, compress: bool = False) -> None:
    """Write arrays, numbers, strings and None, within lists, tuples, dicts and dataclasses."""
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray):
            if value.dtype == object:
                return {"objects": encode(value.tolist())}
            name = f"array{len(arrays)}"
            arrays[name] = value
            return {"array": name}
        if isinstance(value, list):
            return [encode(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": encode(list(value))}
        if isinstance(value, dict):
            return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
        if dataclasses.is_dataclass(value):
            fields = {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
            return {"record": type(value).__name__, "fields": fields}
        raise TypeError(f"Cannot store a {type(value).__name__}: {value!r}.")

    arrays[_CONTENTS] = np.frombuffer(json.dumps(encode(contents)).encode(), np.uint8)
    floats = sum(array.nbytes for array in arrays.values() if array.dtype.kind == "f")
    compress = compress and floats <= _MOST_COMPRESSED_FLOATS
    (np.savez_compressed if compress else np.savez)(file, **arrays)


def read_archive(file: IO[bytes], records: Iterable[type] | None, *, outline: bool = False) -> Any:
    """Read what `write_archive` wrote. It can build only these dataclasses and those within.

    With None for `records`, every dataclass comes as a dict of its fields. An `outline` has None
    in place of each array, and reads none of them.
    """
    known = {record.__name__: record for root in records or () for record in _records_in(root)}

    with np.load(file, allow_pickle=False) as arrays:

        def decode(node: Any) -> Any:
            match node:
                case list():
                    return [decode(item) for item in node]
                case {"array": name}:
                    return None if outline else arrays[name]
                case {"objects": items}:
                    return np.fromiter(decode(items), dtype=object)
                case {"tuple": items}:
                    return tuple(decode(items))
                case {"dict": pairs}:
                    return dict(decode(pairs))
                case {"record": name, "fields": fields}:
                    build = dict if records is None else known[name]
                    return build(**{key: decode(item) for key, item in fields.items()})
            return node

        return decode(json.loads(arrays[_CONTENTS].tobytes()))


def _records_in(hint: Any) -> Iterator[type]:
    inner = typing.get_args(hint)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        yield hint
        inner = tuple(typing.get_type_hints(hint).values())
    for each in inner:
        yield from _records_in(each)
