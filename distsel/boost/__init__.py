"""AdaBoost and cascades, with an exact search for each stump.

`solve_cascade` trains stages on the rows that any `Supplier` gives it, such as a detector's.
"""

from distsel.boost._cascade import CascadeClassifier
from distsel.boost._estimator import StumpBoostClassifier
from distsel.boost._negatives import run_stages
from distsel.boost._stages import (
    CascadeSettings,
    CascadeState,
    Stage,
    StageRows,
    Supplier,
    solve_cascade,
)
from distsel.boost._stumps import Stumps

__all__ = [
    "CascadeClassifier",
    "CascadeSettings",
    "CascadeState",
    "Stage",
    "StageRows",
    "StumpBoostClassifier",
    "Stumps",
    "Supplier",
    "run_stages",
    "solve_cascade",
]
