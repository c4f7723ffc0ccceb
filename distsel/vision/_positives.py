"""Cut the positives to the window's size, with mirrored and slightly moved copies."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from distsel.vision._distortions import distorted
from distsel.vision._features import Size, check_window, default_window
from distsel.vision._lists import is_info, locate_info
from distsel.vision._merging import as_boxes
from distsel.vision._pictures import holds_boxes, is_path, list_pictures, read_boxes, read_picture
from distsel.vision._planes import cut_windows
from distsel.vision._source import has_contrast

# With jitter, a stage has at least this many positives, drawn from several times as many.
_JITTERED = 3000
_COPIES = 4 * _JITTERED
# About as far as an object can be from the nearest window of a scan.
_SHIFT_PIXELS, _ZOOM = 1.0, 0.08
# A part's side, as a share of the object's.
_PART, _PART_SPREAD = 0.58, 0.12
# A symmetric object's mean has at least this correlation with its mirror image.
_SYMMETRIC = 0.8


@dataclass(frozen=True)
class Positives:
    """The windows as they were given, and all `copies`, from which each stage draws `per_stage`.

    `parts` are windows within the objects that are too small to count as finding them.
    """

    given: np.ndarray
    copies: np.ndarray
    per_stage: int
    parts: np.ndarray
    mirrored: bool

    @property
    def window(self) -> Size:
        return self.given.shape[2], self.given.shape[1]

    def both_ways(self, patches: np.ndarray) -> np.ndarray:
        """With their mirror images, if those count as positives."""
        return np.concatenate([patches, patches[:, :, ::-1]]) if self.mirrored else patches

    def distort(self, rng: np.random.Generator) -> Positives:
        """With distorted copies too, as many as there are moved ones."""
        given, reach = self.both_ways(self.given), (_SHIFT_PIXELS, _SHIFT_PIXELS)
        more = distorted(given, len(self.copies), reach, rng, splice=True)
        return replace(self, copies=np.concatenate([self.copies, more]))

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self.copies[np.sort(rng.permutation(len(self.copies))[: self.per_stage])]


def read_positives(
    positives: Any, boxes: Any, kind: str, window: Size | None, mirror: bool | str, jitter: bool
) -> Positives:
    """The arguments are those of `CascadeDetector` and its `fit`."""
    if boxes is None and holds_boxes(positives):
        positives, boxes = Path(positives).parent, positives
    examples = _crops(positives) if boxes is None else _boxed(positives, boxes)
    sizes = np.concatenate([found[:, 2:4] for _, found in examples])
    if window is None:
        height = np.median(sizes[:, 1])
        window = default_window(kind, height * np.median(sizes[:, 0] / sizes[:, 1]), height)
    check_window(window, "The window")

    # Cut each box's copies and parts out of its picture.
    rng, shape = np.random.default_rng(0), window[::-1]
    n_copies = max(_COPIES // len(sizes), 2) if jitter else 1
    n_parts = max(_JITTERED // len(sizes), 1) if jitter else 0
    cuts, inside = [], []
    for picture, found in examples:
        pixels = read_picture(picture)
        corners = _viewports(found, window, n_copies, n_parts, rng, stretch=boxes is None)
        cuts.append(cut_windows(kind, pixels, corners, window))
        inside.append(_centred_inside(found, pixels))

    # Leave out the boxes that miss their pictures, and the copies that a scan would reject.
    _report_outside(is_inside := np.concatenate(inside))
    by_box = np.concatenate(cuts).reshape(len(sizes), -1, *shape)[is_inside]
    copies, parts = (each.reshape(-1, *shape) for each in np.split(by_box, [n_copies], axis=1))
    usable = has_contrast(copies, kind)
    given, copies = copies[::n_copies][usable[::n_copies]], copies[usable]
    _report_flat(len(given), len(by_box))

    mirrored = _is_symmetric(given) if mirror == "auto" else bool(mirror)
    if mirrored:
        copies = np.concatenate([copies, copies[:, :, ::-1]])
    per_stage = max(len(given), _JITTERED) if jitter else len(copies)
    parts = parts[rng.permutation(len(parts))[:_JITTERED]]
    return Positives(given, copies, per_stage, parts, mirrored)


def _crops(positives: Any) -> list[tuple[Any, np.ndarray]]:
    crops = map(read_picture, list_pictures(positives).values())
    return [(crop, np.array([[0, 0, *crop.shape[::-1]]], float)) for crop in crops]


def _boxed(positives: Any, boxes: Any) -> list[tuple[Any, np.ndarray]]:
    if is_path(boxes) and is_path(positives) and is_info(path := Path(boxes).expanduser()):
        boxes = locate_info(path, Path(positives).expanduser())
    boxes = read_boxes(boxes) if is_path(boxes) else boxes
    if isinstance(boxes, Mapping):
        if not is_path(positives):
            raise ValueError("Boxes that name their pictures need the folder that those are in.")
        pictures, boxes = [Path(positives).expanduser() / name for name in boxes], boxes.values()
    else:
        pictures = list(list_pictures(positives).values())
        if len(pictures) != len(boxes):
            raise ValueError(f"There are {len(pictures)} pictures, but boxes for {len(boxes)}.")
    pairs = zip(pictures, map(as_boxes, boxes), strict=True)
    if not (examples := [pair for pair in pairs if len(pair[1])]):
        raise ValueError("There are no boxes to learn from.")
    return examples


def _centred_inside(boxes: np.ndarray, picture: np.ndarray) -> np.ndarray:
    centres = boxes[:, :2] + boxes[:, 2:4] / 2
    return ((centres >= 0) & (centres <= picture.shape[::-1])).all(axis=1)


def _report_outside(is_inside: np.ndarray) -> None:
    """Such a box would show little but the picture's repeated edge."""
    advice = "Boxes are x, y, width and height, in the pixels of the upright picture."
    if not is_inside.any():
        raise ValueError(f"All boxes lie mostly outside their pictures. {advice}")
    if not is_inside.all():
        warnings.warn(
            f"{np.sum(~is_inside)} of {len(is_inside)} boxes are left out: they lie mostly outside"
            f" their pictures. {advice}",
            stacklevel=5,
        )


