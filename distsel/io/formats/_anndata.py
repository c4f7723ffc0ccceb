"""AnnData objects, and their layout in HDF5 or zarr. Only dense HDF5 is not read in place."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.data import ColumnSource, PinnedFile, as_matrix, as_vector, is_instance, mark_counts
from distsel.engine import spool_array
from distsel.io._contents import Contents, Options, oriented, require
from distsel.io._labels import is_categorical
from distsel.io._location import Location, parsing
from distsel.io.formats._compressed import compressed_columns, compressed_rows
from distsel.io.formats._tenx import read_tenx_hdf5
from distsel.io.tables._roles import find_column, only_label


def read_hdf5(location: Location, options: Options) -> Contents:
    h5py = require("h5py", "hdf5")
    pin = PinnedFile(location.path) if location.in_place else None
    with location.open() as file:
        with parsing("HDF5"):
            root = h5py.File(file)
        with root:
            return (read_anndata if is_anndata(root) else read_tenx_hdf5)(root, options, pin)


def read_anndata_object(data: Any, options: Options) -> Contents:
    name = (options.array or "X").removeprefix("layers/").removesuffix("/X")
    holder = data.raw if name == "raw" and name not in data.layers else data
    if name not in ("X", "raw", *data.layers) or holder is None:
        raise _no_matrix(name, ["X", *["raw"] * (data.raw is not None), *data.layers])
    values = holder.X if name not in data.layers else data.layers[name]  # noqa: SIM401
    # A backed matrix is still in its file.
    values = getattr(values, "group", values)
    # A file that is open for writing may not have all of the changes yet.
    is_settled = data.isbacked and getattr(getattr(values, "file", None), "mode", None) == "r"
    pin = PinnedFile(data.filename) if is_settled else None
    source = matrix_source(values, pin) if hasattr(values, "attrs") else as_matrix(values).source
    features, samples = holder.var, data.obs
    if options.features_in_rows:
        features, samples = samples, features
    columns = {str(title): column.to_numpy for title, column in samples.items()}
    matrix = mark_counts(oriented(source, options, features.index, samples.index))
    categorical = {str(title) for title, column in samples.items() if is_categorical(column)}
    return Contents(matrix, columns, only_label(list(columns)), categorical=categorical)


def is_anndata(root: Any) -> bool:
    return "obs" in root and "var" in root


def read_anndata(root: Any, options: Options, pin: PinnedFile | None = None) -> Contents:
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
    label, categorical = only_label(names), set()
    with parsing("AnnData"):
        # An HDF5 file is closed by the time that these are asked for.
        for name in filter(None, (*options.sample_columns, options.id, label)):
            if (j := find_column(names, len(names), name)) is not None:
                columns[names[j]] = _column(root, samples, names[j])
                if _categories(root, samples, names[j]) is not None:
                    categorical.add(str(names[j]))
        indexes = _index(root, features), _index(root, samples)
        matrix = mark_counts(oriented(matrix_source(root[path], pin), options, *indexes))
    return Contents(matrix, columns, label, categorical=categorical)


def _no_matrix(wanted: str, matrices: list[str]) -> ValueError:
    return ValueError(
        f"There is no matrix {wanted!r}. Choose from {some(matrices)} with --array (array=)."
    )


def matrix_source(node: Any, pin: PinnedFile | None = None) -> ColumnSource:
    """`pin` is the local file of an HDF5 node."""
    if is_instance(node, "zarr", "Array"):
        return as_matrix(node).source
    if hasattr(node, "shape"):
        return spool_array(node)
    about = node.attrs
    n_rows, n_columns = map(int, about.get("shape", about.get("h5sparse_shape")))
    by_rows = "csr" in str(about.get("encoding-type", about.get("h5sparse_format")))
    return (compressed_rows if by_rows else compressed_columns)(node, n_rows, n_columns, pin)


def _column_names(table: Any) -> list[str]:
    """Before AnnData 0.7, a table was one array of records."""
    if hasattr(table, "dtype"):
        return list(table.dtype.names[1:])
    return list(table.attrs.get("column-order", []))


def _index(root: Any, table: str) -> np.ndarray:
    node = root[table]
    name = node.dtype.names[0] if hasattr(node, "dtype") else node.attrs["_index"]
    if is_instance(names := _node(root, table, name), "h5py", "Dataset") and names.dtype == object:
        # A million barcodes are decoded much sooner here than one by one as IDs.
        return names.asstr("utf-8")[:]
    return _column(root, table, name)


def _node(root: Any, table: str, name: str) -> Any:
    return (root[table][...] if hasattr(root[table], "dtype") else root[table])[name]


def _categories(root: Any, table: str, name: str) -> Any:
    """What a column's codes stand for, or None if it is not categorical."""
    node = _node(root, table, name)
    if not hasattr(node, "shape"):
        return node.get("categories")
    older = (f"{table}/__categories/{name}", f"uns/{name}_categories")
    return next((root[path] for path in older if path in root and node.dtype.kind in "iu"), None)


def _column(root: Any, table: str, name: str) -> np.ndarray:
    node = _node(root, table, name)
    if (categories := _categories(root, table, name)) is not None:
        return _decode(node if hasattr(node, "shape") else node["codes"], categories)
    if hasattr(node, "shape"):
        return _values(node)
    return np.where(node["mask"][:], np.array(None), _values(node["values"]))


def _decode(codes: Any, categories: Any) -> np.ndarray:
    """Code −1 is a missing value."""
    return np.append(_values(categories).astype(object), np.array(None))[codes[:]]


def _values(node: Any) -> np.ndarray:
    return as_vector((node if hasattr(node, "shape") else node["values"])[:])
