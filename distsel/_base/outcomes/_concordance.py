"""Count concordant pairs in n log n, with a Fenwick tree of the weight at each rank of risk."""

from __future__ import annotations

import numpy as np

from distsel._jit import compiled, helper


@helper()
def _add(tree: np.ndarray, rank: int, weight: float) -> None:
    while rank < tree.size:
        tree[rank] += weight
        rank += rank & -rank


@helper()
def _clear(tree: np.ndarray, rank: int) -> None:
    while rank < tree.size:
        tree[rank] = 0
        rank += rank & -rank


@helper()
def _up_to(tree: np.ndarray, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total


@compiled()
def count_pairs(
    ranks: np.ndarray,
    event: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    strata: np.ndarray,
    tree: np.ndarray,
) -> tuple[float, float]:
    """The weight of the concordant pairs, with ties as halves, and of all that can be compared.

    The rows are in the order of a `RiskSets`. One censored at the time of an event outlives it.
    """
    concordant = comparable = 0.0
    for stratum in range(strata.size - 1):
        for time in range(strata[stratum + 1] - 1, strata[stratum] - 1, -1):
            for i in range(starts[time], starts[time + 1]):
                if not event[i]:
                    _add(tree, ranks[i], weights[i])
            for i in range(starts[time], starts[time + 1]):
                if event[i]:
                    lower = (_up_to(tree, ranks[i] - 1) + _up_to(tree, ranks[i])) / 2
                    concordant += weights[i] * lower
                    comparable += weights[i] * _up_to(tree, tree.size - 1)
            for i in range(starts[time], starts[time + 1]):
                if event[i]:
                    _add(tree, ranks[i], weights[i])
        for i in range(starts[strata[stratum]], starts[strata[stratum + 1]]):
            _clear(tree, ranks[i])
    return concordant, comparable
