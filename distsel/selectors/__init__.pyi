from ._stability import StabilitySelector
from ._svm import ForwardSVMSelector, ForwardSVMSelectorCV

__all__ = ["ForwardSVMSelector", "ForwardSVMSelectorCV", "StabilitySelector"]
