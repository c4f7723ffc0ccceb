"""The kinds of store, model and checkpoint that releases have written since 0.3.0."""

import numpy as np
from sklearn.base import clone

import distsel
from distsel.vision import CascadeDetector
from tests.model_files.examples import outputs, table
from tests.vision import pictures


def matrices():
    """Each kind of matrix that a store holds, with an outcome that follows its first columns."""
    rng, frame = np.random.default_rng(0), table()[0]
    calls = rng.integers(-1, 3, frame.shape, dtype=np.int8)
    trait = calls[:, :3].clip(0).sum(axis=1) + rng.normal(size=len(calls))
    survival = np.rec.fromarrays([trait > 1, np.exp(-trait)], names="event,time")
    counts = rng.poisson(20 + 10 * np.outer(trait > 2, np.arange(calls.shape[1]) < 3))
    return {
        "calls": distsel.open_matrix(calls, labels=trait, missing=-1),
        "survival": distsel.open_matrix(calls, labels=survival),
        "counts": distsel.open_matrix(counts, labels=trait > 2, counts=True),
        "events": distsel.open_matrix(calls, labels=rng.poisson(np.exp(trait / 3))),
    }


MODELS = {
    "descent": (distsel.ForwardRegressionSelectorCV(8, cv=2, solver="descent"), "calls"),
    "cox": (distsel.ForwardSurvivalSelector(3), "survival"),
    "panel": (distsel.ForwardLogisticSelector(3), "counts"),
    "poisson": (distsel.ForwardRegressionSelector(3, loss="poisson"), "events"),
    "discoveries": (distsel.FDRSelector(n_permutations=19), "calls"),
    "trees": (distsel.StumpBoostClassifier(n_estimators=12, max_depth=2), "counts"),
    "soft": (CascadeDetector(features="channels", n_stages=2, n_negatives=100), None),
}


def fit(name, **settings):
    model, matrix = MODELS[name]
    model = clone(model).set_params(**settings)
    if matrix is None:
        return model.fit(pictures.positives(), pictures.backgrounds(2))
    return model.fit(X := matrices()[matrix], X.labels)


def results(name, model):
    if (matrix := MODELS[name][1]) is None:
        return {"detect": model.detect(pictures.scene([(60, 30, 40, 40)]))}
    return outputs(model, matrices()[matrix].to_numpy())
