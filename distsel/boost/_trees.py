"""A list of small trees, and how it votes on new rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from distsel.boost._stumps import (
    FEATURE,
    LEFT,
    NO_STUMPS,
    RIGHT,
    Stumps,
    tiles,
)

# A table of trees has a third axis, of nodes, on which node k has the children 2k + 1 and 2k + 2.
# A node that does not split has the feature -1. The root holds what concerns the whole tree.
LEFT_VOTE, RIGHT_VOTE = NO_STUMPS.shape[1] + np.arange(2)
DEEPEST = 8
LEARNING_RATE = 0.3


@dataclass(frozen=True)
class Trees(Stumps):
    """Stumps that each split one side of an earlier one, listed tree by tree from the root.

    `weights`, `errors` and `biases` have an entry for each tree, and the others for each node.
    A tree's weight is the largest of its leaves' votes.

    Attributes
    ----------
    sizes : each tree's number of nodes.
    children : (n_nodes, 2). How far ahead the node is that splits the left side, and the right.
        0 is a leaf.
    votes : (n_nodes, 2). What a leaf gives the class that it names.
    """

    sizes: np.ndarray
    children: np.ndarray
    votes: np.ndarray

    @classmethod
    def from_table(cls, table: np.ndarray) -> Trees:
        splits = table[:, FEATURE] >= 0
        nodes = table.transpose(0, 2, 1)[splits]
        places = splits * splits.cumsum(axis=1, dtype=np.int32)
        below = np.pad(places[:, 1:], [(0, 0), (0, splits.shape[1] + 1)]).reshape(*splits.shape, 2)
        children: np.ndarray = (below - places[:, :, None])[splits].clip(min=0)
        by_node, by_tree = Stumps.from_table(nodes), Stumps.from_table(table[:, :, 0])
        return cls(
            by_node.features,
            by_node.thresholds,
            by_node.leaves,
            by_node.missing_left,
            by_tree.weights,
            by_tree.errors,
            by_tree.biases,
            sizes=splits.sum(axis=1),
            children=children,
            votes=nodes[:, [LEFT_VOTE, RIGHT_VOTE]] * (children == 0),
        )

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), self.sizes)

    def ballots(self, n_classes: int) -> np.ndarray:
        """As for stumps, by node. Of two classes, both get half of what a leaf holds back.

        So a tree, like a stump, gives every row its whole weight.
        """
        named, classes = self.leaves.T[:, :, None], np.arange(n_classes)
        votes, owners = self.votes.T[:, :, None], self.owners
        ballots = (1.0 * (named == classes) - (named == ~classes)) * votes
        if n_classes == 2:
            held_back = self.weights[owners, None] - votes
            ballots += held_back / 2 + self.biases[owners, None] * [-1, 1]
        return np.round(ballots * (self.children.T == 0)[:, :, None] * 2.0**32) / 2.0**32

    @cached_property
    def _levels(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Below the roots, each level's nodes, their parents, and whether they are on the left."""
        nodes, levels = self.sizes.cumsum() - self.sizes, []
        while self.children[nodes].any():
            places, sides = np.nonzero(self.children[nodes])
            parents = nodes[places]
            nodes = parents + self.children[parents, sides]
            levels.append((nodes, parents, sides == 0))
        return levels

    def _exits(self, is_left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each row reaches each node and goes left there, and the same for the right."""
        reaches = np.ones(is_left.shape, bool, order="F")
        for nodes, parents, on_left in self._levels:
            reaches[:, nodes] = reaches[:, parents] & (is_left[:, parents] == on_left)
        return reaches & is_left, reaches & ~is_left

    def count_votes(self, is_left: np.ndarray, n_classes: int) -> np.ndarray:
        votes, (on_left, on_right) = np.empty((len(is_left), n_classes)), self.ballots(n_classes)
        for rows in tiles(len(is_left), len(self.features)):
            left, right = self._exits(is_left[rows])
            votes[rows] = left @ on_left + right @ on_right
        return votes

    def votes_by_round(self, is_left: np.ndarray, n_classes: int) -> Iterator[np.ndarray]:
        (left, right), (on_left, on_right) = self._exits(is_left), self.ballots(n_classes)
        for first, stop in pairwise([0, *self.sizes.cumsum()]):
            nodes = slice(first, stop)
            yield left[:, nodes] @ on_left[nodes] + right[:, nodes] @ on_right[nodes]


Learners = Stumps | Trees


class Rule(NamedTuple):
    """What a round adds: a stump with a discrete vote, or a tree with real votes, so shrunk.

    A `soft` cascade goes on with other rows. So its stumps have real votes too, and a tree that is
    perfect on these rows gets no more than its usual vote.
    """

    max_depth: int = 1
    rebalance: bool = False
    learning_rate: float = LEARNING_RATE
    soft: bool = False

    @property
    def is_discrete(self) -> bool:
        return self.max_depth == 1 and not self.soft


def no_rounds(rule: Rule) -> np.ndarray:
    """The empty table of stumps or trees."""
    return NO_STUMPS if rule.is_discrete else np.zeros((0, RIGHT_VOTE + 1, 2**rule.max_depth - 1))


def from_table(table: np.ndarray) -> Learners:
    return (Stumps if table.ndim == 2 else Trees).from_table(table)


def against_rest(tables: list[np.ndarray]) -> Learners:
    """From each class's two-class table. The classes take turns, round by round."""
    table, sides = np.concatenate(tables), [LEFT, RIGHT]
    codes = np.repeat(np.arange(len(tables)), [len(each) for each in tables])
    table[:, sides] = np.where(table[:, sides].T == 1, codes, ~codes).T
    rounds = np.concatenate([np.arange(len(each)) for each in tables])
    return from_table(table[np.argsort(rounds, kind="stable")])
