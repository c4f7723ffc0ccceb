import tracemalloc
from unittest.mock import patch

import dask
import numpy as np
import pytest
from distributed import get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import parametrize_with_checks

import distsel
from distsel import FeatureMatrix, StumpBoostClassifier
from distsel.engine import Job
from tests.any_estimator import AnyEstimatorCases, counts
from tests.boost.sources import counting_blocks


class TestAnyEstimator(AnyEstimatorCases):
    estimator = StumpBoostClassifier(15)
    grid = {"n_estimators": [3, 10]}  # noqa: RUF012


@pytest.mark.usefixtures("in_passes")
class TestAnyEstimatorInPasses(TestAnyEstimator):
    pass


@parametrize_with_checks([StumpBoostClassifier(15)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def noisy(n=300, d=1500, n_classes=2):
    options = {"n_informative": 8, "n_classes": n_classes, "flip_y": 0.1, "random_state": 0}
    X, y = make_classification(n, d, **options)
    return X.astype(np.float32), y


def assert_same_stumps(model, expected):
    assert_array_equal(model.features_, expected.features_)
    assert_array_equal(model.thresholds_, expected.thresholds_)
    assert_array_equal(model.estimator_weights_, expected.estimator_weights_)
    assert model.stop_reason_ == expected.stop_reason_


@pytest.mark.parametrize("share", [0.3, 0.5, 0.8])
def test_it_says_one_where_the_stumps_reach_their_share_of_the_votes(share):
    X, y = noisy(d=30)
    model = StumpBoostClassifier(25, vote_threshold=share).fit(X, y)
    says_one = model.polarities_ * X[:, model.features_] < model.polarities_ * model.thresholds_
    errors, votes = model.estimator_errors_, model.estimator_weights_
    assert_allclose(votes, np.log((1 - errors) / errors))
    assert_array_equal(model.predict(X), says_one @ votes >= share * votes.sum())


def test_rebalancing_leaves_both_classes_the_same_exponential_loss():
    X = np.random.default_rng(0).normal(size=(2000, 5))
    y = (X**2).sum(axis=1) > 9
    model = StumpBoostClassifier(60, rebalance=True).fit(X, y)
    decisions = model.decision_function(X)
    assert_allclose(np.exp(-decisions[y]).mean(), np.exp(decisions[~y]).mean(), rtol=1e-6)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("n_classes", [2, 3])
def test_staged_predictions_are_those_of_shorter_fits(n_classes):
    X, y = noisy(d=30, n_classes=n_classes)
    model = StumpBoostClassifier(12).fit(X, y)
    stages = zip(model.staged_predict(X), model.staged_predict_proba(X), strict=True)
    for count, (labels, probabilities) in enumerate(stages, 1):
        shorter = StumpBoostClassifier(count).fit(X, y)
        assert_array_equal(labels, shorter.predict(X))
        assert_array_equal(probabilities, shorter.predict_proba(X))
    assert count == 12


def test_a_perfect_stump_ends_the_fit_with_a_finite_vote():
    X, y = counts()
    X[:, 20] = y
    model = StumpBoostClassifier().fit(X, y)
    assert (model.features_.tolist(), model.stop_reason_) == ([20], "zero error")
    assert np.isfinite(model.estimator_weights_).all()
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("X", [[[0, 0], [1, 1], [0, 1], [1, 0]], np.ones((4, 2))])
def test_with_no_stump_better_than_chance_the_model_is_empty(either_search, X):
    model = StumpBoostClassifier().fit(X, [0, 0, 1, 1])
    assert model.stop_reason_ == "no stump beats chance"
    assert not model.get_support().any()
    assert_allclose(model.predict_proba(X), 0.5)


def test_a_screen_that_leaves_nothing_is_dropped_and_says_so(either_search):
    X, y = noisy()
    with pytest.warns(UserWarning, match="without the screen"):
        model = StumpBoostClassifier(10, screen_error=0.01).fit(X, y)
    assert_same_stumps(model, StumpBoostClassifier(10).fit(X, y))


@pytest.mark.parametrize(
    "option", [{"screen_error": 0.4}, {"rebalance": True}, {"vote_threshold": 0.3}]
)
def test_two_class_options_are_refused_for_more_classes(option):
    with pytest.raises(ValueError, match="two classes only, but y has 3"):
        StumpBoostClassifier(**option).fit(*noisy(d=20, n_classes=3))


def test_early_stopping_keeps_the_stumps_up_to_the_best_held_out_loss():
    X, y = noisy()
    model = StumpBoostClassifier(n_iter_no_change=7, validation_fraction=0.3).fit(X, y)
    assert model.stop_reason_ == "no improvement"
    assert len(model.features_) == model.validation_losses_.argmin() + 1
    assert len(model.validation_losses_) == len(model.features_) + 7
    with pytest.raises(ValueError, match="Class 2 has one sample"):
        model.fit(X, np.append(y[1:], 2))


def test_a_rare_class_is_still_predicted():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 50)), rng.random(4000) < 0.02
    X[y, :5] += 1.5
    predicted = StumpBoostClassifier(30).fit(X[:2000], y[:2000]).predict(X[2000:])
    assert predicted[y[2000:]].mean() > 0.5 > 5 * predicted[~y[2000:]].mean()


