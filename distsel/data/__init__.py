"""Matrices, the sources that they read from, and the blocks that methods scan."""

from distsel.data._alleles import minor_allele_counts, usual_allele_count
from distsel.data._blocks import TILE_CELLS, Block, ColumnStatistics, round_to_int16
from distsel.data._buffer import Buffer, read_only
from distsel.data._calls import Calls, NotHardCalls, packed_length
from distsel.data._coerce import (
    as_block,
    as_matrix,
    as_vector,
    assemble_block,
    holds_numbers,
    index_ids,
    may_be_row_numbers,
    read_block,
    read_columns,
    read_tiles,
)
from distsel.data._columns import Columns, Moments
from distsel.data._counts import (
    FEWEST_GENES,
    among_the_others,
    are_counts,
    declared_counts,
    joined_with,
    likely_counts,
    mark_counts,
    read_as_stored,
    seems_whole,
)
from distsel.data._dask_source import set_watcher
from distsel.data._fetched import fetched_bytes, fetched_column_bytes
from distsel.data._genotypes import BED_MAGIC, BedSource, CallsSource, PackedAsRead, ZarrCalls
from distsel.data._in_memory import InMemory, Stacked, concatenate, from_arrays, to_arrays
from distsel.data._joined import Joined
from distsel.data._labels import (
    MAY_BE_REVERSED,
    MOST_NUMBERED_CLASSES,
    LabelKind,
    as_labels,
    event_and_time,
    is_missing,
    is_survival,
    label_kind,
    survival_labels,
    take_labels,
    whole_if_possible,
)
from distsel.data._matrix import FeatureMatrix, check_label_count, text_ids
from distsel.data._normalized import Normalized
from distsel.data._npy_source import NpySource
from distsel.data._pgen import pgen_source, pgenlib_message
from distsel.data._row_sums import RowSums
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
    sections,
    sparse_cell_bytes,
)
from distsel.data._sparse_block import SparseBlock
from distsel.data._sparse_source import SparseSource, check_indices, check_indptr, with_cells
from distsel.data._stamps import PinnedFile, StoreError
from distsel.data._standardized import Lines, Scaling, Standardized, scatter_rows
from distsel.data._stored import Transposed, ZarrSource, pinned, read_pinned
from distsel.data._stored_sparse import StoredCscSource
from distsel.data._variants import VARIANT_FIELDS, Flipped, make_variants, no_variants

__all__ = [
    "ALL",
    "BED_MAGIC",
    "FEWEST_GENES",
    "MAY_BE_REVERSED",
    "MOST_NUMBERED_CLASSES",
    "TILE_CELLS",
    "VARIANT_FIELDS",
    "ArraySource",
    "BedSource",
    "Block",
    "Buffer",
    "Calls",
    "CallsSource",
    "ColumnSource",
    "ColumnStatistics",
    "Columns",
    "FeatureMatrix",
    "Flipped",
    "InMemory",
    "Index",
    "Joined",
    "LabelKind",
    "Lines",
    "Moments",
    "Normalized",
    "NotHardCalls",
    "NpySource",
    "PackedAsRead",
    "PinnedFile",
    "RowSums",
    "Scaling",
    "SparseBlock",
    "SparseSource",
    "Stacked",
    "Standardized",
    "StoreError",
    "StoredCscSource",
    "Subset",
    "Transposed",
    "ZarrCalls",
    "ZarrSource",
    "among_the_others",
    "are_counts",
    "as_block",
    "as_labels",
    "as_matrix",
    "as_vector",
    "assemble_block",
    "check_indices",
    "check_indptr",
    "check_label_count",
    "compact",
    "compose",
    "concatenate",
    "declared_counts",
    "event_and_time",
    "extent",
    "fetched_bytes",
    "fetched_column_bytes",
    "from_arrays",
    "halve",
    "holds_numbers",
    "index_ids",
    "is_instance",
    "is_missing",
    "is_survival",
    "joined_with",
    "label_kind",
    "likely_counts",
    "make_variants",
    "mark_counts",
    "may_be_row_numbers",
    "minor_allele_counts",
    "no_variants",
    "packed_length",
    "pgen_source",
    "pgenlib_message",
    "pinned",
    "positions",
    "read_as_stored",
    "read_block",
    "read_columns",
    "read_only",
    "read_pinned",
    "read_tiles",
    "round_to_int16",
    "scatter_rows",
    "sections",
    "seems_whole",
    "set_watcher",
    "sparse_cell_bytes",
    "survival_labels",
    "take_labels",
    "text_ids",
    "to_arrays",
    "usual_allele_count",
    "whole_if_possible",
    "with_cells",
]
