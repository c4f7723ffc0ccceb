"""How tables spell numbers and missing values."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np

# These are never a value. The brackets are those of TCGA's clinical tables.
_NO_VALUE = (
    *("", "NA", "N/A", "NaN", "?", "#N/A", "#NA", "<NA>", "'--", "[Unknown]", "[Discrepancy]"),
    *("[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Not Reported]", "[Pending]"),
)
# These are missing among numbers, but among words they may be a class.
_NO_NUMBER = ("NULL", "None", ".", "-", "--")
NO_VALUE, NO_NUMBER = (frozenset(map(str.lower, words)) for words in (_NO_VALUE, _NO_NUMBER))
MISSING = frozenset(form for w in _NO_VALUE + _NO_NUMBER for form in (w, w.lower(), w.upper()))

PLAIN = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,'’ \xa0\u202f]\d{3})+(\.\d*)?")
_SWAP_MARKS = str.maketrans(",.", ".,")
_TRUTH = {"true": 1.0, "false": 0.0}


class StoredNumber(str):
    """A cell that its file holds as a number, so that no decimal mark applies to it."""


class StoredText(str):
    """A cell that its file marks as text, so that it is neither missing nor a number."""


def as_cells(values: Any) -> np.ndarray:
    """Values that have a type, as cells that keep it."""

    @lru_cache(None, typed=True)
    def cell(value: Any) -> str:
        value = value.item() if isinstance(value, np.generic) else value
        # pandas' NA cannot be compared.
        if value is None or (value == value) is not True:
            return ""
        if type(value) in (int, float):
            return StoredNumber(repr(value).removesuffix(".0"))
        return StoredText(value.decode() if isinstance(value, bytes) else value)

    return np.fromiter(map(cell, values.tolist()), dtype=object)


def missing_numbers(missing: Sequence[float | str]) -> list[float]:
    return [float(mark) for mark in missing if PLAIN.fullmatch(str(mark)) or mark in (inf, -inf)]


def is_marked(missing: Sequence[float | str], cell: str) -> bool:
    """Whether a cell is one of the user's marks for a missing value: a word, or a number."""
    if missing and PLAIN.fullmatch(cell):
        return float(cell) in missing_numbers(missing)
    return any(cell.strip().casefold() == str(mark).strip().casefold() for mark in missing)


class Notation(NamedTuple):
    """A table's decimal mark, and the user's own marks for a missing cell.

    Unless the decimal mark is `certain`, a comma is not taken to set off thousands.
    """

    decimal: str = "."
    certain: bool = True
    missing: Sequence[float | str] = ()

    def to_number(self, cell: str) -> float | None:
        """The value of one trimmed cell, NaN if it is missing, or None if it is text."""
        if isinstance(cell, StoredText):
            return None
        if cell in MISSING or is_marked(self.missing, cell):
            return nan
        if self.decimal == "," and not isinstance(cell, StoredNumber):
            cell = cell.translate(_SWAP_MARKS)
        cell = cell.replace("−", "-")
        if _GROUPED.fullmatch(cell) and (self.certain or "," not in cell):
            cell = re.sub(r"[^-+.\d]", "", cell)
        return float(cell) if PLAIN.fullmatch(cell) else _TRUTH.get(cell.lower())


with_point, with_comma = Notation(".").to_number, Notation(",").to_number


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    if PLAIN.fullmatch(cell):
        return True
    return cell not in MISSING and (with_point(cell) is not None or with_comma(cell) is not None)


def find_decimal_mark(
    cells: Iterable[tuple[str, str]], separator: str, named: str | None = None
) -> tuple[str, bool]:
    """The mark that these cells (each after its place) use, and whether it is certain.

    The mark that the user has `named` settles what the cells leave in doubt.
    """
    doubtful, plain = None, False
    for place, cell in cells:
        if "." not in cell and "," not in cell:
            plain = plain or is_number(cell)
        elif cell not in MISSING:
            point, comma = with_point(cell), with_comma(cell)
            if (point is None) != (comma is None):
                return "," if point is None else ".", True
            if point != comma:
                doubtful = doubtful or (place, cell)
    if named:
        return named, True
    if doubtful and ("," in doubtful[1] or (separator == ";" and plain)):
        raise ValueError(
            f"{doubtful[0]} has {doubtful[1]!r}, whose mark may set off decimals or thousands."
            " Name the decimal mark with --decimal (decimal=)."
        )
    return ".", False
