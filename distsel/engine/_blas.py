"""Keep BLAS's own threads out of the way of ours."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (it loads a BLAS of its own, which must be limited too)

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """The limit is global to the process, so the last user to leave is the one to lift it."""

    lock = threading.Lock()
    users = 0
    before: ClassVar[list[int]] = []


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to one thread, so that its idle threads do not spin on the cores that scan."""
    with _BlasLimit.lock:
        if _BlasLimit.users == 0:
            _BlasLimit.before = [library.num_threads for library in _libraries()]
            for library in _libraries():
                library.set_num_threads(1)
        _BlasLimit.users += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.users -= 1
            if _BlasLimit.users == 0:
                for library, count in zip(_libraries(), _BlasLimit.before, strict=True):
                    library.set_num_threads(count)
