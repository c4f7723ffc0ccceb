"""Make labels of a column: numbers, with NaN for a missing one, or else text, with None."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.data import is_missing, whole_if_possible
from distsel.io._contents import Options
from distsel.io.tables._layouts import PLINK_MISSING
from distsel.io.tables._numbers import NO_NUMBER, NO_VALUE, StoredText, as_cells, marks

_NUMBER = re.compile(r"[-+]?\d{1,15}([.,]\d*)?(e[-+]?\d+)?", re.I)
_SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")


def clean_words(cells: np.ndarray, options: Options) -> list[str]:
    """The cells with single spaces, and "" for each that is missing even among words."""
    absent = NO_VALUE - ({"na", "n/a"} if options.na_is_class else set())

    @lru_cache(None, typed=True)
    def clean(cell: str) -> str:
        if isinstance(cell, StoredText):
            return "" if marks(options.missing, cell) else cell
        text = _text(cell) if type(cell) is str else cell
        is_absent = text.casefold() in absent or _SHEET_ERROR.fullmatch(text)
        return "" if is_absent or marks(options.missing, text) else text

    return list(map(clean, cells.tolist()))


def parse_labels(cells: np.ndarray, options: Options) -> np.ndarray:
    """The labels in the cells of a table, as somebody typed them."""
    texts = clean_words(cells, _for_labels(cells, options))
    counts = Counter(filter(None, texts))
    plain = [text for text in counts if not isinstance(text, StoredText)]
    numbers = {text: float(text.replace(",", ".")) for text in plain if _NUMBER.fullmatch(text)}
    is_numeric = len(numbers) + sum(text.casefold() in NO_NUMBER for text in plain) == len(counts)
    # Codes such as 01 and 1, or 3.1 and 3.10, are not one number.
    distinct = {re.sub(r"[.,]0*$|^\+", "", text) for text in numbers}
    if numbers and is_numeric and len(distinct) == len(set(numbers.values())):
        return whole_if_possible(np.array([numbers.get(text, np.nan) for text in texts]))
    return np.array(list(map(_spellings(counts).get, texts)), dtype=object)


def typed_labels(values: np.ndarray, options: Options) -> np.ndarray:
    """Labels whose file gives their type."""
    if values.dtype.kind in "biuf":
        return stored_labels(values, options)
    return parse_labels(as_cells(values), options)


def stored_labels(labels: np.ndarray, options: Options) -> np.ndarray:
    """Labels that are tidy already, less those that the user calls missing."""
    if missing := _for_labels(labels, options).missing:
        absent = {label for label in set(labels.tolist()) if marks(missing, str(label))}
        none: Any = np.nan if labels.dtype.kind in "biuf" else None
        if absent:
            labels = np.where([label in absent for label in labels.tolist()], none, labels)
    return whole_if_possible(labels)


def plink_labels(cells: np.ndarray, options: Options, zero_is_unknown: bool = False) -> np.ndarray:
    """Controls are 1 and cases 2, and then 0 is unknown. Other programs write 0 and 1."""
    labels = parse_labels(cells, replace(options, missing=[*options.missing, *PLINK_MISSING]))
    classes = set(labels[~is_missing(labels)].tolist())
    if 0 in classes and classes <= {0, 1, 2} and (zero_is_unknown or 2 in classes):
        return np.where(labels == 0, np.nan, labels)
    return labels


def plainly_spelt(name: str) -> str:
    """What the ways of typing a name have in common."""
    return unicodedata.normalize("NFKC", _text(name)).casefold().rstrip(".")


def _for_labels(labels: np.ndarray, options: Options) -> Options:
    """The data's code for a missing cell cannot mean one half of 0 and 1, or of −1 and 1."""
    classes = {str(label) for label in set(labels.tolist())} if options.missing else set()
    numbers = {float(label) for label in classes if _NUMBER.fullmatch(label) and "," not in label}
    spared = str(min(numbers)) if numbers in ({0, 1}, {-1, 1}) else "nan"
    return replace(options, missing=[c for c in options.missing if not marks([c], spared)])


def _text(cell: str) -> str:
    return " ".join(cell.split()).replace("−", "-")


def _spellings(counts: Counter[str]) -> dict[str, str]:
    """Each label's commonest spelling."""
    alike = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        # Genotypes such as Aa and aa differ only in letter case.
        key = plainly_spelt(label)
        as_stored = isinstance(label, StoredText) and len(key) < 3
        alike[label.strip() if as_stored else key].append(label)
    for key, spellings in alike.items():
        if len(set(map(str.strip, spellings))) > 1 and len(key) < 3:
            raise ValueError(
                f"The labels {some(spellings)} differ only in letter case. Spell them alike if they"
                " are one class, and otherwise give them different names."
            )
        if len(spellings) > 1:
            warnings.warn(f"The labels {some(spellings)} are read as one class.", stacklevel=2)
    return {label: str(spellings[0]) for spellings in alike.values() for label in spellings}
