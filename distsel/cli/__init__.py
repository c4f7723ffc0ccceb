"""The `distsel` command. Its modules import the library late, so that help comes at once."""

from __future__ import annotations

import io
import sys
from typing import Annotated

import typer

import distsel
from distsel.cli._output import say
from distsel.cli.convert import convert
from distsel.cli.detect import detect
from distsel.cli.fit import fit
from distsel.cli.info import info
from distsel.cli.predict import predict
from distsel.cli.score_panel import score_panel
from distsel.cli.select import select
from distsel.cli.train_detector import train_detector

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (convert, info, select, score_panel, fit, predict, train_detector, detect):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"distsel {distsel.__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Find the few features that matter in very wide matrices, on a laptop or a Dask cluster."""


def main() -> None:
    """Run the command. Bad input ends with a message and exit code 1, bad usage with 2."""
    import atexit
    import gc
    import warnings

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the output's encoding lacks is printed with escapes, as on standard error.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Searching the libraries' own objects for garbage, on import and at exit, slows short commands.
    gc.set_threshold(50_000, 50)
    atexit.register(gc.freeze)
    warnings.showwarning = lambda message, *_: say(f"Warning: {message}")  # type: ignore[assignment]
    try:
        app(prog_name="distsel")
    except SystemExit as stop:
        # So typer ends after Ctrl-C.
        if stop.code == 130:
            say("Interrupted.")
        raise
    except Exception as error:
        # Libraries have errors of their own, as for absent credentials. The rest are our faults.
        expected = (ValueError, OSError, MemoryError, RuntimeError, ImportError)
        if not isinstance(error, expected) and type(error).__module__ == "builtins":
            raise
        say(f"Error: {error}")
        sys.exit(1)
