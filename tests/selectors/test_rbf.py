"""Selection with the RBF kernel."""

import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from distsel import ForwardSVMSelector, ForwardSVMSelectorCV
from distsel.svm._rbf import KernelQuery
from tests.any_estimator import AnyEstimatorCases
from tests.selectors.test_svm import planted


class TestRbfAsAnyEstimator(AnyEstimatorCases):
    estimator = ForwardSVMSelector(3, kernel="rbf")
    grid = {"C": [0.2, 1.0]}  # noqa: RUF012


def test_rbf_finds_a_ring_that_a_linear_search_cannot():
    X, _, _ = planted(n=900, d=300)
    y = (X[:, [5, 100, 200]] ** 2).sum(axis=1) > 2.37
    model = ForwardSVMSelector(3, kernel="rbf").fit(X[:600], y[:600])
    assert sorted(model.selected_) == [5, 100, 200]
    assert model.score(X[600:], y[600:]) > 0.93
    assert ForwardSVMSelector(3).fit(X[:600], y[:600]).score(X[600:], y[600:]) < 0.65


def test_rbf_finds_clusters_of_several_classes():
    X, y = make_classification(
        700, 150, n_informative=4, n_redundant=0, n_classes=3, n_clusters_per_class=3,
        class_sep=2, shuffle=False, random_state=0,
    )  # fmt: skip
    assert sorted(ForwardSVMSelector(4, kernel="rbf").fit(X, y).selected_) == [0, 1, 2, 3]


def test_the_rbf_classifier_is_scikit_learns_svc_on_the_picks():
    X, y, _ = planted(n=150, d=40)
    model = ForwardSVMSelector(4, kernel="rbf", C=2.0).fit(X, y)
    z = scale(model.transform(X))
    peer = SVC(C=2.0, gamma=model.classifier_.gamma, class_weight="balanced", tol=1e-8).fit(z, y)
    assert_allclose(model.decision_function(X), peer.decision_function(z), atol=1e-5)
    assert not hasattr(model, "coef_")


def test_the_series_follows_the_exact_score():
    # A fit shows no column's score, here or in the next test.
    rng = np.random.default_rng(0)
    points, duals, z = (
        rng.normal(size=(80, 30)) / 4,
        rng.normal(size=(1, 80)),
        rng.normal(size=(80, 20)),
    )
    query = KernelQuery(0, None, None, 1, 1, np.arange(80), points, duals)
    distances = ((points[:, None] - points) ** 2).sum(axis=2)
    pairs = np.exp(-query.gamma * distances) * duals.T * duals * (1 - np.eye(80))
    exact = [(pairs * np.exp(-query.gamma * (x[:, None] - x) ** 2)).sum() for x in z.T]
    exact = np.array(exact) / np.abs(pairs).sum()
    assert_allclose([query.exact_score(x) for x in z.T], exact, atol=1e-6)
    assert_allclose(query.series_scores(z), exact, atol=3e-4)


def test_importances_are_the_slopes_of_the_objective():
    rng = np.random.default_rng(0)
    points, duals = rng.normal(size=(80, 5)), rng.normal(size=(1, 80))
    query = KernelQuery(0, None, None, 1, 1, np.arange(80), points, duals)
    energies = [
        (duals @ rbf_kernel(points * np.sqrt(1 - fade), gamma=query.gamma) @ duals.T).item()
        for fade in [0, *1e-6 * np.eye(5)]
    ]
    slopes, importances = energies[0] - np.array(energies[1:]), query.importances()
    assert_allclose(importances / np.abs(importances).max(), slopes / np.abs(slopes).max(), 1e-3)


def clusters(seed):
    """Columns 0 to 9 matter, but a cluster at each corner of a cube leaves them little alone."""
    return make_classification(
        400, 300, n_informative=4, n_redundant=6, n_clusters_per_class=8,
        class_sep=2, shuffle=False, random_state=seed,
    )  # fmt: skip


def ring(seed):
    X = np.random.default_rng(seed).normal(size=(900, 200))
    return X, (X[:, [7, 73, 139]] ** 2).sum(axis=1) > 2.37


@pytest.mark.parametrize("seed", range(6))
def test_noise_that_enters_early_leaves_again(seed):
    assert ForwardSVMSelector(8, kernel="rbf").fit(*clusters(seed)).selected_.max() < 10


@pytest.mark.parametrize("seed", range(3))
def test_noise_that_fills_spare_places_is_ranked_last(seed):
    picks = ForwardSVMSelector(16, kernel="rbf").fit(*clusters(seed)).selected_
    assert sorted(picks[:10]) == list(range(10))


def test_cross_validation_keeps_no_early_noise():
    model = ForwardSVMSelectorCV(14, cv=3, kernel="rbf").fit(*clusters(1))
    assert model.selected_.max() < 10
    assert all(picks[:8].max() < 10 for picks in model.fold_selected_)


def test_a_forced_column_is_not_swapped_out():
    picks = ForwardSVMSelector(8, kernel="rbf", forced=[200]).fit(*clusters(0)).selected_
    assert (picks[0], len(picks)) == (200, 9)
    assert picks[1:].max() < 10


@pytest.mark.parametrize("max_iter", [1, 2, 3])
def test_the_last_round_completes_the_selection(max_iter):
    model = ForwardSVMSelector(8, kernel="rbf", max_iter=max_iter).fit(*clusters(0))
    assert (model.n_iter_, len(set(model.selected_))) == (max_iter, 8)


@pytest.mark.parametrize(("rows", "weight"), [(1, 1e4), (1, 1e12), (1, 1e30), (5, 1e12)])
@pytest.mark.parametrize("seed", range(2))
def test_a_few_heavy_weights_do_not_hide_the_other_rows(seed, rows, weight):
    X, y = ring(seed)
    weights = np.where(np.arange(400) < rows, weight, 1)
    model = ForwardSVMSelector(3, kernel="rbf").fit(X[:400], y[:400], sample_weight=weights)
    assert sorted(model.selected_) == [7, 73, 139]
    assert model.score(X[:rows], y[:rows]) == 1
    assert model.score(X[400:], y[400:]) > 0.9


def test_an_outlier_of_little_weight_does_not_overflow():
    X, y = ring(0)
    weights = np.ones(400)
    X[101:105] *= 1e9
    weights[101:105] = 1e-30
    model = ForwardSVMSelector(3, kernel="rbf").fit(X[:400], y[:400], sample_weight=weights)
    assert sorted(model.selected_) == [7, 73, 139]


@pytest.mark.parametrize("heavy", [1, 1e12])
def test_swaps_depend_on_neither_blocks_nor_workers(heavy, request, scheduler_address):
    (X, y), weights = clusters(0), np.r_[heavy, np.ones(399)]
    X[:, 290:] = X[:, :10]
    model = ForwardSVMSelector(8, kernel="rbf")
    expected = model.fit(X, y, sample_weight=weights).selected_
    request.getfixturevalue("small_blocks")
    assert_array_equal(model.fit(X, y, sample_weight=weights).selected_, expected)
    with Client(scheduler_address):
        assert_array_equal(model.fit(X, y, sample_weight=weights).selected_, expected)
