"""Matrices, the sources that they read from, and the blocks that methods scan."""

from distsel.data._blocks import Block, ColumnStatistics, round_to_int16
from distsel.data._coerce import (
    as_block,
    as_matrix,
    as_vector,
    holds_numbers,
    is_instance,
    read_block,
)
from distsel.data._columns import Column, SparseColumn
from distsel.data._matrix import FeatureMatrix, check_label_count
from distsel.data._sources import (
    ALL,
    ArraySource,
    ColumnSource,
    Index,
    SparseSource,
    Subset,
    compact,
    extent,
    positions,
    sparse_cell_bytes,
)
from distsel.data._stored import StoredCscSource, Transposed, ZarrSource

__all__ = [
    "ALL",
    "ArraySource",
    "Block",
    "Column",
    "ColumnSource",
    "ColumnStatistics",
    "FeatureMatrix",
    "Index",
    "SparseColumn",
    "SparseSource",
    "StoredCscSource",
    "Subset",
    "Transposed",
    "ZarrSource",
    "as_block",
    "as_matrix",
    "as_vector",
    "check_label_count",
    "compact",
    "extent",
    "holds_numbers",
    "is_instance",
    "positions",
    "read_block",
    "round_to_int16",
    "sparse_cell_bytes",
]
