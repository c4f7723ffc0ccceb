import gc
import signal
import subprocess
import sys

import numpy as np
import pytest

import distsel
from tests.cluster.methods import METHODS, assert_same_model, before_each_scan, fit
from tests.engine.test_job import kept_bytes, wait_until

ITERATIVE = [name for name, estimator in METHODS.items() if hasattr(estimator, "checkpoint_dir")]

KILLED_DRIVER = """
import os, signal, sys
from distributed import Client
import distsel
from tests.cluster.methods import before_each_scan, fit

method, address, path, folder = sys.argv[1:]
def die(scan):
    if os.path.exists(f"{folder}/checkpoint.npz"):
        os.kill(os.getpid(), signal.SIGKILL)
with Client(address), before_each_scan(die):
    fit(method, distsel.open_matrix(path), checkpoint_dir=folder)
"""


@pytest.mark.parametrize("method", ["select", "stability"])
def test_a_killed_driver_leaves_nothing_behind_and_the_fit_resumes(method, client, store, tmp_path):
    stored = distsel.write_matrix(tmp_path / "X.zarr", store)
    arguments = [method, client.scheduler.address, tmp_path / "X.zarr", tmp_path / "rounds"]
    driver = subprocess.run([sys.executable, "-c", KILLED_DRIVER, *arguments], check=False)
    assert driver.returncode == -signal.SIGKILL
    wait_until(
        lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
    )
    wait_until(lambda: client.run(gc.collect) and not any(client.run(kept_bytes).values()))

    with before_each_scan(lambda _: None) as scans:
        resumed = fit(method, stored, checkpoint_dir=tmp_path / "rounds")
    assert scans.count("rank features") == resumed.n_passes_ - 1
    assert_same_model(resumed, fit(method, store), store)


@pytest.mark.parametrize("method", ITERATIVE)
def test_a_fit_that_is_stopped_after_every_round_reaches_the_same_model(method, store, tmp_path):
    checkpoint, stops, model = tmp_path / "checkpoint.npz", 0, None

    def saved():
        return checkpoint.exists() and checkpoint.read_bytes()

    def stop_once_saved(scan):
        if saved() != before:
            raise InterruptedError

    while model is None:
        before = saved()
        try:
            with before_each_scan(stop_once_saved):
                model = fit(method, store, checkpoint_dir=tmp_path)
        except InterruptedError:
            stops += 1
    assert stops > 0
    assert_same_model(model, fit(method, store), store)


def test_a_checkpoint_of_another_fit_is_refused(store, tmp_path):
    X, y = store.to_numpy(), store.labels
    weights = {np.True_: 2.0}
    selector = distsel.ForwardSVMSelector(5, class_weight=weights, checkpoint_dir=tmp_path).fit(
        X, y
    )
    changed = X.copy()
    changed[77, 1001] += 1e-9
    for arguments, difference in [
        ((changed, y), "data"),
        ((X, np.roll(y, 1)), "labels"),
        ((X, y, np.arange(1, 151)), "sample weights"),
    ]:
        with pytest.raises(ValueError, match=f"different {difference}\\."):
            selector.fit(*arguments)
    with pytest.raises(ValueError, match="different setting C"):
        selector.set_params(C=1.0).fit(X, y)
    assert len(selector.set_params(C="auto", verbose=True).fit(store, y).selected_) == 5


def test_a_damaged_checkpoint_is_refused(store, tmp_path):
    fit("select", store, checkpoint_dir=tmp_path)
    checkpoint = tmp_path / "checkpoint.npz"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    with pytest.raises(ValueError, match="damaged"):
        fit("select", store, checkpoint_dir=tmp_path)
