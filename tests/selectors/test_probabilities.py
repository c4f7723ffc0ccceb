"""Probabilities must hold on new samples, in simulations where the true ones are known."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.special import expit, logit, softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import distsel
from distsel import (
    ForwardLogisticSelector,
    ForwardLogisticSelectorCV,
    ForwardSVMSelector,
    ForwardSVMSelectorCV,
)
from tests.fixtures.write_searches import SEARCHES
from tests.selectors.planted import planted

MODELS = [
    ForwardLogisticSelector(30),
    ForwardLogisticSelectorCV(15),
    ForwardSVMSelector(30, probability=True),
    ForwardSVMSelectorCV(15, probability=True),
]


def slope(stated, true):
    """Of the outcome on the stated log odds. Each row is both classes, by its true probability."""
    odds, weights = np.tile(logit(stated), 2)[:, None], np.concatenate([true, 1 - true])
    peer = LogisticRegression(C=1e9).fit(odds, np.repeat([1, 0], len(true)), weights)
    return peer.coef_.item()


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("share", [0.5, 0.05])
def test_the_mean_and_the_slope_hold_though_most_picks_are_noise(model, share):
    slopes = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((5000, 600), np.float32)
        effect = X[:, :6] @ np.full(6, 0.6)
        true = expit(effect + brentq(lambda b, e=effect: expit(e + b).mean() - share, -9, 9))
        stated = model.fit(X[:2000], rng.random(2000) < true[:2000]).predict_proba(X[2000:])[:, 1]
        assert stated.mean() == pytest.approx(share, abs=0.02 if share < 0.5 else 0.03)
        slopes.append(slope(stated, true[2000:]))
    assert 0.8 < np.median(slopes) < 1.25


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_three_classes_are_right_as_often_as_they_are_said_to_be(model):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 600), np.float32)
    true = softmax(X[:, :6] @ rng.normal(0, 0.6, (6, 3)) + [1, 0, -1], axis=1)
    y = (true[:1000].cumsum(axis=1) < rng.random((1000, 1))).sum(axis=1)
    stated, true = model.fit(X[:1000], y).predict_proba(X[1000:]), true[1000:]
    assert_allclose(stated.mean(axis=0), true.mean(axis=0), atol=0.03)
    right = true[np.arange(3000), stated.argmax(axis=1)].mean()
    assert stated.max(axis=1).mean() == pytest.approx(right, abs=0.04)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_noise_gets_no_confident_probability(model):
    X = np.random.default_rng(0).normal(size=(600, 3000))
    stated = model.fit(X[:100], np.arange(100) % 2).predict_proba(X[100:])[:, 1]
    assert np.abs(stated - 0.5).mean() < 0.12


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_one_patients_samples_do_not_vouch_for_each_other(model):
    rng, patients = np.random.default_rng(0), np.arange(1200) // 6
    X = rng.normal(size=(200, 800))[patients] + rng.normal(0, 0.2, (1200, 800))
    model.fit(X[:360], patients[:360] % 2, groups=patients[:360])
    assert np.abs(model.predict_proba(X[360:])[:, 1] - 0.5).mean() < 0.15


def test_the_logistic_selector_predicts_the_likeliest_class_from_its_weights():
    X, y = planted("softmax")
    model = ForwardLogisticSelector(10, forced=[0]).fit(X, y)
    assert_allclose(model.predict_proba(X), softmax(X @ model.coef_.T + model.intercept_, axis=1))
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_probabilities_leave_the_svm_as_it_is_and_are_saved(kernel, tmp_path):
    X, y = planted("softmax", n=200)
    y = y == 0
    plain = ForwardSVMSelector(4, kernel=kernel).fit(X, y)
    assert not hasattr(plain, "predict_proba")
    distsel.save_model(clone(plain).set_params(probability=True).fit(X, y), tmp_path / "model")
    model = distsel.load_model(tmp_path / "model")
    scores, stated = model.decision_function(X), model.predict_proba(X)[:, 1]
    assert_allclose(scores, plain.decision_function(X))
    assert_array_equal(np.argsort(stated), np.argsort(scores))
    assert stated.mean() == pytest.approx(y.mean(), abs=0.05)
    with pytest.raises(NotFittedError, match="without probability=True"):
        plain.set_params(probability=True).predict_proba(X)


def test_a_scorer_gets_calibrated_probabilities():
    X, y = planted("logistic")
    own, scored = (
        ForwardLogisticSelectorCV(8, scoring=s).fit(X, y) for s in (None, "neg_log_loss")
    )
    assert_allclose(own.cv_scores_, scored.cv_scores_)
    svm = ForwardSVMSelectorCV(8, scoring="neg_log_loss", probability=True).fit(X, y)
    assert svm.cv_score_ == pytest.approx(own.cv_score_, abs=0.03)


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("probability", [False, True])
def test_a_search_of_an_earlier_release_resumes_to_its_picks(name, probability, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "searches-0.2.0.zip", tmp_path)
    model = clone(SEARCHES[name]).set_params(
        checkpoint_dir=tmp_path / name, probability=probability
    )
    model.fit(**np.load(tmp_path / "data.npz"))
    assert model.n_passes_ > 1
    assert model.selected_.tolist() == json.loads((tmp_path / "picks.json").read_text())[name]
