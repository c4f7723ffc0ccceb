"""Gene panels: their accuracy against peers', and the time and memory that an atlas takes."""

import json
import subprocess
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from _atlas import Atlas
from _common import remembered, splits
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

PEERS = ("t-test", "Wilcoxon", "NS-Forest", "ActiveSVM")
# The judge learns from so many cells of a type at most.
JUDGED_CELLS = 1000


def save(path, X, y):
    if not path.exists():
        cells = anndata.AnnData(sparse.csr_matrix(X, dtype=np.float32))
        cells.obs_names = pd.Index([f"cell{i}" for i in range(X.shape[0])], dtype=object)
        cells.var_names = pd.Index([f"gene{j}" for j in range(X.shape[1])], dtype=object)
        names = pd.Index([f"type{t}" for t in range(y.max() + 1)], dtype=object)
        cells.obs["cell_type"] = pd.Categorical.from_codes(y, names)
        cells.write_h5ad(path)
    return path


def pbmc_facs(arguments):
    """For each split, the file to select from, and the judge's training and test cells."""
    with np.load(arguments.data / "matrices" / "pbmc_facs.npz") as stored:
        X, y = sparse.csr_array(stored["X"]), stored["y"]
    for number, (train, test) in enumerate(splits(y, 3)):
        file = save(arguments.folder / f"pbmc-{number}.h5ad", X[train], y[train])
        yield file, (X[train], y[train]), (X[test], y[test])


def simulated(arguments, n_types=30, n_cells=20_000):
    atlas = Atlas(n_types, seed=1)
    X, y, _ = atlas.draw(n_cells)
    file = save(arguments.folder / f"atlas-{n_types}-{n_cells}.h5ad", X, y)
    yield file, (X, y), atlas.draw(300 * n_types, part=10**6, balanced=True)[:2]


def judge(genes, train, test):
    """Each type's recall by a balanced logistic regression on the genes' normalised counts."""
    (X, y), depth = train, np.median(train[0].sum(axis=1))

    def logs(X):
        return np.log1p(X[:, genes].toarray() * (depth / X.sum(axis=1))[:, None])

    rows = np.flatnonzero(pd.Series(y).groupby(y).cumcount() < JUDGED_CELLS)
    model = LogisticRegression(C=0.03, class_weight="balanced", max_iter=300, tol=1e-3)
    model = make_pipeline(StandardScaler(), model).fit(logs(X[rows]), y[rows])
    return recall_score(test[1], model.predict(logs(test[0])), average=None)


def run_peer(arguments, file, method):
    command = [arguments.peers, Path(__file__).with_name("panel_worker.py"), file, method]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def peer_panel(arguments, file, method):
    name = f"{file.stem}-{method}"
    found = remembered(arguments.folder, name, lambda: run_peer(arguments, file, method))
    return [int(gene.removeprefix("gene")) for gene in found["genes"]]
