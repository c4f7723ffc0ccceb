"""Stored data that changes after it is opened gives the old answer or an error, never a mixture."""

import os
import pickle
import shutil
import subprocess
import sys
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from distsel import FisherDiscriminant, ForwardSVMSelector, open_matrix, write_matrix
from distsel.data import StoreError
from tests.cluster.methods import in_mid_fit
from tests.stored import KINDS, calls


def replace(kind, path, other):
    path.rename(path.with_name("old"))
    other.rename(path)


def rewrite(kind, path, other):
    """With a sound chunk, so that no checksum can tell."""
    with kind.file(path).open("r+b") as file:
        file.write(kind.file(other).read_bytes())
        file.truncate()


EVENTS = {
    "replaced": (replace, "has changed"),
    "rewritten": (rewrite, "has changed"),
    "truncated": (lambda kind, path, _: os.truncate(kind.file(path), 3), "has changed"),
    "lost": (lambda kind, path, _: kind.file(path).unlink(), "is missing|cannot be found"),
    "moved": (lambda kind, path, _: path.rename(path.with_name("old")), "cannot be found"),
}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Folders with each kind, in an old and a new version."""
    root = tmp_path_factory.mktemp("kinds")
    for seed, version in enumerate(["first", "second"]):
        for name, kind in KINDS.items():
            (root / name / version).mkdir(parents=True)
            kind.write(root / name / version / kind.name, calls(seed))
    return root


@pytest.fixture
def paths(written, kind, tmp_path):
    shutil.copytree(written / kind, tmp_path / "data")
    return [tmp_path / "data" / version / KINDS[kind].name for version in ("first", "second")]


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_change_after_opening_is_an_error_that_names_the_data(kind, event, paths):
    matrix, (change, message) = KINDS[kind].open(paths[0]), EVENTS[event]
    assert_array_equal(matrix.to_numpy(), calls(0))
    change(KINDS[kind], *paths)
    with pytest.raises(StoreError, match=message) as caught:
        matrix.to_numpy()
    assert str(paths[0]) in str(caught.value)
    with pytest.raises(StoreError, match=message):
        pickle.loads(pickle.dumps(matrix)).to_numpy()


@pytest.mark.parametrize("event", ["rewritten", "truncated"])
@pytest.mark.parametrize("kind", ["ours", "zarr-plain", "npy"])
def test_blocks_in_memory_outlive_a_change_to_their_file(kind, event, paths):
    y = np.arange(40) % 2
    expected = FisherDiscriminant().fit(calls(0), y)
    with in_mid_fit(lambda: EVENTS[event][0](KINDS[kind], *paths)):
        model = FisherDiscriminant().fit(KINDS[kind].open(paths[0]), y)
    np.testing.assert_allclose(model.transform(calls(2)), expected.transform(calls(2)), atol=1e-6)


def test_a_fit_that_streams_stops_when_its_store_is_replaced(tmp_path):
    old, new = (calls(seed, (1000, 40_000)) for seed in (0, 1))
    store = write_matrix(tmp_path / "s", old)
    with (
        dask.config.set({"distsel.memory-limit": "40MB", "num_workers": 1}),
        in_mid_fit(lambda: write_matrix(tmp_path / "s", new, overwrite=True)),
        pytest.raises(StoreError, match="has changed"),
    ):
        ForwardSVMSelector().fit(store, np.arange(1000) % 2)


@pytest.mark.parametrize("kind", ["ours"])
def test_the_id_tells_stores_apart_whose_files_all_have_one_time(kind, paths):
    for file in (file for path in paths for file in path.rglob("*")):
        os.utime(file, (0, 0))
    matrix = open_matrix(paths[0])
    replace(kind, *paths)
    with pytest.raises(StoreError, match="has changed"):
        matrix.to_numpy()


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_that_keeps_its_times_serves_as_well(kind, paths):
    matrix, folder = KINDS[kind].open(paths[0]), paths[0].parent
    shutil.copytree(folder.rename(folder.with_name("original")), folder)
    assert_array_equal(matrix.to_numpy(), calls(0))


@pytest.mark.parametrize("options", [{"zarr_format": 2}, {"compressors": None}, {"shards": (2, 4)}])
def test_chunks_that_were_never_written_are_zeros_until_they_are(options, tmp_path):
    array = zarr.create_array(tmp_path / "s", shape=(2, 8), chunks=(2, 2), dtype="i1", **options)
    array[:, :2] = 1
    matrix = open_matrix(array)
    assert_array_equal(matrix.to_numpy(), [[1, 1, 0, 0, 0, 0, 0, 0]] * 2)
    array[:, 6:] = 2
    with pytest.raises(StoreError, match="has changed"):
        matrix.to_numpy()


def test_a_link_to_a_chunk_that_is_not_there_is_not_zeros(tmp_path):
    zarr.create_array(tmp_path / "s", data=calls(0), chunks=(40, 30))
    (tmp_path / "s/c/0/1").unlink()
    (tmp_path / "s/c/0/1").symlink_to(tmp_path / "not fetched")
    with pytest.raises(StoreError, match="chunk c/0/1 is missing"):
        open_matrix(tmp_path / "s").to_numpy()


def test_an_array_object_that_outlived_its_store_is_refused(tmp_path):
    array = zarr.create_array(tmp_path / "s", data=calls(0))
    zarr.create_array(tmp_path / "s", data=calls(0)[:5], overwrite=True)
    with pytest.raises(StoreError, match="has changed"):
        open_matrix(array)
    shutil.rmtree(tmp_path / "s")
    with pytest.raises(StoreError, match="cannot be found"):
        open_matrix(array)


def test_a_zip_store_is_pinned_too(tmp_path):
    def write(seed):
        with zarr.storage.ZipStore(tmp_path / "s.zip", mode="w") as store:
            zarr.create_array(store, data=calls(seed))

    write(0)
    with zarr.storage.ZipStore(tmp_path / "s.zip", mode="r") as store:
        sent = pickle.dumps(open_matrix(zarr.open_array(store, mode="r")))
    assert_array_equal(pickle.loads(sent).to_numpy(), calls(0))
    write(1)
    with pytest.raises(StoreError, match="has changed"):
        pickle.loads(sent).to_numpy()


def test_a_store_of_an_unknown_kind_is_missed_when_it_goes(tmp_path):
    zarr.create_array(tmp_path / "s", data=calls(0))
    store = zarr.storage.WrapperStore(zarr.storage.LocalStore(tmp_path / "s"))
    matrix = open_matrix(zarr.open_array(store))
    assert_array_equal(matrix.to_numpy(), calls(0))
    shutil.rmtree(tmp_path / "s")
    with pytest.raises(StoreError, match="cannot be found"):
        matrix.to_numpy()


def test_many_lost_chunks_make_one_error_and_no_noise_at_exit(tmp_path):
    zarr.create_array(tmp_path / "s", data=calls(0), chunks=(5, 5))
    program = """
