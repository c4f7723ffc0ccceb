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
from distsel.engine import Job, Slot
from distsel.vision._cascade import Cascade
from distsel.vision._features import Rectangles, all_features, contrasts
from distsel.vision._pictures import count_pixels, read_picture
from distsel.vision._planes import cut_windows
from distsel.vision._positives import Positives
from distsel.vision._scanning import OVERHANG, Grid, scan_bands
from distsel.vision._source import RectangleSource

_SCALE_FACTOR = 1.15
_WINDOWS_PER_PIXEL = 4
# Bands are scanned whole, so even an easy stage needs many, for its negatives to be varied.
_FEWEST_WINDOWS = 2**21
_FEWEST_NEGATIVES = 20
_NEGATIVES_PER_PART = 10


class _Request(NamedTuple):
    """Scan the bands whose lots are in [low, high), for the `wanted` windows of lowest key."""

    cascade: Cascade
    seed: tuple[int, int]
    step: int
    low: float
    high: float
    wanted: int


class _Found(NamedTuple):
    keys: np.ndarray
    patches: np.ndarray


def _lowest(parts: Sequence[_Found], count: int) -> _Found:
    keys, patches = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(keys)[:count]
    return _Found(keys[order], patches[order])


def _mine(slots: Iterable[Slot], request: _Request) -> _Found:
    cascade, grid = request.cascade, Grid(_SCALE_FACTOR, request.step, OVERHANG)
    parts = [_Found(np.zeros(0), np.zeros((0, *cascade.window[::-1]), np.uint8))]
    limit, held = np.inf, 0
    for slot in slots:
        picture, rng = slot.data, np.random.default_rng([*request.seed, slot.index])
        # Each stage sees other scales. A picture of the window's own size has only one.
        room = min(np.divide(picture.shape[::-1], cascade.window))
        first = min(max(room, 1), _SCALE_FACTOR) ** rng.random()
        bands = grid.bands(cascade.kind, cascade.window, picture.shape, first)
        lots = rng.random(len(bands))
        bands = bands[(request.low <= lots) & (lots < request.high)]
        if len(bands) == 0:
            continue
        hits = scan_bands(cascade, picture, bands, skips=False)
        rng = np.random.default_rng([*request.seed, slot.index, int(request.low * 2**52)])
        # The more windows a picture offers, the less each counts, so that none crowds the rest out.
        keys = rng.random(len(hits)) * np.sqrt(len(hits))
        chosen = np.flatnonzero(keys < limit)
        chosen = chosen[np.argsort(keys[chosen])[: request.wanted]]
        views = bands[hits[chosen, 0].astype(int), :4]
        views[:, :2] += hits[chosen, 1:3]
        parts.append(
            _Found(keys[chosen], cut_windows(cascade.kind, picture, views, cascade.window))
        )
        if (held := held + len(chosen)) >= 2 * request.wanted:
            parts, held = [_lowest(parts, request.wanted)], request.wanted
            limit = parts[0].keys[-1]
    return _lowest(parts, request.wanted)


def _checksum(slot: Slot) -> tuple[int, int]:
    return slot.index, zlib.crc32(slot.data.tobytes())


