"""Simulated studies, and the interfaces through which distsel can be given each."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import zarr
from _common import simulate
from bed_reader import open_bed, to_bed
from scipy import sparse

import distsel

N_CAUSES = 30


def wide(n, d, rng):
    return simulate(n, d, 1)[0]


def tall_sparse(n, d, rng):
    return sparse.random_array((n, d), density=0.01, format="csr", dtype=np.float32, rng=rng)


def counts(n, d, rng):
    """Cells by genes, of which some are far more often seen than others."""
    seen = rng.lognormal(size=d)
    reads = rng.multinomial(d // 20, seen / seen.sum(), n) * rng.integers(1, 4, (n, 1))
    return sparse.csr_array(reads, dtype=np.float32)


def genotypes(n, d, rng):
    frequencies = rng.integers(12, 128, d, np.uint8)
    return (rng.integers(256, size=(2, n, d), dtype=np.uint8) < frequencies).sum(0, np.int8)


@dataclass
class Kind:
    """A kind of matrix. Its first interface is in memory, and its last is its usual file."""

    simulate: Callable
    small: tuple[int, int]
    large: tuple[int, int]
    interfaces: tuple[str, ...]


KINDS = {
    "wide": Kind(wide, (150, 3000), (500, 40_000), ("array", "DataFrame", "Dask", "h5ad", "zarr")),
    "sparse": Kind(tall_sparse, (3000, 400), (60_000, 3000), ("sparse", "h5ad", "zarr")),
    "counts": Kind(counts, (500, 2000), (8000, 12_000), ("sparse", "zarr", "h5ad")),
    "genotypes": Kind(genotypes, (800, 2000), (4000, 25_000), ("array", "zarr", "bed")),
}


def simulate_outcomes(X, rng):
    """Two classes, a number and survival, which all follow the same few columns."""
    causes = X[:, rng.choice(X.shape[1], N_CAUSES, replace=False)]
    causes = causes.toarray() if sparse.issparse(causes) else causes
    risk = causes @ rng.normal(size=N_CAUSES)
    risk = (risk - risk.mean()) / risk.std()
    number = risk + 0.7 * rng.normal(size=len(risk))
    death, departure = rng.exponential(np.exp(-risk)), rng.exponential(2, len(risk))
    survival = np.rec.fromarrays([death < departure, np.fmin(death, departure)], names="event,time")
    return {"class": (number > 0).astype(int), "number": number, "survival": np.asarray(survival)}


class Study:
    """A matrix and its outcomes, in memory and as files in a folder."""

    def __init__(self, kind, shape, folder):
        rng = np.random.default_rng(11)
        self.kind, self.folder = kind, Path(folder)
        self.X = kind.simulate(*shape, rng)
        self.outcomes = simulate_outcomes(self.X, rng)
        self.ids = [f"s{i}" for i in range(shape[0])]
        self.file = self.folder / f"X.{kind.interfaces[-1]}"
        table = pd.DataFrame(self.outcomes["survival"], self.ids)
        table = table.assign(**{name: self.outcomes[name] for name in ("class", "number")})
        table.to_csv(self.folder / "outcomes.csv", index_label="id")

    def through(self, interface):
        """What distsel is given, and a function that loads it for a peer, which needs an array."""
        X, path = self.X, self.folder / f"X.{interface}"
        match interface:
            case "array" | "sparse":
                return X, lambda: X
            case "DataFrame":
                frame = pd.DataFrame(X).add_prefix("f")
                return frame, frame.to_numpy
            case "Dask":
                lazy = da.from_array(X, chunks="16MB", name=False) + 0
                return lazy, lazy.compute
            case "zarr":
                distsel.write_matrix(path, X, sample_ids=self.ids)
                return path, self._plain_zarr()
            case "h5ad":
                # Some versions of anndata cannot write pandas 3's strings.
                with pd.option_context("future.infer_string", False):
                    anndata.AnnData(X, pd.DataFrame(index=self.ids)).write_h5ad(path)
                return path, lambda: anndata.read_h5ad(path).X
            case "bed":
                to_bed(path, X, {"iid": self.ids})
                return path, lambda: open_bed(path, num_threads=1).read()

    def _plain_zarr(self):
        """The peer gets a store of its own, since distsel's may be sparse or packed."""
        X, group = self.X, zarr.create_group(self.folder / "peer.zarr")
        for name, part in enumerate([X.data, X.indices, X.indptr] if sparse.issparse(X) else [X]):
            group.create_array(str(name), data=part, compressors=None)
        return lambda: [array[:] for array in group.array_values()]
