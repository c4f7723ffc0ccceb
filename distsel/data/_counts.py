"""Tell from a few cells whether a matrix could hold sequencing counts, and in which columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from distsel.data._joined import Joined
from distsel.data._matrix import FeatureMatrix
from distsel.data._normalized import Normalized
from distsel.data._sources import ALL, ColumnSource, Index, Subset, compact, positions

FEWEST_GENES = 50
"""A narrower table is taken for counts only if the user or its format says so."""

# Genotypes and binary data have no greater value.
_LARGEST_CALL = 2
_N_PATCHES, _PATCH_ROWS, _PATCH_CELLS = 4, 64, 2**14
# A sparse patch has at least so many whole lines, since one gene or one cell may be nearly empty.
_FEWEST_LINES = 16
# A table is one of counts though this share of its cells are none.
_NOT_WHOLE = 0.25
# Beyond that, only a few may be negative, and more than a few of the small ones must be whole.
_FEW, _ROUNDED = 0.01, 100


def are_counts(cells: np.ndarray) -> np.ndarray:
    """Which cells are whole, finite and not negative. A NaN passes, as a missing count."""
    if cells.dtype.kind != "f":
        return cells >= 0
    return ~((cells < 0) | (np.floor(cells) < cells) | (cells == np.inf))


def glimpse(source: ColumnSource) -> Iterator[np.ndarray]:
    """The stored cells in a few small patches along the diagonal, without the missing ones."""
    n_rows, n_columns = source.shape
    if n_rows == 0 or n_columns == 0:
        return
    height, width = _patch_shape(source)
    last_corner = max(n_rows - height, 0), max(n_columns - width, 0)
    corners = np.linspace((0, 0), last_corner, _N_PATCHES).astype(int).tolist()
    for top, left in dict.fromkeys(map(tuple, corners)):
        rows = slice(top, min(top + height, n_rows))
        columns = slice(left, min(left + width, n_columns))
        values = read_as_stored(source.subset(rows, columns))
        cells = values.data if source.sparse else values.ravel("K")
        yield cells if source.missing is None else cells[cells != source.missing]


def _patch_shape(source: ColumnSource) -> tuple[int, int]:
    n_rows, n_columns = source.shape
    if not source.sparse:
        width = _PATCH_CELLS // min(n_rows, _PATCH_ROWS)
        return _PATCH_CELLS // min(n_columns, width), width
    n_lines = n_rows if source.by_rows else n_columns
    n_taken = max(int(_PATCH_CELLS * n_lines / max(source.n_stored(), 1)), _FEWEST_LINES)
    return (n_taken, n_columns) if source.by_rows else (n_rows, n_taken)


def read_as_stored(source: ColumnSource) -> Any:
    """All of a source: dense, or sparse in the orientation that costs least."""
    return source.read_rows() if source.by_rows else source.read()


def seems_whole(source: ColumnSource) -> bool:
    """Whether a `glimpse` shows nothing that could not be a count."""
    return all(are_counts(cells).all() for cells in glimpse(source))


def _are_estimates(cells: np.ndarray) -> bool:
    """Whether these could be estimated counts, such as salmon's, or counts beside a few covariates.

    Most may have decimals. But a gene that shares no reads has a whole count, unlike its TPM.
    """
    if np.count_nonzero(~are_counts(cells)) <= _NOT_WHOLE * np.count_nonzero(cells):
        return True
    if np.mean(cells < 0) > _FEW:
        return False
    # Rounding makes large values whole, and small ones as often a half. The least may be a floor.
    decimals = np.modf(cells[(cells > np.nanmin(cells.clip(0))) & (cells < _ROUNDED)])[0]
    return bool(np.sum(decimals == 0) > 2 * np.sum(decimals == 0.5) + _FEW * len(decimals))


def seems_counted(source: ColumnSource, estimated: bool = False) -> bool:
    """Whether a `glimpse` shows counts, and more than genotypes or binary data could hold."""
    large: set[float] = set()
    for cells in glimpse(source) if source.dtype != bool else ():
        if not (_are_estimates(cells) if estimated else are_counts(cells).all()):
            return False
        large.update(np.unique(cells[cells > _LARGEST_CALL])[:2].tolist())
    # A single larger value, such as 9, may be a code for no call.
    return len(large) > 1


def mark_counts(matrix: FeatureMatrix) -> FeatureMatrix:
    """Mark the matrix of a format that is made for counts, unless it holds something else."""
    if seems_counted(matrix.source):
        matrix.counts = np.ones(matrix.shape[1], bool)
    return matrix


def likely_counts(matrix: FeatureMatrix, left_out: Any = (), estimated: bool = False) -> np.ndarray:
    """The columns of those parts of a matrix that are wide, and seem to hold counts."""
    parts = list(_parts(matrix, left_out))
    enough = min(FEWEST_GENES, max((part.shape[1] for part, _ in parts), default=0))
    found = [
        positions(columns, matrix.shape[1])
        for part, columns in parts
        if part.shape[1] >= enough and seems_counted(part, estimated)
    ]
    return np.sort(np.concatenate([np.empty(0, np.intp), *found]))


def declared_counts(matrix: FeatureMatrix, left_out: Any = ()) -> np.ndarray:
    """A mask of the columns that a user means, who says that the matrix holds counts."""
    if matrix.counts is not None and matrix.counts.any():
        return matrix.counts
    is_count = np.zeros(matrix.shape[1], bool)
    is_count[likely_counts(matrix, left_out)] = True
    if is_count.any():
        return is_count
    # The pass that adds up the counts will say what is wrong with the widest part.
    for part, columns in sorted(_parts(matrix, left_out), key=lambda each: -each[0].shape[1])[:1]:
        if not all((are_counts(c) & ~(c > _LARGEST_CALL)).all() for c in glimpse(part)):
            is_count[columns] = True
            return is_count
    raise ValueError(
        "The data holds genotypes or binary values, which have no sequencing depth. Leave out"
        " --counts (counts=True)."
    )


def joined_with(matrix: FeatureMatrix, mask: np.ndarray) -> np.ndarray:
    """A mask of the columns that come from the same sources as those of `mask`."""
    numbers = _part_numbers(matrix.source)
    return np.ones_like(mask) if numbers is None else np.isin(numbers, numbers[mask])


def among_the_others(source: ColumnSource, columns: np.ndarray) -> np.ndarray:
    """Which of these columns share their source with other columns, unlike joined covariates."""
    if len(columns) == 0 or (numbers := _part_numbers(source)) is None:
        return np.ones(len(columns), bool)
    return np.isin(numbers[columns], np.delete(numbers, columns))


def _parts(matrix: FeatureMatrix, left_out: Any) -> Iterator[tuple[ColumnSource, Index]]:
    """The sources that were joined, and their columns. Variants are left out too."""
    numbers = _part_numbers(matrix.source)
    if numbers is None and matrix.variants is None and len(left_out) == 0:
        yield matrix.source, ALL
        return
    numbers = np.zeros(matrix.shape[1], np.int32) if numbers is None else numbers.copy()
    numbers[list(left_out)] = -1
    if matrix.variants is not None:
        numbers[matrix.variants["effect_allele"] != ""] = -1
    for number in range(numbers.max(initial=-1) + 1):
        if len(columns := np.flatnonzero(numbers == number)):
            yield matrix.source.subset(ALL, compact(columns)), columns


def _part_numbers(source: ColumnSource) -> np.ndarray | None:
    """For each column, the number of the source that it comes from, if several were joined."""
    if isinstance(source, Subset):
        numbers = _part_numbers(source.parent)
        return None if numbers is None else numbers[source.columns]
    if isinstance(source, Normalized):
        return _part_numbers(source.parent)
    if not isinstance(source, Joined):
        return None
    numbered, first = [], 0
    for part in source.parts:
        inner = _part_numbers(part)
        numbered.append(first + (np.zeros(part.shape[1], np.int32) if inner is None else inner))
        first = int(numbered[-1].max(initial=first)) + 1
    return np.concatenate(numbered)
