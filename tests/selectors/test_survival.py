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


def test_the_curves_are_breslows_within_each_stratum(tmp_path):
    X, y = planted("cox", n=120)
    strata, times = np.array(["north", "south", "west"])[np.arange(120) % 3], [0, 1, 2.5, 7, 1e6]
    distsel.save_model(ForwardSurvivalSelector(4, ridge=0).fit(X, y, strata), tmp_path / "model")
    model = distsel.load_model(tmp_path / "model")
    hazards, expected = np.exp(model.predict(X)), np.empty((120, 5))
    for i, (place, time) in itertools.product(range(120), enumerate(times)):
        peers = strata == strata[i]
        failures = y["time"][peers & y["event"] & (y["time"] <= time)]
        baseline = sum(1 / hazards[peers & (y["time"] >= t)].sum() for t in failures)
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
        (pd.DataFrame({"a": [1] * 60, "b": [2] * 60}), r"it has \['a', 'b'\]"),
    ],
)
def test_a_bad_outcome_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        ForwardSurvivalSelector(2).fit(planted("cox", n=60)[0], y)


def test_too_few_events_for_the_folds_are_refused():
    y = surv(np.arange(60) < 3, np.arange(60))
    with pytest.raises(ValueError, match="an event in only 3 samples, and 5 folds need 5"):
        ForwardSurvivalSelectorCV().fit(planted("cox", n=60)[0], y)
