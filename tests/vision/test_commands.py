import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import distsel
from distsel.vision import read_boxes
from tests.vision.pictures import backgrounds, positives, save, scene


@pytest.fixture
def run(command, tmp_path, haar):
    save(tmp_path / "rings", positives())
    save(tmp_path / "scenes", backgrounds())
    save(tmp_path / "photos", [scene([(60, 30, 40, 40)]), scene()])
    distsel.save_model(haar, "given.distsel")
    return command


@pytest.mark.parametrize("model", ["rings.distsel", "rings.xml"])
def test_a_trained_detector_is_scored_against_the_truth(run, model):
    about = run(
        f"train-detector rings scenes photos/001.png --out {model} --set max_features=600 --json"
    )
    assert json.loads(about)["window"] == [16, 16]
    assert "16 x 16 pixels" in run(f"info {model}")
    run(f"predict {model} photos", code=1)
    assert "distsel detect" in run.said
    Path("truth.csv").write_text("image,x,y,w,h\n000.png,60,30,40,40\n001.png,0,0,40,40\n")
    result = json.loads(run(f"detect {model} photos --truth truth.csv --json"))
    assert [Path(box["image"]).name for box in result["boxes"]] == ["000.png"]
    assert "precision 1.000, recall 0.500, average precision 0.500" in run.said


def test_boxes_are_written_and_drawn(run):
    printed = run("detect given.distsel photos")
    run("detect given.distsel photos --out boxes.csv --draw drawn")
    assert Path("boxes.csv").read_text() == printed
    ((x, y, _, _),) = read_boxes("boxes.csv")[str(Path("photos/000.png"))].astype(int)
    assert np.asarray(Image.open("drawn/000.png"))[y, x].tolist() == [0, 255, 0]
    run("detect given.distsel photos --min-size 90x90 --out boxes.json")
    assert json.loads(Path("boxes.json").read_text()) == {"boxes": []}


def test_detecting_imports_nothing_that_trains(run):
    line = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "distsel",
        "detect",
        "given.distsel",
        "photos",
    ]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert done.stdout == run("detect given.distsel photos")
    imported = {entry.split()[-1] for entry in done.stderr.splitlines()}
    assert "distsel.vision._loops" in imported
    assert not imported & {"sklearn.base", "pandas", "distributed", "distsel.boost"}


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("train-detector rings scenes --out given.distsel", 1, "exists"),
        ("train-detector rings absent --out new", 1, "absent"),
        ("train-detector rings scenes --out new.xml --features channels", 2, "Haar"),
        ("train-detector rings scenes --out new --window wide", 2, "WIDTHxHEIGHT"),
        ("detect given.distsel photos --draw photos --overwrite", 1, "would change the input"),
        ("detect given.distsel photos --out new --step 0", 1, "step"),
        ("detect rings/000.png photos", 1, "not a model file"),
        ("detect photos given.distsel", 1, "Give the model first"),
        ("predict given.distsel photos", 1, "distsel detect"),
    ],
)
def test_bad_input_writes_nothing(run, line, code, message):
    before = sorted(Path().rglob("*"))
    run(line, code)
    assert message in run.said
    assert sorted(Path().rglob("*")) == before
