"""Fits through dask-gateway's local backend, from a client that may reach only its proxy."""

import json
import socket
import subprocess
import sys

import pytest

import distsel
from tests.cluster.methods import fit
from tests.cluster.programs import running
from tests.engine.test_job import wait_until

pytestmark = pytest.mark.deployment

CONFIGURATION = """
c.DaskGateway.backend_class = "dask_gateway_server.backends.local.UnsafeLocalBackend"
c.DaskGateway.address = "127.0.0.1:0"
c.Proxy.address = "127.0.0.1:{port}"
c.LocalBackend.clusters_directory = "{folder}/clusters"
c.ClusterConfig.adaptive_period = 0.5
c.ClusterConfig.scheduler_cmd = ["{python}", "-m", "dask", "scheduler"]
c.ClusterConfig.worker_cmd = ["{python}", "-m", "dask", "worker", "--host", "127.0.0.1"]
"""

CLIENT = """
import json, sys, time
from urllib.request import urlopen
from dask_gateway import Gateway
import distsel

port, path, ports = int(sys.argv[1]), sys.argv[2], set()

def only_the_proxy(event, arguments):
    if event == "socket.connect":
        ports.add(arguments[1][1])
        if arguments[1][1] != port:
            raise ConnectionRefusedError

sys.addaudithook(only_the_proxy)
X = distsel.open_matrix(path)
in_memory = X.to_numpy()
with Gateway(f"http://127.0.0.1:{port}").new_cluster() as cluster, cluster.get_client() as client:
    cluster.adapt(minimum=0, maximum=2)
    models = [distsel.ForwardSVMSelector(30).fit(data, X.labels) for data in (X, in_memory)]
    page = urlopen(cluster.dashboard_link.replace("/status", "/distsel?part")).read().decode()
    while client.nthreads():
        time.sleep(0.2)
picks = [model.selected_.tolist() for model in models]
print(json.dumps({"picks": picks, "shown": page.count(">finished<"), "ports": list(ports)}))
"""


@pytest.fixture
def proxy_port(tmp_path):
    pytest.importorskip("dask_gateway_server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = tmp_path / "gateway.py"
    settings.write_text(CONFIGURATION.format(port=port, folder=tmp_path, python=sys.executable))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with running([sys.executable, "-m", "dask_gateway_server", "--config", settings]) as gateway:
        try:
            wait_until(listens, 60)
            yield port
        finally:
            # Asked nicely, it stops its proxy and its clusters too.
            gateway.terminate()
            gateway.wait(60)


def test_fits_run_through_a_gateway_that_scales_from_zero_and_back(proxy_port, store, tmp_path):
    distsel.write_matrix(tmp_path / "X.zarr", store)
    command = [sys.executable, "-c", CLIENT, str(proxy_port), tmp_path / "X.zarr"]
    answer = json.loads(subprocess.check_output(command, timeout=200))
    picks = fit("select", store).selected_.tolist()
    assert answer == {"picks": [picks, picks], "shown": 2, "ports": [proxy_port]}
