"""A simulated atlas: lineages of similar types, some of them rare, from several donors."""

import anndata
import h5py
import numba
import numpy as np
import pandas as pd
from scipy import sparse

N_GENES, N_DONORS, N_STATES, TYPES_IN_A_LINEAGE = 20_000, 12, 8, 5
# So many molecules give a cell about 1,000 stored counts.
MOLECULES = 1550
_TABLE_SIZE, _BAND = 2**18, 10_000


class Atlas:
    """The commonest type is 200 times as common as the rarest."""

    def __init__(self, n_types, seed=0):
        rng, self.seed, self.n_types = np.random.default_rng(seed), seed, n_types
        base = rng.normal(0, 1.6, N_GENES)

        def changes(count, size):
            change = np.zeros(N_GENES)
            change[rng.choice(N_GENES, count, replace=False)] = rng.normal(0.5 * size, size, count)
            return change

        lineages = [changes(400, 1.2) for _ in range(0, n_types, TYPES_IN_A_LINEAGE)]
        logs = [lineages[t // TYPES_IN_A_LINEAGE] + changes(150, 1.0) for t in range(n_types)]
        logs += [changes(150, 2.0) for _ in range(N_STATES)]
        shares = np.exp(np.minimum(base + np.array(logs), 6)).cumsum(axis=1)
        grid = (np.arange(_TABLE_SIZE) + 0.5) / _TABLE_SIZE
        # A random entry of a row is a random molecule of that type or state.
        self.molecules = np.array([row.searchsorted(grid * row[-1]) for row in shares], np.uint16)
        self.capture = np.exp(-np.abs(rng.normal(0, 0.3, (N_DONORS, N_GENES)))).astype(np.float32)
        self.shares = rng.permutation(np.geomspace(1, 200, n_types))
        self.shares /= self.shares.sum()

    def draw(self, n_cells, part=0, balanced=False):
        """Counts as CSR, the types and the donors. Each `part` has other cells."""
        rng = np.random.default_rng([self.seed, part])
        types = rng.choice(self.n_types, n_cells, p=None if balanced else self.shares)
        donors = rng.integers(N_DONORS, size=n_cells)
        depths = (MOLECULES * rng.lognormal(0, 0.4, n_cells)).astype(np.int64)
        states = self.n_types + rng.integers(N_STATES, size=n_cells)
        own = (depths * rng.beta(8, 2, n_cells)).astype(np.int64)
        cells = np.column_stack([types, states, donors, own, depths])
        data, indices = np.empty(depths.sum(), np.float32), np.empty(depths.sum(), np.int32)
        indptr = np.zeros(n_cells + 1, np.int32)
        _sequence(rng, cells, self.molecules, self.capture, data, indices, indptr)
        arrays = data[: indptr[-1]], indices[: indptr[-1]], indptr
        return sparse.csr_array(arrays, (n_cells, N_GENES)), types, donors

    def write(self, path, n_cells):
        """An h5ad file as AnnData writes it, a band of cells at a time."""
        types, donors = [], []
        with h5py.File(path, "w") as file:
            for part, top in enumerate(range(0, n_cells, _BAND)):
                X, *labels = self.draw(min(_BAND, n_cells - top), part)
                if part == 0:
                    anndata.io.write_elem(file, "X", X)
                else:
                    anndata.io.sparse_dataset(file["X"]).append(X)
                types, donors = np.append(types, labels[0]), np.append(donors, labels[1])
            cells = {"cell_type": _named("type", types), "donor": _named("donor", donors)}
            anndata.io.write_elem(file, "obs", pd.DataFrame(cells, _index("cell", n_cells)))
            anndata.io.write_elem(file, "var", pd.DataFrame(index=_index("gene", N_GENES)))
            file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})


def _index(prefix, length):
    return pd.Index([f"{prefix}{i}" for i in range(length)], dtype=object)


def _named(prefix, codes):
    return pd.Categorical.from_codes(codes.astype(int), _index(prefix, int(codes.max()) + 1))


@numba.njit(cache=True)
def _sequence(rng, cells, molecules, capture, data, indices, indptr):
    """A cell's molecules come from its type and its state, in bursts, and a donor loses some."""
    counts, stored = np.zeros(N_GENES, np.float32), 0
    for i, (kind, state, donor, own, depth) in enumerate(cells):
        for molecule in range(depth):
            place = rng.random() * _TABLE_SIZE
            gene, luck = molecules[kind if molecule < own else state, int(place)], place % 1
            counts[gene] += (luck < capture[donor, gene]) + (luck < 0.2) + 2 * (luck < 0.05)
        for gene in range(N_GENES):
            if counts[gene]:
                data[stored], indices[stored], counts[gene] = counts[gene], gene, 0
                stored += 1
        indptr[i + 1] = stored
