"""Lists of samples and of variants, as PLINK's users have them."""

from __future__ import annotations

import re
from os import PathLike
from typing import Any

import numpy as np

from distsel.data import FeatureMatrix, index_ids, is_instance, text_ids
from distsel.identity import NoCommonSamplesError, Samples, align_samples
from distsel.io._contents import Options
from distsel.io._location import reading

_BETWEEN_CELLS = re.compile(r"\s*[,;]\s*|\s+")
_REPEAT = re.compile(r" \(\d+\)$")
_MOST_TITLE_LINES = 10


def listed_samples(matrix: FeatureMatrix, lists: list[Any], options: Options) -> np.ndarray:
    """Which of the matrix's samples are in any of the lists: files, or IDs in memory."""
    if matrix.sample_ids is None:
        raise ValueError("The data has no sample IDs to find in a list. Name them with --id (id=).")
    is_listed = np.zeros(len(matrix), bool)
    for each in lists:
        if isinstance(each, str | PathLike):
            is_listed |= _find_in_lines(matrix, _lines(each, options))
        elif is_instance(each, "pandas", "DataFrame"):
            is_listed |= _find_in_lines(matrix, each.to_csv(index=False).splitlines())
        elif is_instance(each, "pandas", "MultiIndex"):
            is_listed |= _find(matrix, *index_ids(each))
        else:
            is_listed |= _find(matrix, text_ids(list(each)))
    return is_listed


def listed_variants(matrix: FeatureMatrix, lists: list[Any], options: Options) -> np.ndarray:
    """Which columns are named anywhere in the lists, as in PLINK. So a .bim is a list too."""
    if matrix.feature_names is None:
        raise ValueError("The data has no names of variants to find in a list.")
    names: set[str] = set()
    for each in lists:
        if not isinstance(each, str | PathLike):
            names.update(text_ids(list(each)))
            continue
        text = "\n".join(_lines(each, options))
        # An ID may itself hold a comma or a semicolon.
        names.update(text.split(), re.split(r"[\s,;]+", text))
    # A list names all variants that share an ID.
    found = (name in names or _REPEAT.sub("", name) in names for name in matrix.feature_names)
    return np.fromiter(found, bool, matrix.shape[1])


def _lines(url: str | PathLike[str], options: Options) -> list[str]:
    with (
        reading(url, options.storage_options) as location,
        location.text(options.encoding) as file,
    ):
        lines = (line.replace('"', "").strip() for line in file)
        return [line for line in lines if line and not line.startswith("##")]


def _find_in_lines(matrix: FeatureMatrix, lines: list[str]) -> np.ndarray:
    """Of the ways to take the lines as IDs, that which finds most. Titles match nobody."""
    rows = [_BETWEEN_CELLS.split(line) for line in lines]

    def column(place: int) -> list[str]:
        return [row[place] if place < len(row) else "" for row in rows]

    headers = ([cell.lstrip("#").upper() for cell in row] for row in rows[:_MOST_TITLE_LINES])
    if header := next((names for names in headers if "IID" in names), None):
        places = [header.index(name) for name in ("IID", "FID") if name in header]
        # R writes no header for its row names, which shifts the columns by one.
        shifts = (0, 1) if len(rows[-1]) > len(header) else (0,)
        readings = [[column(place + shift) for place in places] for shift in shifts]
    elif (by_pairs := _find(matrix, list(map("{}_{}".format, column(0), column(1))))).any():
        return by_pairs
    else:
        readings = [[column(1)], [lines]]
        # A family's number is not the ID of the person who happens to have that number.
        has_families = matrix.family_ids is not None and any(matrix.family_ids != matrix.sample_ids)
        if not (has_families and all(map(str.isdecimal, column(0)))):
            readings.append([column(0)])
    return max((_find(matrix, *each) for each in readings), key=np.count_nonzero)


def _find(matrix: FeatureMatrix, ids: Any, families: Any = None) -> np.ndarray:
    """A list may name a sample twice, and may name none."""
    fields = [ids] if families is None else [ids, families]
    distinct = list(zip(*dict.fromkeys(zip(*fields, strict=True)), strict=True)) or [()]
    try:
        return align_samples(matrix, Samples(*distinct), "the list", may_lack=True) >= 0
    except NoCommonSamplesError:
        return np.zeros(len(matrix), bool)
