"""Wrap what users pass as X or y, without reading X, and wrap what is read as blocks."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from os import PathLike
from typing import Any

import numpy as np
import scipy

from distsel.data._blocks import Block, spans
from distsel.data._calls import Calls, NotHardCalls
from distsel.data._columns import Columns
from distsel.data._counts import mark_counts
from distsel.data._dask_source import DaskSource, compute_vector, watched
from distsel.data._dense_block import DenseBlock
from distsel.data._joined_block import JoinedBlock
from distsel.data._matrix import FeatureMatrix, is_text, text_ids
from distsel.data._packed_block import PackedBlock
from distsel.data._sources import (
    ArraySource,
    ColumnSource,
    FrameSource,
    Index,
    check_cells,
    compose,
    is_instance,
    packed_apart,
)
from distsel.data._sparse_block import SparseBlock
from distsel.data._sparse_source import SparseSource
from distsel.data._standardized import Scaling, Standardized
from distsel.data._stored import ZarrSource, read_pinned

_READ_BYTES = 16 * 2**20


def as_matrix(X: Any) -> FeatureMatrix:
    """Wrap NumPy, SciPy sparse, pandas, Arrow, AnnData, Dask or zarr data, where it lies."""
    if isinstance(X, FeatureMatrix):
        return X
    if isinstance(X, str | PathLike):
        raise TypeError("X is a path. Open it first, with distsel.open_matrix(path).")
    if is_instance(X, "anndata", "AnnData"):
        if X.isbacked:
            raise TypeError("X is still in its file. Open it first, with distsel.open_matrix(X).")
        axes = {"feature_names": X.var_names, "sample_ids": X.obs_names}
        return mark_counts(FeatureMatrix(_array_source(X.X), **axes))
    if is_instance(X, "pyarrow", "Table"):
        X = X.to_pandas()
    if is_instance(X, "pandas", "DataFrame"):
        ids, families = index_ids(X.index)
        names = X.columns if is_text(X.columns) else None
        source = _frame_source(X)
        return FeatureMatrix(source, feature_names=names, sample_ids=ids, family_ids=families)
    if is_instance(X, "dask.dataframe", "DataFrame"):
        array = watched(lambda: X.to_dask_array(lengths=True))
        check_cells(array)
        return FeatureMatrix(DaskSource(array, X), feature_names=X.columns)
    names = getattr(X, "columns", None)
    return FeatureMatrix(_array_source(X), feature_names=names if isinstance(names, list) else None)


def index_ids(index: Any) -> tuple[Any, Any]:
    """The sample IDs in a pandas index, and PLINK's families if it has them, or else None.

    Only an unnamed 0, 1, 2, … holds no IDs.
    """
    if [str(name).lstrip("#").upper() for name in index.names] == ["FID", "IID"]:
        return text_ids(index.get_level_values(1)), text_ids(index.get_level_values(0))
    if index.nlevels > 1:
        first = index.get_level_values(0)
        return text_ids(first if first.is_unique else index.to_flat_index()), None
    if may_be_row_numbers(index) and np.array_equal(index, np.arange(len(index))):
        return None, None
    return text_ids(index), None


def may_be_row_numbers(index: Any) -> bool:
    """Whether a pandas index could be what filtering or shuffling has left of 0, 1, 2, …"""
    return index.name in (None, "__null_dask_index__") and index.dtype.kind in "iu"


def as_vector(values: Any) -> np.ndarray:
    """Labels or weights as a NumPy array, wherever they are held."""
    if is_instance(values, "zarr", "Array"):
        values = read_pinned(values)
    elif is_instance(values, "dask.base", "DaskMethodsMixin"):
        values = compute_vector(values)
    vector = np.asarray(values)
    if vector.dtype.kind == "U" and isinstance(values, list | tuple):
        # NumPy would turn a NaN among strings into the word "nan".
        mixed = np.asarray(values, dtype=object)
        return vector if all(isinstance(value, str) for value in mixed.flat) else mixed
    return vector.astype(object) if vector.dtype.kind == "T" else vector


def _array_source(X: Any) -> ColumnSource:
    make: Any = ArraySource
    if "scipy.sparse" in sys.modules and scipy.sparse.issparse(X):
        make = SparseSource
    elif is_instance(X, "dask.array", "Array"):
        make = DaskSource
    elif is_instance(X, "zarr", "Array"):
        make = ZarrSource
    elif np.ma.is_masked(X):
        X = X.astype(np.result_type(X.dtype, np.float32)).filled(np.nan)
    else:
        X = np.asarray(X)
        if X.dtype.kind == "O":
            X = X.astype(np.float64)
    check_cells(X)
    return make(X)


def _frame_source(frame: Any) -> ColumnSource:
    import pandas as pd

    # Most frames have one dtype, and comparing is much quicker than hashing.
    every = frame.dtypes.tolist()
    dtypes = set(every[:1] if every and every.count(every[0]) == len(every) else every)
    if dtypes and all(isinstance(d, pd.SparseDtype) and d.fill_value == 0 for d in dtypes):
        return _array_source(frame.sparse.to_coo())
    if other := {dtype for dtype in dtypes if dtype.kind not in "biuf"}:
        for name, column in frame.loc[:, frame.dtypes.isin(other).to_numpy()].items():
            if not holds_numbers(column):
                raise ValueError(
                    f"Column {name!r} holds {column.dtype} values, not numbers: drop or encode it."
                )
    if not all(isinstance(dtype, np.dtype) and dtype not in other for dtype in dtypes):
        return FrameSource(frame, np.dtype(np.float64))
    if len(dtypes) > 1:
        return FrameSource(frame, np.result_type(*dtypes))
    return _array_source(frame.to_numpy())


def holds_numbers(column: Any) -> bool:
    if column.dtype.kind in "mMc":
        return False
    try:
        column.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        return False
    return True


def read_block(source: ColumnSource) -> Block:
    """Read all of a source, which is usually a subset of a larger one."""
    return assemble_block(source, lambda part: part.read_calls(), lambda part: part.read())


def assemble_block(
    source: ColumnSource,
    read_calls: Callable[[ColumnSource], Calls],
    read: Callable[[ColumnSource], Any],
) -> Block:
    """`read_block`, with other ways to get all of a part's calls or values."""
    if parts := packed_apart(source):
        # A store of bytes may hold more than hard calls after all.
        with suppress(NotHardCalls):
            blocks = [as_block((read_calls if p.packed else read)(p), p) for p in parts]
            return blocks[0] if source.packed else JoinedBlock(blocks, source)
    return as_block(read(source), source)


def read_columns(source: ColumnSource, positions: np.ndarray, indices: np.ndarray) -> Columns:
    """`Block.columns`, read on their own from the source."""
    if len(positions) == 0:
        return Columns(source.shape[0])
    return read_block(source.narrowed(columns=positions)).columns(
        np.arange(len(positions)), indices
    )


def read_tiles(
    source: ColumnSource, scaling: Scaling, depth: int, other_rows: int = 0
) -> Iterator[tuple[Index, Standardized]]:
    """`Block.tiles` of whole columns, from a source that may be too large to read at once.

    They are narrow enough for the same columns of `other_rows` more rows to be held beside them.
    """
    n_rows, width = source.shape
    column_bytes = (n_rows + other_rows) * source.cell_bytes * (8 / source.dtype.itemsize)
    for part in spans(width, int(_READ_BYTES / (column_bytes + 8))):
        block = read_block(source.narrowed(columns=part))
        for span, tile in block.tiles(scaling[part], 1, depth):
            yield compose(part, span, width), tile


def as_block(values: Any, source: ColumnSource) -> Block:
    """The block of values that were read from `source`."""
    if isinstance(values, Calls):
        return PackedBlock(values, source)
    return (SparseBlock if source.sparse else DenseBlock)(values, source)
