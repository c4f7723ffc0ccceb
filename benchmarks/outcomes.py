"""The selectors for numbers, survival, classes and probabilities, against their peers."""

import itertools
import warnings
from functools import partial
from pathlib import Path

import _outcome_peers as peers
import _selectors as class_peers
import numpy as np
from _common import (
    WIDE_SETS,
    best_time,
    load,
    print_row,
    ratio,
    remembered,
    run_parts,
    splits,
    threads,
)
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sksurv.util import Surv

from distsel import ForwardLogisticSelector, ForwardLogisticSelectorCV, ForwardSVMSelector
from distsel.selectors import selector_classes

REPEATS = {
    "riboflavin": 5,
    "gasoline": 5,
    "wheat": 2,
    "mice": 1,
    "nki_vandevijver": 3,
    "dlbcl_lenz": 3,
}
"""The sets with a number or a survival time, and how often each is cut into five folds."""


def draw_outcome(model, effect, rng):
    """An outcome with this linear predictor. About a third of survival times are censored."""
    if model == "linear":
        return effect + rng.normal(size=len(effect))
    if model == "logistic":
        return (rng.random(len(effect)) < expit(effect)).astype(int)
    death, end = rng.exponential(np.exp(-effect)), rng.exponential(3, len(effect))
    return Surv.from_arrays(death <= end, np.minimum(death, end))


def planted(model, strength, n=2000, d=50_000, k=50):
    """`strength` is the standard deviation of the linear predictor."""
    rng = np.random.default_rng(0)
    X, truth = rng.standard_normal((n, d), dtype=np.float32), rng.choice(d, k, replace=False)
    weights = rng.uniform(0.5, 1.5, k) * rng.choice([-1, 1], k)
    weights *= strength / np.linalg.norm(weights)
    return X, draw_outcome(model, X[:, truth] @ weights, rng), truth


def time_coxnet(X, y):
    """Coxnet cannot stop at a size, so only the shortest path that reaches 50 is timed."""
    X = np.asfortranarray(X, float)
    for end in (0.5, 0.4, 0.3, 0.2, 0.1):
        seconds, picks = best_time(partial(peers.coxnet, X, y, 50, end), 1)
        if len(picks) == 50:
            break
    return seconds, picks


def time_abess(model, X, y):
    X = np.asfortranarray(X)
    if model == "logistic":
        return best_time(partial(class_peers.abess, X, y, 50), 1)
    return best_time(lambda: np.flatnonzero(peers.abess_weights(X, y, 50)), 1)


def timed_peers(adelie, model, X, y):
    family = "binomial" if model == "logistic" else model
    lasso = partial(adelie.timed, X, y, 50, family, balanced=False, repeats=2)
    # The quickest that were tried, and they find no fewer.
    best = {"lmda_path_size": 20, "screen_rule": "strong", "tol": 1e-4, "irls_tol": 1e-4}
    runs = {"adelie, tuned": partial(lasso, **best), "adelie, defaults": lasso}
    if model == "cox":
        # abess is left out: its Cox model takes half a minute on a twentieth of the columns.
        return runs | {"Coxnet": partial(time_coxnet, X, y)}
    return runs | {"abess": partial(time_abess, model, X, y)}


def speed(arguments):
    def measure(run, truth):
        seconds, picks = run()
        return seconds, int(np.isin(picks, truth).sum())

    adelie = class_peers.Adelie(arguments.adelie)
    print_row("loss", "signal", "method", "seconds", "times distsel's", "found", header=True)
    strengths = {"linear": (3, 1), "logistic": (7, 2.5), "cox": (3, 1.3)}
    for model, pair in strengths.items():
        for signal, strength in zip(("strong", "moderate"), pair, strict=True):
            X, y, truth = planted(model, strength)
            selector, _ = selector_classes(model)
            first, fitted = best_time(partial(selector(50).fit, X, y), 5)
            print_row(model, signal, "distsel", first, 1, np.isin(fitted.selected_, truth).sum())
            for name, run in timed_peers(adelie, model, X, y).items():
                key = f"speed {model} {signal} {name}"
                seconds, found = remembered(arguments.cache, key, partial(measure, run, truth))
                print_row(model, signal, name, seconds, ratio(seconds / first), found)


def repeated_folds(data, name):
    """Each fold of a set, with a name. The mice's sex is forced, and their cages stay whole."""
    with np.load(data / "matrices" / f"{name}.npz") as stored:
        X, cages, forced = stored["X"], stored.get("cage"), []
        y = stored["y"] if "y" in stored else Surv.from_arrays(stored["event"], stored["time"])
        if "sex" in stored:
            X, forced = np.column_stack([stored["sex"] == "M", X]), [0]
    for seed in range(REPEATS[name]):
        for fold, (train, test) in enumerate(peers.five_folds(y, cages, seed)):
            groups = None if cages is None else cages[train]
            split = peers.Split(X[train], y[train], X[test], y[test], forced, groups)
            yield f"{name} {seed} {fold}", split


def print_scores(label, scores):
    print_row(*label, *(f"{score:.1f}" for score in scores))


