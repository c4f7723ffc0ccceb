"""The solver for many picks, against plain fits, a known truth, and itself on other storage."""

import dask
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.model_selection import KFold

import distsel
from distsel import (
    ForwardLogisticSelector,
    ForwardLogisticSelectorCV,
    ForwardRegressionSelector,
    ForwardRegressionSelectorCV,
    ForwardSurvivalSelector,
    ForwardSVMSelector,
    ForwardSVMSelectorCV,
    StabilitySelector,
)
from distsel.engine import MemoryPlanError
from tests.cluster.methods import before_each_scan
from tests.genotypes import filled, write_bed

SELECTORS = {
    "linear": ForwardRegressionSelector,
    "logistic": ForwardLogisticSelector,
    "svm": ForwardSVMSelector,
    "cox": ForwardSurvivalSelector,
}


def polygenic(n, d, n_causal, seed=0, heritability=0.6):
    """Calls in linkage with their neighbours, a trait, and its causal columns."""
    rng = np.random.default_rng(seed)
    haplotypes = rng.random((2 * n, d)) < rng.uniform(0.05, 0.5, d)
    for j in range(1, d):
        haplotypes[:, j] = np.where(rng.random(2 * n) < 0.4, *haplotypes[:, j - 1 : j + 1].T)
    X = haplotypes[:n].astype(float) + haplotypes[n:]
    causal = rng.choice(d, n_causal, replace=False)
    genetic = X[:, causal] @ rng.choice([-1, 1], n_causal)
    genetic = (genetic - genetic.mean()) / genetic.std() * np.sqrt(heritability)
    X[rng.random(X.shape) < 0.01] = np.nan
    return X, genetic + np.sqrt(1 - heritability) * rng.normal(size=n), causal


def outcome(model, trait):
    if model == "cox":
        time = np.random.default_rng(0).exponential(np.exp(-2 * trait))
        return np.rec.fromarrays([time < 2, time.clip(max=2)], names="event,time")
    return trait if model == "linear" else trait > 0.5


@pytest.fixture(scope="module")
def small():
    return polygenic(803, 1500, 60)[:2]


@pytest.fixture(scope="module")
def large():
    """4,000 people to learn from, and 3,000 new ones."""
    X, trait, _ = polygenic(7000, 1500, 200, seed=1)
    X = filled(X).astype(np.float32)
    return X[:4000], trait[:4000], X[4000:], trait[4000:]


@pytest.mark.parametrize("model", SELECTORS)
def test_every_storage_gives_exactly_k_picks_and_the_same_model(model, small, tmp_path):
    X, y = small[0], outcome(model, small[1])
    expected = SELECTORS[model](210, forced=[3]).fit(X, y)
    assert len(set(expected.selected_)) == np.count_nonzero(expected.weights_) == 211
    bed = distsel.open_matrix(write_bed(tmp_path / "cohort.bed", X))
    for stored in bed, sparse.csr_array(X):
        with dask.config.set({"distsel.block-size": "50kB"}):
            fitted = SELECTORS[model](210, forced=[3]).fit(stored, y)
        assert_array_equal(fitted.selected_, expected.selected_)
        assert_allclose(fitted.coef_, expected.coef_, atol=1e-5)


def test_a_pool_that_stays_sparse_gives_the_dense_model():
    rng = np.random.default_rng(0)
    X = sparse.random_array((5000, 900), density=0.02, rng=rng, format="csc")
    y = X @ (rng.normal(size=900) * (rng.random(900) < 0.2)) + rng.normal(size=5000)
    held, dense = (ForwardRegressionSelector(210).fit(each, y) for each in (X, X.toarray()))
    assert_array_equal(held.selected_, dense.selected_)
    assert_allclose(held.predict(X), dense.predict(X), atol=1e-5)


@pytest.mark.parametrize("stored", ["array", "bed"])
def test_no_ridge_gives_the_unshrunk_fit(stored, small, tmp_path):
    calls, trait = small
    X = calls if stored == "array" else distsel.open_matrix(write_bed(tmp_path / "a.bed", calls))
    linear = ForwardRegressionSelector(220, ridge=0).fit(X, trait)
    expected = LinearRegression().fit(filled(calls)[:, linear.selected_], trait)
    assert_allclose(linear.coef_[linear.selected_], expected.coef_, atol=1e-7)

    logistic = ForwardLogisticSelector(15, ridge=0, solver="descent").fit(X, trait > 0)
    expected = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
    expected.fit(filled(calls)[:, logistic.selected_], trait > 0)
    assert_allclose(logistic.coef_[:, logistic.selected_], expected.coef_, atol=1e-6)


