"""Trees are those that brute force grows, wherever the columns are."""

import dask
import numpy as np
import pytest
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import distsel
from distsel import CascadeClassifier, StumpBoostClassifier
from tests.boost.test_estimator import assert_same_stumps, noisy
from tests.boost.test_search import column_errors, mixed_columns


def balanced(weights, y):
    totals = np.bincount(y, weights)
    return np.divide(weights, totals[y] * np.count_nonzero(totals), 0 * weights, where=weights > 0)


def least_error(X, y, weights):
    return min(column_errors(x, y, weights)[0].min(initial=1) for x in X.T)


def leaves_of(model, X, y, weights, node, depth=1):
    """Check a node and those below it. Yields each leaf's weights, class and vote."""
    trees, shares = model.stumps_, balanced(weights, y)
    is_left = X[:, trees.features[node]] <= trees.thresholds[node]
    error = column_errors(1.0 - is_left, y, shares)[0]
    assert_allclose(error, least_error(X, y, shares), atol=1e-9)
    for side, inside in enumerate([is_left, ~is_left]):
        below = weights * inside
        shares, n_classes = balanced(below, y), len(set(y[below > 0]))
        noise = np.sqrt(n_classes * np.log(X.shape[1]) * (shares @ shares))
        may_split = depth < model.max_depth and n_classes > 1
        gain = 1 - least_error(X, y, shares) - (1 + noise) / n_classes if may_split else -1
        if ahead := trees.children[node, side]:
            assert gain > 0
            yield from leaves_of(model, X, y, below, node + ahead, depth + 1)
        else:
            assert gain < 1e-8
            yield below, trees.leaves[node, side], trees.votes[node, side]


@pytest.mark.filterwarnings("ignore:These classes have under")
@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([12, 60, 150]),
    d=st.integers(2, 12),
    n_classes=st.sampled_from([2, 2, 3]),
    depth=st.sampled_from([2, 2, 4]),
    form=st.sampled_from([np.asarray, sparse.csc_array]),
)
def test_each_node_is_the_best_and_each_leaf_votes_by_its_odds(
    either_search, seed, n, d, n_classes, depth, form
):
    rng = np.random.default_rng(seed)
    X = mixed_columns(rng, n, d)
    y = ((X[:, :3] > np.median(X[:, :3], axis=0)).sum(axis=1) + (rng.random(n) < 0.1)) % n_classes
    y[:n_classes], given_weights = range(n_classes), rng.integers(1, 4, n) * 1.0
    with dask.config.set({"distsel.block-size": 500, "num_workers": 2}):
        model = StumpBoostClassifier(4, max_depth=depth).fit(form(X), y, given_weights)
    weights, votes, X = balanced(given_weights, y), np.zeros((n, n_classes)), X.astype(float)
    roots = model.stumps_.sizes.cumsum() - model.stumps_.sizes
    for root, error in zip(roots, model.estimator_errors_, strict=True):
        prior, exponents, wrong = weights @ weights, np.zeros(n), 0
        for inside, named, vote in leaves_of(model, X, y, weights, root):
            totals = np.bincount(y, inside)
            hits, misses = totals.max(), totals.sum() - totals.max()
            odds = (hits + prior) / (misses / (n_classes - 1) + prior)
            wanted = (0.3 if error else 1) * np.log(odds)
            assert_allclose([totals[named], vote], [hits, wanted], atol=1e-9)
            votes[inside > 0, named] += vote
            exponents += (inside > 0) * vote * (1 / n_classes - (y == named))
            wrong += misses
        assert_allclose(error, wrong, atol=1e-9)
        weights = weights * np.exp(exponents) / (weights @ np.exp(exponents))
    expected = votes if n_classes > 2 else (votes[:, 1] - votes[:, 0]) / 2
    assert_allclose(model.decision_function(form(X)), expected, atol=1e-7)


def test_a_perfect_tree_on_few_rows_is_not_certain():
    X, y = np.arange(10.0)[:, None], np.arange(10) >= 5
    # Each leaf has five rows of its class, and the prior adds one of each class.
    probabilities = StumpBoostClassifier(max_depth=2).fit(X, y).predict_proba([[0], [9]])
    assert_allclose(probabilities[:, 1], [1 / 7, 6 / 7])


