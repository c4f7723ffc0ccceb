"""Real worker processes, which do not see what the driver sees."""

import gc
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from distsel import ForwardSVMSelector, hstack, open_matrix, write_matrix
from tests.stored import KINDS, calls

X = calls(0)
y = X[:, 3] + X[:, 50] > 2
# An npy file is read by the driver, and its values are sent.
READ_BY_WORKERS = [kind for kind in KINDS if kind != "npy"]


def assert_same_model(matrix):
    model, expected = (ForwardSVMSelector(4).fit(data, y) for data in (matrix, X))
    assert_array_equal(model.selected_, expected.selected_)
    assert_allclose(model.decision_function(matrix), expected.decision_function(X))


@pytest.mark.parametrize("kind", KINDS)
def test_a_relative_path_means_the_same_to_workers_started_elsewhere(
    kind, client, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    KINDS[kind].write(tmp_path / KINDS[kind].name, X)
    assert_same_model(KINDS[kind].open(KINDS[kind].name))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("kind", READ_BY_WORKERS)
def test_a_worker_that_cannot_see_the_data_is_named(kind, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    KINDS[kind].write(tmp_path / KINDS[kind].name, X)
    # To each process, this is another folder.
    matrix = KINDS[kind].open(f"/proc/self/cwd/{KINDS[kind].name}")
    assert_array_equal(matrix.to_numpy(), X)
    with pytest.raises(OSError, match="cannot be found") as caught:
        ForwardSVMSelector(4).fit(matrix, y)
    assert any(worker in str(caught.value) for worker in client.nthreads())


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_workers_need_not_see_an_npy_file(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("all.npy", X)
    np.save("some.npy", X[:, :5])
    assert_same_model(open_matrix("/proc/self/cwd/all.npy"))
    store = write_matrix(tmp_path / "rest", X[:, 5:])
    assert_same_model(hstack([open_matrix("/proc/self/cwd/some.npy"), store]))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_workers_need_not_see_the_store_of_dask_labels(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zarr.create_array("rest", data=y[20:])
    labels = da.concatenate([y[:20], da.from_zarr("/proc/self/cwd/rest")])
    model, expected = (ForwardSVMSelector(4).fit(X, each) for each in (labels, y))
    assert_allclose(model.decision_function(X), expected.decision_function(X))


def side_by_side(parts):
    return da.hstack([da.from_delayed(part, (40, 20), X.dtype) for part in parts])


FRAME, THIRDS = pd.DataFrame(X).add_prefix("g"), np.hsplit(X, 3)
WITH_FUTURES = {
    "persisted": lambda client: da.from_array(X, (20, 20)).persist(),
    "scattered": lambda client: side_by_side(client.scatter(THIRDS)),
    "submitted": lambda client: side_by_side(client.map(np.copy, THIRDS)),
    "delayed": lambda client: side_by_side(map(dask.delayed(np.copy), client.scatter(THIRDS))),
    "one part": lambda client: side_by_side(
        [dask.delayed(THIRDS[0]), dask.delayed(THIRDS[1]), client.scatter(THIRDS[2])]
    ),
    "argument": lambda client: da.from_array(X, (20, 20)).map_blocks(
        np.multiply, client.scatter(np.int8(1)), dtype=X.dtype
    ),
    "persisted frame": lambda client: dd.from_pandas(FRAME, npartitions=2).persist(),
    "scattered frame": lambda client: dd.from_delayed(
        client.scatter([FRAME[:20], FRAME[20:]]), meta=FRAME[:0]
    ),
}


@pytest.mark.parametrize("form", WITH_FUTURES)
def test_dask_collections_that_hold_futures_give_the_same_model(form, client):
    assert_same_model(WITH_FUTURES[form](client))


def test_a_matrix_keeps_the_futures_of_a_frame_that_nobody_else_holds(client):
    matrix = open_matrix(WITH_FUTURES["scattered frame"](client))
    gc.collect()
    assert_same_model(matrix)


def test_futures_that_are_gone_are_not_blamed_on_memory(client):
    parts = client.scatter(THIRDS, hash=False)
    matrix = open_matrix(side_by_side(parts))
    client.cancel(parts)
    with pytest.raises(RuntimeError, match="futures in a Dask array or frame are gone"):
        ForwardSVMSelector(4).fit(matrix, y)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_lazy_transform_never_reads_an_unseen_store_as_zeros(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(20, 20))
    model = ForwardSVMSelector(4).fit(X, y)
    seen = model.transform(da.from_zarr(tmp_path / "x.zarr"))
    assert_array_equal(seen.compute(), model.transform(X))
    unseen = model.transform(da.from_zarr("/proc/self/cwd/x.zarr"))
    with pytest.raises(OSError, match="cannot be found"):
        unseen.compute()
