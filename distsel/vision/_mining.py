"""Supply each stage with background windows that pass the stages before it.

What is drawn depends only on the seed and the stages, never on how the workers share the pictures.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from distsel.boost import Stage, StageRows, run_stages
from distsel.engine import Job, Ranking, Slot
from distsel.vision._cascade import Cascade
from distsel.vision._features import FeatureSamples, Rectangles, Size
from distsel.vision._pictures import count_pixels, read_picture
from distsel.vision._planes import cut_windows
from distsel.vision._positives import Positives
from distsel.vision._scanning import OVERHANG, SCALE, Grid, rows_apart, scan_bands
from distsel.vision._source import RectangleSource

FEWEST_NEGATIVES = 20
_SCALE_FACTOR = 1.15
_WINDOWS_PER_PIXEL = 4
# Bands are scanned whole, so even an easy stage needs many, for its negatives to be varied.
_FEWEST_WINDOWS = 2**21
_NEGATIVES_PER_PART = 10
# Pictures of up to so many windows' area are laid side by side, so many to a sheet.
_SMALL_WINDOWS, _PER_SHEET = 4, 32
# A soft cascade's stage scans so much of the backgrounds, from a scale that enlarges them.
_PIXELS_PER_NEGATIVE, _FIRST_SCALE = 500, 0.75
# One picture gives at most this share of its negatives, or else so many times its even share.
_MOST_OF_ONE, _MOST_TIMES_EVEN = 1 / 30, 4


class _Candidates(NamedTuple):
    """The windows that pass in some bands of a picture. The lowest keys are taken, up to `most`."""

    picture: np.ndarray
    bands: np.ndarray
    hits: np.ndarray
    keys: np.ndarray
    most: int


class _AnyRequest(NamedTuple):
    """For `wanted` windows at random, from the bands whose random draws are in [low, high)."""

    cascade: Cascade
    seed: tuple[int, int]
    step: int
    low: float
    high: float
    wanted: int

    def scan(self, picture: np.ndarray, index: int) -> _Candidates:
        cascade, rng = self.cascade, np.random.default_rng([*self.seed, index])
        # Each stage sees other scales. A picture of the window's own size has only one.
        room = min(np.divide(picture.shape[::-1], cascade.window))
        first = min(max(room, 1), _SCALE_FACTOR) ** rng.random()
        grid = Grid(_SCALE_FACTOR, self.step, OVERHANG)
        bands = grid.bands(cascade.kind, cascade.window, picture.shape, first)
        draws = rng.random(len(bands))
        bands = bands[(self.low <= draws) & (draws < self.high)]
        hits = scan_bands(cascade, picture, bands, skips=False)
        rng = np.random.default_rng([*self.seed, index, int(self.low * 2**52)])
        # The more windows a picture offers, the less each counts, so that none crowds the rest out.
        keys = rng.random(len(hits)) * np.sqrt(len(hits))
        return _Candidates(picture, bands, hits, keys, self.wanted)


class _HardRequest(NamedTuple):
    """For `wanted` windows by their weights, from a `share` of the bands, and `most` a picture."""

    cascade: Cascade
    seed: tuple[int, int]
    share: float
    most: int
    wanted: int

    def scan(self, picture: np.ndarray, index: int) -> _Candidates:
        cascade, rng = self.cascade, np.random.default_rng([*self.seed, index])
        # Flipped and at other scales, a picture has new windows for every stage.
        picture = picture[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
        first, down = _FIRST_SCALE * _SCALE_FACTOR ** rng.random(), rows_apart(cascade.window)
        grid = Grid(_SCALE_FACTOR, 2, OVERHANG, rows_apart=down)
        bands = grid.bands(cascade.kind, cascade.window, picture.shape, first)
        # Large scales have few windows, and those are the least like one another.
        bands = bands[rng.random(len(bands)) < self.share * bands[:, SCALE].clip(max=3)]
        hits = scan_bands(cascade, picture, bands, False, down)
        return _Candidates(picture, bands, hits, boosting_keys(hits[:, 3], rng), self.most)


def boosting_keys(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Those with the lowest keys are a sample in which the chances grow as exp(score)."""
    return np.log1p(-rng.random(len(scores))) - scores


