"""Write a matrix as a store that is chunked for fast passes. docs/formats.md describes it."""

from __future__ import annotations

from os import PathLike, fspath
from typing import Any

import numpy as np

from distsel.data import ALL, ColumnSource, FeatureMatrix, as_matrix, as_vector
from distsel.io._atomic import staged
from distsel.io._open import open_matrix

# Large enough to hide zarr's cost per chunk, small enough that one column is cheap to read.
_CHUNK_BYTES = 8 * 2**20
_NARROWEST_CHUNK = 64
_VECTOR_CHUNK = 2**20
_PANEL_BYTES = 128 * 2**20


def write_matrix(
    path: str | PathLike[str],
    X: Any,
    *,
    labels: Any = None,
    feature_names: Any = None,
    sample_ids: Any = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> FeatureMatrix:
    """Write a matrix to a new zarr store, a piece at a time, and open it.

    The store keeps the dtype, keeps sparse data sparse, and appears whole or not at all.

    Parameters
    ----------
    path : path or fsspec URL
    X : FeatureMatrix, or NumPy, SciPy sparse, pandas, Dask or zarr array
    labels, feature_names, sample_ids : array-like, optional
        By default, those that `X` has.
    overwrite : bool, default=False
        Whether to replace a store at `path`. The old one stays until the new one is complete.
    storage_options : dict, optional
        Passed to fsspec, for a URL.
    """
    import zarr

    from distsel.io._store import FORMAT_VERSION, MARKER, zarr_store

    given = as_matrix(X)
    matrix = FeatureMatrix(
        given.source,
        labels=given.labels if labels is None else as_vector(labels),
        feature_names=given.feature_names if feature_names is None else feature_names,
        sample_ids=given.sample_ids if sample_ids is None else sample_ids,
    )
    if 0 in matrix.shape:
        raise ValueError(f"There is nothing to write: the matrix has shape {matrix.shape}.")
    _refuse_to_replace_other_folders(fspath(path), storage_options)
    with staged(path, overwrite=overwrite, storage_options=storage_options) as draft:
        group = zarr.create_group(zarr_store(draft, storage_options, read_only=False))
        (_write_sparse if matrix.source.sparse else _write_dense)(group, matrix.source)
        members = ["X"]
        for name in ("labels", "feature_names", "sample_ids"):
            if (vector := getattr(matrix, name)) is not None:
                _write_vector(group, name, _storable(vector))
                members.append(name)
        about = {"format": FORMAT_VERSION, "members": members, "missing": matrix.source.missing}
        group.attrs[MARKER] = about
    return open_matrix(path, storage_options=storage_options)


def _refuse_to_replace_other_folders(path: str, storage_options: dict[str, Any] | None) -> None:
    from fsspec.core import url_to_fs

    fs, path = url_to_fs(path, **(storage_options or {}))
    if fs.isdir(path):
        names = {entry.rsplit("/", 1)[-1] for entry in fs.ls(path, detail=False)}
        if names and not names & {"zarr.json", ".zgroup", ".zarray"}:
            raise FileExistsError(f"{path} exists, and is a folder of other files, not a store.")


def _create(group: Any, name: str, shape: tuple[int, ...], chunks: Any, dtype: Any) -> Any:
    from zarr.codecs import Crc32cCodec, ZstdCodec

    text = dtype is str
    return group.create_array(
        name,
        shape=shape,
        chunks=chunks,
        dtype=dtype if text else dtype.newbyteorder("="),
        compressors=[ZstdCodec(), Crc32cCodec()] if text else [Crc32cCodec()],
        config={"write_empty_chunks": True},
    )


def _write_dense(group: Any, source: ColumnSource) -> None:
    n_rows, n_columns = source.shape
    cells = _CHUNK_BYTES // source.dtype.itemsize
    height = _even_step(n_rows, cells // min(_NARROWEST_CHUNK, n_columns))
    width = _even_step(n_columns, cells // height)
    stored = _create(group, "X", source.shape, (height, width), source.dtype)
    step = width * (_PANEL_BYTES // _CHUNK_BYTES)
    for top in range(0, n_rows, height):
        for left in range(0, n_columns, step):
            panel = slice(top, top + height), slice(left, left + step)
            stored[panel] = source.read(*panel)


def _write_sparse(group: Any, source: ColumnSource) -> None:
    n_rows, n_columns = source.shape
    encoding = {"encoding-type": "csc_matrix", "encoding-version": "0.1.0", "shape": source.shape}
    stored = group.create_group("X", attributes=encoding)
    # A chunk is stored at its full length, however little of it is used.
    expected = n_rows * n_columns * source.cell_bytes / (source.dtype.itemsize + 4)
    chunks = (_even_step(max(int(expected), 1), _VECTOR_CHUNK),)
    data = _create(stored, "data", (0,), chunks, source.dtype)
    indices = _create(stored, "indices", (0,), chunks, np.dtype(np.int32))
    counts = [np.zeros(1, np.int64)]
    step = max(int(_PANEL_BYTES / (n_rows * source.cell_bytes)), 1)
    for left in range(0, n_columns, step):
        panel = source.read(ALL, slice(left, left + step))
        data.append(panel.data)
        indices.append(panel.indices)
        counts.append(np.diff(panel.indptr))
    _write_vector(stored, "indptr", np.cumsum(np.concatenate(counts)))


def _write_vector(group: Any, name: str, vector: np.ndarray) -> None:
    chunks = (_even_step(len(vector), _VECTOR_CHUNK),)
    dtype = str if vector.dtype == object else vector.dtype
    _create(group, name, vector.shape, chunks, dtype)[:] = vector


def _storable(vector: np.ndarray) -> np.ndarray:
    """Numbers as they are, and anything else as text, with "" for a missing entry."""
    import pandas as pd

    if vector.ndim != 1:
        raise ValueError(f"Labels must have one dimension, not shape {vector.shape}.")
    if vector.dtype.kind in "biuf":
        return vector
    series = pd.Series(vector.astype(str) if vector.dtype.kind == "S" else vector).infer_objects()
    if series.dtype.kind in "biuf":
        return series.to_numpy()
    return np.where(series.isna(), "", series.map(str).to_numpy(object))


def _even_step(length: int, most: int) -> int:
    """The step of at most `most` that wastes least of the last chunk."""
    return -(-length // -(-length // most))
