"""Schedulers in a process of their own: bare, on another Python, or frozen."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from urllib.request import urlopen

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import pytest

import distsel
from distsel.engine import connect
from tests.cluster.methods import METHODS, assert_same_model, fit, in_mid_fit
from tests.cluster.programs import scheduler_process, worker_process
from tests.engine.test_job import wait_until

# cloudpickle rebuilds a function from its bytecode, which is what crashes another Python.
DIE_OF_BYTECODE_OR_DISTSEL = """
import os, sys

def check(event, arguments):
    if event in ("import", "pickle.find_class") and arguments[0].startswith("distsel"):
        os._exit(3)
    if event == "pickle.find_class" and arguments[1] in ("_make_function", "_builtin_type"):
        os._exit(4)

sys.addaudithook(check)
"""


@pytest.fixture(scope="module")
def bare_scheduler():
    with (
        scheduler_process(prelude=DIE_OF_BYTECODE_OR_DISTSEL) as (process, address),
        worker_process(address),
    ):
        yield process, address


def assert_fits_work_and_are_shown(address, store, methods):
    expected = {method: fit(method, store) for method in methods}
    with connect(scheduler=address) as client:
        models = {method: fit(method, store) for method in methods}
        from_memory = distsel.ForwardSVMSelector(30).fit(store.to_numpy(), store.labels)
        with urlopen(client.dashboard_link.replace("/status", "/distsel?part")) as page:
            assert page.read().count(b">finished<") == len(methods) + 1
    for method, model in [*models.items(), ("select", from_memory)]:
        assert_same_model(model, expected[method], store)


def test_a_scheduler_is_sent_no_bytecode_and_needs_no_distsel(bare_scheduler, store):
    process, address = bare_scheduler
    assert_fits_work_and_are_shown(address, store, METHODS)
    assert process.poll() is None


@pytest.mark.deployment
@pytest.mark.filterwarnings("ignore::distributed.versions.VersionMismatchWarning")
@pytest.mark.parametrize("python", os.environ.get("OTHER_PYTHONS", "").split())
def test_a_scheduler_may_run_on_another_python(python, store, tmp_path):
    """OTHER_PYTHONS lists them, by path or by version, with spaces between."""
    uv, other = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "bin/python"
    subprocess.run([*uv, "venv", "--python", python, tmp_path], check=True)
    packages = [f"distributed=={distributed.__version__}", "bokeh"]
    subprocess.run([*uv, "pip", "install", "--python", other, *packages], check=True)
    with scheduler_process(other) as (process, address), worker_process(address):
        assert_fits_work_and_are_shown(address, store, METHODS)
        assert process.poll() is None


def test_a_frozen_scheduler_is_given_up_after_the_stated_time(bare_scheduler, store, said):
    process, address = bare_scheduler
    try:
        with (
            dask.config.set({"distsel.scheduler-timeout": "1s"}),
            connect(scheduler=address),
            in_mid_fit(lambda: process.send_signal(signal.SIGSTOP)),
            pytest.raises(ConnectionError, match=f"{address}: no answer for 1 s"),
        ):
            fit("select", store)
    finally:
        process.send_signal(signal.SIGCONT)
    # asyncio complains of an abandoned task when it is collected.
    gc.collect()
    assert said == [
        f"distsel: the scheduler at {address} does not answer. Waiting up to 1 s for it..."
    ]


@pytest.mark.parametrize("step", ["labels", "frame", "predict"])
def test_dask_collections_do_not_wait_forever_for_a_frozen_scheduler(step, store):
    X, y = store.to_numpy()[:, :40], store.labels
    model = distsel.ForwardSVMSelector(2).fit(X, y)
    with (
        scheduler_process() as (process, address),
        dask.config.set({"distsel.scheduler-timeout": "1s"}),
        connect(scheduler=address),
    ):
        held = da.from_array(X).persist()
        steps = {
            "labels": lambda: model.fit(X, da.from_array(y)),
            "frame": lambda: model.fit(dd.from_array(X), y),
            "predict": lambda: model.predict(held),
        }
        process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(ConnectionError, match="no answer for 1 s"):
                steps[step]()
        finally:
            process.send_signal(signal.SIGCONT)


def test_a_scheduler_that_only_stalls_costs_no_worker(bare_scheduler, store, said):
    def stall():
        """The worker wakes last, so that the scheduler's first answer has no new heartbeat."""
        for pid, seconds in (process.pid, 3), (worker, 3.5):
            os.kill(pid, signal.SIGSTOP)
            threading.Timer(seconds, os.kill, [pid, signal.SIGCONT]).start()
        # Workers are looked at again once the last look is this old.
        time.sleep(0.3)

    process, address = bare_scheduler
    with dask.config.set({"distsel.worker-timeout": "2.5s"}), connect(scheduler=address) as client:
        (worker,) = client.run(os.getpid).values()
        with in_mid_fit(stall):
            model = fit("select", store)
    assert_same_model(model, fit("select", store), store)
    assert not said


def test_a_killed_scheduler_is_an_error_and_no_traceback(store, said):
    def kill_once_the_fit_waits():
        wait_until(lambda: said)
        process.kill()

    with scheduler_process() as (process, address):
        threading.Thread(target=kill_once_the_fit_waits).start()
        with (
            pytest.raises(ConnectionError, match="Lost the connection"),
            connect(scheduler=address),
        ):
            fit("select", store)
    assert said == ["distsel: the cluster has no running workers. Waiting for one..."]
