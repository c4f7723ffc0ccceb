"""`distsel predict`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from distsel.cli._cluster import Scheduler, Workers, cluster
from distsel.cli._data import Covariates, Data, Positive, Reader, Strata, reads_data
from distsel.cli._destination import MODEL_FILE, Overwrite, check_file
from distsel.cli._output import AsJson, counted, print_csv, print_json, say, write_csv
from distsel.cli._predictions import Answers, of_classes, of_numbers, of_survival, sample_names

if TYPE_CHECKING:
    from distsel.data import LabelKind
    from distsel.io import Dataset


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
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the CSV to a file.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Apply a saved model to samples, and print a CSV. Only its features need be there.

    It has classes with their scores and probabilities, or numbers, or risks.

    Example: distsel predict tissue.distsel new_samples.csv --out predictions.csv

    Example: distsel predict results new_patients.csv --survival-at 12 --survival-at 60
    """
    from distsel.io import Location, staged
    from distsel.model_files import load_model, used_feature_names

    storage, times = reader.storage_options, survival_at or []
    if (location := Location(model, storage)).fs.isdir(location.path):
        model = f"{model.rstrip('/')}/{MODEL_FILE}"
    if out is not None:
        check_file(out, [model, *reader.inputs(data), *(covariates or ())], overwrite, storage)
    estimator = load_model(model, storage_options=storage)
    kind = _outcome_kind(estimator)
    _check_options(estimator, kind, positive, times, strata)
    more = {"features": used_feature_names(estimator), "strata": strata}
    dataset = reader.add_covariates(reader.read(data, kind, **more), covariates or [], **more)
    matrix = dataset.matrix
    alleles = _report_alleles(estimator, matrix)
    with cluster(workers, scheduler):
        answers = _ask(estimator, kind, dataset, positive, times)

    ids = sample_names(matrix)
    result = {"samples": ids, **answers.fields, **alleles}
    if kind == "classes" and matrix.labels is not None:
        result |= _count_right(result["predictions"], matrix.labels)
    if out is not None:
        with staged(out, overwrite=overwrite, storage_options=storage) as draft:
            write_csv(draft, *answers.table(sample=ids), storage)
    if as_json:
        print_json(result)
    elif out is None:
        print_csv(*answers.table(sample=ids))


def _outcome_kind(estimator: Any) -> LabelKind:
    if hasattr(estimator, "detect"):
        raise ValueError("The model finds objects in pictures. Run it with `distsel detect`.")
    if not hasattr(estimator, "predict"):
        raise ValueError(f"The model is a {type(estimator).__name__}, which predicts nothing.")
    if hasattr(estimator, "predict_survival"):
        return "survival"
    return "classes" if hasattr(estimator, "classes_") else "numbers"


def _check_options(
    estimator: Any, kind: LabelKind, positive: str | None, times: list[float], strata: str | None
) -> None:
    from distsel.report import positive_class

    given = [("--positive", positive, "classes"), ("--strata", strata, "survival")]
    for option, value, suited in [*given, ("--survival-at", times or None, "survival")]:
        if value is not None and kind != suited:
            raise ValueError(f"{option} is for a model of {suited}, but this one predicts {kind}.")
    if kind == "classes":
        positive_class(estimator.classes_, positive)


def _ask(
    estimator: Any, kind: LabelKind, dataset: Dataset, positive: Any, times: list[float]
) -> Answers:
    from distsel.report import positive_class

    matrix = dataset.matrix
    predictions = estimator.predict(matrix)
    if kind == "numbers":
        return of_numbers(predictions)
    if kind == "survival":
        curves = estimator.predict_survival(matrix, times, **dataset.groupings) if times else None
        return of_survival(predictions, times, curves)
    positive = getattr(estimator, "positive_class_", None) if positive is None else positive
    if (code := positive_class(estimator.classes_, positive)) is not None:
        say(f"A high score points to {str(estimator.classes_[code])!r}.")
    probabilities = estimator.predict_proba(matrix) if hasattr(estimator, "predict_proba") else None
    scores = estimator.decision_function(matrix)
    return of_classes(estimator.classes_, code, predictions, scores, probabilities)


def _count_right(predictions: Any, labels: Any) -> dict[str, float]:
    from distsel.data import is_missing

    if not (n_known := (~is_missing(labels)).sum()):
        return {}
    pairs = zip(predictions.tolist(), labels.tolist(), strict=True)
    right = sum(guess == label or str(guess) == str(label) for guess, label in pairs)
    say(f"Right for {right:,} of the {n_known:,} samples with a label.")
    return {"accuracy": right / n_known}


def _report_alleles(estimator: Any, matrix: Any) -> dict[str, Any]:
    """Say what was done to make the data count the same alleles as the model."""
    import numpy as np

    from distsel._messages import some
    from distsel.model_files import used_columns

    if not hasattr(estimator, "variants_in_"):
        return {}
    columns = used_columns(estimator)
    columns = np.arange(estimator.n_features_in_) if columns is None else columns
    match = estimator._match_columns(matrix, matrix, columns)
    if match.unchecked:
        return {}
    flipped = estimator.feature_names_in_[columns[match.flipped]].tolist()
    n_variants = sum(map(bool, estimator.variants_in_["effect_allele"][columns]))
    say(
        f"Matched the alleles of {counted(n_variants, 'variant')}: {len(flipped):,} flipped,"
        f" {len(match.other_strand):,} on the other strand."
    )
    if match.ambiguous:
        say(
            f"The strand of these A/T and C/G variants cannot be told: {some(match.ambiguous, 50)}."
        )
    return {"flipped": flipped, "other_strand": match.other_strand, "ambiguous": match.ambiguous}
