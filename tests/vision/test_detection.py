import struct
from pathlib import Path

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import distsel
from distsel.vision import read_picture, score_detections
from tests.vision.pictures import save, scene

RINGS = [(10, 12, 20, 20), (60, 30, 55, 55), (15, 65, 31, 31)]
STORED = Path(__file__).with_name("rings-0.1.0.distsel")


def is_exact(boxes, rings):
    return score_detections({0: boxes}, {0: rings})[:2] == (1, 1)


def test_the_defaults_give_one_box_for_each_object_of_any_size(detector):
    boxes = detector.detect(scene(RINGS))
    assert is_exact(boxes, RINGS)
    assert (np.diff(boxes[:, 4]) <= 0).all()


def test_objects_that_touch_or_cross_the_edge_are_found(detector):
    rings = [(0, 0, 30, 30), (122, 82, 30, 30), (-3, 60, 36, 36)]
    boxes = detector.detect(scene(rings))
    assert is_exact(boxes, rings)
    assert boxes.min() >= 0
    assert (boxes[:, :2] + boxes[:, 2:4] <= (150, 110)).all()


def test_limits_on_size_score_and_neighbours(haar):
    picture = scene(RINGS)
    assert is_exact(haar.detect(picture, min_size=45), RINGS[1:2])
    assert is_exact(haar.detect(picture, max_size=(22, 22)), RINGS[:1])
    assert set(haar.detect(picture, merge=False, min_size=55, max_size=55)[:, 2]) == {55}
    boxes = haar.detect(picture)
    assert_array_equal(haar.detect(picture, min_score=boxes[1, 4]), boxes[:2])
    assert len(haar.detect(picture, min_neighbors=10_000)) == 0


def test_a_step_takes_every_so_many_windows(detector):
    options = {"image": scene([(30, 30, 16, 16)]), "merge": False, "max_size": 16}
    every = detector.detect(step=1, **options)
    kept = every[(every[:, :2] % 3 == 0).all(axis=1)]
    assert len(kept)
    assert_array_equal(detector.detect(step=3, **options), kept)


@pytest.mark.parametrize(
    "option",
    [
        {"scale_factor": 1},
        {"step": 0},
        {"step": 1.5},
        {"min_size": 9, "max_size": 8},
        {"min_size": "9"},
        {"max_size": [1]},
        {"min_score": np.nan},
        {"min_neighbors": None},
        {"overhang": 0.6},
        {"merge": "no"},
    ],
)
def test_a_bad_option_is_named(haar, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        haar.detect(scene(), **option)


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (16, 16), (200, 200)])
def test_a_small_or_flat_picture_has_no_detections(detector, shape):
    assert detector.detect(np.full(shape, 128, np.uint8)).shape == (0, 5)


def test_a_huge_white_picture_does_not_overflow(haar):
    picture, options = np.full((5000, 10_000), 255, np.uint8), {"max_size": 16, "step": 2}
    picture[-110:, -150:] = scene([(60, 40, 16, 16)])
    expected = haar.detect(picture[-200:, -200:], merge=False, **options)
    assert len(expected)
    expected[:, :2] += 9800, 4800
    assert_array_equal(haar.detect(picture, merge=False, **options), expected)


def test_threads_and_workers_find_the_same(detector, tmp_path, client):
    pictures = [scene(RINGS, (300, 400), seed) for seed in range(3)]
    found = detector.detect_all(save(tmp_path / "photos", pictures))
    for threads, picture, boxes in zip((1, 2, 3), pictures, found.values(), strict=True):
        with dask.config.set(num_workers=threads):
            assert_array_equal(detector.detect(picture), boxes)


def test_every_form_of_a_picture_reads_as_upright_grey(tmp_path):
    grey = scene(RINGS)
    rgb, deep = np.dstack([grey] * 3), grey.astype(np.uint16) * 257
    forms = [rgb, np.dstack([rgb, grey * 0 + 255]), deep, Image.fromarray(grey).convert("P")]
    for number, form in enumerate(forms.copy()):
        image = form if isinstance(form, Image.Image) else Image.fromarray(form)
        forms.append(tmp_path / f"Größe 基因 {number}.png")
        image.save(forms[-1])
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in "turned.png", "turned.tif":
        forms.append(tmp_path / name)
        Image.fromarray(np.rot90(grey)).save(forms[-1], exif=exif)
    forms += [grey / 255, rgb.astype("f4"), grey.astype(int), rgb[..., :1]]
    for form in forms:
        assert_array_equal(read_picture(form), grey)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp"])
