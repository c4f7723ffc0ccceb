"""Real worker processes that die, freeze, leave and join in the middle of a fit."""

import gc
import os
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pytest
from distributed import Client, get_task_stream

import distsel
from distsel.engine import Job, local_cluster
from tests.cluster.methods import METHODS, assert_same_model, before_each_scan, fit, in_mid_fit
from tests.engine.test_job import kept_bytes, wait_until


@pytest.fixture(scope="module")
def cluster():
    # By default, 15 s after a kill Dask closes that worker's nanny if it is restarting again.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        local_cluster(2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster,
    ):
        yield cluster


@pytest.fixture(scope="module")
def expected(store):
    """Each method's model with no cluster, and the fewest scans that it takes on one."""
    results = {}
    for method in METHODS:
        with before_each_scan(lambda _: None) as scans:
            results[method] = fit(method, store), len(scans) - scans.count("fetch features")
    return results


@pytest.fixture
def client(cluster, expected):
    with Client(cluster) as client, dask.config.set({"distsel.block-size": "300kB"}):
        cluster.scale(2)
        client.wait_for_workers(2)
        yield client
        assert_nothing_is_left(client)


def assert_nothing_is_left(client):
    wait_until(
        lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
    )
    wait_until(lambda: client.run(gc.collect) and not any(client.run(kept_bytes).values()))


@pytest.mark.parametrize("method", METHODS)
def test_a_killed_worker_does_not_change_the_model(method, client, store, expected, said):
    model, n_scans = expected[method]
    rng = random.Random(method)
    moment, delay = rng.randrange(n_scans - 1), rng.uniform(0, 0.01)
    pids = client.run(os.getpid)
    victim = rng.choice(sorted(pids))
    killer = threading.Timer(delay, os.kill, (pids[victim], signal.SIGKILL))
    with before_each_scan(lambda scan: scan == moment and killer.start()):
        survivor = fit(method, store)
    assert victim not in client.nthreads()
    assert_same_model(survivor, model, store)
    assert said == [f"distsel: lost the worker at {victim}. The fit goes on with the others."]
    client.wait_for_workers(2)


def test_an_in_memory_matrix_is_sent_again_when_every_worker_restarts(client, store, expected):
    with in_mid_fit(lambda: client.restart_workers(list(client.nthreads()))):
        model = distsel.ForwardSVMSelector(30).fit(store.to_numpy(), store.labels)
    assert_same_model(model, expected["select"][0], store)


def test_a_frozen_worker_is_passed_over(client, store, expected, said):
    address, pid = min(client.run(os.getpid).items())
    try:
        with (
            dask.config.set({"distsel.worker-timeout": "1.5s"}),
            in_mid_fit(lambda: os.kill(pid, signal.SIGSTOP)),
        ):
            model = fit("select", store)
    finally:
        os.kill(pid, signal.SIGCONT)
    gc.collect()
    assert said == [f"distsel: lost the worker at {address}. The fit goes on with the others."]
    assert_same_model(model, expected["select"][0], store)


def test_workers_that_pause_for_memory_are_relieved_of_their_blocks(client, store, expected):
    def pause_until_empty(dask_worker):
        manager = dask_worker.memory_manager
        usual, manager.memory_pause_fraction = manager.memory_pause_fraction, 1e-6

        def resume():
            wait_until(lambda: not dask_worker.data)
            manager.memory_pause_fraction = usual

        threading.Thread(target=resume).start()

    def pause():
        client.run(pause_until_empty)
        wait_until(
            lambda: all(
                client.run(lambda dask_worker: dask_worker.status.name == "paused").values()
            )
        )

    with in_mid_fit(pause):
        assert_same_model(fit("select", store), expected["select"][0], store)


def test_a_retired_worker_hands_over_and_a_late_one_takes_its_share(cluster, client, store):
    def count_columns(slots):
        return sum(slot.data.shape[1] for slot in slots)

    def shares():
        time.sleep(0.3)
        return sorted(placement.scan("count", count_columns))

    with Job("test") as job:
        placement = job.place(store.source, job.split(store.source))
        even = shares()
        cluster.scale(1)
        assert sum(placement.scan("count", count_columns)) == 4000
        wait_until(lambda: shares() == [4000])
        cluster.scale(2)
        wait_until(lambda: len(shares()) == 2)
        assert shares() == even
    assert even[0] > 1800


