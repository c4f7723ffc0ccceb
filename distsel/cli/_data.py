"""The options of every command that reads data, and the account that it gives of what it read."""

from __future__ import annotations

import functools
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from distsel.cli._output import counted, say, working

if TYPE_CHECKING:
    from distsel.data import FeatureMatrix
    from distsel.io import Dataset

# Counting the missing cells of a larger store would add a noticeable pass to every command.
_MOST_CELLS_TO_COUNT = 50_000_000
_MOST_CLASSES_TO_LIST = 12

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        help="A path or URL: CSV, TSV, xlsx, Parquet, npy, npz, MATLAB, LIBSVM, ARFF, AnnData,"
        " 10x, PLINK bed, VCF Zarr or zarr. Several, or a pattern such as 'chr*.bed', are joined.",
    ),
]

Covariates = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILE",
        help="A table by sample ID, such as of age and batch, that is always in the model."
        " Repeatable.",
    ),
]


def _option(kind: Any, flags: str, metavar: str | None, text: str) -> Any:
    panel = "How to read the data"
    return Annotated[kind, typer.Option(flags, metavar=metavar, help=text, rich_help_panel=panel)]


_OPTIONS = {
    "label": _option(
        str | None, "--label", "COLUMN", "The column with the classes: a name, or a number from 1."
    ),
    "labels": _option(
        str | None, "--labels", "FILE", "A file of classes, matched by sample ID, or one a line."
    ),
    "id": _option(str | None, "--id", "COLUMN", "The column that names the rows."),
    "no_id": _option(bool | None, "--no-id", None, "No column names the rows."),
    "features_in_rows": _option(
        bool | None,
        "--features-in-rows/--samples-in-rows",
        None,
        "Whether each column is a sample, as in gene tables.",
    ),
    "drop": _option(
        list[str] | None,
        "--drop",
        "PATTERN",
        "Leave out these columns (wildcards: * ?). Repeatable.",
    ),
    "keep": _option(list[str] | None, "--keep", "PATTERN", "Use only these columns. Repeatable."),
    "array": _option(str | None, "--array", "NAME", "Which sheet, variable, layer or array."),
    "missing": _option(
        list[str] | None,
        "--missing",
        "VALUE",
        "A number or word that marks a missing cell or label. Repeatable.",
    ),
    "na_is_class": _option(bool | None, "--na-is-class", None, "The label NA is not missing."),
    "header": _option(bool | None, "--header/--no-header", None, "Whether a table has a header."),
    "separator": _option(str | None, "--separator", "MARK", "What stands between cells."),
    "decimal": _option(str | None, "--decimal", "MARK", "The decimal mark: . or ,"),
    "encoding": _option(str | None, "--encoding", "NAME", "A text file's, if not UTF-8."),
    "n_features": _option(int | None, "--n-features", "N", "The width of a LIBSVM file."),
    "storage_option": _option(
        list[str] | None, "--storage-option", "KEY=VALUE", "For fsspec, with URLs. Repeatable."
    ),
}


