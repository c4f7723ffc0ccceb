from ._fdr import FDRSelector
from ._logistic import ForwardLogisticSelector, ForwardLogisticSelectorCV
from ._models import selector_classes, usual_model
from ._regression import ForwardRegressionSelector, ForwardRegressionSelectorCV
from ._stability import StabilitySelector
from ._survival import ForwardSurvivalSelector, ForwardSurvivalSelectorCV
from ._svm import ForwardSVMSelector, ForwardSVMSelectorCV

__all__ = [
    "FDRSelector",
    "ForwardLogisticSelector",
    "ForwardLogisticSelectorCV",
    "ForwardRegressionSelector",
    "ForwardRegressionSelectorCV",
    "ForwardSVMSelector",
    "ForwardSVMSelectorCV",
    "ForwardSurvivalSelector",
    "ForwardSurvivalSelectorCV",
    "StabilitySelector",
    "selector_classes",
    "usual_model",
]
