"""How the kernels are compiled."""

from numba import njit

# No kernel allocates, so none needs to count references to the views that it takes.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
kernel = njit(cache=True, **_OPTIONS)
helper = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
