"""What a column source is, and the sources that live in the caller's memory."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from distsel.data._calls import Calls

Index: TypeAlias = slice | np.ndarray
"""A slice of step one, or an array of non-negative positions."""

ALL = slice(None)

_GATHERED_ROWS = 512
# A block of rows has a cost for each column, which is small beside so many stored cells in each.
_DEEP_COLUMN = 16


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance(value, module.name)`, without importing a module that nobody has used."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def positions(index: Index, length: int) -> np.ndarray:
    """The positions that `index` names along an axis of this length."""
    return np.arange(*index.indices(length)) if isinstance(index, slice) else index


def extent(index: Index, length: int) -> int:
    """How many positions `index` names along an axis of this length."""
    return len(range(length)[index]) if isinstance(index, slice) else len(index)


def compact(index: np.ndarray) -> Index:
    """A slice if the positions are consecutive, since a slice is read without a copy."""
    if len(index) and index[-1] - index[0] + 1 == len(index) and (index[1:] > index[:-1]).all():
        return slice(int(index[0]), int(index[-1]) + 1)
    return index


def compose(outer: Index, inner: Index, length: int) -> Index:
    """The one index that does `[outer][inner]` along an axis of this length."""
    if not isinstance(outer, slice):
        return outer[inner]
    span = range(length)[outer]
    if not isinstance(inner, slice):
        return inner + span.start if span.start else inner
    span = span[inner]
    return slice(span.start, span.stop)


def holds_all_rows(n_taken: int, n_rows: int) -> bool:
    """Whether so many rows of packed calls are better left among the others than moved together."""
    return 3 * n_taken >= n_rows


def halve(spans: Iterable[slice], too_large: Callable[[slice], bool]) -> list[slice]:
    """Cut spans in two until none is too large, or cannot be cut."""
    parts = []
    for span in spans:
        middle = (span.start + span.stop) // 2
        if middle > span.start and too_large(span):
            parts += halve([slice(span.start, middle), slice(middle, span.stop)], too_large)
        else:
            parts.append(span)
    return parts


class ColumnSource(ABC):
    """Anything that can produce a rectangle of a samples x features matrix.

    Attributes
    ----------
    sparse : whether `read` returns a CSC array.
    by_rows : whether it is stored as CSR, so that a few columns cost as much to read as all.
    packed : whether the cells are hard calls, which `read_calls` gives at two bits each.
    portable : whether a worker can read it after unpickling. Otherwise its values are sent.
    resident : whether reading slices gives views, which cost no memory.
    missing : the value that stands for a missing cell, besides NaN.
    block_bytes : the size of block that reads fastest, if it has one.
    reads_single_columns : whether a worker can read a few scattered columns for just their bytes.
    asks_cluster : whether reading waits for other tasks of a cluster.
    """

    shape: tuple[int, int]
    dtype: np.dtype
    sparse: bool = False
    by_rows: bool = False
    packed: bool = False
    portable: bool = True
    resident: bool = False
    missing: float | None = None
    block_bytes: int | None = None
    reads_single_columns: bool = False
    asks_cluster: bool = False

    @abstractmethod
    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        """The values, as a NumPy or CSC array that the caller must not change."""

    def read_rows(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        """The values as a CSR array, with no repeated index, that the caller must not change."""
        from scipy.sparse import csr_array

        return csr_array(self.read(rows, columns))

    def read_calls(self, rows: Index = ALL, columns: Index = ALL) -> Calls:
        """The values of a `packed` source, which the caller must not change."""
        raise NotImplementedError

    @property
    def has_calls(self) -> bool:
        """Whether this is, or is a part of, a matrix in which some columns are `packed`."""
        return self.packed

    def seams(self) -> np.ndarray:
        """The columns, in order, where a block should begin so that packed calls stay packed."""
        return np.empty(0, np.intp)

    def edges(self, axis: int) -> np.ndarray | None:
        """Where the natural chunks begin along an axis. None if any cut reads as fast."""
        return None

    @property
    def cell_bytes(self) -> float:
        """The memory that a cell takes once read, on average."""
        return self.dtype.itemsize

    @property
    def block_cell_bytes(self) -> float:
        """The memory that a cell takes in a `Block`, on average."""
        if self.packed:
            return 0.25
        if not (parts := packed_apart(self)):
            return self.cell_bytes
        return sum(part.block_cell_bytes * part.shape[1] for part in parts) / self.shape[1]

    @property
    def block_nbytes(self) -> float:
        """About how much memory all of the cells take in a `Block`."""
        return self.shape[0] * self.shape[1] * self.block_cell_bytes

    @property
    def nbytes(self) -> float:
        """About how much memory all of the cells take once read."""
        return self.shape[0] * self.shape[1] * self.cell_bytes

    @property
    def reads_whole_columns(self) -> bool:
        """Whether some rows of a column cost about as much to read as all of them."""
        return self.sparse or self.has_calls or self.edges(1) is not None

    def natural_axis(self) -> int:
        """Whether to cut it into blocks of rows (0) or of columns (1), where either would serve."""
        if self.by_rows and self.n_stored() > self.shape[1] * _DEEP_COLUMN:
            return 0
        if self.has_calls:
            return 1
        row_edges, column_edges = self.edges(0), self.edges(1)
        if row_edges is None or column_edges is None:
            return int(self.sparse or self.shape[1] > self.shape[0])
        return int(len(column_edges) > len(row_edges))

    def n_stored(self, columns: slice = ALL) -> float:
        """About how many cells these columns store. By default, as many as any others."""
        column_bytes = self.shape[0] * self.cell_bytes
        cells = (column_bytes - 4) / (self.dtype.itemsize + 4) if self.sparse else self.shape[0]
        return max(cells, 0) * extent(columns, self.shape[1])

    def subset(self, rows: Index = ALL, columns: Index = ALL) -> ColumnSource:
        """A lazy rectangle of this source."""
        return Subset(self, rows, columns)

    def narrowed(self, rows: Index = ALL, columns: Index = ALL) -> ColumnSource:
        """The same cells as `subset`, but perhaps in a smaller dtype, with its own missing code."""
        return self.subset(rows, columns)

    def origins(self, axis: int, index: Any) -> Any:
        """Where the rows or columns of an `Index` are in the user's matrix, for messages."""
        return index