def test_constants_are_sent_once_and_reach_a_worker_that_replaces_another(cluster, client, store):
    weights = np.random.default_rng(0).random(store.shape[0])

    def weighted_total(slots):
        return sum((slot.constants["weights"] @ slot.source.read()).sum() for slot in slots)

    def count_scans(slots):
        # A copy that came with each task would forget the scans before.
        seen = next(slots).constants["seen"]
        seen.append(None)
        return len(seen)

    total = pytest.approx((weights @ store.source.read()).sum())
    with Job("test") as job:
        constants = {"weights": weights, "seen": []}
        placement = job.place(store.source, job.split(store.source), constants=constants)
        assert [placement.scan("count", count_scans) for _ in range(2)] == [[1, 1], [2, 2]]
        assert sum(placement.scan("add", weighted_total)) == total
        client.restart_workers(list(client.nthreads())[:1])
        wait_until(lambda: len(placement.scan("add", weighted_total)) == 2)
        assert sum(placement.scan("add", weighted_total)) == total


def test_a_cluster_with_no_workers_waits_and_says_so(cluster, client, store, expected, caplog):
    caplog.set_level("WARNING")
    cluster.scale(0)
    wait_until(lambda: not client.nthreads())
    with ThreadPoolExecutor() as pool:
        fitting = pool.submit(fit, "select", store)
        wait_until(lambda: "Waiting for one" in caplog.text)
        cluster.scale(2)
        assert_same_model(fitting.result(), expected["select"][0], store)
    client.wait_for_workers(2)


def test_ctrl_c_frees_what_the_job_held(client, store):
    def sleep(slots):
        return [slot.data.shape for slot in slots], time.sleep(1)

    threading.Timer(0.5, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt) as caught, Job("test") as job:
        job.place(store.source, job.split(store.source)).scan("sleep", sleep)
    assert_nothing_is_left(client)
    assert caught.tb is not None, "an interactive session keeps the traceback, as we did here"


def test_two_jobs_share_a_cluster_without_mixing(client, store, expected):
    reversed_store = store[:, ::-1]
    with ThreadPoolExecutor() as pool, get_task_stream() as tasks:
        first, second = pool.map(fit, ["select"] * 2, [store, reversed_store])
    assert tasks.data
    assert list(first.selected_) == list(expected["select"][0].selected_)
    assert list(3999 - second.selected_) == list(first.selected_)


def test_fits_inside_tasks_on_every_thread_do_not_deadlock(client, store, expected):
    futures = [client.submit(fit, "select", store, pure=False) for _ in range(3)]
    for model in client.gather(futures):
        assert_same_model(model, expected["select"][0], store)
    client.cancel(futures)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: setattr(sys.modules["distsel"], "__version__", "0.0"), "has distsel 0.0"),
        (lambda: sys.modules.update(distsel=None), "cannot import distsel"),
    ],
)
def test_a_worker_without_this_distsel_is_named_before_any_work(client, store, spoil, message):
    client.run(exec, "import distsel, sys; sys.saved = distsel, distsel.__version__")
    client.run(spoil, workers=[min(client.nthreads())])
    try:
        with pytest.raises(RuntimeError, match=message):
            fit("select", store)
    finally:
        restore = "import sys; m, v = sys.saved; m.__version__ = v; sys.modules['distsel'] = m"
        client.run(exec, restore)


def test_a_lost_scheduler_is_a_clear_error(store):
    with (
        local_cluster(1, processes=False, protocol="tcp", dashboard_address="127.0.0.1:0") as own,
        Client(own.scheduler_address, timeout=1),
        in_mid_fit(lambda: own.close()),
        pytest.raises(ConnectionError, match="Lost the connection to the Dask scheduler"),
    ):
        fit("select", store)