import os, distsel
matrix = distsel.open_matrix("s")
os.rename("s", "gone")
try:
    matrix.to_numpy()
except OSError:
    print("refused")
"""
    ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (ended.stdout.strip(), ended.stderr) == (b"refused", b"")


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("kind", ["ours", "ours-sparse", "zarr-3", "zarr-plain", "dask", "anndata"])
def test_notes_and_arrays_may_be_added_to_an_open_store(kind, paths):
    matrix, node = KINDS[kind].open(paths[0]), zarr.open(paths[0], mode="r+")
    node.attrs["note"] = "checked"
    if isinstance(node, zarr.Group):
        node["scores"] = np.arange(40)
        zarr.consolidate_metadata(paths[0])
    assert_array_equal(matrix.to_numpy(), calls(0))


@pytest.mark.parametrize("kind", ["ours"])
def test_links_are_followed_but_not_in_circles(kind, paths, tmp_path):
    store = paths[0]
    (store / "X/c").rename(tmp_path / "chunks")
    (store / "X/c").symlink_to(tmp_path / "chunks")
    # A second `ln -s store link` leaves such a link.
    (store / store.name).symlink_to(store)
    matrix = open_matrix(store)
    assert_array_equal(matrix.to_numpy(), calls(0))
    rewrite(KINDS[kind], *paths)
    with pytest.raises(StoreError, match="has changed"):
        matrix.to_numpy()


@pytest.mark.parametrize("reader", [lambda z: z.__getitem__, lambda z: partial(np.take, z, axis=0)])
def test_a_store_within_a_tasks_function_is_pinned(reader, tmp_path):
    array = zarr.create_array(tmp_path / "s", data=calls(0))
    part = dask.delayed(reader(array))(np.arange(40))
    matrix = open_matrix(da.from_delayed(part, array.shape, array.dtype))
    assert_array_equal(matrix.to_numpy(), calls(0))
    shutil.rmtree(tmp_path / "s")
    with pytest.raises(StoreError, match="cannot be found"):
        matrix.to_numpy()
