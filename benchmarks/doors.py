"""Every estimator through every kind of input, on four shapes, beside its fastest peer.

A cell is the peer's time over distsel's, on one thread. The peers need an array in memory, so for
Dask and zarr input their time includes loading it.
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import _door_peers as peers
import dask.array as da
import numpy as np
import pandas as pd
import zarr
from _common import best_time, print_row, run_parts, threads
from _selectors import Adelie
from scipy import sparse

import distsel
from distsel.engine import connect

SHAPES = {
    "tiny": (80, 40, 2),
    "wide": (400, 30_000, 2),
    "tall": (60_000, 120, 2),
    "12 classes": (1200, 1500, 12),
}
MOST_KERNEL_ROWS = 2500
# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1000)
"""
ESTIMATORS = {
    "select": (distsel.ForwardSVMSelector(peers.K), peers.filter_and_svm),
    "boost": (distsel.StumpBoostClassifier(peers.ROUNDS), peers.lightgbm_stumps),
    "mkl": (distsel.MultipleKernelSVC(), peers.closed_form_mkl),
    "lda": (distsel.FisherDiscriminant(), peers.discriminant),
}
WITHOUT_PEER = {
    "cross-validated": distsel.ForwardSVMSelectorCV(peers.K),
    "stability": distsel.StabilitySelector(),
    "cascade": distsel.CascadeClassifier(),
}


def simulate(n, d, n_classes, density=1.0):
    """Correlated, skewed columns, of which thirty depend on the class."""
    rng = np.random.default_rng(7)
    y, X = np.arange(n) % n_classes, rng.standard_normal((n, d), dtype=np.float32)
    X[:, 1:] += 0.6 * X[:, :-1]
    X[:, rng.choice(d, 30, replace=False)] += 0.5 * rng.normal(size=(n_classes, 30))[y]
    X = np.exp(X / 2)
    return (X if density == 1 else sparse.csr_matrix(X * (np.quantile(X[:9], 1 - density) < X))), y


def doors(X, folder):
    """Each kind of input, and the seconds that a peer takes to load it."""
    path = tempfile.mkdtemp(dir=folder)
    store, lazy = distsel.write_matrix(Path(path, "X"), X), da.from_array(X, chunks="16MB") + 0
    return {
        "NumPy": (X, 0),
        "pandas": (pd.DataFrame(X).add_prefix("f"), 0),
        "Dask": (lazy, best_time(lazy.compute)[0]),
        "zarr": (store, best_time(lambda: zarr.open_array(path, path="X/X")[:])[0]),
    }


def quickly(work):
    """The best of a few runs, or of two slow ones."""
    first, result = best_time(work, 1)
    return min(first, best_time(work, 1 if first > 0.1 else 4)[0]), result


def step_times(fit, X, y, steps, timer=quickly):
    seconds, model = timer(partial(fit, X, y))
    return [seconds, *(quickly(partial(getattr(model, step), X))[0] for step in steps[1:])]


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return peak


def compare(arguments, name, adelie, folder):
    estimator, peer = ESTIMATORS[name]
    steps = ["fit", "predict", "transform"][: 3 if name in ("select", "lda") else 2]

    def peer_times(X, y):
        times = step_times(
            peer, X, y, steps, partial(best_time, repeats=1) if X.shape[0] > 99 else quickly
        )
        if name == "select":
            times[0] = adelie.timed(X, y, peers.K, "gaussian", repeats=2)[0]
        return np.array(times)

    for shape in arguments.shapes:
        n, d, n_classes = SHAPES[shape]
        n = min(n, MOST_KERNEL_ROWS) if name == "mkl" else n
        (X, y), (few, _) = (
            simulate(n, d, n_classes),
            simulate(n, d, n_classes, 0.03 if n > 99 else 0.3),
        )
        theirs, inputs = peer_times(X, y), doors(X, folder)
        ours = {
            door: step_times(estimator.fit, given, y, steps) for door, (given, _) in inputs.items()
        }
        ratios = [(theirs + loading) / ours[door] for door, (_, loading) in inputs.items()]
        ratios.append(peer_times(few, y) / step_times(estimator.fit, few, y, steps))
        peak = peak_megabytes(partial(estimator.fit, X, y))
        for row, step in enumerate(steps):
            cells = (1e3 * ours["NumPy"][row], *(ratio[row] for ratio in ratios))
            print_row(name, shape, step, *cells, "" if row else f"{peak:.0f}")


def in_process(arguments):
    print_row(
        "method",
        "shape",
        "step",
        "NumPy, ms",
        "NumPy",
        "pandas",
        "Dask",
        "zarr",
        "sparse",
        "peak MB",
        header=True,
    )
    adelie = Adelie(arguments.adelie)
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.methods:
            compare(arguments, name, adelie, folder)


def on_workers(arguments):
    """Milliseconds for a fit with no cluster and on two workers."""
    every = {name: estimator for name, (estimator, _) in ESTIMATORS.items()} | WITHOUT_PEER
    X, y = simulate(*SHAPES["wide"])
    with tempfile.TemporaryDirectory() as folder:
        inputs = {door: given for door, (given, _) in doors(X, folder).items()}
        inputs["sparse"] = simulate(*SHAPES["wide"], 0.03)[0]
        print_row(
            "method",
            "one thread, NumPy, ms",
            *(f"two workers, {door}" for door in inputs),
            header=True,
        )
        alone = {name: quickly(partial(each.fit, X, y))[0] for name, each in every.items()}
        with connect(workers=2):
            for name, each in every.items():
                times = [quickly(partial(each.fit, given, y))[0] for given in inputs.values()]
                print_row(name, *(round(1e3 * seconds) for seconds in (alone[name], *times)))


def commands(arguments):
    """Whole processes on a 200 x 2,000 CSV. The first run ever must compile its loops."""
    X, y = simulate(200, 2000, 2)
    script = "import pandas, sklearn.discriminant_analysis as m; t = pandas.read_csv('x.csv');"
    script += "m.LinearDiscriminantAnalysis().fit(t.iloc[:, :-1], t.label)"
    lines = [
        "--help",
        "info x.csv",
        "convert x.csv x.zarr --overwrite",
        "select x.csv -k 10",
        "select x.csv",
        "select x.csv --out results --overwrite",
    ]
    lines += [
        f"fit {method} x.csv --out {method} --overwrite"
        for method in ("lda", "mkl", "boost", "cascade")
    ]
    print_row("command", "first run, s", "later, s", "peak MB", header=True)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(X).add_prefix("f").assign(label=y).to_csv(Path(folder, "x.csv"), index=False)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "compiled"))}

        def run(*words):
            command = [sys.executable, "-c", MEASURE, sys.executable, *words]
            seconds, peak = subprocess.check_output(command, cwd=folder, env=environment).split()
            return float(seconds), int(peak)

        for line in [*lines, "predict results x.csv"]:
            words = ["-m", "distsel", *line.split()]
            print_row(f"`{line.removesuffix(' --overwrite')}`", run(*words)[0], *run(*words))
        print_row("a script with pandas and scikit-learn's discriminant", "", *run("-c", script))


def configure(parser):
    parser.add_argument("--adelie", help="a Python that has adelie")
    parser.add_argument("--methods", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threads(1):
        run_parts(
            __doc__, {part.__name__: part for part in (in_process, on_workers, commands)}, configure
        )
