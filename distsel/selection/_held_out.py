"""Models that were selected and fitted without some rows, and their scores on those rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distsel.data import ArraySource, Block, read_block
from distsel.selection._linear_model import LinearModel


class HeldOut(NamedTuple):
    """Some training rows, and their `LinearModel.parts` from models that did not see them.

    The final model is expected to need a slope that is `stretch` times theirs.
    """

    rows: np.ndarray
    parts: np.ndarray
    stretch: float = 1.0


@dataclass(frozen=True)
class FoldPath:
    """A fold's models of rising size, and its `test` rows' values in the columns of the largest.

    If they are to be calibrated, `scaled` has the same models `Family.on_one_scale`.
    """

    models: list[LinearModel]
    scaled: list[LinearModel]
    test: np.ndarray
    values: np.ndarray

    def test_values(self, step: int) -> np.ndarray:
        return self.values[:, : len(self.models[step].mean)]

    def test_block(self, step: int) -> Block:
        return read_block(ArraySource(self.test_values(step)))


@dataclass(frozen=True)
class ScoredPath(FoldPath):
    """The `values` are the forced columns'. The picks' `scores` at each step stand for the rest."""

    scores: list[np.ndarray]

    def test_values(self, step: int) -> np.ndarray:
        return np.vstack([self.values.T, self.scores[step]]).T


def hold_out(paths: Sequence[FoldPath], step: int, n_forced: int) -> HeldOut:
    """The scores of all folds at one step of their paths."""
    parts = [path.scaled[step].parts(path.test_block(step), n_forced) for path in paths]
    return HeldOut(np.concatenate([path.test for path in paths]), np.concatenate(parts, axis=2))
