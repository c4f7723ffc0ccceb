"""Tell an adaptive cluster that a job wants workers."""

from __future__ import annotations

import math
import uuid
from typing import Any

import numpy as np

# Dask assumes that an unknown task lasts half a second, in which a thread reads about this much.
_BYTES_PER_TASK = 50e6
# By default it starts a thread for every five seconds of waiting tasks.
_TASKS_PER_THREAD = 10
_MOST_TASKS = 5000


class Demand:
    """Tasks that wait for as long as a job lasts, since they need a resource that nobody has.

    An adaptive cluster sizes itself by the tasks that wait. A scan has one task for each thread
    that is there already, so scans alone would never bring a first worker, nor a further one.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._futures: list[Any] = []

    def ask_for_a_worker(self) -> None:
        self._raise_to(1)

    def ask_for_threads(self, costs: np.ndarray, n_threads: int) -> None:
        """Ask for more than `n_threads`, if blocks of these sizes would keep more busy."""
        n_tasks = math.ceil(costs.sum() / _BYTES_PER_TASK)
        count = min(n_tasks, _TASKS_PER_THREAD * len(costs), _MOST_TASKS)
        if count > _TASKS_PER_THREAD * n_threads:
            self._raise_to(count)

    def release(self) -> None:
        while self._futures:
            self._futures.pop().release()

    def _raise_to(self, count: int) -> None:
        numbers = range(len(self._futures), count)
        if numbers:
            keys = [f"want-workers-{uuid.uuid4().hex}" for _ in numbers]
            self._futures += self._client.map(
                int, numbers, key=keys, resources={"distsel-never": 1}
            )
