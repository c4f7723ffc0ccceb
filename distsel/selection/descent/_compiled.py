"""Coordinate descent on a quadratic model of the loss, under the minimax concave penalty."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from distsel._jit import compiled, helper
from distsel.data import Lines
from distsel.data.line_loops import add, dot, weighted_sums

_compiled, _helper = compiled("contract"), helper("contract")

# A column whose curvature were under the concavity would have no single best weight.
_CONVEXITY = 1.15


class Quadratic(NamedTuple):
    """The loss around a fit. Vectors over the samples are in the order of the lines.

    A column moves together with the intercept, so that the residuals' `totals` stay as they are.
    That part of a move is kept in `offsets`, or a sparse column would touch every sample.

    Attributes
    ----------
    residuals : a row per output. The true ones are these plus `offsets` × `curvature`.
    means, curvatures : each column's mean under the curvature, and the loss's curvature along it
        once it is centred. They are NaN until they are needed.
    """

    curvature: np.ndarray
    total_curvature: float
    residuals: np.ndarray
    totals: np.ndarray
    offsets: np.ndarray
    means: np.ndarray
    curvatures: np.ndarray


class Penalty(NamedTuple):
    """On a column's weights of length t: ½ ridge t², and a term that rises at the `price` at first
    and whose slope falls by the `concavity` until it is flat.
    """

    price: float
    concavity: float
    ridge: float


@_helper
def _gradient_at_zero(
    lines: Lines, model: Quadratic, coef: Any, j: int, least: float, out: Any
) -> Any:
    """Fill `out` with the gradient that column j would have at a weight of zero.

    Returns its norm, and the curvature that it assumes, which is at least `least`.
    """
    if np.isnan(model.means[j]):
        total, squares = weighted_sums(lines, j, model.curvature)
        model.means[j] = total / model.total_curvature
        model.curvatures[j] = squares - total * model.means[j]
    curvature = model.curvatures[j] if model.curvatures[j] > least else least
    squared = 0.0
    for c in range(len(out)):
        shift = model.offsets[c] * model.total_curvature - model.totals[c]
        out[c] = dot(lines, j, model.residuals[c]) + model.means[j] * shift
        out[c] += curvature * coef[c, j]
        squared += out[c] * out[c]
    return np.sqrt(squared), curvature


@_helper
def _best_length(norm: float, curvature: float, penalty: Penalty) -> float:
    """MCP's thresholding: the length of a column's best weights, for a gradient of this norm."""
    if norm <= penalty.price:
        return 0.0
    shrunk = (norm - penalty.price) / (curvature + penalty.ridge - penalty.concavity)
    free = norm / (curvature + penalty.ridge)
    return shrunk if shrunk < free else free


@_compiled
def sweep(
    lines: Lines,
    model: Quadratic,
    coef: np.ndarray,
    penalty: Penalty,
    order: np.ndarray,
    room: int,
    tolerance: float,
    proposal: np.ndarray,
) -> tuple[int, int]:
    """Give each column of `order` its best weights in turn, until `room` new ones have entered.

    A pick stays as it is if its gradient is within `tolerance` of right. Returns how many columns
    were visited, and how many moved. `proposal` is scratch space, with a value for each output.
    """
    least = _CONVEXITY * penalty.concavity - penalty.ridge
    n_moved = 0
    for position in range(len(order)):
        if room == 0:
            return position, n_moved
        j = order[position]
        norm, curvature = _gradient_at_zero(lines, model, coef, j, least, proposal)
        length = _best_length(norm, curvature, penalty)
        # The new weights are the gradient, scaled to that length.
        factor = length / norm if length > 0 else 0.0
        before = distance = 0.0
        for c in range(len(proposal)):
            proposal[c] *= factor
            before += coef[c, j] ** 2
            distance += (proposal[c] - coef[c, j]) ** 2
        stays_in = before > 0 and length > 0
        is_close = np.sqrt(distance) * (curvature + penalty.ridge) < tolerance
        if distance == 0 or (stays_in and is_close):
            continue
        for c in range(len(proposal)):
            move = proposal[c] - coef[c, j]
            add(lines, j, -move, model.curvature, model.residuals[c])
            model.offsets[c] += move * model.means[j]
            coef[c, j] = proposal[c]
        n_moved += 1
        if before == 0:
            room -= 1
    return len(order), n_moved
