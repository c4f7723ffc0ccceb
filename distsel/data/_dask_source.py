"""A Dask array as a column source."""

from __future__ import annotations

import io
import operator
import pickle
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
import scipy

from distsel.data._sources import ALL, ColumnSource, Index, is_instance
from distsel.data._stored import pinned

# So small a Dask array is computed whole sooner than its graph is indexed.
_SMALL_BYTES = 2**20
_CONTAINERS = (dict, list, tuple, set, frozenset)
_GRAPH_PACKAGES = ("dask", "xarray")

Watcher = Callable[[Callable[[], Any]], Any]
_watcher: Watcher = operator.call


def set_watcher(watcher: Watcher) -> None:
    """Let the engine, which alone knows clusters, make the calls that may wait for one."""
    global _watcher
    _watcher = watcher


def watched(call: Callable[[], Any]) -> Any:
    """Compute something with Dask, which by itself would wait forever for a silent scheduler."""
    return _watcher(call)


class DaskSource(ColumnSource):
    """Whoever reads a block computes just the chunks under it.

    Parameters
    ----------
    frame : the Dask frame that the array was made from. Only it keeps its futures alive.
    """

    def __init__(self, array: Any, frame: Any = None) -> None:
        from dask.array.utils import meta_from_array

        self._frame = frame
        array, self.asks_cluster = _pin_stores(array)
        if np.isnan(array.shape).any():
            # Finding the sizes works in place, and the caller's array must stay as it was.
            array = watched(array.copy().compute_chunk_sizes)
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.sparse = hasattr(meta_from_array(array), "tocsc")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_frame": None}

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        if self.array.nbytes <= _SMALL_BYTES and not self.sparse:
            values = self._compute(self.array, optimize_graph=False)[:, columns][rows]
        else:
            values = self._compute(self.array[:, columns][rows])
        if self.sparse:
            return scipy.sparse.csc_array(values.tocsc())
        return np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else values

    def _compute(self, array: Any, **options: Any) -> Any:
        """Chunks that a cluster holds must be asked for. All others are computed on the spot."""
        if self.asks_cluster:
            return watched(lambda: array.compute(**options))
        return array.compute(scheduler="synchronous", **options)

    def edges(self, axis: int) -> np.ndarray:
        return np.unique(np.cumsum((0, *self.array.chunks[axis][:-1])))


def compute_vector(values: Any) -> Any:
    """A Dask array or series. One that reads a store is computed here, where the store is seen."""
    if is_instance(values, "dask.array", "Array"):
        checked, asks_cluster = _pin_stores(values)
        if checked is not values and not asks_cluster:
            return checked.compute(scheduler="synchronous")
    return watched(values.compute)


def _pin_stores(array: Any) -> tuple[Any, bool]:
    """The array, or a copy with its zarr arrays pinned, and whether it needs a cluster's data."""
    from dask.array import Array

    graph = _Graph(array.dask)
    futures = (is_instance(x, "distributed", "Future") for x in graph.leaves)
    asks_cluster = any(futures) or _needs_other_keys(array.dask)
    stored = {id(x): pinned(x) for x in graph.leaves if is_instance(x, "zarr", "Array")}
    if stored:
        array = Array(graph.replace(stored), array.name, array.chunks, meta=array)
    return array, asks_cluster


def _needs_other_keys(graph: Any) -> bool:
    """A Dask frame's graph keeps only the keys of its futures."""
    tasks = (
        t for layer in graph.layers.values() if layer.is_materialized() for t in layer.values()
    )
    return any(key not in graph for task in tasks for key in getattr(task, "dependencies", ()))


class _Graph(pickle.Pickler):
    """A task graph, taken apart by pickle so that we need not know its layers and tasks.

    Attributes
    ----------
    leaves : the functions and the data in it, such as futures and arrays. They are not copied.
    """

    def __init__(self, graph: Any) -> None:
        self._frame = io.BytesIO()
        self.leaves: list[Any] = []
        super().__init__(self._frame)
        self.dump(graph)

    def persistent_id(self, value: Any) -> int | None:
        kind = type(value)
        if kind in (str, int, *_CONTAINERS) or kind.__module__.split(".")[0] in _GRAPH_PACKAGES:
            return None
        # These can hold a zarr array, as `delayed(array.__getitem__)` does.
        if kind is partial or (kind is MethodType and is_instance(value.__self__, "zarr", "Array")):
            return None
        self.leaves.append(value)
        return len(self.leaves) - 1

    def replace(self, substitutes: dict[int, Any]) -> Any:
        """A copy of the graph, with other leaves in place of those that have these ids."""
        leaves = [substitutes.get(id(leaf), leaf) for leaf in self.leaves]

        class Loader(pickle.Unpickler):
            def persistent_load(self, number: int) -> Any:
                return leaves[number]

        return Loader(io.BytesIO(self._frame.getvalue())).load()
