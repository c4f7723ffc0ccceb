"""`distsel select`."""

from __future__ import annotations

import shlex
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from distsel.cli._cluster import Checkpoints, Scheduler, Workers, cluster
from distsel.cli._data import Covariates, Data, Positive, Reader, Strata, reads_data
from distsel.cli._destination import MODEL_FILE, Overwrite, check_folder
from distsel.cli._output import AsJson, print_json, print_table, say, write_csv
from distsel.cli._summary import in_words, summarize

if TYPE_CHECKING:
    from distsel.data import LabelKind
    from distsel.report import Analysis

_STAND_INS_IN_A_TABLE = 3


class Model(StrEnum):
    auto = "auto"
    svm = "svm"
    logistic = "logistic"
    linear = "linear"
    cox = "cox"


class Strategy(StrEnum):
    swap = "swap"
    rerank = "rerank"
    shrink = "shrink"


class Kernel(StrEnum):
    linear = "linear"
    rbf = "rbf"


_KINDS: dict[Model, LabelKind] = {
    Model.svm: "classes",
    Model.logistic: "classes",
    Model.linear: "numbers",
}


@reads_data
def select(
    reader: Reader,
    data: Data,
    k: Annotated[
        int | None,
        typer.Option("-k", min=1, help="How many features. By default, cross-validation decides."),
    ] = None,
    model: Annotated[
        Model,
        typer.Option(
            help="auto is svm for classes (logistic for genotypes), linear for numbers with"
            " decimals, and cox for survival."
        ),
    ] = Model.auto,
    max_features: Annotated[
        int, typer.Option(min=1, help="The most to consider, without -k.")
    ] = 50,
    folds: Annotated[
        int | None, typer.Option(min=2, help="How many folds, if not five.", metavar="N")
    ] = None,
    groups: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Keep samples together in folds, such as by patient."),
    ] = None,
    covariates: Covariates = None,
    strata: Strata = None,
    positive: Positive = None,
    kernel: Annotated[
        Kernel | None, typer.Option(help="For the SVM: rbf finds curved effects.")
    ] = None,
    strategy: Annotated[
        Strategy | None, typer.Option(help="For the SVM: how to search, if not by swap.")
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Write features.csv, the model and report.html here."),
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

    if out is not None:
        inputs = [*reader.inputs(data), *(covariates or ()), *filter(None, [checkpoint_dir])]
        check_folder(out, inputs, overwrite, reader.storage_options)
    named = {"groups": groups, "strata": strata}
    kind = _KINDS.get(model)
    dataset = reader.read_labelled(data, kind, numeric_labels=kind == "numbers", **named)
    of_svm = {"kernel": kernel, "strategy": strategy}
    options = {name: choice.value for name, choice in of_svm.items() if choice is not None}
    width = dataset.matrix.shape[1]
    dataset = reader.add_covariates(dataset, covariates or [], **named)
    matrix = dataset.matrix
    forced = matrix[:, width:].feature_names if covariates else None
    with cluster(workers, scheduler):
        analysis = analyze(
            matrix,
            k,
            model=model.value,
            positive=positive,
            thorough=out is not None,
            n_folds=folds,
            max_features=max_features,
            forced=forced,
            checkpoint_dir=checkpoint_dir,
            verbose=sys.stderr.isatty(),
            **dataset.groupings,
            **options,
        )

    say(analysis.describe_model())
    if analysis.accuracy:
        say(f"Cross-validated {analysis.accuracy.measure}: {analysis.accuracy}.")
    if analysis.found_signal is False:
        say("No signal was found: these features do no better than chance.")
    if out is not None:
        about = {
            "Data": ", ".join(map(_shown, data)),
            "Contents": in_words(summarize(matrix[:, :width] if covariates else matrix, kind)),
            "Covariates": None if forced is None else ", ".join(forced),
            "Samples kept together by": groups,
            "Strata": strata,
            "Notes": " ".join(dataset.notes),
        }
        _write_results(analysis, about, out, overwrite, reader.storage_options)
    if as_json:
        print_json(_as_json(analysis))
    else:
        print_table(*_as_table(analysis, _STAND_INS_IN_A_TABLE))


def _write_results(
    analysis: Analysis, about: dict[str, Any], out: str, overwrite: bool, storage: Any
) -> None:
    from distsel.io import Location, staged
    from distsel.model_files import save_model
    from distsel.report import render_report

    known = {heading: value for heading, value in about.items() if value}
    page = render_report(analysis, known, _command())
    with staged(out, overwrite=overwrite, storage_options=storage) as draft:
        save_model(analysis.selector, f"{draft}/{MODEL_FILE}", storage_options=storage)
        write_csv(f"{draft}/features.csv", *_as_table(analysis), storage)
        report = Location(f"{draft}/report.html", storage)
        report.fs.pipe_file(report.path, page.encode(errors="replace"))
    say(f"Wrote features.csv, {MODEL_FILE} and report.html to {_shown(out)}.")


def _as_table(analysis: Analysis, most: int | None = None) -> tuple[list[str], list[list[Any]]]:
    picks = analysis.picks()
    for pick in picks:
        if "stand_ins" in pick:
            pick["stand_ins"] = "; ".join(f"{n} ({r:.2f})" for n, r in pick["stand_ins"][:most])
    return list(picks[0] if picks else ["rank", "feature"]), [list(p.values()) for p in picks]


def _as_json(analysis: Analysis) -> dict[str, Any]:
    rows, selector = analysis.picks(), analysis.selector
    picks = [row for row in rows if row["rank"] != "forced"]
    names = {"feature": "features", "column": "indices", "weight": "weights"}
    fields = [field for field in (picks[0] if picks else names) if field != "rank"]
    result: dict[str, Any] = {names.get(f, f): [pick[f] for pick in picks] for f in fields}
    result |= {"model": analysis.model, "passes": selector.n_passes_}
    if hasattr(selector, "classes_"):
        result["classes"] = selector.classes_
    if analysis.positive is not None:
        result["positive"] = selector.classes_.tolist()[analysis.positive]
    if len(picks) < len(rows):
        result["covariates"] = [row["feature"] for row in rows[: len(rows) - len(picks)]]
    if accuracy := analysis.accuracy:
        result |= {"accuracy": accuracy.value, "accuracy_interval": [accuracy.low, accuracy.high]}
        result["measure"] = accuracy.measure
        result["signal"] = analysis.found_signal
    if analysis.stability:
        result["p_value"] = analysis.stability.p_value_
    return result


def _command() -> str:
    """The command line, without the storage options, which may be secret."""
    words = ["distsel"]
    for word in sys.argv[1:]:
        words += word.split("=", 1) if word.startswith("--storage-option=") else [word]
        if words[-2] == "--storage-option":
            words[-1] = f"{words[-1].partition('=')[0]}=..."
    return shlex.join(map(_shown, words))


def _shown(word: str) -> str:
    from distsel._credentials import without_credentials

    return without_credentials(word) if "://" in word else word
