import itertools

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from distsel import FeatureMatrix, ForwardSVMSelector, open_matrix
from distsel.engine import MemoryPlanError
from tests.any_estimator import SEVERAL_POOLS, AnyEstimatorCases, counts
from tests.engine.test_job import Counting


class TestAnyEstimator(AnyEstimatorCases):
    estimator = ForwardSVMSelector(6)
    width = SEVERAL_POOLS
    grid = {"n_features_to_select": [2, 3]}  # noqa: RUF012


@parametrize_with_checks([ForwardSVMSelector(), ForwardSVMSelector(strategy="shrink")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def planted(n=300, d=3000, k=5, seed=0):
    rng = np.random.default_rng(seed)
    X, columns = rng.normal(size=(n, d)), rng.choice(d, k, replace=False)
    return X, (X[:, columns].sum(axis=1) + 0.3 * rng.normal(size=n) > 0).astype(int), columns


def minimise(X, signs, costs):
    """The SVM's objective and weights on standardised columns, by a general-purpose optimiser."""
    A = np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / X.std(axis=0)])

    def objective(w):
        slack = np.maximum(0, 1 - signs * (A @ w))
        gradient = np.r_[0, w[1:]] - 2 * (costs * slack * signs) @ A
        return w[1:] @ w[1:] / 2 + costs @ slack**2, gradient

    found = optimize.minimize(objective, np.zeros(A.shape[1]), jac=True, options={"gtol": 1e-10})
    return found.fun, A @ found.x


@given(
    seed=st.integers(0, 999),
    C=st.sampled_from([0.001, 0.1, 10, 1000]),
    n_classes=st.integers(2, 4),
    n=st.integers(12, 60),
)
def test_the_classifier_is_the_exact_svm_on_the_picks(seed, C, n_classes, n):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n, 30)) * rng.uniform(0.1, 50, 30) + 7, np.arange(n) % n_classes
    model = ForwardSVMSelector(8, C=C, class_weight={0: 3.0}).fit(X, y)
    _, scores = minimise(X[:, model.selected_], np.where(y == 1, 1, -1), C * np.where(y, 1, 3))
    ours = model.decision_function(X)
    assert_allclose(ours if n_classes == 2 else ours[:, 1], scores, atol=2e-4)
    assert_allclose(np.squeeze(X @ model.coef_.T + model.intercept_), ours)


def test_swaps_reach_the_best_subset_where_greedy_steps_do_not():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 8))
    y = (X[:, 1] + X[:, 2] > 0).astype(int)
    X[:, 0] = X[:, 1] + X[:, 2] + 0.7 * rng.normal(size=400)
    pairs = itertools.combinations(range(8), 2)
    best = min(pairs, key=lambda pair: minimise(X[:, pair], 2 * y - 1, np.full(400, 0.1))[0])
    assert ForwardSVMSelector(1, C=0.1).fit(X, y).selected_ == [0]
    assert sorted(ForwardSVMSelector(2, C=0.1).fit(X, y).selected_) == list(best) == [1, 2]


def test_planted_features_are_found_in_few_passes_and_ordered_by_importance():
    X, _, _ = planted(n=600)
    y = X[:, [2000, 5, 900]] @ [4, 2, 1] > 0
    model = ForwardSVMSelector(5).fit(X, y)
    assert list(model.selected_[:3]) == [2000, 5, 900]
    assert model.n_passes_ <= 4


def test_many_classes_get_a_feature_for_each():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(350, 2000)), np.arange(350) % 7
    X[np.arange(350), 100 * y] += 4
    model = ForwardSVMSelector(7).fit(X[:280], y[:280])
    assert sorted(model.selected_) == list(range(0, 700, 100))
    assert model.score(X[280:], y[280:]) > 0.9
    assert model.alpha_.shape == (7, 280)


@given(seed=st.integers(0, 999), block=st.integers(500, 50_000), threads=st.integers(1, 3))
def test_picks_and_their_order_do_not_depend_on_blocks_even_with_many_ties(seed, block, threads):
    rng = np.random.default_rng(seed)
    X, y = (rng.random((30, 1500)) < 0.06).astype(np.uint8), np.arange(30) % 2
    expected = ForwardSVMSelector(8).fit(X.astype(float), y).selected_
    with dask.config.set({"distsel.block-size": block, "num_workers": threads}):
        for given_X in (X, sparse.csr_array(X)):
            assert_array_equal(ForwardSVMSelector(8).fit(given_X, y).selected_, expected)


@pytest.mark.parametrize("strategy", ["swap", "rerank", "shrink"])
def test_of_identical_columns_the_first_is_chosen(strategy):
    X, y, _ = planted(d=400)
    X[:, [31, 200, 399]] = (y + 0.3 * X[:, 0])[:, None]
    assert ForwardSVMSelector(1, strategy=strategy, max_iter=1).fit(X, y).selected_ == [31]


def test_one_of_many_near_copies_is_chosen_beside_weaker_features():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 100)), np.arange(60) % 2
    X[:, :31] = (X[:, 0] + 2.5 * y)[:, None] + 0.1 * X[:, :31]
    X[:, 50:54] += 1.5 * y[:, None]
    picks = np.sort(ForwardSVMSelector(5).fit(X, y).selected_)
    assert picks[0] < 31
    assert list(picks[1:]) == [50, 51, 52, 53]


