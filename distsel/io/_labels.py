"""Make labels of a column: numbers, with NaN for a missing one, or else text, with None."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.data import (
    MOST_NUMBERED_CLASSES,
    FeatureMatrix,
    is_missing,
    is_survival,
    whole_if_possible,
)
from distsel.io._contents import Contents, Options
from distsel.io.tables._layouts import PLINK_MISSING
from distsel.io.tables._numbers import (
    NO_NUMBER,
    NO_VALUE,
    Notation,
    StoredText,
    as_cells,
    find_decimal_mark,
    is_marked,
    is_number,
)

_NUMBER = re.compile(r"[-+]?\d{1,15}([.,]\d*)?(e[-+]?\d+)?", re.I)
# A float would round a whole number of more digits.
_LONG_CODE = re.compile(r"[-+]?\d{16,}")
_SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")


def clean_words(cells: np.ndarray, options: Options) -> list[str]:
    """The cells with single spaces, and "" for each that is missing even among words."""
    absent = NO_VALUE - ({"na", "n/a"} if options.na_is_class else set())

    @lru_cache(None, typed=True)
    def clean(cell: str) -> str:
        if isinstance(cell, StoredText):
            return "" if is_marked(options.missing, cell) else cell
        text = _text(cell) if type(cell) is str else cell
        is_absent = text.casefold() in absent or _SHEET_ERROR.fullmatch(text)
        return "" if is_absent or is_marked(options.missing, text) else text

    return list(map(clean, cells.tolist()))


def read_numbers(cells: Iterable[str], options: Options, title: str) -> dict[str, float]:
    """The value of each cell that is a number, in whichever notation the cells have."""
    distinct = [cell for cell in dict.fromkeys(cells) if re.search(r"\d", cell)]
    placed = ((title, cell) for cell in distinct)
    notation = Notation(*find_decimal_mark(placed, options.separator or ",", options.decimal))
    return {cell: value for cell in distinct if (value := notation.to_number(cell)) is not None}


def plain_words(values: np.ndarray, options: Options) -> list[str]:
    """Values of any type as text, and "" where missing. They are no classes, so NA is missing."""
    cells = values if all(isinstance(value, str) for value in values) else as_cells(values)
    plain = [str(cell) if isinstance(cell, StoredText) else cell for cell in cells]
    words = clean_words(np.array(plain, dtype=object), replace(options, na_is_class=False))
    return ["" if word.casefold() in NO_NUMBER else word for word in words]


def as_numeric(values: np.ndarray, options: Options, title: str = "The outcome") -> np.ndarray:
    """A column that must hold numbers, as floats, whatever type its file gives it."""
    cells = plain_words(values, options)
    numbers = read_numbers(cells, options, title)
    if words := [cell for cell in dict.fromkeys(cells) if cell and cell not in numbers]:
        raise ValueError(
            f"{title} must hold numbers, but has {some(words)}. Correct such cells, or name them"
            " with --missing (missing=)."
        )
    return np.array([numbers.get(cell, np.nan) for cell in cells])


def as_categories(values: np.ndarray, options: Options) -> np.ndarray:
    """A column of sites or the like, as text, with None where it is missing."""
    words = plain_words(values, sparing_classes(values, options))
    return np.array(list(map(_spellings(Counter(filter(None, words))).get, words)), dtype=object)


def parse_labels(cells: np.ndarray, options: Options) -> np.ndarray:
    """The labels in the cells of a table, as somebody typed them."""
    texts = clean_words(cells, sparing_classes(cells, options))
    counts = Counter(filter(None, texts))
    plain = [text for text in counts if not isinstance(text, StoredText)]
    present = [text for text in plain if text.casefold() not in NO_NUMBER]
    if len(plain) == len(counts) and present and all(map(is_number, present)):
        numbers = read_numbers(present, options, "The column of labels")
        if len(numbers) == len(present) and not _are_codes(numbers):
            return whole_if_possible(np.array([numbers.get(text, np.nan) for text in texts]))
    return np.array(list(map(_spellings(counts).get, texts)), dtype=object)


def typed_labels(values: np.ndarray, options: Options) -> np.ndarray:
    """Labels whose file gives their type."""
    if values.dtype.kind in "biuf":
        return stored_labels(values, options)
    return parse_labels(as_cells(values), options)


def stored_labels(labels: np.ndarray, options: Options) -> np.ndarray:
    """Labels that need no parsing, less those that the user calls missing."""
    if not is_survival(labels) and (missing := sparing_classes(labels, options).missing):
        absent = {label for label in set(labels.tolist()) if is_marked(missing, str(label))}
        none: Any = np.nan if labels.dtype.kind in "biuf" else None
        if absent:
            labels = np.where([label in absent for label in labels.tolist()], none, labels)
    return whole_if_possible(labels)


def labelled_contents(
    matrix: FeatureMatrix, columns: dict[str, Any], labels: np.ndarray | None, are_classes: bool
) -> Contents:
    """A matrix whose labels need no parsing. Survival's time and event become columns too."""
    contents = Contents(matrix, columns, make_labels=stored_labels)
    if labels is not None:
        contents.label, columns["labels"] = "labels", labels
        contents.categorical = {"labels"} if are_classes else set()
        if is_survival(labels):
            events = np.where(is_missing(labels), np.nan, labels["event"])
            columns |= {"time": labels["time"], "event": events}
    return contents


def plink_labels(cells: np.ndarray, options: Options, zero_is_unknown: bool = False) -> np.ndarray:
    """Controls are 1 and cases 2, and then 0 is unknown. Other programs write 0 and 1."""
    labels = parse_labels(cells, replace(options, missing=[*options.missing, *PLINK_MISSING]))
    classes = set(labels[~is_missing(labels)].tolist())
    if 0 in classes and classes <= {0, 1, 2} and (zero_is_unknown or 2 in classes):
        return np.where(labels == 0, np.nan, labels)
    return labels


def is_categorical(values: Any) -> bool:
    """Whether these are pandas' categories."""
    return str(getattr(values, "dtype", "")) == "category"


def plainly_spelt(name: str) -> str:
    """What the ways of typing a name have in common."""
    return unicodedata.normalize("NFKC", _text(name)).casefold().rstrip(".")


def sparing_classes(labels: np.ndarray, options: Options) -> Options:
    """The options, without a missing code that would remove one of two classes.

    If the labels are 0 and 1, or −1 and 1, a code of 0 or −1 is meant for the matrix's cells only.
    """
    classes = {str(label) for label in set(labels.tolist())} if options.missing else set()
    numbers = {float(label) for label in classes if _NUMBER.fullmatch(label) and "," not in label}
    spared = str(min(numbers)) if numbers in ({0, 1}, {-1, 1}) else "nan"
    return replace(options, missing=[c for c in options.missing if not is_marked([c], spared)])


def _are_codes(numbers: dict[str, float]) -> bool:
    """Codes such as 01 and 1, or 3.1 and 3.10, are not one number. Measurements may be."""
    values = set(numbers.values())
    if any(map(_LONG_CODE.fullmatch, numbers)):
        return True
    if len(values) > MOST_NUMBERED_CLASSES and any(value % 1 for value in values):
        return False
    return len({re.sub(r"[.,]0*$|^\+", "", text) for text in numbers}) > len(values)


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
