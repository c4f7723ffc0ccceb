"""The options of every command that reads data."""

from __future__ import annotations

import functools
import inspect
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

from distsel.cli._filters import FILTERS_SECTION, describe_filters
from distsel.cli._output import counted, say, working
from distsel.cli._summary import in_words, summarize

if TYPE_CHECKING:
    from distsel import io
    from distsel.data import LabelKind
    from distsel.io import Dataset

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        help="A path or URL: CSV, TSV, xlsx, Parquet, npy, npz, MATLAB, LIBSVM, ARFF, AnnData,"
        " 10x, PLINK bed or pgen, VCF Zarr or zarr. Several, or a pattern"
        " such as 'chr*.bed', are joined.",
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

Groups = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Keep samples together in folds, such as by donor."),
]

Strata = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="For Cox: each value has a baseline hazard of its own."),
]

Positive = Annotated[
    str | None,
    typer.Option(
        metavar="CLASS", help="Which of two classes the odds, scores and weights point to."
    ),
]

Specificity = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE", min=0.01, max=1, help="Give the sensitivity at this, and not at 0.9."
    ),
]


def _option(
    kind: Any, flags: str, metavar: str | None, text: str, section: str = "How to read the data"
) -> Any:
    return Annotated[kind, typer.Option(flags, metavar=metavar, help=text, rich_help_panel=section)]


_OPTIONS = {
    "label": _option(
        str | None,
        "--label",
        "COLUMN",
        "The classes or numbers to predict: a column's name, or its number from 1.",
    ),
    "labels": _option(
        str | None, "--labels", "FILE", "A file of labels, matched by sample ID, or one a line."
    ),
    "time": _option(
        str | None, "--time", "COLUMN", "For survival: the time of the event or last follow-up."
    ),
    "event": _option(
        str | None, "--event", "COLUMN", "For survival: event or censored, as 1/0 or dead/alive."
    ),
    "event_value": _option(
        list[str] | None,
        "--event-value",
        "VALUE",
        "Which value is an event, if that is not recognised. Repeatable.",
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
    "array": _option(str | None, "--array", "NAME", "Which sheet, variable, layer or array."),
    "missing": _option(
        list[str] | None,
        "--missing",
        "VALUE",
        "What marks a missing cell or label: any words, and one number. Repeatable.",
    ),
    "na_is_class": _option(bool | None, "--na-is-class", None, "The label NA is not missing."),
    "header": _option(bool | None, "--header/--no-header", None, "Whether a table has a header."),
    "separator": _option(str | None, "--separator", "MARK", "What stands between cells."),
    "decimal": _option(str | None, "--decimal", "MARK", "The decimal mark: . or ,"),
    "encoding": _option(str | None, "--encoding", "NAME", "A text file's, if not UTF-8."),
    "n_features": _option(int | None, "--n-features", "N", "The width of a LIBSVM file."),
    "counts": _option(
        bool | None,
        "--counts/--no-counts",
        None,
        "Whether the values are raw sequencing counts, to be normalised for depth.",
    ),
    "storage_option": _option(
        list[str] | None, "--storage-option", "KEY=VALUE", "For fsspec, with URLs. Repeatable."
    ),
}
_LISTS = {
    "keep": "Use only the samples in this file, by FID and IID or by ID alone. What is no file is"
    " a pattern for the only columns to use.",
    "remove": "Leave out the samples in this file.",
    "extract": "Use only the variants whose IDs are in this file.",
    "exclude": "Leave out the variants in this file.",
}
_OPTIONS |= {
    name: _option(list[str] | None, f"--{name}", "FILE", f"{text} Repeatable.", FILTERS_SECTION)
    for name, text in _LISTS.items()
}


@dataclass(frozen=True)
class Reader:
    """The data options that a command was given, as fields of `distsel.io.Options`.

    Attributes
    ----------
    lists : the files of samples and variants, by the name of their filter.
    left_out : how many each filter has left out so far.
    """

    options: dict[str, Any]
    lists: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)

    @property
    def storage_options(self) -> dict[str, Any] | None:
        return self.options["storage_options"]

    def inputs(self, data: list[str]) -> list[str]:
        from distsel.io import expand

        beside = [self.options.get("labels"), *chain(*self.lists.values())]
        return [*expand(data, self.storage_options), *filter(None, beside)]

    def open(self, data: list[str], **more: Any) -> Dataset:
        """Read `data`, and say what was decided. `more` are further fields of the options."""
        from distsel.io import Filters, Options, open_dataset

        with working("Reading"):
            dataset = open_dataset(data, Options(**self.options | more))
        for note in dataset.notes:
            say(note)
        filters = Filters(dataset.matrix)
        filters.apply_lists(self.lists, Options(**self.options))
        return self._filtered(dataset, filters)

    def filter_variants(self, dataset: Dataset, limits: dict[str, Any], **how: bool) -> Dataset:
        """Apply --geno, --maf and --mac. `how` is as in `Filters.apply_limits`."""
        from distsel.io import Filters

        filters = Filters(dataset.matrix)
        with working("Counting alleles"):
            filters.apply_limits(limits, **how)
        return self._filtered(dataset, filters)

    def _filtered(self, dataset: Dataset, filters: io.Filters) -> Dataset:
        self.left_out.update(filters.left_out)
        notes = describe_filters(filters)
        for note in notes:
            say(note)
        groupings = {role: values[filters.rows] for role, values in dataset.groupings.items()}
        notes = [*dataset.notes, *notes]
        return replace(dataset, matrix=filters.result(), groupings=groupings, notes=notes)

    def filters_as_json(self) -> dict[str, Any]:
        return {"left_out": self.left_out} if self.left_out else {}

    def read(self, data: list[str], kind: LabelKind | None = None, **more: Any) -> Dataset:
        """`open`, and say what was read. `kind` is as in `summarize`."""
        dataset = self.open(data, **more)
        say(f"Read {in_words(summarize(dataset.matrix, kind))}.")
        return dataset

    def add_covariates(
        self, dataset: Dataset, urls: list[str], **more: Any
    ) -> tuple[Dataset, list[io.Covariates]]:
        """The dataset with these tables' columns after its own, less the people whom they lack."""
        from distsel.identity import hstack
        from distsel.io import Options, read_covariates

        tables = []
        for url in urls:
            table, present = read_covariates(url, dataset.matrix, Options(**self.options | more))
            tables.append(table)
            say(f"Covariates: {table.describe()}.")
            if n_absent := len(dataset.matrix) - len(present):
                note = f"Left out {counted(n_absent, 'sample')} that the covariates lack."
                dataset = replace(_take(dataset, present), notes=[*dataset.notes, note])
                say(note)
            dataset = replace(dataset, matrix=hstack([dataset.matrix, table]))
        return dataset, tables

    def read_panel(self, url: str, matrix: Any) -> list[str]:
        from distsel.io import read_panel

        return read_panel(url, matrix, self.options.get("encoding"), self.storage_options)

    def read_labelled(self, data: list[str], kind: LabelKind | None = None, **more: Any) -> Dataset:
        """`read`, keeping only the samples that have a label."""
        from distsel.data import is_missing

        dataset = self.read(data, kind, **more)
        if dataset.matrix.labels is None:
            raise ValueError(
                "The data has no labels. Name their column with --label, or a file with --labels."
                " For survival, name two columns with --time and --event."
            )
        dataset = _without(dataset, is_missing(dataset.matrix.labels), "a label")
        if "strata" in dataset.groupings:
            dataset = _without(dataset, is_missing(dataset.groupings["strata"]), "a stratum")
        return dataset


