"""The one place where a model's features are found in new data."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from distsel._messages import some

_COMPLEMENT = dict(zip("ACGT", "TGCA", strict=True))
# PLINK 1 numbers the human chromosomes that others name.
_CHROMOSOMES = {"23": "X", "24": "Y", "25": "X", "XY": "X", "PAR1": "X", "PAR2": "X"}
_CHROMOSOMES |= {"26": "MT", "M": "MT"}
# The allele of a variant at which nobody in the cohort varies.
_UNSEEN = ("0", ".")


@dataclass
class FeatureMatch:
    """Where the features are, and what had to be done about the variants among them.

    Attributes
    ----------
    flipped : which columns count the other allele.
    other_strand, moved : variants with complementary alleles; those found by ID elsewhere.
    ambiguous : A/T and C/G variants, whose strand cannot be told.
    unchecked : whether only one of the two sides knows its alleles.
    """

    columns: np.ndarray
    flipped: np.ndarray
    other_strand: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)
    ambiguous: list[str] = field(default_factory=list)
    unchecked: bool = False


class _Fit(NamedTuple):
    column: int
    flipped: bool
    other_strand: bool


def align_features(
    names: np.ndarray,
    variants: np.ndarray | None,
    given_names: np.ndarray,
    given_variants: np.ndarray | None,
    usual: np.ndarray | None = None,
) -> FeatureMatch:
    """Find features among the given ones: variants by position and alleles, and others by name.

    `usual` is where the features were in the training data, if that was as wide.
    """
    match = FeatureMatch(np.full(len(names), -1), np.zeros(len(names), dtype=bool))
    is_variant = np.zeros(len(names), bool) if variants is None else variants["effect_allele"] != ""
    match.unchecked = variants is None and given_variants is not None
    if variants is not None:
        pairs = zip(variants["effect_allele"], variants["other_allele"], strict=True)
        match.ambiguous = names[[_COMPLEMENT.get(a) == b for a, b in pairs]].tolist()
    if usual is not None and np.array_equal(given_names[usual], names):
        if variants is None or given_variants is None:
            match.unchecked |= bool(is_variant.any())
        if variants is None or given_variants is None or (given_variants[usual] == variants).all():
            match.columns = usual
            return match

    by_name = np.arange(len(names))
    if variants is not None and given_variants is not None:
        _find_variants(match, np.flatnonzero(is_variant), names, variants, given_variants)
        by_name = np.flatnonzero(~is_variant)
    place = (
        dict(zip(given_names.tolist(), range(len(given_names)), strict=True))
        if len(by_name)
        else {}
    )
    for i in by_name.tolist():
        match.columns[i] = place.get(names[i], -1)
        if variants is not None and is_variant[i]:
            match.unchecked |= match.columns[i] >= 0
            # PLINK's .raw tables put the counted allele after the ID.
            for flipped, allele in enumerate(variants[["effect_allele", "other_allele"]][i].item()):
                if match.columns[i] < 0 and (raw := f"{variants['id'][i]}_{allele}") in place:
                    match.columns[i], match.flipped[i] = place[raw], flipped
    if (absent := match.columns < 0).any():
        why = " A variant must have the same position, or ID, and the same alleles, only once."
        raise ValueError(
            f"X lacks {absent.sum():,} of the feature names that the model uses:"
            f" {some(names[absent], 10)}.{why * bool((absent & is_variant).any())}"
        )
    return match


def _find_variants(
    match: FeatureMatch, wanted: np.ndarray, names: np.ndarray, ours: np.ndarray, given: np.ndarray
) -> None:
    found = _best_fits(ours[wanted], given, "position")
    # Either positions are of the same genome build or they are not: two kinds of match never mix.
    placed = ours["position"][wanted] > 0
    same_build = 2 * sum(fit is not None for fit in found) > placed.sum()
    if not same_build or not placed.all():
        by_id = _best_fits(ours[wanted], given, "id")
        if not same_build and by_id.count(None) < found.count(None):
            placed[:] = False
        found = [a if keep else b for a, b, keep in zip(found, by_id, placed, strict=True)]
    for i, fit in zip(wanted.tolist(), found, strict=True):
        if fit is not None:
            match.columns[i], match.flipped[i], other_strand = fit
            match.other_strand += [names[i]] * other_strand
            if 0 != given["position"][fit.column] != ours["position"][i] != 0:
                match.moved.append(names[i])


def _best_fits(ours: np.ndarray, given: np.ndarray, key: str) -> list[_Fit | None]:
    """For each variant, the one given variant with the same `key` whose alleles fit best."""
    # An unknown position is 0, and an unknown or shared ID is "".
    keys = set(filter(None, ours[key].tolist()))
    near = np.flatnonzero(np.fromiter(map(keys.__contains__, given[key].tolist()), bool))
    sites = defaultdict(list)
    for column, other in zip(near.tolist(), given[near], strict=True):
        sites[other[key]].append((column, other))
    fits: list[_Fit | None] = []
    for variant in ours:
        ranked = sorted(
            (rank, other["id"] != variant["id"], column)
            for column, other in sites.get(variant[key], ())
            if len({_chromosome(variant), _chromosome(other)} - {"0"}) < 2
            and (rank := _compare_alleles(variant, other)) is not None
        )
        if not ranked or (len(ranked) > 1 and ranked[0][:2] == ranked[1][:2]):
            fits.append(None)
        else:
            rank, _, column = ranked[0]
            fits.append(_Fit(column, flipped=rank % 2 == 1, other_strand=rank in (2, 3)))
    return fits


def _chromosome(variant: Any) -> str:
    name = variant["chromosome"].upper().removeprefix("CHR")
    return _CHROMOSOMES.get(name, name)


def _compare_alleles(ours: Any, theirs: Any) -> int | None:
    """0 if alike, 2 if on the other strand, 4 if an allele is unseen; and 1 more if swapped."""
    pair, given = ((v["effect_allele"], v["other_allele"]) for v in (ours, theirs))
    complement = tuple(map(_COMPLEMENT.get, pair))
    for rank, reading in enumerate((pair, pair[::-1], complement, complement[::-1])):
        if reading == given:
            return rank
    for rank, reading in enumerate((pair, pair[::-1]), 4):
        if all(a == b or b in _UNSEEN for a, b in zip(reading, given, strict=True)):
            return rank
    return None
