"""From a picture to its boxes, here or on the workers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from distsel import engine
from distsel.vision._cascade import Cascade
from distsel.vision._merging import (
    best_first,
    drop_nested,
    merge_and_count,
    suppress_overlaps,
    vote_and_count,
)
from distsel.vision._pictures import count_pixels, read_picture
from distsel.vision._scanning import OVERHANG, Grid, find_windows, rows_apart

_SCALE_FACTOR = 1.1


def _between(kind: Any, low: float, high: float = np.inf) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kind) and bool(low <= value <= high)


def _is_size(size: Any) -> bool:
    return all(map(_between(Real, 0), size if np.shape(size) == (2,) else [size]))


# scikit-learn checks options too, but importing it takes longer than a whole `distsel detect`.
_RULES = {
    "scale_factor": (_between(Real, 1.001, 1e9), "a number of at least 1.001"),
    "merge": (lambda merge: isinstance(merge, bool | np.bool_), "True or False"),
    "min_size": (_is_size, "a width, or a width and a height"),
    "max_size": (_is_size, "a width, or a width and a height"),
    "step": (_between(Integral, 1, 256), "a whole number from 1 to 256"),
    "min_score": (_between(Real, -np.inf), "a number"),
    "min_neighbors": (_between(Integral, 0), "a whole number of at least 0"),
    "overhang": (_between(Real, 0, 0.5), "from 0 to 0.5"),
}


@dataclass(frozen=True)
class Detection:
    """A cascade, with the options of `CascadeDetector.detect`."""

    cascade: Cascade
    scale_factor: float | None = None
    merge: bool = True
    min_size: Any = None
    max_size: Any = None
    step: int | None = None
    min_score: float = 0.0
    min_neighbors: int = 3
    overhang: float | None = None

    def __post_init__(self) -> None:
        for name, (is_valid, wanted) in _RULES.items():
            value, default = getattr(self, name), getattr(Detection, name)
            if value is not default and not is_valid(value):
                raise ValueError(f"{name} must be {wanted}, not {value!r}.")
        if np.greater(*self._sizes).any():
            raise ValueError(f"min_size={self.min_size} is above max_size={self.max_size}.")

    @property
    def _sizes(self) -> tuple[tuple[float, float], tuple[float, float]]:
        return _limits(self.min_size, 0), _limits(self.max_size, np.inf)

    @property
    def _grid(self) -> Grid:
        cascade, usual_step = self.cascade, self.step is None
        overhang = OVERHANG * self.merge if self.overhang is None else self.overhang
        # Raw Haar windows are exactly those that OpenCV would give.
        skips = not (self.merge or cascade.soft) and usual_step and cascade.kind == "haar"
        return Grid(
            float(self.scale_factor or _SCALE_FACTOR),
            self.step,
            overhang,
            *self._sizes,
            skips=skips,
            striped=skips and not overhang and cascade.striped,
            rows_apart=rows_apart(cascade.window) if cascade.soft and usual_step else 1,
            exceeds_picture=cascade.soft,
            thinned=cascade.soft and self.scale_factor is None,
        )

    def run(self, picture: np.ndarray, threaded: bool = True) -> np.ndarray:
        if len(self.cascade.stage_sizes) == 0:
            return np.zeros((0, 5))
        boxes = find_windows(self.cascade, picture, self._grid, threaded)
        if self.merge and self.cascade.soft:
            boxes, counts = vote_and_count(boxes)
            boxes = suppress_overlaps(boxes[counts > self.min_neighbors])
        elif self.merge:
            boxes, counts = merge_and_count(boxes)
            boxes = drop_nested(boxes[counts > self.min_neighbors])
        else:
            boxes = boxes[best_first(boxes)]
        # Clip the boxes to the picture. Adding zero turns any −0 into 0.
        ends = np.minimum(np.rint(boxes[:, :2] + boxes[:, 2:4]), picture.shape[::-1])
        boxes[:, :2] = np.rint(boxes[:, :2].clip(min=0)) + 0.0
        boxes[:, 2:4] = ends - boxes[:, :2]
        return boxes[boxes[:, 4] >= self.min_score]

    def run_all(self, pictures: dict[Any, Any]) -> dict[Any, np.ndarray]:
        """Pictures go to the workers whole, but this process's threads share a lone one."""
        items = list(pictures.values())
        if len(items) == 1:
            return dict.fromkeys(pictures, self.run(read_picture(items[0])))
        with engine.Job("detect") as job:
            sizes = [count_pixels(item) for item in items]
            placement = job.place_items(items, read_picture, sizes, constants=self, keep=False)
            found = placement.map("detect objects", _detect, read_ahead=False)
        return dict(zip(pictures, found, strict=True))


def _limits(size: Any, default: float) -> tuple[float, float]:
    """One number limits the width, and so the height as well."""
    return tuple(size) if np.ndim(size) else (default if size is None else size, default)


def _detect(slot: engine.Slot) -> np.ndarray:
    return slot.constants.run(slot.data, threaded=False)
