"""Files of named arrays: NumPy's and MATLAB's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from distsel._messages import some
from distsel.data import ColumnSource, NpySource, PinnedFile, Transposed, as_matrix
from distsel.engine import spool_array, spool_compressed_rows
from distsel.io._contents import Contents, Options, oriented, require
from distsel.io._location import Location, parsing
from distsel.io.tables._roles import label_like

_MATRIX_NAMES = ("x", "data", "fea")
_NEEDED = (*_MATRIX_NAMES, "gnd", "feature_names", "sample_ids", "class_names")


def read_npy(location: Location, options: Options) -> Contents:
    if not location.in_place:
        with parsing("NumPy"), location.open() as file:
            values = np.load(file)
        return Contents(oriented(as_matrix(values).source, options))
    pinned = PinnedFile(location.path)
    with parsing("NumPy"):
        mapped = np.load(location.path, mmap_mode="r")
    return Contents(oriented(NpySource(pinned, mapped), options))


def read_npz(location: Location, options: Options) -> Contents:
    with location.open() as file, parsing("NumPy"), np.load(file) as archive:
        if {"format", "shape", "data"} <= set(archive):
            file.seek(0)
            arrays = {"X": sparse.load_npz(file)}
        else:
            arrays = _readable(list(archive), archive.__getitem__, options)
    return _from_arrays(arrays, options, first_code=0)


def read_matlab(location: Location, options: Options) -> Contents:
    from scipy.io import matlab

    with location.open() as file, parsing("MATLAB"):
        if matlab.matfile_version(file)[0] < 2:
            load = partial(matlab.loadmat, file, simplify_cells=True, spmatrix=False)
            names = [name for name, *_ in matlab.whosmat(file)]
            arrays = _readable(names, lambda name: load(variable_names=[name])[name], options)
        else:
            with require("h5py", "hdf5").File(file) as root:
                names = [name for name in root if name[0] != "#"]
                arrays = _readable(names, lambda name: _hdf5_variable(root[name]), options)
    for name, array in arrays.items():
        if array.dtype.kind == "U":
            # The rows of a matrix of characters are padded to one length.
            arrays[name] = np.char.rstrip(array)
    return _from_arrays(arrays, options, first_code=1)


def _readable(
    names: list[str], read: Callable[[str], Any], options: Options, prefix: str = ""
) -> dict[str, Any]:
    """The arrays, and the fields of any structs. One that we never need may be unreadable."""
    arrays: dict[str, Any] = {}
    asked = (options.array, options.id, *options.sample_columns)
    for name in names:
        try:
            value = read(name)
            if isinstance(value, dict):
                arrays |= _readable(list(value), value.__getitem__, options, f"{prefix}{name}.")
            else:
                arrays[prefix + name] = value if hasattr(value, "dtype") else np.asarray(value)
        except Exception as error:
            if prefix + name in asked or name.lower() in _NEEDED or label_like([name]):
                raise ValueError(f"its array {prefix + name!r} cannot be read ({error})") from error
    return arrays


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


def _from_arrays(arrays: dict[str, Any], options: Options, first_code: int) -> Contents:
    matrices = [
        name
        for name, array in arrays.items()
        if len(array.shape) == 2 and array.dtype.kind in "biuf"
    ]
    if options.array is not None:
        chosen = [name for name in matrices if name == options.array]
    else:
        chosen = [name for name in matrices if name.lower() in _MATRIX_NAMES]
        chosen = chosen or [name for name in matrices if 1 not in arrays[name].shape]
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
    features, samples = vectors.pop("feature_names", None), vectors.pop("sample_ids", None)
    contents = Contents(oriented(source, options, features, samples), vectors)
    names = [name.rpartition(".")[2].replace("gnd", "label") for name in vectors]
    if len(found := label_like(names)) == 1:
        contents.label = list(vectors)[found[0]]
    if "class_names" in vectors and (label := contents.label or options.label) in vectors:
        vectors[label] = _named_classes(vectors[label], vectors.pop("class_names"), first_code)
        contents.categorical.add(str(label))
    return contents


def _named_classes(codes: np.ndarray, names: np.ndarray, first: int) -> np.ndarray:
    """Codes count from the language's `first`, unless one of them shows otherwise."""
    used = set(codes[codes == codes].tolist())
    for start in (first, 1 - first):
        named = dict(enumerate(names.tolist(), start))
        if used <= named.keys():
            return np.array(list(map(named.get, codes.tolist())), dtype=object)
    return codes
