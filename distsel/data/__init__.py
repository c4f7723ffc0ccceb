"""Matrices, the sources that they read from, and the blocks that methods scan."""

from distsel.data._blocks import Block, ColumnStatistics, round_to_int16
from distsel.data._coerce import (
    as_block,
    as_matrix,
    as_vector,
    holds_numbers,
    read_block,
)
from distsel.data._columns import Column, SparseColumn
from distsel.data._matrix import FeatureMatrix, check_label_count
from distsel.data._npy_source import NpySource
from distsel.data._sources import (
    ALL,
    ArraySource,
    ColumnSource,
    Index,
    Subset,
    compact,
    compose,
    extent,
    halve,
    is_instance,
    positions,
    sparse_cell_bytes,
)
from distsel.data._sparse_block import fetched_bytes
from distsel.data._sparse_source import SparseSource, with_lines
from distsel.data._stamps import PinnedFile, StoreError
from distsel.data._stored import StoredCscSource, Transposed, ZarrSource, pinned, read_zarr

__all__ = [
    "ALL",
    "ArraySource",
    "Block",
    "Column",
    "ColumnSource",
    "ColumnStatistics",
    "FeatureMatrix",
    "Index",
    "NpySource",
    "PinnedFile",
    "SparseColumn",
    "SparseSource",
    "StoreError",
    "StoredCscSource",
    "Subset",
    "Transposed",
    "ZarrSource",
    "as_block",
    "as_matrix",
    "as_vector",
    "check_label_count",
    "compact",
    "compose",
    "extent",
    "fetched_bytes",
    "halve",
    "holds_numbers",
    "is_instance",
    "pinned",
    "positions",
    "read_block",
    "read_zarr",
    "round_to_int16",
    "sparse_cell_bytes",
    "with_lines",
]
