"""Judges and peers for numbers and survival. A peer takes a `Split` and k, and returns picks."""

from dataclasses import dataclass, field
from functools import cached_property

import abess as best_subsets
import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import nelson_aalen_estimator


def five_folds(y, groups, seed):
    """Shuffled folds that keep groups whole, or else share out the events evenly."""
    kind = GroupKFold if groups is not None else StratifiedKFold if y.dtype.names else KFold
    labels = y["event"] if y.dtype.names else y
    return list(kind(5, shuffle=True, random_state=seed).split(y, labels, groups))


@dataclass
class Split:
    """Training and test rows. `groups` belongs to the training rows."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    forced: list[int] = field(default_factory=list)
    groups: np.ndarray | None = None

    @property
    def model(self):
        return "cox" if self.y.dtype.names else "linear"

    @cached_property
    def folds(self):
        """The folds of the training rows, which every method that chooses its size gets."""
        return five_folds(self.y, self.groups, 0)

    def standardised(self, columns=slice(None)):
        """These columns' training and test rows, on the training rows' scale."""
        scaler = StandardScaler()
        Z = scaler.fit_transform(self.X[:, columns].astype(float))
        return Z, scaler.transform(self.X_test[:, columns].astype(float))

    def score(self, predicted):
        """Harrell's concordance or R² on the test rows, in percent."""
        y = self.y_test
        if self.model == "cox":
            return 100 * concordance_index_censored(y["event"], y["time"], predicted)[0]
        # With all rows' variance, the mean over folds is the R² of their pooled predictions.
        return 100 * (1 - np.mean((y - predicted) ** 2) / np.concatenate([self.y, y]).var())

    def judge(self, picks):
        """The score of one ridge model on the standardised picks and forced columns."""
        Z, Z_test = self.standardised(np.union1d(self.forced, picks).astype(int))
        if self.model == "cox":
            model = CoxPHSurvivalAnalysis(alpha=len(Z) / 10, ties="efron", tol=1e-6)
        else:
            model = RidgeCV(np.geomspace(1e-2, 1e4, 25))
        return self.score(model.fit(Z, self.y).predict(Z_test))

    def largest(self, sizes, k):
        """The k unforced columns of largest size, leaving out those of size 0."""
        sizes = np.abs(sizes)
        sizes[self.forced] = 0
        return np.argsort(-sizes, kind="stable")[: min(k, np.count_nonzero(sizes))]


def correlation_filter(split, k):
    """By correlation with the number or the martingale residual, given the forced columns."""
    Z, residual = split.standardised()[0], split.y
    if split.model == "cox":
        times, hazard = nelson_aalen_estimator(split.y["event"], split.y["time"])
        residual = split.y["event"] - hazard[np.searchsorted(times, split.y["time"])]
    known = Z[:, split.forced]
    return split.largest((residual - known @ np.linalg.lstsq(known, residual)[0]) @ Z, k)


def lasso(adelie, split, k):
    request = {"family": split.model, "forced": split.forced, "k": k}
    weights = adelie.ask("lasso_weights", split.standardised()[0], split.y, **request)
    return split.largest(weights, k)


def cross_validated_lasso(adelie, split):
    """Its own score on the test rows, and how many columns it uses beside the forced ones."""
    (Z, Z_test), folds = split.standardised(), np.empty(len(split.y), int)
    for fold, (_, rows) in enumerate(split.folds):
        folds[rows] = fold
    request = {"family": split.model, "forced": split.forced, "folds": folds.tolist()}
    weights, intercept = adelie.ask("lasso_cv", Z, split.y, **request)
    return split.score(Z_test @ weights + intercept), len(split.largest(weights, len(weights)))


def abess_weights(X, y, size, **options):
    options |= {"support_size": [size], "thread": 1}
    if y.dtype.names:
        model = best_subsets.CoxPHSurvivalAnalysis(approximate_Newton=True, **options)
        return model.fit(X, np.column_stack([y["time"], y["event"]])).coef_
    return best_subsets.LinearRegression(**options).fit(X, y).coef_


def abess(split, k):
    Z = split.standardised()[0]
    # It refuses a constant column.
    usable, weights = np.flatnonzero(Z.any(axis=0)), np.zeros(Z.shape[1])
    size, forced = min(k + len(split.forced), len(Z) - 1), np.searchsorted(usable, split.forced)
    # By default it swaps among 128 columns only, and often never leaves the filter's picks.
    options = {"always_select": forced.tolist(), "important_search": 0}
    weights[usable] = abess_weights(Z[:, usable], split.y, size, **options)
    return split.largest(weights, k)


def coxnet(X, y, k, end):
    """Ten penalties, down to `end` times the largest. Returns at most k picks."""
    model = CoxnetSurvivalAnalysis(n_alphas=10, alpha_min_ratio=end, l1_ratio=1.0).fit(X, y)
    sizes = np.abs(model.coef_[:, -1])
    return np.argsort(-sizes)[: min(k, np.count_nonzero(sizes))]
