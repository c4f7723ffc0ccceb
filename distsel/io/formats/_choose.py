"""Choose the reader for a path or URL."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from distsel.io._contents import Contents, Options, some
from distsel.io._labels import LabelFile
from distsel.io._location import Location, parsing
from distsel.io.formats import _arff, _libsvm

# Modules are named, not imported, since a command that reads one format should not load all.
_READERS = {
    (".npy",): ("_arrays", "read_npy"),
    (".npz",): ("_arrays", "read_npz"),
    (".mat",): ("_arrays", "read_matlab"),
    (".parquet", ".pq"): ("_frames", "read_parquet"),
    (".h5ad", ".h5"): ("_anndata", "read_h5ad"),
    (".bed", ".bim", ".fam"): ("_genotypes", "read_plink"),
}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_ELSEWHERE = {
    ".vcf": "Convert it to VCF Zarr first, with bio2zarr's vcf2zarr.",
    ".bcf": "Convert it to VCF Zarr first, with bio2zarr's vcf2zarr.",
    ".mtx": "Read it with scipy.io.mmread, and pass the result to distsel.write_matrix.",
    ".pgen": "Convert it first, with plink2 --make-bed.",
    ".rds": "Export it from R first, with write.csv.",
    ".rdata": "Export it from R first, with write.csv.",
}
_SNIFFED_CHARACTERS = 2**16


def read_location(location: Location, options: Options) -> Contents:
    if location.suffix in _ELSEWHERE:
        raise ValueError(f"distsel does not read this format. {_ELSEWHERE[location.suffix]}")
    if location.suffix in (".parquet", ".pq") and location.fs.isdir(location.path):
        raise ValueError("This is a folder of Parquet files. Save them as one, or name one.")
    if location.suffix in (".zarr", ".vcz") or not location.fs.isfile(location.path):
        from distsel.io.formats._zarr import open_node, read_store

        if location.local and not location.fs.exists(location.path):
            raise FileNotFoundError(f"There is no file or store at {location}.")
        contents = read_store(open_node(location), options)
        if location.url.startswith("memory://"):
            contents.source.portable = False
        return contents
    for suffixes, (module, function) in _READERS.items():
        if location.suffix in suffixes:
            return getattr(import_module(f"distsel.io.formats.{module}"), function)(
                location, options
            )
    if location.suffix not in _WORKBOOKS and (reader := _text_reader(location, options)):
        if options.features_in_rows:
            raise ValueError("This format always has its samples in rows.")
        with location.text(options.encoding) as file:
            return reader(file, options)

    from distsel.io.tables._text_table import read_table

    with _open_table(location, options) as table:
        return read_table(table, options)


def read_label_file(location: Location, options: Options) -> LabelFile:
    from distsel.io.tables._header import filled, is_comment

    if location.suffix == ".npy":
        with location.open() as file, parsing("NumPy"):
            return LabelFile([[str(label)] for label in np.load(file).ravel()], False)
    with _open_table(location, Options(encoding=options.encoding), of_numbers=False) as table:
        blocks = [table.head, *(block() for block in table.blocks())]
    lines = {int(b.lines[i]): row for b in blocks for i in range(len(b)) if filled(row := b.row(i))}
    if not lines:
        raise ValueError("The file is empty.")
    width = Counter(len(row) for row in reversed(lines.values())).most_common(1)[0][0]
    fullest = Counter(map(filled, reversed(lines.values()))).most_common(1)[0][0]
    rows: list[list[str]] = []
    for line, row in lines.items():
        corner = not rows and filled(row) == fullest - 1 and " " not in max(row)
        title = not rows and filled(row) < fullest and not corner
        if title or (is_comment(row) and (len(row) != width or filled(row) == 1)):
            continue
        if any(row[width:]):
            raise ValueError(f"Line {line} has {len(row)} cells, not {width}: {some(row)}.")
        padding = [""] * (width - len(row))
        rows.append(padding + row if corner else (row + padding)[:width])
    used = [j for j in range(width) if any(row[j] for row in rows)]
    if not used:
        raise ValueError("The file is empty.")
    return LabelFile([[row[j] for j in used] for row in rows], table.na_is_missing)


@contextmanager
def _open_table(location: Location, options: Options, of_numbers: bool = True) -> Iterator[Any]:
    from distsel.io.tables._delimited import DelimitedText
    from distsel.io.tables._workbook import Sheet

    if location.suffix in _WORKBOOKS:
        with location.open() as binary:
            yield Sheet(binary, options.array, of_numbers=of_numbers)
    else:
        with location.text(options.encoding) as file:
            yield DelimitedText(file, options.separator, location.unpacked_size())


def _text_reader(location: Location, options: Options) -> Callable[..., Contents] | None:
    """The reader of a text file that is no plain table. Their names follow no rule."""
    with location.text(options.encoding) as file:
        start = file.read(_SNIFFED_CHARACTERS)
    if location.suffix == ".arff" or _arff.LOOKS_LIKE.search(start):
        return _arff.read_arff
    is_table = location.suffix in (".csv", ".tsv") or options.separator
    return _libsvm.read_libsvm if not is_table and _libsvm.LOOKS_LIKE.search(start) else None
