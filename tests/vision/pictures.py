"""Rings on clutter."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

QUICK = {"max_features": 600, "n_negatives": 600, "n_stages": 12}


def clutter(shape, seed):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    return (100 + 30 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def scene(boxes=(), shape=(110, 150), seed=99):
    picture, (rows, columns) = clutter(shape, seed).astype(float), np.indices(shape) + 0.5
    for x, y, width, height in boxes:
        radius = np.hypot((columns - x) / width - 0.5, (rows - y) / height - 0.5)
        ring = np.exp(-(((radius - 0.32) / 0.08) ** 2))
        picture += ring * (220 - picture)
    return picture.astype(np.uint8)


def positives(count=60):
    sizes = [14 + 2 * (i % 3) for i in range(count)]
    return [scene([(0, 0, s, s)], (s, s), 1000 + i) for i, s in enumerate(sizes)]


def backgrounds(count=8):
    return [clutter((120 + 9 * i, 200), i) for i in range(count)]


def save(folder, pictures):
    folder.mkdir(parents=True)
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{number:03}.png")
    return folder
