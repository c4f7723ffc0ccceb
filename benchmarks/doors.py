"""Every estimator through every kind of input, on four shapes, beside its fastest peer.

A cell is the peer's time over distsel's. The peer has one thread and an array in memory, so for
Dask and zarr input its time includes loading that. distsel has one thread, and then two workers,
against which the peer is charged with sending its array to one of them in a single task.
"""

import argparse
import tempfile
import tracemalloc
import warnings
from contextlib import nullcontext
from functools import partial
from itertools import product
from pathlib import Path

import _door_peers as peers
import dask.array as da
import numpy as np
import pandas as pd
import zarr
from _common import best_time, print_row, ratio, simulate, threads
from _selectors import Adelie
from distributed import Client, wait
from scipy.sparse import issparse

import distsel
from distsel.engine import local_cluster

SHAPES = {
    "tiny": (80, 40, 2),
    "wide": (400, 30_000, 2),
    "tall": (60_000, 120, 2),
    "12 classes": (1200, 1500, 12),
}
DOORS = ("NumPy", "pandas", "Dask", "zarr", "sparse")
MOST_KERNEL_ROWS = 2500
RESAMPLES = 20
ESTIMATORS = {
    "select": distsel.ForwardSVMSelector(peers.K),
    "cv": distsel.ForwardSVMSelectorCV(peers.K),
    "stability": distsel.StabilitySelector(5, n_resamples=RESAMPLES, n_permutations=1),
    "boost": distsel.StumpBoostClassifier(peers.ROUNDS),
    "cascade": distsel.CascadeClassifier(3),
    "mkl": distsel.MultipleKernelSVC(),
    "lda": distsel.FisherDiscriminant(),
}


def quickly(work):
    """The least time of up to thirty runs, or fewer if they are slow; and the result."""
    first, result = best_time(work, 1)
    times = []
    while first < 2 and sum(times) < 0.2 and len(times) < 30:
        times.append(best_time(work, 1)[0])
    return min([first, *times]), result


def step_times(estimator, X, y, steps):
    # The first fit may have loops to compile, which commands.py times.
    seconds, _ = quickly(partial(estimator.fit(X, y).fit, X, y))
    return [seconds, *(quickly(partial(getattr(estimator, step), X))[0] for step in steps[1:])]


def fit_peer(name, X, y, adelie):
    """The seconds for the peer's fit, and what then predicts and transforms."""
    if name in ("mkl", "lda"):
        return quickly(
            partial(peers.discriminant if name == "lda" else peers.closed_form_mkl, X, y)
        )
    model, repeats = peers.filter_and_svm(X, y), 30 if len(y) < 100 else 3
    if name in ("boost", "cascade"):
        count = peers.ROUNDS if name == "boost" else peers.count_stumps(ESTIMATORS[name].fit(X, y))
        seconds, stumps = quickly(partial(peers.lightgbm_stumps, X, y, count))
        model.predict = stumps.predict
    elif name == "stability":
        half = np.arange(len(y)) // (y.max() + 1) % 2 == 0
        drawing, rows = quickly(
            lambda: X[half].tocsc() if issparse(X) else np.asfortranarray(X[half])
        )
        fitting, _ = adelie.timed(rows, y[half], 5, "gaussian", repeats=repeats)
        seconds = RESAMPLES * (drawing + fitting)
    else:
        seconds, _ = adelie.timed(X, y, peers.K, "gaussian", repeats=repeats, folds=name == "cv")
    return seconds, model


def peer_times(name, X, few, y, steps, adelie):
    """A row for each door. Only to predict and transform does the peer get the DataFrame."""
    dense, sparse = (fit_peer(name, values, y, adelie) for values in (X, few))
    array, frame, csr = (
        [seconds, *(quickly(partial(getattr(model, step), given))[0] for step in steps[1:])]
        for (seconds, model), given in [(dense, X), (dense, as_frame(X)), (sparse, few)]
    )
    return np.array([array, frame, array, array, csr])


def as_frame(X):
    return pd.DataFrame(X).add_prefix("f")


def doors(X, few, store, client=None):
    """Each kind of input, and the seconds that go by before a peer has it."""

    def sending(values):
        if client is None:
            return 0
        return quickly(lambda: client.submit(type, client.scatter(values, hash=False)).result())[0]

    lazy = da.from_array(X, chunks="16MB") + 0
    if client:
        wait(lazy := lazy.persist())
    reading, _ = quickly(lambda: zarr.open_array(store, path="X")[:])
    return [
        (X, sending(X)),
        (as_frame(X), sending(X)),
        (lazy, quickly(lazy.compute)[0]),
        (distsel.open_matrix(store), reading + sending(0)),
        (few, sending(few)),
    ]


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return round(peak)


def compare(name, shape, adelie, cluster):
    estimator, (n, d, n_classes) = ESTIMATORS[name], SHAPES[shape]
    steps = [step for step in ("fit", "predict", "transform") if hasattr(estimator, step)]
    n = min(n, MOST_KERNEL_ROWS) if name == "mkl" else n
    X, y = simulate(n, d, n_classes)
    few, _ = simulate(n, d, n_classes, 0.03 if n > 99 else 0.3)
    theirs = peer_times(name, X, few, y, steps, adelie)

    def through(inputs):
        ours = [step_times(estimator, given, y, steps) for given, _ in inputs]
        delays = np.array([[seconds] * len(steps) for _, seconds in inputs], float)
        # A fitted peer is at the driver, as is input that is in memory.
        delays[[DOORS.index(door) for door in ("NumPy", "pandas", "sparse")], 1:] = 0
        return ours[0], (theirs + delays) / ours

    with tempfile.TemporaryDirectory() as folder:
        distsel.write_matrix(store := Path(folder, "X"), X)
        seconds, ratios = through(doors(X, few, store))
        peak = peak_megabytes(partial(estimator.fit, X, y))
        if cluster:
            with Client(cluster) as client:
                ratios = np.vstack([ratios, through(doors(X, few, store, client))[1]])
    for step, time, row in zip(steps, seconds, ratios.T, strict=True):
        print_row(name, shape, step, 1e3 * time, peak if step == "fit" else "", *map(ratio, row))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adelie", help="a Python that has adelie")
    parser.add_argument("--methods", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--no-cluster", action="store_true")
    arguments = parser.parse_args()
    adelie = Adelie(arguments.adelie)
    workers = nullcontext() if arguments.no_cluster else local_cluster(2, threads_per_worker=1)
    warnings.simplefilter("ignore")
    with threads(1), workers as cluster:
        remote = [f"workers: {door}" for door in DOORS if cluster]
        print_row("method", "shape", "step", "ms", "peak MB", *DOORS, *remote, header=True)
        for name, shape in product(arguments.methods, arguments.shapes):
            # A cascade tells one class from the rest.
            if name != "cascade" or SHAPES[shape][2] == 2:
                compare(name, shape, adelie, cluster)


if __name__ == "__main__":
    main()
