import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from numpy.testing import assert_array_equal

import distsel
from distsel.vision import CascadeDetector, read_picture
from tests.vision.pictures import clutter, scene

STOCK = sorted(Path(cv2.data.haarcascades).glob("*.xml"))

# A tree whose third node leads back to its second, and a stump. The second feature is tilted,
# and touches all four sides of the window.
FEATURES = [
    "<rects><_>0 0 8 8 -1.</_><_>0 0 4 8 2.</_></rects>",
    "<rects><_>3 0 5 3 -1.</_><_>3 0 5 1 3.</_></rects><tilted>1</tilted>",
    "<rects><_>1 1 6 6 -1.</_><_>1 1 3 3 2.</_><_>4 4 3 3 2.</_></rects><tilted>0</tilted>",
]
NEW = """<?xml version="1.0"?>
<!-------- A comment that XML forbids. -------->
<opencv_storage><cascade type_id="opencv-cascade-classifier">
<stageType>BOOST</stageType><featureType>HAAR</featureType><height>8</height><width>8</width>
<featureParams><maxCatCount>0</maxCatCount></featureParams>
<stages><_><stageThreshold>0.5</stageThreshold><weakClassifiers>
  <_><internalNodes>0 2 0 -0.1 -1 -2 2 0.05 1 -3 1 0.02</internalNodes>
    <leafValues>0.75 -1. 0.5 0.125</leafValues></_>
  <_><internalNodes>0 -1 1 -0.03</internalNodes><leafValues>-0.25 0.25</leafValues></_>
</weakClassifiers></_></stages>
<features><_>{}</_><_>{}</_><_>{}</_></features></cascade></opencv_storage>
""".format(*FEATURES)
OLD = """<?xml version="1.0"?>
<opencv_storage><mine type_id="opencv-haar-classifier"><size>8 8</size><stages><_><trees>
  <_><_><feature>{0}</feature><threshold>-0.1</threshold>
      <left_val>0.75</left_val><right_node>2</right_node></_>
    <_><feature>{2}</feature><threshold>0.05</threshold>
      <left_val>-1.</left_val><right_val>0.5</right_val></_>
    <_><feature>{1}</feature><threshold>0.02</threshold>
      <left_node>1</left_node><right_val>0.125</right_val></_></_>
  <_><_><feature>{1}</feature><threshold>-0.03</threshold>
      <left_val>-0.25</left_val><right_val>0.25</right_val></_></_>
</trees><stage_threshold>0.5</stage_threshold><parent>-1</parent><next>-1</next></_></stages>
</mine></opencv_storage>
""".format(*FEATURES)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cascade.xml"


@pytest.fixture(scope="module")
def portrait():
    return read_picture(get_sample_data("grace_hopper.jpg", asfileobj=False))


def read(path, text):
    path.write_text(text)
    return CascadeDetector.from_opencv(path)


def count_same_windows(detector, path, pictures, factor=1.1):
    peer, count = cv2.CascadeClassifier(str(path)), 0
    for picture in pictures:
        ours = detector.detect(picture, factor, merge=False)[:, :4]
        theirs = peer.detectMultiScale(picture, factor, 0)
        assert sorted(map(tuple, ours)) == sorted(map(tuple, theirs))
        count += len(ours)
    return count


@pytest.mark.parametrize("stock", STOCK, ids=lambda stock: stock.stem)
def test_every_stock_cascade_finds_the_windows_that_opencv_does(stock, portrait, path):
    detector, picture = CascadeDetector.from_opencv(stock), portrait[:401:2, 100:451:2].copy()
    count_same_windows(detector, stock, [picture])
    # The picture has no number plate or cat, but something passes the first stages of any cascade.
    whole = detector.cascade_
    splits = np.arange(whole.stage_sizes[:3].sum())
    detector.cascade_ = replace(
        whole,
        **{name: getattr(whole, name)[splits] for name in ("features", "thresholds", "votes")},
        **{name: getattr(whole, name)[:3] for name in ("stage_sizes", "stage_thresholds")},
        children=None if whole.children is None else whole.children[splits],
    )
    detector.to_opencv(path)
    assert count_same_windows(detector, path, [picture], 1.3) > 20


@pytest.mark.parametrize("name", ["default", "alt2"])
def test_a_stock_cascade_finds_a_face(name, portrait):
    stock = f"{cv2.data.haarcascades}haarcascade_frontalface_{name}.xml"
    x, y, width, height, _ = CascadeDetector.from_opencv(stock).detect(portrait)[0]
    assert (x + width / 2, y + height / 2) == pytest.approx((265, 215), abs=20)


@pytest.mark.parametrize("text", [NEW, OLD], ids=["new", "old"])
def test_trees_and_tilted_features_run_as_in_opencv_on_awkward_pictures(path, text):
    shapes = [(1, 1), (7, 50), (8, 8), (9, 8), (8, 301), (301, 9), (40, 71), (331, 300)]
    pictures = [clutter((340, 310), 0)[:height, :width].copy() for height, width in shapes]
    # The last one's standard deviation is often exactly 10, the limit for flat windows.
    pictures += [np.full((30, 30), 255, np.uint8), 20 * (pictures[-2] > 100).astype(np.uint8)]
    assert count_same_windows(read(path, text), path, pictures) > 1000


