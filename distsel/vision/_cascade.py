"""A trained detector as plain arrays. docs/detectors.md says how to run it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from distsel.vision._features import N_PLANES, TILTED, Rectangles, check_window, interior
from distsel.vision._planes import Planes, least_contrast

if TYPE_CHECKING:
    from distsel.boost import Stage, Trees

# OpenCV lowers every stage's threshold by this much.
_OPENCV_EPSILON = 1e-5
_MOST_PROGRAMS = 32


class Program(NamedTuple):
    """A cascade as the loops take it, for one layout of the integral image.

    Votes are integers. A stage's margin is its `starts`, plus the `gains` of the splits that a
    window reaches with a value below the threshold. If `soft`, it adds the margin before it.
    `units` turn margins into a score.

    `routes` is empty for stumps. For trees, each split has the number of the mask that says which
    windows reach it, and of the two that it sets. Mask 0 has all windows, and there are `n_masks`.

    Rounding may have changed the sign of a margin within `tolerances` of zero. The `votes` along
    the window's `children` are then compared with `needed`.
    """

    corners: np.ndarray
    weights: np.ndarray
    thresholds: np.ndarray
    gains: np.ndarray
    routes: np.ndarray
    n_masks: int
    soft: bool
    edges: np.ndarray
    starts: np.ndarray
    tolerances: np.ndarray
    votes: np.ndarray
    children: np.ndarray
    needed: np.ndarray
    units: np.ndarray
    width: int
    height: int
    step: int
    least_contrast: float


@dataclass(frozen=True)
class Cascade:
    """Stages of trees over rectangle features. A stump is a tree of one split.

    Attributes
    ----------
    kind, window : the kind of features, and the window's width and height.
    features, thresholds : one for each split, tree after tree and stage after stage.
    votes : (n_splits, 2). What a split adds if its value is below its threshold, and if not.
    stage_sizes, stage_thresholds : each stage's number of splits, and the votes that pass it.
    children : (n_splits, 2), or None for stumps. How many rows ahead the next split is on each
        side, or 0 at a leaf.
    soft : whether the votes add up over all stages, instead of starting anew in each.
    striped : whether raw Haar windows lack a scale's last row where OpenCV's do. Files of 0.2.0
        and before have no such field, and keep that row.
    """

    kind: str
    window: tuple[int, int]
    features: Rectangles
    thresholds: np.ndarray
    votes: np.ndarray
    stage_sizes: np.ndarray
    stage_thresholds: np.ndarray
    children: np.ndarray | None = None
    soft: bool = False
    striped: bool = False

    def __post_init__(self) -> None:
        """The loops check no index, and a cascade may come from a file."""
        check_window(self.window, "The cascade's window")
        features, count = self.features, int(self.stage_sizes.sum())
        arrays = (*vars(features).values(), self.thresholds, self.votes, self.stage_thresholds)
        shapes = [(count,), (count, 3, 4), (count, 3), (count,), (count, 2), self.stage_sizes.shape]
        if [array.shape for array in arrays] != shapes or (self.stage_sizes < 1).any():
            raise ValueError("The cascade's stages and splits do not match.")
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError("The cascade holds a number that is not finite.")
        corners = np.stack(features.vertices(self.tilted), axis=-1)
        inside = (features.boxes >= 0).all() and ((corners >= 0) & (corners <= self.window)).all()
        n_planes = N_PLANES[self.kind] + self.tilted
        if not (inside and np.isin(features.planes, range(n_planes)).all()):
            raise ValueError("The cascade has a rectangle outside its window.")
        if self.children is not None:
            self._check_trees(self.children)

    @cached_property
    def tilted(self) -> bool:
        return self.kind == "haar" and TILTED in self.features.planes

    @cached_property
    def spacing(self) -> int:
        """2 if all corners lie in odd rows and columns, as those of the usual channels do."""
        used = Rectangles.joined([self.features, interior(self.window)])
        return 2 if (np.stack(used.vertices(self.tilted))[:, used.weights != 0] % 2).all() else 1

    def _check_trees(self, children: np.ndarray) -> None:
        count = len(self.thresholds)
        if children.shape != (count, 2) or children.dtype.kind != "i":
            raise ValueError("The cascade's trees and splits do not match.")
        if ((children < 0) | (children >= count - np.arange(count)[:, None])).any():
            raise ValueError("The cascade has a tree that leads backwards, or past the last split.")
        parents, _, splits = self._branches()
        trees = np.searchsorted(roots := self.roots(), np.arange(count), "right")
        is_tangled = len(roots) + len(splits) != count or (trees[parents] != trees[splits]).any()
        if is_tangled or not np.isin(self.stage_sizes.cumsum()[:-1], roots).all():
            raise ValueError("The cascade has trees that overlap each other, or a stage's end.")

    def _branches(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parent, the side and the child of each link between two splits, parents in order."""
        children = np.zeros((0, 2), int) if self.children is None else self.children
        parents, sides = np.nonzero(children)
        return parents, sides, parents + children[parents, sides]

    def roots(self) -> np.ndarray:
        """The first split of each tree."""
        return np.setdiff1d(np.arange(len(self.thresholds)), self._branches()[2])

    @classmethod
    def from_stages(
        cls, kind: str, window: tuple[int, int], stages: Sequence[Stage], features: Rectangles
    ) -> Cascade:
        """`features` has one for each split."""
        from distsel.boost import Trees

        stumps = [stage.stumps for stage in stages]
        votes = np.hstack([np.zeros((2, 0)), *(each.votes_by_side(2)[:, :, 1] for each in stumps)])
        children = [each.children for each in stumps if isinstance(each, Trees)]
        return cls(
            kind,
            window,
            features,
            _just_above(np.concatenate([[], *(each.thresholds for each in stumps)])),
            np.ascontiguousarray(votes.T, np.float32),
            np.array([len(each.features) for each in stumps], np.int32),
            np.array([stage.threshold for stage in stages], np.float32),
            np.concatenate(children) if children else None,
            striped=True,
        )

    @classmethod
    def from_trees(
        cls,
        kind: str,
        window: tuple[int, int],
        trees: Trees,
        features: Rectangles,
        rejection_thresholds: np.ndarray,
    ) -> Cascade:
        """A soft cascade, with the total that a window needs after each tree."""
        return cls(
            kind,
            window,
            features,
            _just_above(trees.thresholds),
            np.ascontiguousarray((trees.votes_by_side(2) @ [-0.5, 0.5]).T, np.float32),
            trees.sizes.astype(np.int32),
            rejection_thresholds.astype(np.float32),
            trees.children,
            soft=True,
        )

    @cached_property
    def _programs(self) -> dict[tuple[int, int], Program]:
        return {}

    def program(self, planes: Planes, step: int) -> Program:
        """It is remembered, since laying out a long cascade takes longer than a small scan."""
        if (program := self._programs.get((planes.stride, step))) is None:
            if len(self._programs) >= _MOST_PROGRAMS:
                self._programs.clear()
            program = self._programs[planes.stride, step] = self._lay_out(planes, step)
        return program

    def _routes(self) -> np.ndarray:
        """The `routes` of a `Program`."""
        parents, sides, splits = self._branches()
        if len(splits) == 0:
            return np.zeros((0, 3), np.uint32)
        # Masks are used again once no split can need them, so that they stay in the cache.
        places = np.arange(len(self.thresholds)) % (splits - parents).max()
        routes = np.column_stack([0 * places, 2 * places + 1, 2 * places + 2])
        routes[splits, 0] = routes[parents, 1 + sides]
        return routes.astype(np.uint32)

    def _integer_votes(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gains and the starts of a `Program`, and what each stage's were multiplied by."""
        votes, n_stages = self.votes.astype(float), len(sizes)
        needed = self.stage_thresholds.astype(float) - _OPENCV_EPSILON
        if not sizes.any():
            needed = np.array([-1.0])
        stage_of, roots = np.repeat(np.arange(n_stages), sizes), self.roots()

        # Choose a scale at which the largest possible margin fits in an int32.
        largest = np.bincount(stage_of, np.abs(votes).sum(axis=1), n_stages)
        largest = (largest.cumsum() if self.soft else largest) + np.abs(needed)
        scale = np.full(n_stages, 2.0**30 / largest.max(initial=1))
        if not self.soft:
            # One stage with huge votes must not make the others coarse.
            scale *= 256 ** (np.log2(largest.max(initial=1) / largest.clip(min=1)) // 8)

        # The loops add a gain only below a threshold. So the vote for the other side is moved up:
        # to the split's parent, or from a root to its stage's start.
        for parent, side, split in np.column_stack(self._branches())[::-1].tolist():
            votes[parent, side] += votes[split, 1]
        starts = np.bincount(stage_of[roots], votes[roots, 1], n_stages)
        if self.soft:
            starts = np.diff(np.rint((starts.cumsum() - needed) * scale), prepend=0)
        else:
            starts = np.rint((starts - needed) * scale)
        gains = np.rint((votes[:, 0] - votes[:, 1]) * scale[stage_of])
        return gains.astype(np.int32), starts.astype(np.int32), scale

    def _lay_out(self, planes: Planes, step: int) -> Program:
        # Mining for the first stage needs a cascade that every window passes.
        sizes = self.stage_sizes if len(self.stage_sizes) else np.array([0])
        (gains, starts, scale), routes = self._integer_votes(sizes), self._routes()
        corners = self.features.corners(planes.n_planes, planes.stride, planes.places)
        needed = np.array(self.stage_thresholds, np.float32) - np.float32(_OPENCV_EPSILON)
        # Only these cascades must agree with OpenCV. Each rounded gain is off by up to a half.
        tolerances = np.zeros(len(sizes))
        if self.kind == "haar" and not self.soft and len(needed):
            rounding = np.abs(self.stage_thresholds.astype(float) - _OPENCV_EPSILON - needed)
            tolerances = sizes // 2 + 2 + np.ceil(rounding * scale)
        children = np.zeros_like(self.votes) if self.children is None else self.children
        return Program(
            corners=corners.astype(np.uint32, order="C"),
            weights=np.array(self.features.weights, np.float32, order="C"),
            thresholds=np.array(self.thresholds, np.float32),
            gains=gains,
            routes=routes,
            n_masks=int(routes.max(initial=0)) + 1,
            soft=bool(self.soft),
            edges=np.append(0, sizes.cumsum()).astype(np.uint32),
            starts=starts,
            tolerances=tolerances.astype(np.int32),
            votes=np.array(self.votes, np.float32, order="C"),
            children=np.array(children, np.int32, order="C"),
            needed=needed,
            units=(1 / scale / (1 if self.soft else len(sizes))).astype(np.float32),
            width=int(self.window[0]),
            height=int(self.window[1]),
            step=step,
            least_contrast=least_contrast(self.kind, planes.area),
        )


def _just_above(thresholds: np.ndarray) -> np.ndarray:
    """Boosting sends a value on the threshold left, so ours is the next float32 above it."""
    near = thresholds.astype(np.float32)
    return np.where(near > thresholds, near, np.nextafter(near, np.float32(np.inf)))
