"""Forced features, feature groups and stand-ins."""

import tracemalloc

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from distsel import (
    FeatureMatrix,
    ForwardSVMSelector,
    ForwardSVMSelectorCV,
    hstack,
    open_matrix,
    write_matrix,
)
from tests.any_estimator import counts
from tests.engine.test_job import Counting


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n", [100, 600])
def test_a_proxy_of_a_forced_confounder_is_not_chosen(seed, n):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 200))).add_prefix("g").rename(columns={"g0": "age"})
    X["g1"] = X["age"] + 0.5 * X["g1"]
    y = 2 * X["age"] + X["g50"] + X["g60"] + 0.3 * rng.normal(size=n) > 0
    assert 1 in ForwardSVMSelector(3).fit(X.iloc[:, 1:], y).selected_ + 1
    model = ForwardSVMSelector(2, forced=["age"]).fit(X, y)
    assert model.selected_[0] == 0
    assert list(model.get_feature_names_out()) == ["age", "g50", "g60"]


def test_forced_columns_may_be_constant_collinear_or_separate_the_classes():
    X, y = counts()
    X[:, 0], X[:, 1], X[:, 2] = 1, y, 1 - y
    model = ForwardSVMSelector(2, forced=[0, 1, 2]).fit(X, y)
    assert len(model.selected_) == 5
    assert model.score(X, y) == 1
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize("as_labels", [False, True])
def test_groups_enter_whole_and_weak_members_add_up(as_labels):
    rng = np.random.default_rng(0)
    X, gene = rng.normal(size=(600, 3000)), rng.permutation(3000) // 6
    y = 0.5 * X[:, gene == 7].sum(axis=1) + X[:, np.argmax(gene == 300)] > 0
    groups = gene if as_labels else {f"gene{g}": np.flatnonzero(gene == g) for g in range(500)}
    model = ForwardSVMSelector(2, feature_groups=groups).fit(X, y)
    assert list(gene[model.selected_]) == [7] * 6 + [300] * 6
    chosen = ForwardSVMSelectorCV(6, cv=3, feature_groups=groups).fit(X, y)
    assert chosen.n_features_ == 2
    assert_array_equal(chosen.get_support(), model.get_support())


def test_a_column_in_no_group_is_its_own():
    model = ForwardSVMSelector(3, feature_groups={"pair": [3, 4]}).fit(*counts())
    assert sorted(model.selected_) == [3, 4, 17, 41]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature_groups": {"a": [1, 2], "b": [2]}}, "Column 2 is in both .*'a' and 'b'"),
        ({"feature_groups": [1, 2]}, "one label for each"),
        ({"forced": ["age"]}, "no feature named 'age'"),
        ({"forced": [60]}, "no feature 60"),
        ({"kernel": "rbf", "strategy": "shrink"}, "cannot be combined"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ForwardSVMSelector(**options).fit(*counts())


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csc_array])
def test_stand_ins_are_the_most_correlated_and_all_near_copies(wrap, small_blocks):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 300)), np.arange(60) % 2
    X[:, :31] = (X[:, 0] + 2.5 * y)[:, None] * (-1) ** np.arange(31) + 0.1 * X[:, :31]
    X[:, 50] += 2 * y
    model = ForwardSVMSelector(2).fit(X, y)
    copy, other = np.sort(model.selected_)
    table = model.find_stand_ins(wrap(X), count=3)
    correlations = np.corrcoef(X.T)
    assert_allclose(table.correlation, correlations[table.feature_index, table.stand_in_index])
    assert set(table.stand_in_index[table.feature_index == copy]) == set(range(31)) - {copy}
    ranked = [j for j in np.argsort(-np.abs(correlations[other])) if j not in (copy, other)]
    assert list(table.stand_in[table.feature == f"x{other}"]) == [f"x{j}" for j in ranked[:3]]


def test_a_store_of_bytes_beside_float_covariates_gives_the_model_of_floats(tmp_path, small_blocks):
    X, y = counts(d=200)
    X[::9, 3] = -1
    age = np.random.default_rng(0).normal(size=(80, 1))
    joined = hstack([age, write_matrix(tmp_path / "X", open_matrix(X.astype("i1"), missing=-1))])
    expected = ForwardSVMSelector(4, forced=[0]).fit(joined.to_numpy(), y)
    model = ForwardSVMSelector(4, forced=[0]).fit(joined, y)
    assert_allclose(model.decision_function(joined), expected.decision_function(joined))


def test_bytes_stay_bytes_beside_float_covariates():
    rng = np.random.default_rng(0)
    X, age = rng.integers(9, size=(400, 10_000), dtype=np.int8), rng.normal(size=(400, 1))
    joined, y = hstack([age, FeatureMatrix(Counting(X))]), X[:, :4].sum(axis=1) > 16
    selector = ForwardSVMSelector(4, forced=[0])
    with dask.config.set({"distsel.block-size": "200kB", "num_workers": 1}):
        # The first fit compiles, which takes memory too.
        selector.fit(joined, y)
        tracemalloc.start()
        selector.fit(joined, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 3 * X.nbytes
