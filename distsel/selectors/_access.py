"""What other packages may ask of a selector, beyond its public names."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from distsel._base import Training
from distsel.selection._family import Family
from distsel.selection._predictions import CrossValidation
from distsel.selectors._forward import ForwardSelector


class Setup(NamedTuple):
    """The checked rows, with any counts normalised, the forced columns, and the loss and ridge."""

    training: Training
    forced: np.ndarray
    family: Family


def set_up(selector: ForwardSelector, X: Any, y: Any, groups: Any = None) -> Setup:
    """Read the arguments as the selector's `fit` would, and stop before its search."""
    training = selector._start_fit(X, y, None, groups)
    return Setup(training, selector._forced_columns(training), selector._family())


def cross_validation_of(selector: Any) -> CrossValidation | None:
    """What its folds predicted, if it is cross-validated and was not loaded from a file."""
    return getattr(selector, "_cross_validation", None)


def baseline_of(selector: ForwardSelector) -> ForwardSelector | None:
    """A copy that predicts from the forced columns alone, if it has both those and picks."""
    return selector._without_picks()
