"""What a selection minimises. Each loss is one small class, and any search takes any of them."""

from distsel.selection.losses._base import Loss, Point, RegressionLoss
from distsel.selection.losses._cox import Cox, survival
from distsel.selection.losses._hinge import SquaredHinge
from distsel.selection.losses._logistic import Logistic, log_probabilities
from distsel.selection.losses._poisson import EventCounts, Poisson
from distsel.selection.losses._squared import Squared

REGRESSION_LOSSES: dict[str, type[RegressionLoss]] = {"squared_error": Squared, "poisson": Poisson}
"""By the names that the regression selectors' `loss` takes."""

__all__ = [
    "REGRESSION_LOSSES",
    "Cox",
    "EventCounts",
    "Logistic",
    "Loss",
    "Point",
    "RegressionLoss",
    "Squared",
    "SquaredHinge",
    "log_probabilities",
    "survival",
]
