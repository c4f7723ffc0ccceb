from ._bank import Kernel, simplemkl_bank
from ._estimator import MultipleKernelSVC

__all__ = ["Kernel", "MultipleKernelSVC", "simplemkl_bank"]
