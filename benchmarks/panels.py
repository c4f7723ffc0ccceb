"""Gene panels: their accuracy against peers', and the time and memory that an atlas takes."""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from _atlas import Atlas
from _common import print_row, remembered, run_parts, splits, threads
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import distsel

PEERS = ("t-test", "Wilcoxon", "NS-Forest", "ActiveSVM")
SIZES = (20, 50, 200)
FROM_FILE_TO_GENES = """
import json, sys, time
from _common import peak_megabytes
from distsel import ForwardSVMSelector, open_matrix

start = time.perf_counter()
selector = ForwardSVMSelector(100).fit(open_matrix(sys.argv[1], label="cell_type"))
seconds, genes = time.perf_counter() - start, selector.get_feature_names_out().tolist()
print(json.dumps({"genes": genes, "seconds": seconds, "megabytes": peak_megabytes()}))
"""
# The judge learns from so many cells of a type at most.
JUDGED_CELLS = 1000


def save(path, X, y):
    if not path.exists():
        cells = anndata.AnnData(sparse.csr_matrix(X, dtype=np.float32))
        cells.obs_names = pd.Index([f"cell{i}" for i in range(X.shape[0])], dtype=object)
        cells.var_names = pd.Index([f"gene{j}" for j in range(X.shape[1])], dtype=object)
        names = pd.Index([f"type{t}" for t in range(y.max() + 1)], dtype=object)
        cells.obs["cell_type"] = pd.Categorical.from_codes(y, names)
        path.parent.mkdir(parents=True, exist_ok=True)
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


def run(*command):
    """What a program prints on its last line."""
    folder = Path(__file__).parent
    output = subprocess.run(command, capture_output=True, text=True, check=True, cwd=folder).stdout
    return json.loads(output.splitlines()[-1])


def run_peer(arguments, file, method):
    command = arguments.peers, "panel_worker.py", file.absolute(), method
    return remembered(arguments.folder, f"{file.stem}-{method}", lambda: run(*command))


def positions(found):
    return [int(gene.removeprefix("gene")) for gene in found["genes"]]


def our_panel(file, size, **options):
    matrix = distsel.open_matrix(file, label="cell_type")
    return distsel.ForwardSVMSelector(size, **options).fit(matrix)


def show(recalls):
    """The balanced accuracy, and the recall of the three worst types."""
    return f"{100 * np.mean(recalls):.1f} ({100 * np.sort(recalls)[..., :3].mean():.0f})"


def accuracy(arguments):
    print_row("cells", "genes", "distsel", *PEERS, header=True)
    sorted_cells = list(pbmc_facs(arguments))
    for name, cases, peers in [
        ("pbmc_facs, three splits", sorted_cells, PEERS[:2]),
        ("pbmc_facs, the first", sorted_cells[:1], PEERS),
        ("simulated", list(simulated(arguments)), PEERS),
    ]:
        found = [[run_peer(arguments, file, method) for file, *_ in cases] for method in peers]
        for size in SIZES:
            ours = [our_panel(file, size).selected_ for file, *_ in cases]
            row = []
            for panels in [ours, *([positions(each)[:size] for each in peer] for peer in found)]:
                recalls = [judge(g, *case[1:]) for g, case in zip(panels, cases, strict=True)]
                fewest = min(map(len, panels))
                row.append(show(recalls) + f", with {fewest} genes" * (fewest < size))
            print_row(name, size, *row, *[""] * (len(PEERS) - len(peers)))


def written(arguments, n_cells, n_types=30):
    """A file of an atlas, and other cells of it for a judge to learn from and to be tested on."""
    atlas, file = Atlas(n_types), arguments.folder / f"atlas-{n_types}-{n_cells}.h5ad"
    if not file.exists():
        atlas.write(file, n_cells)
    return file, *(atlas.draw(300 * n_types, 10**6 + part, balanced=True)[:2] for part in (0, 1))


def thinning(arguments):
    file, train, test = written(arguments, 200_000)
    print_row("max_samples", "accuracy", "its own model", "CPU seconds", header=True)
    for most in 30_000, None:
        start = time.process_time()
        with threads():
            selector = our_panel(file, 100, max_samples=most)
        seconds = time.process_time() - start
        own = balanced_accuracy_score([f"type{t}" for t in test[1]], selector.predict(test[0]))
        print_row(most, show(judge(selector.selected_, train, test)), 100 * own, seconds)


def from_file_to_genes(arguments, n_cells, n_types, with_peer):
    file, train, test = written(arguments, n_cells, n_types)
    found = {"distsel": run(sys.executable, "-c", FROM_FILE_TO_GENES, file.absolute())}
    if with_peer:
        found["scanpy's t-test"] = run_peer(arguments, file, "t-test")
    print_row("", "seconds", "peak MB", "100 genes", header=True)
    for name, each in found.items():
        recalls = judge(positions(each)[:100], train, test)
        print_row(name, each["seconds"], each["megabytes"], show(recalls))


def configure(parser):
    parser.add_argument("--peers", help="a Python with scanpy, nsforest, activesvc and plotly")
    parser.add_argument("--folder", type=Path, required=True, help="for 12 GB of files and results")


if __name__ == "__main__":
    parts = {
        "accuracy": accuracy,
        "thinning": thinning,
        "scanpy": partial(from_file_to_genes, n_cells=200_000, n_types=30, with_peer=True),
        "types": partial(from_file_to_genes, n_cells=200_000, n_types=100, with_peer=False),
        "million": partial(from_file_to_genes, n_cells=1_000_000, n_types=30, with_peer=False),
    }
    run_parts(__doc__, parts, configure)
