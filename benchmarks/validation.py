"""Cross-validation, stability selection and the RBF search: honesty, power and cost."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import _selectors as peers
import dask
import numpy as np
from _common import best_time, print_row, run_parts, threads
from scipy.signal import lfilter
from selection import held_out, planted
from sklearn.datasets import make_classification

import distsel
from distsel import ForwardSVMSelector, ForwardSVMSelectorCV, StabilitySelector
from distsel.data import ZarrSource


def noise(arguments):
    y, rows = np.arange(100) % 2, []
    for seed in range(20):
        X = np.random.default_rng(seed).standard_normal((100, 20_000), dtype=np.float32)
        stable, validated = StabilitySelector().fit(X, y), ForwardSVMSelectorCV().fit(X, y)
        best = validated.cv_results_["mean_test_score"].max()
        rows.append([validated.cv_score_, best, len(stable.selected_), stable.p_value_ <= 0.05])
    print_row("reported accuracy", "at the best size", "false picks", "p <= 0.05", header=True)
    print_row(*np.mean(rows, axis=0))


def power(arguments):
    print_row("correlation of neighbours", "planted found, of 10", "others kept", header=True)
    for correlation in (0.5, 0.9):
        found = []
        for seed in range(3):
            rng = np.random.default_rng(seed)
            steps = rng.standard_normal((1000, 20_000)) * np.sqrt(1 - correlation**2)
            X, truth = lfilter([1], [1, -correlation], steps), np.arange(1000, 20_000, 2000)
            kept = StabilitySelector().fit(X, X[:, truth].sum(axis=1) + rng.normal(size=1000) > 0)
            found.append([np.isin(kept.selected_, truth, invert=v).sum() for v in (False, True)])
        print_row(correlation, *np.mean(found, axis=0))


def folds(arguments):
    X, y, _ = planted()
    print_row("method", "seconds", "passes", header=True)
    for estimator in (ForwardSVMSelector(50), ForwardSVMSelectorCV(50)):
        seconds, _ = best_time(partial(estimator.fit, X, y))
        print_row(type(estimator).__name__, seconds, estimator.n_passes_)
    adelie = peers.Adelie(arguments.adelie)
    for family in ("binomial", "gaussian"):
        print_row(
            f"cv_grpnet, {family}",
            adelie.timed(X, y, 50, family, balanced=False, folds=True)[0],
            "",
        )


def resamples(arguments):
    X, y, _ = planted(k=20)
    cells, read = [], ZarrSource.read
    ZarrSource.read = lambda *given: (values := read(*given), cells.append(values.size))[0]
    rng = np.random.default_rng(0)

    def separate():
        for _ in range(10):
            rows = np.sort(rng.permutation(len(y))[: len(y) // 2])
            ForwardSVMSelector(20).fit(store[rows], y[rows])

    print_row("work", "seconds", "reads of the store", header=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        dask.config.set({"distsel.memory-limit": "200MB"}),
    ):
        store = distsel.write_matrix(Path(folder, "X.zarr"), X)
        for name, work in {
            "one fit": lambda: ForwardSVMSelector(20).fit(store, y),
            "100 resamples, with the permutation test": lambda: StabilitySelector(20).fit(store, y),
        }.items():
            seconds, _ = best_time(lambda: (cells.clear(), work()), 2)  # noqa: B023
            print_row(name, seconds, sum(cells) / X.size)
        print_row("100 separate fits (10 timed)", 10 * best_time(separate, 1)[0], "")


def rbf(arguments):
    ((X, y, X_test, y_test),) = held_out(arguments.data, "madelon")
    copies = np.abs(np.corrcoef(X.T) - np.eye(500)).max(axis=0) > 0.5
    problems = {"madelon": (X, y, X_test, y_test, np.flatnonzero(copies))}
    X = np.random.default_rng(10).normal(size=(1500, 1000))
    y = np.abs(np.linalg.norm(X[:, :3], axis=1) - 1.5) < 0.45
    problems["shell in 3 of 1,000"] = X[:1000], y[:1000], X[1000:], y[1000:], np.arange(3)
    options = {"n_clusters_per_class": 6, "class_sep": 2, "shuffle": False, "random_state": 10}
    X, y = make_classification(2000, 800, n_informative=5, n_redundant=3, **options)
    problems["12 clusters in 8 of 800"] = X[::2], y[::2], X[1::2], y[1::2], np.arange(8)
    print_row("problem", "found", "accuracy, %", "linear, %", "seconds", header=True)
    for name, (X, y, X_test, y_test, truth) in problems.items():
        seconds, model = best_time(
            partial(ForwardSVMSelector(len(truth), kernel="rbf").fit, X, y), 1
        )
        scores = (
            m.score(X_test, y_test) for m in (model, ForwardSVMSelector(len(truth)).fit(X, y))
        )
        found = f"{np.isin(model.selected_, truth).sum()} of {len(truth)}"
        print_row(name, found, *(100 * score for score in scores), seconds)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threads(1):
        run_parts(
            __doc__,
            {part.__name__: part for part in (noise, power, folds, resamples, rbf)},
            lambda parser: parser.add_argument("--adelie", help="a Python that has adelie"),
        )
