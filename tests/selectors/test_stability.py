from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from distsel import FeatureMatrix, StabilitySelector, write_matrix
from distsel.selection._splits import half_samples
from tests.any_estimator import counts
from tests.engine.test_job import Counting
from tests.selectors.test_svm import planted

RESAMPLED = "A repeated row may be drawn without its copy, and a weighted one may not."


@parametrize_with_checks(
    [StabilitySelector(n_resamples=4, n_permutations=3)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": RESAMPLED,
        "check_sample_weight_equivalence_on_sparse_data": RESAMPLED,
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_planted_features_are_kept_and_all_halves_share_each_read():
    X, y, columns = planted(n=400, d=6000)
    source = Counting(X)
    with dask.config.set({"distsel.memory-limit": "30MB", "num_workers": 1}):
        model = StabilitySelector(n_resamples=20).fit(FeatureMatrix(source), y)
    assert sorted(model.selected_) == sorted(columns)
    assert model.p_value_ == 0.01
    assert model.cutoff_ == pytest.approx((1 + 20**2 / 6000) / 2)
    assert 1 < source.cells_read / X.size <= 2 * model.n_passes_ <= 6


@pytest.mark.parametrize("run", [1, 100])
def test_noise_gives_at_most_one_false_pick_on_average_and_large_p_values(run):
    y, models = np.arange(80) % 2, []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = np.repeat(rng.normal(size=(80, 3000 // run)), run, 1) + 0.2 * rng.normal(
            size=(80, 3000)
        )
        models.append(StabilitySelector(n_resamples=30).fit(X, y))
    assert np.mean([len(model.selected_) for model in models]) <= 1
    assert np.median([model.p_value_ for model in models]) > 0.15


def test_correlated_features_pool_their_votes():
    X, y, _ = planted(n=300, d=3000)
    X[:, :30] = (2 * y + 0.7 * X[:, -1])[:, None] + 0.2 * X[:, :30]
    model = StabilitySelector(n_resamples=40).fit(X, y)
    (kept,) = model.selected_[model.selected_ < 30]
    assert model.frequencies_[kept] == 1
    assert np.sort(model.frequencies_[:30])[-2] < 0.5
    assert {model.represented_by_.get(j, kept) for j in range(30)} == {kept}


def test_patients_with_several_samples_are_no_signal():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(30), 5)
    X, y = rng.normal(size=(30, 800))[patient] + 0.1 * rng.normal(size=(150, 800)), patient % 2
    assert StabilitySelector(n_resamples=20).fit(X, y).p_value_ == 0.01
    grouped = StabilitySelector(n_resamples=20).fit(X, y, groups=patient)
    assert grouped.p_value_ > 0.05
    assert len(grouped.selected_) <= 1


def test_every_form_and_a_cluster_give_the_same_frequencies(tmp_path, request, small_blocks):
    X, y = counts(d=300)
    selector = StabilitySelector(n_resamples=12, n_permutations=9, forced=[0])
    expected = selector.fit(X, y).frequencies_
    assert selector.selected_[0] == 0
    forms = sparse.csr_array, sparse.csc_array, pd.DataFrame, partial(da.from_array, chunks=50)
    for form in forms:
        assert_array_equal(selector.fit(form(X), y).frequencies_, expected)
    request.getfixturevalue("client")
    assert_array_equal(selector.fit(write_matrix(tmp_path / "X", X), y).frequencies_, expected)


def test_too_many_picks_for_the_bound_are_cut_down():
    with pytest.warns(UserWarning, match="picks fewer"):
        model = StabilitySelector(30, n_resamples=4).fit(*counts())
    assert model.n_picks_**2 <= 60
    assert model.cutoff_ <= 1


@given(sizes=st.lists(st.integers(2, 9), min_size=2, max_size=4), seed=st.integers(0, 99))
def test_halves_are_stratified_complements_of_whole_groups(sizes, seed):
    # The selector does not keep its halves.
    classes = np.repeat(np.arange(len(sizes)), sizes)
    groups = np.repeat(np.arange(len(classes)), 2)
    one, other = half_samples(classes[groups], groups, 2, np.random.default_rng(seed))
    assert sorted([*one, *other]) == list(range(len(groups)))
    assert not set(groups[one]) & set(groups[other])
    assert np.abs(np.bincount(classes[groups[one]]) - sizes).max() <= 1


def test_little_memory_costs_reads_but_changes_no_frequency():
    X, y, _ = planted(n=200, d=4000)
    selector = StabilitySelector(n_resamples=20, n_permutations=9)
    kept, streamed = Counting(X), Counting(X)
    expected = selector.fit(FeatureMatrix(kept), y).frequencies_
    with dask.config.set({"distsel.memory-limit": "6MB", "num_workers": 1}):
        assert_array_equal(selector.fit(FeatureMatrix(streamed), y).frequencies_, expected)
    assert streamed.cells_read > 2 * kept.cells_read


def test_a_features_own_stability_stands_apart_from_the_pooled_one():
    X, y, _ = planted(n=300, d=1000)
    X[:, :30] = (2 * y + 0.7 * X[:, -1])[:, None] + 0.2 * X[:, :30]
    model = StabilitySelector(n_resamples=20).fit(X, y)
    own = model.own_frequencies_
    assert own[:30].max() < 0.9
    assert own.sum() == pytest.approx(model.n_picks_)
    assert_array_equal(model.stability_of(X, [own[:30].argmin(), 500]), [1, own[500]])
    with pytest.raises(ValueError, match="features"):
        model.stability_of(X[:, :40], [3])


def test_ranking_more_features_shows_that_all_of_a_large_model_are_stable():
    rng, y = np.random.default_rng(0), np.arange(640) % 16
    X = rng.normal(size=(640, 40)) + np.linspace(4, 2, 16)[y, None] * (y[:, None] == np.arange(40))
    assert (StabilitySelector(n_resamples=10).fit(X, y).own_frequencies_[:16] == 0).sum() > 4
    model = StabilitySelector(n_resamples=10, n_features_to_rank=16).fit(X, y)
    assert model.own_frequencies_[:16].min() >= 0.9
    assert len(model.selected_) <= model.n_picks_ == 4
