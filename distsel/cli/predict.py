"""`distsel predict`."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from distsel.cli._cluster import Scheduler, Workers, cluster
from distsel.cli._cohort import prepare_cohort
from distsel.cli._data import Covariates, Data, Positive, Reader, Specificity, Strata, reads_data
from distsel.cli._destination import Overwrite, check_file
from distsel.cli._model import find_model, open_model
from distsel.cli._output import (
    AsJson,
    command_line,
    print_csv,
    print_json,
    say,
    shown,
    write_csv,
    write_text,
)
from distsel.cli._predictions import Answers, of_classes, of_numbers, of_survival, sample_names
from distsel.cli._results import say_performance

if TYPE_CHECKING:
    from distsel.data import LabelKind
    from distsel.io import Dataset
    from distsel.report import Performance


@reads_data
def predict(
    reader: Reader,
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A file from `fit`, or a folder from `select`.")
    ],
    data: Data,
    covariates: Covariates = None,
    positive: Positive = None,
    survival_at: Annotated[
        list[float] | None,
        typer.Option(
            metavar="TIME", min=0, help="Add the chance of no event up to this time. Repeatable."
        ),
    ] = None,
    strata: Strata = None,
    fill_absent: Annotated[
        bool,
        typer.Option(
            "--fill-absent", help="Take the training mean for absent features and new categories."
        ),
    ] = False,
    standardize: Annotated[
        bool | None,
        typer.Option(
            "--standardize/--no-standardize",
            help="Give each feature the training data's mean and deviation, or take data that"
            " seems to be on another scale as it is.",
        ),
    ] = None,
    groups: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Count a patient's samples as one, in intervals."),
    ] = None,
    specificity: Specificity = None,
    report: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the validation as an HTML page.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the CSV to a file.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Apply a saved model to samples, and print a CSV. Only its features need be there.

    It has classes with their scores and probabilities, or numbers, or risks. If the data has
    labels, the predictions are measured against them, as an external validation.

    Example: distsel predict tissue.distsel new_samples.csv --out predictions.csv

    Example: distsel predict results new_patients.csv --survival-at 12 --survival-at 60
    """
    from distsel.io import atomic_output
    from distsel.model_files import used_feature_names
    from distsel.report import outcome_kind, render_validation

    storage, times = reader.storage_options, survival_at or []
    model = find_model(model, storage, last=data[-1])
    inputs = [model, *reader.inputs(data), *(covariates or ())]
    for path, other in ((out, report), (report, None)):
        if path is not None:
            check_file(path, filter(None, [*inputs, other]), overwrite, storage)

    estimator = _load(model, storage)
    kind = outcome_kind(estimator)
    _check_options(estimator, kind, positive, specificity, times, strata)
    cautions = _cautions(estimator)
    for caution in cautions:
        say(caution)

    more = {"features": used_feature_names(estimator), "groups": groups, "strata": strata}
    dataset = reader.read(data, kind, **more)
    levels = getattr(estimator, "covariate_levels_", {})
    dataset, tables = reader.add_covariates(dataset, covariates or [], levels=levels, **more)
    with cluster(workers, scheduler):
        cohort = prepare_cohort(estimator, dataset.matrix, tables, fill_absent, standardize)
        dataset = replace(dataset, matrix=cohort.matrix)
        answers = _ask(estimator, kind, dataset, positive, times)
        performance = _measure(estimator, dataset, positive, specificity, report is not None)

    ids, labels = sample_names(dataset.matrix), dataset.matrix.labels
    result = {"samples": ids, **answers.fields, **cohort.changes, **reader.filters_as_json()}
    if verdict := getattr(estimator, "verdict_", None):
        result["verdict"] = verdict
    if kind == "classes" and labels is not None:
        result |= _count_right(result["predictions"], labels, estimator.classes_)
    if performance is not None:
        say_performance(performance, "This cohort's")
        result |= performance.as_json()

    # Neither file takes its place until both are written.
    with ExitStack() as drafts:
        output = partial(atomic_output, overwrite=overwrite, storage_options=storage)
        if out is not None:
            write_csv(drafts.enter_context(output(out)), *answers.table(sample=ids), storage)
        if report is not None and performance is not None:
            about = {"Model": shown(model), "Data": ", ".join(map(shown, data))}
            about["Notes"] = " ".join([*dataset.notes, *cohort.notes])
            page = render_validation(performance, about, command_line(), cautions)
            write_text(drafts.enter_context(output(report)), page, storage)
    if as_json:
        print_json(result)
    elif out is None:
        print_csv(*answers.table(sample=ids))


