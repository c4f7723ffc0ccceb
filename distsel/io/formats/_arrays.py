"""Files of named arrays: NumPy's and MATLAB's."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from distsel.data import ColumnSource, Transposed, as_matrix
from distsel.io._contents import Contents, Options, oriented, require, some
from distsel.io._location import Location, parsing
from distsel.io._spool import Band, Spool, spool_array
from distsel.io.tables._roles import label_like

_MATRIX_NAMES = ("x", "data", "fea")


def read_npy(location: Location, options: Options) -> Contents:
    with parsing("NumPy"):
        if location.in_place:
            values = np.load(location.path, mmap_mode="r")
        else:
            with location.open() as file:
                values = np.load(file)
    return Contents(oriented(as_matrix(values).source, options))


def read_npz(location: Location, options: Options) -> Contents:
    with location.open() as file, parsing("NumPy"), np.load(file) as archive:
        if {"format", "shape", "data"} <= set(archive):
            file.seek(0)
            arrays = {"X": sparse.load_npz(file)}
        else:
            arrays = dict(archive)
    return _from_arrays(arrays, options)


def read_matlab(location: Location, options: Options) -> Contents:
    from scipy.io import matlab

    with location.open() as file, parsing("MATLAB"):
        if matlab.matfile_version(file)[0] < 2:
            arrays = dict(_fields(matlab.loadmat(file, simplify_cells=True, spmatrix=False)))
        else:
            with require("h5py", "hdf5").File(file) as root:
                arrays = {name: _hdf5_variable(root[name]) for name in root if name[0] != "#"}
    return _from_arrays(arrays, options)


def spool_compressed_rows(group: Any, width: int) -> Spool:
    """A CSR matrix from the stored `data`, `indices` and `indptr` that `group` holds."""
    indptr = group["indptr"][:].astype(np.int64)
    tops = [*np.flatnonzero(np.diff(indptr[:-1] // 2**22, prepend=-1)), len(indptr) - 1]

    def band(top: int, bottom: int) -> Band:
        cells = slice(int(indptr[top]), int(indptr[bottom]))
        starts = indptr[top : bottom + 1] - indptr[top]
        arrays = (group["data"][cells], group["indices"][cells], starts.astype(np.int32))
        values = sparse.csr_array(arrays, shape=(bottom - top, width))
        values.check_format()
        return Band(values)

    return Spool(map(band, tops[:-1], tops[1:]))


def _fields(struct: dict[str, Any], prefix: str = "") -> Any:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}.")
        elif not name.startswith("__"):
            yield prefix + name, value if sparse.issparse(value) else np.asarray(value)


def _hdf5_variable(node: Any) -> Any:
    """A variable of MATLAB 7.3, which stores each array transposed."""
    if "MATLAB_sparse" in node.attrs:
        parts = {"data": node["data"], "indices": node["ir"], "indptr": node["jc"]}
        return Transposed(spool_compressed_rows(parts, int(node.attrs["MATLAB_sparse"])))
    kind = node.attrs.get("MATLAB_class")
    if kind == b"char":
        return np.array(["".join(map(chr, row)) for row in node[:].T])
    if kind == b"cell":
        return np.concatenate([_hdf5_variable(node.file[cell]) for cell in node[:].ravel()])
    if not hasattr(node, "shape"):
        return np.empty(0)
    return (
        Transposed(spool_array(node)) if node.ndim == 2 and 1 not in node.shape else node[:].ravel()
    )


def _from_arrays(arrays: dict[str, Any], options: Options) -> Contents:
    matrices = [
        name
        for name, array in arrays.items()
        if len(array.shape) == 2 and array.dtype.kind in "biuf"
    ]
    if options.array is not None:
        chosen = [name for name in matrices if name == options.array]
    else:
        chosen = [name for name in matrices if name.lower() in _MATRIX_NAMES] or [
            name for name in matrices if 1 not in arrays[name].shape
        ]
    if len(chosen) != 1:
        raise ValueError(
            f"There is no {f'matrix {options.array!r}' if options.array else 'single matrix'}."
            f" The matrices are: {some(matrices) or 'none'}. Name one with --array (array=)."
        )
    matrix = arrays[chosen[0]]
    source = matrix if isinstance(matrix, ColumnSource) else as_matrix(matrix).source
    vectors = {
        name: array.ravel()
        for name, array in arrays.items()
        if isinstance(array, np.ndarray) and array.size in array.shape and name != chosen[0]
    }
    contents = Contents(oriented(source, options), columns=vectors)
    contents.feature_names = vectors.pop("feature_names", None)
    contents.sample_ids = vectors.pop("sample_ids", None)
    names = [name.rpartition(".")[2].replace("gnd", "label") for name in vectors]
    if len(found := label_like(names)) == 1:
        contents.label = label = list(vectors)[found[0]]
        if "class_names" in vectors:
            vectors[label] = _named_classes(vectors[label], vectors.pop("class_names"))
    return contents


def _named_classes(codes: np.ndarray, names: np.ndarray) -> np.ndarray:
    indexes = codes.dtype.kind in "iu" and codes.min() >= 0 and codes.max() < len(names)
    return names[codes] if indexes else codes
