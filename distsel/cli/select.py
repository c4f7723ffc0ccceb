"""`distsel select`."""

from __future__ import annotations

import sys
from enum import StrEnum
from typing import Annotated

import typer

from distsel.cli._cluster import Scheduler, Workers, cluster
from distsel.cli._output import print_json, print_table, say


class Strategy(StrEnum):
    swap = "swap"
    rerank = "rerank"
    shrink = "shrink"


def select(
    data: Annotated[str, typer.Argument(help="A zarr store with labels: a path or a URL.")],
    k: Annotated[int, typer.Option("-k", min=1, help="How many features to choose.")],
    strategy: Annotated[Strategy, typer.Option(help="How to search.")] = Strategy.swap,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Choose the features that matter to an SVM.

    Example: distsel select genes.zarr -k 50 --workers 4
    """
    import numpy as np

    import distsel

    matrix = distsel.open_matrix(data)
    if matrix.labels is None:
        raise ValueError(f"{data} has no labels. Store them with write_matrix(..., labels=...).")
    say(f"{len(matrix):,} samples, {matrix.shape[1]:,} features")
    selector = distsel.ForwardSVMSelector(k, strategy=strategy.value, verbose=sys.stderr.isatty())
    with cluster(workers, scheduler):
        selector.fit(matrix, matrix.labels)

    places = np.argsort(np.argsort(selector.selected_))
    names = selector.get_feature_names_out()[places]
    weights = (selector.coef_ * selector.scale_)[:, places]
    strongest = weights[np.abs(weights).argmax(axis=0), np.arange(len(places))]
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
        rows = zip(range(1, len(names) + 1), names, selector.selected_, strongest, strict=True)
        print_table(["rank", "feature", "column", "weight"], rows)
