"""ForwardSVMSelector against ANOVA, SVM-RFE, an L1 path, adelie and abess."""

import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import _selectors as peers
import numpy as np
from _common import (
    WIDE_SETS,
    best_time,
    load,
    peak_megabytes,
    print_row,
    ratio,
    run_parts,
    simulate,
    splits,
    threads,
)
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score

import distsel
from distsel import ForwardSVMSelector
from distsel.data import read_block, round_to_int16
from distsel.engine import connect


def planted(n=2000, d=50_000, k=50, seed=0):
    rng = np.random.default_rng(seed)
    X, truth = rng.standard_normal((n, d), dtype=np.float32), rng.choice(d, k, replace=False)
    weights = rng.uniform(0.5, 1.5, k) * rng.choice([-1, 1], k)
    return X, (X[:, truth] @ weights + rng.normal(size=n) > 0).astype(int), truth


def ours(X, y, k):
    return ForwardSVMSelector(k, counts=False).fit(X, y).selected_


def held_out(data, name):
    """The set's official split, or else random ones: more of them for a small set."""
    X, y = load(data, name)
    with np.load(data / "matrices" / f"{name}.npz") as stored:
        is_test = stored.get("is_test")
    parts = splits(y, 10 if len(y) < 150 else 1) if is_test is None else [(~is_test, is_test)]
    rows = (lambda index: X[index].sorted_indices()) if sparse.issparse(X) else X.__getitem__
    return [(rows(train), y[train], rows(test), y[test]) for train, test in parts]


def accuracy(arguments):
    adelie = peers.Adelie(arguments.adelie)
    methods = {
        "distsel": ours,
        "ANOVA": peers.anova,
        "SVM-RFE": peers.svm_rfe,
        "L1 path": peers.l1_path,
        "adelie": lambda X, y, k: adelie.timed(X, y, k)[1],
        "adelie, squares": lambda X, y, k: adelie.timed(X, y, k, "gaussian")[1],
        "abess": peers.abess,
    }
    print_row("set", "own predict", *methods, header=True)
    table = []
    for name in WIDE_SETS:
        scores = []
        for X, y, X_test, y_test in held_out(arguments.data, name):
            for k in (10, 50):
                own = ForwardSVMSelector(k).fit(X, y).predict(X_test)
                judged = [peers.judge(f(X, y, k), X, y, X_test, y_test) for f in methods.values()]
                scores.append([100 * balanced_accuracy_score(y_test, own), *judged])
        table.append([np.mean(scores[0::2], axis=0), np.mean(scores[1::2], axis=0)])
        print_row(name, *np.mean(table[-1], axis=0))
    print_row("mean, k = 10", *np.mean(table, axis=0)[0])
    print_row("mean, k = 50", *np.mean(table, axis=0)[1])


def speed(arguments):
    X, y, truth = planted()
    adelie, fortran = peers.Adelie(arguments.adelie), np.asfortranarray(X)
    runs = {
        "distsel, C order": lambda: best_time(partial(ours, X, y, 50), 5),
        "distsel, Fortran order": lambda: best_time(partial(ours, fortran, y, 50), 5),
        "adelie": lambda: adelie.timed(X, y, 50, repeats=3),
        "adelie, squares": lambda: adelie.timed(X, y, 50, "gaussian", repeats=3),
        "abess": lambda: best_time(partial(peers.abess, fortran, y, 50), 1),
        "SVM-RFE": lambda: best_time(partial(peers.svm_rfe, X, y, 50), 1),
    }
    print_row("method", "seconds", "times distsel's", "planted features found", header=True)
    first = None
    for name, run in runs.items():
        seconds, picks = run()
        first = first or seconds
        print_row(name, seconds, seconds / first, np.isin(picks, truth).sum())


def real_speed(arguments):
    adelie = peers.Adelie(arguments.adelie)
    print_row(
        "set",
        *(f"{what}, k = {k}" for k in (10, 50) for what in ("ms", "adelie's", "ratio")),
        header=True,
    )
    for name in WIDE_SETS:
        X, y, _, _ = held_out(arguments.data, name)[0]
        cells = []
        for k in (10, 50):
            mine, _ = best_time(partial(ours, X, y, k), 5)
            theirs = min(adelie.timed(X, y, k, f, repeats=2)[0] for f in ("gaussian", "binomial"))
            cells += [1e3 * mine, 1e3 * theirs, theirs / mine]
        print_row(name, *cells)


def many_picks(arguments):
    adelie, k = peers.Adelie(arguments.adelie), 300
    print_row("set", "ms", "adelie's", "ratio", "accuracy", "adelie's", header=True)
    sets = {name: held_out(arguments.data, name)[0] for name in ("basehock", "dorothea", "isolet")}
    for n, d in (1000, 20_000), (10_000, 1000):
        X, y = simulate(n + 1000, d, 2)
        sets[f"{n:,} x {d:,}"] = X[:n], y[:n], X[n:], y[n:]
    for name, (X, y, *test) in sets.items():
        mine, picks = best_time(partial(ours, X, y, k), 5)
        theirs, their_picks = adelie.timed(X, y, k, "gaussian", repeats=1 if mine > 0.2 else 5)
        scores = (peers.judge(each, X, y, *test) for each in (picks, their_picks))
        print_row(name, 1e3 * mine, 1e3 * theirs, ratio(theirs / mine), *scores)


