"""`distsel info`."""

from __future__ import annotations

from typing import Any

from distsel.cli._data import Data, Reader, reads_data
from distsel.cli._output import AsJson, print_json, printable, working
from distsel.cli._summary import outcome_in_words, summarize

_NAMES_SHOWN = 5


@reads_data
def info(reader: Reader, data: Data, as_json: AsJson = False) -> None:
    """Show how data is read: its samples, features, outcome and missing cells.

    Example: distsel info cells.h5ad --label cell_type
    """
    matrix = reader.open(data).matrix
    with working("Counting"):
        summary = summarize(matrix, thorough=True)
    samples, features = _first(matrix.sample_ids), _first(matrix.feature_names)
    summary["counts"] = has_counts = matrix.counts is not None and bool(matrix.counts.any())
    if as_json:
        firsts = {"first_sample_ids": samples, "first_feature_names": features}
        print_json(summary | firsts | reader.filters_as_json())
        return

    def with_names(count: int, names: list[str]) -> str:
        listed = ", ".join(names + ["..."] * (count > len(names)))
        return f"{count:,} ({listed if names else 'no names'})"

    lines = {
        "samples": with_names(summary["samples"], samples),
        "features": with_names(summary["features"], features),
        "values": "sparse " * summary["sparse"] + summary["dtype"] + ", counts" * has_counts,
        "outcome": outcome_in_words(summary),
        "without a label": f"{summary['unlabelled']:,}",
        "missing cells": f"{summary['missing_cells']:,}",
    }
    for title, text in lines.items():
        print(f"{title:<17}{printable(text)}")


def _first(names: Any) -> list[str]:
    return [] if names is None else names[:_NAMES_SHOWN].tolist()
