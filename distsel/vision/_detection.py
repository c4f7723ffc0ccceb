"""From a picture to its boxes, here or on the workers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval, validate_parameter_constraints

from distsel.engine import Job, Slot
from distsel.vision._cascade import Cascade
from distsel.vision._merging import best_first, drop_nested, merge_and_count
from distsel.vision._pictures import count_pixels, read_picture
from distsel.vision._scanning import OVERHANG, Grid, find_windows

_SIZE = [Interval(Real, 0, None, closed="left"), "array-like", None]
_CONSTRAINTS = {
    "scale_factor": [Interval(Real, 1.001, None, closed="left")],
    "merge": ["boolean"],
    "min_size": _SIZE,
    "max_size": _SIZE,
    "step": [Interval(Integral, 1, 256, closed="both"), None],
    "min_score": [Interval(Real, None, None, closed="both")],
    "min_neighbors": [Interval(Integral, 0, None, closed="left")],
    "overhang": [Interval(Real, 0, 0.5, closed="both"), None],
}


@dataclass(frozen=True)
class Detection:
    """A cascade, with the options of `CascadeDetector.detect`."""

    cascade: Cascade
    scale_factor: float = 1.1
    merge: bool = True
    min_size: Any = None
    max_size: Any = None
    step: int | None = None
    min_score: float = 0.0
    min_neighbors: int = 3
    overhang: float | None = None

    def __post_init__(self) -> None:
        validate_parameter_constraints(_CONSTRAINTS, vars(self), "detect")
        if np.greater(self._size("min_size", 0), self._size("max_size", np.inf)).any():
            raise ValueError(f"min_size={self.min_size} is above max_size={self.max_size}.")

    def _size(self, name: str, default: float) -> tuple[float, float]:
        """One number limits the width, and so the height as well."""
        size = getattr(self, name)
        if size is None or np.ndim(size) == 0:
            return default if size is None else size, default
        if np.shape(size) != (2,):
            raise ValueError(f"{name} must be a width, or a width and a height, not {size!r}.")
        return size[0], size[1]

    def run(self, picture: np.ndarray, n_threads: int = 1) -> np.ndarray:
        if len(self.cascade.stage_sizes) == 0:
            return np.zeros((0, 5))
        overhang = OVERHANG * self.merge if self.overhang is None else self.overhang
        sizes = self._size("min_size", 0), self._size("max_size", np.inf)
        skips = not self.merge and self.step is None and self.cascade.kind == "haar"
        grid = Grid(float(self.scale_factor), self.step, overhang, *sizes, skips)
        boxes = find_windows(self.cascade, picture, grid, n_threads)
        if self.merge:
            boxes, counts = merge_and_count(boxes)
            boxes = drop_nested(boxes[counts > self.min_neighbors])
        else:
            boxes = boxes[best_first(boxes)]
        ends = np.minimum(np.rint(boxes[:, :2] + boxes[:, 2:4]), picture.shape[::-1])
        boxes[:, :2] = np.rint(boxes[:, :2].clip(min=0)) + 0.0
        boxes[:, 2:4] = ends - boxes[:, :2]
        return boxes[boxes[:, 4] >= self.min_score]

    def run_all(self, pictures: dict[Any, Any]) -> dict[Any, np.ndarray]:
        items = list(pictures.values())
        with Job("detect") as job:
            sizes = [count_pixels(item) for item in items]
            placement = job.place_items(items, read_picture, sizes, keep=False)
            lanes = placement.scan("detect objects", _detect, self, read_ahead=False)
        found = dict(item for lane in lanes for item in lane)
        return {name: found[index] for index, name in enumerate(pictures)}


def _detect(slots: Iterable[Slot], detection: Detection) -> list[tuple[int, np.ndarray]]:
    return [(slot.index, detection.run(slot.data)) for slot in slots]
