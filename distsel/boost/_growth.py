"""Boost with trees, one search for a stump at a time.

A node is split by the stump of least error on its rows, once their classes are scaled to equal
weight. For two classes that is the split of Kolmogorov and Smirnov. Each leaf names its heaviest
class, with a vote of its own, as in Real AdaBoost.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distsel.boost._presorted import Presorted
from distsel.boost._rounds import Rounds, split_node
from distsel.boost._rows import Rows
from distsel.boost._stumps import BIAS, CHANCE_MARGIN, ERROR, FEATURE, LEFT, WEIGHT
from distsel.boost._trees import LEFT_VOTE, Rule, no_rounds


class _Node(NamedTuple):
    """A node that waits for its search: its place, its rows, their weights, the score to beat."""

    place: int
    members: np.ndarray
    weights: np.ndarray
    floor: float


class PartialTree(NamedTuple):
    """A tree in the making. It is never changed, so a search can go back to it.

    Attributes
    ----------
    weights : the rows' weights in this round.
    table, is_left : the nodes so far, and the rows that each sends left.
    places : the node that each row has reached.
    waiting : the nodes to search, in order.
    """

    weights: np.ndarray
    table: np.ndarray
    is_left: tuple[np.ndarray, ...]
    places: np.ndarray
    waiting: tuple[_Node, ...]


class NodeSearch(NamedTuple):
    """The search of one node.

    Attributes
    ----------
    weights, best : the weights that it used, and the score and key that won.
    partial : the tree to go on with, which is a new one if `tree` is the one just finished.
    """

    weights: np.ndarray
    best: list[int]
    partial: PartialTree
    tree: Rounds | None


@dataclass(frozen=True)
class Grower:
    """How trees are grown on these rows, among `n_columns` columns."""

    rows: Rows
    n_columns: int
    rule: Rule

    def begin(self, weights: np.ndarray) -> PartialTree:
        table = np.zeros(no_rounds(self.rule).shape[1:])
        table[FEATURE] = -1
        everyone, places = np.ones(self.rows.size, bool), np.zeros(self.rows.size, np.intp)
        root = _Node(0, everyone, self._balanced(weights)[0], 0)
        return PartialTree(weights, table, (), places, (root,))

    def search_next(self, partial: PartialTree, presorted: Presorted) -> NodeSearch:
        """Search these columns for the first waiting node."""
        node, partial = partial.waiting[0], partial._replace(waiting=partial.waiting[1:])
        found = split_node(presorted, self.rows, node.weights, node.members, node.floor)
        if found.table[0, FEATURE] >= 0:
            partial = self._split(partial, node, found.table[0], found.is_left[0])
        tree = None if partial.waiting else self._finish(partial)
        following = self.begin(tree.weights[-1]) if tree else partial
        return NodeSearch(node.weights, found.winners[0, :2].tolist(), following, tree)

    def _balanced(self, weights: np.ndarray) -> tuple[np.ndarray, int]:
        """With the same total for each class that has any weight, and how many those are."""
        totals = np.bincount(self.rows.codes, weights, self.rows.n_classes)
        present = totals > np.finfo(float).tiny
        count = int(present.sum())
        scales = np.divide(1, count * totals, np.zeros(len(totals)), where=present)
        return weights * scales.take(self.rows.codes), count

    def _split(
        self, partial: PartialTree, node: _Node, stump: np.ndarray, is_left: np.ndarray
    ) -> PartialTree:
        table, waiting, first = partial.table.copy(), list(partial.waiting), 2 * node.place + 1
        table[:WEIGHT, node.place] = stump[:WEIGHT]
        places = partial.places + node.members * (node.place + 2 - is_left)
        for place in range(first, min(first + 2, table.shape[1])):
            members = places == place
            weights, n_classes = self._balanced(partial.weights * members)
            # The best of so many columns of noise would set two classes about this far apart.
            noise = np.sqrt(n_classes * np.log(self.n_columns) * (weights @ weights))
            if n_classes > 1 and noise < 1:
                floor = (1 + noise) / n_classes + CHANCE_MARGIN
                waiting.append(_Node(place, members, weights, floor))
        return PartialTree(
            partial.weights, table, (*partial.is_left, is_left), places, tuple(waiting)
        )

    def _finish(self, partial: PartialTree) -> Rounds:
        """Give the leaves their votes, and make the next round's weights."""
        table, codes, n_classes = partial.table.copy(), self.rows.codes, self.rows.n_classes
        # The weight of each class at each place. Only leaves have any.
        cells, n_places = partial.places * n_classes + codes, 2 * table.shape[1] + 1
        totals = np.bincount(cells, partial.weights, n_places * n_classes).reshape(n_places, -1)
        # Classes that differ only by rounding tie, and the first is named.
        named = (totals >= totals.max(axis=1, keepdims=True) * (1 - 1e-12)).argmax(axis=1)
        is_named = named[:, None] == np.arange(n_classes)
        hits, misses = totals[is_named], (totals * ~is_named).sum(axis=1)
        votes = self._votes(hits, misses, partial.weights)

        # The factor for each class at each leaf, scaled so that the new weights sum to one.
        factors = np.exp(votes[:, None] * (1 / n_classes - is_named))
        shares = (totals * factors).sum(axis=0)
        factors /= n_classes * shares if self.rule.rebalance else shares.sum()
        weights = partial.weights * factors.take(cells)

        # Each node stores its two leaves, and the root what concerns the whole tree.
        table[LEFT : LEFT + 2], table[LEFT_VOTE:] = _by_parent(named), _by_parent(votes)
        table[WEIGHT, 0] = votes.max()
        table[ERROR, 0] = misses.sum() / totals.sum() if partial.is_left else 1
        table[BIAS, 0] = np.log(shares[1] / shares[0]) / 2 if self.rule.rebalance else 0
        is_left = np.array(partial.is_left, bool).reshape(-1, len(codes))
        return Rounds(table[None], np.zeros((1, 0)), is_left, weights[None])

    def _votes(self, hits: np.ndarray, misses: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each leaf's vote, from the weights that it gets right and wrong."""
        # A typical row's weight is added to each class, so that a pure leaf's vote is finite.
        prior = weights @ weights
        odds = (hits + prior) / (misses / (self.rows.n_classes - 1) + prior)
        # A perfect tree is the last, so no later round would add what shrinking holds back.
        is_last = not (misses.any() or self.rule.soft)
        return (1 if is_last else self.rule.learning_rate) * np.log(odds).clip(min=0)


def _by_parent(values: np.ndarray) -> np.ndarray:
    """From a value for each place, those of every node's left child and of its right."""
    return values[1:].reshape(-1, 2).T
