import tracemalloc

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from scipy.special import erf
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import distsel
from distsel import FisherDiscriminant
from distsel.engine import MemoryPlanError
from tests.any_estimator import AnyEstimatorCases


class TestAnyEstimator(AnyEstimatorCases):
    estimator = FisherDiscriminant()
    grid = {"shrinkage": ["auto", 0.9]}  # noqa: RUF012


@parametrize_with_checks([FisherDiscriminant()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def classes(n, d, c, seed=0):
    """Correlated columns in different units."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % c
    X = rng.normal(size=(n, d)) + rng.normal(size=(n, 1)) + rng.normal(size=(c, d))[y]
    return X * rng.lognormal(0, 3, d) + rng.normal(size=d), y


def explicit(X, y, shrinkage="auto", weighting=None):
    """The d x d formula: the shrinkage, and the projected rows."""
    shares = np.bincount(y) / len(y)
    means = np.array([X[y == k].mean(axis=0) for k in range(len(shares))])
    sigma = (X - means[y]).std(axis=0)
    Z, means = (X - means[y]) / sigma, means / sigma
    if shrinkage == "auto":
        shrinkage = ledoit_wolf_shrinkage(Z, assume_centered=True)
    within = (1 - shrinkage) * Z.T @ Z / len(y) + shrinkage * np.eye(len(sigma))
    between = np.zeros_like(within)
    for a, b in zip(*np.triu_indices(len(shares), 1), strict=True):
        gap = means[a] - means[b]
        distance = np.sqrt(gap @ np.linalg.solve(within, gap))
        weight = erf(distance / 8**0.5) / (2 * distance**2) if weighting else 1
        between += shares[a] * shares[b] * weight * np.outer(gap, gap)
    directions = linalg.eigh(between, within)[1][:, ::-1][:, : len(shares) - 1]
    return shrinkage, (X - X.mean(axis=0)) / sigma @ directions


def assert_same_axes(actual, desired, atol=1e-6):
    assert_allclose(actual * np.sign(np.sum(actual * desired, axis=0)), desired, atol=atol)


@given(
    n=st.integers(20, 60),
    d=st.integers(2, 90),
    c=st.integers(2, 8),
    shrinkage=st.sampled_from(["auto", 0.3, 1.0]),
    weighting=st.sampled_from([None, "apac"]),
)
def test_wide_and_tall_data_match_the_explicit_formula(n, d, c, shrinkage, weighting):
    X, y = classes(n, d, c, seed=n * d)
    with dask.config.set({"distsel.block-size": 3000, "num_workers": 3}):
        model = FisherDiscriminant(shrinkage=shrinkage, weighting=weighting).fit(X, y)
    expected, projected = explicit(X, y, shrinkage, weighting)
    assert model.shrinkage_ == pytest.approx(expected)
    assert_same_axes(model.transform(X), projected)


@pytest.mark.parametrize("shape", [(2500, 70), (70, 2500)])
@pytest.mark.parametrize("holes", [False, True])
def test_sparse_weighted_rows_are_as_dense_repeated_ones(shape, holes):
    rng = np.random.default_rng(0)
    X, y = classes(*shape, 3)
    X[:, 2:] *= rng.random((shape[0], shape[1] - 2)) < 0.03
    X[:, 0] = 1e7 + rng.normal(size=len(y))
    X[:9] = classes(9, shape[1], 3)[0] + X[0]
    if holes:
        X[rng.random(shape) < 0.005] = X[0, 0] = np.nan
    weights = rng.integers(1, 3, len(y))
    with dask.config.set({"num_workers": 2, "distsel.block-size": 30_000 if holes else None}):
        model = FisherDiscriminant().fit(sparse.csr_array(X), y, sample_weight=weights)
    filled = np.where(np.isnan(X), np.nanmean(X.repeat(weights, axis=0), axis=0), X)
    expected = FisherDiscriminant().fit(filled.repeat(weights, axis=0), y.repeat(weights))
    assert model.shrinkage_ == pytest.approx(expected.shrinkage_)
    assert_allclose(model.transform(sparse.csr_array(X)), expected.transform(filled), atol=1e-5)


@pytest.mark.parametrize("shrinkage", ["auto", None])
def test_constant_columns_change_the_route_but_not_the_model(shrinkage):
    X, y = classes(30, 29, 3)
    padded = np.hstack([X, np.full((30, 5), 0.1)])
    tall, wide = (FisherDiscriminant(shrinkage=shrinkage).fit(Z, y) for Z in (X, padded))
    assert_allclose(wide.transform(padded), tall.transform(X), rtol=1e-5, atol=1e-5)


def test_without_shrinkage_it_is_scikit_learns_discriminant():
    X, y = classes(400, 12, 4)
    model = FisherDiscriminant(shrinkage=None).fit(X[:200], y[:200])
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(X[:200], y[:200])
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-6)
    peer = LinearDiscriminantAnalysis().fit(X[:200], y[:200])
    assert linalg.subspace_angles(model.transform(X), peer.transform(X)).max() < 1e-8
    assert_allclose(model.explained_variance_ratio_, peer.explained_variance_ratio_)


def test_priors_shift_the_odds_as_in_scikit_learn():
    X, y = classes(200, 3, 4)
    y = y == 0
    model = FisherDiscriminant(shrinkage=None, priors="empirical").fit(X, y)
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-6)
    given = FisherDiscriminant(shrinkage=None, priors=[1, 1]).fit(X, y)
    assert_allclose(given.decision_function(X) - model.decision_function(X), np.log(3))
    with pytest.raises(ValueError, match="priors must be 2 positive numbers"):
        FisherDiscriminant(priors=[1, 0]).fit(X, y)


def test_pairwise_weighting_keeps_a_distant_class_from_taking_the_only_direction():
    y = np.arange(1200) % 6
    centres = np.array([[0, -12], [0, -6], [0, 0], [0, 6], [0, 12], [200, 20]])
    X = np.random.default_rng(0).normal(size=(1200, 2)) + centres[y]
    assert FisherDiscriminant(1).fit(X, y).score(X, y) < 0.6
    assert FisherDiscriminant(1, weighting="apac").fit(X, y).score(X, y) > 0.95
    plain, weighted = (FisherDiscriminant(weighting=w).fit(X, y) for w in (None, "apac"))
    assert_allclose(weighted.predict_proba(X), plain.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("shrinkage", ["auto", None, 0.5])
@pytest.mark.parametrize("copies", [1, 9])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0], [1], [1]], [0, 1, 1]),
        ([[0, 5], [1, 2]], [0, 1]),
        ([[0, 0], [1, 0.5], [0.5, 1], [9, 9]], [0, 0, 0, 1]),
        ([[0, 1], [0, -1], [5, 1], [5, -1], [10, 1], [10, -1]], [0, 0, 1, 1, 2, 2]),
    ],
)
def test_degenerate_classes_give_a_finite_model_that_fits(X, y, copies, shrinkage):
    X = np.tile(X, copies)
    model = FisherDiscriminant(shrinkage=shrinkage).fit(X, y)
    assert np.isfinite(model.transform(X)).all()
    assert np.isfinite(model.predict_proba(X)).all()
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("d", [2, 20])
def test_constant_data_gives_even_odds(d):
    model = FisherDiscriminant().fit(np.full((6, d), 0.1), [0, 1, 2] * 2)
    assert_allclose(model.predict_proba(np.ones((1, d))), 1 / 3)


def test_weights_that_sum_to_one_are_not_taken_for_a_single_row():
    X, y = load_wine(return_X_y=True)
    model = FisherDiscriminant().fit(X, y, sample_weight=np.full(len(y), 1 / len(y)))
    assert_allclose(model.transform(X), FisherDiscriminant().fit_transform(X, y), atol=1e-9)


def test_a_row_alone_is_projected_as_in_a_large_batch():
    X, y = classes(700, 900, 3)
    X = X.astype(np.float32)
    X[5, 7] = np.nan
    model = FisherDiscriminant().fit(X[:60], y[:60])
    assert_allclose(model.transform(X[5:6]), model.transform(X)[5:6])


def test_a_store_larger_than_the_budget_is_streamed(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((100, 200_000), dtype=np.float32), np.arange(100) % 2
    stored = distsel.write_matrix(tmp_path / "X.zarr", X)
    expected = FisherDiscriminant().fit_transform(X, y)
    tracemalloc.start()
    with dask.config.set({"distsel.memory-limit": "30MB", "num_workers": 1}):
        projected = FisherDiscriminant().fit_transform(stored, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_allclose(projected, expected)


def test_too_many_rows_are_refused_with_a_number_that_fits():
    X, y = classes(400, 500, 2)
    with dask.config.set({"distsel.memory-limit": 24 * 300**2, "num_workers": 1}):
        with pytest.raises(MemoryPlanError, match=r"needs 3\.66 MiB.*at most 300 rows"):
            FisherDiscriminant().fit(X, y)
        assert FisherDiscriminant().fit(X[:300], y[:300]).score(X, y) == 1


def test_too_many_components_are_refused():
    with pytest.raises(ValueError, match=r"n_components=3 .* at most 2"):
        FisherDiscriminant(3).fit(*load_wine(return_X_y=True))


def test_it_follows_a_selector_and_names_its_output():
    X, y = load_wine(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(SelectKBest(k=6), FisherDiscriminant()).set_output(transform="pandas")
    assert list(pipeline.fit_transform(X, y)) == ["fisherdiscriminant0", "fisherdiscriminant1"]
    assert pipeline.score(X, y) > 0.95
