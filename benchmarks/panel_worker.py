"""Runs a peer of benchmarks/panels.py on an h5ad file of counts, in an environment of its own.

    python panel_worker.py FILE METHOD

The last line of output is JSON: the genes, best first, the seconds, and the peak of memory.
"""

import json
import random
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from itertools import chain, starmap, zip_longest
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import scanpy

MOST_GENES, TYPE = 200, "cell_type"
ACTIVE_SVM_SECONDS = 300
# In an atlas, its forests get so many cells of a type. With all, each type takes half a minute.
NS_FOREST_CELLS = 250


def in_turns(lists):
    """Each type's best gene, then each type's second best, and so on."""
    return [gene for gene in chain.from_iterable(zip_longest(*lists)) if gene is not None]


def best_of_each_type(cells, method):
    scanpy.tl.rank_genes_groups(cells, TYPE, method=method, n_genes=MOST_GENES)
    names = cells.uns["rank_genes_groups"]["names"]
    return in_turns(names[name].tolist() for name in names.dtype.names)


def ns_forest(cells):
    """Its markers, and after them the other genes that it shortlists."""
    import nsforest

    if len(cells) > 5000:
        cells = cells[cells.obs.groupby(TYPE, observed=True).cumcount() < NS_FOREST_CELLS].copy()
    # It makes the matrix dense, and then drops these genes itself.
    types = cells.obs[TYPE]
    shares = [(cells.X[(types == name).to_numpy()] > 0).mean(axis=0) for name in types.unique()]
    cells = cells[:, np.ravel(np.vstack(shares).max(axis=0)) >= 0.5].copy()
    cells = nsforest.pp.prep_binary_scores(nsforest.pp.prep_medians(cells, TYPE), TYPE)
    with tempfile.TemporaryDirectory() as folder:
        sizes = {"n_trees": 200, "n_top_genes": 40, "n_binary_genes": 40}
        found = nsforest.nsforesting.NSForest(
            cells, TYPE, gene_selection="BinaryFirst_mild", n_jobs=1, output_folder=folder, **sizes
        )
    return in_turns(found.NSForest_markers) + in_turns(found.binary_genes)


def active_svm(cells):
    """It fits an SVM for each candidate of each pick, so it gets 1,000 variable genes."""
    import activeSVC
    from sklearn.preprocessing import normalize

    scanpy.pp.highly_variable_genes(cells, n_top_genes=1000, subset=True)
    X, y = normalize(cells.X.toarray().astype(float)), cells.obs[TYPE].cat.codes.to_numpy()
    module, picks = sys.modules[activeSVC.min_complexity.__module__], []
    select, end = module.select_feature, time.process_time() + ACTIVE_SVM_SECONDS

    def select_in_time(X, y, chosen, **options):
        picks[:] = chosen
        if time.process_time() > end or len(picks) == MOST_GENES:
            raise TimeoutError
        return select(X, y, chosen, **options)

    # It would start a process on every core.
    serial = SimpleNamespace(starmap=lambda *task: list(starmap(*task)), close=lambda: None)
    module.mp = SimpleNamespace(Pool=lambda _: serial, cpu_count=lambda: 1)
    module.select_feature = select_in_time
    random.seed(0)
    with suppress(TimeoutError):
        options = {"balance": True, "class_weight": "balanced", "random_state": 0}
        module.min_complexity(X, y, X, y, MOST_GENES + 1, 100, init_samples=200, **options)
    return cells.var_names[picks].tolist()


METHODS = {
    "t-test": partial(best_of_each_type, method="t-test"),
    "Wilcoxon": partial(best_of_each_type, method="wilcoxon"),
    "NS-Forest": ns_forest,
    "ActiveSVM": active_svm,
}

if __name__ == "__main__":
    start = time.perf_counter()
    cells = scanpy.read_h5ad(sys.argv[1])
    scanpy.pp.normalize_total(cells)
    scanpy.pp.log1p(cells)
    genes = list(dict.fromkeys(METHODS[sys.argv[2]](cells)))[:MOST_GENES]
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) // 1000
    print(json.dumps({"genes": genes, "seconds": time.perf_counter() - start, "megabytes": peak}))
