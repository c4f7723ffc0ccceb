"""The people and the variants of PLINK files and VCF Zarr stores."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distsel._messages import some
from distsel.data import (
    BED_MAGIC,
    BedSource,
    CallsSource,
    ColumnSource,
    FeatureMatrix,
    PackedAsRead,
    PinnedFile,
    as_vector,
    is_missing,
    make_variants,
    packed_length,
    pgen_source,
    pgenlib_message,
    text_ids,
)
from distsel.engine import in_order
from distsel.identity import Samples, pedigree_ids
from distsel.io._contents import Contents, Options, require
from distsel.io._labels import plink_labels, stored_labels
from distsel.io._location import Location, parsing
from distsel.io.tables._delimited import DelimitedText

_PEDIGREE = ("FID", "IID", "SID", "PAT", "MAT", "SEX")


def read_plink(location: Location, options: Options) -> Contents:
    bed, bim, fam = _file_set(location, options, [".bed"], [".bim"], [".fam"])
    # Pinned before the names are read, so that old names never meet new values.
    file, people = PinnedFile(bed), _read_people(fam, options)
    with parsing("PLINK"):
        chromosomes, ids, places, effect, other = _read_columns(bim, (0, 1, 3, 4, 5), options)
        shape = (len(people.samples.sample_ids), len(ids))
        if bed.stat().st_size != len(BED_MAGIC) + shape[1] * packed_length(shape[0]):
            raise ValueError(f"its size does not fit {shape[0]} samples x {shape[1]} variants.")
        with open(bed, "rb") as start:
            if start.read(len(BED_MAGIC)) != BED_MAGIC:
                raise ValueError("it does not begin as the .bed of plink --make-bed does.")
        source = BedSource(file, shape)
        matrix = _genotypes(source, chromosomes, places.astype(float), ids, effect, other)
    return people.attach_to(matrix)


def read_pgen(location: Location, options: Options) -> Contents:
    endings = [".pgen"], [".pvar", ".pvar.zst", ".bim"], [".psam", ".fam"]
    pgen, pvar, psam = _file_set(location, options, *endings)
    pgenlib = require("pgenlib", "plink")
    file, people = PinnedFile(pgen), _read_people(psam, options)
    try:
        reader = pgenlib.PvarReader(os.fsencode(pvar))
    except RuntimeError as error:
        cause = pgenlib_message(error) or "It has a line that is blank, or too short."
        raise ValueError(f"{pvar.name} cannot be read. {cause}") from error
    with parsing("PLINK 2"), reader:
        offsets, every = reader.get_allele_idx_offsets(), range(reader.get_variant_ct())
        source = pgen_source(file, len(people.samples.sample_ids), np.array(offsets))

        def texts(get: Callable[..., bytes], *more: int) -> np.ndarray:
            return np.array([get(j, *more).decode() for j in every], dtype=object)

        other, effect = (texts(reader.get_allele_code, allele) for allele in (0, 1))
        for j in np.flatnonzero(np.diff(offsets) > 2).tolist():
            alleles = range(1, reader.get_allele_ct(j))
            effect[j] = _join_alleles(reader.get_allele_code(j, a).decode() for a in alleles)
        chromosomes, ids = texts(reader.get_variant_chrom), texts(reader.get_variant_id)
        places = np.fromiter(map(reader.get_variant_pos, every), np.int64)
    return people.attach_to(_genotypes(source, chromosomes, places, ids, effect, other))


def _file_set(location: Location, options: Options, *endings: list[str]) -> list[Path]:
    """The calls, the variants and the people. Each has the first of its endings that is there."""
    if not location.in_place:
        raise ValueError("PLINK files are read in place, so they must be local and uncompressed.")

    def find(path: str, suffixes: list[str]) -> Path | None:
        return next(filter(Path.is_file, map(Path(path).with_suffix, suffixes)), None)

    found = [find(location.path, suffixes) for suffixes in endings]
    # The chromosomes of a biobank come with one list of people for all.
    if found[2] is None:
        lists = {find(url, endings[2]) for url in options.files} - {None}
        if len(lists) == 1:
            found[2] = lists.pop()
    if None in found:
        absent = Path(location.path).with_suffix(endings[found.index(None)][0])
        raise FileNotFoundError(f"PLINK data has three files, and {absent} is not there.")
    return list(filter(None, found))


class _People(NamedTuple):
    samples: Samples
    columns: dict[str, Any]
    label: str | None

    def attach_to(self, matrix: FeatureMatrix) -> Contents:
        matrix.sample_ids, matrix.family_ids = self.samples
        return Contents(matrix, self.columns, self.label, stored_labels)


def _read_people(path: Path, options: Options) -> _People:
    """A .fam or .psam, which is parsed once however many files have a copy of it."""
    for seen, people in options.shared.items():
        if filecmp.cmp(path, seen, shallow=False):
            return people
    options.shared[path] = _parse_people(path, options)
    return options.shared[path]


def _parse_people(path: Path, options: Options) -> _People:
    if path.suffix == ".fam":
        names = ("FID", "IID", "SEX", "phenotype")
        table = dict(zip(names, _read_columns(path, (0, 1, 4, 5), options), strict=True))
    else:
        table = _read_psam(path, options)
    codes = partial(plink_labels, options=options, zero_is_unknown=True)
    traits = [name for name in table if name not in _PEDIGREE]
    columns: dict[str, Any] = {name: partial(codes, table[name]) for name in traits}
    label = None
    if traits:
        first = columns[traits[0]] = codes(table[traits[0]])
        columns.setdefault("phenotype", first)
        label = None if is_missing(first).all() else traits[0]
    samples = Samples(text_ids(table["IID"]))
    if "FID" in table:
        samples, columns["family"] = pedigree_ids(table["IID"], table["FID"]), table["FID"]
    if "SEX" in table:
        columns["sex"] = partial(codes, table["SEX"])
    return _People(samples, columns, label)


def _read_psam(path: Path, options: Options) -> dict[str, np.ndarray]:
    """The columns by name. The header is the last line that begins with #, or else a .fam's."""
    with Location(path).text(options.encoding) as file:
        lines = [fields for line in file if (fields := line.split())]
    n_remarks = next((i for i, row in enumerate(lines) if row[0][0] != "#"), len(lines))
    if not (rows := lines[n_remarks:]):
        raise ValueError(f"{path.name} lists no samples.")
    names = ["FID", "IID", "PAT", "MAT", "SEX", "PHENO1"][: max(len(rows[0]), 5)]
    if n_remarks and (header := lines[n_remarks - 1])[0].upper() in ("#FID", "#IID"):
        names = [header[0][1:], *header[1:]]
    elif rows[0][0].upper() in ("FID", "IID"):
        names = rows.pop(0)
    names = [name.upper() if name.upper() in _PEDIGREE else name for name in names]
    if "IID" not in names:
        raise ValueError(f"The header of {path.name} has no IID.")
    if uneven := next((row for row in rows if len(row) != len(names)), None):
        raise ValueError(
            f"In {path.name}, the line that begins {' '.join(uneven[:2])!r} has {len(uneven)}"
            f" fields, for the {len(names)} columns {some(names)}. A header must begin with #FID or"
            " #IID, and only white space separates fields."
        )
    table = dict(zip(names, np.array(rows, dtype=object).T, strict=True))
    # NONE is PLINK 2's mark for a missing category.
    return {n: v if n in _PEDIGREE else np.where(v == "NONE", "NA", v) for n, v in table.items()}


