"""The picture sets of the detection benchmark, and scenes composed from held-out parts of them."""

import numpy as np
from PIL import Image, ImageFilter

from distsel.vision import list_pictures, read_picture


def patches(data, name):
    """The arrays of a set of patches in `data`/images."""
    with np.load(data / "images" / name) as stored:
        return dict(stored)


def pictures(data, folder):
    named = list_pictures(data / "images" / folder)
    return {path.name: read_picture(path) for path in named.values()}


def split_backgrounds(data):
    """Three quarters of the background scenes for training, and the rest."""
    scenes = list(pictures(data, "nonface_scenes").values())
    return [scene for i, scene in enumerate(scenes) if i % 4], scenes[::4]


def rescale(picture, factor):
    size = np.rint(np.multiply(picture.shape[::-1], factor)).astype(int)
    return np.asarray(Image.fromarray(picture).resize(tuple(size), Image.Resampling.BICUBIC))


def roughened(objects, others, how, seed=0):
    """The objects as a scan of a street meets them: off its grid, and blurred or partly hidden."""
    rng, size, changed = np.random.default_rng(seed), np.array(objects.shape[:0:-1]), []
    for patch in objects:
        centre, half = 1.5 * size + rng.uniform(-1, 1, 2), size / 2 * rng.uniform(0.94, 1.06)
        padded = Image.fromarray(np.pad(patch, size[::-1, None], "edge"))
        image = padded.resize(
            tuple(size), Image.Resampling.LANCZOS, (*centre - half, *centre + half)
        )
        if how == "blurred":
            image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 1)))
        changed.append(np.array(image))
        if how == "hidden":
            third = [np.s_[-size[1] // 3 :], np.s_[:, : size[0] // 3]][rng.integers(2)]
            changed[-1][third] = others[rng.integers(len(others))][third]
    return np.array(changed)


def compose(objects, others, scenes, zooms, seed=0):
    """Blend each object into a scene, and as many other patches, so that seams give nothing away.

    Returns the scenes and their true boxes, both by number.
    """
    rng = np.random.default_rng(seed)
    canvases = [scene.astype(float) for scene in scenes]
    taken, truth = ([[] for _ in scenes] for _ in range(2))
    for number, patch in enumerate([*objects, *others[: len(objects)]]):
        patch = rescale(patch, np.exp(rng.uniform(*np.log(zooms))))
        size = np.array(patch.shape[::-1])
        for index in rng.integers(len(scenes), size=200):
            room = canvases[index].shape[::-1] - size
            corner = rng.integers(room.clip(min=0) + 1)
            clear = all(((corner >= b) | (corner + size <= a)).any() for a, b in taken[index])
            if room.min() >= 0 and clear:
                ramps = [np.minimum(np.arange(n), np.arange(n)[::-1]) + 1 for n in patch.shape]
                alpha = np.minimum(np.minimum.outer(*ramps) / (size.min() / 16), 1)
                under = canvases[index][corner[1] :, corner[0] :][: size[1], : size[0]]
                under += alpha * (patch - under)
                taken[index].append((corner, corner + size))
                if number < len(objects):
                    truth[index].append([*corner, *size])
                break
    return dict(enumerate(np.rint(c).astype(np.uint8) for c in canvases)), dict(enumerate(truth))


def car_outcomes(found, truth, zoom=1.0):
    """Whether each detection hits by the UIUC rule, from the highest score down, and the cars."""
    outcomes = []
    for name, boxes in found.items():
        free = np.array(truth.get(name, []), float).reshape(-1, 4) * zoom
        for box in boxes:
            # At the true size, this is the ellipse around the corner.
            offsets = (box[:2] + box[2:4] / 2 - free[:, :2] - free[:, 2:] / 2) / (free[:, 2:] / 4)
            misfit = (box[3] - free[:, 3]) / (free[:, 3] / 4)
            distances = (offsets**2).sum(axis=1) + misfit**2
            if hit := distances.min(initial=2) <= 1:
                free = np.delete(free, distances.argmin(), axis=0)
            outcomes.append((-box[4], hit))
    return np.array([hit for _, hit in sorted(outcomes)]), sum(map(len, truth.values()))


def equal_error_recall(found, truth, zoom=1.0):
    """Recall equals precision where there are as many detections as cars."""
    hits, n_cars = car_outcomes(found, truth, zoom)
    return hits[:n_cars].sum() / n_cars
