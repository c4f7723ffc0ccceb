"""The one place where a model's features are found in new data."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from distsel._messages import some
from distsel.data import no_variants

_COMPLEMENT = dict(zip("ACGT", "TGCA", strict=True))
# PLINK 1 numbers the human chromosomes that others name.
_CHROMOSOMES = {"23": "X", "24": "Y", "25": "X", "XY": "X", "PAR1": "X", "PAR2": "X"}
_CHROMOSOMES |= {"26": "MT", "M": "MT"}
# The allele of a variant at which nobody in the cohort varies.
_UNSEEN = ("0", ".")
_RAW_NAME = re.compile(r"\S+_[ACGT0]+( \(\d+\))?")


@dataclass
class FeatureMatch:
    """Where the features are, and what had to be done about the variants among them.

    Attributes
    ----------
    flipped : which columns count the other allele.
    other_strand, moved : variants with complementary alleles; those found by ID elsewhere.
    ambiguous : A/T and C/G variants, whose strand cannot be told.
    swapped_indels : flipped, though each may be the deletion where the model has the insertion.
    by_order : columns of a .raw table that share their name, and so can only go by their order.
    unchecked : whether only one of the two sides knows its alleles.
    """

    columns: np.ndarray
    flipped: np.ndarray
    other_strand: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)
    ambiguous: list[str] = field(default_factory=list)
    swapped_indels: list[str] = field(default_factory=list)
    by_order: list[str] = field(default_factory=list)
    unchecked: bool = False

    def doubts(self) -> Iterator[str]:
        """What a user must know in order to trust the scores."""
        if self.unchecked:
            yield (
                "The model cannot check alleles, since it or the data does not record them. Scores"
                " are wrong unless the same alleles are counted as in training. To have them"
                " checked, fit and predict from the genotype files, or convert those anew."
            )
        if self.moved:
            yield (
                f"{len(self.moved):,} variants were matched by ID, at other positions than in"
                " training. The data seems to be of another genome build."
            )
        if self.other_strand and self.ambiguous:
            yield (
                "Some variants are on the other strand, and these A/T and C/G variants may be too:"
                f" {some(self.ambiguous)}. They are taken as they are written."
            )
        if self.swapped_indels:
            yield (
                f"The indels {some(self.swapped_indels)} were flipped, but no ID shows that they"
                " are not a deletion in the place of an insertion."
            )
        if self.by_order:
            yield (
                f"Several variants are named like {some(self.by_order)}, and are taken in the order"
                " of the table. Use the bed files, or export with PLINK's include-alt."
            )


class _Hit(NamedTuple):
    """The column that holds a variant, and how its alleles differ from the model's."""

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

    `usual` is where the features were in the training data, if that was as wide. The place of
    an absent one is −1.
    """
    match = FeatureMatch(np.full(len(names), -1), np.zeros(len(names), dtype=bool))
    ours = no_variants(len(names)) if variants is None else variants
    is_variant = ours["effect_allele"] != ""
    if variants is not None:
        pairs = zip(ours["effect_allele"], ours["other_allele"], strict=True)
        match.ambiguous = names[[_COMPLEMENT.get(a) == b for a, b in pairs]].tolist()
    both_know = variants is not None and given_variants is not None
    in_place = usual is not None and np.array_equal(given_names[usual], names)
    if in_place and variants is not None and given_variants is not None:
        in_place = np.array_equal(given_variants[usual], variants)
    if usual is not None and in_place:
        match.columns = usual
        match.unchecked = not both_know and bool(is_variant.any() or given_variants is not None)
    elif given_variants is not None and both_know:
        _find_variants(match, np.flatnonzero(is_variant), names, ours, given_variants)
        _find_names(match, np.flatnonzero(~is_variant), names, ours, given_names, None)
    else:
        _find_names(match, np.arange(len(names)), names, ours, given_names, given_variants)
    if not both_know and len(names) and _RAW_NAME.fullmatch(str(names[0])):
        known = set(given_names.tolist())
        match.by_order = [name for name in names if f"{name.split(' (')[0]} (2)" in known]
    return match


def _find_names(
    match: FeatureMatch,
    wanted: np.ndarray,
    names: np.ndarray,
    ours: np.ndarray,
    given_names: np.ndarray,
    given_variants: np.ndarray | None,
) -> None:
    """By name, or as PLINK's .raw tables name a variant: by its ID and the counted allele."""
    if len(wanted) == 0:
        return
    place = {name: column for column, name in enumerate(given_names.tolist())}
    raw_place: dict[str, tuple[int, bool]] = {}
    if given_variants is not None and not place.keys() >= set(names[wanted]):
        for column, variant in enumerate(given_variants):
            raw_place |= {name: (column, flipped) for name, flipped in _raw_names(variant)}
    for i, name, is_variant in zip(wanted, names[wanted], ours["id"][wanted] != "", strict=True):
        if name in place:
            match.columns[i] = place[name]
            match.unchecked |= given_variants is not None or ours["effect_allele"][i] != ""
        elif name in raw_place:
            match.columns[i], match.flipped[i] = raw_place[name]
        elif is_variant:
            for raw, flipped in _raw_names(ours[i]):
                if raw in place and match.columns[i] < 0:
                    match.columns[i], match.flipped[i] = place[raw], flipped


