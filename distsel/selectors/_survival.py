"""`ForwardSurvivalSelector` and `ForwardSurvivalSelectorCV`."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from distsel._base import Outcome, Survival, Training, check_sample_orders, recorded
from distsel._base._training import read_training
from distsel._messages import some
from distsel.data import as_matrix, as_vector
from distsel.selection._family import Family
from distsel.selection._held_out import HeldOut
from distsel.selection._linear_model import LinearModel
from distsel.selection._models import Fitted
from distsel.selection.losses import Cox, survival
from distsel.selectors._ridged import (
    CrossValidatedRidged,
    FixedSizeRidged,
    OneOutput,
    RidgedSelector,
    read_ridge,
)

_CURVE_ATTRIBUTES = ("strata_", "baselines_")


def with_strata(training: Training[Survival], strata: Any) -> tuple[Training[Survival], Any]:
    """The training rows in these strata, and the strata's names in the order of their codes."""
    if strata is None:
        return training, None
    codes, names = training.encode(strata, "strata", "stratum")
    return replace(training, outcome=replace(training.outcome, strata=codes)), _plain(names)


def _plain(names: np.ndarray) -> np.ndarray:
    """Names that a model file can hold: pandas' intervals and dates become text."""
    if names.dtype.kind in "biufU":
        return names
    return np.array([name if isinstance(name, Real) else str(name) for name in names], dtype=object)


def require_comparable(outcome: Survival) -> None:
    if defect := outcome.defect():
        count = len(outcome.time)
        raise ValueError(f"{defect}, so no two samples can be compared (n_samples = {count}).")


class BaseSurvivalSelector(OneOutput, RidgedSelector):
    strata_: np.ndarray | None
    baselines_: list[np.ndarray]

    def predict(self, X: Any) -> np.ndarray:
        """Each sample's risk: the log of its hazard over that of the average training sample."""
        return self._scores(X)[:, 0]

    def predict_survival(self, X: Any, times: Any, strata: Any = None) -> np.ndarray:
        """The chance of no event up to each time, with a row per sample and a column per time.

        Parameters
        ----------
        times
            One time or several. The curves are flat after the last event in training.
        strata : array-like of shape (n_samples,), if the model was fitted with strata
        """
        check_is_fitted(self, "baselines_", msg="%(name)s has curves only once its fit has ended.")
        fitted, values = self._for_cohort(X)
        risks, times = fitted.predict(values), np.atleast_1d(np.asarray(times, dtype=np.float64))
        if times.ndim != 1 or not (times >= 0).all():
            raise ValueError("times must be one number or a list of them, and none negative.")
        codes, curves = (
            self._stratum_codes(X, strata, len(risks)),
            np.empty((len(risks), len(times))),
        )
        for code in np.unique(codes):
            curves[codes == code] = survival(fitted.baselines_[code], risks[codes == code], times)
        return curves

    def score(self, X: Any, y: Any, strata: Any = None, sample_weight: Any = None) -> float:
        """Harrell's concordance on these samples, from pairs within any `strata`."""
        check_sample_orders(X, y=y, strata=strata, sample_weight=sample_weight)
        risks = self._scores(X)
        given, _ = with_strata(read_training(as_matrix(risks), y, sample_weight, Survival), strata)
        require_comparable(given.outcome)
        return given.outcome.score(risks[given.rows], given.weigh())

    def _stratum_codes(self, X: Any, strata: Any, n_samples: int) -> np.ndarray:
        import pandas as pd

        if self.strata_ is None:
            if strata is not None:
                raise ValueError("strata were given, but the model was fitted without any.")
            return np.zeros(n_samples, np.intp)
        known = f"The model has a baseline for each of the strata {some(self.strata_.tolist())}"
        if strata is None or as_vector(strata).shape != (n_samples,):
            raise ValueError(f"{known}: give strata, with one for each of the {n_samples} samples.")
        check_sample_orders(X, strata=strata)
        codes = pd.Index(self.strata_).get_indexer(_plain(as_vector(strata)))
        if (codes < 0).any():
            raise ValueError(
                f"{known}, but not for {as_vector(strata).tolist()[codes.argmin()]!r}."
            )
        return codes

    def _outcome_type(self, y: Any) -> type[Outcome]:
        return Survival

    def _family(self) -> Family:
        return Family(Cox, *read_ridge(self.ridge))

    def _start_survival(self, X: Any, y: Any, strata: Any, weights: Any, groups: Any) -> Training:
        check_sample_orders(X, strata=strata)
        training, self.strata_ = with_strata(self._start_fit(X, y, weights, groups), strata)
        require_comparable(training.outcome)
        return training

    def _describe_model(self, fitted: Fitted, model: LinearModel, held_out: HeldOut | None) -> None:
        super()._describe_model(fitted, model, held_out)
        loss, risks = fitted.problem.loss, fitted.design.matvec(model.coef)
        assert isinstance(loss, Cox)
        # The rows that failed early have too much risk in the model that they trained.
        if held_out is not None:
            risks[:, held_out.rows] = held_out.parts.sum(axis=0)
        self.baselines_ = loss.baselines(risks)


