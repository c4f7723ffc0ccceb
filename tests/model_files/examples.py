"""A small table, and a fitted model of every kind."""

import numpy as np
import pandas as pd

import distsel
from tests.any_estimator import counts

SETTINGS = {
    "FisherDiscriminant": {},
    "CascadeClassifier": {"n_stages": 2},
    "ForwardSVMSelector": {"n_features_to_select": 3},
    "ForwardSVMSelectorCV": {"max_features": 4, "cv": 3, "kernel": "rbf"},
    "StabilitySelector": {"n_features_to_select": 3, "n_resamples": 10, "n_permutations": 0},
    "MultipleKernelSVC": {"feature_groups": {"a": ["g3", "g17"], "b": ["g41", "g5"]}},
    "StumpBoostClassifier": {"n_estimators": 8, "vote_threshold": 0.4},
}


def table():
    X, y = counts()
    frame = pd.DataFrame(X, index=[f"s{i}" for i in range(len(X))]).add_prefix("g", axis=1)
    return frame, np.array(["normal", "tumour"])[y]


ITERATIVE = [name for name in SETTINGS if name != "FisherDiscriminant"]


def fitted(name, **settings):
    return getattr(distsel, name)(**SETTINGS[name], **settings).fit(*table())


def outputs(model, X):
    """What each of a model's methods gives."""
    methods = ("predict", "decision_function", "transform")
    return {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