def quality(arguments):
    def judged(method, split, k):
        return split.judge(method(split, k))

    methods = {
        "lasso": partial(peers.lasso, class_peers.Adelie(arguments.adelie)),
        "abess": peers.abess,
        "filter": peers.correlation_filter,
    }
    print_row("set", "k", "own predict", "distsel", *methods, header=True)
    table = {10: [], 50: []}
    for name, k in itertools.product(REPEATS, table):
        scores = []
        for fold, split in repeated_folds(arguments.data, name):
            selector, _ = selector_classes(split.model)
            model = selector(k, forced=split.forced or None)
            model.fit(split.X, split.y, groups=split.groups)
            row = [split.score(model.predict(split.X_test)), split.judge(model.selected_)]
            for peer, method in methods.items():
                key = f"quality {fold} {k} {peer}"
                row.append(remembered(arguments.cache, key, partial(judged, method, split, k)))
            scores.append(row)
        table[k].append(np.mean(scores, axis=0))
        print_scores((name, k), table[k][-1])
    for k, rows in table.items():
        print_scores(("mean", k), np.mean(rows, axis=0))


def sizes(arguments):
    adelie = class_peers.Adelie(arguments.adelie)
    print_row("set", "distsel", "features", "lasso", "features", "difference", header=True)
    for name in REPEATS:
        scores = []
        for fold, split in repeated_folds(arguments.data, name):
            _, selector = selector_classes(split.model)
            model = selector(cv=split.folds, forced=split.forced or None)
            model.fit(split.X, split.y, groups=split.groups)
            score = split.score(model.predict(split.X_test))
            size = len(model.selected_) - len(split.forced)
            lasso = partial(peers.cross_validated_lasso, adelie, split)
            theirs = remembered(arguments.cache, f"sizes {fold}", lasso)
            scores.append([score, size, *theirs, score - theirs[0]])
        print_scores((name,), np.mean(scores, axis=0))


def classes(arguments):
    def judged(method, k, X, y, X_test, y_test):
        return class_peers.judge(method(X, y, k), X, y, X_test, y_test)

    def picks(estimator, X, y, k):
        return estimator(k).fit(X, y).selected_

    ours = [partial(picks, each) for each in (ForwardSVMSelector, ForwardLogisticSelector)]
    print_row("set", "k", "SVM selector", "logistic selector", "SVM-RFE", header=True)
    table = {10: [], 50: []}
    for name, k in itertools.product(WIDE_SETS, table):
        (X, y), scores = load(arguments.data, name), []
        for number, (train, test) in enumerate(splits(y, 20 if len(y) <= 200 else 5, seed=1)):
            train, test = np.sort(train), np.sort(test)
            split = X[train], y[train], X[test], y[test]
            rfe = partial(judged, class_peers.svm_rfe, k, *split)
            theirs = remembered(arguments.cache, f"classes {name} {number} {k}", rfe)
            scores.append([*(judged(method, k, *split) for method in ours), theirs])
        table[k].append(np.mean(scores, axis=0))
        print_scores((name, k), table[k][-1])
    for k, rows in table.items():
        print_scores(("mean", k), np.mean(rows, axis=0))


def population(share, correlation, n=12_000, d=1000, k=10):
    """Columns, each correlated with the last; outcomes; and each row's true probability."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((d, n), dtype=np.float32)
    for column in range(1, d):
        X[column] = correlation * X[column - 1] + (1 - correlation**2) ** 0.5 * X[column]
    X = np.ascontiguousarray(X.T)
    effect = X[:, :: d // k] @ (rng.uniform(0.3, 0.9, k) * rng.choice([-1, 1], k))
    effect += brentq(lambda bias: expit(effect + bias).mean() - share, -20, 20)
    return X, draw_outcome("logistic", effect, rng), expit(effect)


def calibration_slope(stated, true):
    """The slope of a logistic regression of the outcome on the stated log odds.

    Each row counts as a case and as a control, by its true probability, which leaves out the noise.
    """
    odds = np.tile(logit(np.clip(stated, 1e-12, 1 - 1e-12)), 2)[:, None]
    if odds.std() < 1e-9:
        return np.nan
    outcomes, weights = np.repeat([1, 0], len(true)), np.concatenate([true, 1 - true])
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
    return model.fit(odds, outcomes, weights).coef_.item()


def calibration(arguments):
    """Ten of 1,000 columns matter. Each cell is the mean probability, and the median slope."""
    estimators = {
        "logistic": ForwardLogisticSelector,
        "logistic, CV": ForwardLogisticSelectorCV,
        "SVM": partial(ForwardSVMSelector, probability=True),
    }
    columns = [f"{name}: {what}" for name in estimators for what in ("mean", "slope")]
    print_row("cases", "correlation", "n", "k", "true share", *columns, header=True)
    for share, correlation in itertools.product((0.5, 0.05), (0, 0.8)):
        X, y, true = population(share, correlation)
        for n, k in itertools.product((300, 2000), (10, 50)):
            results = []
            for seed in range(5):
                train, new = train_test_split(
                    np.arange(len(y)), train_size=n, stratify=y, random_state=seed
                )
                models = [make(k).fit(X[train], y[train]) for make in estimators.values()]
                stated = [model.predict_proba(X)[new, 1] for model in models]
                results.append([(p.mean(), calibration_slope(p, true[new])) for p in stated])
            means, slopes = np.transpose(results)
            cells = np.column_stack([means.mean(axis=1), np.nanmedian(slopes, axis=1)])
            print_row(f"{share:.0%}", correlation, n, k, true.mean(), *cells.ravel())


def add_options(parser):
    parser.add_argument("--adelie", help="a Python that has adelie")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = [speed, quality, sizes, classes, calibration]
    with threads(1):
        run_parts(__doc__, {part.__name__: part for part in parts}, add_options)
