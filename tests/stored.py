"""Every kind of data that is read in place. `write(path, X)` takes counts from 0 to 2."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import dask.array as da
import numpy as np
import zarr
from bed_reader import to_bed
from scipy import sparse

from distsel import open_matrix, write_matrix
from tests.cells import write_cells


class Kind(NamedTuple):
    name: str
    write: Callable
    chunk: str
    """A file with some of the cells, within the store."""
    open: Callable = open_matrix

    def file(self, path):
        return Path(path) / self.chunk


def calls(seed, shape=(40, 60)):
    return np.random.default_rng(seed).integers(0, 3, shape, dtype="int8")


def _without_id(path, X):
    write_matrix(path, X)
    attributes = zarr.open_group(path).attrs
    attributes["distsel"] = {k: v for k, v in attributes["distsel"].items() if k != "id"}


def _array(**options):
    return lambda path, X: zarr.create_array(path, data=X, chunks=(20, 10), **options)


def _in_group(path, X):
    zarr.create_group(path).create_array("counts", data=X, chunks=(20, 10))


def _anndata(path, X):
    root = zarr.create_group(path)
    for table, length in zip(("obs", "var"), X.shape, strict=True):
        group = root.create_group(table, attributes={"_index": "names"})
        group.create_array("names", shape=(length,), dtype=str)[:] = [
            f"{table}{i}" for i in range(length)
        ]
    if not sparse.issparse(X):
        root.create_array("X", data=X, chunks=(20, 10))
        return
    group = root.create_group(
        "X", attributes={"encoding-type": f"{X.format}_matrix", "shape": X.shape}
    )
    for name in ("data", "indices", "indptr"):
        group.create_array(name, data=getattr(X, name), chunks=(500,))


def _vcf_zarr(path, X):
    root, (n_samples, n_variants) = zarr.create_group(path), X.shape
    alleles = np.stack([X.T > 0, X.T > 1], axis=2).astype("int8")
    root.create_array("call_genotype", data=alleles, chunks=(10, 20, 2))
    root["variant_contig"] = np.zeros(n_variants, int)
    root["variant_position"] = np.arange(1, n_variants + 1)
    root.create_array("variant_allele", shape=(n_variants, 2), dtype=str)[:] = [
        ["A", "C"]
    ] * n_variants
    for name, texts in {"contig_id": ["1"], "sample_id": range(n_samples)}.items():
        root.create_array(name, shape=(len(texts),), dtype=str)[:] = [f"s{t}" for t in texts]


def _as_object(path):
    return open_matrix(zarr.open(path, mode="r+"))


def _from_zarr(path, **options):
    return open_matrix(da.from_zarr(str(path), **options) + 0)


KINDS = {
    "ours": Kind("s.zarr", write_matrix, "X/c/0/0"),
    "ours-without-id": Kind("s.zarr", _without_id, "X/c/0/0"),
    "ours-sparse": Kind("s.zarr", lambda p, X: write_matrix(p, sparse.csc_array(X)), "X/data/c/0"),
    "zarr-2": Kind("s.zarr", _array(zarr_format=2), "0.1"),
    "zarr-3": Kind("s.zarr", _array(), "c/0/1"),
    "zarr-plain": Kind("s.zarr", _array(compressors=None), "c/0/1"),
    "zarr-sharded": Kind("s.zarr", _array(shards=(40, 20)), "c/0/1"),
    "zarr-in-group": Kind("s.zarr", _in_group, "counts/c/0/1"),
    "zarr-object": Kind("s.zarr", _array(), "c/0/1", _as_object),
    "zarr-group-object": Kind("s.zarr", _in_group, "counts/c/0/1", _as_object),
    "dask": Kind("s.zarr", _array(), "c/0/1", _from_zarr),
    "dask-inlined": Kind("s.zarr", _array(), "c/0/1", lambda p: _from_zarr(p, inline_array=True)),
    "anndata": Kind("s.zarr", _anndata, "X/c/0/1"),
    "anndata-csc": Kind("s.zarr", lambda p, X: _anndata(p, sparse.csc_array(X)), "X/data/c/0"),
    "anndata-csr": Kind("s.zarr", lambda p, X: _anndata(p, sparse.csr_array(X)), "X/data/c/0"),
    "h5ad-csr": Kind("s.h5ad", lambda path, X: write_cells(path, sparse.csr_array(X)), ""),
    "vcf-zarr": Kind("s.vcz", _vcf_zarr, "call_genotype/c/1/0/0"),
    "plink": Kind("s.bed", lambda path, X: to_bed(path, X), ""),
    "npy": Kind("s.npy", np.save, ""),
}
