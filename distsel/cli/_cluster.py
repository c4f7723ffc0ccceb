"""The options of every command that computes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from distsel.cli._output import say

_HELP_SECTION = "Where to compute (by default, on this machine's threads)"

Workers = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="Start N local worker processes.", rich_help_panel=_HELP_SECTION
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Use a running Dask cluster.", rich_help_panel=_HELP_SECTION
    ),
]

Checkpoints = Annotated[
    str | None,
    typer.Option(
        metavar="DIR", help="Save each round here, and resume.", rich_help_panel=_HELP_SECTION
    ),
]


@contextmanager
def cluster(workers: int | None, scheduler: str | None) -> Iterator[None]:
    if workers is not None and scheduler is not None:
        raise typer.BadParameter("give either --workers or --scheduler, not both")

    from distsel.engine import connect

    with connect(workers, scheduler) as client:
        if client:
            say(f"Dashboard: {client.dashboard_link}")
        yield
