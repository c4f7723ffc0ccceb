"""Counts as the outcome, against statsmodels, scikit-learn and planted truth."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import d2_tweedie_score
from typer.testing import CliRunner

import distsel
from distsel import ForwardRegressionSelector, ForwardRegressionSelectorCV
from distsel.cli import app
from distsel.evidence import validate
from distsel.report import analyze
from tests.any_estimator import SEVERAL_POOLS, AnyOutcomeCases, counts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
solvers = pytest.mark.parametrize("solver", ["swap", "descent"])
PLANTED, EFFECTS = [3, 170, 340, 499], np.array([0.5, -0.4, 0.4, -0.3])


def planted(n=300, level=1.0, strength=1.0, shape=None, seed=0):
    """With a gamma's `shape`, the counts are negative binomial."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 600))
    expected = np.exp(level + strength * X[:, PLANTED] @ EFFECTS)
    return X, rng.poisson(expected * (rng.gamma(shape, 1 / shape, n) if shape else 1))


def poisson(*args, **options):
    return ForwardRegressionSelector(*args, loss="poisson", **options)


def poisson_cv(*args, **options):
    return ForwardRegressionSelectorCV(*args, loss="poisson", **options)


def deviance_explained(y, predictions, weights=None):
    return d2_tweedie_score(y, predictions, sample_weight=weights, power=1)


class TestPoisson(AnyOutcomeCases):
    estimator, width = poisson(5), SEVERAL_POOLS
    grid = {"ridge": [1, "auto"]}  # noqa: RUF012

    def data(self, n=80):
        X, _ = counts(n, self.width)
        total = X[:, [3, 17, 41]].sum(axis=1)
        return X, np.random.default_rng(3).poisson(5 * np.exp((total - total.mean()) / total.std()))

    def output(self, model, X):
        return np.log(model.predict(X))


@solvers
@pytest.mark.parametrize("level", [-2, 1, 15])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_no_ridge_is_maximum_likelihood(solver, level, form):
    X, y = planted(level=level, shape=3)
    X[:, 8] = np.exp(2 * X[:, 8])
    X[:, 9] *= X[:, 9] > 1.8
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    model = poisson(4, ridge=0, solver=solver, forced=[8, 9]).fit(form(X), y, weights)
    design = sm.add_constant(X[:, model.selected_])
    # Its default method misses the maximum where an expected count is nearly zero.
    peer = sm.GLM(y, design, sm.families.Poisson(), var_weights=weights).fit(method="newton")
    assert_allclose([model.intercept_, *model.coef_[model.selected_]], peer.params, atol=1e-5)
    assert_allclose(model.predict(form(X)), peer.fittedvalues, rtol=1e-4)
    expected = deviance_explained(y, peer.fittedvalues, weights)
    assert model.score(form(X), y, weights) == pytest.approx(expected)


@solvers
def test_a_ridge_is_scikit_learns_alpha_for_each_sample(solver):
    X, y = planted()
    model = poisson(4, ridge=150, solver=solver).fit(X, y)
    Z = X[:, model.selected_] / X[:, model.selected_].std(axis=0)
    peer = PoissonRegressor(alpha=150 / len(y), tol=1e-10).fit(Z, y)
    assert_allclose(model.predict(X), peer.predict(Z), rtol=1e-5)


@solvers
@pytest.mark.parametrize(
    "kind",
    [{}, {"level": 14}, {"strength": 2.5}, {"level": -2, "strength": 2}, {"level": 4, "shape": 2}],
    ids=["plain", "millions", "strong", "mostly zeros", "overdispersed"],
)
def test_planted_columns_are_found_and_predict_better_than_by_least_squares(solver, kind):
    X, y = planted(3000, **kind)
    train, (new, truth) = (X[:800], y[:800]), (X[800:], y[800:])
    model = poisson_cv(15, solver=solver).fit(*train)
    assert set(model.selected_[:4]) == set(PLANTED)
    assert model.n_features_ <= 8
    assert_allclose(model.coef_[PLANTED], kind.get("strength", 1) * EFFECTS, rtol=0.3)
    linear = ForwardRegressionSelectorCV(15, solver=solver).fit(*train).predict(new)
    assert model.score(new, truth) > deviance_explained(truth, linear.clip(y.mean() / 10))
    assert model.cv_score_ == pytest.approx(model.score(new, truth), abs=0.1)


@solvers
@pytest.mark.parametrize("kind", [{"level": -3}, {"level": 8, "shape": 0.5}])
def test_picks_of_noise_are_shrunk(solver, kind):
    X, y = planted(2300, strength=0, **kind)
    assert poisson(5, solver=solver).fit(X[:300], y[:300]).score(X[300:], y[300:]) > -0.15


@solvers
def test_long_tails_do_not_overflow(solver):
    rng = np.random.default_rng(1)
    X = rng.standard_t(2.5, (300, 600))
    y = rng.poisson(np.exp(1 + X[:, PLANTED] @ EFFECTS))
    model = poisson_cv(10, solver=solver).fit(X, y)
    assert set(PLANTED) <= set(model.selected_)
    X[0, 3], X[1, 3] = 1e9, -1e9
    assert np.isfinite(model.predict(X)).all()
    assert np.isfinite(model.score(X, y + 1))


def test_rates_weighted_by_exposure_are_a_model_with_an_offset():
    X, y = planted()
    exposure = np.random.default_rng(1).uniform(0.5, 2, len(y))
    model = poisson(4, ridge=0).fit(X, y / exposure, exposure)
    design = sm.add_constant(X[:, model.selected_])
    peer = sm.GLM(y, design, sm.families.Poisson(), exposure=exposure).fit()
    assert_allclose(model.coef_[model.selected_], peer.params[1:], atol=1e-6)


