"""`open_matrix`: read each source, apply the options, join the parts and attach the labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from distsel.data import FeatureMatrix, declared_counts, is_instance
from distsel.identity import align_labels, join_files
from distsel.io._choices import apply_options, check_options_were_used
from distsel.io._contents import Contents, Options
from distsel.io._labels import as_categories, as_numeric, is_categorical
from distsel.io._location import expand, reading
from distsel.io._survival import read_survival
from distsel.io.formats._choose import read_location, read_object
from distsel.io.tables._roles import require_column


def open_matrix(
    source: Any,
    *,
    array: str | None = None,
    features_in_rows: bool | None = None,
    missing: float | str | Sequence[float | str] | None = None,
    na_is_class: bool = False,
    label: str | int | None = None,
    labels: Any = None,
    time: str | int | None = None,
    event: str | int | None = None,
    event_value: float | str | Sequence[float | str] | None = None,
    id: str | int | None = None,
    drop: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    n_features: int | None = None,
    counts: bool | None = None,
    storage_options: dict[str, Any] | None = None,
) -> FeatureMatrix:
    """Open a file, a store or an array as a lazy matrix with names and labels.

    Stores, PLINK files and npy files are read in place. Other files are parsed once, and their
    values kept in a temporary file if they are large. docs/data.md describes each format.

    Parameters
    ----------
    source : a path or fsspec URL, a list of them, or a pattern such as `"chr*.bed"`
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
        The column with the classes or numbers to predict, by name or by number counted from 1.
        If `labels` is a file, a column of that file. By default, one named like "label".
    labels : path, array-like of shape (n_samples,), Series, DataFrame or dict, optional
        The labels, in place of any that the source holds. They are matched by sample ID if
        both sides have IDs.
    time, event : str or int, optional
        In place of `label`, the columns of a survival outcome: the time of the event or of the
        last follow-up, and which of the two it is, as in 1 and 0, or dead and alive.
    event_value : number, str or list of them, optional
        Which values of `event` are events, where that is not recognised. Others are censored.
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
    counts : bool, optional
        Whether the values are sequencing counts, which a fit normalises for depth. By default,
        only the whole numbers of 10x, featureCounts, HTSeq and AnnData are.
    storage_options : dict, optional
        Passed to fsspec, for a URL.

    Examples
    --------
    >>> import numpy as np
    >>> open_matrix(np.zeros((3, 5), dtype="int8"), features_in_rows=True)
    <FeatureMatrix: 5 x 3, int8>
    """
    given: dict[str, Any] = dict(locals())
    for name in ("missing", "drop", "keep", "event_value"):
        value = () if given[name] is None else given[name]
        given[name] = [value] if np.isscalar(value) else list(value)
    return open_dataset(given.pop("source"), Options(**given)).matrix


@dataclass(frozen=True)
class Dataset:
    """A matrix, its "groups" and "strata" if asked for, and what the reader decided by itself."""

    matrix: FeatureMatrix
    groupings: dict[str, np.ndarray]
    notes: list[str]

    @property
    def groups(self) -> np.ndarray | None:
        return self.groupings.get("groups")


def open_dataset(source: Any, options: Options) -> Dataset:
    """`open_matrix`, for callers that also want the groups, the strata and the notes."""
    _check_outcome_options(options)
    if isinstance(options.labels, str | PathLike):
        dataset = _open_with_labels_file(source, options)
    elif options.labels is None:
        dataset = _read(source, options)
    else:
        dataset = _open_with_labels(source, options)
    if options.counts is not None:
        none = np.zeros(dataset.matrix.shape[1], bool)
        dataset.matrix.counts = declared_counts(dataset.matrix) if options.counts else none
    labels = dataset.matrix.labels
    if options.numeric_labels and labels is not None and labels.dtype.kind in "OU":
        dataset.matrix.labels = as_numeric(labels, options)
    if "strata" in dataset.groupings:
        dataset.groupings["strata"] = as_categories(dataset.groupings["strata"], options)
    return dataset


def _open_with_labels(source: Any, options: Options) -> Dataset:
    if options.label is not None:
        raise ValueError("Give either label, the name of a column, or labels, not both.")
    if options.time is not None and not is_instance(options.labels, "pandas", "DataFrame"):
        raise ValueError("With labels, time and event name columns of a file or of a DataFrame.")
    own = replace(options, time=None, event=None, not_features=[*map(str, options.outcome_columns)])
    dataset = _read(source, own)
    set_labels(dataset.matrix, options, source)
    return dataset


def set_labels(matrix: FeatureMatrix, options: Options, source: Any = None) -> None:
    """Give the matrix `options.labels`, which are in memory. It was made from `source`."""
    labels = options.labels
    matrix.labels_are_classes = is_categorical(labels)
    if not is_instance(labels, "pandas", "DataFrame") or labels.shape[1] == 1:
        matrix.labels = align_labels(labels, matrix, source)
        return
    options = replace(options, time=options.time or "time", event=options.event or "event")
    names = list(map(str, labels.columns))
    places = (require_column(names, len(names), name) for name in options.outcome_columns)
    times, events = (align_labels(labels.iloc[:, j], matrix, source) for j in places)
    matrix.labels, _ = read_survival(times, events, options)


def _check_outcome_options(options: Options) -> None:
    if (options.time is None) != (options.event is None):
        raise ValueError(
            "Survival needs two columns: give both --time and --event (time=, event=)."
        )
    if options.time is None:
        if options.event_value:
            raise ValueError("--event-value (event_value=) needs --time and --event.")
    elif options.label is not None:
        raise ValueError("Give either --label (label=), or --time and --event, not both.")
    elif str(options.time).casefold() == str(options.event).casefold():
        raise ValueError(f"The time and the event cannot both be the column {options.time!r}.")


def _open_with_labels_file(source: Any, options: Options) -> Dataset:
    from distsel.io._sample_table import read_sample_table

    with reading(options.labels, options.storage_options) as location:
        header = read_sample_table(location, options.encoding, None)
    # The options that name columns of the labels file do not apply to the data.
    elsewhere: dict[str, Any] = dict.fromkeys(["label", "time", "event"])
    elsewhere |= dict.fromkeys(header.groupings(options))
    only_groups = options.time is None and header.only_groups(options)
    if only_groups:
        elsewhere["labels"] = None
    dataset = _read(source, replace(options, **elsewhere, not_features=header.label_names(options)))
    matrix = dataset.matrix
    with reading(options.labels, options.storage_options) as location:
        table = read_sample_table(location, options.encoding, matrix)
        if options.time is not None:
            labels, note = table.survival(matrix, options)
            dataset.notes.append(note)
            matrix.labels = align_labels(labels, matrix)
        elif not only_groups:
            labels, matrix.labels_are_classes = table.labels(matrix, options)
            matrix.labels = align_labels(labels, matrix)
        for role, j in table.groupings(options).items():
            dataset.groupings[role] = table.column(j)[table.rows_of(matrix)]
    return dataset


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
        return Dataset(parts[0].matrix, parts[0].columns, parts[0].notes)
    return _join(parts, titles, options)


def _join(parts: list[Contents], titles: list[str], options: Options) -> Dataset:
    in_rows = all(part.features_in_rows for part in parts)
    matrix = join_files([part.matrix for part in parts], titles, in_rows)
    groupings: dict[str, Any] = {}
    for role in options.groupings:
        # Groups must follow their samples just as labels do, so they are joined as labels.
        first = next(part for part in parts if role in part.columns)
        for part in parts:
            part.matrix.labels = part.columns.get(role) if in_rows or part is first else None
        groupings[role] = join_files([part.matrix for part in parts], titles, in_rows).labels
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    return Dataset(matrix, groupings, [*notes, f"Joined {len(parts)} files."])
