from ._cv import ForwardSVMSelectorCV
from ._estimator import ForwardSVMSelector
from ._stability import StabilitySelector

__all__ = ["ForwardSVMSelector", "ForwardSVMSelectorCV", "StabilitySelector"]
