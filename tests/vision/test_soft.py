"""Training a soft cascade."""

import dask
import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_array_equal
from sklearn.base import clone

from distsel.engine import Job, MemoryPlanError
from distsel.vision import CascadeDetector, score_detections
from tests.vision.pictures import backgrounds, clutter, positives, scene
from tests.vision.test_training import assert_same

SMALL = CascadeDetector(features="channels", n_stages=2, n_negatives=200, max_features=200)


def faint(count, first_seed, shape=(16, 16)):
    """Rings that are hard to tell from the clutter."""
    seeds, box = range(first_seed, first_seed + count), (0, 0, *shape[::-1])
    return [(0.3 * scene([box], shape, s) + 0.7 * clutter(shape, s)).astype("u1") for s in seeds]


@pytest.fixture(scope="module")
def small():
    with dask.config.set(num_workers=1):
        return clone(SMALL).fit(faint(100, 0), backgrounds(3))


def test_channels_get_a_soft_cascade_of_trees_unless_stages_are_asked_for(small):
    assert small.cascade_.soft
    assert small.cascade_.children.any()
    assert [len(stage.stumps) for stage in small.stages_] == [16, 32]
    for settings in {"soft": False}, {"min_detection_rate": 0.995}:
        staged = clone(SMALL).set_params(jitter=False, **settings).fit(positives(), backgrounds(3))
        assert (staged.cascade_.soft, staged.cascade_.children) == (False, None)


def test_it_rejects_few_new_objects_and_ranks_them_above_the_background(small):
    found = np.vstack([small.detect(patch, merge=False) for patch in faint(200, 5000)])
    assert len(found) > 0.95 * 200
    others = small.detect(clutter((116, 116), 77), merge=False, max_size=16)
    assert (others[:, 4] > np.median(found[:, 4])).sum() < 0.1 * 51**2
    assert 0.97 <= np.prod([stage.detection_rate for stage in small.stages_]) < 1


def test_workers_and_interruptions_leave_it_as_it_is(
    small, scheduler_address, tmp_path, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    resumed = clone(SMALL).set_params(checkpoint_dir=tmp_path)
    with monkeypatch.context() as patch, Client(scheduler_address):
        patch.setattr(Job, "report", interrupt)
        with pytest.raises(KeyboardInterrupt):
            resumed.fit(faint(100, 0), backgrounds(3))
    with dask.config.set(num_workers=3):
        assert_same(resumed.fit(faint(100, 0), backgrounds(3)), small)


def test_tall_objects_are_found_side_by_side_and_larger_than_the_picture():
    crops = [scene([(0, 0, 20, 48)], (48, 20), seed) for seed in range(40)]
    patches = [clutter((48, 20 + seed % 2), 100 + seed) for seed in range(50)]
    detector = clone(SMALL).fit(crops, patches)
    truth = {0: [(10, 20, 30, 72), (35, 22, 30, 72), (100, 9, 22, 53)], 1: [(50, -12, 56, 134)]}
    found = {name: detector.detect(scene(boxes)) for name, boxes in truth.items()}
    assert score_detections(found, truth, iou=0.7).average_precision == 1
    assert len(detector.detect(scene(shape=(47, 99)))) == 0


@pytest.mark.parametrize(
    "settings", [{"soft": True}, {"soft": True, "max_depth": 1}, {"max_depth": 2}]
)
def test_other_kinds_of_cascade_find_their_objects(settings):
    detector = clone(SMALL).set_params(features="haar", n_stages=3, **settings)
    wanted = [(30, 30, 40, 40)]
    found = detector.fit(positives(20), backgrounds(3)).detect(scene(wanted))
    assert score_detections({0: found}, {0: wanted}).average_precision == 1


def test_slack_lowers_the_thresholds_of_separate_stages():
    detector = CascadeDetector(n_stages=2, max_features=200, jitter=False, slack=0.25)
    detector.fit(positives(), backgrounds(3))
    trained = np.float32([stage.threshold for stage in detector.stages_])
    assert_array_equal(detector.cascade_.stage_thresholds, trained - 0.25)


@pytest.mark.parametrize("background", [clutter((8, 8), 0), np.zeros((99, 99), np.uint8)])
def test_backgrounds_without_a_window_give_no_stage(background):
    with pytest.warns(UserWarning, match="at least 16 x 16"):
        detector = clone(SMALL).fit(positives(3), [background])
    assert len(detector.detect(scene())) == 0


def test_positives_that_would_outgrow_the_memory_limit_are_refused():
    detector = CascadeDetector((32, 64), "channels", n_negatives=12_000)
    limit = dask.config.set({"distsel.memory-limit": "200MB"})
    with limit, pytest.raises(MemoryPlanError, match="Distorting the positives"):
        detector.fit(positives(), backgrounds(1))
