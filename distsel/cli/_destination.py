"""Check where a command will write before it starts, so that nothing is lost."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import typer

from distsel.io import MODEL_FILE

# What a folder of results may hold, if it is to be replaced.
RESULT_FILES = {MODEL_FILE, "features.csv", "held_out.csv", "markers.csv", "report.html"}
RESULT_FILES |= {"score.tsv", "score.afreq"}

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier output.")]


def protect_inputs(out: str, inputs: Iterable[str], storage_options: Any) -> None:
    """Refuse an output that is an input, holds one, or lies within one."""
    from distsel.io import Location

    def place(location: Location) -> PurePosixPath:
        return PurePosixPath(Path(location.path).resolve() if location.local else str(location))

    target = Location(out, storage_options)
    written = place(target)
    for location in (Location(url, storage_options) for url in inputs):
        given = place(location)
        plink = (".bed", ".bim", ".fam", ".pgen", ".pvar", ".pvar.zst", ".psam")
        for path in map(given.with_suffix, plink) if location.suffix in plink else [given]:
            if path.is_relative_to(written) or written.is_relative_to(path):
                raise ValueError(
                    f"Writing to {target} would change the input {location}. Choose another path."
                )


def check_file(out: str, inputs: Iterable[str], overwrite: bool, storage_options: Any) -> None:
    from distsel.io import Location, exists_error

    protect_inputs(out, inputs, storage_options)
    target = Location(out, storage_options)
    if target.fs.isdir(target.path):
        raise IsADirectoryError(f"{target} is a folder. Give the name of a file to write.")
    if target.fs.exists(target.path) and not overwrite:
        raise exists_error(target)


def check_folder(out: str, inputs: Iterable[str], overwrite: bool, storage_options: Any) -> None:
    from distsel.io import Location, exists_error

    protect_inputs(out, inputs, storage_options)
    target = Location(out, storage_options)
    if not target.fs.exists(target.path):
        return
    names = {PurePosixPath(entry).name for entry in target.fs.ls(target.path, detail=False)}
    ours = not names or (MODEL_FILE in names and names <= {*RESULT_FILES, ".DS_Store"})
    if not (ours and target.fs.isdir(target.path)):
        raise FileExistsError(
            f"{target} exists, and holds more than results of distsel. It is never replaced, even"
            " with --overwrite: choose another path."
        )
    if not overwrite:
        raise exists_error(target)
