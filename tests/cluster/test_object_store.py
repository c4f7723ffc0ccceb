"""A real S3 server on loopback, with made-up credentials."""

import logging
import pickle
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
import s3fs
import zarr
from distributed import get_task_stream
from moto.server import ThreadedMotoServer
from numpy.testing import assert_array_equal

import distsel
from distsel.data import StoreError
from tests.cluster.methods import assert_same_model, fit
from tests.stored import calls

SECRET = "not-a-real-secret-5f3a"


@pytest.fixture(scope="module")
def options():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    options = {
        "key": "not-a-real-key",
        "secret": SECRET,
        "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "client_kwargs": {"region_name": "eu-west-1"},
    }
    s3fs.S3FileSystem(**options).mkdir("bucket")
    yield options
    server.stop()


def test_workers_read_from_s3_and_the_secret_goes_nowhere_else(
    options, client, store, tmp_path, caplog
):
    caplog.set_level(logging.INFO)
    url = "s3://bucket/genes.zarr"
    distsel.write_matrix(url, store[:2], storage_options=options)
    remote = distsel.write_matrix(url, store, storage_options=options, overwrite=True)
    with get_task_stream(client) as tasks:
        model = fit("select", remote, checkpoint_dir=tmp_path)
    assert_same_model(model, fit("select", store), store)

    files = s3fs.S3FileSystem(**options, skip_instance_cache=True)
    assert files.ls("bucket") == ["bucket/genes.zarr"]
    files.rm("bucket/genes.zarr/X/c/0/0")
    with pytest.raises(OSError, match="chunk X/c/0/0 is missing") as caught:
        fit("select", remote)

    logs = client.get_worker_logs(), client.get_scheduler_logs(), client.get_events(), caplog.text
    assert tasks.data
    assert SECRET not in repr([logs, tasks.data, remote, model, caught.value])
    assert SECRET.encode() not in pickle.dumps(model) + (tmp_path / "checkpoint.npz").read_bytes()


@pytest.mark.parametrize("event", ["replaced", "rewritten", "lost", "gone"])
def test_anyones_store_on_s3_is_read_as_it_was_or_not_at_all(event, options):
    def write(name, seed):
        values = calls(seed) * (np.arange(60) < 50)
        url = f"s3://others/{event}/{name}.zarr"
        zarr.create_array(
            url, data=values, chunks=(40, 10), storage_options=options, overwrite=True
        )
        return url, values

    files = s3fs.S3FileSystem(**options, skip_instance_cache=True)
    files.makedirs("others", exist_ok=True)
    (url, values), (other, _) = write("a", 0), write("b", 1)
    matrix = distsel.open_matrix(url, storage_options=options)
    assert_array_equal(matrix.to_numpy(), values)
    events = {
        "replaced": lambda: write("a", 1),
        "rewritten": lambda: files.copy(f"{other}/c/0/1", f"{url}/c/0/1"),
        "lost": lambda: files.rm(f"{url}/c/0/1"),
        "gone": lambda: files.rm(url, recursive=True),
    }
    events[event]()
    with pytest.raises(StoreError, match=f"others/{event}/a.zarr"):
        matrix.to_numpy()


def test_a_store_on_a_web_server_is_known_by_its_id(tmp_path):
    distsel.write_matrix(tmp_path / "s.zarr", calls(0))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            matrix = distsel.open_matrix(f"http://127.0.0.1:{server.server_port}/s.zarr")
            assert_array_equal(matrix.to_numpy(), calls(0))
            distsel.write_matrix(tmp_path / "s.zarr", calls(1), overwrite=True)
            with pytest.raises(StoreError, match="has changed"):
                matrix.to_numpy()
        finally:
            server.shutdown()
