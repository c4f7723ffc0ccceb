import json
import subprocess
import sys

import numpy as np
import pytest

from distsel import write_matrix


def distsel(*arguments):
    command = [sys.executable, "-m", "distsel", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("select") / "genes.zarr"
    X = np.random.default_rng(0).normal(size=(200, 500))
    names = [f"g{j}" for j in range(500)]
    names[9], names[300] = "[bold]基因", "\x1b[2J"
    write_matrix(path, X, labels=2 * X[:, 300] - X[:, 9] > 0, feature_names=names)
    return path


def test_json_names_the_features_best_first_on_a_cluster(store, scheduler_address):
    result = distsel("select", store, "-k", 2, "--json", "--scheduler", scheduler_address)
    answer = json.loads(result.stdout)
    assert answer["features"] == ["\x1b[2J", "[bold]基因"]
    assert answer["weights"][0] > 0 > answer["weights"][1]
    assert "Dashboard: http://127.0.0.1" in result.stderr


def test_the_table_shows_names_as_text_with_workers_of_its_own(store):
    lines = distsel("select", store, "-k", 2, "--workers", 1).stdout.splitlines()
    assert [line.split()[:3] for line in lines[1:]] == [
        ["1", r"\x1b[2J", "300"],
        ["2", "[bold]基因", "9"],
    ]


def test_bad_input_gets_a_message_and_no_traceback(tmp_path):
    result = distsel("select", tmp_path / "absent.zarr", "-k", 2)
    assert (result.returncode, result.stdout) == (1, "")
    assert "absent.zarr" in result.stderr
    assert "Traceback" not in result.stderr
