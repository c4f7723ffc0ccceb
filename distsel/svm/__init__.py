"""Forward feature selection for support vector machines."""

from distsel.svm._estimator import ForwardSVMSelector

__all__ = ["ForwardSVMSelector"]
