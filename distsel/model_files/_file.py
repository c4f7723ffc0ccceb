"""The model file. docs/formats.md describes it."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import IO, Any

import numpy as np

import distsel
from distsel._archive import read_archive, write_archive
from distsel._credentials import hiding_credentials
from distsel.data import VARIANT_FIELDS, no_variants
from distsel.io import MODEL_HEADER, Location, atomic_output
from distsel.model_files._registry import KINDS, kind_of, read_columns

FORMAT_VERSION = 4
LARGEST_UNPACKED = 8 * 2**30
MOST_FEATURES = 2**30

# The commands add these, for `distsel predict`.
_COMMAND_ATTRIBUTES = (
    "positive_class_",
    "covariate_levels_",
    "training_moments_",
    "verdict_",
    "forced_are_",
)
# Another cohort is compared with these. Older models lack them.
_COHORT_ATTRIBUTES = ("training_quartiles_", "score_range_", "baseline_model_")
_COUNT_ATTRIBUTES = ("normalization_", "panel_fit_", "panel_score_", "panel_accuracy_")
_COMMON_ATTRIBUTES = (
    "classes_",
    "n_features_in_",
    *_COMMAND_ATTRIBUTES,
    *_COHORT_ATTRIBUTES,
    *_COUNT_ATTRIBUTES,
)
_NAME_ATTRIBUTES = ("feature_names_in_", "_frame_columns")
# These say how one fit ran, and mean nothing to whoever gets the file.
_LOCAL_PARAMETERS = ("checkpoint_dir", "verbose")
_LONGEST_PARAMETER = 100


def save_model(
    model: Any,
    path: str | PathLike[str],
    *,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Write what a fitted estimator needs in order to predict to one small file.

    Diagnostics of the fit, and the names of features that the model does not use, are left out.

    Parameters
    ----------
    model : a fitted estimator of distsel
    path : path or fsspec URL
    overwrite : bool, default=False
        Whether to replace a file at `path`. It stays until the new one is complete.
    storage_options : dict, optional
        Passed to fsspec, for a URL.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(distsel.FisherDiscriminant().fit(X, y), f"{folder}/iris.distsel")
    ...     load_model(f"{folder}/iris.distsel").predict(X[:2])
    array([0, 0])
    """
    kind_of(model)
    packed = io.BytesIO()
    write_archive(packed, _contents(model), compress=True)
    header = {
        "format": _lowest_format(model),
        "estimator": type(model).__name__,
        "written_by": f"distsel {distsel.__version__}",
    }
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr(MODEL_HEADER, json.dumps(header))
        _check_size(archive)
    with hiding_credentials(path, storage_options):
        location = Location(path, storage_options)
        if location.fs.isdir(location.path):
            raise IsADirectoryError(f"{location} is a folder. Give the model file's own name.")
        with atomic_output(path, overwrite=overwrite, storage_options=storage_options) as draft:
            location.fs.pipe_file(draft, packed.getvalue())


def load_model(path: str | PathLike[str], *, storage_options: dict[str, Any] | None = None) -> Any:
    """Read a model that `save_model` wrote, in this release or any before it.

    No code from the file is run. The model matches columns by name, and needs only those that
    it uses, and any counts that it normalises. Its other `feature_names_in_` are None.

    Parameters
    ----------
    path : path or fsspec URL
    storage_options : dict, optional
        Passed to fsspec, for a URL.
    """
    with _opened(path, storage_options) as file:
        return _build(*_read(file))


def load_attributes(path: str | PathLike[str]) -> tuple[str, dict[str, Any]]:
    """A model file's estimator, by name, and its fitted attributes, without importing its class."""
    with _opened(path, None) as file:
        name, contents = _read(file)
        return name, contents["attributes"]


@contextmanager
def _opened(path: str | PathLike[str], storage_options: Any) -> Iterator[IO[bytes]]:
    with hiding_credentials(path, storage_options):
        location = Location(path, storage_options)
        with location.fs.open(location.path, "rb") as file:
            try:
                yield file
            except _RefusedError as error:
                raise ValueError(f"{location}: {error}") from None
            except _DAMAGE as error:
                raise ValueError(
                    f"{location} is not a model file of distsel, or is cut short or damaged."
                ) from error


