"""The rectangle features of a window, and the planes of pixels that they sum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count

import numpy as np

Size = tuple[int, int]
"""Width and height."""

CHANNELS = ("intensity", "gradient", *(f"gradient{angle}" for angle in range(0, 180, 30)))
N_PLANES = {"haar": 2, "channels": len(CHANNELS)}
"""A Haar window's second plane holds its squared pixels."""
TILTED = 2
"""A third plane, for OpenCV's cascades: the pixels again, summed over boxes turned by 45°."""
# The squares of a larger window would not fit in 32 bits.
SMALLEST_SIDE, LARGEST_SIDE = 4, 256

_DEFAULT_FEATURES = 205_000
_MOST_FEATURES = 1_000_000
_DEFAULT_CHANNEL_PIXELS = 32 * 64
# Each pattern's cells across and down, and the cells that count against the whole, with weights.
_PATTERNS = {
    "edge_x": (2, 1, [(1, 0, 2)]),
    "edge_y": (1, 2, [(0, 1, 2)]),
    "line_x": (3, 1, [(1, 0, 3)]),
    "line_y": (1, 3, [(0, 1, 3)]),
    "diagonal": (2, 2, [(0, 0, 2), (1, 1, 2)]),
}


@dataclass(frozen=True, eq=False)
class Rectangles:
    """Features that each add up three weighted rectangles of one plane.

    Attributes
    ----------
    planes : (n,)
    boxes : (n, 3, 4). x, y, width and height. A tilted box hangs from its top corner, with its
        width going down to the right and its height down to the left.
    weights : (n, 3), float32. Unused rectangles come last, with weight 0.
    """

    planes: np.ndarray
    boxes: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.planes)

    def __getitem__(self, index: np.ndarray) -> Rectangles:
        return Rectangles(self.planes[index], self.boxes[index], self.weights[index])

    @classmethod
    def joined(cls, parts: Sequence[Rectangles]) -> Rectangles:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def vertices(self, has_tilted: bool) -> tuple[np.ndarray, np.ndarray]:
        """x and y, each (n, 3, 4): the two corners that count for a sum, then the two against."""
        x, y, width, height = np.moveaxis(self.boxes.astype(np.int64)[..., None], 2, 0)
        across, down = width * [0, 1, 1, 0], height * [0, 1, 0, 1]
        is_tilted = has_tilted & (self.planes == TILTED)[:, None, None]
        return x + across - is_tilted * down, y + down + is_tilted * across

    def corners(self, n_planes: int, stride: int, places: np.ndarray) -> np.ndarray:
        """Twelve for each: where they are in an integral image whose column x is at `places[x]`."""
        # Only a Haar cascade has exactly three planes. Among channels, plane `TILTED` is upright.
        x, y = self.vertices(n_planes == TILTED + 1)
        return ((y * n_planes + self.planes[:, None, None]) * stride + places[x]).ravel()


def interior(window: Size) -> Rectangles:
    """The window less a one-pixel border, in the two planes by which it is normalised."""
    boxes = np.zeros((2, 3, 4), np.int16)
    boxes[:, 0] = 1, 1, window[0] - 2, window[1] - 2
    return Rectangles(np.arange(2), boxes, np.array([[1, 0, 0]] * 2, np.float32))


def check_window(window: Size, what: str) -> None:
    if min(window) < SMALLEST_SIDE or max(window) > LARGEST_SIDE:
        raise ValueError(
            f"{what} is {window[0]} x {window[1]} pixels, but each side must be from"
            f" {SMALLEST_SIDE} to {LARGEST_SIDE}."
        )


def default_window(kind: str, width: float, height: float) -> Size:
    """The largest window of this shape, and at most this size, that keeps to a budget."""
    for longest in range(min(round(max(width, height)), LARGEST_SIDE), SMALLEST_SIDE, -1):
        across, down = (
            max(round(side * longest / max(width, height)), SMALLEST_SIDE)
            for side in (width, height)
        )
        if kind == "haar" and _count_haar((across, down), 1) <= _DEFAULT_FEATURES:
            return across, down
        if kind == "channels" and across * down <= _DEFAULT_CHANNEL_PIXELS:
            return across, down
    return SMALLEST_SIDE, SMALLEST_SIDE


@lru_cache(maxsize=2)
def all_features(kind: str, window: Size) -> Rectangles:
    return _haar_features(window) if kind == "haar" else _channel_features(window)


