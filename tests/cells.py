"""Counts of cell types with known markers, and AnnData's files of them."""

import warnings

import anndata
import h5py
import numpy as np
import pandas as pd
import zarr


def cell_types(sizes, n_genes=300, fold=8, seed=0):
    """Genes 3t to 3t + 2 are the markers of type t."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    means = 0.3 * np.where(np.arange(n_genes) // 3 == y[:, None], fold, 1)
    return rng.poisson(means * rng.lognormal(0, 0.2, (len(y), 1))), y


def write_cells(path, X, obs=None, **options):
    """The cells are c0, c1, ..., and the genes g0, g1, ..."""
    cells, genes = (
        pd.Index([f"{kind}{i}" for i in range(length)], dtype=object)
        for kind, length in zip("cg", X.shape, strict=True)
    )
    root = h5py.File(path, "w") if path.suffix == ".h5ad" else zarr.create_group(path)
    with warnings.catch_warnings(action="ignore"):
        anndata.io.write_elem(root, "X", X, dataset_kwargs=options)
        anndata.io.write_elem(root, "obs", pd.DataFrame(obs, cells))
        anndata.io.write_elem(root, "var", pd.DataFrame(index=genes))
    if path.suffix == ".h5ad":
        root.close()
    return path