def sections(source: ColumnSource) -> list[slice]:
    """The columns from each of a source's seams to the next."""
    return [slice(*pair) for pair in pairwise([0, *source.seams().tolist(), source.shape[1]])]


def packed_apart(source: ColumnSource) -> list[ColumnSource]:
    """A source's runs of packed columns and of others, narrowed. Empty if none is packed."""
    if source.packed:
        return [source]
    if not source.has_calls or source.sparse or source.shape[1] == 0:
        return []
    parts = []
    for _, run in groupby(sections(source), lambda span: source.narrowed(ALL, span).packed):
        spans = list(run)
        parts.append(source.narrowed(ALL, slice(spans[0].start, spans[-1].stop)))
    return parts if any(part.packed for part in parts) else []


class Subset(ColumnSource):
    """Some rows and columns of another source, read on demand."""

    def __init__(self, parent: ColumnSource, rows: Index, columns: Index) -> None:
        self.parent, self.rows, self.columns = parent, rows, columns
        self.shape = (extent(rows, parent.shape[0]), extent(columns, parent.shape[1]))
        self.dtype, self.sparse, self.by_rows = parent.dtype, parent.sparse, parent.by_rows
        self.portable, self.missing = parent.portable, parent.missing
        self.packed, self.asks_cluster = parent.packed, parent.asks_cluster
        self.reads_single_columns = parent.reads_single_columns
        if parent.block_bytes:
            self.block_bytes = parent.block_bytes * self.shape[0] // parent.shape[0]
        self.resident = parent.resident and isinstance(rows, slice) and isinstance(columns, slice)

    def _in_parent(self, rows: Index, columns: Index) -> tuple[Index, Index]:
        n_rows, n_columns = self.parent.shape
        return compose(self.rows, rows, n_rows), compose(self.columns, columns, n_columns)

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        return self.parent.read(*self._in_parent(rows, columns))

    def read_rows(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        return self.parent.read_rows(*self._in_parent(rows, columns))

    def read_calls(self, rows: Index = ALL, columns: Index = ALL) -> Calls:
        return self.parent.read_calls(*self._in_parent(rows, columns))

    @property
    def has_calls(self) -> bool:
        return self.parent.has_calls

    def seams(self) -> np.ndarray:
        if len(seams := self.parent.seams()) == 0:
            return seams
        sections = seams.searchsorted(positions(self.columns, self.parent.shape[1]), "right")
        if (np.diff(sections) < 0).any():
            # Columns that hop from file to file would make tiny blocks.
            firsts = [slice(first, first + 1) for first in (0, *seams.tolist())]
            sections = np.array([self.parent.narrowed(ALL, j).packed for j in firsts])[sections]
        return np.flatnonzero(np.diff(sections)) + 1

    def subset(self, rows: Index = ALL, columns: Index = ALL) -> ColumnSource:
        part = Subset(self.parent, *self._in_parent(rows, columns))
        part.missing = self.missing
        return part

    def narrowed(self, rows: Index = ALL, columns: Index = ALL) -> ColumnSource:
        if self.missing != self.parent.missing:
            return self.subset(rows, columns)
        return self.parent.narrowed(*self._in_parent(rows, columns))

    def edges(self, axis: int) -> np.ndarray | None:
        edges = self.parent.edges(axis)
        if edges is None:
            return None
        taken = (self.rows, self.columns)[axis]
        if isinstance(taken, slice):
            inner = edges - taken.indices(self.parent.shape[axis])[0]
            return np.unique(np.maximum(inner[inner < self.shape[axis]], 0))
        return np.flatnonzero(np.diff(np.searchsorted(edges, taken, side="right"), prepend=-1))

    @property
    def cell_bytes(self) -> float:
        if not self.sparse:
            return self.parent.cell_bytes
        return sparse_cell_bytes(self.shape, self.n_stored(), self.dtype)

    @property
    def block_cell_bytes(self) -> float:
        if not self.packed:
            return super().block_cell_bytes
        n_taken, n_rows = max(self.shape[0], 1), self.parent.shape[0]
        among_others = not isinstance(self.rows, slice) and holds_all_rows(n_taken, n_rows)
        return self.parent.block_cell_bytes * (max(n_rows / n_taken, 1) if among_others else 1)

    def n_stored(self, columns: slice = ALL) -> float:
        n_rows, n_columns = self.parent.shape
        taken, share = compose(self.columns, columns, n_columns), self.shape[0] / max(n_rows, 1)
        if isinstance(taken, slice):
            return share * self.parent.n_stored(taken)
        return share * self.parent.n_stored() * len(taken) / max(n_columns, 1)

    def origins(self, axis: int, index: Any) -> Any:
        taken = compose((self.rows, self.columns)[axis], index, self.parent.shape[axis])
        return self.parent.origins(axis, taken)


class ArraySource(ColumnSource):
    """A NumPy array in any layout, memory-mapped or not."""

    portable = False

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.shape, self.dtype = (values.shape[0], values.shape[1]), values.dtype
        self.resident = is_scannable(values)

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        if isinstance(rows, slice):
            return take_columns(self.values[rows], columns)
        if isinstance(columns, slice):
            return self.values[rows, columns]
        return self.values[np.ix_(rows, columns)]


class FrameSource(ColumnSource):
    """A pandas DataFrame of mixed or nullable dtypes, converted one block at a time."""

    portable = False

    def __init__(self, frame: Any, dtype: np.dtype) -> None:
        self.frame, self.shape, self.dtype = frame, frame.shape, dtype

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        part = self.frame.iloc[:, columns].iloc[rows]
        if self.dtype.kind == "f":
            return part.to_numpy(dtype=self.dtype, na_value=np.nan)
        return part.to_numpy(dtype=self.dtype)


def check_cells(X: Any) -> None:
    """Refuse an array that is not a matrix of real numbers."""
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2D array of samples x features, got a {X.ndim}D array. Reshape your data"
            " with X.reshape(1, -1) if it is one sample, or X.reshape(-1, 1) if it is one feature."
        )
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"The matrix must hold numbers, not {X.dtype} (strings or dates).")


