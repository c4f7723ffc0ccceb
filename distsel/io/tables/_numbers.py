"""How tables spell numbers and missing values."""

from __future__ import annotations

import re
from collections.abc import Iterable
from math import nan

_NO_VALUE = ("", "NA", "N/A", "NaN", "?", "#N/A", "#NA", "<NA>", "NULL", "None", ".", "-")
MISSING = frozenset(spelt for word in _NO_VALUE for spelt in (word, word.lower(), word.upper()))

PLAIN = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,'’ \xa0\u202f]\d{3})+(\.\d*)?")
_SWAP_MARKS = str.maketrans(",.", ".,")
_TRUTH = {"true": 1.0, "false": 0.0}


def to_number(cell: str, decimal: str) -> float | None:
    """The value of one trimmed cell, NaN if it is missing, or None if it is text."""
    if cell in MISSING:
        return nan
    cell = (cell.translate(_SWAP_MARKS) if decimal == "," else cell).replace("−", "-")
    if _GROUPED.fullmatch(cell):
        cell = re.sub(r"[^-+.\d]", "", cell)
    return float(cell) if PLAIN.fullmatch(cell) else _TRUTH.get(cell.lower())


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    if PLAIN.fullmatch(cell):
        return True
    return cell not in MISSING and any(to_number(cell, mark) is not None for mark in ".,")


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
            point, comma = to_number(cell, "."), to_number(cell, ",")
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
