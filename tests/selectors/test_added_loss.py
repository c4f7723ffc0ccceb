"""A loss that is written as docs/architecture.md says, and only named, works everywhere."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import d2_tweedie_score
from typer.testing import CliRunner

import distsel
from distsel import ForwardRegressionSelector, ForwardRegressionSelectorCV
from distsel._base import Numbers
from distsel.cli import app
from distsel.evidence import validate
from distsel.selection.losses import REGRESSION_LOSSES, Point, RegressionLoss

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
solvers = pytest.mark.parametrize("solver", ["swap", "descent"])
PLANTED, EFFECTS = [3, 170, 340], np.array([0.5, -0.4, 0.4])


class Amounts(Numbers):
    measure, measure_in_words = "d2", "deviance explained"

    @classmethod
    def read_values(cls, y, rows):
        outcome = super().read_values(y, rows)
        if (bad := outcome.values <= 0).any():
            raise ValueError(f"y must be positive, but is not at row {rows[bad][0]}.")
        return outcome

    @staticmethod
    def expected(scores):
        return np.exp(scores.clip(-100, 100))

    def explained(self, predictions, weights):
        return d2_tweedie_score(self.values, predictions, sample_weight=weights, power=2)


class Gamma(RegressionLoss):
    """Half the deviance under a log link, Σ wᵢ (yᵢ / μᵢ − log(yᵢ / μᵢ) − 1)."""

    outcome_type = Amounts
    is_steep = True

    def __init__(self, outcome, weights):
        super().__init__(outcome, weights)
        self.offset = np.log(np.average(outcome.values, weights=weights))
        self._logs = np.log(outcome.values) - self.offset

    def evaluate(self, scores):
        errors = self._logs - scores
        excess = Amounts.expected(errors) - 1
        return Point(scores, float(np.vdot(self.weights, excess - errors)), self.weights * excess)

    def curvature(self, scores):
        return self.weights * Amounts.expected(self._logs - scores)


@pytest.fixture(autouse=True)
def named(monkeypatch):
    monkeypatch.setitem(REGRESSION_LOSSES, "gamma", Gamma)


def planted(n=300, strength=1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 400))
    return X, np.exp(5 + strength * X[:, PLANTED] @ EFFECTS) * rng.gamma(4, 1 / 4, n)


@solvers
def test_no_ridge_is_maximum_likelihood_with_weights_and_covariates(solver):
    (X, y), weights = planted(), np.random.default_rng(1).uniform(0.2, 3, 300)
    model = ForwardRegressionSelector(3, loss="gamma", ridge=0, solver=solver, forced=[8])
    assert set(model.fit(X, y, weights).selected_) == {8, *PLANTED}
    design, family = (
        sm.add_constant(X[:, model.selected_]),
        sm.families.Gamma(sm.families.links.Log()),
    )
    peer = sm.GLM(y, design, family, var_weights=weights).fit(tol=1e-12)
    assert_allclose(model.predict(X), peer.fittedvalues, rtol=1e-5)


@solvers
@pytest.mark.parametrize(("strength", "least"), [(0, -0.15), (5, 0.9)])
def test_the_ridge_shrinks_noise_and_not_a_strong_signal(solver, strength, least):
    X, y = planted(1300, strength)
    model = ForwardRegressionSelector(3, loss="gamma", solver=solver).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > least


@solvers
def test_folds_checkpoints_model_files_and_the_command_take_it(solver, tmp_path):
    X, y = planted()
    frame, path = pd.DataFrame(X).add_prefix("g"), tmp_path / "model.distsel"
    model = ForwardRegressionSelectorCV(6, loss="gamma", solver=solver, checkpoint_dir=tmp_path)
    assert_array_equal(model.fit(frame, y).coef_, model.fit(frame, y).coef_)
    assert set(model.selected_[:3]) == set(PLANTED)
    validation = validate(model)
    held_out = validation.predictions
    expected = d2_tweedie_score(y[held_out.rows], held_out.scores, power=2)
    assert validation.estimate.value == pytest.approx(expected)

    distsel.save_model(model, path)
    frame.iloc[:, model.selected_].assign(label=y).to_csv(tmp_path / "new.csv", index=False)
    run = CliRunner().invoke(app, ["predict", str(path), str(tmp_path / "new.csv"), "--json"])
    result = json.loads(run.stdout)
    assert_allclose(result["predictions"], model.predict(frame), rtol=1e-5)
    assert result["measures"]["d2"]["value"] == pytest.approx(model.score(frame, y), rel=1e-5)


def test_it_refuses_its_own_bad_values():
    X, y = planted()
    with pytest.raises(ValueError, match="positive, but is not at row 7"):
        ForwardRegressionSelector(loss="gamma").fit(X, y * (np.arange(300) != 7))


def test_a_release_without_the_loss_says_so(tmp_path, monkeypatch):
    X, y = planted()
    distsel.save_model(ForwardRegressionSelector(3, loss="gamma").fit(X, y), tmp_path / "m.distsel")
    monkeypatch.delitem(REGRESSION_LOSSES, "gamma")
    with pytest.raises(ValueError, match="in this release, not 'gamma'"):
        distsel.load_model(tmp_path / "m.distsel").predict(X)
