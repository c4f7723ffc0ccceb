"""opencv_traincascade's info.dat and bg.txt."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

import distsel
from distsel.vision import CascadeDetector, list_pictures, read_boxes, score_detections
from tests.vision.pictures import backgrounds, save, scene

SMALL = {"n_stages": 1, "max_features": 50, "n_negatives": 50, "jitter": False}
BOXES = {
    "ring 1.png": [[10, 12, 20, 20], [60, 30, 40, 40]],
    "Größe 2 2.png": [[15, 65, 31, 31]],
}
INFO = (
    "# rings\r\n"
    "my photos\\ring 1.png  2  10 12 20 20\t60 30 40 40 \r\n"
    "\r\n"
    "my photos\\deleted.png 0\r\n"
    '".\\my photos\\Größe 2 2.png" 1 15 65 31 31'
)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with pictures and both lists, below the current folder."""
    monkeypatch.chdir(tmp_path)
    folder = Path("project")
    save(folder / "neg", backgrounds(2))
    (folder / "my photos").mkdir()
    for name, boxes in BOXES.items():
        Image.fromarray(scene(boxes)).save(folder / "my photos" / name)
    (folder / "info.dat").write_bytes(INFO.encode("utf-8-sig"))
    (folder / "bg.txt").write_bytes(b"neg\\000.png \r\n\r\n# more\r\nneg/001.png\r\n")
    return folder


def assert_trained_as_from_arrays(detector):
    pictures, boxes = [scene(boxes) for boxes in BOXES.values()], list(BOXES.values())
    expected = CascadeDetector(**SMALL).fit(pictures, backgrounds(2), boxes).cascade_
    assert_array_equal(detector.cascade_.features.boxes, expected.features.boxes)
    assert_array_equal(detector.cascade_.thresholds, expected.thresholds)


def test_the_lists_train_the_detector_that_their_pictures_do(project):
    assert_trained_as_from_arrays(
        CascadeDetector(**SMALL).fit(project / "info.dat", project / "bg.txt")
    )
    moved = (project / "info.dat").rename("annotations")
    assert_trained_as_from_arrays(CascadeDetector(**SMALL).fit(project, project / "neg", moved))


def test_the_commands_take_the_lists(project, command, haar):
    options = " ".join(f"--set {name}={value}" for name, value in SMALL.items())
    command(f"train-detector project/info.dat project/bg.txt --out rings.distsel {options}")
    assert_trained_as_from_arrays(distsel.load_model("rings.distsel"))

    haar.to_opencv("rings.xml")
    Path("test.txt").write_text("\n".join(f"project/my photos/{name}" for name in BOXES), "utf-8")
    result = json.loads(command("detect rings.xml test.txt --truth project/info.dat --json"))
    assert (result["n_objects"], result["recall"]) == (3, 1)
    command("detect rings.xml project/bg.txt --draw project/neg --overwrite", 1)
    assert "would change the input" in command.said


@pytest.mark.parametrize(
    ("place", "prefix", "encoding"),
    [
        ("project/neg/bg.txt", "", "utf-8"),
        ("project/neg/bg", "./neg/", "utf-8"),
        ("project/my photos/bg.dat", "project\\neg\\", "utf-16"),
        ("project/my photos/bg.lst", "../neg/", "utf-8-sig"),
        ("bg.txt", "{here}/project/neg/", "utf-8"),
    ],
)
def test_listed_pictures_are_found_wherever_the_list_was_written(project, place, prefix, encoding):
    (project / "neg/Thumbs.db").write_bytes(b"\xd0\xcf")
    names = ["001.png", ".", "Thumbs.db", "000.png", "001.png"]
    Path(place).write_text(
        "".join(f"{prefix}{n}\n" for n in names).format(here=Path.cwd()), encoding
    )
    found = [path.resolve() for path in list_pictures(place).values()]
    assert found == [(project / "neg" / name).resolve() for name in ("001.png", "000.png")]


def test_a_list_of_crops_serves_as_positives(project):
    detector = CascadeDetector((8, 8), **SMALL)
    listed = detector.fit(project / "bg.txt", project / "my photos").cascade_
    expected = detector.fit(project / "neg", project / "my photos").cascade_
    assert_array_equal(listed.thresholds, expected.thresholds)


