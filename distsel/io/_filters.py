"""PLINK's usual filters on samples and variants."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.data import (
    FeatureMatrix,
    as_matrix,
    compact,
    is_missing,
    minor_allele_counts,
    usual_allele_count,
    whole_if_possible,
)
from distsel.engine import Slot, map_columns
from distsel.io._contents import Options
from distsel.io._id_lists import listed_samples, listed_variants

SAMPLE_FILTERS = ("keep", "remove")
_LARGEST = {"geno": 1, "maf": 0.5, "mac": np.inf}
# A share that is exactly at its limit passes, however it was rounded.
_SLACK = 1e-9


def filter_genotypes(
    X: Any,
    *,
    keep: Any = None,
    remove: Any = None,
    extract: Any = None,
    exclude: Any = None,
    geno: float | None = None,
    maf: float | None = None,
    mac: float | None = None,
    storage_options: dict[str, Any] | None = None,
) -> FeatureMatrix:
    """The samples and variants that pass PLINK's filters of these names, as a lazy matrix.

    `geno`, `maf` and `mac` share one pass. They count the samples that are kept and, if the matrix
    has labels, have one. Columns that are no variants, such as covariates, always stay.

    Parameters
    ----------
    X : FeatureMatrix
    keep, remove : a path, a list of `Path` objects, or sample IDs, optional
        The only samples to use, and those to leave out. A file has FID and IID, or IID alone.
    extract, exclude : a path, a list of `Path` objects, or variant IDs, optional
        The only variants to use, and those to leave out.
    geno : float, optional
        The largest share of missing calls.
    maf : float, optional
        The least frequency of the minor allele.
    mac : float, optional
        The least count of the minor allele. It takes the place of the selectors' own limit, which
        is 20, or 1% of the samples if that is less. So 0 turns that off.
    storage_options : dict, optional
        Passed to fsspec, for a list at a URL.
    """
    filters = Filters(as_matrix(X))
    given = {"keep": keep, "remove": remove, "extract": extract, "exclude": exclude}
    lists = {name: _as_lists(each) for name, each in given.items() if each is not None}
    filters.apply_lists(lists, Options(storage_options=storage_options))
    filters.apply_limits({"geno": geno, "maf": maf, "mac": mac})
    return filters.result()


def _as_lists(given: Any) -> list[Any]:
    """Several `Path`s are a list each. Any other collection holds IDs."""
    are_paths = isinstance(given, list | tuple) and given and isinstance(given[0], PathLike)
    return list(given) if are_paths else [given]


@dataclass
class Filters:
    """Narrows a matrix down, and counts what each filter leaves out of what those before it left.

    Attributes
    ----------
    rows, columns : the positions of what is left.
    limits : those of "geno", "maf" and "mac" that were applied.
    """

    matrix: FeatureMatrix
    left_out: dict[str, int] = field(default_factory=dict)
    limits: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.rows, self.columns = map(np.arange, self.matrix.shape)

    def result(self) -> FeatureMatrix:
        if not self.left_out and not self.limits:
            return self.matrix
        matrix = self.matrix[compact(self.rows), compact(self.columns)]
        if matrix.labels is not None and len(matrix) < len(self.matrix):
            matrix.labels = whole_if_possible(matrix.labels)
        matrix.keeps_rare_variants |= "mac" in self.limits
        return matrix

    def apply_lists(self, lists: dict[str, list[Any]], options: Options) -> None:
        """`lists` has any of "keep", "remove", "extract" and "exclude"."""
        for name, given in lists.items():
            of_samples = name in SAMPLE_FILTERS
            find = listed_samples if of_samples else listed_variants
            is_listed = find(self.matrix, given, options)
            is_wanted = name in ("keep", "extract")
            if not is_listed.any():
                own: Any = self.matrix.sample_ids if of_samples else self.matrix.feature_names
                problem = f"The list for --{name} ({name}=) has none of the IDs {some(own, 3)}."
                if is_wanted:
                    raise ValueError(problem)
                warnings.warn(problem, stacklevel=3)
            self._narrow(name, (is_listed == is_wanted)[self.rows if of_samples else self.columns])

    def apply_limits(
        self, limits: dict[str, Any], *, usual_count: bool = False, unlabelled: bool = False
    ) -> None:
        """Count the calls in one pass, and apply any of "geno", "maf" and "mac".

        Parameters
        ----------
        usual_count : whether "mac" has its default, if it is not given.
        unlabelled : whether samples without a label are counted too.
        """
        limits = _checked(limits)
        if self.matrix.variants is None:
            if limits:
                name = next(iter(limits))
                raise ValueError(
                    f"--{name} ({name}=) is for genotypes with alleles: PLINK's files, VCF Zarr, or"
                    " a store that was converted from those."
                )
            return
        rows, labels = self.rows, self.matrix.labels
        if labels is not None and not unlabelled:
            has_label = ~is_missing(labels[rows])
            rows = rows[has_label] if has_label.any() else rows
        if usual_count:
            limits.setdefault("mac", usual_allele_count(len(rows)))
        self.limits = limits
        if limits in ({}, {"mac": 0}):
            return
        source = self.matrix.source.subset(compact(rows), compact(self.columns))
        called, copies = map_columns("count alleles", source, _count_calls)
        # The share of missing calls is negated, so that each measure has a lower limit.
        measures = {"geno": called / len(rows) - 1, "mac": copies}
        measures["maf"] = copies / np.maximum(2 * called, 1)
        counted = self.columns
        for name, limit in limits.items():
            passes = measures[name] >= (-limit if name == "geno" else limit) - _SLACK
            self._narrow(name, passes[counted.searchsorted(self.columns)])

    def _narrow(self, name: str, passes: np.ndarray) -> None:
        """Keep what passes this filter. Columns that are no variants are spared."""
        of_samples = name in SAMPLE_FILTERS
        variants = self.matrix.variants
        is_spared = np.zeros(len(passes), bool)
        if variants is not None and not of_samples:
            is_spared = variants["effect_allele"][self.columns] == ""
        if not (passes & ~is_spared).any() and not is_spared.all():
            what, limit = "sample" if of_samples else "variant", self.limits.get(name)
            option = f"--{name} ({name}=)" if limit is None else f"--{name} {limit:g} ({name}=)"
            raise ValueError(f"No {what} is left after {option}.")
        stays = passes | is_spared
        self.left_out[name] = len(stays) - int(stays.sum())
        if of_samples:
            self.rows = self.rows[stays]
        else:
            self.columns = self.columns[stays]


def _checked(limits: dict[str, Any]) -> dict[str, float]:
    """Those that are given, in the order in which PLINK applies them."""
    given = {name: limits[name] for name in _LARGEST if limits.get(name) is not None}
    for name, limit in given.items():
        if not (isinstance(limit, Real) and 0 <= float(limit) <= _LARGEST[name]):
            span = "0 or more" if name == "mac" else f"from 0 to {_LARGEST[name]}"
            raise ValueError(f"--{name} ({name}=) must be {span}, not {limit!r}.")
    return given


def _count_calls(slot: Slot) -> np.ndarray:
    """For each column, the samples with a call, and the copies of the minor allele."""
    statistics, _ = slot.data.summarize()
    copies = minor_allele_counts(statistics, slot.data.shape[0])
    return np.array(np.broadcast_arrays(statistics.present, copies)).round(6)
