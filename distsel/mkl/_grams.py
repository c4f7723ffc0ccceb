"""The driver's handle on the bank's Gram matrices, which live on the workers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from distsel._kernels import add_to
from distsel.data import ArraySource, ColumnSource, compact
from distsel.engine import Job, Placement, Region, place_for_products, require_squares
from distsel.mkl._blocks import (
    Band,
    View,
    area,
    combine_bands,
    multiply_bands,
    sum_inner_products,
)

# A band has at most so many entries, and at most one for so many bytes of a thread's budget.
_BAND_ENTRIES = 2**21
_BUDGET_PER_ENTRY = 256
# A block holds as many kernels as make its stack so many times the largest band.
_STACK_ENTRIES_PER_BAND_ENTRY = 4
# Bytes of work space for an entry: a stack, and two squares of inner products.
_SCRATCH_PER_ENTRY = 4 * _STACK_ENTRIES_PER_BAND_ENTRY + 32
# A thinner band would read and scale its columns for too little work.
_FEWEST_BAND_ENTRIES = 2**16
# From this width on, a band that does not fit is quicker to read from disk than to make again.
_COSTLY_WIDTH = 256
# A view of fewer cells is not worth a pass of its own to sum its inner products.
_SUMMED_CELLS = 2**21
# The combined kernel, and either its parts or a factor of it.
_DRIVER_SQUARES = 2
# On average, a row is a support vector of no more two-class problems than this.
_SUPPORTED_PROBLEMS = 5
# A kernel that varies by less than this share of its size is constant, but for rounding.
_CONSTANT = 1e-6


def require_room(job: Job, n_rows: int, n_summed: int = 0) -> float:
    """Refuse a fit whose n x n matrices cannot fit. Returns the bytes that the driver needs."""
    squares = max(_DRIVER_SQUARES, job.n_sums * bool(n_summed)) + n_summed
    per_thread = 2 if n_summed else 1 / job.n_threads
    require_squares(job, n_rows, "MultipleKernelSVC", on_driver=squares, per_thread=per_thread)
    return 8.0 * squares * n_rows**2


@dataclass(frozen=True)
class _PlacedBands:
    """Bands that are placed together. `owners[i]` is the region of the kernel `kernels[i]`."""

    placement: Placement
    kernels: np.ndarray
    owners: np.ndarray

    def scan(self, name: str, function: Any, *state: Any, wanted: np.ndarray) -> list[Any]:
        """Scan the bands that hold any of the kernels in the mask `wanted`."""
        only = self.owners[wanted[self.kernels]]
        return self.placement.scan(name, function, *state, only=only, read_ahead=False)


class Grams:
    """The normalised kernels K_m on the training rows.

    Attributes
    ----------
    scales : what each kernel is multiplied by. It is 0 for a constant kernel.
    """

    def __init__(
        self,
        job: Job,
        source: ColumnSource,
        views: list[View],
        weights: np.ndarray,
        normalize: str | None,
        n_problems: int,
    ) -> None:
        self._job, self._n_rows = job, source.shape[0]
        self._n_kernels = sum(len(view.members) for view in views)
        affordable = job.thread_budget // _BUDGET_PER_ENTRY
        self._band_entries = int(np.clip(affordable, 2**8, _BAND_ENTRIES))
        summed, costly, cheap = self._sort_by_cost(views)
        squares = require_room(job, self._n_rows, len(summed))
        # Each thread makes a table of Kβ, and the solver copies their sum.
        table = 8 * self._n_kernels * self._n_rows * min(n_problems, _SUPPORTED_PROBLEMS)
        reserved = min(squares + (job.n_threads + 3) * table, job.driver_budget)
        job.require_driver_memory(reserved, "MultipleKernelSVC")
        self._placed = []
        if costly:
            self._placed.append(self._place(source, costly, stored=True))
        if summed:
            self._placed.append(self._place(self._sum(source, summed), summed, summed=True))
        if cheap:
            self._placed.append(self._place(source, cheap))
        self._matrix = np.empty((self._n_rows, self._n_rows))
        self.scales = self._normalize(weights, normalize)

    def combine(self, weights: np.ndarray) -> np.ndarray:
        """Σ d_m K_m, in a matrix that the next call overwrites."""
        from distsel.mkl._loops import unpack

        weights = weights * self.scales
        bands: dict[tuple[int, int], np.ndarray] = {}
        for placed in self._placed:
            by_thread = placed.scan("combine kernels", combine_bands, weights, wanted=weights != 0)
            for parts in by_thread:
                for span, part in parts.items():
                    bands[span] = add_to(bands.get(span), np.require(part, requirements="W"))
        if not bands:
            self._matrix[:] = 0.0
        for span, band in bands.items():
            unpack(band, *span, self._matrix)
        return self._matrix

    def multiply(self, duals: np.ndarray, wanted: Any = True) -> np.ndarray:
        """K_m β at the nonzero entries of `duals`, whose rows are the β: a row for each kernel.

        It is 0 for those that the mask `wanted` leaves out.
        """
        return self._multiply("score kernels", duals, wanted)[0] * self.scales[:, None]

    def mean_squares(self, weights: np.ndarray) -> np.ndarray:
        """The mean square of each kernel's entries, once it is centred in its feature space."""
        shares = weights / weights.sum()
        means, _ = self._multiply("measure kernels", shares[None])
        squares, _ = self._multiply("measure kernels", shares[None], squared=True)
        return ((squares - 2 * means**2) @ shares + (means @ shares) ** 2) * self.scales**2

    def release(self) -> None:
        """Free the matrices, here and on the workers."""
        del self._matrix
        for placed in self._placed:
            placed.placement.release()

    def _multiply(
        self, name: str, duals: np.ndarray, wanted: Any = True, **options: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        multiply = partial(multiply_bands, **options)
        wanted = np.full(self._n_kernels, wanted)
        results = []
        for placed in self._placed:
            results += placed.scan(name, multiply, duals, wanted, wanted=wanted)
        products, traces = (reduce(np.add, parts) for parts in zip(*results, strict=True))
        return products, traces

    def _normalize(self, weights: np.ndarray, normalize: str | None) -> np.ndarray:
        """The `scales`. This is the first scan of the bands, so it also refuses unsound kernels."""
        shares = weights / weights.sum()
        products, diagonals = self._multiply("make Gram matrices", shares[None], traced=True)
        finite = np.isfinite(products).all(axis=1)
        if not finite.all():
            raise ValueError(
                f"Kernel {finite.argmin()} has values that are not finite or are beyond 1e38."
                " Lower its degree or gamma, or standardise its columns."
            )
        variances = diagonals - products @ shares
        rounding = _CONSTANT * np.abs(diagonals)
        indefinite = variances < -rounding
        if indefinite.any():
            raise ValueError(
                f"Kernel {indefinite.argmax()} is not positive semi-definite. It must measure"
                " similarity, not distance."
            )
        sizes = {"variance": variances, "trace": diagonals * weights.sum(), None: 1.0}[normalize]
        return np.divide(1.0, sizes, out=np.zeros(len(variances)), where=variances > rounding)

    def _sort_by_cost(self, views: list[View]) -> tuple[list[View], list[View], list[View]]:
        """Sort the views by how their bands are best made.

        The inner products of a very wide view are summed first, by all threads, block by block.
        Other costly views' bands are made once, and spilled to disk if they do not fit. The bands
        of cheap views are made again instead.
        """
        fair_share = sum(len(view.columns) for view in views) / (4 * self._job.n_threads)
        wide = max(self._n_rows, _SUMMED_CELLS / self._n_rows, fair_share)
        summed: list[View] = []
        costly: list[View] = []
        cheap: list[View] = []
        for view in views:
            width = len(view.columns)
            if view.function is None and width > wide:
                summed.append(view)
            elif view.function is None and width < _COSTLY_WIDTH:
                cheap.append(view)
            else:
                costly.append(view)
        return summed, costly, cheap

    def _sum(self, source: ColumnSource, views: list[View]) -> ArraySource:
        """The views' inner products, one square below the other."""
        squares = np.zeros((len(views), self._n_rows, self._n_rows))
        for view, square in zip(views, squares, strict=True):
            part = source.subset(columns=compact(view.columns))
            placement = place_for_products(self._job, part, 1, view.scaling, keep=False)
            square += placement.sum("sum Gram matrix", sum_inner_products)
            placement.release()
        return ArraySource(squares.reshape(-1, self._n_rows))

    def _spans(self) -> list[tuple[int, int]]:
        """Bands of equal area, as many for each thread."""
        entries, threads = area(0, self._n_rows), self._job.n_threads
        count = -(-entries // self._band_entries)
        count = max(count, min(-(-count // threads) * threads, entries // _FEWEST_BAND_ENTRIES))
        # A triangle's area grows as the square of its rows.
        bounds = np.rint(self._n_rows * np.sqrt(np.linspace(0, 1, count + 1))).astype(int)
        return list(pairwise(np.unique(bounds).tolist()))

    def _place(
        self, source: ColumnSource, views: list[View], *, summed: bool = False, stored: bool = False
    ) -> _PlacedBands:
        """Make a block for each span of rows, each view, and each batch of the view's kernels."""
        n, stack_entries = self._n_rows, _STACK_ENTRIES_PER_BAND_ENTRY * self._band_entries
        regions, bands = [], []
        for first, stop in self._spans():
            batch_size = max(stack_entries // area(first, stop), 1)
            for number, view in enumerate(views):
                if summed:
                    top = number * n
                    region = Region(slice(top + first, top + stop), slice(0, stop))
                    scaling, norms = None, source.read(slice(top, top + n)).diagonal()
                else:
                    region = Region(slice(0, stop), compact(view.columns))
                    scaling, norms = view.scaling, None
                for start in range(0, len(view.members), batch_size):
                    batch = slice(start, start + batch_size)
                    kernels, table = view.members[batch], view.table[batch]
                    bands.append(
                        Band(first, stop, kernels, table, view.function, stored, scaling, norms)
                    )
                    regions.append(region)

        placement = self._job.place(
            source,
            regions,
            prepare=bands,
            constants=bands,
            kept_bytes=[4 * len(band.kernels) * area(band.first, band.stop) for band in bands],
            scratch_bytes=_SCRATCH_PER_ENTRY * self._band_entries,
            spill=stored,
        )
        owners = np.repeat(np.arange(len(bands)), [len(band.kernels) for band in bands])
        return _PlacedBands(placement, np.concatenate([band.kernels for band in bands]), owners)
