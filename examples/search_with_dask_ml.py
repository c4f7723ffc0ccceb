"""Tune a selector with dask-ml on a cluster, from a store that is never loaded whole."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from dask_ml.model_selection import GridSearchCV

import distsel
from distsel.engine import connect


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scheduler", help="a cluster on this machine; by default one is started")
    scheduler = parser.parse_args().scheduler

    X = np.random.default_rng(0).normal(size=(600, 5000)).astype(np.float32)
    y = X[:, :5].sum(axis=1) > 0
    with tempfile.TemporaryDirectory() as folder, connect(None if scheduler else 2, scheduler):
        store = distsel.write_matrix(Path(folder, "X.zarr"), X)
        grid = {"n_features_to_select": [2, 5, 40], "C": [0.01, 0.1]}
        search = GridSearchCV(distsel.ForwardSVMSelector(), grid, cv=3).fit(store, y)

    print("Best settings:", search.best_params_)
    print("Picks:", *search.best_estimator_.get_feature_names_out())


if __name__ == "__main__":
    main()
