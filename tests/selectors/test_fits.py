"""The fitted weights, against statsmodels and scikit-learn."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import scale

from distsel import ForwardLogisticSelector, ForwardRegressionSelector, ForwardSurvivalSelector
from tests.selectors.planted import SELECTORS, planted, surv

seeds, forced = st.integers(0, 999), st.sampled_from([None, [7, 170]])


def with_intercept(model):
    coef = np.atleast_2d(model.coef_)[:, model.selected_]
    return np.column_stack([model.intercept_, coef])


@given(seed=seeds, forced=forced)
def test_with_no_ridge_the_weights_are_least_squares(seed, forced):
    X, y = planted("linear", n=100, seed=seed)
    weights = np.random.default_rng(seed).uniform(0.2, 3, 100)
    model = ForwardRegressionSelector(7, ridge=0, forced=forced).fit(X, y, weights)
    peer = sm.WLS(y, sm.add_constant(X[:, model.selected_]), weights).fit()
    assert_allclose(with_intercept(model)[0], peer.params, atol=1e-6)
    assert_allclose(model.predict(X), peer.fittedvalues, atol=1e-6)


@given(seed=seeds, forced=forced, kind=st.sampled_from(["logistic", "softmax"]))
def test_with_no_ridge_the_weights_are_the_likeliest(seed, forced, kind):
    X, y = planted(kind, n=250, seed=seed)
    model = ForwardLogisticSelector(6, ridge=0, forced=forced).fit(X, y)
    peer = sm.MNLogit(y, sm.add_constant(X[:, model.selected_])).fit(disp=False)
    ours = with_intercept(model)
    assert_allclose(ours if kind == "logistic" else ours[1:] - ours[0], peer.params.T, atol=1e-5)
    assert_allclose(model.predict_proba(X), peer.predict(), atol=1e-6)


@given(seed=seeds, forced=forced, n_strata=st.sampled_from([1, 3, 20]))
def test_with_no_ridge_the_weights_are_coxs_with_efrons_ties(seed, forced, n_strata):
    X, y = planted("cox", n=200, seed=seed)
    strata = np.arange(200) % n_strata
    model = ForwardSurvivalSelector(6, ridge=0, forced=forced).fit(X, y, strata)
    peer = sm.PHReg(y["time"], X[:, model.selected_], y["event"], strata=strata, ties="efron")
    assert_allclose(model.coef_[model.selected_], peer.fit().params, atol=1e-6)


def test_a_given_ridge_is_scikit_learns_on_standardised_columns():
    X, y = planted("linear")
    model = ForwardRegressionSelector(8, ridge=30).fit(X, y)
    assert_allclose(model.weights_, Ridge(30).fit(scale(X[:, model.selected_]), y).coef_)

    X, y = planted("softmax")
    model = ForwardLogisticSelector(8, ridge=5, class_weight="balanced").fit(X, y)
    z, peer = scale(X[:, model.selected_]), LogisticRegression(C=0.2, class_weight="balanced")
    assert_allclose(
        model.predict_proba(X), peer.set_params(tol=1e-10).fit(z, y).predict_proba(z), atol=1e-6
    )


def test_long_sparse_columns_get_the_same_weights():
    rng = np.random.default_rng(0)
    X = sparse.random_array((6000, 300), density=0.02, format="csc", rng=rng)
    y = X[:, :5] @ np.arange(1, 6) + rng.normal(size=6000)
    model = ForwardRegressionSelector(7, ridge=0).fit(X, y)
    peer = sm.OLS(y, sm.add_constant(X[:, model.selected_].toarray())).fit()
    assert_allclose(with_intercept(model)[0], peer.params, atol=1e-7)


@pytest.mark.parametrize("ridge", [0, "auto"])
@pytest.mark.parametrize("forced", [None, [5]])
@pytest.mark.parametrize("kind", SELECTORS)
def test_a_perfect_column_gives_a_finite_model_that_fits(kind, forced, ridge):
    X, _ = planted(kind, n=60)
    x = X[:, 5]
    y = {
        "linear": 2 * x,
        "logistic": x > np.median(x),
        "softmax": np.digitize(x, np.quantile(x, [0.3, 0.6])),
        "cox": surv(np.ones(60, bool), np.exp(-x)),
    }[kind]
    model = SELECTORS[kind](3, ridge=ridge, forced=forced).fit(X, y)
    assert model.selected_[0] == 5
    assert np.isfinite(with_intercept(model)).all()
    assert model.score(X, y) > 0.9
    if kind == "cox":
        assert np.isfinite(model.predict_survival(X, y["time"])).all()


@pytest.mark.parametrize("kind", SELECTORS)
def test_more_picks_than_samples_give_a_finite_model(kind):
    model = SELECTORS[kind](40, ridge=0).fit(*planted(kind, n=25))
    assert len(model.selected_) == 40
    assert np.isfinite(with_intercept(model)).all()


def test_a_rare_variant_with_the_larger_likelihood_ratio_wins():
    rng = np.random.default_rng(0)
    X = rng.binomial(2, 0.3, (20_000, 200)).astype(np.int8)
    X[:, 150] = np.arange(20_000) < 80
    y = rng.logistic(size=20_000) < -2 + 0.2 * X[:, 20] + 3 * X[:, 150]
    fits = [sm.Logit(y, sm.add_constant(X[:, j].astype(float))).fit(disp=False) for j in (150, 20)]
    assert fits[0].llr > 2 * fits[1].llr > 40
    assert ForwardLogisticSelector(1).fit(X, y).selected_.tolist() == [150]
