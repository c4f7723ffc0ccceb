"""A block in which packed calls lie beside other columns, such as covariates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from distsel.data._blocks import Block, ColumnStatistics, cell_bits
from distsel.data._calls import COUNTS
from distsel.data._columns import ColumnCells
from distsel.data._joined import in_common_type
from distsel.data._packed_block import PackedBlock
from distsel.data._sources import ALL, ColumnSource, Index, compact, extent, positions


class JoinedBlock(Block):
    """Blocks side by side. Each keeps its own cells, and is read in the dtype of `source`."""

    def __init__(self, parts: Sequence[Block], source: ColumnSource) -> None:
        self._parts, self.source = parts, source
        self._lefts = np.cumsum([0, *(part.shape[1] for part in parts)])
        self._spans = list(map(slice, self._lefts, self._lefts[1:]))
        self.shape = (parts[0].shape[0], int(self._lefts[-1]))

    @property
    def _values(self) -> np.ndarray:  # type: ignore[override]
        return self.take()

    def _shares(self, columns: Index) -> Iterator[tuple[Block, Index, Index]]:
        """The parts that have any of these columns: where those are in it, and among these."""
        wanted = positions(columns, self.shape[1])
        for part, span in zip(self._parts, self._spans, strict=True):
            if len(places := np.flatnonzero((wanted >= span.start) & (wanted < span.stop))):
                yield part, compact(wanted[places] - span.start), compact(places)

    def take(self, columns: Index = ALL) -> np.ndarray:
        shape = (self.shape[0], extent(columns, self.shape[1]))
        values = np.empty(shape, self.source.dtype, order="F")
        for part, inner, places in self._shares(columns):
            values[:, places] = in_common_type(part.take(inner), part.source, self.source)
        return values

    def part(self, rows: Index = ALL, columns: Index = ALL) -> Block:
        wanted = positions(columns, self.shape[1])
        runs = np.split(
            wanted, np.flatnonzero(np.diff(self._lefts.searchsorted(wanted, "right"))) + 1
        )
        parts = [
            part.part(ALL, inner).part(rows) for run in runs for part, inner, _ in self._shares(run)
        ]
        return JoinedBlock(parts, self.source.subset(rows, columns))

    def _column_cells(self, columns: np.ndarray) -> list[ColumnCells]:
        cells: dict[int, ColumnCells] = {}
        for part, inner, places in self._shares(columns):
            taken = part._column_cells(positions(inner, part.shape[1]))
            cells.update(zip(positions(places, len(columns)).tolist(), taken, strict=True))
        return [cells[place] for place in range(len(columns))]

    def _bit_sums(self, factors: np.ndarray, columns: slice) -> np.ndarray:
        def bits(values: np.ndarray, part: Block) -> np.ndarray:
            return cell_bits(in_common_type(values, part.source, self.source))

        sums = []
        for part, inner, _ in self._shares(columns):
            if isinstance(part, PackedBlock):
                sums.append(part.bit_sums_as(bits(COUNTS, part), factors, inner))
            else:
                sums.append(np.einsum("i,ij->j", factors, bits(part.take(inner), part)))
        return np.concatenate(sums)

    def summarize(
        self, weights: np.ndarray | None = None, vectors: np.ndarray | None = None
    ) -> tuple[ColumnStatistics, np.ndarray]:
        each, products = zip(*(p.summarize(weights, vectors) for p in self._parts), strict=True)
        statistics = ColumnStatistics(
            np.concatenate([its.mean for its in each]),
            np.concatenate([its.std for its in each]),
            any(its.has_missing for its in each),
            np.concatenate([np.broadcast_to(its.present, len(its.mean)) for its in each]),
        )
        return statistics, np.hstack(products)

    def product(self, vectors: np.ndarray, statistics: ColumnStatistics) -> np.ndarray:
        mean, std, has_missing = statistics.mean, statistics.std, statistics.has_missing
        products = []
        for part, span in zip(self._parts, self._spans, strict=True):
            can_miss = part.source.missing is not None or part.source.dtype.kind == "f"
            its = ColumnStatistics(mean[span], std[span], has_missing and can_miss)
            products.append(part.product(vectors, its))
        return np.hstack(products)

    def project(self, mean: np.ndarray, directions: np.ndarray) -> np.ndarray:
        pairs = zip(self._parts, self._spans, strict=True)
        total: Any = sum(part.project(mean[span], directions[span]) for part, span in pairs)
        return total
