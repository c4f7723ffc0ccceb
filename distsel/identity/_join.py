"""Join matrices without reading them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.data import (
    FeatureMatrix,
    Joined,
    Transposed,
    as_matrix,
    is_missing,
    is_survival,
    no_variants,
)
from distsel.identity._features import align_features
from distsel.identity._samples import align_samples, same_samples


def hstack(matrices: Iterable[Any]) -> FeatureMatrix:
    """Join the columns of several matrices lazily, matching their rows by sample ID.

    The result has the samples of the widest matrix, in its order. Each of them must be in every
    other matrix, but genotyped people whom a table lacks are left out, with a warning. If no
    matrix has sample IDs, rows are matched by position.

    Parameters
    ----------
    matrices : FeatureMatrix objects, or NumPy, SciPy sparse, pandas, AnnData, Dask or zarr data

    Examples
    --------
    >>> import pandas as pd
    >>> ages = pd.DataFrame({"age": [61, 47]}, index=["b", "a"])
    >>> genes = pd.DataFrame({"g1": [0, 1], "g2": [2, 0]}, index=["a", "b"])
    >>> hstack([ages, genes]).to_numpy()
    array([[47,  0,  2],
           [61,  1,  0]])
    """
    parts = [as_matrix(matrix) for matrix in matrices]
    if not parts:
        raise ValueError("hstack needs at least one matrix.")
    return _join_features(parts, [f"matrix {i + 1}" for i in range(len(parts))])


def join_files(
    parts: Sequence[FeatureMatrix], titles: Sequence[str], features_in_rows: bool
) -> FeatureMatrix:
    """Join the columns of several files.

    A gene table's columns are samples. If no two tables share one, their samples are stacked.
    """
    if features_in_rows and all(part.sample_ids is not None for part in parts):
        ids: list[Any] = [part.sample_ids for part in parts]
        if len(set().union(*ids)) == sum(len(set(each)) for each in ids):
            return _join_samples(parts, titles)
    for (one, title), (other, other_title) in pairwise(zip(parts, titles, strict=True)):
        if _have_the_same_features(one, other):
            raise ValueError(
                f"{title} and {other_title} have the same features, so they may hold different"
                " samples, and files are joined by columns. Put all samples in one file. If these"
                " are different measurements, rename them, or join them with distsel.hstack."
            )
    return _join_features(parts, titles)


def _have_the_same_features(one: FeatureMatrix, other: FeatureMatrix) -> bool:
    if one.feature_names is None or other.feature_names is None or one.shape[1] != other.shape[1]:
        return False
    if one.variants is not None and other.variants is not None:
        return np.array_equal(one.variants, other.variants)
    return one.shape[1] > 0 and set(one.feature_names) == set(other.feature_names)


def _join_features(parts: Sequence[FeatureMatrix], titles: Sequence[str]) -> FeatureMatrix:
    """`hstack`, for parts that messages call by these titles."""
    parts = _with_the_same_rows(parts, titles)
    lead = _widest(parts)
    filled = [part for part in parts if part.shape[1]] or parts
    names = variants = None
    if any(part.feature_names is not None for part in parts):
        names = np.concatenate(list(map(_names, filled)), dtype=object)
    if any(part.variants is not None for part in parts):
        variants = np.concatenate(
            [no_variants(p.shape[1]) if p.variants is None else p.variants for p in filled]
        )
    labelled = [part for part in parts if part.labels is not None]
    joined = FeatureMatrix(
        Joined([part.source for part in filled]),
        feature_names=names,
        sample_ids=lead.sample_ids,
        labels=_agreed_labels([part.labels for part in labelled]),
        labels_are_classes=any(part.labels_are_classes for part in labelled),
        family_ids=lead.family_ids,
        variants=variants,
        counts=_joined_counts(filled),
    )
    joined.keeps_rare_variants = any(part.keeps_rare_variants for part in parts)
    return joined


def _join_samples(parts: Sequence[FeatureMatrix], titles: Sequence[str]) -> FeatureMatrix:
    """The samples of several matrices, whose features are matched by name."""
    names, sources = _names(parts[0]), []
    for part, title in zip(parts, titles, strict=True):
        if differing := set(_names(part)) ^ set(names):
            raise ValueError(
                f"{titles[0]} and {title} share neither their samples nor all of their features:"
                f" only one has {some(sorted(differing))}."
            )
        order = align_features(names, None, _names(part), None).columns
        sources.append(Transposed(part.source.subset(columns=order)))

    def stacked(vectors: list[Any]) -> np.ndarray | None:
        return None if any(vector is None for vector in vectors) else np.concatenate(vectors)

    return FeatureMatrix(
        Transposed(Joined(sources)),
        feature_names=names,
        sample_ids=stacked([part.sample_ids for part in parts]),
        labels=stacked([part.labels for part in parts]),
        labels_are_classes=all(part.labels_are_classes for part in parts),
        counts=None if any(part.counts is None for part in parts) else parts[0].counts,
    )


def _joined_counts(parts: Sequence[FeatureMatrix]) -> np.ndarray | None:
    """Which columns hold counts. Beside a part that is marked, an unmarked part holds none."""
    marks = [np.zeros(p.shape[1], bool) if p.counts is None else p.counts for p in parts]
    is_known = _widest(parts).counts is not None or any(mark.any() for mark in marks)
    return np.concatenate(marks) if is_known else None


def _widest(parts: Sequence[FeatureMatrix]) -> FeatureMatrix:
    return max(parts, key=lambda part: part.shape[1])


def _names(matrix: FeatureMatrix) -> np.ndarray:
    if matrix.feature_names is None:
        return np.array([f"x{j}" for j in range(matrix.shape[1])], dtype=object)
    return matrix.feature_names


def _with_the_same_rows(
    parts: Sequence[FeatureMatrix], titles: Sequence[str]
) -> Sequence[FeatureMatrix]:
    lead = _widest(parts)
    found = [_rows(part, lead, title) for part, title in zip(parts, titles, strict=True)]
    for rows, title in zip(found, titles, strict=True):
        if n_absent := np.count_nonzero(rows < 0):
            warnings.warn(f"Left out {n_absent:,} samples that {title} lacks.", stacklevel=4)
    present = np.all([rows >= 0 for rows in found], axis=0)
    in_order = np.arange(len(lead))
    return [
        part
        if len(part) == len(lead) and np.array_equal(rows[present], in_order)
        else part[rows[present]]
        for part, rows in zip(parts, found, strict=True)
    ]


def _rows(part: FeatureMatrix, lead: FeatureMatrix, title: str) -> np.ndarray:
    """Where the leading part's samples are in another."""
    if (part.sample_ids is None) != (lead.sample_ids is None):
        raise ValueError("Only some of the matrices have sample IDs, so rows cannot be matched.")
    if part.sample_ids is None and len(part) != len(lead):
        raise ValueError(f"The matrices have {len(lead):,} and {len(part):,} rows, and no IDs.")
    if same_samples(lead, part):
        return np.arange(len(lead))
    # People may be absent from the tables of a genetic study, but not from one chromosome.
    n_genotyped = sum(each.variants is not None for each in (lead, part))
    has_families = lead.family_ids is not None or part.family_ids is not None
    may_lack = n_genotyped == 1 or (n_genotyped == 0 and has_families)
    return align_samples(lead, part, title, may_lack=may_lack)


def _agreed_labels(candidates: list[Any]) -> np.ndarray | None:
    if not candidates:
        return None
    first, *others = candidates
    for other in (other for other in others if other is not first):
        if is_survival(first) != is_survival(other):
            raise ValueError(
                "One of the matrices has survival times, and another has other labels."
            )
        known = ~is_missing(first) & ~is_missing(other)
        differs = known & (first.astype(object) != other.astype(object))
        if differs.any():
            raise ValueError(f"The matrices disagree on the label of row {differs.argmax()}.")
    return first
