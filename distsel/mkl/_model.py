"""What a fitted model keeps of its kernels and support vectors, and how it scores new rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distsel._kernels import add_to, column_products, project, sum_over_blocks
from distsel.data import (
    TILE_CELLS,
    ColumnSource,
    compact,
    from_arrays,
    read_block,
    read_tiles,
    to_arrays,
)
from distsel.engine import Job, fetch_columns, hold_if_small
from distsel.mkl._blocks import View, call_kernel, evaluate_stack, tile_depth

_LINEAR = (1, 1, 0)
# Support vectors larger than this stay on the driver, and new rows come to them piece by piece.
_SHIPPED_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Term:
    """The chosen kernels on one set of columns, and the support vectors' values in them.

    `support` has the stored dtype, in the form that `to_arrays` gives.
    """

    view: View
    weights: np.ndarray
    support: Any
    missing: float | None


@dataclass(frozen=True)
class Model:
    """The linear kernels folded into `slopes` on the `linear` columns, and the other `terms`.

    `linear` and the terms' columns are positions in `columns`. `duals` is support x problems.
    """

    columns: np.ndarray
    linear: np.ndarray
    mean: np.ndarray
    slopes: np.ndarray
    terms: list[Term]
    duals: np.ndarray
    intercepts: np.ndarray

    def decide(self, source: ColumnSource, found: np.ndarray) -> np.ndarray:
        """The decision values of a source in which `columns` are at the positions `found`."""
        scores = np.tile(self.intercepts, (source.shape[0], 1))
        if source.portable and self.terms:
            part = hold_if_small(source, compact(found))
        else:
            part = source.subset(columns=compact(found))
        if len(self.linear):
            scores += project(part.subset(columns=compact(self.linear)), self.mean, self.slopes)
        if not self.terms:
            return scores
        cells = len(self.duals) * sum(len(term.view.columns) for term in self.terms)
        if cells * source.cell_bytes > _SHIPPED_BYTES:
            return scores + _score_terms(part, None, self.terms, self.duals)
        # A kernel value costs about as much as a sweep over one cell, or as 20 cells of a product.
        kernels = sum(len(term.weights) for term in self.terms)
        cost = 2 + (cells / 20 + len(self.duals) * kernels) / len(found)
        model = (self.terms, self.duals)
        return scores + sum_over_blocks("predict", part, _score_terms, *model, axis=0, cost=cost)


def is_linear(view: View) -> np.ndarray:
    """Which of a view's kernels need no support vectors."""
    return (view.table == _LINEAR).all(axis=1) & (view.function is None)


def require_support_memory(job: Job, part: ColumnSource) -> None:
    n_rows, width = part.shape
    job.require_driver_memory(
        part.nbytes,
        f"A nonlinear kernel on {width:,} columns, with up to {n_rows:,} support vectors,",
        "use linear kernels on so many columns",
    )


def build_model(
    job: Job,
    source: ColumnSource,
    views: list[View],
    weights: np.ndarray,
    duals: np.ndarray,
    intercepts: np.ndarray,
    sample_weights: np.ndarray | None,
) -> Model:
    """Keep what the kernels of nonzero weight need. `weights` are on the unnormalised kernels."""
    # The linear kernels add up to one slope for each column.
    mean, factors = _fold_linear_kernels(views, weights, source.shape[1])
    linear = np.flatnonzero(factors)
    slopes = np.zeros((0, len(duals)))
    if len(linear):
        part = source.subset(columns=compact(linear))
        placement = job.place(part, job.split(part), keep=False)
        slopes = column_products(placement, duals, sample_weights) * factors[linear, None]
        if not views[0].scaling.centred:
            intercepts = intercepts + mean[linear] @ slopes

    # The other kernels need the support vectors.
    nonlinear = _nonlinear_views(views, weights)
    is_nonlinear = np.zeros(source.shape[1], dtype=bool)
    for view in nonlinear:
        is_nonlinear[view.columns] = True
    columns = np.flatnonzero(is_nonlinear | (factors > 0))
    support = np.flatnonzero(duals.any(axis=0))
    rows = source.subset(compact(support))
    fetched = _fetch_support(job, rows, nonlinear, np.flatnonzero(is_nonlinear))
    terms = []
    for view, (values, missing) in zip(nonlinear, fetched, strict=True):
        in_model = replace(view, columns=np.searchsorted(columns, view.columns))
        terms.append(Term(in_model, weights[view.members], to_arrays(values), missing))

    return Model(
        columns=columns,
        linear=np.searchsorted(columns, linear),
        mean=mean[linear],
        slopes=slopes,
        terms=terms,
        duals=duals[:, support].T.copy(),
        intercepts=intercepts.copy(),
    )


