"""Forced columns that are many, near-copies, or enough to separate the classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, roc_auc_score

from distsel import (
    ForwardLogisticSelector,
    ForwardRegressionSelector,
    ForwardSVMSelector,
    StabilitySelector,
    hstack,
)
from distsel.evidence import score_panel
from tests.selectors.planted import SELECTORS, outcome


def study(kind, n, seed=0):
    """Two of the first columns have an effect, and two that no panel here has."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 200))
    return X, outcome(kind, X[:, [0, 1, 198, 199]] @ [0.6, 0.6, 1.3, 1.3], rng)


@pytest.mark.parametrize("solver", ["swap", "descent"])
@pytest.mark.parametrize("width", [70, 150])
@pytest.mark.parametrize(
    ("kind", "least"), [("svm", 0.8), ("logistic", 0.8), ("linear", 0.5), ("cox", 0.8)]
)
def test_a_long_panel_hides_no_other_column(kind, least, width, solver):
    (X, y), (new, truth) = study(kind, 100), study(kind, 1000, seed=1)
    selector = SELECTORS.get(kind, ForwardSVMSelector)(2, forced=range(width), solver=solver)
    assert sorted(selector.fit(X, y).selected_[width:]) == [198, 199]
    if hasattr(selector, "classes_"):
        assert roc_auc_score(truth, selector.decision_function(new)) > least
    else:
        assert selector.score(new, truth) > least


def test_a_long_panel_leaves_the_probabilities_calibrated():
    (X, y), (new, truth) = study("logistic", 100), study("logistic", 1000, seed=1)
    selector = ForwardLogisticSelector(2, forced=range(70)).fit(X, y)
    # The true probabilities have a loss of 0.35, and a coin 0.69.
    assert log_loss(truth, selector.predict_proba(new)) < 0.48


@pytest.mark.parametrize("kind", ["svm", "linear"])
def test_forced_near_copies_may_differ_in_another_cohort(kind):
    (X, y), (new, truth) = study(kind, 100), study(kind, 1000, seed=1)
    X[:, 2] = X[:, 0] + 1e-4 * X[:, 2]
    new[:, 2] = new[:, 0] + 0.05 * new[:, 2]
    selector = SELECTORS.get(kind, ForwardSVMSelector)(2, forced=[0, 1, 2]).fit(X, y)
    assert selector.score(new, truth) > 0.75


def test_many_strong_covariates_in_the_table_leave_nothing_for_their_proxies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 200))
    confounded = X[:, :25] @ rng.normal(size=25)
    X[:, 25:50] += confounded[:, None] / 5
    y = confounded + 0.3 * X[:, 199] + rng.normal(size=400)
    selector = ForwardRegressionSelector(1, forced=range(25)).fit(X, y)
    assert selector.selected_[-1] == 199
    design = np.column_stack([X[:, selector.selected_], np.ones(400)])
    assert_allclose(selector.coef_[:25], np.linalg.lstsq(design, y)[0][:25], atol=0.02)


def test_a_panel_of_noise_seldom_scores_unlike_chance():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    found = [score_panel(rng.normal(size=(40, 5)), range(5), y).estimate for _ in range(60)]
    assert sum(not each.low <= 0.5 <= each.high for each in found) <= 3


