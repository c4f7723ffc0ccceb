"""Every feature through every interface, on small and large inputs, beside its fastest peer.

Each timing goes to standard error as it is made. The summary goes to standard output, as the
tables of docs/benchmarks/doors.md.
"""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import _door_peers as peers
import commands
from _common import best_time, threads
from _door_inputs import KINDS, Study
from _door_summary import Timing, print_summary
from _selectors import Adelie
from distributed import Client
from scipy.sparse import issparse
from sklearn.base import clone

import distsel
from distsel.engine import local_cluster

K, MANY, RESAMPLES = peers.K, 300, 20
LABEL_OPTIONS = {
    "class": "--label class",
    "number": "--label number",
    "survival": "--time time --event event",
}


class Feature(NamedTuple):
    """`peer(X, y)` gives the peer's seconds. A script that used it would import `library`."""

    estimator: Any
    outcome: str
    kinds: str
    command: str | None
    library: str
    peer: Callable


def seconds(work, least_runs=1):
    """The least time of a few runs, or of more if they are quick."""
    times = []
    while len(times) < least_runs or (sum(times) < 0.2 and len(times) < 10):
        times.append(best_time(work, 1)[0])
    return min(times)


def list_features(adelie):
    def lasso(X, y, family, k=K, folds=False):
        if folds and family == "cox" and issparse(X):
            # adelie's own folds do not converge here. Five, and the last fit, take five fits' rows.
            return 5 * lasso(X, y, family, k)
        return adelie.timed(X, y, k, family, folds=folds, repeats=3 if X.size < 1e6 else 1)[0]

    def lasso_on_halves(X, y):
        drawing, half = best_time(lambda: peers.draw_half(X), 1)
        return RESAMPLES * (drawing + lasso(half, y[::2], "gaussian", 5))

    def lasso_on_counts(X, y):
        normalising, logs = best_time(lambda: peers.log_normalise(X), 1)
        return normalising + lasso(logs, y, "binomial")

    def timed(peer, **options):
        return lambda X, y: seconds(partial(peer, X, y, **options))

    def as_many_stumps(X, y):
        count = peers.count_stumps(distsel.CascadeClassifier(3).fit(X, y))
        return timed(peers.lightgbm_trees, count=count)(X, y)

    features = {}
    for model, name, outcome, family, kinds in [
        ("svm", "SVM", "class", "gaussian", "wide sparse"),
        ("logistic", "Logistic", "class", "binomial", "wide sparse genotypes"),
        ("linear", "Regression", "number", "linear", "wide sparse"),
        ("cox", "Survival", "survival", "cox", "wide sparse"),
    ]:
        for suffix, size in ("", "-k"), ("CV", "--max-features"):
            selector = getattr(distsel, f"Forward{name}Selector{suffix}")(K)
            command = f"select --model {model} {size} {K}"
            peer = partial(lasso, family=family, folds=bool(suffix))
            feature = Feature(selector, outcome, kinds, command, "adelie", peer)
            features[f"{model} {suffix}".strip()] = feature

    boost = f"fit boost --out model --overwrite --set n_estimators={peers.ROUNDS}"
    return features | {
        "stability": Feature(
            distsel.StabilitySelector(5, n_resamples=RESAMPLES, n_permutations=1),
            *("class", "wide sparse", None, "adelie", lasso_on_halves),
        ),
        "FDR": Feature(
            distsel.FDRSelector(),
            *("class", "wide sparse genotypes", "select --fdr 0.1", "sklearn.feature_selection"),
            timed(peers.univariate_fdr),
        ),
        "descent": Feature(
            distsel.ForwardRegressionSelector(MANY, solver="descent"),
            *("number", "sparse genotypes", f"select --solver descent -k {MANY}", "adelie"),
            partial(lasso, family="linear", k=MANY),
        ),
        "counts": Feature(
            distsel.ForwardLogisticSelector(K, counts=True),
            *("class", "counts", f"select --model logistic --counts -k {K}", "adelie"),
            lasso_on_counts,
        ),
        "stumps": Feature(
            distsel.StumpBoostClassifier(peers.ROUNDS),
            *("class", "wide sparse", boost, "lightgbm", timed(peers.lightgbm_trees)),
        ),
        "trees": Feature(
            distsel.StumpBoostClassifier(peers.ROUNDS, max_depth=3),
            *("class", "wide sparse", f"{boost} --set max_depth=3", "lightgbm"),
            timed(peers.lightgbm_trees, depth=3),
        ),
        "cascade": Feature(
            distsel.CascadeClassifier(3),
            *("class", "wide", "fit cascade --out model --overwrite --set n_stages=3"),
            *("lightgbm", as_many_stumps),
        ),
        "MKL": Feature(
            distsel.MultipleKernelSVC(),
            *("class", "wide", "fit mkl --out model --overwrite", "sklearn.svm"),
            timed(peers.closed_form_mkl),
        ),
        "LDA": Feature(
            distsel.FisherDiscriminant(),
            *("class", "wide", "fit lda --out model --overwrite", "sklearn.discriminant_analysis"),
            timed(peers.discriminant),
        ),
    }