def _raw_names(variant: Any) -> list[tuple[str, bool]]:
    """Its names in a .raw table, each with whether that counts the other allele."""
    id, alleles = variant["id"], (variant["effect_allele"], variant["other_allele"])
    return [
        (name, flipped)
        for flipped, (counted, other) in ((False, alleles), (True, alleles[::-1]))
        for name in (f"{id}_{counted}", f"{id}_{counted}(/{other})")
    ]


def _find_variants(
    match: FeatureMatch, wanted: np.ndarray, names: np.ndarray, ours: np.ndarray, given: np.ndarray
) -> None:
    found = _best_hits(ours[wanted], given, "position")
    # Either positions are of the same genome build or they are not: two kinds of match never mix.
    placed = ours["position"][wanted] > 0
    same_build = 2 * sum(hit is not None for hit in found) > placed.sum()
    if not same_build or not placed.all():
        by_id = _best_hits(ours[wanted], given, "id")
        if not same_build and by_id.count(None) < found.count(None):
            placed[:] = False
        found = [a if keep else b for a, b, keep in zip(found, by_id, placed, strict=True)]
    for i, hit in zip(wanted.tolist(), found, strict=True):
        if hit is not None:
            _record_hit(match, i, names[i], hit, ours[i], given[hit.column])


def _record_hit(match: FeatureMatch, i: int, name: str, hit: _Hit, ours: Any, theirs: Any) -> None:
    """Note where the i-th feature is, and any reason to doubt that."""
    match.columns[i], match.flipped[i] = hit.column, hit.flipped
    if hit.other_strand:
        match.other_strand.append(name)
    has_same_id = ours["id"] != "" and theirs["id"] == ours["id"]
    if hit.flipped and _is_indel(ours) and not has_same_id:
        match.swapped_indels.append(name)
    has_positions = ours["position"] != 0 and theirs["position"] != 0
    if has_positions and theirs["position"] != ours["position"]:
        match.moved.append(name)


def _best_hits(ours: np.ndarray, given: np.ndarray, key: str) -> list[_Hit | None]:
    """For each variant, the one given variant with the same `key` whose alleles fit best."""
    # An unknown position is 0, and an unknown or shared ID is "".
    keys = set(filter(None, ours[key].tolist()))
    near = np.flatnonzero(np.fromiter(map(keys.__contains__, given[key].tolist()), bool))
    sites = defaultdict(list)
    for column, other in zip(near.tolist(), given[near], strict=True):
        sites[other[key]].append((column, other))
    return [_best_hit(variant, sites.get(variant[key], [])) for variant in ours]


def _best_hit(variant: Any, candidates: list[tuple[int, Any]]) -> _Hit | None:
    """The candidate whose alleles fit best, and then whose ID does. None if two fit equally."""
    ranked = []
    for column, other in candidates:
        rank = _compare_alleles(variant, other)
        if rank is not None and _may_share_chromosome(variant, other):
            ranked.append((rank, other["id"] != variant["id"], column))
    ranked.sort()
    if not ranked or (len(ranked) > 1 and ranked[0][:2] == ranked[1][:2]):
        return None
    rank, _, column = ranked[0]
    return _Hit(column, flipped=rank % 2 == 1, other_strand=rank in (2, 3))


def _may_share_chromosome(one: Any, other: Any) -> bool:
    """Chromosome 0 is PLINK's mark for an unknown one."""
    return len({plain_chromosome(each["chromosome"]) for each in (one, other)} - {"0"}) < 2


def plain_chromosome(name: str) -> str:
    """One spelling for each chromosome: "1" for "chr1", and "X" for "23"."""
    name = name.upper().removeprefix("CHR")
    return _CHROMOSOMES.get(name, name)


def _is_indel(variant: Any) -> bool:
    one, other = variant["effect_allele"], variant["other_allele"]
    return one.startswith(other) or other.startswith(one)


def _compare_alleles(ours: Any, theirs: Any) -> int | None:
    """0 if alike, 2 if on the other strand, 4 if an allele is unseen; and 1 more if swapped."""
    pair, given = ((v["effect_allele"], v["other_allele"]) for v in (ours, theirs))
    two_rsids = ours["id"] != theirs["id"] and ours["id"][:2] == theirs["id"][:2] == "rs"
    if two_rsids and _is_indel(ours):
        return 0 if pair == given else None
    complement = tuple(map(_COMPLEMENT.get, pair))
    for rank, reading in enumerate((pair, pair[::-1], complement, complement[::-1])):
        if reading == given:
            return rank
    for rank, reading in enumerate((pair, pair[::-1]), 4):
        if all(a == b or b in _UNSEEN for a, b in zip(reading, given, strict=True)):
            return rank
    return None
