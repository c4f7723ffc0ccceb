"""What every reader is asked, and what it answers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from itertools import islice
from typing import Any

from distsel.data import ColumnSource, Transposed


@dataclass(frozen=True)
class Options:
    """How to read a source. `open_matrix` describes all but these:

    Attributes
    ----------
    groups : a column that says which samples belong together. It is then not a feature.
    features : the only features that are needed, so that a reader may ignore other columns.
    not_features : columns to leave out if they are there, since the labels file has them too.
    store : the store that the matrix will be written to, and is then good for nothing else.
    """

    array: str | None = None
    features_in_rows: bool = False
    missing: float | None = None
    label: str | int | None = None
    labels: Any = None
    id: str | int | None = None
    drop: Sequence[str] = ()
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    n_features: int | None = None
    storage_options: dict[str, Any] | None = field(default=None, repr=False)
    groups: str | int | None = None
    features: Sequence[str] | None = None
    not_features: Sequence[str] = ()
    store: str | None = None


@dataclass
class Contents:
    """A matrix with samples in its rows, and what lies beside it.

    Attributes
    ----------
    columns : per-sample vectors by name, or functions that read them.
    label : which of those holds the labels, unless the user names another.
    dropped : the patterns of `drop` that the reader has found a use for.
    notes : what the reader decided for itself, for the user to see.
    na_is_missing : whether the file would have quoted a class called NA.
    id_applied : whether the reader has taken the column that `id` names.
    tidy : whether the labels are as a program gave them, and not as somebody typed them.
    """

    source: ColumnSource
    feature_names: Any = None
    sample_ids: Any = None
    columns: dict[str, Any] = field(default_factory=dict)
    label: str | None = None
    dropped: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    na_is_missing: bool = False
    tidy: bool = False
    id_applied: bool = False


def oriented(source: ColumnSource, options: Options) -> ColumnSource:
    return Transposed(source) if options.features_in_rows else source


def require(module: str, extra: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Reading this format needs {module}. Install it with: pip install 'distsel[{extra}]'"
        ) from error


def some(items: Iterable[Any], most: int = 8) -> str:
    """The first few items, for a message."""
    first = [repr(str(item)[:60]) for item in islice(items, most + 1)]
    return ", ".join(first[:most] + ["..."] * (len(first) > most))
