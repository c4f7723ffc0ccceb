"""The scanner against the rule that docs/detectors.md gives, on random trees."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import distsel
from distsel.vision import CascadeDetector
from tests.vision.pictures import clutter

SHAPES = [
    [[0, 0]],
    [[0, 1], [0, 0]],
    [[1, 2], [0, 0], [0, 0]],
    [[4, 1], [1, 2], [0, 0], [0, 0], [1, 0], [0, 0]],
]


def with_cascade(cascade):
    detector = CascadeDetector()
    detector.cascade_, detector.stop_reason_ = cascade, None
    return detector


def random_trees(haar, soft):
    """Six stages of one to three trees, over the features of a trained cascade."""
    rng, stumps = np.random.default_rng(0), haar.cascade_
    stages = [np.vstack([SHAPES[(s + k) % 4] for k in range(s % 3 + 1)]) for s in range(6)]
    children = np.vstack(stages)
    rows = rng.integers(len(stumps.thresholds), size=len(children))
    return replace(
        stumps,
        features=stumps.features[rows],
        thresholds=rng.normal(0, 0.02, len(rows)).astype("f4"),
        votes=rng.normal(size=children.shape).astype("f4"),
        stage_sizes=np.array([len(stage) for stage in stages]),
        stage_thresholds=np.full(6, -2, "f4"),
        children=children,
        soft=soft,
    )


def score(cascade, window):
    """None for a window that is rejected."""
    features, divisor = cascade.features, 14 * 14 * window[1:-1, 1:-1].std()
    margins, total, wanted = [], 0, 0
    inner = {t + ahead for t, pair in enumerate(cascade.children) for ahead in pair if ahead}
    stages = np.split(np.arange(len(features)), cascade.stage_sizes.cumsum()[:-1])
    for splits, needed in zip(stages, cascade.stage_thresholds, strict=True):
        total *= cascade.soft
        for t in (t for t in splits if t not in inner or t == wanted):
            sums = [window[y : y + h, x : x + w].sum() for x, y, w, h in features.boxes[t]]
            side = int(features.weights[t] @ sums / divisor >= cascade.thresholds[t])
            total, wanted = total + cascade.votes[t, side], t + cascade.children[t, side]
        if total <= needed - 1e-5:
            return None
        margins.append(total - needed)
    return margins[-1] if cascade.soft else np.mean(margins)


@pytest.mark.parametrize("soft", [False, True])
def test_trees_score_windows_by_the_documented_rule(haar, soft, tmp_path):
    cascade, picture = random_trees(haar, soft), clutter((36, 53), 0)
    scores = {(x, y): score(cascade, picture[y:, x:][:16, :16]) for x, y in np.ndindex(38, 21)}
    expected = [(*place, value) for place, value in scores.items() if value is not None]
    assert 20 < len(expected) < len(scores) - 20
    distsel.save_model(with_cascade(cascade), tmp_path / "model")
    found = distsel.load_model(tmp_path / "model").detect(picture, merge=False, step=1, max_size=16)
    assert_array_equal(found[:, 2:4], 16)
    assert_allclose(sorted(found[:, [0, 1, 4]].tolist()), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("row", "pair"), [(1, [0, -1]), (-1, [1, 0]), (0, [1, 0]), (1, [1, 1]), (3, [1, 3])]
)
def test_tangled_trees_are_refused(haar, row, pair):
    cascade = random_trees(haar, False)
    children = cascade.children.copy()
    children[row] = pair
    with pytest.raises(ValueError, match="tree"):
        replace(cascade, children=children)
