"""Parts of a picture at other scales, and the arrays in which the loops integrate them.

A *viewport* is a row of x, y, scale across, scale down, width and height. Its pixel (i, j) shows
the picture around ((x + i + ½) · scale across, (y + j + ½) · scale down).
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from distsel.data import read_only
from distsel.vision._features import N_PLANES, TILTED, Size, gradient_table, interior

LEFT, TOP, ACROSS, DOWN, WIDTH, HEIGHT = range(6)
"""Where a viewport has each of its numbers."""
PADDING = 8
"""The loops read and write up to this many cells past the last window."""
LEAST_CONTRAST = {"haar": 10.0, "channels": 6.0}
"""Flatter windows are rejected: OpenCV's standard deviation, or a mean of the gradient plane."""


class Planes(NamedTuple):
    """An integral image of all planes, row by row, with what is needed to make and normalise it.

    Attributes
    ----------
    stride, places : the length of one plane's row, and where each column is in it.
    spacing : 2 if only the odd rows and columns of channels are filled.
    gradients : the `gradient_table`, which is empty for Haar features.
    interior, area : the corners and the area of the rectangle by which a window is normalised.
    columns, sums : scratch for the loops.
    diagonals : the same for a tilted plane, which comes last, or empty if there is none. That
        plane is written in whole vectors, so `width` must leave `PADDING` steps of room.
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
        n_diagonals = (width + height) // step + 2 * PADDING if tilted else 0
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
            diagonals=np.empty((2, step, n_diagonals), np.int32),
            sums=np.empty((2, width + PADDING), np.int32),
        )


@lru_cache(maxsize=64)
def _layout(
    n_planes: int, window: Size, width: int, step: int
) -> tuple[int, np.ndarray, np.ndarray]:
    """Columns that are a step apart lie side by side, so that one load serves eight windows.

    It is remembered, since mining asks again for each of thousands of small pictures.
    """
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
    kind: str, picture: np.ndarray, viewports: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each picture to cut from, the positions of its viewports, and those at its scale.

    Gradients suffer from aliasing, so channels halve the picture until the scale is below 2.
    """
    if kind == "haar":
        yield picture, np.arange(len(viewports)), viewports
        return
    from PIL import Image

    octaves = np.log2(viewports[:, [ACROSS, DOWN]].min(axis=1).clip(min=1)).astype(int)
    for octave in range(octaves.max(initial=-1) + 1):
        if octave:
            picture = np.asarray(Image.fromarray(picture).reduce(2))
        if len(chosen := np.flatnonzero(octaves == octave)):
            shrunk = viewports[chosen] / [1, 1, 2**octave, 2**octave, 1, 1]
            yield read_only(picture), chosen, shrunk


def cut_windows(kind: str, picture: np.ndarray, corners: np.ndarray, window: Size) -> np.ndarray:
    """The pixels that a scan would see in the windows with these corners and scales."""
    from distsel.vision._loops import cut_viewports

    sizes = np.tile(window, (len(corners), 1))
    viewports = np.column_stack([corners, sizes]).astype(float, order="C")
    patches = np.empty((len(viewports), window[1], window[0]), np.uint8)
    for source, chosen, part in by_octave(kind, read_only(picture), viewports):
        out = patches[chosen]
        cut_viewports(source, part, resizing_room(source, window[0]), out)
        patches[chosen] = out
    return patches
