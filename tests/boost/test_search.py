"""Every round's stump is the one that brute force finds."""

import dask
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from distsel import StumpBoostClassifier

KINDS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "counts": lambda rng, n: rng.poisson(1.0, n),
    "wide counts": lambda rng, n: rng.integers(-300, 300, n),
    "rounded": lambda rng, n: rng.normal(size=n).round(1),
    "mostly zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.3),
    "heavy tails": lambda rng, n: rng.lognormal(0, 8, n),
    "clusters": lambda rng, n: rng.normal(size=n) + 1e4 * rng.integers(0, 3, n),
    "adjacent": lambda rng, n: 1 + 2.0**-23 * rng.integers(0, 4, n),
    "constant": lambda rng, n: np.full(n, 0.3),
}


def mixed_columns(rng, n, d):
    makers = list(KINDS.values())
    columns = [makers[rng.integers(len(makers))](rng, n) for _ in range(d)]
    X = np.column_stack(columns).astype(np.float32)
    X[:, rng.integers(d)] = X[:, rng.integers(d)]
    return X


def column_errors(x, y, weights):
    """The error at every gap between distinct values, and the value below each gap."""
    return errors_by_rank(*np.unique(x, return_inverse=True), y, weights)


def errors_by_rank(values, ranks, y, weights):
    by_class = np.array([np.bincount(ranks, weights * (y == k)) for k in range(y.max() + 1)])
    left, values = by_class.cumsum(axis=1)[:, :-1], values[:-1]
    right = by_class.sum(axis=1, keepdims=True) - left
    if len(by_class) == 2:
        return 1 - (left + right[::-1]).max(axis=0), values
    return 1 - left.max(axis=0) - right.max(axis=0), values


def assert_rounds_are_exact(model, X, y, sample_weight, allowed=None):
    """Follow the model's rounds with textbook weights, and search each by brute force."""
    X, y, weights = (a[sample_weight > 0] for a in (X.astype(float), y, sample_weight))
    present = ~np.isnan(X)
    means = (weights @ np.nan_to_num(X)) / np.maximum(weights @ present, 1e-300)
    # Rounding must not set the missing cells of a constant column apart.
    means = np.fmin(np.fmax(means, np.fmin.reduce(X)), np.fmax.reduce(X))
    X = np.where(present, X, means)
    y = np.unique(y, return_inverse=True)[1]
    n_classes = y.max() + 1
    weights = weights / np.bincount(y, weights)[y] / n_classes
    stumps, allowed = model.stumps_, range(X.shape[1]) if allowed is None else allowed
    ranked = {j: np.unique(X[:, j], return_inverse=True) for j in allowed}
    for t in range(len(stumps) + (model.stop_reason_ == "no stump beats chance")):
        found = {j: errors_by_rank(*ranked[j], y, weights) for j in allowed}
        least = min(errors.min(initial=1) for errors, _ in found.values())
        if t == len(stumps):
            assert least > 1 - 1 / n_classes - 2e-9
            break
        is_left = X[:, stumps.features[t]] <= stumps.thresholds[t]
        wrong = np.where(is_left, *stumps.leaves[t]) != y
        assert_allclose([weights @ wrong, stumps.errors[t]], least, atol=1e-10)
        feature = min(j for j in allowed if found[j][0].min(initial=1) < least + 1e-13)
        assert stumps.features[t] <= feature
        if stumps.features[t] == feature:
            errors, values = found[feature]
            assert X[is_left, feature].max() <= values[errors < least + 1e-13][0]
        if wrong.any():
            alpha = np.log((1 - least) / least * (n_classes - 1))
            assert_allclose(stumps.weights[t], alpha, atol=1e-6)
            weights = weights * np.exp(alpha * wrong)
            weights /= 2 * np.bincount(y, weights)[y] if model.rebalance else weights.sum()