@dataclass(frozen=True)
class Reader:
    """The data options that a command was given, as fields of `distsel.io.Options`."""

    options: dict[str, Any]

    @property
    def storage_options(self) -> dict[str, Any] | None:
        return self.options["storage_options"]

    def inputs(self, data: list[str]) -> list[str]:
        from distsel.io import expand

        return [*expand(data, self.storage_options), *filter(None, [self.options.get("labels")])]

    def open(self, data: list[str], **more: Any) -> Dataset:
        """Read `data`, and say what was decided. `more` are further fields of the options."""
        from distsel.io import Options, open_dataset

        with working("Reading"):
            dataset = open_dataset(data, Options(**self.options | more))
        for note in dataset.notes:
            say(note)
        return dataset

    def read(self, data: list[str], **more: Any) -> Dataset:
        """`open`, and say what was read."""
        dataset = self.open(data, **more)
        say(f"Read {in_words(summarize(dataset.matrix))}.")
        return dataset

    def add_covariates(self, dataset: Dataset, urls: list[str], **more: Any) -> Dataset:
        """The dataset with these tables' columns after its own, less the people whom they lack."""
        from distsel.identity import hstack
        from distsel.io import Options, read_covariates

        for url in urls:
            table, present = read_covariates(url, dataset.matrix, Options(**self.options | more))
            say(f"Covariates: {', '.join(table.feature_names.tolist())}.")  # type: ignore[union-attr]
            if n_absent := len(dataset.matrix) - len(present):
                note = f"Left out {counted(n_absent, 'sample')} that the covariates lack."
                dataset = replace(_take(dataset, present), notes=[*dataset.notes, note])
                say(note)
            dataset = replace(dataset, matrix=hstack([dataset.matrix, table]))
        return dataset

    def read_labelled(self, data: list[str], **more: Any) -> Dataset:
        """`read`, keeping only the samples that have a label."""
        from distsel.data import is_missing

        dataset = self.read(data, **more)
        if dataset.matrix.labels is None:
            raise ValueError(
                "The data has no labels. Name their column with --label, or a file with --labels."
            )
        known = ~is_missing(dataset.matrix.labels)
        if known.all():
            return dataset
        if not known.any():
            raise ValueError("No sample has a label.")
        say(f"Left out of the fit: {(~known).sum():,} without a label.")
        return _take(dataset, known)


def _take(dataset: Dataset, rows: Any) -> Dataset:
    from distsel.data import whole_if_possible

    matrix = dataset.matrix[rows]
    matrix.labels = None if matrix.labels is None else whole_if_possible(matrix.labels)
    groups = None if dataset.groups is None else dataset.groups[rows]
    return replace(dataset, matrix=matrix, groups=groups)


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Put the data options in the place of a command's `reader` parameter."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from distsel._credentials import hiding_credentials

        given = {name: v for name in _OPTIONS if (v := arguments.pop(name)) is not None}
        if given.pop("no_id", False) and given.setdefault("id", False):
            raise typer.BadParameter("give either --id or --no-id, not both")
        given["storage_options"] = _storage_options(given.pop("storage_option", []))
        with hiding_credentials(arguments, given):
            command(reader=Reader(given), **arguments)

    own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [parameter for parameter in own if parameter.name != "reader"] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _OPTIONS.items()
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def summarize(matrix: FeatureMatrix, *, thorough: bool = False) -> dict[str, Any]:
    """A matrix's size, classes and missing cells. Those are None if not counted."""
    import numpy as np

    from distsel.data import is_missing, whole_if_possible
    from distsel.engine import count_missing

    labels = np.full(len(matrix), np.nan) if matrix.labels is None else matrix.labels
    absent = is_missing(labels)
    classes, counts = np.unique(whole_if_possible(labels[~absent]), return_counts=True)
    return {
        "samples": len(matrix),
        "features": matrix.shape[1],
        "dtype": str(matrix.dtype),
        "sparse": matrix.source.sparse,
        "classes": dict(zip(map(str, classes.tolist()), counts.tolist(), strict=True)),
        "unlabelled": int(absent.sum()),
        "missing_cells": count_missing(matrix.source, np.inf if thorough else _MOST_CELLS_TO_COUNT),
    }


def in_words(summary: dict[str, Any]) -> str:
    classes, missing = summary["classes"], summary["missing_cells"]
    listed = [f"{name} ({count:,})" for name, count in classes.items()]
    if len(listed) > _MOST_CLASSES_TO_LIST:
        listed[_MOST_CLASSES_TO_LIST:] = ["..."]
    parts = [
        f"{counted(summary['samples'], 'sample')}, {counted(summary['features'], 'feature')}",
        f"{counted(len(classes), 'class', 'es')}: {', '.join(listed)}" if classes else "no labels",
        *[f"{summary['unlabelled']:,} without a label"] * bool(classes and summary["unlabelled"]),
        "missing cells not counted (see distsel info)"
        if missing is None
        else counted(missing, "missing cell"),
    ]
    return "; ".join(parts)


def _storage_options(pairs: list[str]) -> dict[str, Any] | None:
    options = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter("--storage-option takes KEY=VALUE")
        is_json = value in ("true", "false", "null") or value.startswith(("{", "["))
        options[key] = json.loads(value) if is_json else value
    return options or None
