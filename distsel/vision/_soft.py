"""Train one long soft cascade: its votes add up, and a window may be rejected after any tree.

Each stage draws its windows afresh, by the weights that boosting would give them after the trees
so far, and adds more trees. Positives that no tree is trained on set the thresholds.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from distsel.boost import CascadeSettings, CascadeState, Stage, StageRows, Trees, boost_in_batches
from distsel.engine import Job
from distsel.vision._cascade import Cascade
from distsel.vision._distortions import distorted, near_misses
from distsel.vision._features import FeatureSamples, Rectangles
from distsel.vision._knobs import K
from distsel.vision._mining import FEWEST_NEGATIVES, HardNegatives, boosting_keys
from distsel.vision._positives import Positives
from distsel.vision._scanning import rows_apart, score_patches
from distsel.vision._source import RectangleSource

# The held-out positives: their share, or at least so many if that is not more than a third.
_HELD_SHARE, _FEWEST_HELD = 0.1, 60
_HELD_RUNS = 8
# A window that scores more than this is never rejected, however well the positives do.
_HIGHEST_BAR = 0.0
_SAME_SCORE = 1e-3


class SoftTrainer:
    """Trains the stages of a soft cascade. What it draws depends only on the seed and the stages.

    Parameters
    ----------
    vary : whether to train on distorted copies of the positives, and on near misses.
    max_rejected : the share of the held-out positives that the thresholds may reject.
    """

    def __init__(
        self,
        job: Job,
        backgrounds: Sequence[Any],
        positives: Positives,
        features: FeatureSamples,
        n_negatives: int,
        vary: bool,
        max_rejected: float,
    ) -> None:
        self._job, self._features, self._n_negatives = job, features, n_negatives
        self._negatives = HardNegatives(job, backgrounds, positives.window)
        self._n_positives = max(positives.per_stage, n_negatives) if vary else positives.per_stage
        rng = np.random.default_rng(features.seed)
        held, kept = (positives.both_ways(part) for part in _hold_out(positives.given, rng))
        self._held, self._pool, self._misses = held, kept, kept[:0]
        if vary:
            reach = (K.shift, K.shift * rows_apart(positives.window))
            self._held = distorted(held, max(len(held), self._n_positives), reach, rng)
            self._pool = distorted(kept, K.pool * self._n_positives, reach, rng)
            self._misses = near_misses(kept, K.pool * n_negatives // 2, rng)
        self._bars = _Bars(len(self._held), max_rejected)
        self._used = [features.none()]

    def solve(self, settings: CascadeSettings, state: CascadeState) -> Iterator[CascadeState]:
        """Yield a state after each stage."""
        while not state.stop_reason:
            stage = self._train_stage(settings, state.stages)
            state = replace(state, stop_reason=stage) if isinstance(stage, str) else state.add(stage)
            yield state

    def _train_stage(self, settings: CascadeSettings, stages: list[Stage]) -> Stage | str:
        number, cascade, wanted = len(stages), self.cascade(stages), self._n_negatives
        rng = np.random.default_rng([self._features.seed, number])
        misses = _draw(cascade, self._misses, int(K.parts * wanted), False, rng)
        found = self._negatives.find(cascade, self._features.seed, number, wanted - len(misses))
        negatives = np.concatenate([misses, found])
        if len(negatives) < min(FEWEST_NEGATIVES, wanted) if stages else len(found) == 0:
            return "negatives used up"
        positives = _draw(cascade, self._pool, self._n_positives, True, rng)
        if len(positives) == 0:
            return "no progress"

        patches = np.concatenate([negatives, positives])
        source = RectangleSource(patches, cascade.kind, self._searched(number))
        rows = StageRows(source, np.arange(len(patches)) >= len(negatives))
        n_trees = min(K.first_trees << number, K.most_trees, settings.max_stumps)
        rounds = np.diff([*range(0, n_trees, K.batch), n_trees]).tolist()
        trees = boost_in_batches(self._job, rows, settings, rounds, K.nb)
        if len(trees) == 0:
            return "no progress"

        stage = Stage(trees, 0, 1, 1, len(positives), len(negatives), "all rounds")
        alive, cascade = self._bars.alive.sum(), self.cascade([*stages, stage])
        return replace(
            stage,
            threshold=self._bars.values[-1],
            detection_rate=float(self._bars.alive.sum() / alive),
            false_positive_rate=float(np.isfinite(score_patches(cascade, negatives)).mean()),
        )

    def _searched(self, number: int) -> Rectangles:
        """A stage's features, in an order in which every batch is a fair sample."""
        features = self._features.of_stage(number)
        if K.pairs:
            r = np.random.default_rng(number + 99)
            s = features[np.arange(len(features) // 2)]
            b, w = s.boxes.copy(), s.weights.copy()
            b[:, 1] = b[:, 0]
            room = np.array(self._features.window) - 2 - b[:, 0, 2:]
            far = 1 + 2 * r.integers(room // 2 + 1)
            mir = r.random(len(b)) < 0.4
            b[:, 1, 0] = np.where(mir, self._features.window[0] - b[:, 0, 0] - b[:, 0, 2], far[:, 0])
            w[:, 1] = np.where(mir & (s.planes != 0), 1, -1)
            features = Rectangles.joined([features, Rectangles(s.planes, b, w)])
        return features[np.random.default_rng(number).permutation(len(features))]

    def cascade(self, stages: Sequence[Stage]) -> Cascade:
        """The cascade of these stages, which must begin with those of the last call."""
        kind, window = self._features.kind, self._features.window
        for number in range(len(self._used) - 1, len(stages)):
            trees = stages[number].stumps
            self._used.append(self._searched(number)[trees.features])
            source = RectangleSource(self._held, kind, self._used[-1])
            for votes in trees.votes_by_round(trees.split(source, np.arange(source.shape[1])), 2):
                self._bars.add(votes @ [-0.5, 0.5])
        features = Rectangles.joined(self._used)
        if not stages:
            return Cascade.from_stages(kind, window, stages, features)
        trees = Trees.join([stage.stumps for stage in stages])
        return Cascade.from_trees(kind, window, trees, features, np.array(self._bars.values))


class _Bars:
    """The total that a window needs after each tree, from those of the held-out positives.

    The first trees see the most windows, so they get the most of the allowance for rejections.
    """

    def __init__(self, n_held: int, max_rejected: float) -> None:
        self.values: list[float] = []
        self.alive, self._totals = np.ones(n_held, bool), np.zeros(n_held)
        self._allowance = max_rejected * n_held

    def add(self, votes: np.ndarray) -> None:
        self._totals += votes
        count = len(self.values) + 1
        spare = int(self._allowance * count / (count + K.half)) - np.count_nonzero(~self.alive)
        weakest = np.partition(self._totals[self.alive], spare)[spare]
        self.values.append(min(float(weakest) - _SAME_SCORE, _HIGHEST_BAR))
        self.alive &= self._totals > self.values[-1]


def _hold_out(patches: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The patches that set the thresholds, and the others. Of a few, all serve for both.

    Sets often hold copies and mirror images. These are equally bright, so they stay together if
    whole runs of brightness are held out.
    """
    count = len(patches)
    share = min(max(K.held, _FEWEST_HELD / count), 1 / 3)
    ranks = patches.mean(axis=(1, 2)).argsort(kind="stable").argsort()
    is_held = (ranks * _HELD_RUNS / count + 0.5) % 1 < share
    if count < 3 * _HELD_RUNS:
        return patches, patches
    return rng.permutation(patches[is_held]), rng.permutation(patches[~is_held])


def _draw(
    cascade: Cascade, pool: np.ndarray, count: int, are_positive: bool, rng: np.random.Generator
) -> np.ndarray:
    """Up to `count` patches that pass, and mostly those that the cascade scores worst."""
    if count == 0 or len(pool) == 0:
        return pool[:0]
    pool = pool[rng.permutation(len(pool))[: K.cand * count * (1 if are_positive else 5)]]
    scores = score_patches(cascade, pool)
    order = np.argsort(boosting_keys(-scores if are_positive else scores, rng))
    return pool[order[: min(count, np.isfinite(scores).sum())]]
