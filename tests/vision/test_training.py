import runpy
import shutil
import sys
from pathlib import Path

import dask
import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_array_equal
from sklearn.base import clone

from distsel.engine import Job
from distsel.vision import CascadeDetector, score_detections
from distsel.vision._features import FeatureSamples
from distsel.vision._mining import Miner
from distsel.vision._positives import read_positives
from tests.vision.pictures import QUICK, backgrounds, clutter, positives, save, scene

SHORT = QUICK | {"n_stages": 4}
BAREST = {"n_stages": 1, "jitter": False, "max_features": 50, "n_negatives": 50}


def assert_same(one, other):
    assert_array_equal(one.cascade_.features.boxes, other.cascade_.features.boxes)
    assert_array_equal(one.cascade_.thresholds, other.cascade_.thresholds)
    assert_array_equal(one.cascade_.stage_thresholds, other.cascade_.stage_thresholds)


def test_folders_threads_and_workers_give_the_same_detector(tmp_path, scheduler_address):
    with dask.config.set(num_workers=1):
        expected = CascadeDetector(**SHORT).fit(positives(), backgrounds())
    assert (len(expected.stages_), expected.stop_reason_) == (4, "target met")
    folders = save(tmp_path / "yes", positives()), save(tmp_path / "no", backgrounds())
    with dask.config.set(num_workers=3):
        assert_same(clone(expected).fit(*folders), expected)
    with Client(scheduler_address):
        assert_same(clone(expected).fit(*folders), expected)


def test_a_scan_sees_mined_windows_as_training_does(haar):
    # No public name gives the windows that were mined.
    kind, stages = haar.features, haar.stages_[:2]
    examples = read_positives(positives(), None, kind, None, "auto", True)
    with Job("mine") as job:
        features = FeatureSamples(kind, examples.window, QUICK["max_features"], 0)
        miner = Miner(job, backgrounds(), examples, features, 50)
        rows, early = miner.supply(stages), clone(haar)
    early.cascade_ = miner.cascade(stages)
    negatives = rows.source.patches[~rows.is_positive]
    assert len(negatives) == 50
    assert all(len(early.detect(patch, merge=False)) == 1 for patch in negatives)


def test_a_resumed_fit_goes_on_from_its_last_stage_to_the_same_detector(tmp_path, monkeypatch):
    expected = CascadeDetector(**SHORT).fit(positives(), backgrounds())
    resumed, stages_done = CascadeDetector(checkpoint_dir=tmp_path, **SHORT), []

    def interrupt_once(job, progress):
        stages_done.append(progress.done)
        if len(stages_done) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Job, "report", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        resumed.fit(positives(), backgrounds())
    assert_same(resumed.fit(positives(), backgrounds()), expected)
    assert stages_done == [1, 2, 3, 4]
    for changed in (positives(59), backgrounds()), (positives(), backgrounds(7)):
        with pytest.raises(ValueError, match="from a fit with different"):
            resumed.fit(*changed)


def test_a_checkpoint_of_the_first_release_resumes_with_its_features(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("checkpoint-0.1.0"), tmp_path / "copy")
    detector = CascadeDetector(features="channels", checkpoint_dir=folder, **QUICK)
    saved = detector.fit(positives(), backgrounds()).cascade_.features[np.arange(6)]
    assert len(detector.stages_) > 2
    assert saved.planes.tolist() == [3, 7, 2, 2, 2, 3]
    assert saved.boxes[[0, 5], 0].tolist() == [[11, 9, 2, 4], [1, 5, 6, 2]]
    assert not saved.weights[:, 1:].any()


def test_labels_are_not_taken_for_backgrounds():
    with pytest.raises(ValueError, match="takes no labels"):
        CascadeDetector().fit(positives(4), np.array([0, 1, 0, 1]))


def test_few_positives_and_backgrounds_end_with_the_stages_so_far():
    detector = CascadeDetector(**QUICK).fit(positives(3), [clutter((30, 30), 0)])
    assert detector.stop_reason_ == "negatives used up"
    assert 0 < len(detector.stages_) < 6


@pytest.mark.parametrize("background", [clutter((8, 8), 0), np.zeros((99, 99), np.uint8)])
def test_backgrounds_without_a_window_give_no_stage(background):
    with pytest.warns(UserWarning, match="at least 16 x 16"):
        detector = CascadeDetector().fit(positives(3), [background])
    assert detector.stop_reason_ == "negatives used up"
    assert len(detector.detect(scene())) == 0


def test_pictures_with_boxes_teach_the_objects_shape(tmp_path):
    boxes = [(10, 10, 24, 12), (70, 50, 28, 14), (-1, 80, 24, 12)]
    folder = save(tmp_path / "photos", [scene(boxes, seed=seed) for seed in range(10)])
    lines = [f"{i:03}.png,{x},{y},{w},{h}\n" for i in range(10) for x, y, w, h in boxes]
    (folder / "boxes.csv").write_text("image,x,y,w,h\n" + "".join(lines))
    detector = CascadeDetector(**QUICK).fit(folder / "boxes.csv", backgrounds())
    assert detector.window_ == (24, 12)
    assert_same(clone(detector).fit(folder, backgrounds(), [boxes] * 10), detector)
    wanted = [(30, 30, 70, 35)]
    assert score_detections({0: detector.detect(scene(wanted))}, {0: wanted}).average_precision == 1


@pytest.mark.parametrize(
    ("ring", "mirror", "count"), [(0, "auto", 2), (6, "auto", 1), (6, True, 2)]
)
def test_only_symmetric_objects_are_mirrored_unasked(ring, mirror, count):
    crops = [scene([(ring, 0, 16, 16)], (16, 16), seed) for seed in range(40)]
    detector = CascadeDetector(mirror=mirror, **BAREST).fit(crops, backgrounds(1))
    assert detector.stages_[0].n_positives == 40 * count


@pytest.mark.parametrize(
    ("kind", "size", "window"),
    [
        ("haar", (100, 40), (40, 16)),
        ("haar", (19, 19), (19, 19)),
        ("channels", (64, 128), (32, 64)),
    ],
)
def test_default_windows_keep_the_shape_within_a_budget(kind, size, window):
    crops = [scene([(0, 0, *size)], size[::-1], seed) for seed in range(3)]
    assert CascadeDetector(features=kind, **BAREST).fit(crops, backgrounds(1)).window_ == window


@pytest.mark.parametrize(
    ("settings", "crops", "message"),
    [
        ({"window": (2, 9)}, positives(2), "each side must be"),
        ({"window": (9.5, 9)}, positives(2), "window must be"),
        ({"features": "lbp"}, positives(2), "features"),
        ({}, [], "No pictures"),
        ({}, np.zeros((3, 9, 9)), "nearly flat"),
    ],
)
def test_bad_input_is_named(settings, crops, message):
    with pytest.raises(ValueError, match=message):
        CascadeDetector(**settings).fit(crops, backgrounds(1))


def test_the_example_finds_its_signs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["detector", str(tmp_path / "signs.png")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/detector.py"))["main"]()
    assert "recall 100%" in capsys.readouterr().out
    assert (tmp_path / "signs.png").exists()
