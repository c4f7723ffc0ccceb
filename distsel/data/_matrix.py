"""The lazy, labelled matrix that every estimator takes."""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from distsel.data._labels import as_labels
from distsel.data._sources import ALL, ColumnSource, Index, positions

_DASK_CHUNK_BYTES = 64 * 2**20
_OF_FEATURES = ("feature_names", "variants", "counts")


class FeatureMatrix:
    """A samples x features matrix that is read only where and when it is needed.

    Get one from `open_matrix` or `write_matrix`. `matrix[rows, columns]` is another lazy
    matrix; either index may be a slice, positions, a boolean mask, or names.

    Attributes
    ----------
    shape : (n_samples, n_features)
    dtype
        The stored dtype.
    feature_names, sample_ids : arrays of str, or None
        A repeated feature name is told apart by a suffix: "TP53", "TP53 (2)".
    labels : array of length n_samples, or None
        Classes, numbers, or for survival a structured array of "event" and "time". A missing
        label is None or NaN, or has a time of NaN.
    labels_are_classes : bool
        Whether the source says so, as a categorical column does. Numbers alone do not tell.
    family_ids : array of str, or None
        PLINK's FIDs, unless they are part of `sample_ids`.
    variants : structured array of length n_features, or None
        For genotypes: "chromosome", "position", "id", the "effect_allele" that is counted, and
        the "other_allele".
    counts : array of bool of length n_features, or None if that is not known
        Which columns hold sequencing counts, and so are normalised in a fit.
    keeps_rare_variants : bool
        Whether selectors may pick variants below the usual minor allele count. It is set by
        `filter_genotypes` with a `mac` of your own.
    """

    ndim = 2
    keeps_rare_variants = False
    _vectors: tuple[str, ...] = (*_OF_FEATURES, "sample_ids", "family_ids", "labels")

    def __init__(
        self,
        source: ColumnSource,
        *,
        feature_names: Any = None,
        sample_ids: Any = None,
        labels: Any = None,
        family_ids: Any = None,
        variants: np.ndarray | None = None,
        labels_are_classes: bool = False,
        counts: np.ndarray | None = None,
    ) -> None:
        n_samples, n_features = source.shape
        self.source, self.variants, self.counts = source, variants, counts
        self.feature_names = None
        if feature_names is not None:
            self.feature_names = _distinct_names(feature_names, n_features)
        self.sample_ids = _names(sample_ids, n_samples, "sample IDs")
        self.family_ids = _names(family_ids, n_samples, "family IDs")
        self.labels = None if labels is None else as_labels(labels)
        self.labels_are_classes = labels_are_classes
        if self.labels is not None:
            check_label_count(self.labels, source.shape)

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        kind = "sparse " if self.source.sparse else ""
        return f"<FeatureMatrix: {len(self):,} x {self.shape[1]:,}, {kind}{self.dtype}>"

    def __getitem__(self, key: Any) -> FeatureMatrix:
        if not isinstance(key, tuple):
            key = (key, ALL)
        if len(key) != 2:
            raise IndexError(f"A FeatureMatrix takes [rows, columns], not {len(key)} indices.")
        rows = _as_index(key[0], self.shape[0], lambda: _places(self.sample_ids), "sample")
        columns = self._column_index(key[1])
        part = copy(self)
        vars(part).pop("_feature_places", None)
        part.source = self.source.subset(rows, columns)
        for name in self._vectors:
            if (vector := getattr(self, name)) is not None:
                setattr(part, name, vector[columns if name in _OF_FEATURES else rows])
        return part

    def column_positions(self, key: Any) -> np.ndarray:
        """The positions of the columns that a slice, positions, a mask or names pick out."""
        try:
            index = self._column_index(sorted(key) if isinstance(key, set) else key)
        except LookupError as error:
            raise ValueError(*error.args) from None
        return positions(index, self.shape[1])

    def _column_index(self, key: Any) -> Index:
        return _as_index(key, self.shape[1], lambda: self._feature_places, "feature")

    @cached_property
    def _feature_places(self) -> dict[str, int]:
        return _places(self.feature_names)

    def to_numpy(self) -> np.ndarray:
        """Read the whole matrix into a dense array of the stored dtype."""
        return _read_dense(self.source, ALL, ALL)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.to_numpy(), dtype=dtype, copy=copy)

    def to_dask(self) -> Any:
        """A dense, lazy Dask array of the stored dtype, chunked along the source's chunks."""
        import dask.array as da

        natural = tuple(
            (length,) if (edges := self.source.edges(axis)) is None else _sizes(edges, length)
            for axis, length in enumerate(self.shape)
        )
        chunks = da.core.normalize_chunks(
            "auto", self.shape, _DASK_CHUNK_BYTES, self.dtype, previous_chunks=natural
        )
        # A fresh name, because a store may be rewritten in place.
        name = f"read-matrix-{uuid.uuid4().hex}"
        meta = np.empty((0, 0), self.dtype)
        return da.from_array(self, chunks, name=name, getitem=_read_chunk, fancy=False, meta=meta)


