"""What a genetic variant is besides its name, and counts of its other allele."""

from __future__ import annotations

from collections import Counter
from functools import cache
from typing import Any

import numpy as np
import scipy

from distsel.data._calls import Calls
from distsel.data._sources import ALL, ColumnSource, Index, positions

# A column counts its effect allele. An unknown position is 0, and an unknown or shared ID is "".
VARIANT_FIELDS = ("chromosome", "position", "id", "effect_allele", "other_allele")
_VARIANT = np.dtype([(name, np.int64 if name == "position" else object) for name in VARIANT_FIELDS])


def make_variants(*fields: Any) -> np.ndarray:
    """Records from a vector for each of `VARIANT_FIELDS`."""
    chromosome, position, id, effect_allele, other_allele = fields
    variants = no_variants(len(position))
    variants["position"], variants["id"] = position, id
    # Millions of variants can share their few chromosomes and alleles.
    variants["chromosome"] = list(map(cache(str), chromosome))
    variants["effect_allele"] = list(map(cache(str.upper), effect_allele))
    variants["other_allele"] = list(map(cache(str.upper), other_allele))
    ids = variants["id"].tolist()
    if len(distinct := set(ids)) < len(ids) or "." in distinct:
        counts = Counter([*ids, "."])
        variants["id"] = [name if counts[name] == 1 else "" for name in ids]
    return variants


def no_variants(length: int) -> np.ndarray:
    """The records of columns that are no variants, such as covariates."""
    return np.full(length, np.array(("", 0, "", "", ""), _VARIANT))


class Flipped(ColumnSource):
    """Diploid genotypes, in some of whose columns the other allele is counted."""

    def __init__(self, parent: ColumnSource, flipped: np.ndarray) -> None:
        self.parent, self.flipped = parent, flipped
        self.shape, self.dtype, self.missing = parent.shape, parent.dtype, parent.missing
        self.sparse, self.packed, self.portable = parent.sparse, parent.packed, parent.portable
        self.asks_cluster, self.block_bytes = parent.asks_cluster, parent.block_bytes
        self.reads_single_columns = parent.reads_single_columns

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        values = self.parent.read(rows, columns)
        flip = np.isin(positions(columns, self.shape[1]), self.flipped)
        if not flip.any():
            return values
        cells = values.toarray() if self.sparse else values
        cells = np.where(flip & (cells != self.missing), 2 - cells, cells)
        return scipy.sparse.csc_array(cells) if self.sparse else cells

    def read_calls(self, rows: Index = ALL, columns: Index = ALL) -> Calls:
        calls = self.parent.read_calls(rows, columns)
        flip = np.isin(positions(columns, self.shape[1]), self.flipped)
        return calls.flipped(np.flatnonzero(flip)) if flip.any() else calls

    def narrowed(self, rows: Index = ALL, columns: Index = ALL) -> ColumnSource:
        flip = np.isin(positions(columns, self.shape[1]), self.flipped)
        part = self.parent.narrowed(rows, columns)
        return Flipped(part, np.flatnonzero(flip)) if flip.any() else part

    @property
    def has_calls(self) -> bool:
        return self.parent.has_calls

    def seams(self) -> np.ndarray:
        return self.parent.seams()

    def origins(self, axis: int, index: Any) -> Any:
        return self.parent.origins(axis, index)

    @property
    def block_cell_bytes(self) -> float:
        return self.parent.block_cell_bytes

    def edges(self, axis: int) -> np.ndarray | None:
        return self.parent.edges(axis)

    @property
    def cell_bytes(self) -> float:
        return self.parent.cell_bytes
