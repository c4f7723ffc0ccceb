"""A path or URL, and keeping its credentials out of messages."""

from __future__ import annotations

import gzip
import io
import re
import traceback
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

LONGEST_LINE = 2**28

_USER = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*")
_SECRET_OPTION = re.compile("key|secret|token|pass|auth|cred|sig|sas|cookie|connection", re.I)
_SHORTEST_SECRET = 4


class Location:
    """Where a file or folder is. As text it has no credentials."""

    def __init__(self, url: str | PathLike[str], storage_options: Any = None) -> None:
        from fsspec.core import url_to_fs
        from fsspec.implementations.local import LocalFileSystem
        from fsspec.utils import infer_compression

        self.url, self.storage_options = fspath(url), storage_options
        self.fs, self.path = url_to_fs(self.url, **(storage_options or {}))
        self.local = isinstance(self.fs, LocalFileSystem)
        name = PurePosixPath(str(self).lower())
        self.compression = infer_compression(name.name)
        self.in_place = self.local and not self.compression
        self.suffix = PurePosixPath(name.stem).suffix if self.compression else name.suffix

    def __str__(self) -> str:
        return without_credentials(self.url)

    def unpacked_size(self) -> float:
        """Roughly, in bytes. A server may not tell."""
        return (self.fs.size(self.path) or float("inf")) * (3 if self.compression else 1)

    def open(self) -> IO[bytes]:
        return self.fs.open(self.path, "rb", compression=self.compression)

    @contextmanager
    def text(self, encoding: str | None) -> Iterator[IO[str]]:
        try:
            with self.open() as file:
                try:
                    text = io.TextIOWrapper(file, encoding or "utf-8-sig")
                except LookupError:
                    raise ValueError(f"There is no encoding named {encoding!r}.") from None
                yield text
        except UnicodeError:
            raise ValueError(
                f"The file is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its"
                " encoding with --encoding (encoding=), such as cp1252 or utf-16."
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise ValueError(f"The file is cut short or damaged: {error}") from error


def read_line(file: IO[str]) -> str:
    line = file.readline(LONGEST_LINE + 1)
    if len(line) > LONGEST_LINE:
        raise ValueError(f"A line is longer than the limit of {LONGEST_LINE:,} characters.")
    return line


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Turn whatever a format's library raises on a bad file into one clear error."""
    try:
        yield
    except (MemoryError, ImportError, FileNotFoundError, PermissionError, UnicodeError):
        raise
    except Exception as error:
        raise ValueError(f"This is not a readable {kind} file: {error}") from error


@contextmanager
def hiding_credentials(*holders: Any) -> Iterator[None]:
    """Let no error out that shows a secret of these URLs and storage options."""
    try:
        yield
    except Exception as error:
        secrets = sorted(
            (secret for secret in _secrets(holders) if len(secret) >= _SHORTEST_SECRET), key=len
        )
        chain = "".join(traceback.format_exception(error, limit=0))
        if not any(secret in chain for secret in secrets):
            raise
        message = without_credentials(str(error))
        for secret in reversed(secrets):
            message = message.replace(secret, "***")
        kinds = (FileNotFoundError, FileExistsError, PermissionError, ImportError, ValueError)
        raise next((k for k in kinds if isinstance(error, k)), OSError)(message) from None


def without_credentials(text: str) -> str:
    return _QUERY.sub(r"\1", _USER.sub("", text))


def _secrets(holder: Any, secret: bool = False) -> Iterator[str]:
    if isinstance(holder, Mapping):
        for key, value in holder.items():
            yield from _secrets(value, secret or bool(_SECRET_OPTION.search(str(key))))
    elif isinstance(holder, list | tuple):
        for value in holder:
            yield from _secrets(value, secret)
    elif isinstance(holder, str):
        found = [holder] if secret else []
        found += [user[:-1].split(":", 1)[-1] for user in _USER.findall(holder)]
        if "://" in holder and (query := holder.partition("?")[2]):
            values = (pair.partition("=") for pair in query.split("&"))
            found += [query, *(value for key, _, value in values if _SECRET_OPTION.search(key))]
        yield from {*found, *map(unquote, found)}
