"""PLINK files and VCF Zarr stores, read in place as counts of alleles, with −1 for no call."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from distsel.data import ALL, ColumnSource, Index, as_vector, positions
from distsel.io._contents import Contents, Options, require
from distsel.io._location import Location, parsing

_NO_CALL = -1


class BedSource(ColumnSource):
    """Counts of each variant's first allele."""

    dtype, missing = np.dtype(np.int8), _NO_CALL

    def __init__(self, path: Path, shape: tuple[int, int]) -> None:
        self.path, self.shape = path, shape

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        open_bed = require("bed_reader", "plink").open_bed
        index = (positions(rows, self.shape[0]), positions(columns, self.shape[1]))
        with open_bed(self.path, *self.shape, num_threads=1) as bed:
            values = bed.read(index, dtype="int8")
        return np.maximum(values, _NO_CALL, out=values)


class CallsSource(ColumnSource):
    """Counts of non-reference alleles, from calls of shape variants x samples x ploidy."""

    dtype, missing = np.dtype(np.int8), _NO_CALL

    def __init__(self, calls: Any) -> None:
        self.calls, self.shape = calls, (calls.shape[1], calls.shape[0])

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        calls = self.calls.oindex[columns, rows, :]
        counts, absent = np.zeros(calls.shape[:2], np.int8), calls[..., 0] < 0
        for alleles in np.moveaxis(calls, 2, 0):
            counts += alleles > 0
            absent |= alleles == _NO_CALL
        counts[absent] = _NO_CALL
        return counts.T

    def edges(self, axis: int) -> np.ndarray:
        return np.arange(0, self.shape[axis], self.calls.chunks[1 - axis])


def read_plink(location: Location, options: Options) -> Contents:
    if not location.in_place:
        raise ValueError("PLINK files are read in place, so they must be local and uncompressed.")
    path = Path(location.path).with_suffix(".bed")
    for part in map(path.with_suffix, (".bed", ".bim", ".fam")):
        if not part.is_file():
            raise FileNotFoundError(f"PLINK data has three files, and {part} is not there.")
    with parsing("PLINK"), require("bed_reader", "plink").open_bed(path) as bed:
        n_samples, n_variants = bed.shape
        if path.stat().st_size != 3 + n_variants * -(-n_samples // 4):
            raise ValueError(f"its size does not fit {n_samples} samples x {n_variants} variants.")
        names = _variant_names(bed.sid, bed.chromosome, bed.bp_position)
        ids = bed.iid if len(set(bed.iid)) == n_samples else bed.fid + "_" + bed.iid
        status = np.where(np.isin(bed.pheno, ["0", "-9", "NA"]), "", bed.pheno)
        columns = {"phenotype": status, "family": bed.fid, "sex": bed.sex}
    label = "phenotype" if (status != "").any() else None
    return Contents(BedSource(path, (n_samples, n_variants)), names, ids, columns, label)


def read_vcf_zarr(group: Any) -> Contents:
    source = CallsSource(group["call_genotype"])
    contigs = as_vector(group["contig_id"])[group["variant_contig"][:]]
    given = as_vector(group["variant_id"]) if "variant_id" in group else np.full(len(contigs), ".")
    names = _variant_names(given, contigs, group["variant_position"][:])
    return Contents(source, names, as_vector(group["sample_id"]))


def _variant_names(given: np.ndarray, contigs: np.ndarray, places: np.ndarray) -> np.ndarray:
    names = given.astype(object)
    unnamed = np.flatnonzero((names == ".") | (names == ""))
    names[unnamed] = [f"{contigs[j]}:{places[j]}" for j in unnamed]
    return names
