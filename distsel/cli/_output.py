"""Results go to standard output, and all else to standard error. Users' text stays text."""

from __future__ import annotations

import csv
import io
import json
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from distsel._messages import visible

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def printable(text: object) -> str:
    """Text with nothing in it that a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def counted(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{plural * (number != 1)}"


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


@contextmanager
def working(activity: str) -> Iterator[None]:
    """Show a spinner, on a terminal only."""
    if not sys.stderr.isatty():
        yield
        return

    from rich.console import Console

    with Console(stderr=True).status(activity):
        yield


def print_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = _as_csv(headers, rows)
    sys.stdout.write(printable(text) if sys.stdout.isatty() else text)


def write_csv(
    url: str, headers: Sequence[str], rows: Iterable[Sequence[object]], storage_options: Any
) -> None:
    write_text(url, _as_csv(headers, rows), storage_options)


def write_text(url: str, text: str, storage_options: Any) -> None:
    from distsel.io import Location

    location = Location(url, storage_options)
    location.fs.pipe_file(location.path, text.encode(errors="replace"))


def _as_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def inert(cell: object) -> object:
        """A spreadsheet shows text after an apostrophe, and does not run it."""
        runs = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
        return f"'{cell}" if runs else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in (headers, *rows))
    return text.getvalue()


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, default=lambda value: value.tolist()))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(Text(printable(header)), overflow="fold")
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else visible(cell) for cell in row)
        table.add_row(*map(Text, cells))
    # A pipe has no width, and a name folded over two lines would be lost to a script.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def command_line() -> str:
    """The command line, without the storage options, which may be secret."""
    words = ["distsel"]
    for word in sys.argv[1:]:
        words += word.split("=", 1) if word.startswith("--storage-option=") else [word]
        if words[-2] == "--storage-option":
            words[-1] = f"{words[-1].partition('=')[0]}=..."
    return shlex.join(map(shown, words))


def shown(word: str) -> str:
    from distsel._credentials import without_credentials

    return without_credentials(word) if "://" in word else word