def _fold_linear_kernels(
    views: list[View], weights: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, and its factor in the sum of the linear kernels: 0 if none uses it."""
    mean, factors = np.zeros(width), np.zeros(width)
    for view in views:
        linear_weights = weights[view.members][is_linear(view)]
        if linear_weights.any():
            mean[view.columns] = view.scaling.mean
            np.add.at(factors, view.columns, linear_weights.sum() * view.scaling.scale**2)
    return mean, factors


def _nonlinear_views(views: list[View], weights: np.ndarray) -> list[View]:
    """The views, cut down to their nonlinear kernels that have weight."""
    chosen = []
    for view in views:
        kept = (weights[view.members] > 0) & ~is_linear(view)
        if kept.any():
            chosen.append(replace(view, members=view.members[kept], table=view.table[kept]))
    return chosen


def _fetch_support(
    job: Job, rows: ColumnSource, views: list[View], columns: np.ndarray
) -> list[tuple[Any, float | None]]:
    """Each view's values in these rows, with its missing code. `columns` are those of all views."""
    parts = [rows.narrowed(columns=compact(view.columns)) for view in views]
    if any(part.dtype != rows.dtype for part in parts):
        # The parts of a joined matrix are fetched one by one, to keep their smaller dtypes.
        return [(fetch_columns(part, np.arange(part.shape[1])), part.missing) for part in parts]
    require_support_memory(job, rows.subset(columns=columns))
    values = fetch_columns(rows, columns)
    return [
        (values[:, compact(np.searchsorted(columns, view.columns))], rows.missing) for view in views
    ]


def _score_terms(source: ColumnSource, _: Any, terms: list[Term], duals: np.ndarray) -> np.ndarray:
    n_rows = source.shape[0]
    source = hold_if_small(source)
    scores = np.zeros((n_rows, duals.shape[1]))
    for term in terms:
        support = from_arrays(term.support, (len(duals), len(term.view.columns)), term.missing)
        columns = compact(term.view.columns)
        # Each set of rows scales the support vectors again, so wide ones get larger sets.
        height = max(TILE_CELLS // len(duals), min(support.shape[1], 1024), 128)
        for start in range(0, n_rows, height):
            rows = slice(start, start + height)
            scores[rows] += _cross_kernel(source.subset(rows, columns), support, term) @ duals
    return scores


def _cross_kernel(source: ColumnSource, support: ColumnSource, term: Term) -> np.ndarray:
    """The term's weighted kernels between new rows and the support vectors."""
    from distsel.mkl._loops import accumulate

    scaling = term.view.scaling
    if term.view.function is not None:
        sides = (read_block(side).standardize(scaling).to_numpy() for side in (source, support))
        return term.weights[0] * call_kernel(term.view.function, *sides)
    inner: Any = None
    norms = support_norms = None
    for span, tile in read_tiles(source, scaling, tile_depth(source), support.shape[0]):
        other = read_block(support.subset(columns=span)).standardize(scaling[span])
        inner = add_to(inner, tile.inner(other))
        norms = add_to(norms, tile.squared_norms())
        support_norms = add_to(support_norms, other.squared_norms())
    stack = evaluate_stack(inner, norms, support_norms, term.view.table, -1)
    inner[:] = 0.0
    accumulate(stack, term.weights.copy(), inner.reshape(-1))
    return inner