def test_a_tilted_feature_is_the_same_at_any_step(path):
    options = {"image": clutter((60, 150), 0), "merge": False, "max_size": 8}
    detector = read(path, NEW)
    every = detector.detect(step=1, **options)
    for step in 3, 7:
        kept = every[(every[:, :2] % step == 0).all(axis=1)]
        assert len(kept)
        assert_array_equal(detector.detect(step=step, **options), kept)


def test_votes_that_come_close_to_a_threshold_are_added_as_opencv_does(path):
    # Beside the first vote, the others are too small for 32-bit integers to tell apart.
    text = NEW.replace("0.75 -1. 0.5 0.125", "-1e12 -1. 0.25 0.249985")
    assert count_same_windows(read(path, text), path, [clutter((60, 70), 0)]) > 20


def test_trees_and_tilted_features_are_saved_and_written(path, tmp_path):
    detector, picture = read(path, OLD), clutter((60, 70), 0)
    distsel.save_model(detector, tmp_path / "model")
    distsel.load_model(tmp_path / "model").to_opencv(path, overwrite=True)
    assert count_same_windows(detector, path, [picture]) > 50
    assert_array_equal(CascadeDetector.from_opencv(path).detect(picture), detector.detect(picture))


def test_only_a_detector_of_an_earlier_release_tries_the_row_that_opencv_misses(path):
    picture = scene([(8, 20, 16, 16)], (36, 40))
    earlier = distsel.load_model(Path(__file__).with_name("rings-0.1.0.distsel"))
    earlier.to_opencv(path)
    count_same_windows(present := CascadeDetector.from_opencv(path), path, [picture])
    for detector in earlier, present:
        windows = detector.detect(picture, merge=False)[:, :4].tolist()
        assert ([8, 20, 16, 16] in windows) == (detector is earlier)


def test_opencv_runs_our_cascade_alike(haar, path):
    picture = scene([(10, 12, 20, 20), (60, 30, 55, 55)])
    haar.to_opencv(path)
    assert count_same_windows(haar, path, [picture]) > 5
    assert_array_equal(CascadeDetector.from_opencv(path).detect(picture), haar.detect(picture))
    with pytest.raises(FileExistsError):
        haar.to_opencv(path)


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (NEW, "HAAR", "LBP", "of LBP features"),
        (NEW, "HAAR", "HOG", "of HOG features"),
        (NEW, "</opencv_storage>", "", "damaged"),
        (NEW, "stages>", "steps>", "lacks <stages>"),
        (NEW, "<width>8", "<width>7", "outside its window"),
        (NEW, "<width>8", "<width>300", "from 4 to 256"),
        (NEW, "3 0 5 3", "2 0 5 3", "outside its window"),
        (NEW, "3 0 5 3", "3 1 5 3", "outside its window"),
        (NEW, "0 0 4 8", "4 0 -4 8", "outside its window"),
        (NEW, "0 0 4 8", "65536 0 4 8", "outside its window"),
        (NEW, "0 0 4 8", "0.5 0 4 8", "whole pixels"),
        (NEW, "0 0 4 8", "0 4 8", "five numbers"),
        (NEW, "0 -1 1 ", "0 -1 3 ", "feature is 3"),
        (NEW, "0 -1 1 ", "0 -1 -1 ", "feature is -1"),
        (NEW, "0 -1 1 ", "0 -2 1 ", "link is -2"),
        (NEW, "0 -1 1 ", "0 -1 ", "four for each node"),
        (NEW, "0 2 0 ", "0 3 0 ", "link is 3"),
        (NEW, "1 -3 1 ", "2 -3 1 ", "loops"),
        (NEW, "0 2 0 ", "0 1 0 ", "nothing leads to"),
        (NEW, "-0.25 0.25", "0.25", "1 numbers instead of 2"),
        (NEW, "-0.25 0.25", "1e99 0.25", "not finite"),
        (OLD, "<left_node>1", "<left_node>2", "loops"),
        (OLD, "<left_node>1", "<left_node>0", "link is 0"),
        (OLD, "<right_val>0.5</right_val>", "", "lacks <right_val>"),
        (OLD, "<size>8 8", "<size>8 7", "outside its window"),
    ],
    ids=lambda value: value[:20],
)
def test_a_changed_file_is_refused(path, text, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(path, text.replace(old, new))


@pytest.mark.parametrize("text", [NEW, OLD], ids=["new", "old"])
def test_any_number_may_be_damaged_and_the_file_is_refused_or_runs(path, text):
    picture, errors = clutter((20, 20), 0), []
    for found in re.finditer(r"(?<=[> ])-?[\d.]+(?=[< ])", text):
        for word in "", "-9", "3e38", "nan":
            try:
                detector = read(path, text[: found.start()] + word + text[found.end() :])
            except ValueError as error:
                errors.append(str(error))
            else:
                assert np.isfinite(detector.detect(picture, merge=False)).all()
    assert len(errors) > 100
    assert all(error.startswith(str(path)) for error in errors)


def test_what_opencv_cannot_run_is_not_written(detectors, path):
    with pytest.raises(ValueError, match="channels"):
        detectors["channels"].to_opencv(path)
    assert not path.exists()
    detector = read(path, NEW)
    detector.cascade_ = replace(detector.cascade_, soft=True)
    with pytest.raises(ValueError, match="soft"):
        detector.to_opencv(path, overwrite=True)