def is_scannable(values: np.ndarray) -> bool:
    """Whether compiled loops can read these values where they lie."""
    plain = values.dtype.isnative and values.itemsize <= 8 and values.flags.aligned
    return plain and values.itemsize in values.strides and min(values.strides) > 0


def take_columns(values: np.ndarray, columns: Index) -> np.ndarray:
    """`values[:, columns]`. NumPy fills in one column at a time, so it is given few rows."""
    step = _GATHERED_ROWS
    if isinstance(columns, slice) or len(values) <= step or values.strides[0] == values.itemsize:
        return values[:, columns]
    taken = np.empty((len(values), len(columns)), values.dtype, order="F")
    for top in range(0, len(values), step):
        taken[top : top + step] = values[top : top + step, columns]
    return taken


def take_sparse_rows(values: Any, rows: Index) -> Any:
    """These rows of a CSC array, with no copy if they are all of them."""
    if isinstance(rows, slice) and extent(rows, values.shape[0]) == values.shape[0]:
        return values
    return values[rows]


def stored_cells(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions in these ranges of a sparse array's data, and how many each range has."""
    counts = ends - starts
    return np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum()), counts


def sparse_cell_bytes(shape: tuple[int, int], n_stored: float, dtype: np.dtype) -> float:
    """The size of a CSC array, spread over all of its cells."""
    return (n_stored * (dtype.itemsize + 4) + 4 * shape[1]) / max(shape[0] * shape[1], 1)
