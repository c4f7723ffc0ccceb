"""The people and the variants of PLINK files and VCF Zarr stores."""

from __future__ import annotations

import filecmp
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from distsel.data import BedSource, CallsSource, FeatureMatrix, PinnedFile, as_vector, make_variants
from distsel.engine import in_order
from distsel.identity import Samples, pedigree_ids
from distsel.io._contents import Contents, Options, require
from distsel.io._labels import plink_labels, stored_labels
from distsel.io._location import Location, parsing
from distsel.io.tables._delimited import DelimitedText


def read_plink(location: Location, options: Options) -> Contents:
    if not location.in_place:
        raise ValueError("PLINK files are read in place, so they must be local and uncompressed.")
    bed, bim, fam = map(Path(location.path).with_suffix, (".bed", ".bim", ".fam"))
    fams = [path for url in options.files if (path := Path(url).with_suffix(".fam")).is_file()]
    # The chromosomes of a biobank come with one .fam for all.
    fam = fams[0] if len(fams) == 1 and not fam.exists() else fam
    for part in (bed, bim, fam):
        if not part.is_file():
            raise FileNotFoundError(f"PLINK data has three files, and {part} is not there.")
    # Pinned before the names are read, so that old names never meet new values.
    file = PinnedFile(bed)
    same = (seen for seen in options.shared if filecmp.cmp(fam, seen, shallow=False))
    if (people := options.shared.get(next(same, None))) is None:
        people = options.shared[fam] = _read_fam(fam, options)
    samples, columns, label = people
    with parsing("PLINK"):
        chromosomes, ids, places, effect, other = _read_columns(bim, (0, 1, 3, 4, 5), options)
        shape = (len(samples.sample_ids), len(ids))
        if bed.stat().st_size != 3 + shape[1] * -(-shape[0] // 4):
            raise ValueError(f"its size does not fit {shape[0]} samples x {shape[1]} variants.")
        # This checks the file's first bytes.
        require("bed_reader", "plink").open_bed(bed, *shape)
        source = BedSource(file, shape)
        matrix = _genotypes(source, chromosomes, places.astype(float), ids, effect, other)
    matrix.sample_ids, matrix.family_ids = samples
    return Contents(matrix, columns, label, stored_labels)


def _read_fam(path: Path, options: Options) -> tuple[Samples, dict[str, Any], str | None]:
    families, ids, sex, status = _read_columns(path, (0, 1, 4, 5), options)
    codes = partial(plink_labels, options=options, zero_is_unknown=True)
    trait = codes(status)
    has_labels = any(value is not None and value == value for value in trait.tolist())
    columns = {"phenotype": trait, "family": families, "sex": partial(codes, sex)}
    return pedigree_ids(ids, families), columns, "phenotype" if has_labels else None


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
    source = CallsSource(group["call_genotype"])
    contigs = as_vector(group["contig_id"])[group["variant_contig"][:]]
    ids = as_vector(group["variant_id"]) if "variant_id" in group else np.full(len(contigs), ".")
    alleles = as_vector(group["variant_allele"]).astype(object)
    # The alternative alleles are counted together, so their order means nothing.
    effect = [",".join(sorted(filter(None, row))) or "." for row in alleles[:, 1:].tolist()]
    matrix = _genotypes(source, contigs, group["variant_position"][:], ids, effect, alleles[:, 0])
    matrix.sample_ids = as_vector(group["sample_id"]).astype(object)
    return Contents(matrix)


def _genotypes(source: Any, contigs: Any, places: Any, ids: Any, *alleles: Any) -> FeatureMatrix:
    names, variants = ids.astype(object), make_variants(contigs, places, ids, *alleles)
    unnamed = np.flatnonzero((names == ".") | (names == ""))
    names[unnamed] = [f"{contigs[j]}:{variants['position'][j]}" for j in unnamed]
    return FeatureMatrix(source, feature_names=names, variants=variants)
