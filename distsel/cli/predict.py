"""`distsel predict`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from distsel.cli._cluster import Scheduler, Workers, cluster
from distsel.cli._data import Covariates, Data, Reader, reads_data
from distsel.cli._destination import MODEL_FILE, Overwrite, check_file
from distsel.cli._output import AsJson, counted, print_csv, print_json, say, write_csv


@reads_data
def predict(
    reader: Reader,
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A file from `fit`, or a folder from `select`.")
    ],
    data: Data,
    covariates: Covariates = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the CSV to a file.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Classify samples with a saved model, and print a CSV. Only its features need be there.

    Example: distsel predict tissue.distsel new_samples.csv --out predictions.csv
    """
    from distsel.data import is_missing
    from distsel.io import Location, staged
    from distsel.model_files import load_model, used_feature_names

    storage = reader.storage_options
    if (location := Location(model, storage)).fs.isdir(location.path):
        model = f"{model.rstrip('/')}/{MODEL_FILE}"
    if out is not None:
        check_file(out, [model, *reader.inputs(data), *(covariates or ())], overwrite, storage)
    estimator = load_model(model, storage_options=storage)
    if hasattr(estimator, "detect"):
        raise ValueError("The model finds objects in pictures. Run it with `distsel detect`.")
    if not hasattr(estimator, "predict"):
        raise ValueError(f"The model is a {type(estimator).__name__}, which classifies no samples.")
    needed = used_feature_names(estimator)
    dataset = reader.read(data, features=needed)
    matrix = reader.add_covariates(dataset, covariates or [], features=needed).matrix
    alleles = _report_alleles(estimator, matrix)
    with cluster(workers, scheduler):
        predictions = estimator.predict(matrix).tolist()

    ids = list(range(1, len(matrix) + 1)) if matrix.sample_ids is None else matrix.sample_ids
    result = {"samples": ids, "predictions": predictions, **alleles}
    if matrix.labels is not None and (known := ~is_missing(matrix.labels)).any():
        pairs = zip(predictions, matrix.labels.tolist(), strict=True)
        right = sum(guess == label or str(guess) == str(label) for guess, label in pairs)
        result["accuracy"] = right / known.sum()
        say(f"Right for {right:,} of the {known.sum():,} samples with a label.")
    table = (["sample", "prediction"], zip(ids, predictions, strict=True))
    if out is not None:
        with staged(out, overwrite=overwrite, storage_options=storage) as draft:
            write_csv(draft, *table, storage)
    if as_json:
        print_json(result)
    elif out is None:
        print_csv(*table)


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
