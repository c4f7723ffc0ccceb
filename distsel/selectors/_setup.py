"""What a selector's fit begins with, for checks that fit its kind of model on given columns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from distsel._base import Training
from distsel.selection._family import Family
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
