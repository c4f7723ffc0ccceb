"""Make more positives, as other photographs would show them, and windows that just miss them."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from distsel.vision._knobs import K

_BATCH = 256


def distorted(patches: np.ndarray, count: int, reach: tuple[float, float], rng: Generator) -> np.ndarray:
    """Copies that are moved, zoomed and turned a little, relit, and some of them partly hidden."""
    spread = rng.uniform(-1, 1, (5, count))
    zooms = np.exp(K.zoom * spread[0] + K.aspect / 2 * spread[1] * [[1], [-1]])
    copies = _warped(patches, zooms.T, reach * spread[2:4].T, np.radians(K.turn) * spread[4])
    for copy in np.flatnonzero(rng.random(count) < K.hidden):
        _hide(copies[copy], patches[rng.integers(len(patches))], rng)
    return _relit(copies, rng)


def near_misses(patches: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Windows that overlap an object by a third at most: within it, around it, or to one side."""
    size = np.array(patches.shape[:0:-1])
    kinds = rng.choice(3, count, p=[1 - K.out - K.side, K.out, K.side])
    zooms = rng.uniform(*np.array([[0.35, 0.62], [1.65, 2.0], [0.8, 1.2]])[kinds].T)[:, None]
    ways = rng.uniform(-1, 1, (count, 2))
    aside = ways / abs(ways).max(axis=1, keepdims=True) * 0.45
    shifts = np.where(kinds[:, None] == 2, aside, ways * abs(1 - zooms) / 2) * size
    misses = _relit(_warped(patches, zooms.repeat(2, axis=1), shifts, np.zeros(count)), rng)
    flip = rng.random(count) < K.flip
    misses[flip] = misses[flip, ::-1]
    return misses


def _warped(
    patches: np.ndarray, zooms: np.ndarray, shifts: np.ndarray, angles: np.ndarray
) -> np.ndarray:
    """The patches in turn, seen through windows so zoomed, moved and turned. Edges reflect."""
    from PIL import Image

    size = np.array(patches.shape[:0:-1])
    cos, sin = np.cos(angles), np.sin(angles)
    linear = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1) * zooms[:, None]
    corners = 1.5 * size + shifts - linear @ size / 2
    maps = np.dstack([linear, corners]).reshape(-1, 6).tolist()
    out = np.empty((len(maps), *patches.shape[1:]), np.uint8)
    for first, patch in enumerate(patches[: len(maps)]):
        image = Image.fromarray(np.pad(patch, size[::-1, None], "symmetric"))
        for copy in range(first, len(maps), len(patches)):
            out[copy] = image.transform(
                tuple(size), Image.Transform.AFFINE, maps[copy], Image.Resampling.BICUBIC
            )
    return out


def _hide(patch: np.ndarray, other: np.ndarray, rng: Generator) -> None:
    """Cover one side of a patch, or its bottom, with some of another that is upside down."""
    view, cover = [(patch, other), (patch[:, ::-1], other), (patch[::-1].T, other.T)][
        rng.integers(3)
    ]
    width = round(view.shape[1] * rng.uniform(0.2, 0.4))
    start = rng.integers(view.shape[1] - width + 1)
    view[:, :width] = cover[::-1, ::-1][:, start : start + width]


def _relit(patches: np.ndarray, rng: Generator) -> np.ndarray:
    """Change each patch in place: its focus, its gamma, its contrast and its noise."""
    for first in range(0, len(patches), _BATCH):
        batch = patches[first : first + _BATCH]
        sharpening, gamma, gain, noise = rng.uniform(
            *np.transpose([K.sharp, (-K.gamma, K.gamma), K.gain, (0, K.noise)]), (len(batch), 4)
        ).T.astype(np.float32)[:, :, None, None]
        pixels = (batch / np.float32(255)) ** np.exp(gamma) * 255
        padded = np.pad(pixels, [(0, 0), (1, 1), (1, 1)], "edge")
        around = padded[:, 2:, 1:-1] + padded[:, :-2, 1:-1] + padded[:, 1:-1, 2:] + padded[:, 1:-1, :-2]
        pixels += sharpening * (pixels - around / 4)
        pixels += (np.exp(gain) - 1) * (pixels - pixels.mean(axis=(1, 2), keepdims=True))
        pixels += noise * rng.standard_normal(pixels.shape[1:], np.float32)
        batch[:] = np.rint(pixels.clip(0, 255))
    return patches
