"""Choose the reader for a path, a URL or an object.

Readers are imported late, since a command that reads one format should not load them all.
"""

from __future__ import annotations

import re
from itertools import islice
from pkgutil import resolve_name
from typing import Any

import numpy as np

from distsel.data import as_matrix, is_instance
from distsel.io._contents import Contents, Options, oriented
from distsel.io._labels import labelled_contents
from distsel.io._location import Location, read_line

_ARFF, _LIBSVM = "formats._arff:read_arff", "formats._libsvm:read_libsvm"
_TABLE = "tables._text_table:read_table"
_READERS = {
    (".npy",): "formats._arrays:read_npy",
    (".npz",): "formats._arrays:read_npz",
    (".mat",): "formats._arrays:read_matlab",
    (".parquet",): "formats._frames:read_parquet",
    (".h5ad", ".h5"): "formats._anndata:read_hdf5",
    (".mtx",): "formats._tenx:read_tenx_files",
    (".bed", ".bim", ".fam"): "formats._genotypes:read_plink",
    (".pgen",): "formats._genotypes:read_pgen",
    (".arff",): _ARFF,
    (".zarr", ".vcz"): "formats._zarr:read_zarr",
    (".xlsx", ".xlsm", ".xls", ".ods"): _TABLE,
}
_CONVERSIONS = {
    "vcf": "vcf2zarr convert FILE out.vcz (from bio2zarr), or plink2 --vcf FILE --make-bed",
    "bcf": "vcf2zarr convert FILE out.vcz (from bio2zarr), or plink2 --bcf FILE --make-bed",
    "bgen": "plink2 --bgen FILE ref-first --sample FILE.sample --make-pgen",
    "ped": "plink --file PREFIX --make-bed",
    "tped": "plink --tfile PREFIX --make-bed",
    "gen": "plink2 --data PREFIX ref-first --make-bed",
    "biom": "biom convert -i FILE -o table.tsv --to-tsv, and read that with --features-in-rows",
    "loom": "anndata.io.read_loom(FILE).write_h5ad('cells.h5ad')",
    "rds": "write.csv(readRDS(FILE), 'table.csv') in R",
    "rdata": "load(FILE) and then write.csv in R",
}
_LIBSVM_LINE = re.compile(r"\s*([-+.\d][^\s:;]*\s+|(?=\d+:))(qid:\d+\s+)?(\d+:[^\s,;]+(\s|$)|#|$)")
_SNIFFED_LINES = 200


def read_location(location: Location, options: Options) -> Contents:
    ending = re.sub(r"\.bgz$", "", location.name.lower()).rpartition(".")[2]
    if "." in location.name and ending in _CONVERSIONS:
        how = _CONVERSIONS[ending]
        raise ValueError(f"distsel does not read this format. Convert it first, with: {how}.")
    if location.local and not location.fs.exists(location.path):
        raise FileNotFoundError(f"There is no file or store at {location}.")
    reader = next((name for suffixes, name in _READERS.items() if location.suffix in suffixes), "")
    if not reader:
        is_file = location.fs.isfile(location.path)
        reader = _text_reader(location, options) if is_file else _folder_reader(location)
    read = resolve_name(f"distsel.io.{reader}")
    if reader not in (_ARFF, _LIBSVM):
        return read(location, options)
    if options.features_in_rows:
        raise ValueError("This format always has its samples in rows.")
    with location.text(options.encoding) as file:
        contents = read(file, options)
    # The counts in these formats are of words, whose totals are no sequencing depth.
    contents.matrix.counts = np.zeros(contents.matrix.shape[1], bool)
    return contents


def read_object(source: Any, options: Options) -> Contents:
    if is_instance(source, "zarr", "Group"):
        return resolve_name("distsel.io.formats._zarr:read_node")(source, options)
    if is_instance(source, "anndata", "AnnData"):
        return resolve_name("distsel.io.formats._anndata:read_anndata_object")(source, options)
    if options.array is not None:
        raise ValueError(f"array={options.array!r} names an array in a file, which this is not.")
    source = source.to_pandas() if is_instance(source, "pyarrow", "Table") else source
    if is_instance(source, "pandas", "DataFrame"):
        from distsel.io.formats._frames import is_table, read_frame

        if is_table(source, options):
            return read_frame(source, options)
    matrix = as_matrix(source)
    if options.features_in_rows:
        return Contents(oriented(matrix.source, options, matrix.sample_ids, matrix.feature_names))
    return labelled_contents(matrix, {}, matrix.labels, matrix.labels_are_classes)


def _folder_reader(folder: Location) -> str:
    roots = (folder.inside(name).path for name in ("zarr.json", ".zgroup", ".zarray"))
    if not any(map(folder.fs.exists, roots)) and folder.fs.isdir(folder.path):
        names = " ".join(folder.members())
        if "matrix.mtx" in names:
            return _READERS[(".mtx",)]
        if ".parquet" in names or ".pq" in names:
            return _READERS[(".parquet",)]
    return _READERS[".zarr", ".vcz"]


def _text_reader(location: Location, options: Options) -> str:
    """Choose by the first lines, since the names of text files follow no rule."""
    with location.text(options.encoding) as file:
        lines = (line for line in iter(lambda: read_line(file), "") if line.strip())
        lines = (line for line in lines if not line.lstrip().startswith(("#", "%")))
        first = list(islice(lines, 2))
        if first and first[0].lstrip().lower().startswith("@relation"):
            return _ARFF
        # A LIBSVM row of zeros has only its label.
        if all(len(line.split()) == 1 and ":" not in line and len(line) < 30 for line in first):
            first += islice(lines, _SNIFFED_LINES)
    starts = [line[:200].rstrip() + " " for line in first]
    has_pairs = all(map(_LIBSVM_LINE.match, starts)) and any(":" in start for start in starts)
    is_table = location.suffix in (".csv", ".tsv") or options.separator or not has_pairs
    return _TABLE if is_table else _LIBSVM
