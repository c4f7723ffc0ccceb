"""The claims of US 8,756,174, each checked against a plain restatement of the method."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from distsel import ForwardSVMSelector
from distsel.svm import _literal
from tests.selectors.test_svm import minimise, planted

C = 0.01


@pytest.fixture
def subsets(monkeypatch):
    """Every subset that a literal strategy trains an SVM on."""
    # The claims are about each round's subset, and a fitted selector has only their sizes.
    seen, train_on = [], _literal.RerankSearch.train_on

    def record(self, columns, fetch):
        seen.append(columns)
        return train_on(self, columns, fetch)

    monkeypatch.setattr(_literal.RerankSearch, "train_on", record)
    return seen


def fit(X, y, k=None, **options):
    return ForwardSVMSelector(k, C=C, class_weight=None, **options).fit(X, y)


def alpha_and_quality(X, y, subset):
    signs = 2 * y - 1
    _, scores = minimise(X[:, subset], signs, np.full(len(y), C))
    alpha = 2 * C * np.maximum(0, 1 - signs * scores)
    return alpha, ((alpha * signs) @ X / X.std(axis=0) / alpha.sum()) ** 2


def test_claim_1_each_round_ranks_all_features_and_keeps_a_smaller_subset(subsets):
    X, y, _ = planted()
    model = fit(X, y, 4, strategy="rerank")
    assert list(model.subset_sizes_[1:]) == [64, 32, 16, 8, 4]
    for before, after in itertools.pairwise(subsets):
        _, quality = alpha_and_quality(X, y, before)
        assert set(after) == set(np.argsort(-quality)[: len(after)])
    assert not set(subsets[2]) <= set(subsets[1])
    assert model.n_passes_ == 5


@pytest.mark.parametrize("max_iter", [1, 2, 3])
def test_claims_2_and_3_a_counter_bounds_the_rounds(max_iter, subsets):
    model = fit(*planted()[:2], 4, strategy="rerank", max_iter=max_iter)
    assert model.n_iter_ == len(subsets) - 1 == max_iter


@pytest.mark.parametrize("strategy", ["rerank", "shrink"])
def test_claims_4_5_13_14_16_17_a_threshold_keeps_the_features_above_it(strategy, subsets):
    X, y, _ = planted()
    model = fit(X, y, strategy=strategy, threshold=0.03)
    _, quality = alpha_and_quality(X, y, subsets[0])
    assert sorted(model.selected_) == list(np.flatnonzero(quality > 0.03)) != []


def test_claims_6_11_18_quality_is_the_correlation_weighted_by_one_alpha_per_sample(subsets):
    X, y, _ = planted()
    model = fit(X + 100, y, 4, strategy="rerank")
    alpha, quality = alpha_and_quality(X, y, subsets[-2])
    assert_allclose(model.alpha_, alpha, atol=1e-7)
    assert_allclose(model.feature_quality_, quality, rtol=1e-3, atol=1e-6)
    assert_array_equal(model.selected_, np.argsort(-quality)[:4])


def test_the_scale_of_quality_depends_neither_on_n_nor_on_c():
    X, y, _ = planted(d=50)
    correlations = np.corrcoef(X.T, y)[-1, :-1] ** 2
    for copies, cost in [(1, 0.001), (4, 10.0)]:
        model = ForwardSVMSelector(1, C=cost, max_iter=1).fit(
            np.tile(X, (copies, 1)), np.tile(y, copies)
        )
        assert_allclose(model.feature_quality_, correlations, rtol=0.05)


@pytest.mark.parametrize("d", [50, 3000])
def test_claims_7_8_20_the_first_subset_is_random_and_a_hundredth_at_most(d, subsets):
    X, y, _ = planted(d=d)
    for seed in (0, 0, 1):
        fit(X, y, 40, strategy="rerank", max_iter=1, random_state=seed)
    first, again, other = subsets[::2]
    assert len(first) == max(d // 100, 1)
    assert list(first) == list(again) != list(other)


def test_claim_9_the_samples_may_be_images():
    digits = load_digits()
    pair = np.isin(digits.target, [0, 1])
    X, y = digits.data[pair], digits.target[pair]
    assert fit(X[::2], y[::2], 8, strategy="shrink").score(X[1::2], y[1::2]) > 0.97


@pytest.mark.parametrize("strategy", ["rerank", "shrink", "swap"])
def test_claims_10_12_19_a_linear_svm_on_the_picks_classifies_new_data(strategy):
    X, y, _ = planted(n=400)
    model = fit(X[:300], y[:300], 5, strategy=strategy)
    _, scores = minimise(X[:300, model.selected_], 2 * y[:300] - 1, np.full(300, C))
    assert_allclose(model.decision_function(X[:300]), scores, atol=1e-5)
    linear = X[300:] @ model.coef_[0] + model.intercept_
    assert_array_equal(model.predict(X[300:]), linear > 0)


def test_claims_12_and_15_later_rounds_rank_only_the_survivors(subsets):
    X, y, columns = planted()
    model = fit(X, y, 5, strategy="shrink")
    for before, after in itertools.pairwise(subsets[1:]):
        _, quality = alpha_and_quality(X, y, before)
        assert set(after) == set(before[np.argsort(-quality[before])[: len(after)]])
    assert (model.n_iter_, model.n_passes_) == (5, 1)
    assert sorted(model.selected_) == sorted(columns)
