"""`distsel score-panel`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from distsel.cli._cluster import Scheduler, Workers, cluster
from distsel.cli._counts import asking_about_counts
from distsel.cli._data import Data, Groups, Reader, reads_data
from distsel.cli._output import AsJson, print_json, print_table
from distsel.cli._results import say_performance


@reads_data
def score_panel(
    reader: Reader,
    data: Data,
    panel: Annotated[str, typer.Option(metavar="FILE", help="The features' names, one a line.")],
    groups: Groups = None,
    folds: Annotated[int, typer.Option(min=2, metavar="N", help="How many folds.")] = 5,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Measure how well a given list of features, such as a gene panel, tells the classes apart.

    Example: distsel score-panel atlas.h5ad --label cell_type --panel genes.txt --groups donor
    """
    from distsel import evidence
    from distsel.report import Performance, positive_class

    dataset = reader.read_labelled(data, "classes", groups=groups)
    genes = reader.read_panel(panel, dataset.matrix)
    with cluster(workers, scheduler), asking_about_counts():
        validation = evidence.score_panel(dataset.matrix, genes, groups=dataset.groups, cv=folds)
    outcome: Any = validation.predictions.outcome
    performance = Performance(validation, positive_class(outcome.classes))
    say_performance(performance, "Cross-validated")
    if as_json:
        about = {"features": genes, "classes": performance.classes}
        print_json(about | {"accuracy": performance.accuracy.value} | performance.as_json())
    else:
        rows = [(name, recall, other or "") for name, recall, other in performance.worst_first()]
        print_table(["class", "recall", "most often taken for"], rows)
