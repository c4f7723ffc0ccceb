"""What the logistic, regression and survival selectors share: a ridge, and their parameters."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from distsel._base._sklearn import Interval, StrOptions
from distsel.selection._held_out import HeldOut
from distsel.selection._linear_model import LinearModel
from distsel.selection._models import Fitted
from distsel.selectors._cv import CV_ATTRIBUTES, CrossValidatedSelector
from distsel.selectors._fixed_size import FixedSizeSelector
from distsel.selectors._forward import ForwardSelector

RIDGE_CONSTRAINTS = {"ridge": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})]}


def read_ridge(ridge: float | str) -> tuple[float, bool]:
    """The least ridge, and whether the data may raise it."""
    return (0.0, True) if ridge == "auto" else (float(ridge), False)


class RidgedSelector(ForwardSelector):
    _saved_attributes: ClassVar[tuple[str, ...]] = ("selected_", "model_", "ridge_")

    ridge: float | str

    @property
    def _calibrates(self) -> bool:
        return self.ridge == "auto"

    def _describe_model(self, fitted: Fitted, model: LinearModel, held_out: HeldOut | None) -> None:
        self.ridge_ = fitted.ridge


class OneOutput(ForwardSelector):
    """For a model with one score, whose weights scikit-learn expects as a vector."""

    @property
    def coef_(self) -> np.ndarray:
        """A weight for every input feature, in the data's own units."""
        return super().coef_[0]

    @property
    def intercept_(self) -> Any:
        """The constant that goes with `coef_`."""
        return super().intercept_[0]


class FixedSizeRidged(RidgedSelector, FixedSizeSelector):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **FixedSizeSelector._parameter_constraints,
        **RIDGE_CONSTRAINTS,
    }

    def __init__(
        self,
        n_features_to_select: int | float | None = None,
        *,
        ridge: float | str = "auto",
        threshold: float | None = None,
        max_iter: int = 20,
        forced: Any = None,
        feature_groups: Any = None,
        counts: bool | str = "auto",
        solver: str = "auto",
        random_state: Any = 0,
        checkpoint_dir: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.ridge = ridge
        self.threshold = threshold
        self.max_iter = max_iter
        self.forced = forced
        self.feature_groups = feature_groups
        self.counts = counts
        self.solver = solver
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose


class CrossValidatedRidged(RidgedSelector, CrossValidatedSelector):
    _saved_attributes: ClassVar[tuple[str, ...]] = (
        *RidgedSelector._saved_attributes,
        *CV_ATTRIBUTES,
    )
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CrossValidatedSelector._parameter_constraints,
        **RIDGE_CONSTRAINTS,
    }

    def __init__(
        self,
        max_features: int | None = None,
        *,
        cv: Any = 5,
        scoring: str | Callable[..., float] | None = None,
        ridge: float | str = "auto",
        threshold: float | None = None,
        max_iter: int = 20,
        forced: Any = None,
        feature_groups: Any = None,
        counts: bool | str = "auto",
        solver: str = "auto",
        random_state: Any = 0,
        checkpoint_dir: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.max_features = max_features
        self.cv = cv
        self.scoring = scoring
        self.ridge = ridge
        self.threshold = threshold
        self.max_iter = max_iter
        self.forced = forced
        self.feature_groups = feature_groups
        self.counts = counts
        self.solver = solver
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose
