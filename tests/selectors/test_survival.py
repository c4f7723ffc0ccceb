import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import distsel
from distsel import ForwardSurvivalSelector, ForwardSurvivalSelectorCV
from tests.selectors.planted import EFFECTS, planted, surv


@given(seed=st.integers(0, 999), n_strata=st.integers(1, 4))
def test_the_score_is_the_share_of_concordant_pairs(seed, n_strata):
    rng = np.random.default_rng(seed)
    X, y = planted("cox", n=50, seed=seed)
    X, strata, weights = X.round(), rng.integers(n_strata, size=50), rng.integers(0, 4, 50)
    model = ForwardSurvivalSelector(1, ridge=1).fit(X, y)
    risk, right, pairs = model.predict(X), 0, 0
    for i, j in itertools.permutations(range(50), 2):
        outlives = (y["time"][j], not y["event"][j]) > (y["time"][i], False)
        if y["event"][i] and outlives and strata[i] == strata[j]:
            pairs += weights[i] * weights[j]
            right += weights[i] * weights[j] * (1 + np.sign(risk[i] - risk[j])) / 2
    assert model.score(X, y, strata, weights) == pytest.approx(right / pairs)


def test_the_curves_follow_efrons_baseline_within_each_stratum(tmp_path):
    X, y = planted("cox", n=120)
    strata, times = np.array(["north", "south", "west"])[np.arange(120) % 3], [0, 1, 2.5, 7, 1e6]
    distsel.save_model(ForwardSurvivalSelector(4, ridge=0).fit(X, y, strata), tmp_path / "model")
    model = distsel.load_model(tmp_path / "model")
    hazards, expected = np.exp(model.predict(X)), np.empty((120, 5))
    for i, (place, time) in itertools.product(range(120), enumerate(times)):
        peers = strata == strata[i]
        baseline = 0
        for t in np.unique(y["time"][peers & y["event"] & (y["time"] <= time)]):
            tied = hazards[peers & y["event"] & (y["time"] == t)]
            at_risk = hazards[peers & (y["time"] >= t)].sum()
            baseline += (1 / (at_risk - np.arange(len(tied)) * tied.mean())).sum()
        expected[i, place] = np.exp(-baseline * hazards[i])
    assert_allclose(model.predict_survival(X, times, strata), expected)
    with pytest.raises(ValueError, match="give strata"):
        model.predict_survival(X, times)
    with pytest.raises(ValueError, match="not for 'east'"):
        model.predict_survival(X[:2], times, ["west", "east"])


@pytest.mark.parametrize("model", [ForwardSurvivalSelector(40), ForwardSurvivalSelectorCV(20)])
def test_the_curves_hold_on_new_samples(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4400, 1000))
    hazard = np.exp(X[:, :5] @ np.full(5, 0.4))
    death, end = rng.exponential(1 / hazard[:400]), rng.exponential(2, 400)
    model.fit(X[:400], surv(death <= end, np.minimum(death, end)))
    stated, true = model.predict_survival(X[400:], 0.7)[:, 0], np.exp(-0.7 * hazard[400:])
    for third in np.array_split(np.argsort(stated), 3):
        assert stated[third].mean() == pytest.approx(true[third].mean(), abs=0.06)


def test_a_column_that_only_tells_the_strata_apart_is_not_picked():
    X, y = planted("cox")
    strata = np.arange(len(y)) % 2
    X[:, 9], y["time"] = strata + X[:, 9] / 10, y["time"] * 30.0**strata
    assert 9 in ForwardSurvivalSelector(4).fit(X, y).selected_
    assert set(ForwardSurvivalSelector(4).fit(X, y, strata).selected_) == set(EFFECTS)
    assert set(ForwardSurvivalSelectorCV(6).fit(X, y, strata).selected_[:4]) == set(EFFECTS)


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda y: y.astype([("Status", bool), ("Survival_in_days", "f4")]),
        lambda y: y[["time", "event"]],
        lambda y: pd.DataFrame({"Time": y["time"], "age": 1, "Event": y["event"].astype(int)}),
        lambda y: pd.DataFrame({"days": y["time"], "died": y["event"]}),
        lambda y: pd.DataFrame({"days": y["time"], "died": y["event"]}).convert_dtypes(),
    ],
)
def test_every_form_of_the_outcome_gives_the_same_model(rewrite):
    X, y = planted("cox", n=100)
    model, expected = (ForwardSurvivalSelector(4).fit(X, each) for each in (rewrite(y), y))
    assert_array_equal(model.coef_, expected.coef_)


