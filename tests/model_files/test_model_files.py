import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import distsel
from distsel import load_model, open_matrix, save_model
from distsel.data import FeatureMatrix, as_matrix
from distsel.model_files import used_feature_names
from tests.model_files import since_0_3
from tests.model_files.examples import ITERATIVE, SETTINGS, fitted, outputs, table

RELEASES = sorted((Path(__file__).parents[1] / "fixtures").glob("release-*.zip"))
SINCE_0_3 = RELEASES[2:]


@pytest.fixture
def saved(tmp_path):
    save_model(fitted("FisherDiscriminant"), tmp_path / "model")
    return tmp_path / "model"


def assert_gives(model, X, expected):
    for method, values in expected.items():
        if method == "predict":
            assert_array_equal(model.predict(X), values)
        else:
            assert_allclose(getattr(model, method)(X), values, atol=1e-9)


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members[member])
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)


@pytest.mark.parametrize("name", SETTINGS)
def test_a_loaded_model_gives_the_same_from_only_its_columns(name, tmp_path):
    model, (frame, _) = fitted(name), table()
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    needed = used_feature_names(loaded)
    frame[needed[::-1]].to_csv(tmp_path / "few.csv")
    for given in (frame, frame.to_numpy(), open_matrix(tmp_path / "few.csv")):
        assert_gives(loaded, given, outputs(model, frame))
    if hasattr(model, "transform"):
        for names in (None, frame.columns):
            assert_array_equal(loaded.get_feature_names_out(names), model.get_feature_names_out())
    with pytest.raises(ValueError, match=f"lacks 1 .*{needed[0]}"):
        outputs(loaded, frame.drop(columns=needed[0]))
    save_model(loaded, tmp_path / "again")
    assert_gives(load_model(tmp_path / "again"), frame, outputs(model, frame))


def test_a_model_of_very_many_named_columns_is_small(tmp_path):
    X = sparse.random_array((40, 300_000), density=0.002, rng=0, format="lil")
    X[:20, 123_456] = 5
    matrix = FeatureMatrix(as_matrix(X).source, feature_names=np.arange(300_000))
    model = distsel.ForwardSVMSelector(1).fit(matrix, np.arange(40) < 20)
    save_model(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 5000
    assert load_model(tmp_path / "model").get_feature_names_out().tolist() == ["123456"]


def test_numbered_columns_of_a_frame_are_still_matched(tmp_path):
    frame, labels = table()
    frame = pd.DataFrame(frame.to_numpy())
    model = distsel.ForwardSVMSelector(3).fit(frame, labels)
    save_model(model, tmp_path / "model")
    scores = load_model(tmp_path / "model").decision_function(frame.iloc[:, ::-1])
    assert_allclose(scores, model.decision_function(frame))


def test_what_cannot_be_saved_is_refused_by_name(tmp_path):
    def my_kernel(a, b):
        return a @ b.T

    with pytest.raises(ValueError, match="callable kernel, 'my_kernel'"):
        save_model(distsel.MultipleKernelSVC([my_kernel]).fit(*table()), tmp_path / "model")
    with pytest.raises(NotFittedError):
        save_model(distsel.FisherDiscriminant(), tmp_path / "model")
    with pytest.raises(TypeError, match="Pipeline"):
        save_model(make_pipeline(distsel.FisherDiscriminant()), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_saving_replaces_a_file_only_when_asked_and_a_folder_never(saved):
    model = load_model(saved)
    with pytest.raises(FileExistsError, match="overwrite"):
        save_model(model, saved)
    with pytest.raises(IsADirectoryError):
        save_model(model, saved.parent, overwrite=True)
    save_model(model, saved, overwrite=True)
    assert list(saved.parent.iterdir()) == [saved]


def test_a_cut_or_changed_file_is_refused(saved):
    whole = saved.read_bytes()
    for damaged in (b"", b"a,b\n", whole[:-30], whole[:80] + b"\0\1\2" + whole[83:]):
        saved.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            load_model(saved)


@pytest.mark.parametrize("change", [{"format": 99}, {"estimator": "os.system"}])
def test_a_newer_file_is_refused(saved, change):
    rewrite(saved, "distsel-model.json", lambda text: json.dumps(json.loads(text) | change))
    with pytest.raises(ValueError, match="Upgrade distsel"):
        load_model(saved)


def test_a_pickled_array_is_not_loaded(saved):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], dtype=object))
    rewrite(saved, "array1.npy", lambda _: pickled.getvalue())
    with pytest.raises(ValueError, match="damaged"):
        load_model(saved)


def test_a_file_that_unpacks_beyond_the_limit_is_refused(saved):
    with zipfile.ZipFile(saved, "a") as archive:
        archive.writestr("large", b"")
        archive.getinfo("large").file_size = 8 * 2**30
    with pytest.raises(ValueError, match="limit of 8,589,934,592"):
        load_model(saved)


def test_the_files_of_every_release_still_open(tmp_path):
    assert RELEASES
    for release in RELEASES:
        shutil.unpack_archive(release, folder := tmp_path / release.stem)
        frame = pd.read_csv(folder / "table.csv", index_col=0)
        labels = frame.pop("label")
        for store in ("dense.zarr", "sparse.zarr"):
            matrix = open_matrix(folder / store)
            assert_array_equal(matrix.to_numpy(), frame)
            assert_array_equal(matrix.labels, labels)
            assert_array_equal(matrix.feature_names, frame.columns)
            assert_array_equal(matrix.sample_ids, frame.index)
        expected = json.loads((folder / "outputs.json").read_text())
        for name in SETTINGS:
            assert_gives(load_model(folder / f"{name}.distsel"), frame, expected[name])


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
@pytest.mark.parametrize("name", ITERATIVE)
def test_the_checkpoints_of_every_release_still_resume(release, name, tmp_path):
    shutil.unpack_archive(release, tmp_path)
    assert (tmp_path / f"{name}.checkpoint" / "checkpoint.npz").exists()
    model = fitted(name, checkpoint_dir=tmp_path / f"{name}.checkpoint")
    expected = json.loads((tmp_path / "outputs.json").read_text())[name]
    expected.pop("decision_function", None)
    assert_gives(model, table()[0], expected)


@pytest.mark.parametrize("release", SINCE_0_3, ids=lambda path: path.stem)
def test_stores_of_calls_survival_and_counts_still_open(release, tmp_path):
    shutil.unpack_archive(release, tmp_path)
    for name, expected in since_0_3.matrices().items():
        stored = open_matrix(tmp_path / f"{name}.zarr")
        for part in "labels", "counts":
            assert_array_equal(getattr(stored, part), getattr(expected, part))
        assert_array_equal(stored.to_numpy(), expected.to_numpy())


@pytest.mark.parametrize("release", SINCE_0_3, ids=lambda path: path.stem)
@pytest.mark.parametrize("name", since_0_3.MODELS)
def test_the_newer_kinds_of_model_still_load_and_resume(release, name, tmp_path):
    shutil.unpack_archive(release, tmp_path)
    assert (tmp_path / f"{name}.checkpoint" / "checkpoint.npz").exists()
    expected = json.loads((tmp_path / "outputs.json").read_text())[name]
    resumed = since_0_3.fit(name, checkpoint_dir=tmp_path / f"{name}.checkpoint")
    for model in load_model(tmp_path / f"{name}.distsel"), resumed:
        for method, values in since_0_3.results(name, model).items():
            assert np.size(values)
            assert_allclose(
                np.asarray(values, float), np.asarray(expected[method], float), atol=1e-5
            )
