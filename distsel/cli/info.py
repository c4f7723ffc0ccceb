"""`distsel info`."""

from __future__ import annotations

from typing import Any

from distsel.cli._data import Data, Reader, reads_data
from distsel.cli._model import describe_model, find_model, is_opencv_file, open_model
from distsel.cli._output import AsJson, counted, print_json, printable, working
from distsel.cli._summary import outcome_in_words, summarize

_NAMES_SHOWN = 5


@reads_data
def info(reader: Reader, data: Data, as_json: AsJson = False) -> None:
    """Show how data is read: its samples, features, outcome and missing cells. Or describe a model.

    Example: distsel info cells.h5ad --label cell_type

    Example: distsel info results
    """
    from distsel.io import Location, holds_model

    path, storage = data[0], reader.storage_options
    try:
        matrix = reader.open(data).matrix
    except ValueError:
        is_model = is_opencv_file(path) or holds_model(Location(path, storage))
        if len(data) > 1 or not is_model:
            raise
        _show_model(open_model(find_model(path, storage), storage), as_json)
    else:
        _show_data(reader, matrix, as_json)


def _show_data(reader: Reader, matrix: Any, as_json: bool) -> None:
    with working("Counting"):
        summary = summarize(matrix, thorough=True)
    samples, features = _first(matrix.sample_ids), _first(matrix.feature_names)
    summary["counts"] = has_counts = matrix.counts is not None and bool(matrix.counts.any())
    if as_json:
        firsts = {"first_sample_ids": samples, "first_feature_names": features}
        print_json(summary | firsts | reader.filters_as_json())
        return
    lines = {
        "samples": _with_names(summary["samples"], samples),
        "features": _with_names(summary["features"], features),
        "values": "sparse " * summary["sparse"] + summary["dtype"] + ", counts" * has_counts,
        "outcome": outcome_in_words(summary),
        "without a label": f"{summary['unlabelled']:,}",
        "missing cells": f"{summary['missing_cells']:,}",
    }
    _print_lines(lines)


def _show_model(model: Any, as_json: bool) -> None:
    about = describe_model(model)
    if as_json:
        print_json(about)
        return
    lines = {"model": about["model"], "predicts": about["predicts"] or "nothing: it lists features"}
    if "window" in about:
        lines["window"] = "{} x {} pixels".format(*about["window"])
        lines["features"] = about["feature_kind"]
    else:
        if about["classes"]:
            lines["classes"] = _with_names(len(about["classes"]), about["classes"])
        lines["features"] = _with_names(about["features"], about["feature_names"])
        lines["trained on"] = counted(about["features_in"], "feature")
        lines["trained on"] += ", as counts that it normalises" * about["counts"]
        if about["verdict"]:
            lines["verdict"] = about["verdict"]
    _print_lines(lines)


def _print_lines(lines: dict[str, str]) -> None:
    for title, text in lines.items():
        print(f"{title:<17}{printable(text)}")


def _with_names(count: int, names: list[str]) -> str:
    shown = names[:_NAMES_SHOWN]
    listed = ", ".join(shown + ["..."] * (count > len(shown)))
    return f"{count:,} ({listed if shown else 'no names'})"


def _first(names: Any) -> list[str]:
    return [] if names is None else names[:_NAMES_SHOWN].tolist()