def test_a_given_ridge_is_the_plain_fit_on_thousands_of_picks():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3000))
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), X[:, :50].sum(axis=1) + rng.normal(size=300)
    model = ForwardRegressionSelector(2600, ridge=500).fit(X, y)
    expected = Ridge(alpha=500).fit(X[:, model.selected_], y)
    assert_allclose(model.coef_[model.selected_], expected.coef_, atol=1e-7)


@settings(max_examples=25, deadline=None)
@given(
    model=st.sampled_from(list(SELECTORS)),
    shape=st.sampled_from([(30, 20), (40, 700), (300, 90)]),
    share=st.floats(0, 1),
    max_iter=st.sampled_from([1, 2, 20]),
    noise=st.sampled_from([0, 1]),
)
def test_any_count_is_met(model, shape, share, max_iter, noise):
    rng = np.random.default_rng(0)
    X, k = rng.normal(size=shape), 1 + int(share * (shape[1] - 1))
    X[:, -3:] = X[:, :3]
    y = outcome(model, X[:, 0] + noise * rng.normal(size=len(X)))
    fitted = SELECTORS[model](k, solver="descent", max_iter=max_iter).fit(X, y)
    assert len(set(fitted.selected_)) == k
    assert fitted.n_iter_ <= max_iter
    assert np.isfinite(fitted.coef_).all()


def test_a_copy_or_mirror_image_of_a_pick_is_not_picked(small):
    X, trait = small
    apart = ForwardRegressionSelector(210).fit(np.hstack([X, X, 2 - X]), trait)
    assert len(set(apart.selected_ % X.shape[1])) == 210
    together = ForwardRegressionSelector(210).fit(np.repeat(X, 2, axis=1), trait)
    assert not (together.selected_ % 2).any()


def test_units_and_repeated_rows_do_not_matter(small):
    X, trait = small
    weights = 1 + np.arange(len(X)) % 2
    weighted = ForwardRegressionSelector(210).fit(X, trait, sample_weight=weights)
    repeated = np.repeat(X * 1e3 + 1e4, weights, axis=0), np.repeat(trait * 1e-4, weights)
    assert_array_equal(ForwardRegressionSelector(210).fit(*repeated).selected_, weighted.selected_)


def test_a_proxy_of_a_forced_column_is_not_picked(small):
    rng, (X, trait) = np.random.default_rng(0), small
    age = rng.normal(size=len(X))
    X = np.column_stack([age, age + 0.3 * rng.normal(size=len(X)), X])
    model = ForwardRegressionSelector(20, forced=[0], solver="descent").fit(X, trait + 3 * age)
    assert 1 not in model.selected_
    assert model.coef_[0] == pytest.approx(3, abs=0.1)


def test_it_predicts_as_well_as_the_lasso_with_fewer_features(large):
    X, y, X_new, y_new = large
    lasso = LassoCV(alphas=np.geomspace(0.06, 0.002, 10), cv=2, precompute=False, tol=1e-2).fit(
        X, y
    )
    model = ForwardRegressionSelectorCV(cv=3).fit(X, y)
    assert 150 < model.n_features_ < np.count_nonzero(lasso.coef_)
    assert (score := model.score(X_new, y_new)) > lasso.score(X_new, y_new)
    # The folds learn from two thirds of the rows.
    assert score - 0.1 < model.cv_score_ < score + 0.02
    assert model.cv_results_["n_features"][-1] > model.n_features_


def test_a_folds_score_is_that_of_a_fit_on_its_rows(small):
    (X, y), folds = small, list(KFold(2).split(small[0]))
    options = {"ridge": 30, "solver": "descent", "forced": [0]}
    model = ForwardRegressionSelectorCV(40, cv=folds, scoring="r2", **options).fit(X, y)
    for i, (train, test) in enumerate(folds):
        columns = np.append(0, model.fold_selected_[i])
        options["solver"] = "swap"
        plain = ForwardRegressionSelector(40, **options).fit(X[train][:, columns], y[train])
        expected = r2_score(y[test], plain.predict(X[test][:, columns]))
        assert model.cv_results_[f"split{i}_test_score"][-1] == pytest.approx(expected, abs=0.01)


def test_noise_scores_nothing_and_ends_early(large):
    y = np.random.default_rng(0).normal(size=4000)
    model = ForwardRegressionSelectorCV(solver="descent", cv=3).fit(large[0], y)
    assert model.cv_score_ < 0.005
    assert model.n_passes_ <= 3


@pytest.mark.parametrize(
    "selector",
    [
        ForwardLogisticSelector(210),
        ForwardLogisticSelectorCV(300, cv=3),
        ForwardSVMSelector(210, probability=True),
    ],
)
def test_probabilities_hold_on_new_people(selector, large):
    X, y, X_new, y_new = large
    p = clone(selector).fit(X, y > 0.7).predict_proba(X_new)[:, 1]
    slope = LogisticRegression(C=1e6).fit(np.log(p / (1 - p))[:, None], y_new > 0.7).coef_.item()
    assert 0.8 < slope < 1.25
    assert p.mean() == pytest.approx((y_new > 0.7).mean(), abs=0.025)
    assert roc_auc_score(y_new > 0.7, p) > 0.75


def test_probabilities_hold_where_cases_are_rare(large):
    X, y, X_new, y_new = large
    p = ForwardLogisticSelector(210).fit(X, y > 2.3).predict_proba(X_new)[:, 1]
    is_case = y_new > 2.3
    assert log_loss(is_case, p) < 1.05 * log_loss(is_case, np.full(len(p), is_case.mean()))


