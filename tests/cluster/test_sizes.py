"""Clusters that size themselves, and workers of different sizes."""

import signal
import threading
from contextlib import ExitStack

import dask
import numpy as np
import pytest
import zarr
from distributed import Client, get_worker

import distsel
from distsel.engine import Job, MemoryPlanError, connect, local_cluster
from tests.cluster.methods import METHODS, assert_same_model, fit, in_mid_fit
from tests.cluster.programs import worker_process
from tests.engine.test_job import wait_until

# Fits may use a twentieth of so low a limit. Dask would kill the worker for merely starting.
SMALL = {
    "memory_limit": "20MB",
    "config": {
        f"distributed.worker.memory.{step}": False
        for step in ("target", "spill", "pause", "terminate")
    },
}
SMALL_BUDGET = 1_000_000


@pytest.fixture
def adaptive():
    with connect(workers=0, threads_per_worker=1, dashboard_address="127.0.0.1:0") as client:
        client.cluster.adapt(minimum=0, maximum=2, interval="50ms")
        yield client


def test_an_adaptive_cluster_scales_up_from_zero_and_back(adaptive, store):
    counts = []
    with in_mid_fit(lambda: counts.append(len(adaptive.nthreads()))):
        model = fit("select", store)
    assert counts == [1]
    wait_until(lambda: not adaptive.nthreads())
    adaptive.close()
    assert_same_model(model, fit("select", store), store)


def test_a_large_placement_brings_more_workers(adaptive, small_blocks):
    source = distsel.open_matrix(np.ones((50, 500))).source
    with Job("test") as job:
        regions = job.split(source)
        sizes = np.full(len(regions), 2e9 / len(regions))
        placement = job.place(source, regions, kept_bytes=sizes)
        wait_until(lambda: len(placement.scan("count", lambda slots: len(list(slots)))) == 2)
    wait_until(lambda: not adaptive.nthreads())


def test_ctrl_c_while_waiting_withdraws_the_demand_for_workers(store):
    def interrupt():
        wait_until(lambda: scheduler.tasks)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with connect(workers=0, dashboard_address="127.0.0.1:0") as client:
        scheduler = client.cluster.scheduler
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt) as caught:
            fit("select", store)
        wait_until(lambda: not scheduler.tasks)
    assert caught.tb is not None, "an interactive session keeps the traceback, as we did here"


@pytest.fixture(scope="module")
def large_worker():
    with local_cluster(1, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster:
        yield cluster


@pytest.fixture
def large(large_worker):
    with Client(large_worker) as client:
        yield client


def bytes_by_worker(slots):
    return get_worker().address, sum(slot.data.take().nbytes for slot in slots)


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_small_worker_that_joins_gets_what_it_can_hold(large, tmp_path, in_memory):
    X = np.random.default_rng(0).normal(size=(100, 10_000))
    if in_memory:
        source = distsel.open_matrix(X).source
    else:
        source = distsel.open_matrix(zarr.array(X, store=tmp_path / "X", chunks=(100, 100))).source
    with dask.config.set({"distsel.block-size": "80kB"}), Job("test") as job:
        placement = job.place(source, job.split(source))
        assert len(placement.scan("measure", bytes_by_worker)) == 1
        with worker_process(large.scheduler.address, **SMALL) as small:
            wait_until(lambda: len(placement.scan("measure", bytes_by_worker)) == 2)
            shares = dict(placement.scan("measure", bytes_by_worker))
    assert sum(shares.values()) == X.nbytes
    assert SMALL_BUDGET / 2 < shares[small] <= SMALL_BUDGET


def test_no_fit_is_refused_for_a_small_worker_beside_a_large_one(large, store):
    X = np.random.default_rng(0).normal(size=(400, 1000))
    y = X[:, 0] > 0
    alone = {method: fit(method, store) for method in METHODS}
    tall = distsel.FisherDiscriminant().fit(X, y)
    with ExitStack() as stack:
        with in_mid_fit(
            lambda: stack.enter_context(worker_process(large.scheduler.address, **SMALL))
        ):
            joined = distsel.ForwardSVMSelector(30).fit(store.to_numpy(), store.labels)
        assert_same_model(joined, alone["select"], store)
        for method, expected in alone.items():
            assert_same_model(fit(method, store), expected, store)
        # Two matrices of 400 x 400 are more than the small worker has.
        beside = distsel.FisherDiscriminant().fit(X, y)
    np.testing.assert_allclose(beside.scalings_, tall.scalings_, atol=1e-8)


def test_a_matrix_that_the_remaining_workers_cannot_hold_is_an_error(store):
    def remove_large_worker():
        client.cluster.scale(0)
        wait_until(lambda: len(client.nthreads()) == 1)

    with (
        dask.config.set({"distsel.worker-timeout": "2s"}),
        connect(workers=1, dashboard_address="127.0.0.1:0") as client,
        worker_process(client.scheduler.address, **SMALL),
        in_mid_fit(remove_large_worker),
        pytest.raises(MemoryPlanError, match=r"share of this in-memory matrix needs 4\.58 MiB"),
    ):
        distsel.ForwardSVMSelector(30).fit(store.to_numpy(), store.labels)
