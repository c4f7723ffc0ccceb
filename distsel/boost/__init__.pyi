from ._cascade import CascadeClassifier
from ._estimator import StumpBoostClassifier
from ._negatives import run_stages
from ._stages import (
    CascadeSettings,
    CascadeState,
    Stage,
    StageRows,
    Supplier,
    grow_trees,
    solve_cascade,
)
from ._stumps import Stumps
from ._trees import Rule, Trees

__all__ = [
    "CascadeClassifier",
    "CascadeSettings",
    "CascadeState",
    "Stage",
    "StageRows",
    "StumpBoostClassifier",
    "Stumps",
    "Supplier",
    "Trees",
    "run_stages",
    "solve_cascade",
]
