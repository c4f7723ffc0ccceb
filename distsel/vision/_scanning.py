"""Run a cascade over a picture at all scales.

Each scale is cut into *bands*: consecutive rows of windows, few enough to stay in the cache.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import gcd, inf

import numpy as np

from distsel import engine
from distsel.data import read_only
from distsel.vision._cascade import Cascade
from distsel.vision._features import Size
from distsel.vision._planes import HEIGHT, PADDING, TOP, WIDTH, Planes, by_octave, resizing_room

OVERHANG = 0.15
"""How much of a window may stick out of a picture, in mining and by default in detection."""

# A band is the six numbers of a viewport (see _planes.py), followed by these.
SCALE, STEP = 6, 7

_BAND_PIXELS = 2**16
# Less work than this is done sooner than a thread is started.
_THREAD_PIXELS = 2**16
_FIRST_HITS = 2**14
_TALL_WINDOW = 48
# OpenCV makes one stripe for so many columns of windows at the first scale.
_STRIPE_COLUMNS = 32


@dataclass(frozen=True)
class Grid:
    """Where windows are tried. As in `CascadeDetector.detect`.

    `skips` and `striped` leave out the windows and the rows that OpenCV does.
    Rows of windows are `rows_apart` steps apart. If `exceeds_picture`, a window may stick out of
    two opposite sides. If `thinned`, every other scale below 2 is left out: those have most of the
    windows.
    """

    scale_factor: float
    step: int | None
    overhang: float
    min_size: tuple[float, float] = (0, 0)
    max_size: tuple[float, float] = (inf, inf)
    skips: bool = False
    striped: bool = False
    rows_apart: int = 1
    exceeds_picture: bool = False
    thinned: bool = False

    def scales(self, window: Size, shape: tuple[int, ...], first: float) -> np.ndarray:
        """The powers of the factor within the limits, or else the one scale that meets them."""
        room = min(shape[1] / window[0], shape[0] / window[1])
        if self.exceeds_picture and room >= 1:
            growth = 1 / (1 - 2 * min(self.overhang, OVERHANG))
            room, shape = room * growth, tuple(int(side * growth) for side in shape)
        count = max(int(np.log(room / first) / np.log(self.scale_factor)) + 2, 1)
        least = max(self.min_size[0] / window[0], self.min_size[1] / window[1], first)
        powers = first * self.scale_factor ** np.arange(count)
        if self.thinned:
            powers = powers[(powers >= 2) | (np.arange(count) % 2 == 0)]

        def within_limits(scales: np.ndarray) -> np.ndarray:
            sizes = np.rint(scales[:, None] * window)
            fits = (sizes >= self.min_size) & (sizes <= np.minimum(self.max_size, shape[::-1]))
            return scales[fits.all(axis=1)].astype(np.float32)

        scales = within_limits(powers)
        return scales if len(scales) else within_limits(np.array([least]))

    def bands(
        self, kind: str, window: Size, shape: tuple[int, ...], first: float = 1
    ) -> np.ndarray:
        """Viewports of the shrunk pictures that together hold every window once."""
        # For each scale: the step, the overhang in whole steps, and the shrunk picture's size.
        scales = self.scales(window, shape, first)
        usual = np.where((scales < 2) | (kind == "channels"), 2, 1)
        steps = usual if self.step is None else np.full(len(scales), self.step)
        margins = np.rint(self.overhang * np.array(window) / steps[:, None]) * steps[:, None]
        sizes = np.rint(np.array(shape[::-1], "f4") / scales[:, None])
        sizes = np.maximum(sizes, np.maximum(window - 2 * margins * self.exceeds_picture, 1))

        # Its rows of windows, and how many bands those make.
        downs = steps * self.rows_apart
        width, height = (sizes + 2 * margins).T
        n_rows = (height - window[1]) // downs + 1
        if self.striped and len(scales):
            n_rows = _rows_in_stripes(sizes - window + 1, steps)
        counts = np.ceil(n_rows * downs / np.maximum(_BAND_PIXELS / width, 5 * window[1]))
        counts = np.minimum(counts, n_rows).astype(int)

        # Each band is its scale's whole viewport, narrowed to the band's own rows.
        levels = [-margins, 1 / (sizes / shape[::-1]), width, height, scales, steps]
        level = np.repeat(np.arange(len(scales)), counts)
        place = np.arange(len(level)) - (counts.cumsum() - counts)[level]
        top, bottom = ((place + end) * n_rows[level] // counts[level] for end in (0, 1))
        bands = np.column_stack(levels)[level]
        bands[:, TOP] += top * downs[level]
        bands[:, HEIGHT] = (bottom - top - 1) * downs[level] + window[1]
        return bands


def rows_apart(window: Size) -> int:
    """For a soft cascade. Two steps are a small share of a tall window, and halve the work."""
    return 2 if window[1] >= _TALL_WINDOW else 1


def _rows_in_stripes(places: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The rows of windows that OpenCV tries, given the places across and down at each scale.

    It cuts each scale into stripes of a height that is rounded down, and so may miss the last row.
    """
    n_stripes = np.ceil(places[0, 0] / _STRIPE_COLUMNS)
    per_stripe = np.maximum(np.ceil(places[:, 1] // steps / n_stripes), 1)
    return np.minimum(np.ceil(places[:, 1] / steps), n_stripes * per_stripe)


def scan_bands(
    cascade: Cascade, picture: np.ndarray, bands: np.ndarray, skips: bool, rows_apart: int = 1
) -> np.ndarray:
    """The band, x, y and score of each window that passes."""
    found = [np.zeros((0, 4))]
    for source, chosen, viewports in by_octave(cascade.kind, read_only(picture), bands[:, :SCALE]):
        steps = bands[chosen, STEP].astype(int)
        for step in sorted(set(steps.tolist())):
            own = steps == step
            hits = _scan_viewports(cascade, source, viewports[own], step, skips, rows_apart)
            hits[:, 0] = chosen[own][hits[:, 0].astype(int)]
            found.append(hits)
    return np.concatenate(found)


def _scan_viewports(
    cascade: Cascade, picture: np.ndarray, viewports: np.ndarray, step: int, skips: bool, down: int
) -> np.ndarray:
    """The viewport, x, y and score of each window that passes. Rows are `down` steps apart."""
    from distsel.vision._loops import scan_viewports

    viewports = np.ascontiguousarray(viewports)
    width, height = (int(side) for side in viewports[:, WIDTH:].max(axis=0))
    # A few widths serve all pictures, and the cascade is laid out once for each.
    width += -width % 128 + 16 * step
    layout = (step, cascade.tilted, gcd(step, cascade.spacing))
    planes = Planes.empty(cascade.kind, cascade.window, width, height, *layout)
    program = cascade.program(planes, step)
    scratch = (
        resizing_room(picture, width),
        np.empty((height, width), np.uint8),
        np.empty(width + PADDING, np.float32),
        np.empty(program.n_masks * PADDING, np.int32),
    )
    # The loop counts every hit, so if they do not fit, a second scan has room for all.
    hits, count = np.empty((0, 4)), _FIRST_HITS
    while count > len(hits):
        hits = np.empty((count, 4))
        count = scan_viewports(picture, viewports, program, planes, skips, down, *scratch, hits)
    return hits[:count]


def score_patches(cascade: Cascade, patches: np.ndarray) -> np.ndarray:
    """The score of each window-sized patch, or NaN if it is rejected."""
    count, height, width = patches.shape
    # The patches are stacked into one picture, with an unscaled band for each.
    bands = np.tile([0.0, 0, 1, 1, width, height, 1, 2], (count, 1))
    bands[:, TOP] = height * np.arange(count)
    hits = scan_bands(cascade, patches.reshape(-1, width), bands, skips=False)
    scores = np.full(count, np.nan)
    scores[hits[:, 0].astype(int)] = hits[:, 3]
    return scores


def find_windows(cascade: Cascade, picture: np.ndarray, grid: Grid, threaded: bool) -> np.ndarray:
    """The x, y, width, height and score of each window that passes, in no particular order."""
    bands = grid.bands(cascade.kind, cascade.window, picture.shape)

    def scan(part: np.ndarray) -> np.ndarray:
        hits = scan_bands(cascade, picture, part, grid.skips, grid.rows_apart)
        where = part[hits[:, 0].astype(int)]
        boxes = np.empty((len(hits), 5))
        boxes[:, :2], boxes[:, 2:4] = where[:, :2] + hits[:, 1:3], cascade.window
        # In float32, to round as OpenCV does.
        boxes[:, :4] = np.rint(np.multiply(boxes[:, :4], where[:, SCALE, None], dtype=np.float32))
        boxes[:, 4] = hits[:, 3]
        return boxes

    shares = _share_among_threads(bands) if threaded else [bands]
    if len(shares) == 1:
        return scan(bands)
    with ThreadPoolExecutor(len(shares) - 1, "distsel-detect") as threads:
        others = threads.map(scan, shares[1:])
        return np.concatenate([scan(shares[0]), *others])


def _share_among_threads(bands: np.ndarray) -> list[np.ndarray]:
    """The bands of each thread that is worth starting."""
    pixels = bands[:, WIDTH] * bands[:, HEIGHT]
    useful = min(int(pixels.sum() / _THREAD_PIXELS), len(bands))
    if useful <= 1:
        return [bands]
    n_threads = min(useful, engine.local_threads())
    # The threads take bands in turn, back and forth from the costliest, which evens out their work.
    bands = bands[np.argsort(-pixels / bands[:, STEP] ** 2)]
    turns = np.arange(len(bands)) % (2 * n_threads)
    owners = np.minimum(turns, 2 * n_threads - 1 - turns)
    return [bands[owners == owner] for owner in range(n_threads)]
