"""What the estimators share: their inputs, the columns that they use, and the round loop."""

from distsel._base._estimator import MatrixClassifierMixin, MatrixEstimator
from distsel._base._outcomes import Classes, Outcome
from distsel._base._recording import record_data, recorded
from distsel._base._rounds import RoundState, draw_seed, run_rounds
from distsel._base._selector import ColumnSelectorMixin
from distsel._base._training import Training

__all__ = [
    "Classes",
    "ColumnSelectorMixin",
    "MatrixClassifierMixin",
    "MatrixEstimator",
    "Outcome",
    "RoundState",
    "Training",
    "draw_seed",
    "record_data",
    "recorded",
    "run_rounds",
]
