"""Multiple kernel learning: an SVM that also learns how much each kernel counts."""

from distsel.mkl._bank import Kernel, simplemkl_bank
from distsel.mkl._estimator import MultipleKernelSVC

__all__ = ["Kernel", "MultipleKernelSVC", "simplemkl_bank"]
