"""A path, a URL, a pattern, or a member of a zip archive."""

from __future__ import annotations

import glob
import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import PurePosixPath
from typing import IO, Any

from distsel._credentials import hiding_credentials, without_credentials
from distsel._messages import some
from distsel.io._models import refuse_model

LONGEST_LINE = 2**28
_ZARR_ROOT = re.compile(r"((?:[^/]*/)?)(zarr\.json|\.zgroup|\.zarray)")
_PICTURE = rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|BM.{4}\0{4}|RIFF.{4}WEBP|P[56]\s+[#\d]"
# How files begin that no encoding would turn into a table.
_BINARY_KINDS = {
    _PICTURE: "a picture, not a table. Pictures are for `distsel detect` and `train-detector`",
    rb"%PDF-": "a PDF document, not a table",
    rb"\x1f\x8b": "compressed with gzip, so its name must end in .gz",
    rb"PK\x03\x04": "a zip archive, so its name must say which kind: .zip, .xlsx or .npz",
    rb"\x89HDF": "HDF5, not text. A matrix in that format needs the ending .h5ad, .h5 or .mat",
    rb"\x93NUMPY": "a NumPy array, not text. A matrix in that format needs the ending .npy",
    rb"PAR1\x15": "Parquet, so its name must end in .parquet",
}


class Location:
    """Where a file or folder is. As text it has no credentials."""

    def __init__(self, url: str | PathLike[str], storage_options: Any = None) -> None:
        from fsspec.core import url_to_fs
        from fsspec.implementations.local import LocalFileSystem
        from fsspec.utils import infer_compression

        self.url, self.storage_options = fspath(url), storage_options
        self.fs, self.path = url_to_fs(self.url, **(storage_options or {}))
        self.local = isinstance(self.fs, LocalFileSystem)
        # In zip://a.csv::b.zip, the first part is the file.
        name = PurePosixPath(str(self).split("::")[0].partition("://")[2] or self.path)
        self.compression = infer_compression(name.name)
        self.name = name.stem if self.compression else name.name
        self.suffix = PurePosixPath(self.name.lower()).suffix
        if re.search(r"\.(parquet|pq)(\.(gzip|gz|snappy|zstd|zst|brotli|lz4))?$", name.name, re.I):
            # Parquet is compressed within.
            self.compression, self.suffix = None, ".parquet"
        self.in_place = self.local and not self.compression

    def __str__(self) -> str:
        return without_credentials(self.url)

    def inside(self, member: str) -> Location:
        """A file in this folder or zip archive."""
        if self.compression != "zip":
            head, joint, tail = self.url.partition("::")
            return Location(f"{head.rstrip('/')}/{member}{joint}{tail}", self.storage_options)
        protocol, url = self.url.partition("://")[0], self.path if self.local else self.url
        return Location(f"zip://{member}::{url}", {protocol: self.storage_options or {}})

    def members(self) -> list[str]:
        """The files in this folder or zip archive, at any depth, in natural order."""
        root = self.inside("")
        names = (name.removeprefix(root.path).lstrip("/") for name in root.fs.find(root.path))
        return sorted((name for name in names if "__MACOSX" not in name), key=_natural)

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
            raise ValueError(self._why_not_text(encoding)) from None
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise ValueError(f"The file is cut short or damaged: {error}") from error

    def _why_not_text(self, encoding: str | None) -> str:
        with self.open() as file:
            start = file.read(16)
        for signature, kind in _BINARY_KINDS.items():
            if re.match(signature, start, re.DOTALL):
                return f"The file is {kind}."
        return (
            f"The file is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its"
            " encoding with --encoding (encoding=), such as cp1252 or utf-16."
        )


def expand(urls: Iterable[str | PathLike[str]], storage_options: Any) -> list[str]:
    """Paths and URLs, with each pattern replaced by its matches: chr2 before chr10."""
    files: dict[Any, str] = {}
    for url in (fspath(each) for each in urls):
        with hiding_credentials(url, storage_options):
            location, found = Location(url, storage_options), [url]
            if glob.has_magic(str(location)) and not location.fs.exists(location.path):
                if not (paths := sorted(location.fs.glob(location.path), key=_natural)):
                    raise FileNotFoundError(f"There is no file or store that matches {location}.")
                head, _, tail = url.partition(location.path)
                found = paths if location.local else [head + path + tail for path in paths]
        for each in found:
            # The three files of a PLINK set are one matrix.
            path = re.sub(r"\.(bim|fam)$", ".bed", each)
            files.setdefault(os.path.abspath(path) if location.local else path, each)
    return list(files.values())


def _natural(name: str) -> list[Any]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


@contextmanager
def reading(url: str | PathLike[str], storage_options: Any) -> Iterator[Location]:
    """Name the file in any complaint about its contents."""
    with hiding_credentials(url, storage_options):
        location = Location(url, storage_options)
        if location.suffix == ".npz":
            # A model file is an npz too, so its arrays would be read without complaint.
            refuse_model(location)
        try:
            yield _only_member(location) if location.compression == "zip" else location
        except (ValueError, FileNotFoundError, IsADirectoryError) as error:
            refuse_model(location)
            if not isinstance(error, ValueError):
                raise
            raise ValueError(f"{location}: {error}") from error.__cause__


def _only_member(archive: Location) -> Location:
    if not archive.fs.exists(archive.path):
        raise FileNotFoundError(f"There is no file or store at {archive}.")
    with parsing("zip"):
        members = archive.members()
    if roots := sorted(found[1] for name in members if (found := _ZARR_ROOT.fullmatch(name))):
        return archive.inside(roots[0].rstrip("/"))
    files = [name for name in members if not name.rpartition("/")[2].startswith(".")]
    matrices = [name for name in files if "matrix.mtx" in name] or files
    if len(matrices) != 1:
        raise ValueError(
            f"The archive holds {some(matrices, 20) or 'nothing'}. Name one file, as in"
            f" zip://{(matrices or ['table.csv'])[0]}::{archive}"
        )
    return archive.inside(matrices[0])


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