NAMES = st.lists(st.sampled_from("a1é,./ "), max_size=9).map(lambda c: f"1{''.join(c)}.png")
ROWS = st.lists(st.lists(st.integers(1, 999), min_size=4, max_size=4), max_size=3)


@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(NAMES, ROWS), min_size=1, max_size=4), st.sampled_from([" ", "\t", "  "]))
def test_written_boxes_are_read_back(tmp_path_factory, lines, gap):
    path, expected = tmp_path_factory.getbasetemp() / "info.dat", {}
    with path.open("w", encoding="utf-8") as file:
        for name, rows in lines:
            print(name, len(rows), *np.ravel(rows), sep=gap, file=file)
            expected.setdefault(name, []).extend(rows)
    assert {name: boxes.tolist() for name, boxes in read_boxes(path).items()} == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("neg/001.png 2 1 1 9 9", "Line 2 .* gives 2 as the number of boxes .* has 4 numbers"),
        ("neg/001.png 1 1 1 9 9 2 2 9 9", "Line 2 .* gives 1 .* has 8 numbers"),
        ("neg/001.png 1 1 9 9", "Line 2 .* has 3 numbers"),
        ("neg/001.png 0.5 1 9", "Line 2 .* gives 0.5"),
        ("neg/001.png", "Line 2 .* is not a picture, a count"),
        ("neg/001.png 1 1 1 0 9", "Line 2 .* is empty"),
        ("C:\\neg\\001.png 1 1 1 9 9", "Line 2 .* names 'C:/neg/001.png', which was not found"),
    ],
)
def test_a_bad_line_is_named(project, line, message):
    (project / "info.dat").write_text(f"neg/000.png 1 1 1 9 9\n{line}\n")
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        CascadeDetector().fit(project / "info.dat", project / "bg.txt")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bg.txt", b"neg/000.png\nneg/gone.png\n", "Line 2 .* 'neg/gone.png'"),
        ("bg.txt", b"\n# none yet\n", "lists none"),
        ("bg.txt", b"neg/000.png 1 1 1 9 9\n", "line 1 has boxes"),
        ("bg.txt", b"Gr\xf6\xdfe.png\n", "UTF-8"),
        ("rings.vec", bytes(20), "Give the info.dat"),
    ],
)
def test_a_bad_list_of_pictures_is_refused(project, name, content, message):
    (project / name).write_bytes(content)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        list_pictures(project / name)


def test_a_list_may_end_in_ctrl_z(tmp_path):
    (tmp_path / "info.dat").write_bytes(b"a.png 1 1 2 3 4\r\n\x1a")
    assert_array_equal(read_boxes(tmp_path / "info.dat")["a.png"], [[1, 2, 3, 4]])


@pytest.mark.parametrize("names", [("../pos/a.png",) * 2, ("pos/a.png", "./pos/a.png")])
@pytest.mark.parametrize("picture", ["pos/a.png", "/data/pos/a.png"])
def test_true_boxes_count_however_their_list_spells_the_path(tmp_path, names, picture):
    (tmp_path / "info.dat").write_text(f"{names[0]} 1 0 0 9 9\n{names[1]} 1 50 0 9 9\n")
    scores = score_detections({picture: [[0, 0, 9, 9, 1]]}, read_boxes(tmp_path / "info.dat"))
    assert (scores.precision, scores.recall, scores.n_objects) == (1, 0.5, 2)


def test_boxes_outside_their_pictures_are_not_learnt():
    detector = CascadeDetector((8, 8), n_stages=1, max_features=20, jitter=False, mirror=False)
    inside, outside = [-4, 20, 32, 32], [1000, 20, 32, 32]
    with pytest.warns(UserWarning, match="1 of 2 boxes are left out"):
        detector.fit([scene([inside])], backgrounds(1), [[inside, outside]])
    assert detector.stages_[0].n_positives == 1
    with pytest.raises(ValueError, match="All boxes lie mostly outside"):
        detector.fit([scene()], backgrounds(1), [[outside]])
