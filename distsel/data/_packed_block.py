"""A block of hard calls, which stay at two bits. Its sums are exact, as an int8 block's are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from distsel.data._blocks import Block, ColumnStatistics, cell_bits, spans
from distsel.data._buffer import read_only
from distsel.data._calls import COUNTS, NO_CALL, Calls, pack_codes
from distsel.data._columns import ColumnCells
from distsel.data._sources import ALL, Index

# So many vectors share the decoding of a sweep. With more, their sums outgrow the registers.
_SHARED_SWEEP = 3
# A vector of floats is written as up to so many int16 digits, in this base.
_MOST_DIGITS, _DIGIT = 5, 2.0**14


class PackedBlock(Block):
    """A block of `Calls`."""

    _values: Calls

    def take(self, columns: Index = ALL) -> np.ndarray:
        return self._values[ALL, columns].to_numpy()

    def _column_cells(self, columns: np.ndarray) -> list[ColumnCells]:
        return [ColumnCells(codes, packed=True) for codes in self._values[ALL, columns].to_bed()]

    def _bit_sums(self, factors: np.ndarray, columns: slice) -> np.ndarray:
        return self.bit_sums_as(cell_bits(COUNTS), factors, columns)

    def bit_sums_as(self, bits: np.ndarray, factors: np.ndarray, columns: Index) -> np.ndarray:
        """`_bit_sums` if the four codes stood for these bits. Those of no copy are zero."""
        two, absent, one, _ = bits.astype(np.uint64)[:, None]
        shifts = np.arange(0, 64, 15, dtype=np.uint64)[:, None]
        digits = list((factors >> shifts & 0x7FFF).astype(np.int16))
        part = PackedBlock(self._values[ALL, columns], self.source)
        sums = part._sums_by_call(digits).astype(np.uint64)
        return ((absent * sums[0] + one * sums[1] + two * sums[3]) << shifts).sum(axis=0)

    def summarize(
        self, weights: np.ndarray | None = None, vectors: np.ndarray | None = None
    ) -> tuple[ColumnStatistics, np.ndarray]:
        absent, one, none, two = self._masses(weights)
        present = np.maximum(none + one + two, np.finfo(float).tiny)
        # No term is negative, so nothing cancels, and a constant column's is exactly zero.
        centred_squares = (one * (none + two) + 4 * none * two) / present
        std = np.sqrt(centred_squares / (present + absent))
        statistics = ColumnStatistics((one + 2 * two) / present, std, bool(absent.any()), present)
        if vectors is None:
            vectors = np.zeros((0, self.shape[0]), np.int16)
        return statistics, self.product(vectors, statistics)

    def product(self, vectors: np.ndarray, statistics: ColumnStatistics) -> np.ndarray:
        return self.products([vectors], [statistics])[0]

    def products(
        self, vectors: Sequence[np.ndarray], statistics: Sequence[ColumnStatistics]
    ) -> list[np.ndarray]:
        # The digits of all vectors are summed together, and each product is then put together.
        written = [[_in_digits(r) for r in group] for group in vectors]
        digits = [digit for group in written for terms in group for digit, _ in terms]
        sums = zip(*self._sums(digits), strict=True)
        products = [np.zeros((len(group), self.shape[1])) for group in vectors]
        for group, own_statistics, rows in zip(written, statistics, products, strict=True):
            for terms, product in zip(group, rows, strict=True):
                for (_, unit), (total, counted, absent) in zip(terms, sums, strict=False):
                    product += unit * (counted - own_statistics.mean * (total - absent))
        return products

    def _masses(self, weights: np.ndarray | None) -> np.ndarray:
        """The weight of each column's missing calls, and of those with one copy, none and two."""
        if weights is None:
            return self._counts(np.ones(self.shape[0], bool))
        counted, heaviest = weights != 0, weights.max()
        if np.array_equal(counted, weights == heaviest):
            return heaviest * self._counts(counted)
        digits, units = zip(*_in_digits(weights), strict=True)
        return np.array(units) @ self._sums_by_call(digits)

    def _sums_by_call(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        """The four `_masses` for each int16 vector, exactly."""
        totals, copies, absent = self._sums(vectors)
        # With all bits inverted, a call of one copy reads as missing.
        inverse = PackedBlock(replace(self._values, codes=~self._values.codes), self.source)
        one = inverse._sums(vectors)[2]
        two = (copies - one) / 2
        return np.array([absent, one, totals[:, None] - absent - one - two, two])

    def _counts(self, counted: np.ndarray) -> np.ndarray:
        """`_masses` for weights of zero and one."""
        from distsel.data._packed_loops import add_counts

        mask = pack_codes(self._for_held_rows(counted.view(np.uint8)))
        counts = np.zeros((4, self.shape[1]))
        self._sweep(lambda codes, a, b: add_counts(codes, mask[a:b], counts))
        counts[3] = np.count_nonzero(counted) - counts.sum(axis=0)
        return counts

    def _sums(self, vectors: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each int16 vector r: Σ r, and each column's Σ r x and Σ r [x is missing]."""
        from distsel.data._packed_loops import add_products, arrange

        totals, sums = np.empty(len(vectors)), np.zeros((2 * len(vectors), self.shape[1]))
        for group in spans(len(vectors), _SHARED_SWEEP):
            arranged, out = [], sums[2 * group.start : 2 * group.stop]
            for i in range(group.start, group.stop):
                r = self._for_held_rows(vectors[i])
                arranged.append(_aligned_like(r))
                totals[i] = arrange(r, arranged[-1])

            def add(codes: np.ndarray, a: int, b: int, rs: Any = arranged, out: Any = out) -> None:
                add_products(codes, tuple(r[4 * a : 4 * b] for r in rs), out)

            self._sweep(add)
        return totals, sums[0::2], sums[1::2]

    def _for_held_rows(self, values: np.ndarray) -> np.ndarray:
        """A value for each call in a whole number of steps, with zero for those of no row."""
        from distsel.data._packed_loops import STEP_ROWS, scatter

        calls = self._values
        held = np.zeros(calls.n_held + -calls.n_held % STEP_ROWS, values.dtype)
        if calls.rows is None:
            held[: len(values)] = values
        else:
            scatter(read_only(values), read_only(calls.rows), held)
        return held

    def _sweep(self, add: Callable[[np.ndarray, int, int], None]) -> None:
        """Call `add(codes, first_byte, stop)` for whole steps. The last is filled up in a copy."""
        from distsel.data._packed_loops import STEP_BYTES

        codes = self._values.codes
        whole = codes.shape[1] - codes.shape[1] % STEP_BYTES
        add(read_only(codes), 0, whole)
        if whole < codes.shape[1]:
            rest = np.zeros((len(codes), STEP_BYTES), np.uint8)
            rest[:, : codes.shape[1] - whole] = codes[:, whole:]
            add(read_only(rest), whole, whole + STEP_BYTES)

    def project(self, mean: np.ndarray, directions: np.ndarray) -> np.ndarray:
        centred = np.where(COUNTS == NO_CALL, 0, COUNTS - mean[:, None])
        return self._sum_rows(centred, directions)

    def times(self, matrix: np.ndarray) -> np.ndarray:
        return self._sum_rows(np.tile(COUNTS, (self.shape[1], 1)), matrix)

    def _sum_rows(self, values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """The product with a matrix, where each column has its own `values` for the four codes."""
        from distsel.data._packed_loops import add_to_rows

        calls, width = self._values, self.shape[1]
        sums = np.zeros((matrix.shape[1], 4 * calls.codes.shape[1]))
        terms = np.zeros((width + -width % 4, 4))
        for direction, out in zip(matrix.T, sums, strict=True):
            terms[:width] = values * direction[:, None]
            add_to_rows(read_only(calls.codes), terms, np.empty(256), out)
        return sums.T[slice(calls.n_held) if calls.rows is None else calls.rows]


def _in_digits(vector: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Write a vector as a sum of int16 vectors times units, to 70 bits of its largest value."""
    if vector.dtype == np.int16:
        return [(vector, 1.0)]
    unit = np.ldexp(1 / _DIGIT, np.frexp(np.abs(vector).max())[1])
    rest = vector / unit
    terms: list[tuple[np.ndarray, float]] = []
    while not terms or (len(terms) < _MOST_DIGITS and rest.any()):
        # Rounding towards zero keeps every digit of a weight positive.
        digit = rest.astype(np.int16)
        terms.append((digit, unit))
        rest, unit = (rest - digit) * _DIGIT, unit / _DIGIT
    return terms


def _aligned_like(vector: np.ndarray) -> np.ndarray:
    """Room for an int16 vector, in which no load straddles two cache lines."""
    room = np.empty(len(vector) + 32, np.int16)
    return room[-room.ctypes.data // 2 % 32 :][: len(vector)]
