"""The private parts of scikit-learn that we use. tests/test_private_parts.py says when one moves.

Its checks of parameters give the messages that its users know, and no public function says what
`set_output` asked for. Estimators list their checks in `_parameter_constraints`, and selectors
give `_get_support_mask`, as scikit-learn's own do.
"""

from __future__ import annotations

from typing import Any

from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils._set_output import _get_output_config

__all__ = ["Interval", "RealNotInt", "StrOptions", "check_parameters", "transforms_to_frame"]


def check_parameters(estimator: Any) -> None:
    """Refuse a parameter that breaks the estimator's `_parameter_constraints`."""
    estimator._validate_params()


def transforms_to_frame(estimator: Any) -> bool:
    """Whether `set_output` or scikit-learn's configuration asks for a DataFrame."""
    return _get_output_config("transform", estimator)["dense"] != "default"