def _read_columns(path: Path, wanted: tuple[int, ...], options: Options) -> list[np.ndarray]:
    """Some of the six columns of a .bim or .fam, with any white space between them."""

    def read(block: Any) -> list[np.ndarray]:
        cells = block()
        cells = cells[cells.counts > 0]
        if (short := cells.counts < 6).any():
            raise ValueError(f"Line {cells.lines[short][0]} of {path.name} has under six fields.")
        return [np.array(cells.column(j), dtype=object) for j in wanted]

    with Location(path).text(options.encoding) as file:
        text = DelimitedText(file, " ")
        blocks = [read(lambda: text.head), *in_order(read, text.blocks())]
    return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]


def read_vcf_zarr(group: Any) -> Contents:
    source: ColumnSource = CallsSource(calls := group["call_genotype"])
    if calls.shape[2] <= 2:
        source = PackedAsRead(source)
    contigs = as_vector(group["contig_id"])[group["variant_contig"][:]]
    ids = as_vector(group["variant_id"]) if "variant_id" in group else np.full(len(contigs), ".")
    alleles = as_vector(group["variant_allele"]).astype(object)
    effect = list(map(_join_alleles, alleles[:, 1:].tolist()))
    matrix = _genotypes(source, contigs, group["variant_position"][:], ids, effect, alleles[:, 0])
    matrix.sample_ids = as_vector(group["sample_id"]).astype(object)
    return Contents(matrix)


def _join_alleles(alleles: Iterable[str]) -> str:
    """The alternative alleles are counted together, so their order means nothing."""
    return ",".join(sorted(filter(None, alleles))) or "."


def _genotypes(source: Any, contigs: Any, places: Any, ids: Any, *alleles: Any) -> FeatureMatrix:
    names, variants = ids.astype(object), make_variants(contigs, places, ids, *alleles)
    unnamed = np.flatnonzero((names == ".") | (names == ""))
    names[unnamed] = [f"{contigs[j]}:{variants['position'][j]}" for j in unnamed]
    return FeatureMatrix(source, feature_names=names, variants=variants)
