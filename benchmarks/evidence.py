"""Do p-values, intervals and false discovery rates hold? Simulations with a known truth."""

import time
import warnings
from functools import partial
from pathlib import Path

import _evidence_peers as peers
import numpy as np
from _common import load, print_row, remembered, run_parts, threads
from _designs import DESIGNS, KINDS, judge, planted
from scipy.special import stdtrit
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from distsel import FDRSelector, ForwardSVMSelectorCV, StabilitySelector
from distsel.evidence import signal_test, validate
from distsel.selectors import selector_classes

MODELS = {"svm": "classes", "logistic": "classes", "linear": "numbers", "cox": "survival"}
# Each peer, with the outcome that it takes and its number of runs.
PEERS = [("numbers", "l1", 20), ("numbers", "gb", 5), ("numbers", "susie", 10)]
PEERS += [("classes", "l1", 8), ("classes", "gb", 5)]


def runs(arguments, name, run):
    """A row for each seed. They are cached in tens, so that a study can be resumed."""
    tens = (
        remembered(arguments.cache, f"{name} {i}", lambda i=i: list(map(run, range(i, i + 10))))
        for i in range(0, arguments.runs, 10)
    )
    return np.concatenate(list(tens))


def percent(values):
    return f"{100 * np.mean(values):.1f}"


def p_value(study, seed):
    return signal_test(
        study.X, study.y, forced=study.forced, groups=study.groups, random_state=seed
    )


def signal(arguments):
    """The share of p ≤ 0.05 with no effect, in %."""

    def run(design, kind, seed):
        return p_value(design.draw(kind, seed, 0, arguments.data), seed) <= 0.05

    print_row("design", *KINDS, header=True)
    for name, design in DESIGNS.items():
        cells = (runs(arguments, f"signal {name} {k}", partial(run, design, k)) for k in KINDS)
        print_row(name, *map(percent, cells))


def plain_p_value(study, seed):
    """The largest correlation against shuffled classes, which groups trade whole."""
    groups = np.arange(len(study.y)) if study.groups is None else study.groups
    z, rng = (
        (study.X - study.X.mean(axis=0)) / (study.X.std(axis=0) + 1e-12),
        np.random.default_rng(seed),
    )
    y = study.y[np.unique(groups, return_index=True)[1]]
    best = np.abs(np.array([y, *(rng.permutation(y) for _ in range(99))])[:, groups] @ z).max(
        axis=1
    )
    return np.mean(best >= best[0] - 1e-9)


def power(arguments):
    """With weaker effects on classes, where plain shuffling is valid."""

    def run(design, seed):
        study = design.draw("classes", seed, 0.55, arguments.data)
        return [bool(test(study, seed) <= 0.05) for test in (p_value, plain_p_value)]

    print_row("design", "p ≤ 0.05, %", "with plain shuffling, %", header=True)
    for name, design in DESIGNS.items():
        unequal = design.repeats and len(set(design.repeats)) > 1
        if not (unequal or design.varying or design.covariate or design.noisier > 1):
            print_row(name, *map(percent, runs(arguments, f"power {name}", partial(run, design)).T))


def width_from_folds(selector, study, model):
    """That of a t interval over the folds or, for classes, a binomial one if that is wider."""
    scores = selector.cv_scores_
    margin = stdtrit(len(scores) - 1, 0.975) * scores.std(ddof=1) / np.sqrt(len(scores))
    if model != "svm":
        return 2 * margin
    units = np.arange(len(study.y)) if study.groups is None else study.groups
    sizes = np.array([len(np.unique(units[study.y == label])) for label in (0, 1)])
    recalls = (scores.mean() * sizes + 1) / (sizes + 2)
    margin = max(margin, 1.96 * np.sqrt((recalls * (1 - recalls) / sizes).sum()) / 2)
    return min(scores.mean() + margin, 1) - max(scores.mean() - margin, 0)


def true_score(selector, new, model):
    if model == "svm":
        return balanced_accuracy_score(new.y, selector.predict(new.X))
    if model == "logistic":
        return roc_auc_score(new.y, selector.decision_function(new.X))
    return selector.score(new.X, new.y)


def cover(data, design, model, seed):
    draw = partial(design.draw, MODELS[model], seed, float(design.d < 7000), data)
    study = draw()
    selector = selector_classes(model)[1](20, forced=study.forced, random_state=seed)
    found = validate(selector.fit(study.X, study.y, groups=study.groups)).estimate
    truth = true_score(selector, draw(n=4000, needed=selector.selected_), model)
    return [found.low, found.high, truth, width_from_folds(selector, study, model)]


