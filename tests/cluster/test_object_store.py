"""A real S3 server on loopback, with made-up credentials."""

import logging
import pickle

import pytest
import s3fs
from distributed import get_task_stream
from moto.server import ThreadedMotoServer

import distsel
from tests.cluster.methods import assert_same_model, fit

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
