"""Write a matrix as a store that is chunked for fast passes. docs/formats.md describes it."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import product
from os import PathLike
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from distsel._credentials import hiding_credentials
from distsel.data import (
    VARIANT_FIELDS,
    ColumnSource,
    FeatureMatrix,
    NotHardCalls,
    as_matrix,
    is_survival,
    packed_length,
)
from distsel.engine import Progress, ProgressBar, in_order, missing_in, pieces, smallest_dtype
from distsel.io._atomic import atomic_output, exists_error
from distsel.io._contents import Options
from distsel.io._location import Location
from distsel.io._open import open_matrix, set_labels
from distsel.io.formats._zarr import MARKER, zarr_store

# Large enough to hide zarr's cost per chunk, small enough that one column is cheap to read.
_CHUNK_BYTES = 8 * 2**20
_NARROWEST_CHUNK = 64
_VECTOR_CHUNK = 2**20


def write_matrix(
    path: str | PathLike[str],
    X: Any,
    *,
    labels: Any = None,
    feature_names: Any = None,
    sample_ids: Any = None,
    dtype: Any = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
    verbose: bool = False,
) -> FeatureMatrix:
    """Write a matrix to a new zarr store, a piece at a time, and open it.

    The store keeps sparse data sparse and genotypes' hard calls at two bits. It appears whole or
    not at all.

    Parameters
    ----------
    path : path or fsspec URL
    X : FeatureMatrix, or NumPy, SciPy sparse, pandas, Dask or zarr array
    labels, feature_names, sample_ids : array-like, optional
        By default, those that `X` has. Labels in a Series or dict are matched by sample ID.
        Survival is a structured array or a DataFrame of "event" and "time".
    dtype : "smallest", "float32" or "float64", optional
        By default, that of `X`. "smallest" is the smallest that holds every value exactly.
    overwrite : bool, default=False
        Whether to replace a store of ours at `path`. It stays until the new one is complete.
    storage_options : dict, optional
        Passed to fsspec, for a URL.
    verbose : bool, default=False
        Whether to show a progress bar.
    """
    given = as_matrix(X)
    matrix = FeatureMatrix(
        given.source,
        feature_names=given.feature_names if feature_names is None else feature_names,
        sample_ids=given.sample_ids if sample_ids is None else sample_ids,
        family_ids=given.family_ids if sample_ids is None else None,
        variants=given.variants,
        counts=given.counts,
        labels=given.labels,
        labels_are_classes=given.labels_are_classes,
    )
    if labels is not None:
        set_labels(matrix, Options(labels=labels))
    source = matrix.source
    if 0 in matrix.shape:
        raise ValueError(f"There is nothing to write: the matrix has shape {matrix.shape}.")
    check_store_path(path, overwrite, storage_options)
    dtype = _stored_dtype(source, dtype)
    with (
        hiding_credentials(path, storage_options),
        atomic_output(path, overwrite=overwrite, storage_options=storage_options) as draft,
        ExitStack() as stack,
    ):
        bar = stack.enter_context(closing(ProgressBar("write"))) if verbose else None
        group = zarr.create_group(zarr_store(Location(draft, storage_options), read_only=False))

        packed, n_missing = _write_values(group, source, dtype, bar)
        vectors = _vectors(matrix)
        for name, vector in vectors.items():
            _write_vector(group, name, _storable(vector))
        group.attrs[MARKER] = {
            # The lowest that will do, so that earlier releases read all that they can.
            "format": 3 if packed else 2 if "event" in vectors else 1,
            "id": uuid.uuid4().hex,
            "members": ["calls" if packed else "X", *vectors],
            "missing": source.missing,
            "missing_cells": n_missing,
            "labels_are_classes": matrix.labels_are_classes,
        }
    return open_matrix(path, storage_options=storage_options)


def _write_values(
    group: Any, source: ColumnSource, dtype: np.dtype, bar: ProgressBar | None
) -> tuple[bool, int]:
    """Write the cells. Returns whether they are packed calls, and how many are missing."""

    def run(written: Iterator[tuple[int, int]]) -> int:
        done = n_missing = 0
        for cells, missing in written:
            done += cells
            n_missing += missing
            if bar:
                bar.show(Progress(done, source.shape[0] * source.shape[1]))
        return n_missing

    if source.packed and dtype == source.dtype:
        try:
            return True, run(_write_calls(group, source))
        except NotHardCalls:
            del group["calls"]
    write = _write_sparse if source.sparse else _write_dense
    return False, run(write(group, source, dtype))


def check_store_path(path: str | PathLike[str], overwrite: bool, storage_options: Any) -> None:
    """Refuse a path that exists, unless it is a store of ours and `overwrite` is set."""
    with hiding_credentials(path, storage_options):
        location = Location(path, storage_options)
        fs, root = location.fs, location.path.rstrip("/")
        fs.invalidate_cache()
        if not fs.exists(root):
            return
        names = {entry.rstrip("/").rsplit("/", 1)[-1] for entry in fs.ls(root, detail=False)}
        ours = set()
        if "zarr.json" in names and fs.isdir(root):
            about = json.loads(fs.cat_file(f"{root}/zarr.json")).get("attributes", {})
            if MARKER in about:
                ours = {"zarr.json", ".DS_Store", *about[MARKER].get("members", ())}
        if not names <= ours:
            raise FileExistsError(
                f"{location} exists, and is not a store that distsel wrote, or holds other files"
                " too. It is never replaced, even with --overwrite: choose another path."
            )
        if not overwrite:
            raise exists_error(location)


def _vectors(matrix: FeatureMatrix) -> dict[str, np.ndarray]:
    """The members of a store, other than the matrix."""
    names = ("labels", "feature_names", "sample_ids", "family_ids", "counts")
    vectors = {name: v for name in names if (v := getattr(matrix, name)) is not None}
    if "labels" in vectors and is_survival(vectors["labels"]):
        labels = vectors.pop("labels")
        vectors |= {"time": labels["time"], "event": labels["event"]}
    if matrix.variants is not None:
        vectors |= {f"variant_{name}": matrix.variants[name] for name in VARIANT_FIELDS}
    return vectors


def _stored_dtype(source: ColumnSource, asked: Any) -> np.dtype:
    if asked is None:
        return source.dtype.newbyteorder("=")
    if isinstance(asked, str) and asked == "smallest":
        return smallest_dtype(source)
    if asked not in (np.float32, np.float64, "float32", "float64"):
        raise ValueError(f"dtype must be 'smallest', 'float32' or 'float64', not {asked!r}.")
    return np.dtype(asked)


def _write_dense(group: Any, source: ColumnSource, dtype: np.dtype) -> Iterator[tuple[int, int]]:
    """Yield each piece's cells and missing cells."""
    n_rows, n_columns = source.shape
    cells = _CHUNK_BYTES // dtype.itemsize
    height = _even_step(n_rows, cells // min(_NARROWEST_CHUNK, n_columns))
    width = _even_step(n_columns, cells // height)
    array = _create_array(group, "X", source.shape, (height, width), dtype)

    def write(piece: Any) -> tuple[int, int]:
        values = piece.source.read()
        # zarr copies less if it is given one chunk at a time.
        for i, j in product(range(0, len(values), height), range(0, values.shape[1], width)):
            chunk = values[i : i + height, j : j + width]
            top, left = piece.top + i, piece.left + j
            array[top : top + len(chunk), left : left + chunk.shape[1]] = _convert(chunk, dtype)
        return values.size, missing_in(values, source)

    return in_order(write, pieces(source, height, width), most_threads=4)


def _write_calls(group: Any, source: ColumnSource) -> Iterator[tuple[int, int]]:
    n_rows, n_columns = source.shape
    length = packed_length(n_rows)
    width = _even_step(n_columns, max(_CHUNK_BYTES // length, 1))
    array = _create_array(group, "calls", (n_columns, length), (width, length), np.dtype(np.uint8))
    array.attrs["n_samples"] = n_rows
    # A piece is no narrower than the source's own chunks, which would be read again and again.
    edges = source.edges(1)
    widest = 1 if edges is None else int(np.diff(edges, append=n_columns).max())
    step = widest + -widest % width

    def write(left: int) -> tuple[int, int]:
        calls = source.subset(columns=slice(left, left + step)).read_calls().compacted()
        array[left : left + calls.shape[1]] = calls.to_bed()
        return n_rows * calls.shape[1], missing_in(calls, source)

    return in_order(write, range(0, n_columns, step), most_threads=4)


def _write_sparse(group: Any, source: ColumnSource, dtype: np.dtype) -> Iterator[tuple[int, int]]:
    n_rows, n_columns = source.shape
    encoding = {"encoding-type": "csc_matrix", "encoding-version": "0.1.0", "shape": source.shape}
    stored = group.create_group("X", attributes=encoding)
    # A chunk is stored at its full length, however little of it is used.
    expected = n_rows * n_columns * source.cell_bytes / (source.dtype.itemsize + 4)
    chunks = (_even_step(max(int(expected), 1), _VECTOR_CHUNK),)
    data = _create_array(stored, "data", (0,), chunks, dtype)
    indices = _create_array(stored, "indices", (0,), chunks, np.dtype(np.int32))
    counts = [np.zeros(1, np.int64)]
    for piece in pieces(source, n_rows, 1):
        values = piece.source.read()
        data.append(_convert(values.data, dtype))
        indices.append(values.indices)
        counts.append(np.diff(values.indptr))
        yield n_rows * values.shape[1], missing_in(values, source)
    _write_vector(stored, "indptr", np.cumsum(np.concatenate(counts)))


def _create_array(group: Any, name: str, shape: tuple[int, ...], chunks: Any, dtype: Any) -> Any:
    text = dtype is str
    return group.create_array(
        name,
        shape=shape,
        chunks=chunks,
        dtype=dtype if text else dtype.newbyteorder("="),
        compressors=[ZstdCodec(), Crc32cCodec()] if text else [Crc32cCodec()],
        config={"write_empty_chunks": True},
    )


def _even_step(length: int, most: int) -> int:
    """The step of at most `most` that wastes least of the last chunk."""
    return -(-length // -(-length // most))


def _convert(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    try:
        with np.errstate(over="raise"):
            return values.astype(dtype, copy=False)
    except FloatingPointError:
        raise ValueError(f"The matrix has values that are too large for {dtype}.") from None


def _write_vector(group: Any, name: str, vector: np.ndarray) -> None:
    chunks = (_even_step(len(vector), _VECTOR_CHUNK),)
    dtype = str if vector.dtype == object else vector.dtype
    _create_array(group, name, vector.shape, chunks, dtype)[:] = vector


def _storable(vector: np.ndarray) -> np.ndarray:
    """Numbers as they are, and anything else as text, with "" for a missing entry."""
    if vector.dtype.kind in "biuf" or (vector.dtype == object and set(map(type, vector)) == {str}):
        return vector

    import pandas as pd

    series = pd.Series(vector.astype(str) if vector.dtype.kind == "S" else vector).infer_objects()
    if series.dtype.kind in "biuf":
        return series.to_numpy()
    return np.where(series.isna(), "", series.map(str).to_numpy(object))