def _report_flat(n_usable: int, count: int) -> None:
    if n_usable == 0:
        raise ValueError("All positives are nearly flat, and a scan rejects such windows.")
    if n_usable < 0.9 * count:
        warnings.warn(
            f"{count - n_usable} of {count} positives are left out: they are nearly flat, and a"
            " scan rejects such windows.",
            stacklevel=5,
        )


def _viewports(
    boxes: np.ndarray, window: Size, n_copies: int, n_parts: int, rng: Any, *, stretch: bool
) -> np.ndarray:
    """The corner and scales of each box's copies, of which the first is not moved, and parts."""
    scales = boxes[:, None, 2:4] / window
    if not stretch:
        scales = np.sqrt(scales.prod(axis=2, keepdims=True)).repeat(2, axis=2)
    noise = rng.uniform(-1, 1, (len(boxes), n_copies + n_parts, 3))
    noise[:, 0] = 0
    is_copy = np.arange(n_copies + n_parts)[:, None] < n_copies
    zooms = np.where(is_copy, 1 + _ZOOM * noise[:, :, 2:], _PART + _PART_SPREAD * noise[:, :, 2:])
    reach = np.where(is_copy, _SHIFT_PIXELS, (1 / zooms - 1) * window / 2)
    scales = scales * zooms
    centres = (boxes[:, None, :2] + boxes[:, None, 2:4] / 2) / scales
    corners = centres - np.divide(window, 2) + reach * noise[:, :, :2]
    return np.dstack([corners, scales]).reshape(-1, 4)


def _is_symmetric(patches: np.ndarray) -> bool:
    """Whether the mean patch resembles its mirror image, so that mirroring adds no new kind."""
    mean = patches.mean(axis=0)
    mean -= mean.mean()
    return bool((mean * mean[:, ::-1]).sum() >= _SYMMETRIC * (mean**2).sum())
