"""Save a fit's state after each round, and refuse to resume any other fit from it."""

from __future__ import annotations

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from distsel._archive import read_archive, write_archive
from distsel._base._training import Training
from distsel.data import ColumnSource
from distsel.engine import Job, Slot, read_as_given

FORMAT_VERSION = 2
_FILE_NAME = "checkpoint.npz"
_ADVICE = "Delete it or choose another checkpoint_dir."
# What `cv` does to the rounds is in the splits, and `scoring` only acts after them.
# `probability` adds searches, which can join a fit at any round. What `counts` does is in the data.
_IRRELEVANT_SETTINGS = {"verbose", "checkpoint_dir", "cv", "scoring", "probability", "counts"}

_State = TypeVar("_State")


class Checkpoint:
    """One file in the estimator's `checkpoint_dir`. docs/formats.md describes it."""

    def __init__(self, estimator: Any, job: Job, training: Training, splits: Any) -> None:
        self._path = _path_for(estimator)
        if training.is_thinned:
            # A fit on more rows may follow this one.
            self._path = self._path.with_stem(f"checkpoint-{len(training.rows)}-rows")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._defaults = _settings(type(estimator)())
        self._identity = {
            "estimator": type(estimator).__name__,
            "data": _digest(_fingerprint(job, training.source)),
            "labels": _digest(training.outcome.fingerprint()),
            "sample weights": _digest(training.weights),
            "splits of the rows": _digest(splits),
        }
        self._settings = _settings(estimator)

    def load(
        self, state_type: type[_State], from_format_1: Callable[[Any], _State] | None = None
    ) -> _State | None:
        """The saved state. `from_format_1` makes one from the plain dicts of that format."""
        if not self._path.exists():
            return None
        header = _read(self._path, outline=True)
        if header["format"] > FORMAT_VERSION:
            raise ValueError(f"The checkpoint {self._path} is from a newer distsel. {_ADVICE}")
        if changed := self._differences(header):
            raise ValueError(
                f"The checkpoint {self._path} is from a fit with different {', '.join(changed)}."
                f" {_ADVICE}"
            )
        if header["format"] == 1 and from_format_1:
            return from_format_1(_read(self._path)["state"])
        return _read(self._path, [state_type])["state"]

    def _differences(self, header: dict[str, Any]) -> list[str]:
        """What tells the fit that wrote this header from the present one."""
        changed = [name for name, value in self._identity.items() if header[name] != value]
        if "estimator" in changed:
            return changed
        # A setting that is newer than the checkpoint had its default then.
        then = self._defaults | header["settings"]
        sizes = then.get("max_features"), self._settings.get("max_features")
        if "solver" not in header["settings"] and sizes == (_digest(50), _digest(None)):
            # Before a size could be left open, the commands asked for 50.
            then["max_features"] = _digest(None)
        return changed + [
            f"setting {key}" for key, now in self._settings.items() if then[key] != now
        ]

    def save(self, state: Any) -> None:
        contents = {"format": FORMAT_VERSION, "settings": self._settings, "state": state}
        draft = self._path.with_suffix(".partial")
        try:
            with draft.open("wb") as file:
                write_archive(file, contents | self._identity)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise OSError(error.errno, error.strerror, str(self._path)) from None
        draft.replace(self._path)


def peek_at_checkpoint(estimator: Any) -> dict[str, Any] | None:
    """The state in an estimator's checkpoint as dicts with no arrays, whatever fit it is from."""
    if estimator.checkpoint_dir is None or not (path := _path_for(estimator)).exists():
        return None
    return _read(path, outline=True).get("state")


def _path_for(estimator: Any) -> Path:
    return Path(estimator.checkpoint_dir).expanduser() / _FILE_NAME


def _read(
    path: Path, records: list[type] | None = None, *, outline: bool = False
) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return read_archive(file, records, outline=outline)
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"The checkpoint {path} is damaged. {_ADVICE}") from error


def _settings(estimator: Any) -> dict[str, str]:
    settings = estimator.get_params(deep=False)
    return {name: _digest(settings[name]) for name in settings.keys() - _IRRELEVANT_SETTINGS}


def _digest(value: Any) -> str:
    if isinstance(value, Mapping):
        # Its keys may be NumPy's numbers, which JSON refuses.
        value = list(value.items())
    return hashlib.sha256(json.dumps(value, default=_plain).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """Something that JSON can hold, and that is the same in every process."""
    if isinstance(value, np.random.RandomState):
        # Each fit advances it, so it never matches. The saved state holds what was drawn.
        return "RandomState"
    if isinstance(value, range | slice):
        return repr(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    return [type(value).__name__, getattr(value, "__dict__", None) or repr(value)]


def _fingerprint(job: Job, source: ColumnSource) -> list[Any]:
    """A checksum of all of the values, which does not depend on the blocks or the workers."""
    placement = job.place(source, job.split(source), read_as_given, keep=False)
    checksum = sum(placement.scan("fingerprint data", _checksum_blocks)) % 2**64
    placement.release()
    return [source.shape, source.missing, checksum]


def _checksum_blocks(slots: Iterable[Slot]) -> int:
    return sum(slot.data.checksum(slot.first_column) for slot in slots)
