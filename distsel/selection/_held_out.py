"""Models that were selected and fitted without some rows, and their scores on those rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from distsel.data import ArraySource, Block, read_block
from distsel.selection._linear_model import LinearModel

if TYPE_CHECKING:
    from distsel._base import Outcome


class HeldOut(NamedTuple):
    """Some training rows, and their `LinearModel.parts` from models that did not see them."""

    rows: np.ndarray
    parts: np.ndarray


@dataclass(frozen=True)
class FoldPath:
    """A fold's models of rising size, and its `test` rows' values in the columns of the largest."""

    models: list[LinearModel]
    test: np.ndarray
    values: np.ndarray

    def test_values(self, step: int) -> np.ndarray:
        return self.values[:, : len(self.models[step].mean)]

    def test_block(self, step: int) -> Block:
        return read_block(ArraySource(self.test_values(step)))


@dataclass(frozen=True)
class Predictions:
    """What models said of samples that they had not seen. Each field has an entry per prediction.

    Attributes
    ----------
    rows : the samples' positions in X.
    folds : the fold that held each out. It is 0 for a new cohort.
    scores : decision values, predicted numbers or risks. Many classes have a column each.
    codes : for classes, the predicted one as a position in `outcome.classes`.
    probabilities : a column per class, if the model has any.
    """

    rows: np.ndarray
    folds: np.ndarray
    outcome: Outcome
    scores: np.ndarray
    codes: np.ndarray | None = None
    probabilities: np.ndarray | None = None

    @classmethod
    def of(cls, model: Any, X: Any, outcome: Outcome, rows: np.ndarray) -> Predictions:
        """A fitted estimator's, for all of `X`."""
        folds, predicted = np.zeros(len(rows), np.intp), np.asarray(model.predict(X))
        if not hasattr(model, "classes_"):
            return cls(rows, folds, outcome, predicted)
        scores, codes = (
            np.asarray(model.decision_function(X)),
            model.classes_.searchsorted(predicted),
        )
        probabilities = model.predict_proba(X) if hasattr(model, "predict_proba") else None
        return cls(rows, folds, outcome, scores, codes, probabilities)

    @classmethod
    def of_folds(cls, folds: Sequence[Predictions], outcome: Outcome) -> Predictions:
        """Those of all folds, whose outcomes together are `outcome`."""
        numbers = np.repeat(np.arange(len(folds)), [len(fold.rows) for fold in folds])
        fields = {
            name: np.concatenate([getattr(fold, name) for fold in folds])
            for name in ("rows", "scores", "codes", "probabilities")
            if getattr(folds[0], name) is not None
        }
        return cls(folds=numbers, outcome=outcome, **fields)


@dataclass(frozen=True)
class CrossValidation:
    """The folds' predictions, with each one's sample weight and its group, or else its row.

    Attributes
    ----------
    chosen, largest : at the size that the other folds chose, and with all picks.
    baseline : with the forced columns alone, if there are any.
    """

    chosen: Predictions
    largest: Predictions
    baseline: Predictions | None
    weights: np.ndarray
    units: np.ndarray


def hold_out(paths: Sequence[FoldPath], step: int, n_forced: int) -> HeldOut:
    """The scores of all folds at one step of their paths."""
    parts = [path.models[step].parts(path.test_block(step), n_forced) for path in paths]
    return HeldOut(np.concatenate([path.test for path in paths]), np.concatenate(parts, axis=2))
