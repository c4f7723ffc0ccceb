"""Find the few features that matter in very wide matrices, on a laptop or a Dask cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from distsel.boost import CascadeClassifier as CascadeClassifier
    from distsel.boost import StumpBoostClassifier as StumpBoostClassifier
    from distsel.data import FeatureMatrix as FeatureMatrix
    from distsel.io import hstack as hstack
    from distsel.io import open_matrix as open_matrix
    from distsel.io import write_matrix as write_matrix
    from distsel.lda import FisherDiscriminant as FisherDiscriminant
    from distsel.mkl import MultipleKernelSVC as MultipleKernelSVC
    from distsel.model_files import load_model as load_model
    from distsel.model_files import save_model as save_model
    from distsel.svm import ForwardSVMSelector as ForwardSVMSelector
    from distsel.svm import ForwardSVMSelectorCV as ForwardSVMSelectorCV
    from distsel.svm import StabilitySelector as StabilitySelector

# Names load on first use, so that `distsel --help` need not import NumPy.
_HOMES = {
    "CascadeClassifier": "boost",
    "FeatureMatrix": "data",
    "FisherDiscriminant": "lda",
    "ForwardSVMSelector": "svm",
    "ForwardSVMSelectorCV": "svm",
    "MultipleKernelSVC": "mkl",
    "StabilitySelector": "svm",
    "StumpBoostClassifier": "boost",
    "hstack": "io",
    "load_model": "model_files",
    "open_matrix": "io",
    "save_model": "model_files",
    "write_matrix": "io",
}
_SUBPACKAGES = ("mkl", "plotting", "vision")

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"distsel.{_HOMES[name]}"), name)
    if name in _SUBPACKAGES:
        return import_module(f"distsel.{name}")
    raise AttributeError(f"module 'distsel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]
