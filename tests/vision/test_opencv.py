from pathlib import Path

import cv2
import pytest
from matplotlib.cbook import get_sample_data
from numpy.testing import assert_array_equal

from distsel.vision import CascadeDetector, read_picture
from tests.vision.pictures import scene

STOCK = Path(cv2.data.haarcascades)


def assert_same_windows(detector, path, picture, factor=1.1):
    ours = {tuple(box[:4]) for box in detector.detect(picture, factor, merge=False)}
    theirs = set(map(tuple, cv2.CascadeClassifier(str(path)).detectMultiScale(picture, factor, 0)))
    assert len(ours & theirs) >= 0.99 * max(len(ours), len(theirs), 5)


@pytest.mark.parametrize(("name", "factor"), [("default", 1.1), ("alt", 1.07)])
def test_opencvs_face_cascades_find_the_windows_that_opencv_does(name, factor):
    path = STOCK / f"haarcascade_frontalface_{name}.xml"
    portrait = read_picture(get_sample_data("grace_hopper.jpg", asfileobj=False))
    detector = CascadeDetector.from_opencv(path)
    assert_same_windows(detector, path, portrait, factor)
    x, y, width, height, _ = detector.detect(portrait)[0]
    assert (x + width / 2, y + height / 2) == pytest.approx((265, 215), abs=20)


def test_opencv_runs_our_cascade_alike(haar, tmp_path):
    picture, path = scene([(10, 12, 20, 20), (60, 30, 55, 55)]), tmp_path / "rings.xml"
    haar.to_opencv(path)
    assert_same_windows(haar, path, picture)
    assert_array_equal(CascadeDetector.from_opencv(path).detect(picture), haar.detect(picture))
    with pytest.raises(FileExistsError):
        haar.to_opencv(path)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("smile", "tilted"), ("frontalface_alt2", "deeper"), ("license_plate_rus_16stages", "old")],
)
def test_other_kinds_of_cascade_are_named(name, kind):
    with pytest.raises(ValueError, match=kind):
        CascadeDetector.from_opencv(STOCK / f"haarcascade_{name}.xml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("HAAR", "LBP", "of LBP features"),
        ("</opencv_storage>", "", "damaged"),
        ("<width>16", "<width>5", "outside its window"),
        ("0 -1 0 ", "0 -1 999 ", "damaged"),
    ],
)
def test_a_changed_file_is_refused(haar, tmp_path, old, new, message):
    haar.to_opencv(path := tmp_path / "rings.xml")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        CascadeDetector.from_opencv(path)


def test_channels_cannot_be_written_for_opencv(detectors, tmp_path):
    with pytest.raises(ValueError, match="channels"):
        detectors["channels"].to_opencv(tmp_path / "rings.xml")
    assert not list(tmp_path.iterdir())
