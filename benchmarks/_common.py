"""What the benchmarks share: arguments, the public data sets, timing and tables."""

import argparse
import json
import os
import time
from contextlib import contextmanager
from pathlib import Path

import dask
import numpy as np
import psutil
from scipy import sparse
from sklearn.model_selection import StratifiedShuffleSplit
from threadpoolctl import threadpool_limits

WIDE_SETS = (
    "arcene",
    "basehock",
    "colon_alon",
    "dexter",
    "dorothea",
    "isolet",
    "leukemia_golub",
    "mfeat",
    "orl",
    "prostate_singh",
    "srbct_khan",
)


def run_parts(description, parts, configure=None):
    """A command line that runs the named parts of a benchmark. Each is `part(arguments)`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder with matrices/, images/ and files/")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    if configure:
        configure(parser)
    arguments = parser.parse_intermixed_args()
    for name in arguments.parts or parts:
        print(f"\n## {name}\n", flush=True)
        parts[name](arguments)


def load(data, name):
    """X (CSC if it is mostly zeros) and y of a set in `data`/matrices."""
    with np.load(data / "matrices" / f"{name}.npz") as stored:
        X, y = stored["X"], stored["y"]
    return (sparse.csc_array(X) if np.count_nonzero(X) < 0.1 * X.size else X), y


def simulate(n, d, n_classes, density=1.0):
    """Correlated, skewed columns, of which thirty depend on the class."""
    rng = np.random.default_rng(7)
    y, X = np.arange(n) % n_classes, rng.standard_normal((n, d), dtype=np.float32)
    X[:, 1:] += 0.6 * X[:, :-1]
    X[:, rng.choice(d, 30, replace=False)] += 0.5 * rng.normal(size=(n_classes, 30))[y]
    X = np.exp(X / 2)
    return (X if density == 1 else sparse.csr_matrix(X * (np.quantile(X[:9], 1 - density) < X))), y


def splits(y, count, seed=0):
    """Stratified splits with 70% of the rows for training."""
    return StratifiedShuffleSplit(count, test_size=0.3, random_state=seed).split(y, y)


@contextmanager
def threads(count=1):
    """Limit distsel, BLAS and OpenMP alike."""
    with dask.config.set(num_workers=count), threadpool_limits(count):
        yield


def hold_to_one_core(client):
    """A worker reads ahead on a second thread. Each gets one core, as if it were a machine."""
    pids = client.run(os.getpid).values()
    for pid, core in zip(pids, sorted(os.sched_getaffinity(0)), strict=False):
        for thread in psutil.Process(pid).threads():
            os.sched_setaffinity(thread.id, {core})


def best_time(function, repeats=3):
    """The least of several timings, in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def remembered(folder, name, function):
    """What `function()` returns, kept as JSON under this name if there is a folder for it."""
    if folder is None:
        return function()
    file = folder / f"{name}.json"
    if not file.exists():
        text = json.dumps(function())
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return json.loads(file.read_text())


def peak_megabytes():
    # getrusage would count the peak of the process that this one was forked from.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) // 1000


def ratio(value):
    """The peer's time over ours, with a loss in bold."""
    return (
        f"**{value:.2f}**" if value < 0.995 else f"{value:.1f}" if value < 9.95 else f"{value:.0f}"
    )


def print_row(*cells, header=False):
    """One row of a Markdown table."""
    texts = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)
    if header:
        print("|" + "---|" * len(cells))