def feature_names(kind: str, features: Rectangles) -> list[str]:
    """Such as "edge_x 6x4 at (3, 10)": the pattern or channel, its size, and its corner."""
    if kind == "haar":
        ratios = (features.boxes[:, 0, 2:] // features.boxes[:, 1, 2:]).tolist()
        patterns = {(across, down): name for name, (across, down, _) in _PATTERNS.items()}
        titles = [patterns[across, down] for across, down in ratios]
    else:
        titles = [CHANNELS[plane] for plane in features.planes.tolist()]
    boxes = features.boxes[:, 0].tolist()
    return [f"{t} {w}x{h} at ({x}, {y})" for t, (x, y, w, h) in zip(titles, boxes, strict=True)]


def _haar_spans(length: int, cells: int, grid: int) -> np.ndarray:
    """The start and the cell size of every run of so many equal cells."""
    start, size = np.mgrid[0:length:grid, grid : length + 1 : grid].reshape(2, -1)
    return np.column_stack([start, size])[start + cells * size <= length]


def _count_haar(window: Size, grid: int) -> int:
    return sum(
        len(_haar_spans(window[0], across, grid)) * len(_haar_spans(window[1], down, grid))
        for across, down, _ in _PATTERNS.values()
    )


def _crossed(across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """The boxes of all pairs of spans."""
    pairs = np.hstack([np.tile(across, (len(down), 1)), np.repeat(down, len(across), axis=0)])
    return pairs[:, [0, 2, 1, 3]]


def _haar_features(window: Size) -> Rectangles:
    grid = next(grid for grid in count(1) if _count_haar(window, grid) <= _MOST_FEATURES)
    all_boxes, all_weights = [], []
    for across, down, parts in _PATTERNS.values():
        cells = _crossed(_haar_spans(window[0], across, grid), _haar_spans(window[1], down, grid))
        boxes, weights = np.zeros((len(cells), 3, 4), np.int16), np.zeros((len(cells), 3), "f4")
        boxes[:, 0], weights[:, 0] = cells * [1, 1, across, down], -1
        for place, (column, row, weight) in enumerate(parts, 1):
            boxes[:, place], weights[:, place] = cells, weight
            boxes[:, place, :2] += cells[:, 2:] * [column, row]
        all_boxes.append(boxes)
        all_weights.append(weights)
    boxes = np.concatenate(all_boxes)
    return Rectangles(np.zeros(len(boxes), np.uint8), boxes, np.concatenate(all_weights))


def _channel_spans(length: int, grid: int) -> np.ndarray:
    """Spans that avoid the border, where a gradient is unknown. Longer ones lie further apart."""
    cells = (length - 2) // grid
    sizes = [size for size in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48) if size < cells] + [cells]
    spans = [(start, size) for size in sizes for start in range(0, cells - size + 1, size // 5 + 1)]
    return np.array(spans) * grid + [1, 0]


def _channel_features(window: Size) -> Rectangles:
    for grid in count(2):
        cells = _crossed(*(_channel_spans(side, min(grid, side - 2)) for side in window))
        if len(cells) * len(CHANNELS) <= _DEFAULT_FEATURES:
            break
    planes = np.repeat(np.arange(len(CHANNELS), dtype=np.uint8), len(cells))
    boxes, weights = np.zeros((len(planes), 3, 4), np.int16), np.zeros((len(planes), 3), "f4")
    boxes[:, 0], weights[:, 0] = np.tile(cells, (len(CHANNELS), 1)), 1
    # Intensity counts from the window's mean, so that brightness does not matter.
    whole = interior(window).boxes[0, 0]
    boxes[planes == 0, 1] = whole
    weights[planes == 0, 1] = -cells[:, 2:].prod(axis=1) / whole[2:].prod()
    return Rectangles(planes, boxes, weights)


def contrasts(sums: Rectangles, window: Size, rng: np.random.Generator) -> Rectangles:
    """Each channel feature's rectangle less one beside it, or less its share of the surroundings.

    Sums are relative to the whole window. These are local, as the blocks of HOG are.
    """
    corner, size = sums.boxes[:, 0, :2], sums.boxes[:, 0, 2:]
    way, end = rng.integers(-1, 2, corner.shape), np.subtract(window, 1)
    is_around = ~way.any(axis=1, keepdims=True)
    other_size = np.minimum(np.where(is_around, 3 * size, size), end - 1)
    other_corner = (corner + (way - is_around) * size).clip(1, end - other_size)
    boxes, weights = sums.boxes.copy(), sums.weights.copy()
    boxes[:, 1] = np.hstack([other_corner, other_size])
    weights[:, 1] = -size.prod(axis=1) / other_size.prod(axis=1)
    return Rectangles(sums.planes, boxes, weights)


@dataclass(frozen=True)
class FeatureSamples:
    """The features that each stage searches: a random sample of this `size`, or all."""

    kind: str
    window: Size
    size: int | None
    seed: int

    def none(self) -> Rectangles:
        return all_features(self.kind, self.window)[np.arange(0)]

    def of_stage(self, stage: int) -> Rectangles:
        """Checkpoints hold positions in these, so add features only at the end."""
        rng = np.random.default_rng([stage, self.seed])
        sample = all_features(self.kind, self.window)
        if self.size is not None:
            sample = sample[np.sort(rng.permutation(len(sample))[: self.size])]
        if self.kind == "haar":
            return sample
        return Rectangles.joined([sample, contrasts(sample, self.window, rng)])


@cache
def gradient_table(kind: str) -> np.ndarray:
    """What each gradient (dy, dx) adds to the channels, a byte for each. Empty for Haar.

    The two orientations nearest to its own share it. The square root of the magnitude keeps a few
    strong edges from drowning the others.
    """
    dy, dx = np.mgrid[-255:256, -255:256].reshape(2, -1) if kind == "channels" else np.zeros((2, 0))
    strength = np.rint(12 * np.sqrt(np.hypot(dx, dy)))
    first, share = np.divmod(np.arctan2(dy, dx) * 6 / np.pi, 1)
    second = np.rint(strength * share)
    amounts, rows = np.zeros((len(dx), len(CHANNELS)), np.uint8), np.arange(len(dx))
    amounts[:, 1] = strength
    for orientation, amount in (first, strength - second), (first + 1, second):
        amounts[rows, orientation.astype(int) % 6 + 2] = amount
    return amounts.view(np.int64).ravel()
