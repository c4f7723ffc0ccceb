"""Make more positives, as other photographs would show them, and windows that just miss them."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

# The most that a copy is zoomed and stretched, as logarithms, and turned, in radians.
_ZOOM, _STRETCH, _TURN = 0.08, 0.06, np.radians(5)
# The same for sharpening (or blurring), and the logarithms of gamma and of contrast.
_SHARPENING, _GAMMA, _CONTRAST = 0.6, 0.4, 0.4
_NOISE_LEVELS = 2.0
# The share of the copies that are partly hidden, and the range of how much of one is.
_HIDDEN_SHARE, _HIDDEN_PART = 0.2, (0.2, 0.4)
# The share that are spliced, and where and how tall the blend is, as shares of the height.
_SPLICED_SHARE, _BLEND_PLACE, _BLEND_HEIGHT = 0.55, (0.3, 0.7), 1 / 8
# Near misses lie within the object, around it or beside it: the share and the zooms of each kind.
_MISS_SHARES, _MISS_ZOOMS = (0.5, 0.3, 0.2), ((0.35, 0.62), (1.65, 2.0), (0.8, 1.2))
# One beside the object is moved by this share of the window.
_KIND_BESIDE, _BESIDE = 2, 0.45
_BATCH = 256


def distorted(
    patches: np.ndarray, count: int, reach: tuple[float, float], rng: Generator, splice: bool
) -> np.ndarray:
    """Copies that are zoomed, turned, relit, moved by up to `reach`, and some partly hidden.

    With `splice`, many get the lower part of another, which makes objects that were never seen.
    """
    spread = rng.triangular(-1, 0, 1, (count, 5))
    zooms = np.exp(_ZOOM * spread[:, :1] + _STRETCH * spread[:, 1:2] * [0.5, -0.5])
    copies = _warped(patches, zooms, reach * spread[:, 2:4], _TURN * spread[:, 4])
    for copy in np.flatnonzero(rng.random(count) < _SPLICED_SHARE * splice):
        _splice(copies[copy], copies[rng.integers(count)], rng)
    for copy in np.flatnonzero(rng.random(count) < _HIDDEN_SHARE):
        _hide(copies[copy], patches[rng.integers(len(patches))], rng)
    return _relit(copies, rng)


def near_misses(patches: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Windows that overlap an object too little to count as finding it."""
    kinds = rng.choice(len(_MISS_SHARES), count, p=_MISS_SHARES)
    zooms = rng.uniform(*np.array(_MISS_ZOOMS)[kinds].T)[:, None]
    directions = rng.uniform(-1, 1, (count, 2))
    beside = _BESIDE / abs(directions).max(axis=1, keepdims=True)
    reach = np.where(kinds[:, None] == _KIND_BESIDE, beside, abs(1 - zooms) / 2)
    shifts = directions * reach * patches.shape[:0:-1]
    return _relit(_warped(patches, zooms.repeat(2, axis=1), shifts, np.zeros(count)), rng)


def _warped(
    patches: np.ndarray, zooms: np.ndarray, shifts: np.ndarray, angles: np.ndarray
) -> np.ndarray:
    """The patches in turn, seen through windows so zoomed, moved and turned. Edges reflect."""
    from PIL import Image

    (height, width), cos, sin = patches.shape[1:], np.cos(angles), np.sin(angles)
    size = np.array([width, height])
    linear = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1) * zooms[:, None]
    corners = 1.5 * size + shifts - linear @ size / 2
    maps = np.dstack([linear, corners]).reshape(-1, 6).tolist()
    out = np.empty((len(maps), height, width), np.uint8)
    for first, patch in enumerate(patches[: len(maps)]):
        image = Image.fromarray(np.pad(patch, size[::-1, None], "symmetric"))
        for copy in range(first, len(maps), len(patches)):
            # Bilinear copies would be blurrier than the backgrounds, and be known by that.
            warped = image.transform(
                (width, height), Image.Transform.AFFINE, maps[copy], Image.Resampling.BICUBIC
            )
            out[copy] = np.asarray(warped)
    return out


def _splice(patch: np.ndarray, other: np.ndarray, rng: Generator) -> None:
    """Fade into the other patch on the way down. Their brightness is matched where they blend."""
    depths = np.arange(len(patch)) / len(patch) - rng.uniform(*_BLEND_PLACE)
    shares = (depths / _BLEND_HEIGHT + 0.5).clip(0, 1)
    changes = other - patch.astype(np.float32)
    nearness = np.exp(-((2 * depths / _BLEND_HEIGHT) ** 2))
    changes -= nearness @ changes.mean(axis=1) / nearness.sum()
    patch[:] = np.rint(patch + shares[:, None] * changes).clip(0, 255)


def _hide(patch: np.ndarray, other: np.ndarray, rng: Generator) -> None:
    """Cover the left, the right or the bottom of a patch with some of another, upside down."""
    sides = [(patch, other), (patch[:, ::-1], other), (patch[::-1].T, other.T)]
    side, cover = sides[rng.integers(len(sides))]
    width = round(side.shape[1] * rng.uniform(*_HIDDEN_PART))
    start = rng.integers(side.shape[1] - width + 1)
    side[:, :width] = cover[::-1, ::-1][:, start : start + width]


def _relit(patches: np.ndarray, rng: Generator) -> np.ndarray:
    """Change each patch in place: its gamma, its focus, its contrast and its noise."""
    for first in range(0, len(patches), _BATCH):
        batch = patches[first : first + _BATCH]
        gamma, focus, contrast, noise = rng.uniform(-1, 1, (4, len(batch), 1, 1)).astype("f4")
        pixels = 255 * (batch / np.float32(255)) ** np.exp(_GAMMA * gamma)
        edged = np.pad(pixels, [(0, 0), (1, 1), (1, 1)], "edge")
        around = edged[:, 2:, 1:-1] + edged[:, :-2, 1:-1] + edged[:, 1:-1, 2:] + edged[:, 1:-1, :-2]
        pixels += _SHARPENING * focus * (pixels - around / 4)
        pixels += np.expm1(_CONTRAST * contrast) * (pixels - pixels.mean((1, 2), keepdims=True))
        pixels += _NOISE_LEVELS * noise * rng.standard_normal(pixels.shape[1:], np.float32)
        batch[:] = np.rint(pixels.clip(0, 255))
    return patches
