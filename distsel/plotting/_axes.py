"""What all of the pictures share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from sklearn.utils.validation import check_is_fitted

from distsel._messages import visible

BLUE, ORANGE, GREY = "#2a6fbb", "#d9730d", "#a8adb4"
_LONGEST_LABEL = 24


def prepare(model: Any, ax: Any) -> Any:
    """The axes to draw a model on, which must be fitted."""
    check_is_fitted(model)
    return axes(ax)


def axes(ax: Any) -> Any:
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError('Plots need matplotlib: pip install "distsel[plots]"') from error
        _, ax = pyplot.subplots(layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: object, longest: int = _LONGEST_LABEL) -> str:
    """A user's text, shortened, and kept from being read as a formula."""
    text = visible(" ".join(str(text).split()))
    widths = np.cumsum([0, *(1 + (east_asian_width(letter) in "WF") for letter in text)])
    if widths[-1] > longest:
        # Long names often differ only at their ends.
        head = np.searchsorted(widths, 0.6 * longest, "right") - 1
        tail = np.searchsorted(widths, widths[-1] - 0.4 * longest + 1)
        text = f"{text[:head]}…{text[tail:]}"
    return text.replace("$", r"\$")


def feature_names(model: Any, columns: Iterable[int]) -> list[str]:
    names = getattr(model, "feature_names_in_", None)
    return [f"x{j}" if names is None else names[j] for j in columns]


def bars(ax: Any, names: Iterable[object], values: Any, colors: Any, label: str) -> None:
    """Horizontal bars, the first at the top."""
    places = np.arange(len(values))
    ax.barh(places, values, color=colors)
    ax.set_yticks(places, [literal(name) for name in names])
    ax.set(xlabel=label, ylim=(max(len(values), 1) - 0.4, -0.6))


def whole_numbers(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True)