class Miner:
    """The backgrounds, decoded on the workers, as a supplier of stages' rows."""

    def __init__(
        self,
        job: Job,
        backgrounds: Sequence[Any],
        positives: Positives,
        kind: str,
        n_negatives: int,
        max_features: int | None,
    ) -> None:
        sizes = [count_pixels(picture) for picture in backgrounds]
        self._placement = job.place_items(backgrounds, read_picture, sizes)
        self._positives, self._kind = positives, kind
        self._n_negatives, self._max_features = n_negatives, max_features
        self._all = all_features(kind, positives.window)
        self._used = [self._all[np.arange(0)]]
        self._step = 1 if kind == "haar" else 2
        self._n_windows = _WINDOWS_PER_PIXEL * sum(sizes) / self._step**2

    def fingerprint(self) -> list[tuple[int, int]]:
        return self._placement.map("fingerprint pictures", _checksum)

    def supply(self, seed: int, stages: Sequence[Stage]) -> StageRows | str:
        cascade = self.cascade(seed, stages)
        negatives = self._find_negatives(cascade, seed, stages)
        if len(negatives) == 0 and not stages:
            return "negatives used up"
        parts = self._find_parts(cascade, stages)[: self._n_negatives // _NEGATIVES_PER_PART]
        negatives = np.concatenate([parts, negatives])[: self._n_negatives]
        if stages and len(negatives) < min(_FEWEST_NEGATIVES, self._n_negatives):
            return "negatives used up"
        positives = self._positives.draw(np.random.default_rng([seed, len(stages)]))
        patches = np.concatenate([negatives, positives])
        source = RectangleSource(patches, self._kind, self._searched(seed, len(stages)))
        return StageRows(source, np.arange(len(patches)) >= len(negatives))

    def cascade(self, seed: int, stages: Sequence[Stage]) -> Cascade:
        for number in range(len(self._used) - 1, len(stages)):
            self._used.append(self._searched(seed, number)[stages[number].stumps.features])
        features = Rectangles.joined(self._used[: len(stages) + 1])
        return Cascade.from_stages(self._kind, self._positives.window, stages, features)

    def _searched(self, seed: int, stage: int) -> Rectangles:
        """The features of a stage. Checkpoints hold positions in them, so add only at the end."""
        rng, sample = np.random.default_rng([stage, seed]), self._all
        if self._max_features is not None:
            sample = sample[np.sort(rng.permutation(len(sample))[: self._max_features])]
        if self._kind == "haar":
            return sample
        return Rectangles.joined([sample, contrasts(sample, self._positives.window, rng)])

    def _find_parts(self, cascade: Cascade, stages: Sequence[Stage]) -> np.ndarray:
        """Parts of the positives that pass. They teach the detector an object's size."""
        parts = self._positives.parts
        if len(parts) == 0 or not stages:
            return parts
        source = RectangleSource(parts, self._kind, cascade.features)
        return parts[run_stages(stages, source, np.arange(source.shape[1])) > 0]

    def _find_negatives(self, cascade: Cascade, seed: int, stages: Sequence[Stage]) -> np.ndarray:
        """Scan a share of the bands that should be enough, and more until it is."""
        wanted = self._n_negatives
        rate = max(prod(stage.false_positive_rate for stage in stages), 1e-12)
        # Neighbouring windows are much alike, so it takes several for each one that is kept.
        low, high = 0.0, max(8 * wanted / rate, _FEWEST_WINDOWS / self._step**2) / self._n_windows
        parts: list[_Found] = []
        while low < 1:
            request = _Request(cascade, (seed, len(stages)), self._step, low, high, wanted)
            lanes = self._placement.scan("mine negatives", _mine, request)
            parts = [_lowest(parts + lanes, wanted)]
            if len(parts[0].keys) == wanted:
                break
            low, high = high, 4 * high
        return parts[0].patches


from distsel.vision._knobs import K


def _sheet(pictures):
    tiles = [read_picture(p) for p in pictures]
    if len(tiles) == 1:
        return tiles[0]
    shape = np.max([tile.shape for tile in tiles], axis=0)
    tiles = [np.pad(tile, np.column_stack([(0, 0), shape - tile.shape]), "symmetric") for tile in tiles]
    across = int(np.ceil(np.sqrt(len(tiles) * shape[0] / shape[1])))
    return np.block([[tiles[(i + j) % len(tiles)] for j in range(across)] for i in range(0, len(tiles), across)])


def _hardest(slots, request):
    cascade, grid = request.cascade, Grid(_SCALE_FACTOR, request.step, OVERHANG)
    parts = [_Found(np.zeros(0), np.zeros((0, *cascade.window[::-1]), np.uint8))]
    limit, held = np.inf, 0
    for slot in slots:
        picture, rng = slot.data, np.random.default_rng([*request.seed, slot.index])
        turn = rng.integers(K.turns)
        picture = picture[:: -1 if turn & 2 else 1, :: -1 if turn & 1 else 1]
        picture = picture.T if turn & 4 else picture
        first = K.first * _SCALE_FACTOR ** rng.random()
        bands = grid.bands(cascade.kind, cascade.window, picture.shape, first)
        lots = rng.random(len(bands))
        bands = bands[lots < request.high * np.minimum(bands[:, 6], 3) ** 1]
        if len(bands) == 0:
            continue
        picture = np.ascontiguousarray(picture)
        hits = scan_bands(cascade, picture, bands, skips=False)
        keys = np.log(rng.random(len(hits))) - K.hard * hits[:, 3]
        chosen = np.flatnonzero(keys < limit)
        chosen = chosen[np.argsort(keys[chosen])[: max(request.wanted // 30, 1)]]
        views = bands[hits[chosen, 0].astype(int), :4]
        views[:, :2] += hits[chosen, 1:3]
        parts.append(
            _Found(keys[chosen], cut_windows(cascade.kind, picture, views, cascade.window))
        )
        if (held := held + len(chosen)) >= 2 * request.wanted:
            parts, held = [_lowest(parts, request.wanted)], request.wanted
            limit = parts[0].keys[-1]
    return _lowest(parts, request.wanted)


class Backgrounds:
    def __init__(self, job, pictures, window):
        small = [p for p in pictures if count_pixels(p) <= 4 * prod(window)]
        items = [[p] for p in pictures if count_pixels(p) > 4 * prod(window)]
        items += [small[i : i + 32] for i in range(0, len(small), 32)]
        sizes = [sum(map(count_pixels, item)) for item in items]
        self._placement = job.place_items(items, _sheet, sizes)
        self._n_windows = 1.3 * sum(sizes) / K.first**2

    def hardest(self, cascade, seed, wanted):
        share = K.windows * min(2.0 ** (seed[1] - 3), 1) / self._n_windows
        request = _Request(cascade, seed, 2, 0, share, wanted)
        return _lowest(self._placement.scan("mine negatives", _hardest, request), wanted)
