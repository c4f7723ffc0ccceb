"""The one door through which data comes in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from distsel.data import ColumnSource, FeatureMatrix, as_block, as_matrix, as_vector, is_instance
from distsel.io._contents import Contents, Options, oriented, some
from distsel.io._labels import match_ids, tidy_labels
from distsel.io._location import Location, hiding_credentials
from distsel.io.formats._choose import read_label_file, read_location
from distsel.io.tables._roles import find_column, matching


def open_matrix(
    source: Any,
    *,
    array: str | None = None,
    features_in_rows: bool = False,
    missing: float | None = None,
    label: str | int | None = None,
    labels: Any = None,
    id: str | int | None = None,
    drop: str | Sequence[str] = (),
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    n_features: int | None = None,
    storage_options: dict[str, Any] | None = None,
) -> FeatureMatrix:
    """Open a file, a store or an array as a lazy matrix with names and labels.

    Stores, PLINK files and npy files are read in place. Other files are parsed once, and their
    values kept in a temporary file if they are large. docs/data.md describes each format.

    Parameters
    ----------
    source : path, fsspec URL, zarr array or group, NumPy, SciPy sparse, pandas or Dask array
    array : str, optional
        Which array, variable, layer or sheet is the matrix, if there is more than one.
    features_in_rows : bool, default=False
        Whether each row is a feature and each column a sample, as in gene tables.
    missing : number, optional
        A value that marks a missing cell, such as -1 in genotypes. NaN always does.
    label : str or int, optional
        The column with the samples' classes, by name or by number counted from 1. If `labels`
        is a file, a column of that file. By default, one with a name like "label" or "class".
    labels : path, array-like of shape (n_samples,), Series or dict, optional
        The classes, in place of any that the source holds. They are matched by sample ID if
        both sides have IDs.
    id : str, int or False, optional
        The column that names the rows. By default it is recognised; False says there is none.
    drop : str or list of str, optional
        Columns and features to leave out, by name, with the wildcards * and ?.
    header : bool, optional
    separator, decimal : str, optional
        Whether a table has a header, and its marks. By default they are recognised.
    encoding : str, default="utf-8"
    n_features : int, optional
        The width of a LIBSVM file whose last features are all zero.
    storage_options : dict, optional
        Passed to fsspec, for a URL.

    Examples
    --------
    >>> import numpy as np
    >>> open_matrix(np.zeros((3, 5), dtype="int8"), features_in_rows=True)
    <FeatureMatrix: 5 x 3, int8>
    """
    options = Options(
        array=array,
        features_in_rows=features_in_rows,
        missing=missing,
        label=label,
        labels=labels,
        id=id,
        drop=[drop] if isinstance(drop, str) else list(drop or ()),
        header=header,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        n_features=n_features,
        storage_options=storage_options,
    )
    return open_dataset(source, options).matrix


@dataclass(frozen=True)
class Dataset:
    """A matrix, the column that `Options.groups` names, and what the reader decided by itself."""

    matrix: FeatureMatrix
    groups: np.ndarray | None
    notes: list[str]


def open_dataset(source: Any, options: Options) -> Dataset:
    """`open_matrix`, for callers that also want the groups and the notes."""
    asked, file = options, None
    if isinstance(options.labels, str | PathLike):
        with reading(options.labels, options) as location:
            file = read_label_file(location, options)
        shared = file.shared_names(options) + [str(options.groups)] * file.has(options.groups)
        groups = None if file.has(options.groups) else options.groups
        options = replace(options, label=None, groups=groups, not_features=shared)
    elif options.labels is not None and options.label is not None:
        raise ValueError("Give either label, the name of a column, or labels, not both.")

    if isinstance(source, str | PathLike):
        with reading(source, options) as location:
            dataset = _finish(read_location(location, options), options)
    else:
        dataset = _finish(_read_object(source, options), options)
    matrix, grouping = dataset.matrix, dataset.groups
    if file is not None:
        labels, listed = file.match(matrix.sample_ids, len(matrix), asked.label, asked.groups)
        grouping = grouping if listed is None else listed
    elif options.labels is not None:
        labels = _given_labels(options.labels, matrix.sample_ids)
    else:
        return dataset
    matrix.labels = FeatureMatrix(matrix.source, labels=labels).labels
    return Dataset(matrix, grouping, dataset.notes)


@contextmanager
def reading(url: str | PathLike[str], options: Options) -> Iterator[Location]:
    """Name the file in any complaint about its contents."""
    with hiding_credentials(url, options.storage_options):
        location = Location(url, options.storage_options)
        try:
            yield location
        except ValueError as error:
            raise ValueError(f"{location}: {error}") from error.__cause__


def _read_object(source: Any, options: Options) -> Contents:
    if is_instance(source, "zarr", "Group"):
        from distsel.io.formats._zarr import read_store

        return read_store(source, options)
    if options.array is not None:
        raise ValueError(f"array={options.array!r} names an array in a file, which this is not.")
    named = options.label is not None or options.groups is not None or options.id or options.drop
    if named and is_instance(source, "pandas", "DataFrame"):
        from distsel.io.formats._frames import read_frame

        return read_frame(source, options)
    matrix = as_matrix(source)
    if options.features_in_rows:
        return Contents(oriented(matrix.source, options), matrix.sample_ids, matrix.feature_names)
    contents = Contents(matrix.source, matrix.feature_names, matrix.sample_ids, tidy=True)
    if matrix.labels is not None:
        contents.columns, contents.label = {"labels": matrix.labels}, "labels"
    return contents


def _finish(contents: Contents, options: Options) -> Dataset:
    """Apply the options that the reader has not, and that mean the same in every format."""
    source = contents.source
    if options.missing is not None:
        source = _with_missing_code(source, options.missing)
    matrix = FeatureMatrix(source, feature_names=contents.feature_names)
    left_out: list[int] = []

    def column(wanted: str | int) -> np.ndarray:
        names = list(contents.columns)
        if (j := find_column(names, 0, wanted)) is not None:
            values = contents.columns[names[j]]
            return values() if callable(values) else values
        if (j := find_column(_names(matrix), matrix.shape[1], wanted)) is None:
            known = some([*names, *(_names(matrix) or ())]) or f"numbered 1 to {matrix.shape[1]}"
            what = "row" if options.features_in_rows else "column"
            raise ValueError(f"There is no {what} {str(wanted)!r}. They are {known}.")
        left_out.append(j)
        part = source.subset(columns=np.array([j]))
        return as_block(part.read(), part).to_float().ravel()

    ids, labels, notes = contents.sample_ids, None, contents.notes
    if options.id and not contents.id_applied:
        ids = column(options.id)
        ids = tidy_labels(ids) if ids.dtype.kind == "f" else ids
    wanted = contents.label if options.label is None else options.label
    if wanted is not None and options.labels is None:
        labels = column(wanted)
        if left_out or not contents.tidy:
            labels = tidy_labels(labels, contents.na_is_missing)
        if options.label is None and wanted != "labels":
            notes = [*notes, f"Labels are from {wanted!r}."]
    groups = None if options.groups is None else column(options.groups)

    for pattern in (*options.drop, *options.not_features):
        found = matching(_names(matrix) or [], pattern)
        left_out += found
        if not found and pattern in options.drop and pattern not in contents.dropped:
            if matrix.feature_names is not None or not pattern.isdecimal():
                raise ValueError(f"Nothing to drop is named {pattern!r}. Wildcards are * and ?.")
            column(pattern)
    described = FeatureMatrix(source, sample_ids=ids, labels=labels)
    described.feature_names = matrix.feature_names
    if left_out:
        described = described[:, np.delete(np.arange(source.shape[1]), left_out)]
    return Dataset(described, groups, notes)


def _names(matrix: FeatureMatrix) -> list[str] | None:
    return None if matrix.feature_names is None else matrix.feature_names.tolist()


def _given_labels(labels: Any, ids: np.ndarray | None) -> np.ndarray:
    if isinstance(labels, Mapping):
        if ids is None:
            raise ValueError("The labels are given by sample ID, but the data has no IDs.")
        keys, labels = list(labels), list(labels.values())
    elif is_instance(labels, "pandas", "Series") and ids is not None:
        keys = [] if is_instance(labels.index, "pandas", "RangeIndex") else labels.index.tolist()
    else:
        keys = []
    if not keys or ids is None or (keys := list(map(str, keys))) == ids.tolist():
        return as_vector(labels)
    return as_vector(labels)[match_ids(ids.tolist(), keys, "the labels")]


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
