"""Forward feature selection for support vector machines."""

from distsel.svm._cv import ForwardSVMSelectorCV
from distsel.svm._estimator import ForwardSVMSelector
from distsel.svm._stability import StabilitySelector

__all__ = ["ForwardSVMSelector", "ForwardSVMSelectorCV", "StabilitySelector"]
