"""The fastest peer of each estimator. `fit(X, y)` gives an object with the estimator's methods.

As a script, with a job and a file, it is the peer of a command. So each peer imports only what it
needs.
"""

import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

K, ROUNDS = 20, 60


def dense(X):
    return X.toarray() if hasattr(X, "toarray") else X


def filter_and_svm(X, y):
    """For predict and transform: a fitted pipeline on as many columns."""
    from sklearn.feature_selection import SelectKBest
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import LinearSVC

    scale = StandardScaler(with_mean=False)
    pipeline = make_pipeline(SelectKBest(k=K), scale, LinearSVC(dual=False)).fit(X, y)
    return SimpleNamespace(predict=pipeline.predict, transform=pipeline[0].transform)


def lightgbm_stumps(X, y, count=ROUNDS):
    """As many stumps in all: with many classes, a round grows one for each."""
    import lightgbm

    n_classes = y.max() + 1
    options = {"objective": "binary", "num_leaves": 2, "num_threads": 1, "verbose": -1}
    if n_classes > 2:
        options |= {"objective": "multiclass", "num_class": n_classes}
    rounds = count // n_classes if n_classes > 2 else count
    model = lightgbm.train(options, lightgbm.Dataset(X, y), rounds)
    return SimpleNamespace(predict=lambda X: model.predict(X, num_threads=1))


def count_stumps(cascade):
    return sum(len(stage.stumps.features) for stage in cascade.stages_)


def discriminant(X, y):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    solver = "eigen" if X.shape[0] > 2 * X.shape[1] else "svd"
    model = LinearDiscriminantAnalysis(solver=solver).fit(dense(X), y)
    return SimpleNamespace(
        predict=lambda X: model.predict(dense(X)), transform=lambda X: model.transform(dense(X))
    )


def closed_form_mkl(X, y):
    """distsel's default bank, by the closed-form update. Many classes each get their own fit."""
    import numpy as np
    from _mkl_peers import closed_form
    from sklearn.metrics.pairwise import euclidean_distances
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(dense(X))
    Z = scaler.transform(dense(X))

    def bank(A):
        distances = euclidean_distances(A, Z, squared=True) / Z.shape[1]
        return np.stack([A @ Z.T, np.exp(-distances), np.exp(-distances / 4)]).astype(float)

    grams = bank(Z)
    scales = 1 / np.array([gram.diagonal().mean() - gram.mean() for gram in grams])
    grams *= scales[:, None, None]
    positives = range(y.max() + 1) if y.max() > 1 else [1]
    fits = [closed_form(grams, np.where(y == code, 1, -1), 3) for code in positives]

    def predict(X):
        grams = bank(scaler.transform(dense(X)))
        return [svc.decision_function(np.tensordot(d * scales, grams, 1)) for d, svc, _ in fits]

    return SimpleNamespace(predict=predict)


def read(name):
    if name.endswith(".zarr"):
        import zarr

        return zarr.open_array(name, path="X")[:], zarr.open_array(name, path="labels")[:]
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


def select(X, y, folds=False):
    import adelie_worker

    X = adelie_worker.laid_out(X, y)
    (adelie_worker.cross_validate if folds else adelie_worker.select)(X, y, K, "gaussian", True)


JOBS = {
    "info": info,
    "convert": convert,
    "select": select,
    "cross-validate": lambda X, y: select(X, y, folds=True),
    "lda": discriminant,
    "mkl": closed_form_mkl,
    "boost": lightgbm_stumps,
    "cascade": lightgbm_stumps,
    "save": lambda X, y: Path("peer.pickle").write_bytes(pickle.dumps(filter_and_svm(X, y))),
    "predict": lambda X, y: print(*pickle.loads(Path("peer.pickle").read_bytes()).predict(X)),
}

if __name__ == "__main__":
    job, name, *counts = sys.argv[1:]
    JOBS[job](*read(name), *map(int, counts))
