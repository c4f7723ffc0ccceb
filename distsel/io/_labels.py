"""Tidy labels, and match those of a second file to the samples."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from distsel.io._contents import Options, some
from distsel.io.tables._roles import find_column, id_like, label_like, require_column

_NO_LABEL = {"", "?", "#n/a", "n/a", "nan", "<na>", "null"}
_NO_NUMBER = {"na", "none", ".", "-"}
_NUMBER = re.compile(r"[-+]?\d{1,15}([.,]\d*)?(e[-+]?\d+)?", re.I)


def is_missing(labels: Any) -> np.ndarray:
    """Which entries of tidy labels are missing."""
    if labels.dtype == object:
        return np.array([label is None or label != label for label in labels.tolist()], dtype=bool)
    return labels != labels


def tidy_labels(labels: np.ndarray, na_is_missing: bool = False) -> np.ndarray:
    """Numbers (NaN where missing) if all are numbers, and otherwise text (None where missing)."""
    if labels.dtype.kind in "biu":
        return labels
    if labels.dtype.kind != "f":
        cells = list(map(lru_cache(typed=True)(_text), labels.tolist()))
        counts = Counter({c: n for c, n in Counter(cells).items() if c.casefold() not in _NO_LABEL})
        if na_is_missing:
            del counts["NA"]
        words = [cell for cell in counts if not _NUMBER.fullmatch(cell)]
        if len(words) == len(counts) or any(word.casefold() not in _NO_NUMBER for word in words):
            spelling = _spellings(counts)
            return np.array([spelling.get(cell) for cell in cells], dtype=object)
        number = {cell: float(cell.replace(",", ".")) for cell in counts if cell not in words}
        labels = np.array([number.get(cell, np.nan) for cell in cells])
    whole = np.isfinite(labels).all() and (labels == np.rint(labels)).all()
    return labels.astype(np.int64) if whole else labels


def _text(label: Any) -> str:
    text = "" if label is None else label.decode() if isinstance(label, bytes) else str(label)
    return " ".join(text.split()).replace("−", "-")


def plainly_spelt(name: str) -> str:
    """What the ways of typing a name have in common."""
    return unicodedata.normalize("NFKC", _text(name)).casefold().rstrip(".")


def _spellings(counts: Counter[str]) -> dict[str, str]:
    """Each label's commonest spelling."""
    alike = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        alike[plainly_spelt(label)].append(label)
    for key, spellings in alike.items():
        if len(spellings) > 1 and len(key) < 3:
            # Genotypes such as Aa and aa differ only so.
            raise ValueError(
                f"The labels {some(spellings)} differ only in letter case. Spell them alike if they"
                " are one class, and otherwise give them different names."
            )
        if len(spellings) > 1:
            warnings.warn(f"The labels {some(spellings)} are read as one class.", stacklevel=2)
    return {label: spellings[0] for spellings in alike.values() for label in spellings}


def match_ids(wanted: Sequence[str], given: Sequence[str], holder: str) -> np.ndarray:
    """Where each of the samples `wanted` is among the IDs that `holder` has."""
    spelling = str if set(wanted) <= set(given) else str.casefold
    keys, available = list(map(spelling, wanted)), list(map(spelling, given))
    counts = Counter(available)
    for repeated, where in (
        ([key for key, count in Counter(keys).items() if count > 1], "the data"),
        ([key for key in keys if counts[key] > 1], holder),
    ):
        if repeated:
            raise ValueError(f"Sample IDs are repeated in {where}: {some(repeated)}.")
    if absent := [name for name, key in zip(wanted, keys, strict=True) if key not in counts]:
        raise ValueError(
            f"{len(absent):,} of the {len(keys):,} samples are not in {holder}: {some(absent)}."
            f" Its IDs are {some(given, 4)}."
        )
    position = {key: row for row, key in enumerate(available)}
    return np.array([position[key] for key in keys], dtype=np.intp)


@dataclass(frozen=True)
class LabelFile:
    """A table of labels, with or without a header, or one label a line."""

    rows: list[list[str]]
    na_is_missing: bool

    def shared_names(self, options: Options) -> list[str]:
        """The names under which the data may hold these labels too."""
        if options.label is not None:
            return [str(options.label)]
        first, *others = self.rows
        if any(row[-1] == first[-1] for row in others):
            return []
        # R calls a nameless vector x.
        return [first[-1]] if len(first[-1]) > 2 and not first[-1].isdigit() else []

    def has(self, name: str | int | None) -> bool:
        return name is not None and find_column(self.rows[0], 0, name) is not None

    def match(
        self, ids: np.ndarray | None, n_samples: int, label: Any, groups: Any
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The samples' labels, and their `groups` if the file has that column."""
        first, width = self.rows[0], len(self.rows[0])
        table = np.array(self.rows, dtype=object)
        key = self.id_column(table, ids)
        if key is not None and ids is not None:
            table = table[match_ids(ids.tolist(), table[:, key].tolist(), "the labels file")]
        else:
            # A class that only the first row has is a header.
            table = table[len(table) == n_samples + 1 and first[-1] not in table[1:, -1] :]
            numbering = [str(row) for row in range(len(table) + 1)]
            if key is not None and table[:, key].tolist() not in (numbering[1:], numbering[:-1]):
                raise ValueError(
                    "The labels file has sample IDs, but the data has none to match them with."
                    " Name its column of IDs with --id (id=), or give one label a line."
                )
            if len(table) == n_samples and _is_lone_header(first[-1], table[:, -1]):
                table = table[1:]
        others = [j for j in range(width) if j != key and first[j] != groups]
        if label is not None:
            others = [require_column(first, width, label)]
        elif len(others) > 1:
            others = [j for j in others if first[j] and not id_like(first[j])]
            others = others if len(others) == 1 else label_like(first)
        if len(others) != 1:
            raise ValueError(
                f"The labels file has the columns {some(first)}. Choose one with --label (label=)."
            )
        grouping = table[:, require_column(first, width, groups)] if self.has(groups) else None
        return tidy_labels(table[:, others[0]], self.na_is_missing), grouping

    def id_column(self, table: np.ndarray, ids: np.ndarray | None) -> int | None:
        if table.shape[1] == 1:
            if ids is not None and len(ids) > 2 and set(ids) <= set(table[:, 0]):
                raise ValueError("The labels file has the sample IDs, but no column of labels.")
            return None
        if ids is None:
            return 0
        known = {name.casefold() for name in ids}
        # Row numbers may happen to match, so a named column wins a tie.
        merits = [
            (len(known.intersection(map(str.casefold, column))), bool(column[0]))
            for column in table.T
        ]
        return merits.index(max(merits))


def _is_lone_header(first: str, column: np.ndarray) -> bool:
    return column[0] == first and first not in column[1:] and bool(label_like([first]))