def with_covariates(kind, n, seed):
    """Age, 29 idle covariates, 20 columns that follow age, and two with an effect."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 200))
    X[:, 30:50] = 0.9 * X[:, :1] + 0.44 * X[:, 30:50]
    return X, outcome(kind, X[:, [0, 198, 199]] @ [1, 0.6, 0.6], rng)


@pytest.mark.parametrize("kind", ["svm", "logistic", "linear", "cox"])
def test_age_among_idle_covariates_leaves_nothing_for_its_proxies(kind):
    X, y = with_covariates(kind, 300, seed=0)
    selector = SELECTORS.get(kind, ForwardSVMSelector)(5, forced=range(30)).fit(X, y)
    assert sorted(selector.selected_[30:32]) == [198, 199]
    assert selector.selected_[30:].min() >= 50
    assert np.abs(selector.coef_).argmax() == 0


@pytest.mark.parametrize("kind", ["svm", "logistic", "linear", "cox"])
def test_covariates_with_ample_samples_are_as_free_as_joined_ones(kind):
    X, y = with_covariates(kind, 1500, seed=0)
    selector = SELECTORS.get(kind, ForwardSVMSelector)(5, forced=range(30))
    joined = selector.fit(hstack([X[:, :30], X[:, 30:]]), y).coef_
    assert_allclose(selector.fit(X, y).coef_, joined, atol=1e-6)


@pytest.mark.parametrize("kind", ["logistic", "cox", "poisson"])
def test_a_site_with_no_event_hides_no_column(kind):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        site = rng.integers(8, size=600)
        X = np.column_stack([np.eye(8)[site], rng.normal(size=(600, 300))])
        effect = 0.6 * X[:, -3:].sum(axis=1) - 30 * (site == 0)
        if kind == "poisson":
            selector, y = ForwardRegressionSelector(3, loss=kind), rng.poisson(np.exp(effect))
        else:
            selector, y = SELECTORS[kind](3), outcome(kind, effect, rng)
        selector.set_params(forced=range(8)).fit(X, y)
        assert sorted(selector.selected_[8:]) == [305, 306, 307]


def test_a_panel_that_separates_many_classes_gives_sure_probabilities():
    rng, y = np.random.default_rng(0), np.arange(1000) % 10
    X = rng.normal(size=(1000, 100)) + (rng.exponential(size=(10, 100)) ** 2 / 4)[y]
    selector = ForwardLogisticSelector(5, forced=range(40)).fit(X[:300], y[:300])
    assert log_loss(y[300:], selector.predict_proba(X[300:])) < 0.1


@pytest.mark.parametrize("solver", ["swap", "descent"])
def test_a_panel_is_not_shrunk_for_what_the_picks_explain(solver):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(150, 300)), rng.normal(size=30)
    y = X[:, :30] @ weights + 20 * X[:, 299] + 0.5 * rng.normal(size=150)
    selector = ForwardRegressionSelector(1, forced=range(30), solver=solver).fit(X, y)
    assert_allclose(selector.coef_[:30], weights, atol=0.2)


def test_a_panel_of_more_columns_than_samples_leaves_a_pick_its_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 300))
    y = X[:, :30] @ rng.normal(size=30) + 20 * X[:, 299] + 0.5 * rng.normal(size=1200)
    selector = ForwardRegressionSelector(2, forced=range(250)).fit(X[:200], y[:200])
    assert selector.score(X[200:], y[200:]) > 0.95


def with_sites(kind, n):
    """30 sites that differ in outcome, 20 columns that follow that, and three with an effect."""
    rng = np.random.default_rng(0)
    site, X = rng.integers(30, size=n), rng.normal(size=(n, 200))
    effect = rng.normal(size=30)[site]
    X[:, :30] = np.eye(30)[site]
    X[:, 30:50] += 1.5 * effect[:, None]
    return X, outcome(kind, effect + 0.6 * X[:, -3:].sum(axis=1), rng)


@pytest.mark.parametrize("solver", ["swap", "descent"])
def test_a_panel_of_sites_leaves_nothing_for_batch_effects(solver):
    selector = ForwardRegressionSelector(3, forced=range(30), solver=solver)
    assert sorted(selector.fit(*with_sites("linear", 400)).selected_[30:]) == [197, 198, 199]


@pytest.mark.parametrize("kind", ["svm", "logistic"])
def test_batch_effects_are_not_stable_beside_a_panel_of_sites(kind):
    selector = StabilitySelector(model=kind, forced=range(30), n_resamples=20, random_state=0)
    assert sorted(selector.fit(*with_sites(kind, 800)).selected_[30:]) == [197, 198, 199]
