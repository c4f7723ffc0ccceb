"""What predictions of unseen samples show: those of cross-validation, or of a new cohort."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from distsel._base import Classes, MatrixEstimator, ModelInputs, Survival, check_sample_orders
from distsel._base._training import read_training
from distsel.data import as_matrix
from distsel.evidence._intervals import Estimate, Jackknife
from distsel.evidence._measures import measures_of
from distsel.selection._predictions import Predictions
from distsel.selection._splits import group_codes
from distsel.selection._unseen_tails import UnseenLoss
from distsel.selectors._access import baseline_of, cross_validation_of
from distsel.selectors._forward import ForwardSelector
from distsel.selectors._logistic import BaseLogisticSelector
from distsel.selectors._survival import with_strata


class _Widening(NamedTuple):
    """What cross-validation adds to an interval. Simulation set the numbers.

    Attributes
    ----------
    inflation : a factor on the error. Two folds' errors are correlated, since each trains the
        other's model, and the delivered model differs from the tested ones by chance.
    learning : the delivered model has learnt from more samples, which helps most where it overfits.
        The interval reaches higher by this share of the gap between its own rows and held-out ones.
    """

    inflation: float
    learning: float


# More of an accuracy's error is that of counting, which the jackknife sees.
_FOR_ACCURACY, _FOR_OTHERS = _Widening(1.4, 0.3), _Widening(1.55, 0.35)


@dataclass(frozen=True)
class Validation:
    """The measures of some predictions, each with its 95% interval.

    Attributes
    ----------
    measures
        "balanced_accuracy" and "auc" for classes, "r2" for numbers, "d2" (the deviance explained)
        for counts, or "concordance".
    measure
        The name of the one to state. It is "auc" for logistic regression.
    chance
        That measure for a model that knows nothing.
    baseline
        That measure for the forced features alone, on the same folds. None without any.
    gain
        That measure, less the baseline or else less chance.
    weights
        Each prediction's sample weight.
    """

    predictions: Predictions
    measures: dict[str, Estimate]
    measure: str
    chance: float
    baseline: Estimate | None
    gain: Estimate
    weights: np.ndarray

    @property
    def estimate(self) -> Estimate:
        return self.measures[self.measure]


def validate(selector: Any, *, largest: bool = False) -> Validation:
    """How well a cross-validated selector predicts new samples, from its own folds.

    The folds respect the groups, strata and weights that `fit` was given, and so do the intervals.

    Parameters
    ----------
    selector
        A selector whose name ends in CV, as `fit` left it. A model file has no folds.
    largest
        Judge `max_features` picks, not the number that cross-validation chose.

    Examples
    --------
    >>> from distsel import ForwardSVMSelectorCV
    >>> X = np.random.default_rng(0).normal(size=(300, 2000))
    >>> selector = ForwardSVMSelectorCV(10).fit(X, 2 * X[:, 7] - X[:, 900] > 0)
    >>> validate(selector).estimate.low > 0.9
    True
    """
    check_is_fitted(selector)
    if (folds := cross_validation_of(selector)) is None:
        raise ValueError(
            f"This {type(selector).__name__} has no folds. Only a selector whose name ends in CV"
            " has, and not after it is saved."
        )
    predictions = folds.largest if largest else folds.chosen
    sample = Jackknife(folds.weights, predictions.rows, folds.units)
    own = measures_of(folds.own_largest if largest else folds.own_chosen)
    apparent = {name: measure.compute(folds.own_weights) for name, measure in own.items()}
    found = _validation(selector, predictions, sample, folds.baseline, apparent)
    return _lowered(found, folds.unseen_losses[bool(largest)])


def validate_cohort(
    model: Any, X: Any, y: Any = None, groups: Any = None, strata: Any = None
) -> Validation:
    """How well one of distsel's fitted models does on samples that it has not seen.

    Classes are measured over those that the cohort has. The arguments are as in `fit`.
    """
    if not isinstance(model, MatrixEstimator):
        raise TypeError(
            f"validate_cohort takes one of distsel's estimators, not a {type(model).__name__}. For"
            " a pipeline, give pipeline[-1] and pipeline[:-1].transform(X)."
        )
    check_is_fitted(model)
    check_sample_orders(X, y=y, groups=groups, strata=strata)
    matrix = as_matrix(X)
    if y is None and (y := matrix.labels) is None:
        raise ValueError("The cohort has no outcome: give y.")
    cohort = read_training(matrix, y, None, ModelInputs(model).outcome_type(y))
    if isinstance(cohort.outcome, Survival):
        cohort, _ = with_strata(cohort, strata)
    elif strata is not None:
        raise ValueError("strata are only for survival.")
    if defect := cohort.outcome.defect():
        raise ValueError(f"{defect} in the cohort, so nothing can be measured.")
    outcome, rows = cohort.outcome, cohort.rows
    if isinstance(outcome, Classes):
        outcome = _among(outcome, model.classes_)
    model, X = ModelInputs(model).for_cohort(X)
    predictions = Predictions.of(model, X, outcome, rows)
    codes = group_codes(groups, cohort)
    sample = Jackknife(np.ones(len(rows)), rows, rows if codes is None else codes)
    alone = baseline_of(model) if isinstance(model, ForwardSelector) else None
    found = _validation(
        model, predictions, sample, alone and Predictions.of(alone, X, outcome, rows)
    )
    if not (isinstance(model, ForwardSelector) and UnseenLoss.applies_to(outcome)):
        return found
    n_forced = len(alone.selected_) if alone else 0
    return _lowered(found, _unseen_loss(model, X, outcome.to_numpy(), n_forced))


def _unseen_loss(selector: ForwardSelector, X: Any, y: np.ndarray, n_forced: int) -> UnseenLoss:
    """What R² may lose on larger values of the selected columns than this cohort has."""
    columns = np.sort(selector.selected_)
    order = columns.searchsorted(selector.selected_)
    values = ModelInputs(selector).read(X, columns).to_float(order)
    return UnseenLoss.of(values, selector.model_.slopes[0, order], y, n_forced, is_own=False)


def _validation(
    model: Any,
    predictions: Predictions,
    sample: Jackknife,
    without_picks: Predictions | None = None,
    apparent: dict[str, float] | None = None,
) -> Validation:
    """`apparent` has the measures on the rows that trained the model."""
    measures = measures_of(predictions)
    name = "auc" if isinstance(model, BaseLogisticSelector) else next(iter(measures))
    samples, headroom = dict.fromkeys(measures, sample), dict.fromkeys(measures, 0.0)
    for each, value in (apparent or {}).items():
        inflation, learning = _FOR_ACCURACY if each == "balanced_accuracy" else _FOR_OTHERS
        samples[each] = replace(sample, inflation=inflation)
        headroom[each] = learning * max(value - measures[each].compute(sample.weights), 0)
    estimates = {each: samples[each].estimate(measures[each], headroom[each]) for each in measures}
    own, chance = estimates[name], measures[name].chance
    baseline, gain = None, Estimate(own.value - chance, own.low - chance, own.high - chance)
    if without_picks is not None:
        alone = measures_of(without_picks)[name]
        baseline = samples[name].estimate(alone)
        gain = samples[name].difference(measures[name], alone, headroom[name])
    return Validation(predictions, estimates, name, chance, baseline, gain, sample.weights)


def _lowered(found: Validation, loss: UnseenLoss) -> Validation:
    """The intervals, with room below for that loss."""

    def lower(estimate: Estimate, by: float) -> Estimate:
        return replace(estimate, low=estimate.low - by)

    return replace(
        found,
        measures=found.measures | {found.measure: lower(found.estimate, sum(loss))},
        baseline=found.baseline and lower(found.baseline, loss.forced),
        gain=lower(found.gain, loss.picks),
    )


def _among(outcome: Classes, classes: np.ndarray) -> Classes:
    """The same outcome, with codes that are positions in a model's classes."""
    known = classes.tolist()
    for name in outcome.classes.tolist():
        if name not in known:
            raise ValueError(f"The cohort has the class {name!r}, but the model has only {known}.")
    positions = np.array([known.index(name) for name in outcome.classes.tolist()])
    return replace(outcome, classes=classes, codes=positions[outcome.codes])
