"""Cell Ranger's counts, as three files or one of HDF5. Features are named by their symbols."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._messages import some
from distsel.data import ColumnSource, FeatureMatrix, PinnedFile, mark_counts, text_ids
from distsel.engine import RowBatch, Spool
from distsel.io._contents import Contents, Options
from distsel.io._location import Location, parsing
from distsel.io.formats._compressed import compressed_rows

_GENES = "Gene Expression"


def read_tenx_files(location: Location, options: Options) -> Contents:
    """A folder, or its matrix.mtx. The three names may share a prefix, as they do at GEO."""
    from scipy.io import mmread

    if location.suffix != ".mtx":
        matrices = [name for name in location.members() if "matrix.mtx" in name]
        if len(matrices) > 1:
            raise ValueError(f"The folder has several matrices: {some(matrices)}. Name one.")
        location = location.inside(matrices[0])
    head, _, tail = location.url.rpartition(location.name)
    prefix = location.name.removesuffix("matrix.mtx")

    def rows(*names: str) -> list[list[str]]:
        for name in (f"{name}.tsv{packed}" for name in names for packed in ("", ".gz")):
            url = f"{head}{prefix}{name}{tail.removeprefix('.gz')}"
            beside = Location(url, location.storage_options)
            if beside.fs.exists(beside.path):
                with beside.text(options.encoding) as file:
                    return [line.strip().split("\t") for line in file if line.strip()]
        raise ValueError(
            f"A 10x matrix needs {prefix}{names[0]}.tsv beside it. For another Matrix Market file,"
            " pass the result of scipy.io.mmread."
        )

    cells, features = rows("barcodes"), rows("features", "genes")
    with location.open() as file, parsing("Matrix Market"):
        source = Spool([RowBatch(mmread(file, spmatrix=False).T)])
    # A row has an ID, and then perhaps a symbol and a feature type.
    names = [row[1] if len(row) > 1 else row[0] for row in features]
    kinds = [row[2] if len(row) > 2 else _GENES for row in features]
    return _of_one_kind(source, names, kinds, [row[0] for row in cells], options.array)


def read_tenx_hdf5(root: Any, options: Options, pin: PinnedFile | None) -> Contents:
    """Cell Ranger 3 has one group, and earlier versions have one for each genome."""
    genomes = [name for name in root if f"{name}/barcodes" in root]
    genomes = [name for name in genomes if name == options.array] or genomes
    if len(genomes) != 1:
        raise ValueError(
            f"Choose one of the genomes {some(genomes)} with --array (array=)."
            if genomes
            else "This HDF5 file is neither AnnData's, with obs and var, nor 10x Genomics'."
        )
    with parsing("10x"):
        group = root[genomes[0]]
        is_new = "features" in group
        names = text_ids(group["features/name" if is_new else "gene_names"][:])
        kinds = text_ids(group["features/feature_type"][:]) if is_new else [_GENES] * len(names)
        n_features, n_cells = map(int, group["shape"])
        source, cells = compressed_rows(group, n_cells, n_features, pin), group["barcodes"][:]
    return _of_one_kind(source, names, kinds, cells, options.array if is_new else None)


def _of_one_kind(
    source: ColumnSource, names: Any, kinds: Any, barcodes: Any, wanted: str | None
) -> Contents:
    """Keep one feature type, since antibodies, guides and peaks have other scales than genes."""
    if source.shape != (len(barcodes), len(names)):
        raise ValueError(
            f"The matrix has {source.shape[1]:,} features x {source.shape[0]:,} cells, but"
            f" {len(names):,} features and {len(barcodes):,} barcodes are listed."
        )
    contents = Contents(FeatureMatrix(source, feature_names=names, sample_ids=barcodes))
    every = list(dict.fromkeys(kinds))
    kind = wanted or (every[0] if len(every) == 1 else _GENES)
    if kind not in every:
        raise ValueError(f"Choose one of the feature types {some(every)} with --array (array=).")
    if others := [each for each in every if each != kind]:
        contents.leave_out(np.flatnonzero(np.array(kinds, dtype=object) != kind))
        contents.notes.append(f"Left out {some(others)}: choose a feature type with --array.")
    mark_counts(contents.matrix)
    return contents
