"""Results go to standard output, and all else to standard error. Users' text stays text."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Text with nothing in it that a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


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
        cells = (f"{cell:.3g}" if isinstance(cell, float) else printable(cell) for cell in row)
        table.add_row(*map(Text, cells))
    # A pipe has no width, and a name folded over two lines would be lost to a script.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