def coverage(arguments):
    """How often the interval holds the delivered model's score on 4,000 new patients, in %."""
    measures = ["balanced accuracy", "AUC", "R²", "concordance"]
    print_row("design", *measures, "width, over the folds' interval", header=True)
    for name, design in DESIGNS.items():
        cells, widths = [], []
        for model in MODELS:
            run = partial(cover, arguments.data, design, model)
            low, high, truth, plain = runs(arguments, f"coverage {name} {model}", run).T
            cells.append(percent((low <= truth) & (truth <= high)))
            # The logistic selector's folds score the log loss.
            widths += [f"{np.mean(high - low) / plain.mean():.2f}"] * (model != "logistic")
        print_row(name, *cells, ", ".join(widths))


def discover(study, seed):
    """The credible sets, and the CPU seconds."""
    start, selector = time.process_time(), FDRSelector(forced=study.forced, random_state=seed)
    sets = selector.fit(study.X, study.y, groups=study.groups).credible_sets_
    return sets[len(study.forced or []) :], time.process_time() - start


def fdr(arguments):
    """At a target of 10%: the false share in %, and the true discoveries of five."""

    def run(design, kind, seed):
        study = design.draw(kind, seed, 1, arguments.data)
        return judge(discover(study, seed)[0], study.truth)

    print_row("design", *KINDS, header=True)
    for name, design in DESIGNS.items():
        cells = (runs(arguments, f"fdr {name} {k}", partial(run, design, k)).T for k in KINDS)
        print_row(name, *(f"{percent(false)} ({true.mean():.1f})" for true, false in cells))


def summarize(study, found):
    sets, seconds = found
    return [*judge(sets, study.truth), len(sets), sum(map(len, sets)), seconds]


def rivals(arguments):
    """Fifteen effects among 1,000 columns. The peers run on the first seeds only."""
    heads = "runs", "true", "false, %", "set size", "seconds", "our true, on the same seeds"
    print_row("columns", "outcome", "method", *heads, header=True)

    def show(columns, kind, method, rows, ours):
        true, false, count, size, seconds = np.transpose(rows)
        cells = f"{true.mean():.1f}", percent(false), f"{size.sum() / max(count.sum(), 1):.1f}"
        same = f"{ours[: len(rows), 0].mean():.1f}" * (rows is not ours)
        print_row(columns, kind, method, len(rows), *cells, float(np.median(seconds)), same)

    def own(columns, kind, seed):
        study = planted(columns, kind, seed, arguments.data)
        return summarize(study, discover(study, seed))

    def other(columns, kind, method, seed):
        study = planted(columns, kind, seed, arguments.data)
        run = partial(peers.ipss, study, seed, method)
        run = partial(peers.susie, study, arguments.rscript) if method == "susie" else run
        return summarize(
            study, remembered(arguments.cache, f"{columns}-{kind}-{method}-{seed}", run)
        )

    for columns in ("independent", "genes", "genotypes"):
        for kind in KINDS:
            ours = runs(arguments, f"rivals {columns} {kind}", partial(own, columns, kind))
            show(columns, kind, "distsel", ours, ours)
            for _, method, count in (peer for peer in PEERS if peer[0] == kind):
                rows = [other(columns, kind, method, seed) for seed in range(count)]
                show(columns, kind, "SuSiE" if method == "susie" else f"IPSS, {method}", rows, ours)


def stability(arguments):
    X, y = load(arguments.data, "isolet")
    picks = ForwardSVMSelectorCV().fit(X, y).selected_
    print_row("each half ranks", "picks", "at 0%", "median, own", "median, pooled", header=True)
    for ranked in (None, len(picks)):
        stable = StabilitySelector(n_features_to_rank=ranked).fit(X, y)
        own, pooled = stable.own_frequencies_[picks], stable.stability_of(X, picks)
        count = ranked or stable.n_picks_
        print_row(count, len(picks), (own == 0).sum(), np.median(own), np.median(pooled))


def configure(parser):
    parser.add_argument("--runs", type=int, default=200, help="for each design, in tens")
    parser.add_argument("--cache", type=Path, help="a folder that keeps finished runs")
    parser.add_argument("--rscript", default="Rscript", help="of an R that has susieR")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    with threads(1):
        parts = signal, power, coverage, fdr, rivals, stability
        run_parts(__doc__, {part.__name__: part for part in parts}, configure)
