"""`distsel fit`."""

from __future__ import annotations

import sys
from enum import StrEnum
from typing import Annotated, Any

import typer

from distsel.cli._cluster import Scheduler, Workers, cluster
from distsel.cli._counts import asking_about_counts
from distsel.cli._data import Data, Reader, reads_data
from distsel.cli._destination import Overwrite, check_file
from distsel.cli._filters import Geno, Mac, Maf
from distsel.cli._output import AsJson, print_json, printable, say


class Method(StrEnum):
    mkl = "mkl"
    boost = "boost"
    cascade = "cascade"
    lda = "lda"


Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter. Repeatable."),
]

_ESTIMATORS = {
    Method.mkl: "MultipleKernelSVC",
    Method.boost: "StumpBoostClassifier",
    Method.cascade: "CascadeClassifier",
    Method.lda: "FisherDiscriminant",
}
_REPORTED = ("group_weights_", "duality_gap_", "shrinkage_", "stop_reason_", "detection_rate_")


@reads_data
def fit(
    reader: Reader,
    method: Annotated[
        Method,
        typer.Argument(
            help="Multiple kernel learning, boosted stumps, a cascade of them, or Fisher's"
            " discriminant."
        ),
    ],
    data: Data,
    out: Annotated[str, typer.Option(metavar="MODEL", help="The model file to write.")],
    settings: Settings = None,
    geno: Geno = None,
    maf: Maf = None,
    mac: Mac = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a classifier, and save it for `distsel predict`.

    Example: distsel fit lda genes.csv --label tissue --out tissue.distsel

    Example: distsel fit boost genes.zarr --set n_estimators=50 --out boost.distsel
    """
    import distsel
    from distsel.io import Location
    from distsel.model_files import used_columns
    from distsel.report import record_scale

    check_file(out, reader.inputs(data), overwrite, reader.storage_options)
    model = configured(getattr(distsel, _ESTIMATORS[method])(), settings or [])
    dataset = reader.read_labelled(data, "classes")
    limits = {"geno": geno, "maf": maf, "mac": mac}
    with cluster(workers, scheduler), asking_about_counts():
        matrix = reader.filter_variants(dataset, limits, usual_count=True).matrix
        model.fit(matrix, matrix.labels)
        record_scale(model, matrix)
    if model.normalization_ is not None:
        say(model.normalization_.describe())
    distsel.save_model(model, out, overwrite=overwrite, storage_options=reader.storage_options)

    columns = used_columns(model)
    result = {
        "model": str(Location(out, reader.storage_options)),
        "estimator": type(model).__name__,
        "classes": model.classes_.tolist(),
        "features_used": matrix.shape[1] if columns is None else len(columns),
        **{name[:-1]: getattr(model, name) for name in _REPORTED if hasattr(model, name)},
    }
    if as_json:
        print_json(result | reader.filters_as_json())
        return
    for name, value in result.items():
        text = f"{value:.3g}" if isinstance(value, float) else value
        print(printable(f"{name.replace('_', ' '):<16}{text}"))


def configured(model: Any, settings: list[str]) -> Any:
    from ast import literal_eval

    from distsel._base._sklearn import check_parameters

    known = model.get_params()
    if "verbose" in known:
        model.set_params(verbose=sys.stderr.isatty())
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals or name not in known:
            raise typer.BadParameter(f"--set takes NAME=VALUE, with one of: {', '.join(known)}")
        try:
            value = literal_eval(text.title() if text in ("true", "false", "none") else text)
        except (ValueError, SyntaxError):
            value = text
        model.set_params(**{name: value})
    check_parameters(model)
    return model