def frame(event, time):
    return pd.DataFrame({"event": np.resize(event, 60), "time": np.resize(time, 60)})


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (frame([0], [1, 2]), "no events"),
        (frame([1], [1, -2]), "time of row 1 is negative"),
        (frame([1], [1, 2, np.inf]), "infinity: the time of row 2"),
        (frame([1, np.nan], [1, 2]), "event of row 1 is missing"),
        (frame([1, 2], [1, 2]), "event of row 1 is 2"),
        (frame(["dead"], [1, 2]), "event must be a number"),
        (frame([1], [5]), "no two samples can be compared"),
        (np.arange(60.0), "structured array of event and time"),
        (np.ones((60, 2)), "structured array of event and time"),
        (pd.DataFrame({"a": [1] * 60, "b": [2] * 60}), r"not \['a', 'b'\]"),
        (pd.DataFrame({"censored": [True] * 60, "time": range(60)}), "True may mean"),
    ],
)
def test_a_bad_outcome_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        ForwardSurvivalSelector(2).fit(planted("cox", n=60)[0], y)


def test_too_few_events_for_the_folds_are_refused():
    y = surv(np.arange(60) < 3, np.arange(60))
    with pytest.raises(ValueError, match="an event in only 3 samples, and 5 folds need 5"):
        ForwardSurvivalSelectorCV().fit(planted("cox", n=60)[0], y)


def test_curves_hold_when_times_are_whole_years():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 20))
    hazard = 0.5 * np.exp(0.7 * X[:, 0])
    y = surv(np.ones(4000, bool), np.ceil(rng.exponential(1 / hazard)))
    stated = ForwardSurvivalSelector(1).fit(X, y).predict_survival(X, 1)
    assert stated.mean() == pytest.approx(np.exp(-hazard).mean(), abs=0.02)


@pytest.mark.parametrize("outlier", [400, 99_999])
def test_the_first_to_fail_may_have_any_risk(outlier):
    X, y = planted("cox")
    first = np.flatnonzero(y["event"])[0]
    y["time"][first], X[first, 3] = 0, outlier
    model = ForwardSurvivalSelector(3, ridge=0, forced=[3])
    without = model.fit(np.delete(X, first, axis=0), np.delete(y, first)).coef_
    assert_allclose(model.fit(X, y).coef_, without, atol=1e-5)


def test_many_picks_do_not_inflate_the_risks():
    X, y = planted("cox")
    spreads = [ForwardSurvivalSelector(k).fit(X, y).predict(X).std() for k in (4, 50, 200)]
    assert max(spreads) < 1.1 * spreads[0]


@pytest.mark.parametrize("unit", [1e-6, 1 / 400, 1e6 / 7])
def test_the_unit_of_the_weights_does_not_matter(unit):
    X, y = planted("cox")
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model, expected = (ForwardSurvivalSelector(6).fit(X, y, None, u * weights) for u in (unit, 1))
    assert_allclose(model.predict_survival(X, 5), expected.predict_survival(X, 5), atol=1e-4)


def test_skewed_noise_gives_no_confident_curves():
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(0, 1, (700, 1000)), surv(rng.random(200) < 0.25, rng.random(200))
    assert ForwardSurvivalSelector().fit(X[:200], y).predict(X[200:]).std() < 0.4


def test_matched_pairs_stay_together_in_folds_and_halves():
    X, y = planted("cox")
    y["time"] += np.random.default_rng(0).random(400)
    pairs = np.arange(400) // 2
    for model in ForwardSurvivalSelectorCV(6), distsel.StabilitySelector(n_resamples=10):
        expected = model.fit(X, y, strata=pairs, groups=pairs).selected_
        assert_array_equal(model.fit(X, y, strata=pairs).selected_, expected)


def test_strata_may_be_intervals(tmp_path):
    X, y = planted("cox", n=100)
    ages = pd.cut(np.arange(100), 2)
    model = ForwardSurvivalSelector(2).fit(X, y, ages)
    distsel.save_model(model, tmp_path / "model")
    curves = distsel.load_model(tmp_path / "model").predict_survival(X, 5, ages)
    assert_array_equal(curves, model.predict_survival(X, 5, ages))
