"""AnnData objects, and their layout in HDF5 or zarr. Dense and CSC zarr is read in place."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.data import (
    ColumnSource,
    StoredCscSource,
    Transposed,
    as_matrix,
    as_vector,
    is_instance,
)
from distsel.engine import spool_array, spool_compressed_rows
from distsel.io._contents import Contents, Options, oriented, require
from distsel.io._location import Location, parsing
from distsel.io.formats._tenx import read_tenx_hdf5
from distsel.io.tables._roles import find_column, only_label


def read_hdf5(location: Location, options: Options) -> Contents:
    h5py = require("h5py", "hdf5")
    with location.open() as file:
        with parsing("HDF5"):
            root = h5py.File(file)
        with root:
            return (read_anndata if is_anndata(root) else read_tenx_hdf5)(root, options)


def read_anndata_object(data: Any, options: Options) -> Contents:
    name = (options.array or "X").removeprefix("layers/").removesuffix("/X")
    holder = data.raw if name == "raw" and name not in data.layers else data
    if name not in ("X", "raw", *data.layers) or holder is None:
        raise _no_matrix(name, ["X", *["raw"] * (data.raw is not None), *data.layers])
    values = holder.X if name not in data.layers else data.layers[name]  # noqa: SIM401
    # A backed matrix is still in its file.
    values = getattr(values, "group", values)
    source = matrix_source(values) if hasattr(values, "attrs") else as_matrix(values).source
    features, samples = (holder.var, data.obs)[:: -1 if options.features_in_rows else 1]
    columns = {str(title): column.to_numpy for title, column in samples.items()}
    matrix = oriented(source, options, features.index, samples.index)
    return Contents(matrix, columns, only_label(list(columns)))


def is_anndata(root: Any) -> bool:
    return "obs" in root and "var" in root


def read_anndata(root: Any, options: Options) -> Contents:
    wanted = options.array or "X"
    spellings = (wanted, f"layers/{wanted}", f"{wanted}/X", f"{wanted}.X")
    matrices = (name for name in spellings if re.fullmatch(r"(raw[/.])?X|layers/.+", name))
    if (path := next((name for name in matrices if name in root), None)) is None:
        layers = [f"layers/{name}" for name in root.get("layers") or ()]
        raise _no_matrix(wanted, [*filter(root.__contains__, ("X", "raw/X", "raw.X")), *layers])
    samples, features = "obs", path[:4] + "var" if path.startswith("raw") else "var"
    if options.features_in_rows:
        samples, features = features, samples
    names = _column_names(root[samples])
    columns: dict[str, Any] = {name: partial(_column, root, samples, name) for name in names}
    label = only_label(names)
    with parsing("AnnData"):
        # An HDF5 file is closed by the time that these are asked for.
        for name in filter(None, (options.label, options.groups, options.id, label)):
            if (j := find_column(names, len(names), name)) is not None:
                columns[names[j]] = _column(root, samples, names[j])
        indexes = _index(root, features), _index(root, samples)
        return Contents(oriented(matrix_source(root[path]), options, *indexes), columns, label)


def _no_matrix(wanted: str, matrices: list[str]) -> ValueError:
    return ValueError(
        f"There is no matrix {wanted!r}. Choose from {some(matrices)} with --array (array=)."
    )


def matrix_source(node: Any) -> ColumnSource:
    if is_instance(node, "zarr", "Array"):
        return as_matrix(node).source
    if hasattr(node, "shape"):
        return spool_array(node)
    about = node.attrs
    n_rows, n_columns = map(int, about.get("shape", about.get("h5sparse_shape")))
    if "csr" in str(about.get("encoding-type", about.get("h5sparse_format"))):
        return spool_compressed_rows(node, n_columns)
    if is_instance(node, "zarr", "Group"):
        return StoredCscSource(node, n_rows)
    return Transposed(spool_compressed_rows(node, n_rows))


def _column_names(table: Any) -> list[str]:
    """Before AnnData 0.7, a table was one array of records."""
    if hasattr(table, "dtype"):
        return list(table.dtype.names[1:])
    return list(table.attrs.get("column-order", []))


def _index(root: Any, table: str) -> np.ndarray:
    node = root[table]
    name = node.dtype.names[0] if hasattr(node, "dtype") else node.attrs["_index"]
    return _column(root, table, name)


def _column(root: Any, table: str, name: str) -> np.ndarray:
    node = (root[table][...] if hasattr(root[table], "dtype") else root[table])[name]
    if not hasattr(node, "shape"):
        if "mask" in node:
            return np.where(node["mask"][:], np.array(None), _values(node["values"]))
        return _decode(node["codes"], node["categories"])
    for older in (f"{table}/__categories/{name}", f"uns/{name}_categories"):
        if older in root and node.dtype.kind in "iu":
            return _decode(node, root[older])
    return _values(node)


def _decode(codes: Any, categories: Any) -> np.ndarray:
    """Code −1 is a missing value."""
    return np.append(_values(categories).astype(object), np.array(None))[codes[:]]


def _values(node: Any) -> np.ndarray:
    return as_vector((node if hasattr(node, "shape") else node["values"])[:])