def test_a_tree_tells_what_no_sum_of_stumps_can():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (5, 1))
    y = X[:, 0] ^ X[:, 1]
    assert StumpBoostClassifier().fit(X, y).stop_reason_ == "no stump beats chance"
    model = StumpBoostClassifier(max_depth=2).fit(X, y)
    assert (model.stop_reason_, model.features_.tolist()) == ("zero error", [0, 1, 1])
    assert_array_equal(model.predict(X), y)
    assert_allclose(model.feature_importances_, [1 / 3, 2 / 3])


@pytest.mark.parametrize(
    "model", [StumpBoostClassifier(max_depth=2), CascadeClassifier(max_depth=2)]
)
def test_constant_columns_give_no_tree(either_search, model):
    model = clone(model).fit(np.ones((20, 3)), np.arange(20) % 2)
    assert len(model.features_) == 0
    assert len(model.predict(np.ones((2, 3)))) == 2


@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_layout_blocks_and_workers_leave_the_trees_as_they_are(
    n_classes, request, scheduler_address
):
    X, y = noisy(200, 60, n_classes)
    X[abs(X) < 0.6], X[X > 3.5] = 0, np.nan
    expected = StumpBoostClassifier(10, max_depth=3).fit(X, y)
    assert len(expected.features_) > 15
    filled = np.where(np.isnan(X), np.nanmean(X.astype(float), axis=0), X)
    assert_array_equal(clone(expected).fit(filled, y).features_, expected.features_)
    assert_array_equal(expected.decision_function(filled), expected.decision_function(X))
    request.getfixturevalue("in_passes")
    X = np.nan_to_num(X)
    expected.fit(X, y)
    with dask.config.set({"distsel.block-size": 4000, "num_workers": 3}):
        assert_same_stumps(clone(expected).fit(sparse.csr_array(X), y), expected)
        if n_classes == 2:
            with Client(scheduler_address):
                assert_same_stumps(clone(expected).fit(X, y), expected)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (StumpBoostClassifier(8, max_depth=2, rebalance=True, n_iter_no_change=5), 2),
        (StumpBoostClassifier(8, max_depth=2, verbose=True), 4),
        (CascadeClassifier(3, max_depth=2, screen_error=0.45), 2),
    ],
)
def test_trees_resume_and_are_saved(model, n_classes, fit_in_steps, tmp_path):
    X, y = noisy(300, 30, n_classes)
    expected = clone(model).fit(X, y)
    resumed = clone(model).set_params(checkpoint_dir=tmp_path)
    assert fit_in_steps(lambda: resumed.fit(X, y)) > 1
    distsel.save_model(resumed, tmp_path / "model.distsel")
    loaded = distsel.load_model(tmp_path / "model.distsel")
    assert_array_equal(loaded.decision_function(X), expected.decision_function(X))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_staged_outputs_have_a_step_for_each_tree(n_classes):
    X, y = noisy(200, 20, n_classes)
    model = StumpBoostClassifier(8, max_depth=2).fit(X, y)
    staged = list(model.staged_decision_function(X))
    assert len(staged) == len(model.estimator_weights_) == 8 < len(model.features_)
    assert_array_equal(
        staged[3], clone(model).set_params(n_estimators=4).fit(X, y).decision_function(X)
    )
    assert_array_equal(staged[-1], model.decision_function(X))


def test_a_cascade_of_trees_has_the_rates_that_it_reports():
    X = np.random.default_rng(0).normal(size=(2000, 12))
    y = (X[:, 3] > 1) & (X[:, 5] * X[:, 8] > 0)
    model = CascadeClassifier(1, max_depth=3, max_false_positive_rate=0.05, n_negatives=2000)
    passes, (stage,) = model.fit(X, y).predict(X), model.stages_
    assert_allclose(
        [passes[y].mean(), passes[~y].mean()], [stage.detection_rate, stage.false_positive_rate]
    )
    assert stage.detection_rate >= 0.995
    assert stage.stop_reason == "rates met"


@pytest.mark.parametrize("settings", [{"max_depth": 0}, {"max_depth": 9}, {"learning_rate": 0}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        StumpBoostClassifier(**settings).fit(*noisy(30, 20))
