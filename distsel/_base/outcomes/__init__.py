"""What a fit predicts. Folds, resamples and scores know an outcome only through `Outcome`."""

from distsel._base.outcomes._base import Outcome
from distsel._base.outcomes._classes import Classes
from distsel._base.outcomes._numbers import Numbers
from distsel._base.outcomes._survival import Survival

__all__ = ["Classes", "Numbers", "Outcome", "Survival"]
