"""MultipleKernelSVC: accuracy, speed against other solvers, memory and scaling."""

import tempfile
import tracemalloc
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import dask
import numpy as np
from _common import best_time, load, print_row, run_parts, splits, threads
from _mkl_peers import closed_form, paper_grams, reduced_gradient
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import distsel
from distsel import MultipleKernelSVC
from distsel.engine import connect
from distsel.mkl import Kernel, simplemkl_bank

PAPER_SETS = ("liver", "pima", "ionosphere", "wpbc", "sonar")


def paper_splits(arguments, name, count):
    X, y = load(arguments.data, name)
    X, y = X.astype(float), np.where(y == y.max(), 1, -1)
    for train, test in splits(y, count):
        scaler = StandardScaler().fit(X[train])
        yield scaler.transform(X[train]), y[train], scaler.transform(X[test]), y[test]


def paper_fit(X, y):
    return MultipleKernelSVC(simplemkl_bank(X.shape[1]), C=100, normalize="trace").fit(X, y)


def protocol(arguments):
    print_row("set", "kernels", "accuracy, %", "kept", "solves", "largest gap", header=True)
    for name in arguments.sets:
        rows = []
        for X, y, X_test, y_test in paper_splits(arguments, name, 20):
            with threads():
                model = paper_fit(X, y)
            kept = np.count_nonzero(model.kernel_weights_)
            rows.append(
                (100 * model.score(X_test, y_test), kept, model.n_iter_, model.duality_gap_)
            )
        print_row(name, len(model.kernels_), *np.mean(rows, axis=0)[:3], np.max(rows, axis=0)[3])


def peer_fit(solver, X, y):
    grams = paper_grams(X, X)
    traces = grams.trace(axis1=1, axis2=2)
    grams /= traces[:, None, None]
    weights, svc, n_solves = solver(grams, y, 100)
    return weights / traces, svc, n_solves


def compare(arguments, solver, count):
    """Whole fits on one thread, Gram matrices included. Means over the splits."""
    columns = ("distsel, s", "peer, s", "ratio", "peer's solves", "accuracy, %", "peer's, %")
    print_row("set", *columns, header=True)
    for name in arguments.sets:
        rows = []
        for X, y, X_test, y_test in paper_splits(arguments, name, arguments.splits or count):
            with threads():
                ours, model = best_time(lambda X=X, y=y: paper_fit(X, y), 2)
                theirs, fit = best_time(lambda X=X, y=y: peer_fit(solver, X, y), 1)
            predicted = fit[1].predict(np.tensordot(fit[0], paper_grams(X_test, X), 1))
            accuracies = 100 * model.score(X_test, y_test), 100 * np.mean(predicted == y_test)
            rows.append((ours, theirs, fit[2], *accuracies))
        ours, theirs, solves, *accuracies = np.mean(rows, axis=0)
        print_row(name, ours, theirs, theirs / ours, round(solves), *accuracies)


def easy_mkl(grams, y, C):
    """MKLpy has no SimpleMKL. EasyMKL, its main method, solves one QP for dense weights."""
    import torch
    from MKLpy.algorithms import EasyMKL

    torch.set_num_threads(1)
    learner = EasyMKL(lam=0.1, learner=SVC(kernel="precomputed", C=C))
    learner.combine_kernels(list(torch.from_numpy(grams)), y)
    weights = learner.solution.weights.numpy()
    return weights, SVC(kernel="precomputed", C=C).fit(np.tensordot(weights, grams, 1), y), 1


def against_mklpy(arguments):
    if find_spec("MKLpy") is None:
        print("Skipped: install MKLpy and PyTorch.")
        return
    import_module("MKLpy.algorithms")  # so that no timing includes the import
    compare(arguments, easy_mkl, 2)


