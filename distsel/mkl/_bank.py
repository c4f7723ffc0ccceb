"""Kernels as users declare them, and the banks that we build."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from distsel.data import FeatureMatrix

_KINDS = ("linear", "polynomial", "rbf")
_PAPER_WIDTHS = (0.5, 1, 2, 5, 7, 10, 12, 15, 17, 20)
_DEFAULT_BANDWIDTHS = (1.0, 2.0)


@dataclass(frozen=True)
class Kernel:
    """One kernel, on some of the columns.

    Parameters
    ----------
    kind : "rbf", "linear", "polynomial" (or "poly"), or a callable, default="rbf"
        exp(−γ‖x − x′‖²), x·x′ or (γ x·x′ + coef0)^degree. A callable takes two float64 arrays of
        rows, and returns the matrix of a positive semi-definite kernel between them.
    columns : names, positions, a slice or a boolean mask, optional
        By default, all columns.
    gamma : float, optional
        By default 1 / (bandwidth² · the columns' total variance): one over their number if they
        are standardised.
    bandwidth : float, default=1.0
        Widens or narrows the default `gamma`.
    degree : int, default=3
    coef0 : float, default=1.0
    group : str, optional
        The entry of `group_weights_` that this kernel counts towards.

    Examples
    --------
    >>> from distsel.mkl import Kernel
    >>> bank = [Kernel("linear", ["age", "dose"]), Kernel("rbf", slice(2, 500), bandwidth=2)]
    """

    kind: str | Callable[[np.ndarray, np.ndarray], Any] = "rbf"
    columns: Any = None
    gamma: float | None = field(default=None, kw_only=True)
    bandwidth: float = field(default=1.0, kw_only=True)
    degree: int = field(default=3, kw_only=True)
    coef0: float = field(default=1.0, kw_only=True)
    group: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.kind == "poly":
            object.__setattr__(self, "kind", "polynomial")
        if not callable(self.kind) and self.kind not in _KINDS:
            raise ValueError(f"A kernel's kind is one of {_KINDS} or a callable: {self.kind!r}.")
        for name in ["bandwidth"] if self.gamma is None else ["bandwidth", "gamma"]:
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 < float(value) < np.inf):
                raise ValueError(f"A kernel's {name} must be a positive number, not {value!r}.")
        if not (isinstance(self.degree, Integral) and self.degree >= 1):
            raise ValueError(f"A kernel's degree must be 1, 2, 3, ..., not {self.degree!r}.")
        if not 0 <= self.coef0 < np.inf:
            raise ValueError(f"A kernel's coef0 must be 0 or more, not {self.coef0!r}.")

    def table_row(self, variance: float) -> tuple[float, float, float]:
        """Degree (0 for the Gaussian), γ and constant, on columns of this total variance."""
        gamma = self.gamma or 1 / (self.bandwidth**2 * (variance or 1.0))
        if self.kind == "rbf":
            return 0, gamma, 0
        return (self.degree, gamma, self.coef0) if self.kind == "polynomial" else (1, 1, 0)


def simplemkl_bank(n_features: int) -> list[Kernel]:
    """The 13 (d + 1) kernels of Rakotomamonjy et al., "SimpleMKL" (JMLR, 2008).

    Ten Gaussians and three polynomials, on all columns and then on each alone. The paper uses them
    with `C=100` and `normalize="trace"`.

    Examples
    --------
    >>> from distsel.mkl import simplemkl_bank
    >>> len(simplemkl_bank(6))
    91
    """
    bank = []
    for column in (None, *range(n_features)):
        columns, group = (None, "all") if column is None else ((column,), column)
        bank += [Kernel("rbf", columns, gamma=0.5 / s**2, group=group) for s in _PAPER_WIDTHS]
        bank += [Kernel("linear", columns, group=group)]
        bank += [Kernel("polynomial", columns, gamma=1.0, degree=p, group=group) for p in (2, 3)]
    return bank


def build_bank(kernels: Sequence[Any] | None, groups: Mapping[Any, Any] | None) -> list[Kernel]:
    """The kernels of a fit. One that names no columns is repeated for each group."""
    if kernels is None:
        kernels = [Kernel("linear"), *(Kernel(bandwidth=b) for b in _DEFAULT_BANDWIDTHS)]
    if len(kernels) == 0 or (groups is not None and len(groups) == 0):
        raise ValueError("kernels and feature_groups must not be empty.")
    bank = [kernel if isinstance(kernel, Kernel) else Kernel(kernel) for kernel in kernels]
    if groups is None:
        return bank
    open_kernels = [kernel for kernel in bank if kernel.columns is None]
    if not open_kernels:
        raise ValueError("feature_groups has no effect, since every kernel names its own columns.")
    return [
        replace(kernel, columns=columns, group=name)
        for name, columns in groups.items()
        for kernel in open_kernels
    ] + [kernel for kernel in bank if kernel.columns is not None]


def group_by_columns(
    bank: list[Kernel], matrix: FeatureMatrix
) -> tuple[np.ndarray, list[tuple[np.ndarray, list[int]]]]:
    """The columns that any kernel uses, and the distinct sets of columns.

    Each set comes as positions among the used columns, with the positions of the kernels on it.
    """
    used = np.zeros(matrix.shape[1], dtype=bool)
    sets: dict[bytes, tuple[np.ndarray, list[int]]] = {}
    # Kernels often share one long list of names, which is looked up only once.
    key_by_id: dict[int, bytes] = {}
    for position, kernel in enumerate(bank):
        given = id(kernel.columns)
        if given not in key_by_id:
            owner = f"Kernel {position}" if kernel.group is None else f"Group {kernel.group!r}"
            columns = _positions(kernel.columns, matrix, owner)
            key_by_id[given] = columns.tobytes()
            sets.setdefault(key_by_id[given], (columns, []))
            used[columns] = True
        _, kernels = sets[key_by_id[given]]
        kernels.append(position)
    among_used = np.cumsum(used) - 1
    return np.flatnonzero(used), [(among_used[c], kernels) for c, kernels in sets.values()]


def _positions(given: Any, matrix: FeatureMatrix, owner: str) -> np.ndarray:
    try:
        columns = matrix.column_positions(slice(None) if given is None else given)
    except ValueError as error:
        raise ValueError(f"{owner}: {error}") from None
    if len(columns) == 0:
        raise ValueError(f"{owner} has no columns.")
    return columns
