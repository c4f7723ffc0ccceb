"""How numba compiles distsel's loops. Compiling is the user's time, so nothing spare is built.

No loop allocates an array, so none needs to count references to the views that it takes.
`fastmath` names the liberties that LLVM may take, such as "contract" and "reassoc".
"""

from __future__ import annotations

from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _QuickCache(FunctionCache):
    """numba loads its whole compiler before a cached loop, which takes a third of a second.

    Loops that allocate nothing need none of it.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(*fastmath: str) -> Any:
    """Decorate a loop that Python calls. It is cached on disk, and lets other threads run."""

    def decorate(function: Any) -> Any:
        compiled = njit(function, nogil=True, fastmath=set(fastmath), **_OPTIONS)
        compiled._cache = _QuickCache(function)
        return compiled

    return decorate


def helper(*fastmath: str) -> Any:
    """Decorate a function that only kernels call. LLVM inlines it."""
    return njit(forceinline=True, no_cpython_wrapper=True, fastmath=set(fastmath), **_OPTIONS)
