"""The fastest peer of each estimator. `fit(X, y)` gives an object with the estimator's methods."""

from types import SimpleNamespace

import numpy as np
from _mkl_peers import closed_form
from _selectors import dense
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

K, ROUNDS = 20, 60


def filter_and_svm(X, y):
    """For predict and transform: a fitted pipeline on as many columns."""
    scale = StandardScaler(with_mean=False)
    pipeline = make_pipeline(SelectKBest(k=K), scale, LinearSVC(dual=False)).fit(X, y)
    return SimpleNamespace(predict=pipeline.predict, transform=pipeline[0].transform)


def lightgbm_stumps(X, y):
    """As many stumps in all: with many classes, a round grows one for each."""
    import lightgbm

    n_classes = y.max() + 1
    options = {"objective": "binary", "num_leaves": 2, "num_threads": 1, "verbose": -1}
    if n_classes > 2:
        options |= {"objective": "multiclass", "num_class": n_classes}
    rounds = ROUNDS // n_classes if n_classes > 2 else ROUNDS
    model = lightgbm.train(options, lightgbm.Dataset(X, y), rounds)
    return SimpleNamespace(predict=lambda X: model.predict(X, num_threads=1))


def discriminant(X, y):
    solver = "eigen" if X.shape[0] > 2 * X.shape[1] else "svd"
    model = LinearDiscriminantAnalysis(solver=solver).fit(dense(X), y)
    return SimpleNamespace(
        predict=lambda X: model.predict(dense(X)), transform=lambda X: model.transform(dense(X))
    )


def closed_form_mkl(X, y):
    """distsel's default bank, by the closed-form update. Many classes each get their own fit."""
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