class ForwardSurvivalSelector(BaseSurvivalSelector, FixedSizeRidged):
    """Choose the few columns that predict the time to an event, by Cox's model.

    Tied times follow Efron's rule. `predict` gives risks, and `predict_survival` curves.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        How many columns to choose, or what fraction. By default 10, or any number
        with `threshold`.
    ridge : float or "auto", default="auto"
        The penalty on the picks' weights per standard deviation, as `alpha` is in
        scikit-survival's `CoxPHSurvivalAnalysis`. "auto" chooses it from the data, and then scales
        the weights so that the curves hold on new samples. A number gives the plain penalised fit,
        and 0 the maximum of the partial likelihood.
    random_state : int, RandomState or None, default=0
        Draws the folds that calibrate the curves.
    threshold, max_iter, forced, feature_groups, counts, solver, checkpoint_dir, verbose :
        As in `ForwardSVMSelector`.

    Attributes
    ----------
    selected_ : ndarray of shape (n_selected,)
        The forced columns, and then the picks, most important first.
    coef_ : ndarray of shape (n_features_in_,)
        Log hazard ratios per unit of each column, with zero for a column that was not chosen.
    intercept_ : float
        The constant that gives the average training sample a risk of zero.
    ridge_ : float
        The ridge that was used.
    strata_ : ndarray or None
        The names of the strata.
    baselines_ : list of ndarray of shape (2, n_event_times)
        For each stratum, the times of events and the log of the cumulative hazard at them.
    weights_, scale_, feature_quality_, subset_sizes_, n_passes_, n_iter_ :
        As in `ForwardSVMSelector`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 5000))
    >>> time = rng.exponential(np.exp(X[:, 4000] / 2 - X[:, 7]))
    >>> y = pd.DataFrame({"event": time < 2, "time": time.clip(max=2)})
    >>> model = ForwardSurvivalSelector(2).fit(X, y)
    >>> model.selected_, model.predict_survival(X, [0.5, 1, 2]).shape
    (array([   7, 4000]), (300, 3))
    """

    _saved_attributes: ClassVar[tuple[str, ...]] = (
        *FixedSizeRidged._saved_attributes,
        *_CURVE_ATTRIBUTES,
    )

    @recorded("select")
    def fit(
        self,
        X: Any,
        y: Any = None,
        strata: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Choose the columns, and fit the model on them.

        Parameters
        ----------
        y : structured array or DataFrame, by default a FeatureMatrix's own labels
            Whether each sample had the event, and the time of that or of its censoring. The
            fields are named "event" and "time", or are one of booleans and one of numbers.
        strata : array-like of shape (n_samples,), optional
            Each stratum, such as a study or a treatment, has a baseline hazard of its own.
        X, sample_weight, groups : as in `ForwardSVMSelector.fit`
        """
        self._fit(self._start_survival(X, y, strata, sample_weight, groups), groups)
        return self


class ForwardSurvivalSelectorCV(BaseSurvivalSelector, CrossValidatedRidged):
    """`ForwardSurvivalSelector` with the number of features chosen by cross-validation.

    Its parameters and attributes are those of `ForwardSVMSelectorCV`, with the `ridge` of
    `ForwardSurvivalSelector`. The default score is the concordance within strata. The same folds
    calibrate the curves.
    """

    _saved_attributes: ClassVar[tuple[str, ...]] = (
        *CrossValidatedRidged._saved_attributes,
        *_CURVE_ATTRIBUTES,
    )

    @recorded("cross-validate")
    def fit(
        self,
        X: Any,
        y: Any = None,
        strata: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Select in each fold, choose a size, and fit all rows.

        Parameters
        ----------
        X, y, strata, sample_weight : as in `ForwardSurvivalSelector.fit`
        groups : as in `ForwardSVMSelectorCV.fit`
        """
        self._fit(self._start_survival(X, y, strata, sample_weight, groups), groups)
        return self
