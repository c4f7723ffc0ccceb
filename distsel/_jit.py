"""How numba compiles distsel's loops. Users wait for it, so it builds only what is called.

No loop allocates an array, so none needs to count references to the views that it takes.
`fastmath` names the liberties that LLVM may take, such as "contract" and "reassoc".
"""

from __future__ import annotations

import shutil
from contextlib import suppress
from typing import Any

from numba import njit

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_CACHE_BYTES = 2**24


def compiled(*fastmath: str) -> Any:
    """Decorate a loop that Python calls. It lets other threads run, and is cached if it can be."""
    options = {"nogil": True, "fastmath": set(fastmath), **_OPTIONS}

    def decorate(function: Any) -> Any:
        # numba raises an error if it finds no folder to write to, and later if the disk is full.
        with suppress(RuntimeError, OSError):
            cached = njit(function, cache=True, **options)
            if shutil.disk_usage(cached.stats.cache_path).free > _CACHE_BYTES:
                return cached
        return njit(function, **options)

    return decorate


def helper(*fastmath: str) -> Any:
    """Decorate a function that only compiled loops call. LLVM inlines it."""
    return njit(forceinline=True, no_cpython_wrapper=True, fastmath=set(fastmath), **_OPTIONS)
