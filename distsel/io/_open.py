"""The one door through which data comes in."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from distsel.data import FeatureMatrix
from distsel.identity import align_labels, join_features, join_samples
from distsel.io._choices import apply_options, check_options_were_used
from distsel.io._contents import Contents, Options
from distsel.io._location import expand, reading
from distsel.io.formats._choose import read_location, read_object


def open_matrix(
    source: Any,
    *,
    array: str | None = None,
    features_in_rows: bool | None = None,
    missing: float | str | Sequence[float | str] | None = None,
    na_is_class: bool = False,
    label: str | int | None = None,
    labels: Any = None,
    id: str | int | None = None,
    drop: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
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
    source : a path or fsspec URL, a list of them, or a pattern such as "chr*.bed"
        Several files are joined by columns. It may also be NumPy, SciPy sparse, pandas, Arrow,
        AnnData, Dask or zarr data.
    array : str, optional
        Which array, variable, layer or sheet is the matrix, if there is more than one.
    features_in_rows : bool, optional
        Whether each row is a feature and each column a sample, as in gene tables. By default,
        only in the layouts that are known to be so.
    missing : number, str or list of them, optional
        What marks a missing cell or label, such as -1 in genotypes. NaN always does.
    na_is_class : bool, default=False
        Whether the label NA, in a table of text, is a class and not a missing one.
    label : str or int, optional
        The column with the samples' classes, by name or by number counted from 1. If `labels`
        is a file, a column of that file. By default, one with a name like "label" or "class".
    labels : path, array-like of shape (n_samples,), Series or dict, optional
        The classes, in place of any that the source holds. They are matched by sample ID if
        both sides have IDs.
    id : str, int or False, optional
        The column that names the rows. By default it is recognised; False says there is none.
    drop, keep : str or list of str, optional
        Columns and features to leave out, or the only ones to use: names, with wildcards * and ?.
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
    given: dict[str, Any] = dict(locals())
    for name in ("missing", "drop", "keep"):
        value = () if given[name] is None else given[name]
        given[name] = [value] if np.isscalar(value) else list(value)
    return open_dataset(given.pop("source"), Options(**given)).matrix


@dataclass(frozen=True)
class Dataset:
    """A matrix, the column that `Options.groups` names, and what the reader decided by itself."""

    matrix: FeatureMatrix
    groups: np.ndarray | None
    notes: list[str]


def open_dataset(source: Any, options: Options) -> Dataset:
    """`open_matrix`, for callers that also want the groups and the notes."""
    if isinstance(options.labels, str | PathLike):
        return _open_with_labels_file(source, options)
    if options.labels is not None and options.label is not None:
        raise ValueError("Give either label, the name of a column, or labels, not both.")
    dataset = _read(source, options)
    if options.labels is not None:
        dataset.matrix.labels = align_labels(options.labels, dataset.matrix)
    return dataset


def _open_with_labels_file(source: Any, options: Options) -> Dataset:
    from distsel.io._sample_table import read_sample_table

    with reading(options.labels, options.storage_options) as location:
        header = read_sample_table(location, options.encoding, None, "PHENO")
    groups = options.groups if header.find(options.groups) is None else None
    shared = header.label_names(options)
    dataset = _read(source, replace(options, label=None, groups=groups, not_features=shared))
    with reading(options.labels, options.storage_options) as location:
        table = read_sample_table(location, options.encoding, dataset.matrix, "PHENO")
        labels, listed = table.labels(dataset.matrix, options)
        dataset.matrix.labels = align_labels(labels, dataset.matrix)
    return dataset if listed is None else replace(dataset, groups=listed)


def _read(source: Any, options: Options) -> Dataset:
    urls = source if isinstance(source, list | tuple) and source else [source]
    parts, titles = [], []
    if all(isinstance(url, str | PathLike) for url in urls):
        options = replace(options, files=expand(urls, options.storage_options))
        for url in options.files:
            with reading(url, options.storage_options) as location:
                parts.append(apply_options(read_location(location, options), options))
                titles.append(str(location))
    else:
        parts.append(apply_options(read_object(source, options), options))
    check_options_were_used(parts, options)
    if len(parts) == 1:
        return Dataset(parts[0].matrix, parts[0].columns.get("groups"), parts[0].notes)
    return _joined(parts, titles)


def _joined(parts: list[Contents], titles: list[str]) -> Dataset:
    """Files side by side. The columns of gene tables are samples, unless they are the same ones."""
    ids: list[Any] = [part.matrix.sample_ids for part in parts]
    in_rows = all(part.features_in_rows and part.matrix.sample_ids is not None for part in parts)
    join = join_samples if in_rows and set(ids[0]).isdisjoint(ids[1]) else join_features
    # Groups follow their samples just as labels do.
    grouped = [copy(part.matrix) for part in parts]
    for matrix, part in zip(grouped, parts, strict=True):
        matrix.labels = part.columns.get("groups")
    groups = join(grouped, titles).labels if any(part.columns for part in parts) else None
    notes = [*dict.fromkeys(n for part in parts for n in part.notes), f"Joined {len(parts)} files."]
    return Dataset(join([part.matrix for part in parts], titles), groups, notes)
