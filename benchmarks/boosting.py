"""StumpBoostClassifier against LightGBM, XGBoost and scikit-learn's AdaBoost."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from _common import WIDE_SETS, best_time, load, print_row, run_parts, splits, threads
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier

import distsel
from distsel import CascadeClassifier, StumpBoostClassifier
from distsel.engine import Placement, connect

ROUNDS = 200
NARROW_SETS = ("ionosphere", "liver", "madelon", "pima", "sonar", "wpbc")
MANY_CLASSES = ("srbct_khan", "mfeat", "isolet", "orl")
FIRST_FIT = """
import time, numpy as np, scipy.sparse as sparse, distsel
X, y = np.random.default_rng(0).standard_normal((400, 5000), "f4"), np.arange(400) % 2
X, model = {}, distsel.StumpBoostClassifier(30)
start = time.perf_counter()
model.fit(X, y)
print(time.perf_counter() - start)
"""
FIRST_INPUTS = {
    "small: 400 x 1,000": "X[:, :1000]",
    "large and sparse": "sparse.csr_array(X * (X > 0.5))",
    "large, float32": "X",
    "large, skewed": "np.exp(2 * X)",
    "large, int8": "(X > 0).astype('i1')",
    "large, with missing cells": "np.where(X > 2, np.nan, X)",
}


def planted(n, d, seed=0):
    """Gaussian columns, of which 50 decide the class together, with noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d), np.float32)
    signal = X[:, rng.choice(d, 50, replace=False)] @ rng.normal(size=50)
    return X, (signal + 2 * rng.normal(size=n) > 0).astype(int)


def genotypes(n, d):
    X, y = planted(n, d)
    return (X > 0).astype(np.int8) + (X > 1.2), y


def skewed(n, d):
    X, y = planted(n, d)
    return np.where(X > -0.5, np.exp(2 * X), 0), y


def words(n, d):
    X, y = planted(n, d)
    return sparse.csr_array(X > 2, dtype="f4"), y


def holed(n, d):
    X, y = planted(n, d)
    X[np.random.default_rng(1).random(X.shape) < 0.05] = np.nan
    return X, y


def classes(n, d, n_classes):
    X, y = planted(n, d)[0], np.arange(n) % n_classes
    X[:, :30] += np.random.default_rng(1).normal(size=(n_classes, 30))[y]
    return X, y


MADE = {
    "wide": partial(planted, 5000, 8000),
    "tall": partial(planted, 500_000, 200),
    "genotypes": partial(genotypes, 2000, 10_000),
    "skewed": partial(skewed, 3000, 2000),
    "binary": partial(words, 5000, 3000),
    "missing": partial(holed, 2000, 1500),
    "flat": partial(planted, 50, 100_000),
    "50 classes": partial(classes, 2500, 400, 50),
}


def data_set(arguments, name):
    X, y = MADE[name]() if name in MADE else load(arguments.data, name)
    return X, np.unique(y, return_inverse=True)[1]


def as_floats(X):
    return sparse.csr_matrix(X, dtype="f4") if sparse.issparse(X) else X.astype("f4", copy=False)


def peer_rounds(y):
    """As many stumps in all: with many classes, a peer's round grows one for each."""
    return ROUNDS // (y.max() + 1) if y.max() > 1 else ROUNDS


def fit_lightgbm(X, y, depth):
    import lightgbm

    n_classes = y.max() + 1
    many = {"objective": "multiclass", "num_class": n_classes} if n_classes > 2 else {}
    options = {"objective": "binary", "num_threads": 1, "verbose": -1}
    shape = {"max_depth": depth, "num_leaves": 2**depth}
    return lightgbm.train(options | shape | many, lightgbm.Dataset(X, y), peer_rounds(y))


def fit_xgboost(X, y, depth):
    import xgboost

    return xgboost.XGBClassifier(n_estimators=peer_rounds(y), max_depth=depth, n_jobs=1).fit(X, y)


def least_time(function):
    """Fits of a second or more are timed once, and quicker ones several times."""
    seconds = best_time(function, 1)[0]
    return seconds if seconds > 1 else min(seconds, best_time(function, 2 + 7 * (seconds < 0.1))[0])


def speed(arguments, names):
    peers = {"LightGBM": fit_lightgbm, "XGBoost": fit_xgboost}
    peers = {name: fit for name, fit in peers.items() if name in arguments.peers}
    print_row("data", "shape", "rounds", "distsel, s", *peers, "AdaBoost", "lead", header=True)
    for name in arguments.sets or names:
        X, y = data_set(arguments, name)
        floats, depth = as_floats(X), arguments.depth
        with threads(1):
            model = StumpBoostClassifier(ROUNDS, max_depth=depth)
            clone(model).set_params(n_estimators=2).fit(X, y)
            ours = least_time(partial(model.fit, X, y))
            times = [least_time(partial(fit, floats, y, depth)) for fit in peers.values()]
            few, adaboost = 1 if X.size > 10**7 else 5, float("nan")
            if "AdaBoost" in arguments.peers:
                tree = DecisionTreeClassifier(max_depth=depth)
                fit = partial(AdaBoostClassifier(tree, n_estimators=few).fit, floats, y)
                adaboost = least_time(fit) * ROUNDS / few
        lead = min([*times, adaboost]) / ours
        shape = f"{X.shape[0]:,} x {X.shape[1]:,}"
        print_row(name, shape, len(model.stumps_), ours, *times, adaboost, lead)


def mean_accuracy(model, X, y, n_splits):
    scores = []
    for train, test in splits(y, n_splits):
        predicted = clone(model).fit(X[train], y[train]).predict(X[test])
        scores.append(balanced_accuracy_score(y[test], predicted))
    return 100 * np.mean(scores)