def rates(exposure, level, strength):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(len(exposure), 600))
    return X, rng.poisson(exposure * np.exp(level + strength * X[:, PLANTED] @ EFFECTS)) / exposure


def test_very_unequal_exposures_do_not_shrink_clear_effects():
    exposure = np.random.default_rng(1).lognormal(0, 2.5, 500)
    model = poisson(4).fit(*rates(exposure, -1.5, 0.5), exposure)
    assert_allclose(model.coef_[PLANTED], EFFECTS / 2, rtol=0.3)


@solvers
def test_the_unit_of_exposure_does_not_change_the_model(solver):
    days = np.random.default_rng(1).integers(1, 100, 300)
    X, y = rates(days, -4, 0.5)
    by_day = poisson(8, solver=solver).fit(X, y, days)
    by_year = poisson(8, solver=solver).fit(X, y * 365, days / 365)
    assert_allclose(by_day.coef_, by_year.coef_, atol=1e-4)


def test_descent_does_not_shrink_many_effects_away():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 600))
    logs = 3 + X[:, :80] @ rng.normal(0, 0.17, 80)
    model = poisson(80, solver="descent").fit(X[:500], rng.poisson(np.exp(logs[:500])))
    assert np.std(np.log(model.predict(X[500:])) - logs[500:]) < 0.25 * logs.std()


@solvers
def test_the_folds_and_their_validation_measure_the_deviance_explained(solver):
    X, y = planted()
    model = poisson_cv(6, solver=solver, forced=[3]).fit(X, y)
    by_peer = poisson_cv(6, solver=solver, forced=[3], scoring=lambda m, X, y: m.score(X, y))
    assert_allclose(model.cv_scores_, by_peer.fit(X, y).cv_scores_)
    validation = validate(model)
    held_out = validation.predictions
    assert validation.measure == "d2"
    expected = deviance_explained(y[held_out.rows], held_out.scores)
    assert validation.estimate.value == pytest.approx(expected)
    assert 0 < validation.baseline.value < validation.estimate.low < expected


def test_every_fold_gets_one_of_a_few_events():
    X, y = planted()[0], np.arange(300) % 60 == 7
    assert np.isfinite(poisson_cv(3).fit(X, y).cv_scores_).all()
    with pytest.raises(ValueError, match="only 5 samples with a count above zero"):
        poisson_cv(3, cv=6).fit(X, y)


@pytest.mark.parametrize(
    ("y", "message"),
    [([1, 2, -3, 0] * 20, "negative, but y is -3 at row 2"), ([0] * 80, "constant: it is 0")],
)
def test_bad_counts_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        poisson().fit(counts()[0], y)


def test_a_constant_outcome_can_be_scored():
    X, y = planted()
    assert np.isnan(poisson(4).fit(X, y).score(X[:5], np.zeros(5)))


@solvers
def test_a_checkpoint_resumes_only_with_its_own_loss(solver, tmp_path):
    X, y = planted()
    model = poisson(4, solver=solver, checkpoint_dir=tmp_path)
    assert_array_equal(model.fit(X, y).coef_, model.fit(X, y).coef_)
    with pytest.raises(ValueError, match="setting loss"):
        model.set_params(loss="squared_error").fit(X, y)


def test_a_saved_model_predicts_counts_from_the_command_line(tmp_path):
    X, y = planted()
    frame, path = pd.DataFrame(X).add_prefix("g"), tmp_path / "model.distsel"
    model = poisson_cv(6).fit(frame, y)
    distsel.save_model(model, path)
    assert_array_equal(distsel.load_model(path).predict(frame), model.predict(frame))
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("distsel-model.json"))["format"] == 3

    frame.iloc[:, model.selected_].assign(label=y).to_csv(tmp_path / "new.csv", index=False)
    arguments = ["predict", path, tmp_path / "new.csv", "--json", "--report", tmp_path / "r.html"]
    result = json.loads(CliRunner().invoke(app, list(map(str, arguments))).stdout)
    assert_allclose(result["predictions"], model.predict(frame), rtol=1e-5)
    assert result["measures"]["d2"]["value"] == pytest.approx(model.score(frame, y), rel=1e-5)
    assert "deviance explained" in (tmp_path / "r.html").read_text().lower()


def test_the_command_reports_rate_ratios(tmp_path):
    X, y = planted(shape=5)
    pd.DataFrame(X).add_prefix("g").assign(label=y).to_csv(tmp_path / "data.csv", index=False)
    arguments = ["select", str(tmp_path / "data.csv"), "--model", "poisson"]
    run = CliRunner().invoke(app, [*arguments, "-k", "4", "--json", "--out", str(tmp_path / "out")])
    result = json.loads(run.stdout)
    assert (sorted(result["indices"]), result["verdict"]) == (PLANTED, "signal")
    for column, ratio in zip(result["indices"], result["rate_ratios"], strict=True):
        peer = sm.GLM(y, sm.add_constant(X[:, column]), sm.families.Poisson()).fit()
        assert ratio == pytest.approx(np.exp(peer.params[1] * X[:, column].std()), rel=1e-4)
    model = distsel.load_model(tmp_path / "out" / "model.distsel")
    assert_allclose(model.coef_, poisson(4).fit(X, y).coef_, atol=1e-4)
    with pytest.raises(ValueError, match="no false discovery rate"):
        distsel.FDRSelector(model="poisson").fit(X, y)


def test_a_report_refuses_a_loss_that_its_checks_would_ignore():
    X, y = planted()
    with pytest.raises(ValueError, match="'loss' does not apply"):
        analyze(
            distsel.open_matrix(pd.DataFrame(X).add_prefix("g").assign(label=y)),
            model="linear",
            loss="poisson",
        )
