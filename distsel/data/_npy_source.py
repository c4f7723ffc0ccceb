"""A matrix in an npy file."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel.data._sources import (
    ALL,
    ArraySource,
    ColumnSource,
    Index,
    check_cells,
    compact,
    positions,
    take_columns,
)
from distsel.data._stamps import PinnedFile

# Reading so many bytes takes as long as asking the system for another piece.
_GAP_BYTES = 2**14
_BAND_BYTES = 2**20


class NpySource(ColumnSource):
    """Reads with plain calls, since a memory map kills the process if its file is cut short.

    The file is a sequence of lines: the rows or, in Fortran order, the columns.

    Parameters
    ----------
    mapped : what `np.load` maps of the file. Only its layout is used.
    """

    portable = False

    def __init__(self, file: PinnedFile, mapped: np.memmap) -> None:
        check_cells(mapped)
        self._file, self._offset, self._by_columns = file, mapped.offset, mapped.flags.fnc
        self.shape, self.dtype = (mapped.shape[0], mapped.shape[1]), mapped.dtype
        self._n_lines, self._length = self.shape[::-1] if self._by_columns else self.shape

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        across, along = (columns, rows) if self._by_columns else (rows, columns)
        lines, cells = positions(across, self._n_lines), positions(along, self._length)
        values = np.empty((len(lines), len(cells)), self.dtype)
        if values.size:
            with self._file.unchanged() as path, open(path, "rb", buffering=0) as file:
                self._read_cells(file, lines, cells, values)
        return values.T if self._by_columns else values

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers need not see the file, so a small one that is joined to a store travels whole."""
        return ArraySource, (self.read(),)

    def edges(self, axis: int) -> np.ndarray | None:
        """Short rows are read whole, so a few of their columns cost as much as all."""
        short = self._length * self.dtype.itemsize <= _GAP_BYTES
        return np.zeros(1, np.intp) if short and axis == 1 and not self._by_columns else None

    def _read_cells(self, file: Any, lines: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
        """Read cells that lie close together in one piece, with those between them."""
        gap, order = _GAP_BYTES // self.dtype.itemsize, np.argsort(cells, kind="stable")
        for near in np.split(order, np.flatnonzero(np.diff(cells[order]) > gap) + 1):
            first, stop = int(cells[near[0]]), int(cells[near[-1]]) + 1
            if self._length - (stop - first) <= gap:
                first, stop = 0, self._length
            taken, placed = compact(cells[near] - first), compact(near)
            if isinstance(compact(cells), slice) and len(cells) == stop - first:
                self._read_lines(file, lines, first, out)
                continue
            height = max(_BAND_BYTES // ((stop - first) * self.dtype.itemsize), 1)
            band = np.empty((height, stop - first), self.dtype)
            for top in range(0, len(lines), height):
                some = lines[top : top + height]
                self._read_lines(file, some, first, band[: len(some)])
                out[top : top + height, placed] = take_columns(band[: len(some)], taken)

    def _read_lines(self, file: Any, lines: np.ndarray, first: int, out: np.ndarray) -> None:
        """Fill each row of `out` from a line, beginning at the cell `first`."""
        starts = lines.astype(np.int64) * self._length + first
        width, size = out.shape[1], self.dtype.itemsize
        # Whole lines that follow one another are one piece.
        tops = np.flatnonzero(np.diff(starts, prepend=-width - 1) != width)
        bounds = (np.append(tops, len(lines)) * width * size).tolist()
        target = out.reshape(-1).view(np.uint8).data
        for piece, start in enumerate((self._offset + starts[tops] * size).tolist()):
            file.seek(start)
            done, end = bounds[piece], bounds[piece + 1]
            while done < end:
                if not (count := file.readinto(target[done:end])):
                    raise EOFError(f"{self._file.path} is cut short.")
                done += count
