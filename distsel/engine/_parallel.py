"""Work through a stream on this machine's threads, without reading far ahead."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_order(
    function: Callable[[_Item], _Result], items: Iterable[_Item], most_threads: int = 8
) -> Iterator[_Result]:
    """`map(function, items)` on threads, with about two items under way for each thread."""
    items = iter(items)
    first = list(islice(items, 3))
    if len(first) < 3:
        # The number of threads is a Dask setting, and importing Dask takes longer than this work.
        yield from map(function, first)
        return

    from distsel.engine._settings import local_threads

    threads = min(local_threads(), most_threads)
    pending: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for item in chain(first, items):
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
