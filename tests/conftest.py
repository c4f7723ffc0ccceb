import multiprocessing
import os
import signal
import sys
from importlib.metadata import version

import dask
import pytest
from distributed import Client
from distributed.utils import get_mp_context
from hypothesis import HealthCheck, settings

from distsel.cli import main
from distsel.engine import _cache, local_cluster

if version("scikit-learn").startswith("1.6."):
    # Its estimator checks cannot be imported without this, where array-api-compat is installed.
    os.environ["SCIPY_ARRAY_API"] = "1"

# A script's background job starts with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest.register_assert_rewrite("tests.any_estimator")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def quick_workers():
    """Fork workers from a process that has done their imports, which take seconds."""
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        get_mp_context()
        packages = [f"{method}._blocks" for method in ("selection", "boost", "mkl", "lda")]
        packages += ["_base", "data._sums", "io.formats._zarr"]
        multiprocessing.set_forkserver_preload(["distributed", *(f"distsel.{p}" for p in packages)])
        yield


@pytest.fixture(autouse=True)
def no_stale_scheduler():
    """Dask's record of the current scheduler can outlive a client that several threads used."""
    with dask.config.set(scheduler=None):
        yield


@pytest.fixture(autouse=True)
def empty_ledger(monkeypatch):
    """An earlier test's traceback, or its in-process worker, may still hold blocks."""
    # A process counts the bytes of all its jobs in one place, which users have no need to reset.
    monkeypatch.setattr(_cache, "LEDGER", type(_cache.LEDGER)())


@pytest.fixture(scope="session")
def scheduler_address():
    """Two worker processes, shared by all tests that leave them unharmed."""
    with local_cluster(2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def client(scheduler_address):
    with Client(scheduler_address) as client:
        yield client


@pytest.fixture
def small_blocks():
    """Cut even a test's matrix into many blocks."""
    with dask.config.set({"distsel.block-size": 2000}):
        yield


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and returns its output. `.said` is its standard error."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        monkeypatch.setattr(sys, "argv", ["distsel", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        out, run.said = capsys.readouterr()
        assert stop.value.code == code, run.said
        return out

    return run