class _RefusedError(ValueError):
    """A file that may be sound, but that this release will not handle."""


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _lowest_format(model: Any) -> int:
    """Earlier releases ignore what they do not know, and must refuse what they would mispredict."""
    if getattr(model, "normalization_", None) is not None:
        return 4
    return 1 if getattr(model, "loss", "squared_error") == "squared_error" else 3


def _contents(model: Any) -> dict[str, Any]:
    from sklearn.exceptions import NotFittedError

    if not all(hasattr(model, name) for name in model._saved_attributes):
        raise NotFittedError(
            f"This {type(model).__name__} is not fitted: there is nothing to save."
        )
    parameters = model.get_params(deep=False)
    function = next(_functions([parameters.get("kernel"), parameters.get("kernels")]), None)
    if function:
        raise ValueError(
            f"The model has a callable kernel, {getattr(function, '__name__', function)!r}, and a"
            " model file holds no code. Use a built-in kernel, or pickle the model."
        )
    saved = (*_COMMON_ATTRIBUTES, *model._saved_attributes)
    columns = read_columns(model) if hasattr(model, "n_features_in_") else None
    return {
        "parameters": {
            name: value
            for name, value in parameters.items()
            if name not in _LOCAL_PARAMETERS and _is_simple(value)
        },
        "attributes": {name: getattr(model, name) for name in saved if hasattr(model, name)},
        "columns": columns,
        "names": {
            attribute: names if columns is None else names[columns]
            for attribute in _NAME_ATTRIBUTES
            if (names := getattr(model, attribute, None)) is not None
        },
        "variants": _used_variants(model, columns),
    }


def _used_variants(model: Any, columns: np.ndarray | None) -> dict[str, np.ndarray] | None:
    if (variants := getattr(model, "variants_in_", None)) is None:
        return None
    used = variants if columns is None else variants[columns]
    return {name: used[name] for name in VARIANT_FIELDS}


def _functions(kernels: Any) -> Iterator[Any]:
    if isinstance(kernels, list | tuple):
        for kernel in kernels:
            yield from _functions(kernel)
    elif callable(function := getattr(kernels, "kind", kernels)):
        yield function


def _is_simple(value: Any) -> bool:
    """Whether a parameter is short, plain data. Others are not saved."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return len(value) <= _LONGEST_PARAMETER and all(map(_is_simple, value))
    return value is None or isinstance(value, str | int | float | np.number | np.bool_)


def _check_size(archive: zipfile.ZipFile) -> None:
    size = sum(member.file_size for member in archive.infolist())
    if size > LARGEST_UNPACKED:
        raise _RefusedError(
            f"The model takes {size:,} bytes unpacked, over the limit of {LARGEST_UNPACKED:,}."
        )


def _read(file: IO[bytes]) -> tuple[str, dict[str, Any]]:
    with zipfile.ZipFile(file) as archive:
        _check_size(archive)
        header = json.loads(archive.read(MODEL_HEADER))
    name = header["estimator"]
    if header["format"] > FORMAT_VERSION or name not in KINDS:
        raise _RefusedError(
            f"This {name} of format {header['format']} is from a newer release than this one, which"
            f" reads up to format {FORMAT_VERSION}. Upgrade distsel."
        )
    file.seek(0)
    return name, read_archive(file, KINDS[name].records())


def _build(name: str, contents: dict[str, Any]) -> Any:
    model = KINDS[name].find(name)()
    # A parameter or attribute that one of the two releases lacks does not affect prediction.
    known = model.get_params(deep=False)
    model.set_params(**{key: v for key, v in contents["parameters"].items() if key in known})
    for attribute in (*_COMMON_ATTRIBUTES, *model._saved_attributes):
        if attribute in contents["attributes"]:
            setattr(model, attribute, contents["attributes"][attribute])
    if getattr(model, "n_features_in_", 0) > MOST_FEATURES:
        raise _RefusedError(f"The model has more than the limit of {MOST_FEATURES:,} features.")
    columns = ... if contents["columns"] is None else contents["columns"]
    for attribute in contents["names"].keys() & _NAME_ATTRIBUTES:
        names = np.empty(model.n_features_in_, dtype=object)
        names[columns] = contents["names"][attribute]
        setattr(model, attribute, names)
    if fields := contents.get("variants"):
        model.variants_in_ = no_variants(model.n_features_in_)
        for name, values in fields.items():
            model.variants_in_[name][columns] = values
    return model
