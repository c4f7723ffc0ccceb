"""Views of a picture at other scales, and the room in which the loops integrate them.

A *view* is a row of x, y, scale across, scale down, width and height. Its pixel (i, j) shows the
picture around ((x + i + ½) · scale across, (y + j + ½) · scale down).
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from distsel.vision._features import N_PLANES, TILTED, Size, gradient_table, interior

PADDING = 8
"""The loops read and write up to this many cells past the last window."""
LEAST_CONTRAST = {"haar": 10.0, "channels": 6.0}
"""Flatter windows are rejected: OpenCV's standard deviation, or a mean of the gradient plane."""


class Planes(NamedTuple):
    """An integral image of all planes, row by row, with what is needed to make and normalise it.

    `diagonals` is empty unless there is a tilted plane, which comes last. That plane is written
    in whole vectors, so `width` must leave `PADDING` steps of room.

    With a `spacing` of 2, only the odd rows and columns of channels are filled.
    """

    integral: np.ndarray
    n_planes: int
    stride: int
    spacing: int
    places: np.ndarray
    gradients: np.ndarray
    interior: np.ndarray
    area: float
    columns: np.ndarray
    diagonals: np.ndarray
    sums: np.ndarray

    @classmethod
    def empty(
        cls,
        kind: str,
        window: Size,
        width: int,
        height: int,
        step: int = 1,
        tilted: bool = False,
        spacing: int = 1,
    ) -> Planes:
        n_planes = TILTED + 1 if tilted else N_PLANES[kind]
        stride, places, corners = _layout(n_planes, window, width, step)
        return cls(
            integral=np.zeros((height + 1) * n_planes * stride + PADDING, np.int32),
            n_planes=n_planes,
            stride=stride,
            spacing=spacing,
            places=places,
            gradients=gradient_table(kind),
            interior=corners,
            area=float((window[0] - 2) * (window[1] - 2)),
            columns=np.empty((N_PLANES[kind], width), np.int32),
            diagonals=np.empty(
                (2, step, (width + height) // step + 2 * PADDING if tilted else 0), "i4"
            ),
            sums=np.empty((2, width + PADDING), np.int32),
        )


@lru_cache(maxsize=64)
def _layout(
    n_planes: int, window: Size, width: int, step: int
) -> tuple[int, np.ndarray, np.ndarray]:
    """Columns that are a step apart lie side by side, so that one load serves eight windows."""
    x, run = np.arange(width + 1), width // step + 1
    stride, places = run * step, (x % step * run + x // step).astype(np.uint32)
    return stride, places, interior(window).corners(n_planes, stride, places).astype(np.uint32)


def least_contrast(kind: str, area: float) -> float:
    """`LEAST_CONTRAST` for a scan. OpenCV compares 1 / (area · contrast), rounded to float32."""
    if kind != "haar":
        return LEAST_CONTRAST[kind]
    limit = 1 / LEAST_CONTRAST[kind]
    nearest = np.float32(limit / area)
    other = np.nextafter(nearest, np.float32(area * float(nearest) < limit))
    return 2 / (float(nearest) + float(other)) / area


def resizing_room(picture: np.ndarray, width: int) -> np.ndarray:
    return np.zeros((3, max(picture.shape[1], width) + 1), np.uint32)


def by_octave(
    kind: str, picture: np.ndarray, views: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the picture to take some views from, their positions, and those views of it.

    Gradients suffer from aliasing, so channels halve the picture until a view's scale is below 2.
    """
    if kind == "haar":
        yield picture, np.arange(len(views)), views
        return
    from PIL import Image

    octaves = np.log2(views[:, 2:4].min(axis=1).clip(min=1)).astype(int)
    for octave in range(octaves.max(initial=-1) + 1):
        if octave:
            picture = np.asarray(Image.fromarray(picture).reduce(2))
        if len(chosen := np.flatnonzero(octaves == octave)):
            yield read_only(picture), chosen, views[chosen] / [1, 1, 2**octave, 2**octave, 1, 1]


def read_only(pixels: np.ndarray) -> np.ndarray:
    """The one form in which the loops take pixels, so that they are compiled once."""
    pixels = np.ascontiguousarray(pixels).view()
    pixels.flags.writeable = False
    return pixels


def cut_windows(kind: str, picture: np.ndarray, corners: np.ndarray, window: Size) -> np.ndarray:
    """The pixels that a scan would see in the window-sized views with these corners and scales."""
    from distsel.vision._loops import cut_views

    views = np.column_stack([corners, np.tile(window, (len(corners), 1))]).astype(float, order="C")
    patches = np.empty((len(views), window[1], window[0]), np.uint8)
    for source, chosen, part in by_octave(kind, read_only(picture), views):
        out = patches[chosen]
        cut_views(source, part, resizing_room(source, window[0]), out)
        patches[chosen] = out
    return patches
