"""A trained detector as plain arrays. docs/detectors.md says how to run it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from distsel.vision._features import N_PLANES, Rectangles, check_window
from distsel.vision._planes import LEAST_CONTRAST, Planes

if TYPE_CHECKING:
    from distsel.boost import Stage

# OpenCV lowers every stage's threshold by this much.
_SLACK = 1e-5
_MOST_PROGRAMS = 32


class Program(NamedTuple):
    """A cascade as the loops take it, for one layout of the integral image.

    Votes are integers. A stage's margin is its `starts`, plus the `gains` of those of its stumps
    whose values are below their thresholds. `unit` turns margins into a score.
    """

    corners: np.ndarray
    weights: np.ndarray
    thresholds: np.ndarray
    gains: np.ndarray
    edges: np.ndarray
    starts: np.ndarray
    unit: np.float32
    width: int
    height: int
    step: int
    least_contrast: float


@dataclass(frozen=True)
class Cascade:
    """Stages of stumps over rectangle features.

    Attributes
    ----------
    kind, window : the kind of features, and the window's width and height.
    features, thresholds : one for each stump, stage after stage.
    votes : (n_stumps, 2). What a stump adds if its value is below its threshold, and if not.
    stage_sizes, stage_thresholds : each stage's number of stumps, and the votes that pass it.
    """

    kind: str
    window: tuple[int, int]
    features: Rectangles
    thresholds: np.ndarray
    votes: np.ndarray
    stage_sizes: np.ndarray
    stage_thresholds: np.ndarray

    def __post_init__(self) -> None:
        """The loops check no index, and a cascade may come from a file."""
        check_window(self.window, "The cascade's window")
        features, count = self.features, int(self.stage_sizes.sum())
        arrays = (*vars(features).values(), self.thresholds, self.votes, self.stage_thresholds)
        shapes = [(count,), (count, 3, 4), (count, 3), (count,), (count, 2), self.stage_sizes.shape]
        if [array.shape for array in arrays] != shapes or (self.stage_sizes < 1).any():
            raise ValueError("The cascade's stages and stumps do not match.")
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError("The cascade holds a number that is not finite.")
        boxes = features.boxes.astype(np.int64)
        inside = (boxes >= 0).all() and (boxes[..., :2] + boxes[..., 2:] <= self.window).all()
        if not (inside and np.isin(features.planes, range(N_PLANES[self.kind])).all()):
            raise ValueError("The cascade has a rectangle outside its window.")

    @classmethod
    def from_stages(
        cls, kind: str, window: tuple[int, int], stages: Sequence[Stage], features: Rectangles
    ) -> Cascade:
        """`features` has one for each stump."""
        stumps = [stage.stumps for stage in stages]
        exact = np.concatenate([[], *(each.thresholds for each in stumps)])
        votes = np.hstack([np.zeros((2, 0)), *(each.ballots(2)[:, :, 1] for each in stumps)])
        # Boosting sends a value on the threshold left, so ours is the next float32 above it.
        near = exact.astype(np.float32)
        return cls(
            kind,
            window,
            features,
            np.where(near > exact, near, np.nextafter(near, np.float32(np.inf))),
            np.ascontiguousarray(votes.T, np.float32),
            np.array([len(each) for each in stumps], np.int32),
            np.array([stage.threshold for stage in stages], np.float32),
        )

    @cached_property
    def _programs(self) -> dict[tuple[int, int], Program]:
        return {}

    def program(self, planes: Planes, step: int) -> Program:
        if (program := self._programs.get((planes.stride, step))) is None:
            if len(self._programs) >= _MOST_PROGRAMS:
                self._programs.clear()
            program = self._programs[planes.stride, step] = self._compile(planes, step)
        return program

    def _compile(self, planes: Planes, step: int) -> Program:
        sizes, needed = self.stage_sizes, self.stage_thresholds.astype(float) - _SLACK
        if len(sizes) == 0:
            # Mining for the first stage needs a cascade that every window passes.
            sizes, needed = np.array([0]), np.array([-1.0])
        n_stages, votes = len(sizes), self.votes.astype(float)
        stage_of = np.repeat(np.arange(n_stages), sizes)
        reach = np.bincount(stage_of, np.abs(votes).sum(axis=1), n_stages) + np.abs(needed)
        scale = 2.0**30 / reach.max(initial=1)
        starts = np.bincount(stage_of, votes[:, 1], n_stages) - needed
        corners = self.features.corners(N_PLANES[self.kind], planes.stride, planes.places)
        return Program(
            corners=corners.astype(np.uint32, order="C"),
            weights=np.array(self.features.weights, np.float32, order="C"),
            thresholds=np.array(self.thresholds, np.float32),
            gains=np.rint((votes[:, 0] - votes[:, 1]) * scale).astype(np.int32),
            edges=np.append(0, sizes.cumsum()).astype(np.uint32),
            starts=np.rint(starts * scale).astype(np.int32),
            unit=np.float32(1 / scale / n_stages),
            width=int(self.window[0]),
            height=int(self.window[1]),
            step=step,
            least_contrast=LEAST_CONTRAST[self.kind],
        )
