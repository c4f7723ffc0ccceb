"""Train and run object detectors: cascades of boosted stumps over rectangle features."""

import lazy_loader

# The names in __init__.pyi load on first use, so that detecting imports nothing that trains.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