@pytest.mark.parametrize(
    "options", [{"screen_error": 0.45, "rebalance": True}, {"n_iter_no_change": 15}]
)
def test_a_fit_resumed_after_every_round_gives_the_same_model(
    in_passes, options, tmp_path, fit_in_steps
):
    X, y = noisy()
    model = StumpBoostClassifier(30, **options)
    resumed = clone(model).set_params(checkpoint_dir=tmp_path)
    assert fit_in_steps(lambda: resumed.fit(X, y)) > 3
    assert_same_stumps(resumed, model.fit(X, y))


def test_a_pass_is_one_task_per_worker_thread_and_serves_several_rounds(client):
    X, y = noisy(d=2000)
    with dask.config.set({"distsel.block-size": 20_000}), get_task_stream(client) as tasks:
        model = StumpBoostClassifier(40).fit(X, y)
    searches = [task for task in tasks.data if task["key"].startswith("search-stumps")]
    assert 2 < len(searches) < 2 * 40
    client.close()
    assert_same_stumps(model, StumpBoostClassifier(40).fit(X, y))


def test_joined_matrices_of_different_kinds_give_the_model_of_their_values(either_search):
    rng = np.random.default_rng(0)
    calls, table = rng.integers(-1, 3, (200, 900)).astype(np.int8), rng.normal(size=(200, 80))
    words = rng.poisson(0.2, (200, 300)).astype(np.float32)
    y = (calls[:, 5] == 2) + table[:, 3] + 2 * words[:, 100] > 0.7
    parts = [distsel.open_matrix(calls, missing=-1), table, sparse.csc_array(words)]
    with dask.config.set({"distsel.block-size": 20_000}):
        model = StumpBoostClassifier(20).fit(distsel.hstack(parts), y)
    values = np.hstack([np.where(calls < 0, np.nan, calls), table, words])
    expected = StumpBoostClassifier(20).fit(values, y)
    assert {5, 903, 1080} <= set(model.features_)
    assert_array_equal(model.features_, expected.features_)
    assert_allclose(model.thresholds_, expected.thresholds_)


def test_a_matrix_whose_index_is_beyond_memory_is_indexed_once():
    X, y = noisy(n=1000, d=6000)
    expected, (source, widths) = StumpBoostClassifier(12).fit(X, y), counting_blocks(X)
    source.resident = False
    with dask.config.set({"distsel.memory-limit": X.nbytes // 4, "num_workers": 1}):
        assert_same_stumps(StumpBoostClassifier(12).fit(FeatureMatrix(source), y), expected)
    assert sum(widths) == 6000


def test_blocks_that_are_indexed_again_for_each_pass_give_the_same_model(monkeypatch):
    X, y = noisy(d=2000)
    expected, (source, widths) = StumpBoostClassifier(20).fit(X, y), counting_blocks(X)
    place, forgetful = Job.place, {"keep": False, "spill": False}
    monkeypatch.setattr(Job, "place", lambda *args, **options: place(*args, **options | forgetful))
    assert_same_stumps(StumpBoostClassifier(20).fit(FeatureMatrix(source), y), expected)
    assert sum(widths) > 2 * 2000


@pytest.mark.parametrize(
    ("n", "d", "density"), [(40, 15_000, 1), (5000, 120, 1), (70_000, 25, 1), (1000, 25_000, 0.01)]
)
def test_the_index_is_as_small_as_the_engine_is_told(n, d, density):
    rng = np.random.default_rng(0)
    if density < 1:
        X = sparse.random_array((n, d), density=density, format="csc", dtype="f4", random_state=rng)
    else:
        X = rng.normal(size=(n, d)).astype(np.float32)
    with patch.object(Job, "place", autospec=True, side_effect=Job.place) as place:
        StumpBoostClassifier(1).fit(X, np.arange(n) % 2)
    (_, source, regions, prepare), options = place.call_args
    tracemalloc.start()
    kept = [prepare(source.subset(*region), region) for region in regions]
    arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
    size = sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([arrays]).traces)
    tracemalloc.stop()
    del kept
    assert 0 < size < 1.1 * sum(options["kept_bytes"])
    assert size < (2.5 if density == 1 else 0.15) * n * d
