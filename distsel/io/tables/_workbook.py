"""The cells of one sheet of a workbook."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from distsel.io._contents import require, some
from distsel.io._location import parsing
from distsel.io.tables._cells import Cells
from distsel.io.tables._numbers import is_number

MOST_CELLS = 50_000_000
LARGEST_UNPACKED = 4 * 2**30

_HEAD_ROWS, _BLOCK_CELLS = 100, 2**17
_CORNER = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_NO_RESULT = re.compile(rb"</f>(<v ?/>|<v></v>)?</c>")


class Sheet:
    """A table in a workbook. `head` is its first rows, and `blocks()` the rest."""

    separator, na_is_missing = "", False

    def __init__(self, file: IO[bytes], name: str | None, *, of_numbers: bool = True) -> None:
        calamine = require("python_calamine", "excel")
        with parsing("workbook"):
            problem = _problem(file) if zipfile.is_zipfile(file) else None
        if problem:
            raise ValueError(problem)
        with parsing("workbook"):
            file.seek(0)
            book = calamine.CalamineWorkbook.from_filelike(file)
            load = partial(book.get_sheet_by_name, load_merged_cells=False)
            sheets = {
                about.name: load(about.name).to_python(skip_empty_area=False)
                for about in book.sheets_metadata
                if about.typ == calamine.SheetTypeEnum.WorkSheet
                and (
                    about.name.casefold() == name.casefold()
                    if name
                    else about.visible == calamine.SheetVisibleEnum.Visible
                )
            }
        sheets = {title: rows for title, rows in sheets.items() if rows}
        if len(sheets) > 1 and of_numbers:
            sheets = {title: rows for title, rows in sheets.items() if _is_table(rows)}
        if len(sheets) != 1:
            raise ValueError(
                f"The workbook has {len(sheets) or 'no'} sheets with data"
                f"{f' named {name!r}' if name else ''}. Its sheets are {some(book.sheet_names)}:"
                " choose one with --array (array=)."
            )
        (self._rows,) = sheets.values()
        self.head = self._cells(0, _HEAD_ROWS)

    def blocks(self, decimal: str = ".") -> Iterator[Callable[[], Cells]]:
        step = max(_BLOCK_CELLS // len(self._rows[0]), 1)
        for top in range(_HEAD_ROWS, len(self._rows), step):
            yield partial(self._cells, top, step)

    def _cells(self, top: int, count: int) -> Cells:
        rows = [list(map(as_text, row)) for row in self._rows[top : top + count]]
        return Cells.of(rows, range(top + 1, top + 1 + len(rows)))


def as_text(value: Any) -> str:
    return repr(value).removesuffix(".0") if type(value) is float else str(value)


def _is_table(rows: list[list[Any]]) -> bool:
    """Whether a sheet holds more numbers than a page of notes does."""
    numbers = (sum(is_number(as_text(cell)) for cell in row[:20]) for row in rows[:_HEAD_ROWS])
    return sum(count > 1 for count in numbers) > 1


def _problem(file: IO[bytes]) -> str | None:
    """Why the workbook must not be loaded, if there is a reason."""
    advice = "Save the table as CSV, which has no limit."
    with zipfile.ZipFile(file) as archive:
        if sum(part.file_size for part in archive.infolist()) > LARGEST_UNPACKED:
            return f"The workbook unpacks to over the limit of {LARGEST_UNPACKED:,} bytes. {advice}"
        for name in filter(re.compile(r"xl/worksheets/[^/]*\.xml").match, archive.namelist()):
            with archive.open(name) as part:
                start = part.read(2**20)
            if corner := _CORNER.search(start):
                width = sum((code - 64) * 26**i for i, code in enumerate(reversed(corner[1])))
                if width * int(corner[2]) > MOST_CELLS:
                    return f"A sheet spans more than the limit of {MOST_CELLS:,} cells. {advice}"
            if any(b't="str"' not in cell for cell in _formulas_without_results(start)):
                return (
                    "The workbook has formulas whose results were never stored. Open it in a"
                    " spreadsheet program and save it again."
                )
    return None


def _formulas_without_results(xml: bytes) -> Iterator[bytes]:
    for match in _NO_RESULT.finditer(xml):
        yield xml[xml.rfind(b"<c ", 0, match.start()) : match.start()]