def test_every_orientation_is_undone_as_pillow_does(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"turned.{suffix}"
    for exif[0x0112] in range(1, 9):
        Image.fromarray(np.dstack([scene(RINGS)] * 3)).save(path, exif=exif)
        with Image.open(path) as image:
            assert_array_equal(read_picture(path), ImageOps.exif_transpose(image).convert("L"))


def test_faulty_exif_does_not_stop_a_picture(tmp_path):
    grey, path = scene(RINGS), tmp_path / "photo.png"
    # Orientation 6, and a resolution that is text where a fraction belongs.
    tags = struct.pack("<IH" + "HHI4s" * 2 + "I", 8, 2, 274, 3, 1, b"\6", 282, 2, 4, b"abc", 0)
    Image.fromarray(np.rot90(grey)).save(path, exif=b"Exif\0\0II*\0" + tags)
    assert_array_equal(read_picture(path), grey)
    Image.fromarray(grey).save(path, exif=b"Exif\0\0nonsense")
    assert_array_equal(read_picture(path), grey)


def test_postscript_is_refused_whatever_its_suffix(tmp_path):
    Image.fromarray(scene()).save(tmp_path / "photo.jpg", "EPS")
    with pytest.raises(ValueError, match=r"photo\.jpg: it is a PostScript"):
        read_picture(tmp_path / "photo.jpg")


def test_one_picture_and_many_are_not_confused(haar, tmp_path):
    for one in scene(), np.dstack([scene()] * 3), Image.fromarray(scene()):
        with pytest.raises(ValueError, match="but got one"):
            haar.detect_all(one)
    with pytest.raises(ValueError, match="Use detect_all"):
        haar.detect(tmp_path)


@pytest.mark.parametrize("pixels", [np.full((9, 9), np.nan), np.zeros((3, 9, 9)), np.zeros((0, 9))])
def test_what_is_not_a_picture_is_refused(pixels):
    with pytest.raises(ValueError, match="A picture"):
        read_picture(pixels)


def test_stray_files_are_skipped_and_a_corrupt_picture_is_named(haar, tmp_path):
    folder = save(tmp_path / "photos", [scene(), scene()])
    for stray in "notes.txt", "._000.png":
        (folder / stray).write_text("not a picture")
    assert [Path(name).name for name in haar.detect_all(folder)] == ["000.png", "001.png"]
    (folder / "cut.png").write_bytes((folder / "000.png").read_bytes()[:500])
    with pytest.raises(ValueError, match=r"cut\.png"):
        haar.detect_all(folder)


def test_a_saved_detector_finds_the_same(detector, tmp_path):
    distsel.save_model(detector, tmp_path / "model")
    loaded = distsel.load_model(tmp_path / "model")
    assert (loaded.window_, loaded.stop_reason_) == ((16, 16), detector.stop_reason_)
    assert_array_equal(loaded.detect(scene(RINGS)), detector.detect(scene(RINGS)))


def test_a_detector_of_the_first_release_still_works():
    assert is_exact(distsel.load_model(STORED).detect(scene(RINGS)), RINGS)


def test_the_documented_layout_is_enough_to_score_a_window(haar):
    window, cascade = scene([(0, 0, 16, 16)], (16, 16)), haar.cascade_
    values = [
        sum(
            w * window[y : y + dy, x : x + dx].sum()
            for (x, y, dx, dy), w in zip(*rects, strict=True)
        )
        for rects in zip(cascade.features.boxes, cascade.features.weights, strict=True)
    ] / (14 * 14 * window[1:-1, 1:-1].std())
    votes = np.where(values < cascade.thresholds, *cascade.votes.T)
    sums = np.add.reduceat(votes, cascade.stage_sizes.cumsum() - cascade.stage_sizes)
    score = np.mean(sums - cascade.stage_thresholds)
    assert_allclose(haar.detect(window, merge=False), [[0, 0, 16, 16, score]], atol=1e-4)
