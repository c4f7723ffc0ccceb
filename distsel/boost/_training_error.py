"""The training error of a model as it grows, for those who watch the fit."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from distsel.boost._trees import from_table
from distsel.data import ColumnSource

_STUMPS_PER_READ = 200


class TrainingError:
    """The votes on the training rows, and the weighted share of them that `predict` gets wrong.

    Where classes take turns against the rest, only the best of those that have had theirs is
    kept, so that memory does not grow with the classes.

    Parameters
    ----------
    codes, weights : each row's class, and its sample weight (or None).
    predict : each row's class, from the votes of classes that are boosted together.
    """

    def __init__(
        self,
        source: ColumnSource,
        codes: np.ndarray,
        weights: np.ndarray | None,
        predict: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self._source, self._codes, self._weights, self._predict = source, codes, weights, predict
        self._n_classes = int(codes.max()) + 1
        self._positive: int | None = None
        self._leaders, self._leading_scores = np.zeros_like(codes), np.full(len(codes), -np.inf)

    def begin_turn(self, positive: int | None, table: np.ndarray) -> None:
        """Begin to count for all classes, or for one against the rest, with its stumps so far."""
        if self._positive is not None:
            self._leaders, self._leading_scores = self._lead()
        self._positive = positive
        self._votes = np.zeros((len(self._codes), self._n_classes if positive is None else 2))
        self.recount(table)

    def add(self, table: np.ndarray, is_left: np.ndarray) -> None:
        """Count stumps, given the rows that go left at each."""
        self._votes += from_table(table).count_votes(is_left.T, self._votes.shape[1])

    def recount(self, table: np.ndarray) -> None:
        """Count only these stumps in this turn, by reading their columns."""
        self._votes[:] = 0
        for first in range(0, len(table), _STUMPS_PER_READ):
            part = table[first : first + _STUMPS_PER_READ]
            self.add(part, from_table(part).split(self._source).T)

    def value(self) -> float:
        if self._positive is None:
            predicted = self._predict(self._votes)
        else:
            predicted, scores = self._lead()
            if self._positive + 1 < self._n_classes:
                # The classes whose turn has not come score zero.
                predicted = np.where(scores < 0, self._positive + 1, predicted)
        return float(np.average(predicted != self._codes, weights=self._weights))

    def _lead(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best class up to the current one, and its score. The first wins a tie."""
        assert self._positive is not None
        scores = self._votes[:, 1] - self._votes[:, 0]
        leaders = np.where(scores > self._leading_scores, self._positive, self._leaders)
        return leaders, np.maximum(scores, self._leading_scores)