def views(arguments):
    with np.load(arguments.data / "matrices" / "mfeat.npz") as stored:
        X, y, view, names = (stored[key] for key in ("X", "y", "view", "view_names"))
    groups = {str(name): np.flatnonzero(view == i) for i, name in enumerate(names)}
    print_row("columns", "accuracy, %", "RBF SVC, %", "weight", "fit, s", header=True)
    for name, columns in {"all six": slice(None), **groups}.items():
        rows, Z = [], X[:, columns]
        model = MultipleKernelSVC(feature_groups=groups if name == "all six" else None)
        peer = make_pipeline(StandardScaler(), SVC(C=10))
        for train, test in splits(y, arguments.splits or 3):
            with threads():
                seconds, _ = best_time(lambda: model.fit(Z[train], y[train]), 1)  # noqa: B023
                peer.fit(Z[train], y[train])
                rows.append([100 * m.score(Z[test], y[test]) for m in (model, peer)] + [seconds])
        if name == "all six":
            weights = model.group_weights_
        ours, theirs, seconds = np.mean(rows, axis=0)
        print_row(name, ours, theirs, weights.get(name, 1.0), seconds)


def noise(arguments):
    """Ten columns that matter beside a group of noise, on 100 rows."""
    print_row("noise columns", "its mean weight", "draws of 100 in which it has any", header=True)
    for width in (10, 100, 1000):
        groups, weights = {"signal": range(10), "noise": range(10, 10 + width)}, []
        for rng in map(np.random.default_rng, range(1000, 1100)):
            X = rng.normal(size=(100, 10 + width))
            y = X[:, :10].sum(axis=1) / np.sqrt(10) + rng.normal(0, 0.5, 100) > 0
            weights.append(
                MultipleKernelSVC(feature_groups=groups).fit(X, y).group_weights_["noise"]
            )
        print_row(width, np.mean(weights), np.count_nonzero(weights))


def planted(n, d):
    """Two classes that depend on four columns, two of them in a curved way."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d), dtype=np.float32)
    return X, X[:, 0] + X[:, 3] ** 2 + np.sin(2 * X[:, 7]) - X[:, 9] + rng.normal(0, 0.3, n) > 1


def one_per_column(count):
    return MultipleKernelSVC([Kernel("rbf", [j]) for j in range(count)])


def memory(arguments):
    X, y = planted(1000, 200)
    one_per_column(10).fit(X, y)
    print_row("budget, MB", "peak allocated, MB", "seconds", "gap", header=True)
    for budget in (500, 100):
        with dask.config.set({"distsel.memory-limit": f"{budget}MB"}):
            seconds, model = best_time(lambda: one_per_column(200).fit(X, y), 1)
            tracemalloc.start()
            one_per_column(200).fit(X, y)
        print_row(budget, tracemalloc.get_traced_memory()[1] / 1e6, seconds, model.duality_gap_)
        tracemalloc.stop()


def peak_memory():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def scale(model, X, y):
    """One fit on one worker and on two, each with one thread and 2 GB."""
    print_row("workers", "seconds", "solves", "gap", "worker's peak, GB", "restarts", header=True)
    for workers in (1, 2):
        with connect(workers=workers, threads_per_worker=1, memory_limit="2GB") as client:
            before = set(client.nthreads())
            MultipleKernelSVC().fit(X[:800, :20], y[:800])
            seconds, _ = best_time(lambda: model.fit(X, y), 1)
            peak, lost = max(client.run(peak_memory).values()), before - set(client.nthreads())
        print_row(workers, seconds, model.n_iter_, model.duality_gap_, peak / 1e9, len(lost))


def many_kernels(arguments):
    scale(one_per_column(100), *planted(5000, 100))


def wide_kernel(arguments):
    X = np.random.default_rng(0).integers(0, 256, (800, 1_000_000), dtype=np.uint8) // 86
    with tempfile.TemporaryDirectory() as folder:
        stored = distsel.write_matrix(Path(folder) / "X.zarr", X)
        scale(MultipleKernelSVC(), stored, X[:, :100].sum(axis=1) > 100)


def configure(parser):
    parser.add_argument("--sets", nargs="+", default=PAPER_SETS)
    parser.add_argument("--splits", type=int, help="how many splits to compare on")


PARTS = {
    "protocol": protocol,
    "closed-form": lambda arguments: compare(arguments, closed_form, 2),
    "reduced-gradient": lambda arguments: compare(arguments, reduced_gradient, 2),
    "views": views,
    "noise": noise,
    "memory": memory,
    "many-kernels": many_kernels,
    "wide-kernel": wide_kernel,
    "mklpy": against_mklpy,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS, configure)