class _Found(NamedTuple):
    keys: np.ndarray
    patches: np.ndarray


def _lowest(parts: Sequence[_Found], count: int) -> _Found:
    keys, patches = map(np.concatenate, zip(*parts, strict=True))
    order = _lowest_places(keys, count)
    return _Found(keys[order], patches[order])


def _lowest_places(keys: np.ndarray, count: int) -> np.ndarray:
    return Ranking(np.arange(len(keys)), -keys).best(count).best_first().indices


def _mine(slots: Iterable[Slot], request: _AnyRequest | _HardRequest) -> _Found:
    """The pixels of the windows with the lowest keys in one thread's pictures."""
    kind, window = request.cascade.kind, request.cascade.window
    parts = [_Found(np.zeros(0), np.zeros((0, *window[::-1]), np.uint8))]
    limit, held = np.inf, 0
    for slot in slots:
        picture, bands, hits, keys, most = request.scan(slot.data, slot.index)
        chosen = np.flatnonzero(keys < limit)
        if len(chosen := chosen[_lowest_places(keys[chosen], most)]) == 0:
            continue
        views = bands[hits[chosen, 0].astype(int), :4]
        views[:, :2] += hits[chosen, 1:3]
        parts.append(_Found(keys[chosen], cut_windows(kind, picture, views, window)))
        # Thinning now and then bounds the memory, and no later window above `limit` can be taken.
        if (held := held + len(chosen)) >= 2 * request.wanted:
            parts, held = [_lowest(parts, request.wanted)], request.wanted
            limit = parts[0].keys[-1]
    return _lowest(parts, request.wanted)


def _checksum(slot: Slot) -> tuple[int, int]:
    return slot.index, zlib.crc32(slot.data.tobytes())


def fingerprint(job: Job, pictures: Sequence[Any]) -> list[tuple[int, int]]:
    sizes = [count_pixels(picture) for picture in pictures]
    placement = job.place_items(pictures, read_picture, sizes, keep=False)
    checksums = placement.map("fingerprint pictures", _checksum)
    placement.release()
    return checksums


def _read_sheet(pictures: Sequence[Any]) -> np.ndarray:
    """The pictures in a grid. Smaller ones are filled out with their reflections."""
    tiles = [read_picture(picture) for picture in pictures]
    shape: np.ndarray = np.max([tile.shape for tile in tiles], axis=0)
    count = len(tiles)
    tiles = [np.pad(t, [(0, more) for more in shape - t.shape], "symmetric") for t in tiles]
    across = int(np.clip(np.sqrt(count * shape[0] / shape[1]), 1, count))
    rows = [range(first, first + across) for first in range(0, count, across)]
    return np.block([[tiles[place % count] for place in row] for row in rows])


class HardNegatives:
    """The backgrounds, decoded on the workers, as a supplier of a soft cascade's negatives.

    A patch of the window's size holds one window, but a sheet of them has hundreds for each.
    """

    def __init__(self, job: Job, backgrounds: Sequence[Any], window: Size) -> None:
        sizes = np.array([count_pixels(picture) for picture in backgrounds])
        small = np.flatnonzero(is_small := sizes <= _SMALL_WINDOWS * prod(window))
        sheets = [small[first : first + _PER_SHEET] for first in range(0, len(small), _PER_SHEET)]
        sheets += list(np.flatnonzero(~is_small)[:, None])
        items = [[backgrounds[place] for place in sheet] for sheet in sheets]
        self._placement = job.place_items(items, _read_sheet, [sizes[s].sum() for s in sheets])
        self._n_pixels, self._count = sizes.sum(), len(items)

    def find(self, cascade: Cascade, seed: int, stage: int, wanted: int) -> np.ndarray:
        """Up to `wanted` windows that pass, and mostly those that score best."""
        # The first stages pass so many windows that a few bands are enough.
        share = _PIXELS_PER_NEGATIVE * wanted * min(2.0 ** (stage - 3), 1) / self._n_pixels
        most = int(np.ceil(wanted * max(_MOST_OF_ONE, _MOST_TIMES_EVEN / self._count)))
        while True:
            request = _HardRequest(cascade, (seed, stage), share, most, wanted)
            found = _lowest(self._placement.scan("mine negatives", _mine, request), wanted)
            if 2 * len(found.keys) >= wanted or share * _FIRST_SCALE >= 1:
                return found.patches
            share *= 4


