"""A small table, and a fitted model of every kind that classifies its rows."""

import numpy as np
import pandas as pd

import distsel
from distsel.model_files._registry import KINDS
from tests.any_estimator import counts

SETTINGS = {
    "CascadeClassifier": {"n_stages": 2},
    "ForwardSVMSelector": {"n_features_to_select": 3},
    "MultipleKernelSVC": {"feature_groups": {"a": ["g3", "g17"], "b": ["g41", "g5"]}},
    "StumpBoostClassifier": {"n_estimators": 8, "vote_threshold": 0.4},
}
CLASSIFIERS = [
    name for name, kind in KINDS.items() if hasattr(kind.find(name), "decision_function")
]


def table():
    X, y = counts()
    frame = pd.DataFrame(X, index=[f"s{i}" for i in range(len(X))]).add_prefix("g", axis=1)
    return frame, np.array(["normal", "tumour"])[y]


def fitted(name):
    return getattr(distsel, name)(**SETTINGS.get(name, {})).fit(*table())


def fitted_models():
    return ((name, fitted(name)) for name in CLASSIFIERS)
