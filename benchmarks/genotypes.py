"""Polygenic scores against adelie and bigstatsr, how their cost grows, and a biobank on workers.

Each cohort is a folder in DATA with chr1.bed, chr2.bed, ..., pheno.txt and covar.txt. The traits
are HEIGHT, a number, and POLY, with 2 for a case. Beside a cohort NAME, NAME-new has other people.
"""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from _common import hold_to_one_core, peak_megabytes, print_row, ratio, run_parts, threads
from sklearn.metrics import r2_score, roc_auc_score

import distsel
from distsel.data import read_block
from distsel.engine import local_cluster

HERE = Path(__file__).parent
MOST_LASSO_VARIANTS = 2600
ADELIE_SETTINGS = {
    "defaults": {},
    "tuned": {"dtype": "float32", "lmda_path_size": 30, "tol": 1e-5, "irls_tol": 1e-5},
}


def open_cohort(folder, trait):
    """The genotypes and then the covariates, the trait, and where the covariates are."""
    genotypes = distsel.open_matrix(folder / "chr*.bed")
    covariates = pd.read_csv(folder / "covar.txt", sep="\t", index_col="IID").drop(columns="FID")
    X = distsel.hstack([genotypes, covariates])
    y = pd.read_csv(folder / "pheno.txt", sep="\t", usecols=[trait])[trait].to_numpy()
    return X, y, np.arange(genotypes.shape[1], X.shape[1])


def accuracy(folder, trait, weights, intercept):
    """R² or AUC on the new people, of a weight for each column."""
    X, y, _ = open_cohort(folder.with_name(f"{folder.name}-new"), trait)
    used = np.flatnonzero(weights)
    values = X[:, used].to_numpy()
    scores = np.where(np.isnan(values), np.nanmean(values, axis=0), values) @ weights[used]
    return (roc_auc_score if trait == "POLY" else r2_score)(y, scores + intercept)


def fit(folder, trait, selector, n_workers=0, part=(None, None)):
    """The seconds from opening the beds, the driver's peak megabytes, and the fitted selector."""
    from distributed import Client

    options = {"threads_per_worker": 1, "memory_limit": "3GB", "dashboard_address": None}
    with (
        local_cluster(n_workers, **options) if n_workers else nullcontext() as cluster,
        Client(cluster) if cluster else threads() as client,
    ):
        # Loading the compiled loops is not timed.
        X, y, forced = open_cohort(folder, trait)
        few = X[:1000, np.append(np.arange(2000), forced)]
        type(selector)(201, forced=np.arange(2000, few.shape[1])).fit(few, y[:1000])
        del X, few
        if cluster:
            hold_to_one_core(client)

        start = time.perf_counter()
        X, y, forced = open_cohort(folder, trait)
        if any(part):
            X, y = X[: part[0], np.append(np.arange(part[1]), forced)], y[: part[0]]
        selector.set_params(forced=np.arange(-len(forced), 0) + X.shape[1]).fit(X, y)
        return time.perf_counter() - start, peak_megabytes(), selector


def best_of_three(*arguments):
    return min((fit_apart(*arguments) for _ in range(3)), key=lambda result: result[0])


