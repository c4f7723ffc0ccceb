"""Give each call of `fit` a row on the dashboard."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from distsel._credentials import without_credentials
from distsel.data import ColumnSource
from distsel.engine import current_fit, record_fit

_Arguments = ParamSpec("_Arguments")
_Model = TypeVar("_Model")


def recorded(name: str) -> Callable[[Callable[_Arguments, _Model]], Callable[_Arguments, _Model]]:
    """Decorates a `fit`. The row is there before any check, so a refused fit has one too."""

    def decorate(fit: Callable[_Arguments, _Model]) -> Callable[_Arguments, _Model]:
        @wraps(fit)
        def recorded_fit(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Model:
            with record_fit(name, _explain):
                return fit(*args, **kwargs)

        return recorded_fit

    return decorate


def record_data(data: ColumnSource | str) -> None:
    """Say what the current fit works on. A matrix's place is not shown: it may be a secret."""
    if fit := current_fit():
        if isinstance(data, ColumnSource):
            kind = "sparse" if data.sparse else "dense"
            data = f"{data.shape[0]:,} x {data.shape[1]:,}, {kind} {data.dtype}"
        fit.describe_data(data)


def _explain(error: BaseException) -> str:
    return without_credentials(f"{type(error).__name__}: {error}".removesuffix(": "))
