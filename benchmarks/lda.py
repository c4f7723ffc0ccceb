"""FisherDiscriminant against scikit-learn's LinearDiscriminantAnalysis."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import dask
import numpy as np
from _common import WIDE_SETS, best_time, load, print_row, run_parts, splits, threads
from scipy import linalg, sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import distsel
from distsel import FisherDiscriminant

SMALL_SETS = ("liver", "pima", "ionosphere", "wpbc", "sonar", "usps")
# Beyond this, scikit-learn's shrinkage takes minutes and gigabytes for each class.
PEER_WIDTH = 2500


def agreement(arguments):
    print_row("set", "largest angle, rad", "same predictions, %", header=True)
    for name in ("isolet", "usps"):
        X, y = load(arguments.data, name)
        X, (train, test) = X.astype(float), next(splits(y, 1))
        ours = FisherDiscriminant(shrinkage=None).fit(X[train], y[train])
        peer = LinearDiscriminantAnalysis().fit(X[train], y[train])
        angle = linalg.subspace_angles(ours.scalings_, peer.scalings_).max()
        print_row(name, angle, 100 * np.mean(ours.predict(X[test]) == peer.predict(X[test])))


def accuracy(arguments):
    """Unscaled data. Both classify at equal priors, and then at the training rows' shares."""
    columns = ("equal priors, %", "scikit-learn", "empirical priors, %", "scikit-learn")
    print_row("set", *columns, header=True)
    compared = []
    for name in arguments.sets:
        X, y = load(arguments.data, name)
        if X.shape[1] > arguments.peer_width:
            continue
        X, rows = (X.toarray() if sparse.issparse(X) else X).astype(float), []
        for train, test in splits(y, arguments.splits):
            peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
            models = [m.fit(X[train], y[train]) for m in (FisherDiscriminant(), peer)]
            scores = [np.log(m.predict_proba(X[test]) + 1e-300) - np.log(m.priors_) for m in models]
            scores += [score + np.log(peer.priors_) for score in scores]
            rows.append([100 * np.mean(peer.classes_[s.argmax(axis=1)] == y[test]) for s in scores])
        compared.append(np.mean(rows, axis=0))
        print_row(name, *compared[-1])
    print_row("mean", *np.mean(compared, axis=0))


def gaussians(n, d, c, dtype):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((n, d), dtype=dtype), np.arange(n) % c
    X[:, :4] += rng.normal(size=(c, 4))[y]
    return X, y


def race(cases, repeats):
    print_row("data", "peer's settings", "distsel, s", "peer, s", "ratio", header=True)
    for (n, d, c, dtype), settings in cases:
        X, y = gaussians(n, d, c, dtype)
        with threads():
            ours = best_time(partial(FisherDiscriminant().fit, X, y))[0]
            peers = [LinearDiscriminantAnalysis(**options) for options in settings]
            times = [best_time(partial(peer.fit, X, y), repeats)[0] for peer in peers]
        fastest = ", ".join(settings[np.argmin(times)].values())
        print_row(
            f"{n:,} x {d:,}, {c} classes, {dtype}", fastest, ours, min(times), min(times) / ours
        )


def wide(arguments):
    cases = [((500, 50_000, 3, dtype), [{"solver": "svd"}]) for dtype in ("float64", "float32")]
    race(cases, 1)


def shrinkage(arguments):
    race([((200, 5000, 2, "float64"), [{"solver": "lsqr", "shrinkage": "auto"}])], 1)


def tall(arguments):
    settings = [{"solver": "lsqr"}, {"solver": "eigen"}]
    cases = [(200_000, 300, 3, "float64"), (200_000, 300, 3, "float32"), (150, 4, 3, "float64")]
    race([(case, settings) for case in [*cases, (20_000, 300, 100, "float64")]], 2)


def predict(arguments):
    print_row("rows x columns", "distsel, ms", "scikit-learn, ms", header=True)
    for n, d in ((200_000, 300), (500, 50_000), (1, 300)):
        models = [FisherDiscriminant(), LinearDiscriminantAnalysis()]
        X, training = gaussians(n, d, 3, "float64")[0], gaussians(30, d, 3, "float64")
        with threads():
            times = [best_time(partial(m.fit(*training).predict, X), 5)[0] for m in models]
        print_row(f"{n:,} x {d:,}", *(1e3 * seconds for seconds in times))


def store(arguments):
    print_row("columns", "store, MB", "seconds", "peak allocated, MB", header=True)
    for d in (500_000, 2_000_000):
        X = np.random.default_rng(0).integers(0, 256, (200, d), dtype=np.uint8).astype(np.float32)
        with tempfile.TemporaryDirectory() as folder:
            stored = distsel.write_matrix(Path(folder) / "X.zarr", X, labels=np.arange(200) % 2)
            with dask.config.set({"distsel.memory-limit": "400MB"}):
                FisherDiscriminant().fit(stored[:, :1000])
                tracemalloc.start()
                seconds, _ = best_time(partial(FisherDiscriminant().fit, stored), 1)
        print_row(f"{d:,}", X.nbytes // 10**6, seconds, tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()


def configure(parser):
    parser.add_argument("--sets", nargs="+", default=SMALL_SETS + WIDE_SETS)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--peer-width", type=int, default=PEER_WIDTH)


if __name__ == "__main__":
    parts = (agreement, accuracy, wide, shrinkage, tall, predict, store)
    run_parts(__doc__, {part.__name__: part for part in parts}, configure)