def one_pass(arguments):
    X, _, _ = planted()
    r = np.random.default_rng(0).normal(size=(1, len(X)))
    vectors, _ = round_to_int16(r)
    genotypes = np.random.default_rng(0).integers(0, 3, X.shape, dtype=np.int8)
    forms = {
        "float32, C": X,
        "float32, Fortran": X.reshape(X.shape[::-1]).T,
        "int8, C": genotypes,
        "int8, Fortran": genotypes.reshape(X.shape[::-1]).T,
        **{
            f"sparse, {share:.1%}": sparse.random_array(X.shape, density=share, format="csc", rng=0)
            for share in (0.005, 0.05)
        },
    }
    print_row("matrix", "first pass, ms", "later passes, ms", "BLAS, ms", header=True)
    for name, values in forms.items():
        block = read_block(distsel.open_matrix(values).source)
        first, (statistics, _) = best_time(partial(block.summarize, None, vectors), 7)
        later, _ = best_time(partial(block.product, vectors, statistics), 7)
        blas = ""
        if values.dtype == np.float32:
            blas = 1e3 * best_time(partial(np.matmul, values.T, r[0].astype(np.float32)), 7)[0]
        print_row(name, 1e3 * first, 1e3 * later, blas)


def growth(arguments):
    print_row("shape", "seconds", "passes", "added memory, share of the matrix", header=True)
    for shape in [(2000, 5000), (2000, 50_000), (2000, 500_000), (20_000, 5000), (20_000, 50_000)]:
        X, y, _ = planted(*shape)
        seconds, model = best_time(partial(ForwardSVMSelector(50).fit, X, y))
        tracemalloc.start()
        model.fit(X, y)
        added = tracemalloc.get_traced_memory()[1] / X.nbytes
        tracemalloc.stop()
        print_row(f"{shape[0]:,} x {shape[1]:,}", seconds, model.n_passes_, f"{added:.1%}")
        del X


def from_zarr(arguments):
    sets = {
        name: load(arguments.data, name)
        for name in ("leukemia_golub", "arcene", "dexter", "dorothea", "isolet")
    }
    sets |= {f"2,000 x {d:,}": planted(d=d)[:2] for d in (20_000, 200_000)}
    print_row(
        "set",
        "NumPy, s",
        "zarr, s",
        "zarr on two workers, s",
        "driver, MB",
        "same picks",
        header=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        local = {}
        for name, (X, y) in sets.items():
            store = distsel.write_matrix(Path(folder, name), X, labels=y)
            from_array = best_time(partial(ours, peers.dense(X), y, 50))
            local[name] = store, from_array, best_time(partial(ours, store, y, 50))[0]
        with connect(workers=2):
            for name, (store, (seconds, picks), from_store) in local.items():
                on_workers, found = best_time(partial(ours, store, store.labels, 50))
                tracemalloc.start()
                ours(store, store.labels, 50)
                driver = tracemalloc.get_traced_memory()[1] / 1e6
                tracemalloc.stop()
                print_row(
                    name, seconds, from_store, on_workers, driver, np.array_equal(found, picks)
                )


def in_place(arguments):
    """The same matrix from memory and from cached files, which are opened anew for each fit."""
    X, y, _ = planted()
    print_row("2,000 x 50,000 float32 in", "seconds", header=True)
    print_row("memory", best_time(partial(ours, X, y, 50), 7)[0])
    with tempfile.TemporaryDirectory() as folder:
        distsel.write_matrix(Path(folder, "store.zarr"), X)
        for order in "CF":
            np.save(Path(folder, f"{order}.npy"), np.asarray(X, order=order))
        for path in sorted(Path(folder).iterdir()):
            seconds, _ = best_time(lambda path=path: ours(distsel.open_matrix(path), y, 50), 7)
            print_row(path.name, seconds)


def hashed(arguments):
    """10⁷ cells in 10⁸ columns, nearly all alone in theirs. Run it by itself, on Linux."""
    rng, n, d = np.random.default_rng(0), 100_000, 10**8
    y, truth = np.arange(n) % 2, np.arange(10) * 9_999_999
    columns = rng.integers(0, d, (n, 100), dtype=np.int32)
    for place, column in enumerate(truth):
        columns[(y == 1) & (rng.random(n) < 0.2), place] = column
    columns.sort()
    starts = np.arange(n + 1, dtype=np.int32) * 100
    X = sparse.csr_array((np.ones(columns.size, np.float32), columns.ravel(), starts), (n, d))
    print_row("estimator", "seconds", "found", "the process's peak so far, MB", header=True)
    for model in (ForwardSVMSelector(10), distsel.ForwardSVMSelectorCV(10)):
        seconds, _ = best_time(partial(model.fit, X, y), 1)
        found = np.isin(model.selected_, truth).sum()
        print_row(type(model).__name__, seconds, found, peak_megabytes())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = [accuracy, speed, real_speed, many_picks, one_pass, growth, from_zarr, in_place, hashed]
    with threads(1):
        run_parts(
            __doc__,
            {part.__name__: part for part in parts},
            lambda parser: parser.add_argument("--adelie", help="a Python that has adelie"),
        )
