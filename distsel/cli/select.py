"""`distsel select`."""

from __future__ import annotations

import sys
from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from distsel.cli._cluster import Checkpoints, Scheduler, Workers, cluster
from distsel.cli._counts import asking_about_counts
from distsel.cli._data import (
    Covariates,
    Data,
    Groups,
    Positive,
    Reader,
    Specificity,
    Strata,
    reads_data,
)
from distsel.cli._destination import Overwrite, check_folder
from distsel.cli._filters import Geno, Mac, Maf
from distsel.cli._output import AsJson, counted, print_json, say, shown
from distsel.cli._results import analysis_as_json, print_features, say_findings, write_results
from distsel.cli._summary import in_words, summarize

if TYPE_CHECKING:
    from distsel.io import Dataset


class ModelName(StrEnum):
    auto = "auto"
    svm = "svm"
    logistic = "logistic"
    linear = "linear"
    poisson = "poisson"
    cox = "cox"


class StrategyName(StrEnum):
    swap = "swap"
    rerank = "rerank"
    shrink = "shrink"


class SolverName(StrEnum):
    auto = "auto"
    swap = "swap"
    descent = "descent"


class KernelName(StrEnum):
    linear = "linear"
    rbf = "rbf"


@reads_data
def select(
    reader: Reader,
    data: Data,
    k: Annotated[
        int | None,
        typer.Option("-k", min=1, help="How many features. By default, cross-validation decides."),
    ] = None,
    fdr: Annotated[
        float | None,
        typer.Option(
            metavar="Q",
            help="In place of -k: keep the features that each add to the others, at this false"
            " discovery rate, say 0.1. One that is left out may still follow the outcome.",
        ),
    ] = None,
    model: Annotated[
        ModelName,
        typer.Option(
            help="auto is svm for classes (logistic for genotypes or --fdr), linear for numbers"
            " with decimals, and cox for survival. poisson is for an outcome that counts events."
        ),
    ] = ModelName.auto,
    max_features: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="The most to consider, without -k. The data decides, or 200 with --fdr.",
        ),
    ] = None,
    folds: Annotated[
        int | None, typer.Option(min=2, help="How many folds, if not five.", metavar="N")
    ] = None,
    groups: Groups = None,
    panel: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Features that are always in, one a line. -k adds more."),
    ] = None,
    covariates: Covariates = None,
    categorical: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A covariate whose numbers are names. Repeatable."),
    ] = None,
    numeric: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A covariate that is an amount, whatever its name."),
    ] = None,
    strata: Strata = None,
    positive: Positive = None,
    specificity: Specificity = None,
    kernel: Annotated[
        KernelName | None, typer.Option(help="For the SVM: rbf finds curved effects.")
    ] = None,
    strategy: Annotated[
        StrategyName | None, typer.Option(help="For the SVM: how to search, if not by swap.")
    ] = None,
    solver: Annotated[
        SolverName | None,
        typer.Option(help="auto is swap for few features, and descent for hundreds or more."),
    ] = None,
    all_samples: Annotated[
        bool,
        typer.Option("--all-samples", help="Do not thin the large classes of a large study."),
    ] = False,
    geno: Geno = None,
    maf: Maf = None,
    mac: Mac = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Write the model, report.html and tables here."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    checkpoint_dir: Checkpoints = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Choose the features that predict a class, a number or survival.

    With --out, it also finds their honest accuracy, their stability and their stand-ins.

    Example: distsel select genes.csv --label diagnosis --out results

    Example: distsel select genes.csv --time months --event status --out results

    Example: distsel select genes.zarr -k 50 --workers 4
    """
    from distsel.report import analyze
    from distsel.selectors._models import MODELS

    if fdr is not None and (k is not None or not 0 < fdr < 1):
        raise typer.BadParameter("--fdr takes a rate between 0 and 1, in place of -k")
    if {*map(str.casefold, categorical or ())} & {*map(str.casefold, numeric or ())}:
        raise typer.BadParameter("a covariate is either --categorical or --numeric")
    if out is not None:
        inputs = [*reader.inputs(data), *(covariates or ()), *filter(None, [checkpoint_dir, panel])]
        check_folder(out, inputs, overwrite, reader.storage_options)

    named = {"groups": groups, "strata": strata}
    kind = None if model == ModelName.auto else MODELS[model].labels
    dataset = reader.read_labelled(data, kind, numeric_labels=kind == "numbers", **named)
    choices = {"kernel": kernel, "strategy": strategy, "solver": solver}
    options: dict[str, Any] = {"max_samples": None} if all_samples else {}
    options |= {name: choice.value for name, choice in choices.items() if choice is not None}
    taken_as = {"categorical": categorical or [], "numeric": numeric or []}
    dataset, tables = reader.add_covariates(dataset, covariates or [], **named, **taken_as)
    _check_covariate_names([*taken_as["categorical"], *taken_as["numeric"]], tables)

    with cluster(workers, scheduler), asking_about_counts():
        dataset = _filter(reader, dataset, {"geno": geno, "maf": maf, "mac": mac})
        matrix = dataset.matrix
        width = matrix.shape[1] - sum(table.shape[1] for table in tables)
        forced: Any = matrix[:, width:].feature_names if covariates else None
        if panel is not None:
            given = reader.read_panel(panel, matrix[:, :width])
            forced = [*given, *(() if forced is None else forced)]
            note = f"The model keeps the panel's {counted(len(given), 'feature')}."
            say(note)
            dataset.notes.append(note)
        analysis = analyze(
            matrix,
            k,
            model=model.value,
            fdr=fdr,
            positive=positive,
            specificity=specificity,
            thorough=out is not None,
            n_folds=folds,
            max_features=max_features,
            forced=forced,
            checkpoint_dir=checkpoint_dir,
            verbose=sys.stderr.isatty(),
            **dataset.groupings,
            **options,
        )

    if panel is not None:
        analysis.call_forced("given features" + " and covariates" * bool(tables))
        analysis.selector.forced_are_ = analysis.forced_are
    say_findings(analysis)
    if out is not None:
        levels = {name: v for table in tables for name, v in table.levels.items() if v is not None}
        analysis.selector.covariate_levels_ = levels
        about = {
            "Data": ", ".join(map(shown, data)),
            "Contents": in_words(summarize(matrix[:, :width] if covariates else matrix, kind)),
            "Covariates": ", ".join(table.describe() for table in tables),
            "Samples kept together by": groups,
            "Strata": strata,
            "Notes": " ".join(dataset.notes),
        }
        write_results(analysis, about, out, overwrite, reader.storage_options)
    if as_json:
        print_json(analysis_as_json(analysis) | reader.filters_as_json())
    else:
        print_features(analysis)


def _filter(reader: Reader, dataset: Dataset, limits: dict[str, Any]) -> Dataset:
    filtered = reader.filter_variants(dataset, limits, usual_count=True)
    if any(limit is not None for limit in limits.values()):
        return filtered
    # The selectors skip rare variants by themselves, so the columns keep their positions.
    return replace(filtered, matrix=dataset.matrix)


def _check_covariate_names(names: list[str], tables: list[Any]) -> None:
    used = {name.casefold() for table in tables for name in table.levels}
    if unknown := [name for name in names if name.casefold() not in used]:
        raise ValueError(f"No covariate in use is named {unknown[0]!r}. See --covariates.")
