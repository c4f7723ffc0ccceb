"""The MODEL argument of a command: find its file, and describe what it holds."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from distsel.io import MODEL_FILE


def find_model(model: str, storage_options: Any, last: str | None = None) -> str:
    """The file that `model` names, or the one in a folder from `select`.

    `last` is the command's last argument, which is the model if the user has swapped them.
    """
    from distsel.io import Location, holds_model

    given = Location(model, storage_options)
    if last is not None and not holds_model(given):
        other = Location(last, storage_options)
        if holds_model(other):
            raise ValueError(f"{given} is not a model, but {other} is. Give the model first.")
    if not given.fs.exists(given.path):
        raise FileNotFoundError(f"There is no model at {given}.")
    if not given.fs.isdir(given.path):
        return model
    inside = given.inside(MODEL_FILE)
    if not inside.fs.exists(inside.path):
        raise FileNotFoundError(
            f"The folder {given} has no {MODEL_FILE}. Give a model file, or a folder from `select`."
        )
    return inside.url


def is_opencv_file(path: str) -> bool:
    return Path(path).suffix.lower() == ".xml"


def open_model(path: str, storage_options: Any) -> Any:
    """The estimator in a model file, or the detector in OpenCV's XML."""
    from distsel.io import Location, holds_model
    from distsel.model_files import load_model

    if is_opencv_file(path) and not holds_model(Location(path, storage_options)):
        from distsel.vision import CascadeDetector

        return CascadeDetector.from_opencv(path)
    return load_model(path, storage_options=storage_options)


def describe_model(model: Any) -> dict[str, Any]:
    """What a fitted model predicts, and from what."""
    from distsel.model_files import used_columns
    from distsel.report import outcome_kind

    about: dict[str, Any] = {"model": type(model).__name__}
    if hasattr(model, "detect"):
        return about | {
            "predicts": "objects",
            "window": list(model.window_),
            "feature_kind": model.cascade_.kind,
        }
    columns, names = used_columns(model), getattr(model, "feature_names_in_", None)
    if names is not None and columns is not None:
        names = names[columns]
    return about | {
        "predicts": outcome_kind(model) if hasattr(model, "predict") else None,
        "classes": [str(name) for name in getattr(model, "classes_", ())],
        "features": model.n_features_in_ if columns is None else len(columns),
        "features_in": model.n_features_in_,
        "feature_names": [] if names is None else names.tolist(),
        "counts": model.normalization_ is not None,
        "verdict": getattr(model, "verdict_", None),
    }
