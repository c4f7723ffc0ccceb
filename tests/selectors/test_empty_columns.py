"""A sparse block drops its empty columns, and a dense one keeps them. No result may tell."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone

import distsel
from distsel import ForwardSVMSelector

EMPTY, STORED = 1, 700


@pytest.fixture(scope="module")
def data():
    """Most columns are empty, and so are whole blocks at both ends."""
    rng = np.random.default_rng(0)
    X, used = np.zeros((80, 3000)), np.append(rng.choice(np.arange(701, 2300), 300), STORED)
    X[:, used] = rng.integers(1, 9, (80, 301)) * (rng.random((80, 301)) < 0.3)
    return X, X[:, used[:4]].sum(axis=1) > 4


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    "selector",
    [
        ForwardSVMSelector(8),
        ForwardSVMSelector(8, forced=[EMPTY, STORED]),
        ForwardSVMSelector(8, strategy="rerank"),
        ForwardSVMSelector(8, strategy="shrink"),
        ForwardSVMSelector(3, kernel="rbf"),
        ForwardSVMSelector(3, feature_groups=np.arange(3000) // 4),
        distsel.ForwardSVMSelectorCV(4, cv=2),
    ],
)
def test_picks_qualities_and_stand_ins_are_those_of_the_dense_matrix(selector, data):
    X, y = data
    expected, model = clone(selector).fit(X, y), clone(selector).fit(sparse.csr_array(X), y)
    assert_array_equal(model.selected_, expected.selected_)
    assert_allclose(model.feature_quality_, expected.feature_quality_, rtol=1e-3, atol=1e-7)
    assert_frame_equal(model.find_stand_ins(sparse.csr_array(X)), expected.find_stand_ins(X))


@pytest.mark.usefixtures("small_blocks")
def test_a_dense_covariate_can_stand_beside_them(data):
    X, y = data
    age = np.random.default_rng(1).normal(y, 2)[:, None]
    expected = ForwardSVMSelector(8).fit(np.hstack([X, age]), y)
    model = ForwardSVMSelector(8).fit(distsel.hstack([sparse.csr_array(X), age]), y)
    assert_array_equal(model.selected_, expected.selected_)
    assert_allclose(model.feature_quality_, expected.feature_quality_, rtol=1e-3, atol=1e-7)


def test_a_second_fit_replaces_the_qualities_of_the_first(data):
    X, y = data
    model = ForwardSVMSelector(2).fit(sparse.csr_array(X), y)
    assert len(model.feature_quality_) == 3000
    assert len(model.fit(sparse.csr_array(X[:, :900]), y).feature_quality_) == 900


def test_an_infinite_cell_is_reported_where_the_user_has_it(data):
    X = data[0].copy()
    X[7, 2500] = np.inf
    with pytest.raises(ValueError, match="row 7, column 2500"):
        ForwardSVMSelector().fit(sparse.csr_array(X), data[1])


def test_a_matrix_with_no_cell_has_nothing_to_pick():
    with pytest.warns(UserWarning, match="Only 0 of the 50 features"):
        model = ForwardSVMSelector(2).fit(sparse.csr_array((10, 50)), np.arange(10) % 2)
    assert not model.feature_quality_.any()