def check_label_count(labels: np.ndarray, shape: tuple[int, int]) -> None:
    """Refuse labels that do not pair off with the rows."""
    if len(labels) == shape[0]:
        return
    message = (
        f"Found inconsistent numbers of samples: {len(labels):,} labels for {shape[0]:,} rows."
    )
    if len(labels) == shape[1]:
        message += (
            " The labels match the columns: if the samples are in the columns, use"
            " open_matrix(..., features_in_rows=True) or --features-in-rows."
        )
    raise ValueError(message)


def _read_dense(source: ColumnSource, rows: Index, columns: Index) -> np.ndarray:
    values = source.read(rows, columns)
    return values.toarray() if source.sparse else values


def _read_chunk(matrix: FeatureMatrix, key: tuple[slice, slice]) -> np.ndarray:
    return _read_dense(matrix.source, *key)


def _sizes(edges: np.ndarray, length: int) -> tuple[int, ...]:
    return tuple(np.diff(edges, append=length).tolist()) or (0,)


def is_text(names: Any) -> bool:
    """Whether these are a pandas index of strings only."""
    return getattr(names, "inferred_type", None) == "string" and not names.hasnans


def text_ids(ids: Any) -> np.ndarray:
    """IDs as str, alike whether they come as text, as bytes or as whole numbers of any dtype."""
    return _texts(ids, _text_id)


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _text_id(value: Any) -> str:
    is_whole = isinstance(value, float | np.floating) and value.is_integer()
    return _text(int(value) if is_whole else value)


def _texts(values: Any, convert: Callable[[Any], str]) -> np.ndarray:
    texts = np.array(values, dtype=object)
    if is_text(values) or texts.ndim != 1 or set(map(type, texts)) <= {str}:
        return texts
    return np.fromiter(map(convert, texts), dtype=object, count=len(texts))


def _names(names: Any, length: int, what: str, convert: Callable[[Any], str] = _text_id) -> Any:
    if names is None:
        return None
    names = _texts(names, convert)
    if names.shape != (length,):
        raise ValueError(f"The matrix needs {length:,} {what}, but got {names.size:,}.")
    return names


def _distinct_names(given: Any, length: int) -> np.ndarray:
    """Feature names as str, with a suffix on each repeat."""
    names = _names(given, length, "feature names", _text)
    # A pandas index caches whether it is unique.
    if is_text(given) and given.is_unique:
        return names
    taken = set(names)
    if len(taken) == length:
        return names
    seen: Counter[str] = Counter()
    for position, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            while (renamed := f"{name} ({seen[name]})") in taken:
                seen[name] += 1
            names[position] = renamed
    return names


def _as_index(key: Any, length: int, places: Callable[[], dict[str, int]], what: str) -> Index:
    if key is Ellipsis:
        return ALL
    if isinstance(key, slice):
        start, stop, step = key.indices(length)
        return slice(start, max(start, stop)) if step == 1 else np.arange(start, stop, step)
    index = np.atleast_1d(np.asarray(key))
    if index.ndim != 1:
        raise IndexError(f"A {what} index must have one dimension, not {index.ndim}.")
    if index.size == 0:
        return np.empty(0, dtype=np.intp)
    if index.dtype.kind in "OUT":
        return _positions_of(index, places(), what)
    if index.dtype.kind == "b":
        if len(index) != length:
            raise IndexError(f"The {what} mask has {len(index):,} entries, not {length:,}.")
        return np.flatnonzero(index)
    if index.dtype.kind not in "iu":
        raise IndexError(f"A {what} index must be names, positions or a mask, not {index.dtype}.")
    index = index.astype(np.intp)
    if (outside := (index < -length) | (index >= length)).any():
        raise IndexError(f"There is no {what} {index[outside][0]}: the matrix has {length:,}.")
    return index % length


def _places(names: np.ndarray | None) -> dict[str, int]:
    return {} if names is None else {name: position for position, name in enumerate(names)}


def _positions_of(wanted: np.ndarray, known: dict[str, int], what: str) -> np.ndarray:
    if unknown := [name for name in wanted.tolist() if name not in known]:
        raise KeyError(f"The matrix has no {what} named {unknown[0]!r}.")
    return np.array([known[name] for name in wanted.tolist()], dtype=np.intp)
