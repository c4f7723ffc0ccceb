"""Predictions beside their outcomes, which `distsel.evidence` measures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from distsel.selection._held_out import FoldPath
from distsel.selection._splits import group_codes
from distsel.selection._unseen_tails import UnseenLoss

if TYPE_CHECKING:
    from distsel._base import Outcome, Training


@dataclass(frozen=True)
class Predictions:
    """What models said of samples that they had not seen. Each field has an entry per prediction.

    Attributes
    ----------
    rows
        The samples' positions in X.
    folds
        The fold that held each out. It is 0 for a new cohort.
    scores
        Decision values, predicted numbers or risks. Many classes have a column each.
    codes
        For classes, the predicted one as a position in `outcome.classes`.
    probabilities
        A column per class, if the model has any.
    """

    rows: np.ndarray
    folds: np.ndarray
    outcome: Outcome
    scores: np.ndarray
    codes: np.ndarray | None = None
    probabilities: np.ndarray | None = None

    @property
    def class_scores(self) -> np.ndarray:
        """For many classes, what ranks the samples for each."""
        # One class's raw scores need not be comparable between samples, but its probabilities are.
        return self.scores if self.probabilities is None else self.probabilities

    @classmethod
    def of(cls, model: Any, X: Any, outcome: Outcome, rows: np.ndarray) -> Predictions:
        """A fitted estimator's, for all of `X`."""
        folds, predicted = np.zeros(len(rows), np.intp), np.asarray(model.predict(X))
        if not hasattr(model, "classes_"):
            return cls(rows, folds, outcome, predicted)
        scores = np.asarray(model.decision_function(X))
        codes = model.classes_.searchsorted(predicted)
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
    own_chosen, own_largest : those of the model on all rows, for the rows that it has seen.
    own_weights : the weights of those rows.
    unseen_losses : those of the same two models, where the measure is R².
    """

    chosen: Predictions
    largest: Predictions
    baseline: Predictions | None
    weights: np.ndarray
    units: np.ndarray
    own_chosen: Predictions
    own_largest: Predictions
    own_weights: np.ndarray
    unseen_losses: tuple[UnseenLoss, ...] = (UnseenLoss(), UnseenLoss())

    @classmethod
    def of(
        cls,
        training: Training,
        groups: Any,
        predict: Callable[[FoldPath, int, list[FoldPath], int], Predictions],
        paths: list[FoldPath],
        steps: list[int],
        forced_only: list[FoldPath] | None,
        own: FoldPath,
        own_step: int,
    ) -> CrossValidation:
        """`predict` takes a path and a step, and the paths and the step to calibrate on.

        `own` has the models on all rows of two sizes: that of `own_step`, and the largest.
        """
        tested, last = np.concatenate([path.test for path in paths]), [-1] * len(paths)

        def in_folds(paths: list[FoldPath], steps: list[int]) -> Predictions:
            folds = [
                predict(path, step, [other for other in paths if other is not path] or paths, step)
                for path, step in zip(paths, steps, strict=True)
            ]
            return Predictions.of_folds(folds, training.outcome.take(tested))

        def unseen(step: int) -> UnseenLoss:
            if not UnseenLoss.applies_to(training.outcome):
                return UnseenLoss()
            n_forced = len(forced_only[0].models[-1].mean) if forced_only else 0
            slopes, y = own.models[step].slopes[0], training.outcome.to_numpy()
            return UnseenLoss.of(own.test_values(step), slopes, y, n_forced, is_own=True)

        codes = group_codes(groups, training)
        return cls(
            chosen=in_folds(paths, steps),
            largest=in_folds(paths, last),
            baseline=None if forced_only is None else in_folds(forced_only, last),
            weights=training.weigh()[tested],
            units=tested if codes is None else codes[tested],
            own_chosen=predict(own, 0, paths, own_step),
            own_largest=predict(own, 1, paths, -1),
            own_weights=training.weigh(),
            unseen_losses=(unseen(0), unseen(1)),
        )
