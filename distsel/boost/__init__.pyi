from ._batches import boost_in_batches
from ._cascade import CascadeClassifier
from ._estimator import StumpBoostClassifier
from ._negatives import run_stages
from ._stages import (
    CascadeSettings,
    CascadeState,
    Stage,
    StageRows,
    Supplier,
    add_stages,
    solve_cascade,
)
from ._stumps import Stumps
from ._trees import Trees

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
    "add_stages",
    "boost_in_batches",
    "run_stages",
    "solve_cascade",
]
