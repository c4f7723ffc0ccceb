"""The one door through which data comes in."""

from __future__ import annotations

from os import PathLike, fspath
from typing import Any

import numpy as np

from distsel.data import ColumnSource, FeatureMatrix, Transposed, as_matrix, as_vector, is_instance


def open_matrix(
    source: Any,
    *,
    array: str | None = None,
    features_in_rows: bool = False,
    missing: float | None = None,
    labels: Any = None,
    storage_options: dict[str, Any] | None = None,
) -> FeatureMatrix:
    """Open a matrix without reading its values.

    Parameters
    ----------
    source : path, fsspec URL, zarr array or group, NumPy, SciPy sparse, pandas or Dask array
    array : str, optional
        Which array of a zarr group is the matrix, if it holds more than one.
    features_in_rows : bool, default=False
        Whether each row is a feature and each column a sample, as in gene tables.
    missing : number, optional
        A value that marks a missing cell, such as -1 in genotypes. NaN always does.
    labels : array-like of shape (n_samples,), optional
        The samples' classes, in place of any that the source holds.
    storage_options : dict, optional
        Passed to fsspec, for a URL.

    Examples
    --------
    >>> import numpy as np
    >>> open_matrix(np.zeros((3, 5), dtype="int8"), features_in_rows=True)
    <FeatureMatrix: 5 x 3, int8>
    """
    if isinstance(source, str | PathLike) or is_instance(source, "zarr", "Group"):
        from distsel.io._store import read_store

        location = fspath(source) if isinstance(source, PathLike) else source
        matrix = read_store(location, array, features_in_rows, storage_options)
    elif array is not None:
        raise ValueError(f"array={array!r} names an array in a zarr group, which this is not.")
    else:
        matrix = _transposed(source) if features_in_rows else as_matrix(source)
    if missing is None and labels is None:
        return matrix
    return FeatureMatrix(
        matrix.source if missing is None else _with_missing_code(matrix.source, missing),
        feature_names=matrix.feature_names,
        sample_ids=matrix.sample_ids,
        labels=matrix.labels if labels is None else as_vector(labels),
    )


def _transposed(source: Any) -> FeatureMatrix:
    matrix = as_matrix(source)
    return FeatureMatrix(
        Transposed(matrix.source), feature_names=matrix.sample_ids, sample_ids=matrix.feature_names
    )


def _with_missing_code(source: ColumnSource, code: float) -> ColumnSource:
    code = np.asarray(code).item()
    if code != code:
        return source
    if source.sparse and code == 0:
        raise ValueError("missing=0 cannot be used with a sparse matrix, whose zeros are values.")
    if source.dtype.kind != "f":
        limits = np.iinfo(np.uint8 if source.dtype == bool else source.dtype)
        if not (limits.min <= code <= limits.max and code == int(code)):
            raise ValueError(f"missing={code} cannot occur in a matrix of dtype {source.dtype}.")
    marked = source.subset()
    marked.missing = code
    return marked
