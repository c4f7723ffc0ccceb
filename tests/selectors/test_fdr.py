import warnings

import dask
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.utils.estimator_checks import parametrize_with_checks

import distsel
from benchmarks._designs import DESIGNS, KINDS, Design, judge, outcome
from distsel import FDRSelector, FeatureMatrix
from tests.any_estimator import FORMS
from tests.engine.test_job import Counting


def linked(kind="numbers", n=150, d=600, seed=0):
    """Counts in correlated pairs, of which columns 10, 300 and 500 have an effect."""
    rng = np.random.default_rng(seed)
    X = rng.poisson(3, (n, d // 2)).repeat(2, axis=1) + (rng.random((n, d)) < 0.1) * 1.0
    return X, outcome(kind, X[:, [10, 300, 500]] @ [0.6, -0.6, 0.6], rng)


def assert_same(model, expected):
    assert_array_equal(model.selected_, expected.selected_)
    assert list(map(list, model.credible_sets_)) == list(map(list, expected.credible_sets_))
    assert_allclose(np.log(model.p_values_), np.log(expected.p_values_), rtol=1e-4)
    assert_allclose(model.q_values_, expected.q_values_, atol=1e-6)


@parametrize_with_checks([FDRSelector(n_permutations=19)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_each_effect_is_found_in_a_small_set_with_its_direction(kind):
    model = FDRSelector(0.05).fit(*linked(kind))
    assert judge(model.credible_sets_, [10, 300, 500]) == (3, 0)
    assert max(map(len, model.credible_sets_)) == 2
    assert [each[0] for each in model.credible_sets_] == list(model.selected_)
    assert_array_equal(model.weights_ < 0, model.selected_ // 2 == 150)
    assert (np.diff(model.p_values_) >= 0).all()
    assert ((model.p_values_ < model.q_values_) & (model.q_values_ <= 0.05)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_effects_of_logarithms_are_found_in_intensities_that_were_not_logged(kind):
    studies = [DESIGNS["unlogged intensities"].draw(kind, seed) for seed in range(8)]
    results = [judge(FDRSelector().fit(s.X, s.y).credible_sets_, s.truth) for s in studies]
    true, false = np.mean(results, axis=0)
    assert true > 3.5
    assert false < 0.1


def test_weights_refer_to_intensities_as_they_were_given():
    study = DESIGNS["unlogged intensities"].draw("numbers", 0)
    model = FDRSelector(0.5).fit(study.X, study.y)
    z = stats.zscore(study.X[:, model.selected_])
    assert_allclose(model.weights_, np.linalg.lstsq(z, study.y)[0], atol=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_the_false_share_holds_across_hard_designs(kind):
    names = ["fewer repeats of cases", "outcome varies in a patient", "noisier batch"]
    names += ["confounded age", "rare cases, rare variants", "rare cases, skewed values"]
    results = []
    for study in (DESIGNS[name].draw(kind, seed) for name in names for seed in range(5)):
        model = FDRSelector(forced=study.forced).fit(study.X, study.y, groups=study.groups)
        results.append(judge(model.credible_sets_[len(study.forced or []) :], study.truth))
    true, false = np.mean(results, axis=0)
    assert true > 1
    assert false < 0.1 + 2 * stats.sem(results)[1]


def test_picks_of_noise_do_not_vouch_for_each_other():
    found = []
    for seed in range(10):
        X = np.random.default_rng(seed).normal(size=(73, 7000))
        found.append(FDRSelector().fit(X[1:], X[1:, 0] + X[0, :72]).selected_)
    assert all(0 in each for each in found)
    assert sum(map(len, found)) <= 13


def test_a_column_that_only_follows_several_effects_is_no_discovery():
    results = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 300))
        X[:, 6] = X[:, :6].sum(axis=1) / 3 + X[:, 6]
        model = FDRSelector().fit(X, 0.35 * X[:, :6].sum(axis=1) + rng.normal(size=200))
        results.append(judge(model.credible_sets_, range(6)))
    true, false = np.mean(results, axis=0)
    assert true > 3
    assert false <= 0.15


def test_on_normal_values_the_p_value_is_the_t_tests():
    import statsmodels.api as sm

    rng = np.random.default_rng(1)
    X = rng.normal(size=(400, 50))
    y = X[:, :2] @ [0.3, 0.25] + rng.normal(size=400)
    model = FDRSelector(0.01).fit(X, y)
    expected = sm.OLS(y, sm.add_constant(X[:, model.selected_])).fit()
    assert_allclose(np.log(model.p_values_), np.log(expected.pvalues[1:]), rtol=0.08)
    assert_allclose(model.weights_, expected.params[1:] * X[:, model.selected_].std(0), rtol=0.01)


@pytest.mark.parametrize(("carriers", "cases"), [(4, 4), (10, 6), (40, 12)])
def test_with_rare_cases_and_a_rare_variant_the_p_value_is_near_fishers(carriers, cases):
    y, x = np.arange(1000) < 50, np.zeros(1000)
    x[:cases] = x[-1 : cases - carriers - 1 : -1] = 1
    (p_value,) = FDRSelector().fit(x[:, None], y).p_values_
    exact = stats.hypergeom.sf(cases - 1, 1000, 50, carriers)
    assert 0.25 < p_value / exact < 4
    assert stats.pearsonr(x, y).pvalue < exact / 1000


def test_thousands_of_rare_variants_do_not_hide_a_common_one():
    rng = np.random.default_rng(0)
    common = rng.binomial(2, 0.3, (5000, 20))
    rare = sparse.random_array((5000, 60_000), density=3 / 5000, rng=rng) > 0
    y = rng.random(5000) < 0.01 * np.e ** common[:, 7]
    assert FDRSelector(0.01).fit(sparse.hstack([rare, common], "csc"), y).selected_ == [60_007]


def test_repeated_samples_give_the_p_values_of_the_patients():
    X, y = linked()
    groups = np.repeat(np.arange(150), np.arange(150) % 4 + 1)
    model, expected = (
        FDRSelector(0.05).fit(X[groups], y[groups], groups),
        FDRSelector(0.05).fit(X, y),
    )
    assert_array_equal(model.selected_, expected.selected_)
    assert_allclose(np.log(model.p_values_), np.log(expected.p_values_), rtol=0.02)


def test_many_classes_each_get_their_marker():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 500))
    y = np.array(list("abcd"))[(3 * X[:, :4] + rng.gumbel(size=(200, 4))).argmax(axis=1)]
    assert sorted(FDRSelector(0.02).fit(X, y).selected_) == [0, 1, 2, 3]


def test_near_copies_share_one_set_however_many():
    X, y = linked()
    X[:, 20:60] = X[:, [10]]
    model = FDRSelector(0.05).fit(X, y)
    (members,) = (each for each in model.credible_sets_ if 20 in each)
    assert set(members) - {11} == {10, *range(20, 60)}


def test_a_forced_feature_comes_first_and_its_proxy_is_no_discovery():
    X, y = linked()
    frame = pd.DataFrame(X).add_prefix("g")
    model = FDRSelector(0.05, forced="g10").fit(frame, y)
    assert list(model.selected_ // 2) in ([5, 150, 250], [5, 250, 150])
    assert np.isnan([model.p_values_[0], model.q_values_[0]]).all()
    assert_array_equal(model.transform(frame.iloc[:, ::-1]), X[:, np.sort(model.selected_)])


def test_a_column_that_only_marks_a_stratum_is_no_discovery():
    rng = np.random.default_rng(0)
    X, strata = rng.normal(size=(200, 100)), np.arange(200) % 2
    X[:, 1] += 3 * strata
    y = outcome("survival", X[:, 0] + 2 * strata, rng)
    assert sorted(FDRSelector(0.02).fit(X, y).selected_) == [0, 1]
    assert list(FDRSelector(0.02).fit(X, y, strata=strata).selected_) == [0]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_discoveries(form, tmp_path):
    X, y = linked("classes", n=120)
    assert_same(FDRSelector().fit(FORMS[form](X, tmp_path), y), FDRSelector().fit(X, y))


@pytest.mark.parametrize("kind", KINDS)
def test_a_cluster_gives_the_same_discoveries(kind, tmp_path, request):
    study = Design(120, 400, repeats=(3, 2), varying=kind == "numbers").draw(kind, 0, effect=2)
    expected = FDRSelector().fit(study.X, study.y, study.groups)
    request.getfixturevalue("client")
    with dask.config.set({"distsel.block-size": 20_000}):
        store = distsel.write_matrix(tmp_path / "X", study.X)
        assert_same(FDRSelector().fit(store, study.y, study.groups), expected)
    assert len(expected.selected_)


def test_missing_cells_constant_columns_and_units_change_nothing():
    X, y = linked()
    X[:, 0], absent = 1, np.random.default_rng(0).random(X.shape) < 0.05
    holed = np.where(absent, np.nan, X)
    expected = FDRSelector().fit(np.where(absent, np.nanmean(holed, axis=0), X), y)
    holed[:, 0], holed[:, 300], holed[:, 500] = np.nan, holed[:, 300] * 1e6, holed[:, 500] + 1e4
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_same(FDRSelector().fit(holed, y * 1e-30), expected)


def test_long_sparse_columns_give_the_same_discoveries():
    rng = np.random.default_rng(0)
    X = sparse.random_array((6000, 300), density=0.01, format="csc", rng=rng)
    y = 3 * X[:, [4, 200]].sum(axis=1) + rng.normal(size=6000)
    model = FDRSelector(0.01).fit(X, y)
    assert sorted(model.selected_) == [4, 200]
    assert_same(model, FDRSelector(0.01).fit(X.toarray(), y))


def test_a_matrix_beyond_memory_is_read_a_few_times():
    X, y = linked(n=300, d=20_000)
    source = Counting(X)
    with dask.config.set({"distsel.memory-limit": "20MB", "num_workers": 1}):
        model = FDRSelector().fit(FeatureMatrix(source), y)
    assert_same(model, FDRSelector().fit(X, y))
    assert 1 < source.cells_read / X.size <= 5


def test_a_model_file_and_a_checkpoint_keep_the_results(tmp_path):
    X, y = linked("survival")
    model = FDRSelector(checkpoint_dir=tmp_path / "state").fit(X, y)
    distsel.save_model(model, tmp_path / "model")
    assert_same(distsel.load_model(tmp_path / "model"), model)
    assert_same(FDRSelector(checkpoint_dir=tmp_path / "state").fit(X, y), model)
    with pytest.raises(ValueError, match="splits of the rows"):
        model.fit(X, y, groups=np.arange(150) // 2)


@given(
    kind=st.sampled_from([*KINDS, "exact"]),
    n=st.sampled_from([4, 9, 30, 80]),
    d=st.sampled_from([2, 5, 40]),
    n_groups=st.sampled_from([None, 1, 3, 25]),
    n_forced=st.integers(0, 2),
    levels=st.sampled_from([0, 0.6, 100]),
    seed=st.integers(0, 99),
)
def test_tiny_and_degenerate_data_give_sound_results(kind, n, d, n_groups, n_forced, levels, seed):
    rng = np.random.default_rng(seed)
    X = (levels * (rng.normal(size=(n, d)) + rng.normal(size=(n, 1)))).round()
    X[:, 1] = X[:, seed % d]
    signal = 3 * X[:, -1] / (levels or 1) + 1e-9 * np.arange(n)
    y = signal if kind == "exact" else outcome(kind, signal, rng)
    groups = n_groups and rng.integers(n_groups, size=n)
    model = FDRSelector(0.3, forced=list(range(n_forced))).fit(X, y, groups)
    assert len(set(model.selected_)) == len(model.credible_sets_) == len(model.weights_)
    assert (model.q_values_[n_forced:] <= 0.3).all()
    assert 0 < model.p_value_ <= 1
    assert np.isfinite(model.weights_).all()


def test_without_signal_nothing_is_kept_after_one_pass():
    X, y = linked()
    model = FDRSelector(0.5).fit(X, y[::-1])
    assert model.p_value_ > 0.05
    assert (len(model.selected_), model.credible_sets_, model.n_passes_) == (0, [], 1)


def test_stopping_at_max_features_warns():
    with pytest.warns(UserWarning, match="max_features=2"):
        assert len(FDRSelector(max_features=2).fit(*linked()).selected_) == 2


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({"fdr": 10}, {}, "'fdr' parameter"),
        ({"model": "logistic"}, {}, "continuous"),
        ({}, {"strata": np.zeros(150)}, "only for survival"),
        ({}, {"groups": np.zeros(3)}, "groups has shape"),
    ],
)
def test_bad_arguments_are_refused(options, given, message):
    with pytest.raises(ValueError, match=message):
        FDRSelector(**options).fit(*linked(), **given)