def time_fit(feature, given, y):
    """Opening a file is part of the fit. The first run may compile, so there are at least two."""

    def fit():
        X = distsel.open_matrix(given) if isinstance(given, Path) else given
        clone(feature.estimator).fit(X, y)

    return seconds(fit, least_runs=2)


def time_study(study, label, features, cluster, stopwatch):
    """The cluster and the command both read the study's usual file."""
    inputs = {interface: study.through(interface) for interface in study.kind.interfaces}
    loading = {interface: seconds(load) for interface, (_, load) in inputs.items()}
    loading["cluster"] = loading[study.kind.interfaces[-1]]
    for name, feature in features.items():
        y, peer = study.outcomes[feature.outcome], feature.peer
        ours = {interface: time_fit(feature, given, y) for interface, (given, _) in inputs.items()}
        with Client(cluster):
            ours["cluster"] = time_fit(feature, study.file, y)
        # On a small input a command is all start-up, which commands.py times.
        if feature.command and label.startswith("large"):
            labels = f"--labels {study.folder / 'outcomes.csv'} {LABEL_OPTIONS[feature.outcome]}"
            ours["command"] = stopwatch.distsel(f"{feature.command} {study.file} {labels}")
            loading["command"] = loading["cluster"] + stopwatch.start_up(feature.library)
        fitting, in_memory = peer(study.X, y), ours[study.kind.interfaces[0]]
        for interface, spent in ours.items():
            yield Timing(name, label, interface, spent, fitting + loading[interface], in_memory)


def time_features(arguments, stopwatch):
    features = list_features(Adelie(arguments.adelie))
    with threads(1), local_cluster(2, threads_per_worker=1) as cluster:
        for kind, size in product(arguments.inputs, ("small", "large")):
            chosen = {
                name: feature
                for name, feature in features.items()
                if kind in feature.kinds.split() and name in (arguments.features or features)
            }
            if not chosen:
                continue
            shape = getattr(KINDS[kind], "small" if arguments.trial else size)
            with tempfile.TemporaryDirectory() as folder:
                study = Study(KINDS[kind], shape, folder)
                yield from time_study(study, f"{size} {kind}", chosen, cluster, stopwatch)


def logged(timings):
    for timing in timings:
        case = f"{timing.feature}, {timing.input}, {timing.interface}"
        print(f"{case:<60}{timing.ours:8.3f} s, peer {timing.peer:8.3f} s", file=sys.stderr)
        yield timing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adelie", default=sys.executable, help="a Python that has adelie")
    parser.add_argument("--features", nargs="+", help="only these, and no other commands")
    parser.add_argument("--inputs", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--trial", action="store_true", help="small sizes, to see that it runs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        stopwatch = commands.Stopwatch(Path(folder), Path(arguments.adelie).absolute())
        timings, first_runs = list(logged(time_features(arguments, stopwatch))), {}
        if not arguments.features:
            timings += logged(commands.time_commands(stopwatch, arguments.trial))
            first_runs = commands.time_first_runs(stopwatch)
    print_summary(timings)
    if first_runs:
        commands.print_first_runs(first_runs)


if __name__ == "__main__":
    main()
