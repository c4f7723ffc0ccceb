"""The cells of one sheet of a workbook."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any
from xml.etree import ElementTree

from distsel._messages import some
from distsel.io._contents import require
from distsel.io._location import parsing
from distsel.io.tables._cells import Cells, typed_cells
from distsel.io.tables._numbers import is_number

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MOST_CELLS = 50_000_000
LARGEST_UNPACKED = 4 * 2**30

_HEAD_ROWS, _BLOCK_CELLS = 100, 2**17
_CORNER = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_FILLED = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*><(?:v|f|is)[ >]')
_NO_RESULT = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^<]*</f>(<v ?/>|<v></v>)?</c>')
_TOO_LARGE = "Save the table as CSV, which has no limit."


class Sheet:
    """A table in a workbook. `head` is its first rows, and `blocks()` the rest."""

    separator = ""

    def __init__(self, file: IO[bytes], name: str | None, *, of_numbers: bool = True) -> None:
        self._rows = _read_sheet(file, name, of_numbers)
        self.head = self._cells(0, _HEAD_ROWS)

    def blocks(self) -> Iterator[Callable[[], Cells]]:
        step = max(_BLOCK_CELLS // len(self._rows[0]), 1)
        for top in range(_HEAD_ROWS, len(self._rows), step):
            yield partial(self._cells, top, step)

    def _cells(self, top: int, count: int) -> Cells:
        return typed_cells(self._rows[top : top + count], top + 1)


def _read_sheet(file: IO[bytes], name: str | None, of_numbers: bool) -> list[list[Any]]:
    """The rows of the sheet of this name, or else of the only visible one with data."""
    calamine = require("python_calamine", "excel")

    def is_wanted(about: Any) -> bool:
        if about.typ != calamine.SheetTypeEnum.WorkSheet:
            return False
        if name:
            return about.name.casefold() == name.casefold()
        return about.visible == calamine.SheetVisibleEnum.Visible

    with parsing("workbook"):
        book = calamine.CalamineWorkbook.from_filelike(file)
        titles = [about.name for about in book.sheets_metadata if is_wanted(about)]
        problems = _problems(file, titles) if zipfile.is_zipfile(file) else {}
        load = partial(book.get_sheet_by_name, load_merged_cells=False)
        large = [title for title, problem in problems.items() if _TOO_LARGE in problem]
        sheets = {t: load(t).to_python(skip_empty_area=False) for t in titles if t not in large}

    chosen = [title for title, rows in sheets.items() if rows]
    if len(chosen + large) > 1 and of_numbers:
        chosen = [title for title in chosen if _is_table(sheets[title])]
    chosen = (chosen + large) or list(problems)
    if len(chosen) != 1:
        raise ValueError(
            f"The workbook has {len(chosen) or 'no'} sheets with data"
            f"{f' named {name!r}' if name else ''}. Its sheets are {some(book.sheet_names)}:"
            " choose one with --array (array=)."
        )
    if chosen[0] in problems:
        raise ValueError(problems[chosen[0]])
    return sheets[chosen[0]]


def _is_table(rows: list[list[Any]]) -> bool:
    """Whether a sheet holds more numbers than a page of notes does."""
    numbers = (sum(is_number(str(cell)) for cell in row[:20]) for row in rows[:_HEAD_ROWS])
    return sum(count > 1 for count in numbers) > 1


def _problems(file: IO[bytes], titles: list[str]) -> dict[str, str]:
    """Which of these sheets must not be used, and why."""
    problems = {}
    with zipfile.ZipFile(file) as archive:
        for title, part in _sheet_parts(archive):
            if title not in titles:
                continue
            pieces = iter(partial(archive.open(part).read, 2**22), b"")
            start = next(pieces, b"")
            if archive.getinfo(part).file_size > LARGEST_UNPACKED:
                problems[title] = f"The sheet has over {LARGEST_UNPACKED:,} bytes. {_TOO_LARGE}"
            # The declared corner also counts cells that only have a style, which are never loaded.
            elif _spans_too_much(_CORNER, start) and _spans_too_much(_FILLED, start, pieces):
                problems[title] = f"It is over the limit of {MOST_CELLS:,} cells. {_TOO_LARGE}"
            elif b"</f>" in start and _NO_RESULT.search(start):
                problems[title] = (
                    "The workbook has formulas whose results were never stored. Open it in a"
                    " spreadsheet program and save it again."
                )
    return problems


def _sheet_parts(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    """Each sheet's title, and the member of an xlsx archive that holds it."""
    if "xl/workbook.xml" in archive.namelist():
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.attrib["Target"].split("xl/")[-1] for link in links}
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        for sheet in book.iterfind(".//{*}sheet"):
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            yield sheet.attrib["name"], f"xl/{targets[link]}"


def _spans_too_much(cells: re.Pattern[bytes], xml: bytes, rest: Any = ()) -> bool:
    width = height = 0
    while xml:
        if found := cells.findall(xml):
            letters = max({column for column, _ in found}, key=lambda name: (len(name), name))
            width = max(width, sum((code - 64) * 26**i for i, code in enumerate(letters[::-1])))
            height = int(found[-1][1])
        if width * height > MOST_CELLS:
            return True
        xml = next(iter(rest), b"")
    return False
