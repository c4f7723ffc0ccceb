"""What an outcome is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import column_or_1d

from distsel.data import as_vector, is_survival

_MOST_BINS = 10


class Outcome(ABC):
    """A value for each training row."""

    @classmethod
    def as_array(cls, y: Any) -> np.ndarray:
        """The user's `y`, with an entry for each row and no check of the entries."""
        values = as_vector(y)
        if is_survival(values):
            raise ValueError("y has fields. For survival, use ForwardSurvivalSelector.")
        return values if values.ndim == 1 else column_or_1d(values, warn=True)

    @classmethod
    @abstractmethod
    def read(cls, y: np.ndarray, rows: np.ndarray) -> Self:
        """The outcome of these rows of `y`. A bad entry is refused, with its row."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self:
        """The outcome of some rows, or of all in another order."""

    @abstractmethod
    def to_numpy(self) -> np.ndarray:
        """The outcome as a `y`."""

    @abstractmethod
    def bins(self, n_sets: int = 2) -> np.ndarray:
        """For each row a number from 0. So many folds or halves share out each number evenly."""

    def own_groups(self) -> np.ndarray | None:
        """Each row's group from 0, if the outcome itself needs some rows to stay together."""
        return None

    @abstractmethod
    def require_members(self, groups: np.ndarray | None, least: int, why: str) -> None:
        """Refuse an outcome that is too scarce to be shared among `least` sets of rows."""

    @abstractmethod
    def n_scarcest(self) -> int:
        """The rows that limit how many weights can be fitted: events, or the smallest class's."""

    @abstractmethod
    def defect(self) -> str | None:
        """Why nothing could be learnt from just these rows, as the start of a sentence."""

    @abstractmethod
    def score(self, scores: np.ndarray, weights: np.ndarray) -> float:
        """How good a model's scores are, which have a row per sample. Higher is better."""

    @abstractmethod
    def fingerprint(self) -> list[np.ndarray]:
        """All that tells this outcome from another, for a checkpoint."""


def require_present(values: np.ndarray, rows: np.ndarray, what: str) -> None:
    if values.dtype.kind in "fO":
        import pandas as pd

        if (absent := pd.isna(values)).any():
            raise ValueError(
                f"Input y contains NaN: the {what} of row {rows[absent.argmax()]} is missing."
                " Leave such rows out, or give them a sample_weight of 0."
            )


def count_members(members: np.ndarray, groups: np.ndarray | None) -> tuple[int, str]:
    """How many samples, or groups, a mask of the rows holds; and that in words."""
    count = int(members.sum()) if groups is None else len(np.unique(groups[members]))
    return count, f"{count} {'sample' if groups is None else 'group'}{'s' * (count != 1)}"


def read_numbers(values: np.ndarray, rows: np.ndarray, what: str) -> np.ndarray:
    """Finite float64 numbers, or an error with the row."""
    require_present(values, rows, what)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if values.dtype.kind not in "biuf":
        is_number = [isinstance(value, Real | np.bool_) for value in values]
        if not all(is_number):
            place = is_number.index(False)
            found = str(values[place])
            raise ValueError(f"The {what} must be a number, but row {rows[place]} has {found!r}.")
    numbers = values.astype(np.float64)
    if (infinite := np.isinf(numbers)).any():
        raise ValueError(f"Input y contains infinity: the {what} of row {rows[infinite.argmax()]}.")
    return numbers


def quantile_bins(values: np.ndarray, n_sets: int) -> np.ndarray:
    """Bins of neighbouring values, each large enough to give two to each of so many sets."""
    n_bins = np.clip(len(values) // (2 * n_sets), 1, _MOST_BINS)
    return np.argsort(np.argsort(values, kind="stable")) * n_bins // max(len(values), 1)