@pytest.mark.parametrize("n", [100, 600])
@pytest.mark.parametrize("spread", [0.05, 0.15, 0.3])
def test_correlated_runs_take_at_most_twice_the_passes(n, spread):
    rng = np.random.default_rng(0)
    causes, independent = rng.normal(size=(n, 20)), rng.normal(size=(n, 8000))
    y = causes.sum(axis=1) > 0
    runs = np.repeat(causes, 400, axis=1) + spread * independent
    independent[:, ::400] = causes
    model = ForwardSVMSelector(20).fit(runs, y)
    if spread < 0.2:
        assert len(set(model.selected_ // 400)) == 20
    assert model.n_passes_ <= 2 * ForwardSVMSelector(20).fit(independent, y).n_passes_


def test_near_copies_scattered_over_the_matrix_do_not_crowd_out_the_rest():
    rng = np.random.default_rng(0)
    causes, cause = rng.normal(size=(400, 20)), rng.permutation(8000) % 20
    X = causes[:, cause] + 0.1 * rng.normal(size=(400, 8000))
    assert len(set(cause[ForwardSVMSelector(20).fit(X, causes.sum(axis=1) > 0).selected_])) == 20


def test_near_copies_fill_a_selection_that_has_nothing_else():
    X, y, _ = planted(n=50, d=2000)
    model = ForwardSVMSelector(12).fit(y[:, None] + 0.01 * X, y)
    assert len(set(model.selected_)) == 12
    assert model.n_passes_ <= 3


def test_a_rare_class_is_separated():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 500)), np.arange(3000) % 50 == 0
    X[y, 10:13] += 2
    model = ForwardSVMSelector(3).fit(X[:1500], y[:1500])
    assert sorted(model.selected_) == [10, 11, 12]
    assert balanced_accuracy_score(y[1500:], model.predict(X[1500:])) > 0.88


@pytest.mark.parametrize("strategy", ["swap", "rerank", "shrink"])
def test_asking_for_too_many_gives_all_usable_columns_and_a_warning(strategy):
    X, y = counts(d=45)
    X[:, 0], X[:, 1] = 5, np.nan
    with pytest.warns(UserWarning, match="Only 43 of the 45"):
        model = ForwardSVMSelector(100, strategy=strategy).fit(X, y)
    assert sorted(model.selected_) == list(range(2, 45))


@pytest.mark.parametrize("strategy", ["swap", "rerank", "shrink"])
@pytest.mark.parametrize(("k", "max_iter"), [(30, 1), (30, 2), (1300, 1)])
def test_the_iteration_cap_still_gives_the_count_asked_for(strategy, k, max_iter):
    X, y, _ = planted(n=40)
    model = ForwardSVMSelector(k, strategy=strategy, max_iter=max_iter).fit(X, y)
    assert model.n_iter_ <= max_iter
    assert len(set(model.selected_)) == k


def test_a_threshold_stops_the_search_at_the_noise():
    X, y, columns = planted(n=2000, d=500)
    assert sorted(ForwardSVMSelector(threshold=0.03).fit(X, y).selected_) == sorted(columns)
    assert len(ForwardSVMSelector(2, threshold=0.03).fit(X, y).selected_) == 2
    with pytest.warns(UserWarning, match="No feature"):
        model = ForwardSVMSelector(threshold=0.9).fit(X, y)
    assert model.transform(X).shape == (2000, 0)
    assert len(set(model.predict(X))) == 1


def test_the_count_defaults_to_ten_and_may_be_a_fraction():
    X, y = counts()
    assert len(ForwardSVMSelector().fit(X, y).selected_) == 10
    assert len(ForwardSVMSelector(0.25).fit(X, y).selected_) == 15


def test_predict_and_transform_read_only_the_chosen_columns():
    X, y, _ = planted()
    model, source = ForwardSVMSelector(5).fit(X, y), Counting(X)
    assert_array_equal(model.predict(FeatureMatrix(source)), model.predict(X))
    assert_array_equal(model.transform(FeatureMatrix(source)), X[:, model.get_support()])
    assert source.cells_read == 2 * 5 * len(X)


def test_a_streamed_matrix_is_read_once_a_pass():
    X, y, _ = planted(d=12_000)
    source = Counting(X)
    with dask.config.set({"distsel.memory-limit": "5MB"}):
        model = ForwardSVMSelector(5, counts=False).fit(FeatureMatrix(source), y)
    assert_array_equal(model.selected_, ForwardSVMSelector(5, counts=False).fit(X, y).selected_)
    assert 1 < source.cells_read / X.size <= model.n_passes_


def test_transform_keeps_the_kind_of_its_input():
    X, y = counts()
    model = ForwardSVMSelector(3).fit(X, y)
    assert sparse.issparse(model.transform(sparse.csr_array(X)))
    assert isinstance(model.transform(da.from_array(X, chunks=10)), da.Array)
    assert model.transform(X.astype("i1")).dtype == "i1"
    assert np.isnan(model.transform(open_matrix(np.full((1, 60), -1, "i1"), missing=-1))).all()
    frame = pd.DataFrame(X).add_prefix("g")
    chosen = model.set_output(transform="pandas").fit_transform(frame, y)
    pd.testing.assert_frame_equal(chosen, frame[["g3", "g17", "g41"]])


def test_a_pool_beyond_the_drivers_memory_is_refused():
    X, y, _ = planted()
    with (
        dask.config.set({"distsel.memory-limit": "1MB"}),
        pytest.raises(MemoryPlanError, match="on the driver"),
    ):
        ForwardSVMSelector(200).fit(X, y)


def test_a_word_is_not_judged_by_the_one_document_that_repeats_it():
    rng = np.random.default_rng(0)
    y = np.arange(1000) % 2
    X = rng.poisson(0.5, (1000, 40)).astype(float)
    X[:, 7] = y * (rng.random(1000) < 0.5) * np.ceil(rng.pareto(1.5, 1000))
    X[:, 20] += 0.4 * y
    assert np.corrcoef(X[:, 7], y)[0, 1] < np.corrcoef(X[:, 20], y)[0, 1]
    assert ForwardSVMSelector(1).fit(X, y).selected_ == [7]
