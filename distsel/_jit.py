"""How numba compiles distsel's loops. Compiling is the user's time, so nothing spare is built.

No loop allocates an array, so none needs to count references to the views that it takes.
`fastmath` names the liberties that LLVM may take, such as "contract" and "reassoc".
"""

from __future__ import annotations

from typing import Any

from numba import njit

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(*fastmath: str) -> Any:
    """Decorate a loop that Python calls. It is cached on disk, and lets other threads run."""
    return njit(cache=True, nogil=True, fastmath=set(fastmath), **_OPTIONS)


def helper(*fastmath: str) -> Any:
    """Decorate a function that only kernels call. LLVM inlines it."""
    return njit(forceinline=True, no_cpython_wrapper=True, fastmath=set(fastmath), **_OPTIONS)
