"""Find the few features that matter in very wide matrices, on a laptop or a Dask cluster."""

import lazy_loader

__version__ = "0.3.1"

# The names in __init__.pyi load on first use, so that `distsel --help` need not import NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