class Miner:
    """The backgrounds, decoded on the workers, as a supplier of stages' rows."""

    def __init__(
        self,
        job: Job,
        backgrounds: Sequence[Any],
        positives: Positives,
        features: FeatureSamples,
        n_negatives: int,
    ) -> None:
        sizes = [count_pixels(picture) for picture in backgrounds]
        self._placement = job.place_items(backgrounds, read_picture, sizes)
        self._positives, self._features, self._n_negatives = positives, features, n_negatives
        self._kind, self._seed, self._used = features.kind, features.seed, [features.none()]
        self._step = 1 if self._kind == "haar" else 2
        self._n_windows = _WINDOWS_PER_PIXEL * sum(sizes) / self._step**2

    def supply(self, stages: Sequence[Stage]) -> StageRows | str:
        cascade = self.cascade(stages)
        negatives = self._find_negatives(cascade, stages)
        if len(negatives) == 0 and not stages:
            return "negatives used up"
        parts = self._find_parts(cascade, stages)[: self._n_negatives // _NEGATIVES_PER_PART]
        negatives = np.concatenate([parts, negatives])[: self._n_negatives]
        if stages and len(negatives) < min(FEWEST_NEGATIVES, self._n_negatives):
            return "negatives used up"
        positives = self._positives.draw(np.random.default_rng([self._seed, len(stages)]))
        patches = np.concatenate([negatives, positives])
        source = RectangleSource(patches, self._kind, self._features.of_stage(len(stages)))
        return StageRows(source, np.arange(len(patches)) >= len(negatives))

    def cascade(self, stages: Sequence[Stage]) -> Cascade:
        for number in range(len(self._used) - 1, len(stages)):
            self._used.append(self._features.of_stage(number)[stages[number].stumps.features])
        features = Rectangles.joined(self._used[: len(stages) + 1])
        return Cascade.from_stages(self._kind, self._positives.window, stages, features)

    def _find_parts(self, cascade: Cascade, stages: Sequence[Stage]) -> np.ndarray:
        """Parts of the positives that pass. They teach the detector an object's size."""
        parts = self._positives.parts
        if len(parts) == 0 or not stages:
            return parts
        source = RectangleSource(parts, self._kind, cascade.features)
        return parts[run_stages(stages, source, np.arange(source.shape[1])) > 0]

    def _find_negatives(self, cascade: Cascade, stages: Sequence[Stage]) -> np.ndarray:
        """Scan a share of the bands that should be enough, and more until it is."""
        wanted = self._n_negatives
        rate = max(prod(stage.false_positive_rate for stage in stages), 1e-12)
        # Neighbouring windows are much alike, so it takes several for each one that is kept.
        low, high = 0.0, max(8 * wanted / rate, _FEWEST_WINDOWS / self._step**2) / self._n_windows
        parts: list[_Found] = []
        while low < 1:
            request = _AnyRequest(cascade, (self._seed, len(stages)), self._step, low, high, wanted)
            by_thread = self._placement.scan("mine negatives", _mine, request)
            parts = [_lowest(parts + by_thread, wanted)]
            if len(parts[0].keys) == wanted:
                break
            low, high = high, 4 * high
        return parts[0].patches
