"""Fisher's linear discriminant as a scikit-learn classifier and transformer."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from distsel._base import Classes, MatrixClassifierMixin, MatrixEstimator, recorded
from distsel._base._sklearn import Interval, StrOptions
from distsel._kernels import project
from distsel.data import compact
from distsel.engine import Job
from distsel.lda._blocks import Labels
from distsel.lda._fit import fit_discriminant
from distsel.lda._solver import choose_directions


class FisherDiscriminant(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, MatrixClassifierMixin, MatrixEstimator
):
    """Project onto the directions that best separate the classes, and take the nearest centre.

    Only a square matrix of side min(n_samples, n_features) is formed, so X may have millions of
    columns or millions of rows. The columns' units do not matter.

    Parameters
    ----------
    n_components : int, optional
        How many directions to keep, for `transform` and for classification alike. The default
        and the most is min(n_classes − 1, n_features).
    shrinkage : "auto", float in [0, 1] or None, default="auto"
        How far the within-class correlations are shrunk towards zero. "auto" is Ledoit and
        Wolf's estimate, and None is no shrinkage.
    weighting : None or "apac", default=None
        "apac" is Loog's weighting of class pairs, which keeps a distant class from taking over
        the first directions. It changes predictions only if some directions are left out.
    priors : "equal", "empirical" or array of shape (n_classes,), default="equal"
        How likely each class is beforehand. With "equal" the nearest centre wins, so a rare class
        is not ignored; "empirical" gives the most correct labels. The directions stay the same.

    Attributes
    ----------
    scalings_ : array of shape (n_features, n_components)
        `transform(X)` is `(X - mean_) @ scalings_`. There the shrunk within-class covariance is
        the identity. A direction that the class centres do not span is all zeros.
    mean_ : array of shape (n_features,)
    centers_ : array of shape (n_classes, n_components)
        The class centres, after `transform`.
    explained_variance_ratio_ : array of shape (n_components,)
        Each direction's share of the spread between the classes.
    priors_ : array of shape (n_classes,)
    shrinkage_ : float
        The shrinkage that was used.
    classes_, n_features_in_, feature_names_in_ : as in scikit-learn

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from distsel import FisherDiscriminant
    >>> X, y = load_wine(return_X_y=True)
    >>> model = FisherDiscriminant().fit(X, y)
    >>> model.transform(X).shape
    (178, 2)
    >>> model.score(X, y) > 0.98
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "shrinkage": [StrOptions({"auto"}), Interval(Real, 0, 1, closed="both"), None],
        "weighting": [StrOptions({"apac"}), None],
        "priors": [StrOptions({"equal", "empirical"}), "array-like"],
    }
    _saved_attributes: ClassVar[tuple[str, ...]] = (
        "scalings_",
        "mean_",
        "centers_",
        "explained_variance_ratio_",
        "priors_",
        "shrinkage_",
    )

    def __init__(
        self,
        n_components: int | None = None,
        *,
        shrinkage: str | float | None = "auto",
        weighting: str | None = None,
        priors: Any = "equal",
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.weighting = weighting
        self.priors = priors

    @recorded("discriminant")
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the directions. `y` may be left out if `X` is a matrix with labels."""
        training = self._start_fit(X, y, sample_weight)
        most = min(len(self.classes_) - 1, self.n_features_in_)
        n_components = self.n_components or most
        if n_components > most:
            raise ValueError(
                f"n_components={n_components} is too many: {len(self.classes_)} classes and"
                f" {self.n_features_in_:,} feature(s) give at most {most}."
            )
        labels = Labels(training.outcome.codes, training.weights)
        priors = self._priors(labels.shares)
        shrinkage = None if self.shrinkage == "auto" else float(self.shrinkage or 0)
        with Job("discriminant") as job:
            what = f"A model of {self.n_features_in_:,} x {n_components} numbers"
            needed = 16 * self.n_features_in_ * (n_components + 2)
            job.require_driver_memory(needed, what, "select features first")
            found = fit_discriminant(job, training.source, labels, shrinkage)
            products = found.solution.centre_products
            mixing, ratios = choose_directions(products, labels.shares, self.weighting)
            self.scalings_ = found.directions(mixing[:, :n_components])
        self.mean_, self.priors_ = found.mean, priors
        self.centers_ = products @ mixing[:, :n_components]
        self.explained_variance_ratio_ = ratios[:n_components]
        self.shrinkage_ = found.solution.shrinkage
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The rows' positions along the directions, of shape (n_samples, n_components)."""
        return self._project(X)

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's log-probability up to a constant per row; for two classes, the log-odds."""
        positions = self._project(X)
        if len(self.classes_) > 2:
            return self._scores(positions)
        (first, second), bias = self.centers_, self._bias()
        return positions.dot(second - first) + (bias[1] - bias[0])

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class: at equal priors, the one with the nearest centre."""
        codes = Classes.best_codes(self.decision_function(X))
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities, for Gaussian classes that share one covariance."""
        return softmax(self._scores(self._project(X)), axis=1)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return log_softmax(self._scores(self._project(X)), axis=1)

    @property
    def _n_features_out(self) -> int:
        return self.scalings_.shape[1]

    def _priors(self, shares: np.ndarray) -> np.ndarray:
        if isinstance(self.priors, str):
            return shares if self.priors == "empirical" else np.full(len(shares), 1 / len(shares))
        priors = np.asarray(self.priors, dtype=np.float64)
        if priors.shape != shares.shape or not (np.isfinite(priors) & (priors > 0)).all():
            raise ValueError(f"priors must be {len(shares)} positive numbers, not {self.priors}.")
        return priors / priors.sum()

    def _project(self, X: Any) -> np.ndarray:
        """`transform`, before `set_output` wraps it."""
        matrix, found = self._find_columns(X, np.arange(getattr(self, "n_features_in_", 0)))
        return project(matrix.source.subset(columns=compact(found)), self.mean_, self.scalings_)

    def _scores(self, positions: np.ndarray) -> np.ndarray:
        return positions @ self.centers_.T + self._bias()

    def _bias(self) -> np.ndarray:
        return np.log(self.priors_) - np.vecdot(self.centers_, self.centers_) / 2
