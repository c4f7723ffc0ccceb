"""Match samples by their IDs."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from distsel._messages import some
from distsel.data import (
    FeatureMatrix,
    as_labels,
    as_vector,
    check_label_count,
    index_ids,
    is_instance,
    may_be_row_numbers,
    take_labels,
    text_ids,
)


class Samples(NamedTuple):
    """The IDs of some samples, and PLINK's families if they have any. Either may be None."""

    sample_ids: Any
    family_ids: Any = None


class NoCommonSamplesError(ValueError):
    """Two sources have no sample ID in common."""


def align_samples(
    wanted: Samples | FeatureMatrix,
    given: Samples | FeatureMatrix,
    holder: str,
    *,
    may_lack: bool = False,
) -> np.ndarray:
    """Where each of the samples `wanted` is among those that `holder` has `given`.

    Both must have IDs. If the holder `may_lack` some samples, their place is −1.
    """
    ours, theirs = _spellings(wanted), _spellings(given)
    keys, offered = _comparable_ids(ours, theirs)
    needed = set(keys)
    row_of = {key: row for row, key in enumerate(offered)}
    if len(needed) < len(keys):
        _refuse_repeats(keys, needed, "the data")
    if len(row_of) < len(offered):
        _refuse_repeats(offered, needed, holder)

    rows = np.array([row_of.get(key, -1) for key in keys], dtype=np.intp)
    absent = rows < 0
    if absent.all() or (absent.any() and not may_lack):
        error = NoCommonSamplesError if absent.all() else ValueError
        raise error(
            f"{absent.sum():,} of the {len(rows):,} samples are not in {holder}:"
            f" {some(ours[0][row] for row in np.flatnonzero(absent))}."
            f" Its IDs are {some(theirs[0], 4)}."
        )
    return rows


def _comparable_ids(ours: list[list[str]], theirs: list[list[str]]) -> tuple[list[str], list[str]]:
    """Of each side's `_spellings`, the one to match by."""
    # Family and ID together come first, and then whichever spellings have anyone in common.
    pairs = product(ours[::-1], theirs[::-1])
    overlapping = (pair for pair in pairs if not set(pair[1]).isdisjoint(pair[0]))
    keys, offered = next(overlapping, (ours[0], theirs[0]))
    # Letter case counts, unless more samples are found without it.
    if absent := set(keys).difference(offered):
        folded = list(map(str.casefold, offered))
        if not set(folded).isdisjoint(map(str.casefold, absent)):
            return list(map(str.casefold, keys)), folded
    return keys, offered


def _refuse_repeats(ids: list[str], needed: set[str], where: str) -> None:
    if repeated := [key for key, count in Counter(ids).items() if count > 1 and key in needed]:
        raise ValueError(f"Sample IDs are repeated in {where}: {some(repeated)}.")


def same_samples(one: Samples | FeatureMatrix, other: Samples | FeatureMatrix) -> bool:
    """Whether both list the same IDs in the same order, so that even repeated ones pair off."""
    if one.sample_ids is other.sample_ids and one.family_ids is other.family_ids:
        return True
    return all(a == b for a, b in zip(_spellings(one), _spellings(other), strict=False))


def align_labels(labels: Any, matrix: FeatureMatrix, source: Any = None) -> np.ndarray:
    """A vector in the order of the matrix's samples. A dict or a Series is matched by ID.

    `source` is what the matrix was made from.
    """
    given = Samples(None) if _share_an_index(source, labels) else _indexed_samples(labels)
    if isinstance(labels, Mapping):
        if matrix.sample_ids is None:
            raise ValueError("The labels are given by sample ID, but the data has no IDs.")
        given, labels = Samples(np.fromiter(labels, dtype=object)), list(labels.values())
    vector = as_labels(as_vector(labels))
    if vector.shape[1:] == (1,):
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise ValueError(f"Labels must have one dimension, not shape {vector.shape}.")
    if given.sample_ids is None or matrix.sample_ids is None or same_samples(matrix, given):
        check_label_count(vector, matrix.shape)
        _warn_if_one_is_shuffled(source, labels, "labels")
        return vector
    # Row numbers that a filter has left could match most of a cohort's IDs by chance.
    numbered = _is_pandas(labels) and may_be_row_numbers(labels.index)
    may_lack = matrix.variants is not None and not numbered
    return take_labels(vector, align_samples(matrix, given, "the labels", may_lack=may_lack))


def check_sample_order(X: Any, values: Any, name: str) -> None:
    """Refuse a pandas Series of labels, weights or groups whose IDs are not X's, row by row.

    It is not reordered, since scikit-learn's pipelines and scorers would still go by position.
    """
    if not _is_pandas(values) or _share_an_index(X, values):
        return
    ours, given = _indexed_samples(X), _indexed_samples(values)
    if ours.sample_ids is None or given.sample_ids is None or same_samples(ours, given):
        _warn_if_one_is_shuffled(X, values, name)
        return
    ids = f"X has {some(ours.sample_ids, 3)}, and {name} has {some(given.sample_ids, 3)}"
    # Cross-validation leaves row numbers on a Series that had no IDs.
    numbered = any(may_be_row_numbers(each.index) for each in (X, values) if _is_pandas(each))
    if numbered and len(values) == len(X) and set(given.sample_ids).isdisjoint(ours.sample_ids):
        message = f"{name} is matched to X by position, as they have no sample ID in common: {ids}."
        warnings.warn(message, stacklevel=6)
        return
    raise ValueError(
        f"{name} has other sample IDs than X, or the same in another order: {ids}. If the rows"
        f" pair off as they stand, or an index holds only row numbers, pass {name}.to_numpy(). To"
        f" match by ID, pass {name}.loc[X.index], or open X with distsel.open_matrix(X, labels=y)."
    )


def pedigree_ids(ids: Any, families: Any) -> Samples:
    """IDs that tell people apart: the IID, or FID_IID where IIDs repeat across families."""
    samples = Samples(text_ids(ids), text_ids(families))
    return samples if len(set(ids)) == len(ids) else Samples(text_ids(_spellings(samples)[1]))


def _is_pandas(value: Any) -> bool:
    return is_instance(value, "pandas", "Series") or is_instance(value, "pandas", "DataFrame")


def _share_an_index(one: Any, other: Any) -> bool:
    return _is_pandas(one) and _is_pandas(other) and one.index.equals(other.index)


def _warn_if_one_is_shuffled(X: Any, values: Any, name: str) -> None:
    """0, 1, 2, … are no IDs, but the same numbers in another order hint that they were meant so."""
    if _is_pandas(X) and _is_pandas(values) and not _share_an_index(X, values):
        numbered = may_be_row_numbers(X.index) and may_be_row_numbers(values.index)
        if numbered and X.index.sort_values().equals(values.index.sort_values()):
            warnings.warn(
                f"{name} is matched to X by position, though its index has X's row numbers in"
                f" another order. To match by those, pass {name}.loc[X.index].",
                stacklevel=7,
            )


def _indexed_samples(holder: Any) -> Samples:
    if isinstance(holder, FeatureMatrix):
        return Samples(holder.sample_ids, holder.family_ids)
    if is_instance(holder, "anndata", "AnnData"):
        return Samples(holder.obs_names)
    return Samples(*index_ids(holder.index)) if _is_pandas(holder) else Samples(None)


def _spellings(samples: Samples | FeatureMatrix) -> list[list[str]]:
    """The IDs, and if they have families, then also the two as PLINK joins them."""
    ids = text_ids(samples.sample_ids).tolist()
    if samples.family_ids is None:
        return [ids]
    return [ids, list(map("{}_{}".format, samples.family_ids, ids))]
