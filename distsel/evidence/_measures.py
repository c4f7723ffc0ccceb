"""The measures of prediction, as functions of the samples' weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from distsel._base import Classes, Numbers, Survival
from distsel.selection._predictions import Predictions

# A sample's rank among the others has a third of a coin toss's variance, so it counts as three.
_TRIALS_IN_A_RANK = 3


@dataclass(frozen=True)
class Measure:
    """One measure of some predictions.

    Attributes
    ----------
    compute : the measure under these weights of the predictions, or NaN where it is undefined.
    chance : its value for a model that knows nothing.
    trials : for a share, about how many independent trials it rests on, given a number for each
        prediction's independent unit. None for R² and its like.
    """

    compute: Callable[[np.ndarray], float]
    chance: float
    trials: Callable[[np.ndarray], float] | None = None


def measures_of(predictions: Predictions) -> dict[str, Measure]:
    outcome, scores = predictions.outcome, predictions.scores.reshape(len(predictions.rows), -1)
    if isinstance(outcome, Survival):
        events = partial(_trials, [outcome.event], _TRIALS_IN_A_RANK)
        return {"concordance": Measure(partial(outcome.score, scores), 0.5, events)}
    if isinstance(outcome, Numbers):
        return {outcome.measure: Measure(partial(outcome.judge, scores[:, 0]), 0.0)}

    assert isinstance(outcome, Classes)
    present = np.unique(outcome.codes)
    members = [outcome.codes == code for code in present]
    right = outcome.codes == predictions.codes
    if scores.shape[1] == 1:
        curves = [(members[-1], scores[:, 0])]
    else:
        curves = list(zip(members, predictions.class_scores.T[present], strict=True))
    areas = [partial(_auc, own, np.unique(each, return_inverse=True)[1]) for own, each in curves]
    return {
        "balanced_accuracy": Measure(
            lambda weights: float(np.mean([_share(right[own], weights[own]) for own in members])),
            1 / len(outcome.classes),
            partial(_trials, members, 1),
        ),
        "auc": Measure(
            lambda weights: float(np.mean([area(weights) for area in areas])),
            0.5,
            partial(
                _trials, members, _TRIALS_IN_A_RANK / 2 if len(curves) == 1 else _TRIALS_IN_A_RANK
            ),
        ),
    }


def _trials(members: list[np.ndarray], trials_in_a_unit: float, units: np.ndarray) -> float:
    """How many trials stand behind the mean of some shares, one in each set of `members`."""
    sizes = np.array([len(np.unique(units[own])) for own in members])
    return float(trials_in_a_unit * len(sizes) ** 2 / (1 / sizes).sum())


def _share(right: np.ndarray, weights: np.ndarray) -> float:
    return float(right @ weights / weights.sum()) if weights.any() else np.nan


def _auc(positive: np.ndarray, ranks: np.ndarray, weights: np.ndarray) -> float:
    """The chance that a positive outranks a negative, with ties as halves."""
    negatives = np.bincount(ranks, weights * ~positive)
    if not negatives.any():
        return np.nan
    outranked = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    return _share(outranked[ranks[positive]], weights[positive])
