"""Train one long soft cascade: its votes add up, and a window may be rejected after any tree.

Each stage draws its windows afresh, by the weights that boosting would give them after the trees
so far, and adds more trees. Positives that no tree is trained on set the thresholds.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from distsel.boost import (
    CascadeSettings,
    CascadeState,
    Stage,
    StageRows,
    Trees,
    add_stages,
    boost_in_batches,
)
from distsel.engine import Job
from distsel.vision._cascade import Cascade
from distsel.vision._distortions import distorted, near_misses
from distsel.vision._features import FeatureSamples, Rectangles
from distsel.vision._mining import FEWEST_NEGATIVES, HardNegatives, boosting_priorities
from distsel.vision._positives import Positives
from distsel.vision._scanning import rows_apart, score_patches
from distsel.vision._source import RectangleSource

# The held-out positives: their share, or at least so many if that is not more than a third.
_HELD_SHARE, _FEWEST_HELD = 0.1, 60
# They come from so many ranges of brightness, and are distorted into so many copies.
_HELD_RANGES, _HELD_COPIES = 8, 3000
# The distorted positives would fill so many stages, unless they would take more bytes than this.
_DISTORTED_STAGES, _MOST_DISTORTED_BYTES = 8, 2**28
# A stage scores so many times the positives and the near misses that it needs, and takes the worst.
_POSITIVES_SCORED, _MISSES_SCORED = 3, 15
# At most this share of a stage's negatives are near misses.
_MISSES_SHARE = 0.15
# Stages double in length from the first. Trees take a share of the stage's features in turns.
_FIRST_TREES, _MOST_TREES = 16, 96
_TREES_PER_BATCH, _BATCHES = 16, 4
# By this tree, half of the allowance for rejections is used.
_HALFWAY_TREE = 100
# A window that scores more than this is never rejected, however well the positives do.
_HIGHEST_THRESHOLD = 0.0
_SAME_SCORE = 1e-3


class SoftTrainer:
    """Trains the stages of a soft cascade. What it draws depends only on the seed and the stages.

    Parameters
    ----------
    n_negatives : for each stage, which has as many positives.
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
        rng = np.random.default_rng(features.seed)
        held, kept = (positives.both_ways(part) for part in _hold_out(positives.given, rng))
        self._held, self._positives, self._misses = held, kept, kept[:0]
        if vary:
            # Half of a scan's step is as far as an object can be from a window.
            reach = (1, rows_apart(positives.window))
            count = min(_DISTORTED_STAGES * n_negatives, _MOST_DISTORTED_BYTES // kept[0].size)
            # The near misses add half as many again.
            needed = (1.5 * max(len(kept), count) + max(len(held), _HELD_COPIES)) * kept[0].size
            job.require_driver_memory(needed, "Distorting the positives", "lower n_negatives")
            self._held = distorted(held, max(len(held), _HELD_COPIES), reach, rng, splice=False)
            self._positives = distorted(kept, max(len(kept), count), reach, rng, splice=True)
            self._misses = near_misses(kept, count // 2, rng)
        self._rejection = _RejectionThresholds(len(self._held), max_rejected)
        self._used = [features.none()]

    def solve(self, settings: CascadeSettings, state: CascadeState) -> Iterator[CascadeState]:
        """Yield a state after each stage."""
        return add_stages(state, partial(self._train_stage, settings))

    def _train_stage(self, settings: CascadeSettings, stages: list[Stage]) -> Stage | str:
        number, cascade, wanted = len(stages), self.cascade(stages), self._n_negatives
        rng = np.random.default_rng([self._features.seed, number])

        # Draw the windows that the trees so far find hardest.
        misses = _draw(cascade, self._misses, int(_MISSES_SHARE * wanted), False, rng)
        found = self._negatives.find(cascade, self._features.seed, number, wanted - len(misses))
        negatives = np.concatenate([misses, found])
        too_few = len(negatives) < min(FEWEST_NEGATIVES, wanted) if stages else len(found) == 0
        if too_few:
            return "negatives used up"
        positives = _draw(cascade, self._positives, wanted, True, rng)
        if len(positives) == 0:
            return "no progress"

        # Boost on them.
        patches = np.concatenate([negatives, positives])
        source = RectangleSource(patches, cascade.kind, self._searched(number))
        rows = StageRows(source, np.arange(len(patches)) >= len(negatives))
        n_trees = min(_FIRST_TREES << number, _MOST_TREES, settings.max_stumps)
        rounds = np.diff([*range(0, n_trees, _TREES_PER_BATCH), n_trees]).tolist()
        trees = boost_in_batches(self._job, rows, settings, rounds, _BATCHES)
        if len(trees) == 0:
            return "no progress"

        # Making the cascade sets the thresholds of the new trees, which give the rates.
        stage = Stage(trees, 0, 1, 1, len(positives), len(negatives), "all rounds")
        n_alive_before = self._rejection.alive.sum()
        cascade = self.cascade([*stages, stage])
        return replace(
            stage,
            threshold=self._rejection.values[-1],
            detection_rate=float(self._rejection.alive.sum() / n_alive_before),
            false_positive_rate=float(np.isfinite(score_patches(cascade, negatives)).mean()),
        )

    def _searched(self, number: int) -> Rectangles:
        """A stage's features, in an order in which every batch is a fair sample."""
        features = self._features.of_stage(number)
        return features[np.random.default_rng(number).permutation(len(features))]

    def cascade(self, stages: Sequence[Stage]) -> Cascade:
        """The cascade of these stages, which must begin with those of the last call."""
        kind, window = self._features.kind, self._features.window
        for number in range(len(self._used) - 1, len(stages)):
            trees = stages[number].stumps
            self._used.append(self._searched(number)[trees.features])
            source = RectangleSource(self._held, kind, self._used[-1])
            for votes in trees.votes_by_round(trees.split(source, np.arange(source.shape[1])), 2):
                self._rejection.add(votes @ [-0.5, 0.5])
        features = Rectangles.joined(self._used)
        if not stages:
            return Cascade.from_stages(kind, window, stages, features)
        trees = Trees.join([stage.stumps for stage in stages])
        return Cascade.from_trees(kind, window, trees, features, np.array(self._rejection.values))


class _RejectionThresholds:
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
        allowed = int(self._allowance * count / (count + _HALFWAY_TREE))
        n_rejected = allowed - np.count_nonzero(~self.alive)
        weakest = np.partition(self._totals[self.alive], n_rejected)[n_rejected]
        self.values.append(min(float(weakest) - _SAME_SCORE, _HIGHEST_THRESHOLD))
        self.alive &= self._totals > self.values[-1]


def _hold_out(patches: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The patches that set the thresholds, and the others. Of a few, all serve for both.

    Sets often hold copies and mirror images. These are equally bright, so they stay together if
    whole ranges of brightness are held out.
    """
    if (count := len(patches)) < 4 * _HELD_RANGES:
        return patches, patches
    share = min(max(_HELD_SHARE, _FEWEST_HELD / count), 1 / 3)
    ranks = patches.mean(axis=(1, 2)).argsort(kind="stable").argsort()
    is_held = (ranks * _HELD_RANGES / count + 0.5) % 1 < share
    return rng.permutation(patches[is_held]), rng.permutation(patches[~is_held])


def _draw(
    cascade: Cascade, patches: np.ndarray, count: int, are_positive: bool, rng: np.random.Generator
) -> np.ndarray:
    """Up to `count` patches that pass, and mostly those that the cascade scores worst."""
    if count == 0 or len(patches) == 0:
        return patches[:0]
    n_scored = count * (_POSITIVES_SCORED if are_positive else _MISSES_SCORED)
    patches = patches[rng.permutation(len(patches))[:n_scored]]
    scores = score_patches(cascade, patches)
    order = np.argsort(-boosting_priorities(-scores if are_positive else scores, rng))
    return patches[order[: min(count, np.isfinite(scores).sum())]]