def compare(arguments, names, models, n_splits):
    print_row("data", *models, header=True)
    table = []
    for name in arguments.sets or names:
        X, y = data_set(arguments, name)
        with threads(1):
            table.append([mean_accuracy(model, X, y, n_splits) for model in models.values()])
        print_row(name, *table[-1])
    print_row("mean", *np.mean(table, axis=0))


def accuracy(arguments):
    models = {"distsel": StumpBoostClassifier(50), "AdaBoost": AdaBoostClassifier(random_state=0)}
    compare(arguments, (*WIDE_SETS, *NARROW_SETS), models, 3)


def trees(arguments):
    """Depth two. LightGBM's classes are balanced like ours, and its leaves fit the small sets."""
    from lightgbm import LGBMClassifier

    print_row("data", "stumps", "trees", "LightGBM", header=True)
    table = []
    for name in arguments.sets or (*WIDE_SETS, *NARROW_SETS):
        X, y = data_set(arguments, name)
        leaf = min(20, len(y) // (6 * (y.max() + 1)) + 1)
        options = {"class_weight": "balanced", "min_child_samples": leaf, "verbose": -1}
        peer = LGBMClassifier(max_depth=2, n_estimators=peer_rounds(y), n_jobs=1, **options)
        models = [StumpBoostClassifier(ROUNDS, max_depth=depth) for depth in (1, 2)]
        with threads(1):
            table.append([mean_accuracy(model, as_floats(X), y, 3) for model in (*models, peer)])
        print_row(name, *table[-1])
    print_row("mean", *np.mean(table, axis=0))


def defaults(arguments):
    names = [name for name in (*WIDE_SETS, *NARROW_SETS) if name not in MANY_CLASSES]
    for model in StumpBoostClassifier(ROUNDS), CascadeClassifier():
        models = {
            label: clone(model).set_params(screen_error=screen, rebalance=rebalance)
            for label, screen, rebalance in [
                (type(model).__name__, None, False),
                ("screen 0.4", 0.4, False),
                ("rebalance", None, True),
            ]
        }
        compare(arguments, names, models, 5)


def classes_apart(arguments):
    """SAMME and one against the rest, cross-validated within training rows of a few classes."""
    print_row("classes", "samme", "ovr", header=True)
    rng, folds = np.random.default_rng(0), StratifiedKFold(3, shuffle=True, random_state=0)
    models = [StumpBoostClassifier(ROUNDS, multi_class=way) for way in ("samme", "ovr")]
    for count in 3, 4:
        table = []
        for name in MANY_CLASSES:
            X, y = data_set(arguments, name)
            for seed in range(3):
                rows = np.flatnonzero(np.isin(y, rng.choice(y.max() + 1, count, replace=False)))
                rows = rows[next(splits(y[rows], 1, seed))[0]]
                score = partial(cross_val_score, cv=folds, scoring="balanced_accuracy")
                table.append([score(model, X[rows], y[rows]).mean() for model in models])
        print_row(count, *(100 * np.mean(table, axis=0)))


def first_fit(_):
    """In a new process, with an empty cache of compiled loops and then with a full one."""
    print_row("input", "first fit ever, s", "first in a process, s", header=True)
    for name, change in FIRST_INPUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", FIRST_FIT.format(change)]
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            print_row(
                name, *(float(subprocess.check_output(command, env=environment)) for _ in "12")
            )


def memory(_):
    print_row("shape", "peak bytes a cell, whole fit", header=True)
    for name in "wide", "tall":
        X, y = MADE[name]()
        with threads(1):
            StumpBoostClassifier(2).fit(X, y)
            tracemalloc.start()
            StumpBoostClassifier(30).fit(X, y)
        print_row(name, tracemalloc.get_traced_memory()[1] / X.size)
        tracemalloc.stop()


def cluster(_):
    """The same stores on one local thread and on one and two worker processes."""
    shapes = [(200, 5000), (2000, 10_000), (5000, 80_000)]
    with tempfile.TemporaryDirectory() as folder:
        stores = []
        for n, d in shapes:
            X, y = planted(n, d)
            stores.append(distsel.write_matrix(Path(folder) / f"{d}.zarr", X, labels=y))
            del X
        print_row("workers", "shape", "fit, s", "passes", "ms a pass", header=True)
        for workers in None, 1, 2:
            with connect(workers, threads_per_worker=1, memory_limit="10GB"), threads(1):
                StumpBoostClassifier(20).fit(stores[1])
                for store in stores:
                    seconds, passes = timed_passes(store)
                    shape = f"{store.shape[0]:,} x {store.shape[1]:,}"
                    later = 1000 * np.median(passes[1:])
                    print_row(workers or "none", shape, seconds, len(passes), later)


def timed_passes(store):
    passes, scan = [], Placement.scan

    def timed(*arguments):
        seconds, result = best_time(partial(scan, *arguments), 1)
        passes.append(seconds)
        return result

    with mock.patch.object(Placement, "scan", timed):
        return best_time(partial(StumpBoostClassifier(100).fit, store), 1)[0], passes


def configure(parser):
    parser.add_argument("--sets", nargs="+", help="only these data sets")
    parser.add_argument("--depth", type=int, default=1, help="of the trees that are timed")
    parser.add_argument("--peers", nargs="*", default=["LightGBM", "XGBoost", "AdaBoost"])


PARTS = {
    "large": partial(speed, names=MADE),
    "real": partial(speed, names=(*WIDE_SETS, *NARROW_SETS)),
    "accuracy": accuracy,
    "trees": trees,
    "defaults": defaults,
    "classes": classes_apart,
    "first": first_fit,
    "memory": memory,
    "cluster": cluster,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS, configure)