@settings(max_examples=100)
@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([6, 15, 40, 150]),
    d=st.integers(1, 25),
    n_classes=st.sampled_from([2, 2, 3, 5]),
    holes=st.sampled_from([0, 0, 0.2]),
    weighted=st.booleans(),
    rebalance=st.booleans(),
    form=st.sampled_from([np.asarray, np.asfortranarray, sparse.csc_array]),
    block_size=st.sampled_from([500, None]),
)
def test_each_stump_has_the_least_error(
    either_search, seed, n, d, n_classes, holes, weighted, rebalance, form, block_size
):
    rng = np.random.default_rng(seed)
    X, y = mixed_columns(rng, n, d), rng.integers(0, n_classes, n)
    X[rng.random(X.shape) < holes] = np.nan
    weights = rng.integers(0, 4, n) * 0.5 if weighted else np.ones(n)
    y[:2], weights[:2] = [0, 1], 1
    model = StumpBoostClassifier(12, multi_class="samme", rebalance=rebalance and n_classes == 2)
    with dask.config.set({"distsel.block-size": block_size, "num_workers": 2}):
        model.fit(form(X), y, weights)
    assert_rounds_are_exact(model, X, y, weights)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_long_columns_and_uneven_weights_stay_exact(either_search, form):
    rng = np.random.default_rng(0)
    X = np.column_stack([make(rng, 700) for make in KINDS.values()]).astype(np.float32)
    y = X[:, 0] + X[:, 3] + X[:, 4] > 0
    weights = rng.lognormal(0, 2, 700)
    assert_rounds_are_exact(StumpBoostClassifier(25).fit(form(X), y, weights), X, y, weights)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_the_screen_keeps_exactly_the_columns_below_its_error(either_search, form):
    rng = np.random.default_rng(1)
    X, y = mixed_columns(rng, 100, 80), np.arange(100) % 2
    errors = np.array([column_errors(x, y, np.full(100, 0.01))[0].min(initial=1) for x in X.T])
    assert np.isclose(errors, 0.4).any()
    allowed = np.flatnonzero(errors < 0.4 - 1e-9)
    model = StumpBoostClassifier(10, screen_error=0.4).fit(form(X), y)
    assert model.n_features_searched_ == len(allowed)
    assert_rounds_are_exact(model, X, y, np.ones(100), allowed)


@pytest.mark.parametrize(("n", "d", "n_classes"), [(2500, 240, 2), (2500, 240, 4), (70_001, 30, 2)])
def test_pruning_a_large_matrix_leaves_the_stumps_of_least_error(n, d, n_classes):
    rng = np.random.default_rng(2)
    X = mixed_columns(rng, n, d)
    y = (rng.integers(0, n_classes, n) + (X[:, :9] > 0).sum(axis=1) // 4) % n_classes
    model = StumpBoostClassifier(30, multi_class="samme").fit(X, y)
    assert_rounds_are_exact(model, X, y, np.ones(n))


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("share_of_zeros", [0, 0.4])
def test_values_that_differ_in_their_last_bits_are_put_in_order(
    either_search, form, share_of_zeros
):
    rng = np.random.default_rng(3)
    X = rng.choice([-1.0, 1.0], (200, 6)) * (1 + 2.0**-52 * rng.integers(0, 90, (200, 6)))
    X[rng.random(X.shape) < share_of_zeros] = 0
    y = (X[:, 1] > 1 + 1e-14) ^ (X[:, 4] < -1 - 1e-14) ^ (rng.random(200) < 0.1)
    assert_rounds_are_exact(StumpBoostClassifier(15).fit(form(X), y), X, y, np.ones(200))


@pytest.mark.parametrize(
    "pair",
    [
        np.float32([1, np.nextafter(np.float32(1), np.float32(2))]),
        np.array([np.nextafter(1, 0), 1]),
        np.array([0, 5e-324]),
        np.array([1.6e308, 1.7e308]),
        np.array([-1.7e308, 1.7e308]),
        np.float32([-3e38, 3e38]),
        np.array([2**24, 2**24 + 1], np.int32),
    ],
)
def test_the_threshold_separates_neighbouring_and_extreme_values(either_search, pair):
    y = np.arange(40) % 2
    model = StumpBoostClassifier().fit(pair[y, None], y)
    assert_array_equal(model.predict(pair[y, None]), y)