def _load(path: str, storage_options: Any) -> Any:
    estimator = open_model(path, storage_options)
    if hasattr(estimator, "detect"):
        raise ValueError("The model finds objects in pictures. Run it with `distsel detect`.")
    if not hasattr(estimator, "predict"):
        raise ValueError(
            f"The model, of type {type(estimator).__name__}, lists features and cannot predict."
        )
    return estimator


def _cautions(estimator: Any) -> list[str]:
    """What `select` said against the model. Whoever gets the file may not have seen its report."""
    if (verdict := getattr(estimator, "verdict_", "signal")) == "signal":
        return []
    if getattr(estimator, "n_features_", None) == 0:
        return [f"The model has only {_forced(estimator)}, since no feature clearly added to them."]
    beside = f" beside the {_forced(estimator)}" * hasattr(estimator, "baseline_model_")
    return [
        f"The model was saved under the verdict {verdict!r}. Its features{beside} may be noise."
    ]


def _forced(estimator: Any) -> str:
    """What `select` called the forced features."""
    return getattr(estimator, "forced_are_", "covariates")


def _check_options(
    estimator: Any,
    kind: LabelKind,
    positive: str | None,
    specificity: float | None,
    times: list[float],
    strata: str | None,
) -> None:
    from distsel.report import positive_class

    for option, value, suited in (
        ("--positive", positive, "classes"),
        ("--specificity", specificity, "classes"),
        ("--strata", strata, "survival"),
        ("--survival-at", times or None, "survival"),
    ):
        if value is not None and kind != suited:
            raise ValueError(f"{option} is for a model of {suited}, but this one predicts {kind}.")
    if kind == "classes":
        # A sensitivity is that of a positive class, and so needs two.
        named = estimator.classes_[-1] if positive is None and specificity else positive
        positive_class(estimator.classes_, named)


def _ask(
    estimator: Any, kind: LabelKind, dataset: Dataset, positive: Any, times: list[float]
) -> Answers:
    from distsel.report import positive_class

    matrix = dataset.matrix
    predictions = estimator.predict(matrix)
    if kind == "numbers":
        return of_numbers(predictions)
    if kind == "survival":
        strata = dataset.groupings.get("strata")
        curves = estimator.predict_survival(matrix, times, strata) if times else None
        return of_survival(predictions, times, curves)
    positive = getattr(estimator, "positive_class_", None) if positive is None else positive
    if (code := positive_class(estimator.classes_, positive)) is not None:
        say(f"A high score points to {str(estimator.classes_[code])!r}.")
    probabilities = estimator.predict_proba(matrix) if hasattr(estimator, "predict_proba") else None
    scores = estimator.decision_function(matrix)
    return of_classes(estimator.classes_, code, predictions, scores, probabilities)


def _measure(
    estimator: Any, dataset: Dataset, positive: Any, specificity: float | None, is_needed: bool
) -> Performance | None:
    """The external validation. Predictions do not fail for want of it, unless it `is_needed`."""
    from distsel.report import measure_cohort

    if dataset.matrix.labels is None and not is_needed:
        return None
    try:
        performance = measure_cohort(
            estimator,
            dataset.matrix,
            **dataset.groupings,
            positive=positive,
            specificity=specificity,
        )
    except ValueError as error:
        if is_needed:
            raise ValueError(f"There is nothing to report. {error}") from None
        say(f"The predictions are not validated. {error}")
        return None
    return replace(performance, forced_are=_forced(estimator))


def _count_right(predictions: Any, labels: Any, classes: Any) -> dict[str, float]:
    from distsel.data import is_missing, is_survival
    from distsel.report import find_class

    if is_survival(labels) or not (known := ~is_missing(labels)).any():
        return {}
    code = cache(partial(find_class, classes))
    pairs = zip(predictions[known].tolist(), labels[known].tolist(), strict=True)
    right = sum(code(guess) == code(label) for guess, label in pairs)
    say(f"Right for {right:,} of the {known.sum():,} samples with a label.")
    return {"accuracy": right / known.sum()}
