"""`distsel select`."""

from __future__ import annotations

import sys
from enum import StrEnum
from typing import Annotated

import typer

from distsel.cli._cluster import Scheduler, Workers, cluster
from distsel.cli._data import Data, Reader, reads_data
from distsel.cli._destination import MODEL_FILE, Overwrite, check_folder
from distsel.cli._output import AsJson, print_json, print_table, write_csv


class Strategy(StrEnum):
    swap = "swap"
    rerank = "rerank"
    shrink = "shrink"


@reads_data
def select(
    reader: Reader,
    data: Data,
    k: Annotated[int, typer.Option("-k", min=1, help="How many features to choose.")],
    strategy: Annotated[Strategy, typer.Option(help="How to search.")] = Strategy.swap,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write features.csv and the model here.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Choose the features that matter to an SVM.

    Example: distsel select genes.csv --label diagnosis -k 20 --out results

    Example: distsel select genes.zarr -k 50 --workers 4
    """
    import numpy as np

    import distsel
    from distsel.io import staged

    storage = reader.storage_options
    if out is not None:
        check_folder(out, reader.inputs(data), overwrite, storage)
    matrix = reader.read_labelled(data).matrix
    selector = distsel.ForwardSVMSelector(k, strategy=strategy.value, verbose=sys.stderr.isatty())
    with cluster(workers, scheduler):
        selector.fit(matrix, matrix.labels)

    places = np.argsort(np.argsort(selector.selected_))
    names = selector.get_feature_names_out()[places]
    weights = (selector.coef_ * selector.scale_)[:, places]
    strongest = weights[np.abs(weights).argmax(axis=0), np.arange(len(places))]
    headers = ["rank", "feature", "column", "weight"]
    rows = list(zip(range(1, len(names) + 1), names, selector.selected_, strongest, strict=True))
    if out is not None:
        with staged(out, overwrite=overwrite, storage_options=storage) as draft:
            distsel.save_model(selector, f"{draft}/{MODEL_FILE}", storage_options=storage)
            write_csv(f"{draft}/features.csv", headers, rows, storage)
    if as_json:
        print_json(
            {
                "features": names,
                "indices": selector.selected_,
                "weights": strongest,
                "classes": selector.classes_,
                "passes": selector.n_passes_,
            }
        )
    else:
        print_table(headers, rows)