def fit_apart(*arguments):
    """`fit` in a new process, whose memory is the fit's alone."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(fit, *arguments).result()


def our_accuracy(folder, trait, selector):
    return accuracy(folder, trait, selector.coef_.ravel(), np.ravel(selector.intercept_)[0])


def adelie_path(python, folder, trait, settings):
    """For each penalty the seconds so far, the number of variants, the weights and intercept."""
    X, y, forced = open_cohort(folder, trait)
    covariates = X[:, forced].to_numpy()
    mean, std = covariates.mean(axis=0), covariates.std(axis=0)
    deviations = read_block(X[:, : forced[0]].source.narrowed()).summarize()[0].std
    with tempfile.NamedTemporaryFile(suffix=".npz") as study:
        y = y - 1.0 if trait == "POLY" else y
        np.savez(study, y=y, covariates=(covariates - mean) / std, deviations=deviations)
        study.flush()
        given = folder, study.name, str(MOST_LASSO_VARIANTS), json.dumps(settings)
        path = json.loads(subprocess.check_output([python, HERE / "adelie_snp.py", *given]))
    for step in path:
        weights = np.zeros(X.shape[1])
        weights[step["columns"]] = step["weights"]
        weights = np.roll(weights, -len(forced))
        weights[forced] /= std
        size = np.count_nonzero(weights[: forced[0]])
        yield step["seconds"], size, weights, step["bias"] - weights[forced] @ mean


def lasso(arguments):
    folder = arguments.data / arguments.cohort
    print_row("trait", "method", "variants", "R² or AUC", "s", "ratio", "MB", header=True)
    kinds = {"HEIGHT": distsel.ForwardRegressionSelector, "POLY": distsel.ForwardLogisticSelector}
    for trait, kind in kinds.items():
        ours, megabytes, selector = best_of_three(folder, trait, kind(1000))
        score = f"{our_accuracy(folder, trait, selector):.4f}"
        print_row(trait, "distsel", 1000, score, ours, "", megabytes)
        for name, settings in ADELIE_SETTINGS.items():
            if trait == "HEIGHT":
                # In float32 its least-squares path ends after 200 variants.
                settings = settings | {"dtype": "float64"}
            path = list(adelie_path(arguments.adelie, folder, trait, settings))
            for target in 1000, MOST_LASSO_VARIANTS:
                seconds, size, *model = min(path, key=lambda step: abs(step[1] - target))
                score = f"{accuracy(folder, trait, *model):.4f}"
                print_row(trait, f"adelie, {name}", size, score, seconds, ratio(seconds / ours), "")


def cross_validation(arguments):
    folder = arguments.data / arguments.small_cohort
    ours, _, selector = fit_apart(folder, "HEIGHT", distsel.ForwardRegressionSelectorCV())
    print_row("method", "variants", "R²", "s", "ratio", header=True)
    score = f"{our_accuracy(folder, 'HEIGHT', selector):.4f}"
    print_row("distsel", selector.n_features_, score, ours, "")
    with tempfile.NamedTemporaryFile() as out:
        subprocess.check_call([arguments.rscript, HERE / "bigstatsr.R", folder, "HEIGHT", out.name])
        seconds, intercept, *weights = np.loadtxt(out.name)
    size = np.count_nonzero(weights[: -len(selector.forced)])
    score = f"{accuracy(folder, 'HEIGHT', np.array(weights), intercept):.4f}"
    print_row("bigstatsr", size, score, seconds, ratio(seconds / ours))


def growth(arguments):
    print_row("people", "variants", "picks", "s", "times the first", header=True)
    first = None
    for n, d, k in (50_000, 5000, 300), (500_000, 5000, 300), (50_000, 50_000, 300):
        selector = distsel.ForwardRegressionSelector(k)
        seconds = fit_apart(arguments.data / arguments.biobank, "HEIGHT", selector, 0, (n, d))[0]
        first = first or seconds
        print_row(f"{n:,}", f"{d:,}", k, seconds, seconds / first)
    first = None
    for k in 300, 1000, 3000, 10_000:
        selector = distsel.ForwardRegressionSelector(k)
        seconds = fit_apart(arguments.data / arguments.cohort, "HEIGHT", selector)[0]
        first = first or seconds
        print_row("the cohort's", "", f"{k:,}", seconds, seconds / first)


def biobank(arguments):
    folder, picks = arguments.data / arguments.biobank, []
    print_row("workers", "s", "driver's MB", "passes", "variants", "R² in the folds", header=True)
    for n_workers in 2, 1:
        selector = distsel.ForwardRegressionSelectorCV(2000)
        seconds, megabytes, selector = fit_apart(folder, "HEIGHT", selector, n_workers)
        results = selector.n_passes_, selector.n_features_, selector.cv_score_
        print_row(n_workers, f"{seconds:.1f}", megabytes, *results)
        picks.append(selector.selected_)
    print("\nThe same variants:", np.array_equal(*picks))


def configure(parser):
    parser.add_argument("--adelie", default=sys.executable, help="a Python that has adelie")
    parser.add_argument("--rscript", default="Rscript", help="an R that has bigsnpr")
    parser.add_argument("--cohort", default="mid", help="60,000 people x 50,000 variants")
    parser.add_argument("--small-cohort", default="small", help="one that bigstatsr can finish")
    parser.add_argument("--biobank", default="big", help="500,000 people x 50,000 variants")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (lasso, cross_validation, growth, biobank)}
    run_parts(__doc__, parts, configure)
