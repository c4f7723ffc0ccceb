"""What a terminal shows when a command with workers is interrupted, or loses one."""

import os
import signal
import sys

import psutil
import pytest

import distsel
from tests.cluster.programs import running
from tests.engine.test_job import wait_until


def workers_of(process):
    children = psutil.Process(process.pid).children()
    return [child for child in children if "--multiprocessing-fork" in child.cmdline()]


@pytest.fixture
def boosting(store, tmp_path):
    """A fit that would never end, in a process group of its own as in a terminal."""
    distsel.write_matrix(tmp_path / "X.zarr", store)
    line = "fit boost X.zarr --workers 2 --out m --set n_estimators=999999 --set checkpoint_dir=."
    command = [sys.executable, "-m", "distsel", *line.split()]
    with (
        (tmp_path / "said").open("w") as said,
        running(command, cwd=tmp_path, stderr=said, process_group=0) as process,
    ):
        yield process


def test_a_lost_worker_and_ctrl_c_are_one_line_each(boosting, tmp_path):
    def said():
        return (tmp_path / "said").read_text().partition("Dashboard: ")[2].splitlines()[1:]

    wait_until((tmp_path / "checkpoint.npz").exists, 120)
    workers_of(boosting)[0].kill()
    # Its replacement is then still importing its libraries, while the other worker scans.
    wait_until(lambda: said() and len(workers_of(boosting)) == 2)
    workers = workers_of(boosting)
    os.killpg(boosting.pid, signal.SIGINT)

    assert boosting.wait(60) == 130
    lost, interrupted = said()
    assert lost.startswith("distsel: lost the worker at tcp://127.0.0.1:")
    assert interrupted == "Interrupted."
    assert not any(worker.is_running() for worker in workers)
