"""Train one long soft cascade: its votes add up, and a window may be rejected after any tree.

Each stage draws positives and negatives afresh, the likelier the worse the trees so far score
them, as boosting would weigh them, and adds trees. Positives that no tree is trained on set the
thresholds.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from distsel.boost import CascadeState, Rule, Stage, Trees, grow_trees
from distsel.engine import Job
from distsel.vision._cascade import Cascade
from distsel.vision._distortions import distorted, near_misses
from distsel.vision._features import Rectangles, all_features, contrasts
from distsel.vision._knobs import K
from distsel.vision._mining import Backgrounds
from distsel.vision._positives import Positives
from distsel.vision._scanning import score_patches
from distsel.vision._source import RectangleSource, has_contrast


class SoftTrainer:
    def __init__(self, job, backgrounds, positives, kind, rule, n_trees, seed):
        self._job, self._backgrounds, self._kind, self._rule = job, backgrounds, kind, rule
        self._seed, self._window, self._n_trees = seed, positives.window, n_trees
        rng, given = np.random.default_rng(seed), positives.given
        ranks = given.mean(axis=(1, 2)).argsort(kind="stable").argsort()
        is_held = (ranks * 8 / len(given) + 0.5) % 1 < K.held
        held, kept = (rng.permutation(given[part]) for part in (is_held, ~is_held))
        if positives.mirrored:
            held, kept = (np.concatenate([part, part[:, :, ::-1]]) for part in (held, kept))
        self._held = distorted(held, 3000, rng)
        self._pool = distorted(kept, K.pool, rng)
        self._misses = near_misses(kept, K.pool // 2, rng)
        self._all = all_features(kind, self._window)
        if K.maxside:
            self._all = self._all[np.flatnonzero(self._all.boxes[:, 0, 2:].max(1) <= K.maxside)]
        self._used, self._traces = [], [np.zeros((1, len(self._held)))]

    def solve(self, state: CascadeState) -> Iterator[CascadeState]:
        shares = np.minimum(2.0 ** np.arange(state.n_stages), 8)
        sizes = np.ceil(shares / shares.sum() * self._n_trees).astype(int)
        while not state.stop_reason:
            stage = self._train(state.stages, sizes[len(state.stages)])
            reason = "target met" if len(state.stages) + 1 == state.n_stages else None
            state = replace(state, stages=[*state.stages, stage], stop_reason=reason)
            yield state

    def _searched(self, number):
        rng = np.random.default_rng([number, self._seed])
        sample = self._all[rng.permutation(len(self._all))[:5000]]
        if K.contr:
            sample = Rectangles.joined([sample, contrasts(sample, self._window, rng)])
        return sample[rng.permutation(len(sample))]

    def _draw(self, cascade, pool, count, sign, rng):
        pool = pool[rng.permutation(len(pool))[: K.cand]]
        scores = score_patches(cascade, pool)
        keys = np.log(rng.random(len(pool))) - sign * scores
        chosen = np.argsort(keys)[: min(count, np.isfinite(scores).sum())]
        return pool[chosen], sign * scores[chosen], keys[chosen]

    def _train(self, stages, n_trees):
        number, cascade = len(stages), self.cascade(stages)
        rng = np.random.default_rng([self._seed, number])
        positives, ps, pk = self._draw(cascade, self._pool, K.rows, -K.hardp, rng)
        misses, _, _ = self._draw(cascade, self._misses, int(K.rows * K.parts), K.hard, rng)
        found = self._backgrounds.hardest(cascade, (self._seed, number), K.rows - len(misses))
        patches = np.concatenate([misses, found.patches, positives])
        is_positive = np.arange(len(patches)) >= len(patches) - len(positives)
        features = self._searched(number)
        weights = np.ones(len(patches))
        source = RectangleSource(patches, self._kind, features)
        if K.wpow:
            from distsel.vision._scanning import score_patches
            ns = K.hard * score_patches(cascade, found.patches)
            w = np.exp(K.wpow * np.nan_to_num(ns + found.keys.max()).clip(0, 5))
            weights[len(misses):len(misses) + len(w)] = w / w.mean()
            weights[is_positive] = np.exp(K.wpow * (ps + pk.max()).clip(0, 5))
        trees = grow_trees(self._job, source, is_positive, weights, n_trees, self._rule, K.batch, K.nfeat)
        return Stage(trees, 0.0, 1.0, 1.0, len(positives), len(patches) - len(positives), "")

    def cascade(self, stages: Sequence[Stage]) -> Cascade:
        for number in range(len(self._used), len(stages)):
            trees = stages[number].stumps
            self._used.append(self._searched(number)[trees.features])
            source = RectangleSource(self._held, self._kind, self._used[-1])
            rounds = trees.votes_by_round(trees.split(source, np.arange(source.shape[1])), 2)
            votes = np.array([each @ [-0.5, 0.5] for each in rounds])
            self._traces.append(self._traces[-1][-1] + votes.cumsum(axis=0))
        features = Rectangles.joined([self._all[np.arange(0)], *self._used])
        if not stages:
            return Cascade.from_stages(self._kind, self._window, [], features)
        K.traces = traces = np.concatenate(self._traces)[1:]
        bars = np.quantile(traces, K.q, axis=1, method="lower") - 1e-3
        return Cascade.from_trees(
            self._kind, self._window, Trees.join([s.stumps for s in stages]), features, bars
        )
