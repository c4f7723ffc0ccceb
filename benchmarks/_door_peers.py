"""The peers of doors.py, apart from adelie, which has a process of its own.

As a script, with a job and a file, it is the peer of a command. So each peer imports only what it
needs.
"""

import pickle
import sys
from pathlib import Path

K, ROUNDS = 20, 60


def draw_half(X):
    import numpy as np

    return X[::2].tocsc() if hasattr(X, "tocsc") else np.asfortranarray(X[::2])


def log_normalise(counts):
    from sklearn.preprocessing import normalize

    return (1e4 * normalize(counts, "l1")).log1p()


def univariate_fdr(X, y):
    """It tests each column alone, which is far less than distsel does."""
    from sklearn.feature_selection import SelectFdr

    SelectFdr(alpha=0.1).fit(X, y)


def lightgbm_trees(X, y, count=ROUNDS, depth=1):
    import lightgbm

    options = {"objective": "binary", "max_depth": depth, "num_leaves": 2**depth}
    lightgbm.train(options | {"num_threads": 1, "verbose": -1}, lightgbm.Dataset(X, y), count)


def count_stumps(cascade):
    return sum(len(stage.stumps.features) for stage in cascade.stages_)


def discriminant(X, y):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    LinearDiscriminantAnalysis().fit(X, y)


def closed_form_mkl(X, y):
    """distsel's default bank, by the closed-form update."""
    import numpy as np
    from _mkl_peers import closed_form
    from sklearn.metrics.pairwise import euclidean_distances
    from sklearn.preprocessing import StandardScaler

    Z = StandardScaler().fit_transform(X)
    distances = euclidean_distances(Z, squared=True) / Z.shape[1]
    grams = np.stack([Z @ Z.T, np.exp(-distances), np.exp(-distances / 4)]).astype(float)
    grams /= np.array([gram.diagonal().mean() - gram.mean() for gram in grams])[:, None, None]
    closed_form(grams, np.where(y == 1, 1, -1), 3)


def read(name):
    if name.endswith(".svm"):
        from sklearn.datasets import load_svmlight_file

        X, y = load_svmlight_file(name)
        return X, y.astype(int)

    import pandas as pd

    table = pd.read_csv(name)
    return table.drop(columns="label").to_numpy(), table["label"].to_numpy()


def info(X, y):
    import numpy as np

    print(X.shape, np.bincount(y), np.isnan(X if isinstance(X, np.ndarray) else X.data).sum())


def convert(X, y):
    import zarr

    arrays = {"X": X}
    if hasattr(X, "tocsc"):
        X = X.tocsc()
        arrays = {"data": X.data, "indices": X.indices, "indptr": X.indptr}
    for name, values in (arrays | {"labels": y}).items():
        zarr.create_array("peer.zarr", name=name, data=values, compressors=None, overwrite=True)


def select(X, y):
    import adelie_worker

    adelie_worker.select(adelie_worker.laid_out(X, y), y, K, "gaussian", True)


def save_pipeline(file):
    """For `predict`: a model on as many columns, saved beside the file that it is fitted on."""
    from sklearn.feature_selection import SelectKBest
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import LinearSVC

    steps = SelectKBest(k=K), StandardScaler(with_mean=False), LinearSVC(dual=False)
    pipeline = make_pipeline(*steps).fit(*read(str(file)))
    file.with_name("peer.pickle").write_bytes(pickle.dumps(pipeline))


def predict(X, y):
    print(*pickle.loads(Path("peer.pickle").read_bytes()).predict(X))


if __name__ == "__main__":
    job, name = sys.argv[1:]
    {"info": info, "convert": convert, "select": select, "predict": predict}[job](*read(name))
