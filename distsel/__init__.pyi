from . import evidence, mkl, plotting, vision
from ._base import CountsWarning, ScaleWarning
from .boost import CascadeClassifier, StumpBoostClassifier
from .data import FeatureMatrix
from .identity import hstack
from .io import filter_genotypes, open_matrix, write_matrix
from .lda import FisherDiscriminant
from .mkl import MultipleKernelSVC
from .model_files import load_model, save_model
from .report import write_score
from .selectors import (
    FDRSelector,
    ForwardLogisticSelector,
    ForwardLogisticSelectorCV,
    ForwardRegressionSelector,
    ForwardRegressionSelectorCV,
    ForwardSurvivalSelector,
    ForwardSurvivalSelectorCV,
    ForwardSVMSelector,
    ForwardSVMSelectorCV,
    StabilitySelector,
)

__version__: str
__all__ = [
    "CascadeClassifier",
    "CountsWarning",
    "FDRSelector",
    "FeatureMatrix",
    "FisherDiscriminant",
    "ForwardLogisticSelector",
    "ForwardLogisticSelectorCV",
    "ForwardRegressionSelector",
    "ForwardRegressionSelectorCV",
    "ForwardSVMSelector",
    "ForwardSVMSelectorCV",
    "ForwardSurvivalSelector",
    "ForwardSurvivalSelectorCV",
    "MultipleKernelSVC",
    "ScaleWarning",
    "StabilitySelector",
    "StumpBoostClassifier",
    "evidence",
    "filter_genotypes",
    "hstack",
    "load_model",
    "mkl",
    "open_matrix",
    "plotting",
    "save_model",
    "vision",
    "write_matrix",
    "write_score",
]
