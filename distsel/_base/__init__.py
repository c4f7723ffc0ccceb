"""What the estimators share: their inputs, the columns that they use, and the round loop."""

from distsel._base._checkpoint import peek_at_checkpoint
from distsel._base._estimator import (
    MatrixClassifierMixin,
    MatrixEstimator,
    MatrixRegressorMixin,
    check_sample_orders,
)
from distsel._base._inputs import ModelInputs
from distsel._base._recording import record_data, recorded
from distsel._base._rounds import RoundState, draw_seed, run_rounds
from distsel._base._scale import ScaleWarning, find_quartiles, find_score_range
from distsel._base._selector import ColumnSelectorMixin
from distsel._base._training import Training
from distsel._base.counts import CountsWarning
from distsel._base.outcomes import Classes, Numbers, Outcome, Survival

__all__ = [
    "Classes",
    "ColumnSelectorMixin",
    "CountsWarning",
    "MatrixClassifierMixin",
    "MatrixEstimator",
    "MatrixRegressorMixin",
    "ModelInputs",
    "Numbers",
    "Outcome",
    "RoundState",
    "ScaleWarning",
    "Survival",
    "Training",
    "check_sample_orders",
    "draw_seed",
    "find_quartiles",
    "find_score_range",
    "peek_at_checkpoint",
    "record_data",
    "recorded",
    "run_rounds",
]
