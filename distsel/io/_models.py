"""Tell a model from data, since a command takes both and users mix them up."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distsel.io._location import Location

MODEL_FILE = "model.distsel"
"""The model's name in a folder of results."""
MODEL_HEADER = "distsel-model.json"
"""The member of a model file that says what it holds."""


def holds_model(location: Location) -> bool:
    """Whether this is a model file, or a folder of results with one."""
    # The commands import this module before they show their help.
    import zipfile

    fs, path = location.fs, location.path
    try:
        if fs.isdir(path):
            return fs.isfile(location.inside(MODEL_FILE).path)
        if not fs.isfile(path):
            return False
        if location.suffix == ".distsel":
            # It may be damaged, which loading it will say.
            return True
        with fs.open(path, "rb") as file, zipfile.ZipFile(file) as archive:
            return MODEL_HEADER in archive.namelist()
    except (OSError, ValueError, zipfile.BadZipFile):
        return False


def refuse_model(location: Location) -> None:
    """Raise an error if what was given as data is a model."""
    if holds_model(location):
        raise ValueError(
            f"{location} holds a model, not data. `distsel info` describes it, and"
            " `distsel predict MODEL DATA` applies it (in Python, distsel.load_model)."
        ) from None