@pytest.fixture(scope="module")
def many_weak():
    """Unlinked columns, of which few stand clear of the noise. 2,400 rows, and 3,000 new ones."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (5400, 1500), dtype=np.int8)
    y = X[:, :300] @ rng.normal(size=300) + 9 * rng.normal(size=5400)
    return X[:2400], y[:2400], X[2400:], y[2400:]


def test_many_weak_effects_are_not_shrunk_away(many_weak):
    X, y, X_new, y_new = many_weak
    auto, plain = (ForwardRegressionSelector(210, ridge=ridge).fit(X, y) for ridge in ("auto", 0))
    assert auto.score(X_new, y_new) > plain.score(X_new, y_new) - 0.02


def test_an_open_size_grows_while_scores_rise_slowly(many_weak):
    X, y = many_weak[0][:900], many_weak[1][:900]
    swaps = ForwardRegressionSelectorCV(solver="swap").fit(X, y)
    assert swaps.n_features_ < 80
    model = ForwardRegressionSelectorCV().fit(X, y)
    assert model.score(*many_weak[2:]) > swaps.score(*many_weak[2:]) + 0.02


@pytest.mark.parametrize("selector", [ForwardSVMSelectorCV, ForwardLogisticSelectorCV])
def test_many_classes_share_their_picks(selector):
    rng, y = np.random.default_rng(0), np.arange(1200) % 4
    X = rng.normal(size=(1200, 800))
    X[:, :40] += 0.6 * rng.normal(size=(4, 40))[y]
    model = selector(80, solver="descent", cv=3).fit(X[:800], y[:800])
    assert (model.selected_ < 40).mean() > 0.5
    assert model.score(X[800:], y[800:]) > 0.9


def test_a_threshold_is_the_least_price(small):
    X, y = small
    model = ForwardRegressionSelector(threshold=0.02, solver="descent").fit(X, y)
    assert 5 < len(model.selected_) < 200
    assert np.delete(model.feature_quality_, model.selected_).max() < 0.025
    with pytest.warns(UserWarning, match="No feature"):
        assert not len(model.set_params(threshold=5).fit(X, y).selected_)


def test_stability_by_descent_finds_the_strong_features():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1000))
    model = StabilitySelector(n_resamples=10, n_permutations=0, solver="descent")
    assert set(model.fit(X, X[:, 7] - X[:, 900] + rng.normal(size=300)).selected_[:2]) == {7, 900}


@pytest.mark.parametrize(
    "option", [{"kernel": "rbf"}, {"strategy": "shrink"}, {"feature_groups": np.arange(1500) // 3}]
)
def test_what_descent_cannot_do_is_refused_by_name(option, small):
    with pytest.raises(ValueError, match=f"'descent' cannot be combined with {next(iter(option))}"):
        ForwardSVMSelector(5, solver="descent", **option).fit(small[0], small[1] > 0)


def test_memory_bounds_an_open_size_and_refuses_a_given_one(large):
    X, y = large[:2]
    with dask.config.set({"distsel.memory-limit": "30MB", "num_workers": 1}):
        with pytest.raises(MemoryPlanError, match="select fewer features"):
            ForwardRegressionSelector(1400).fit(X, y)
        with pytest.warns(UserWarning, match="all that memory allows"):
            ForwardRegressionSelectorCV(solver="descent", cv=2).fit(X, y)


def stop_at(scan):
    def stop(number):
        if number == scan:
            raise KeyboardInterrupt

    return before_each_scan(stop)


@pytest.mark.parametrize("max_features", [210, None])
def test_an_interrupted_descent_resumes(max_features, large, tmp_path):
    X, y = large[0][:2500, :900], large[1][:2500] + large[0][:2500, :150].sum(axis=1) / 10
    selector = ForwardRegressionSelectorCV(max_features, cv=2)
    with before_each_scan(lambda _: None) as scans:
        expected = clone(selector).fit(X, y)
    selector.set_params(checkpoint_dir=tmp_path)
    with stop_at(len(scans) - 4), pytest.raises(KeyboardInterrupt):
        selector.fit(X, y)
    with before_each_scan(lambda _: None) as resumed:
        assert_allclose(selector.fit(X, y).coef_, expected.coef_, atol=1e-6)
    assert resumed.count("descend") < scans.count("descend")


def test_a_checkpoint_goes_on_if_another_scoring_wants_more(many_weak, tmp_path):
    X, y = many_weak[0][:1500], many_weak[1][:1500]
    selector = ForwardRegressionSelectorCV(cv=2, solver="descent")
    expected = clone(selector).fit(X, y)
    selector.set_params(checkpoint_dir=tmp_path, scoring=lambda *_: 0.0).fit(X, y)
    assert selector.n_iter_ < expected.n_iter_
    for _ in range(2):
        assert_allclose(selector.set_params(scoring=None).fit(X, y).coef_, expected.coef_)
        assert selector.n_iter_ == expected.n_iter_


@pytest.mark.parametrize("stored", ["array", "bed", "store"])
def test_workers_run_the_folds_and_give_the_same_model(stored, large, tmp_path, request):
    X, y = large[0][:2000].round(), large[1][:2000]
    selector = ForwardRegressionSelectorCV(210, cv=2, forced=[5])
    expected = clone(selector).fit(X, y)
    if stored == "bed":
        X = distsel.open_matrix(write_bed(tmp_path / "cohort.bed", X))
    elif stored == "store":
        X = distsel.write_matrix(tmp_path / "store.zarr", X)
    request.getfixturevalue("client")
    with before_each_scan(lambda _: None) as scans:
        selector.fit(X, y)
    assert "descend" in scans
    assert_array_equal(selector.selected_, expected.selected_)
    assert_allclose(selector.cv_scores_, expected.cv_scores_, atol=1e-6)


def test_a_saved_model_predicts_alike(small, tmp_path):
    model = ForwardSVMSelector(210).fit(small[0], small[1] > 0)
    distsel.save_model(model, tmp_path / "model.npz")
    loaded = distsel.load_model(tmp_path / "model.npz")
    assert_allclose(loaded.decision_function(small[0]), model.decision_function(small[0]))


def test_hundreds_of_picks_of_noise_predict_about_the_mean():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 2000)), rng.normal(size=2000)
    model = ForwardRegressionSelector(500).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > -0.05


@pytest.mark.parametrize("model", SELECTORS)
@pytest.mark.parametrize("seed", range(2))
def test_one_row_with_nearly_all_the_weight_does_not_inflate_the_model(model, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(300, 600)), np.r_[1e12, np.ones(299)]
    y = outcome(model, X[:, 3] - X[:, 170] + rng.normal(size=300))
    fitted = SELECTORS[model](5, solver="descent").fit(X, y, sample_weight=weights)
    assert 0 < np.abs(fitted.coef_).max() < 20
