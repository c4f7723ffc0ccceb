"""Matrices, the sources that they read from, and the blocks that methods scan."""

from distsel.data._blocks import (
    Block,
    ColumnStatistics,
    DenseBlock,
    SparseBlock,
    as_block,
    read_block,
    round_to_int16,
)
from distsel.data._coerce import as_matrix, as_vector, holds_numbers, is_instance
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
    "ColumnSource",
    "ColumnStatistics",
    "DenseBlock",
    "FeatureMatrix",
    "Index",
    "SparseBlock",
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