def _without(dataset: Dataset, lacking: Any, what: str) -> Dataset:
    if not lacking.any():
        return dataset
    if lacking.all():
        raise ValueError(f"No sample has {what}.")
    note = f"Left out of the fit: {lacking.sum():,} without {what}."
    say(note)
    return replace(_take(dataset, ~lacking), notes=[*dataset.notes, note])


def _take(dataset: Dataset, rows: Any) -> Dataset:
    from distsel.data import whole_if_possible

    matrix = dataset.matrix[rows]
    matrix.labels = None if matrix.labels is None else whole_if_possible(matrix.labels)
    groupings = {role: values[rows] for role, values in dataset.groupings.items()}
    return replace(dataset, matrix=matrix, groupings=groupings)


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Put the data options in the place of a command's `reader` parameter."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from distsel._credentials import hiding_credentials

        values = {name: arguments.pop(name) for name in _OPTIONS}
        given = {name: value for name, value in values.items() if value is not None}
        # The library spells --no-id as id=False.
        if given.pop("no_id", False) and given.setdefault("id", False):
            raise typer.BadParameter("give either --id or --no-id, not both")
        given["storage_options"] = _storage_options(given.pop("storage_option", []))
        with hiding_credentials(arguments, given):
            lists = _take_lists(given)
            command(reader=Reader(given, lists), **arguments)

    own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [parameter for parameter in own if parameter.name != "reader"] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _OPTIONS.items()
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _take_lists(options: dict[str, Any]) -> dict[str, list[str]]:
    """Take the files of samples and variants out of the options. Patterns for --keep stay."""
    from distsel.io import Location

    def is_file(word: str) -> bool:
        if "://" not in word:
            path = os.path.expanduser(word)
            return os.path.exists(path) and not os.path.isdir(path)
        location = Location(word, options["storage_options"])
        return location.fs.isfile(location.path)

    lists = {name: options.pop(name, []) for name in _LISTS}
    options["keep"] = [word for word in lists["keep"] if not is_file(word)]
    lists["keep"] = [word for word in lists["keep"] if word not in options["keep"]]
    return {name: files for name, files in lists.items() if files}


def _storage_options(pairs: list[str]) -> dict[str, Any] | None:
    options = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter("--storage-option takes KEY=VALUE")
        is_json = value in ("true", "false", "null") or value.startswith(("{", "["))
        options[key] = json.loads(value) if is_json else value
    return options or None
