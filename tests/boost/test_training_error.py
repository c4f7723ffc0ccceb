"""The error that a fit shows as it goes, against that of the finished model's `predict`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from distsel import StumpBoostClassifier
from distsel.engine import Job


@pytest.fixture
def reports(monkeypatch):
    """Each progress that a fit reports. Once there are `reports.most`, it is interrupted."""

    class Reports(list):
        most = None

    def report(job, progress):
        seen.append(progress)
        if len(seen) == seen.most:
            raise InterruptedError

    seen = Reports()
    monkeypatch.setattr(Job, "report", report)
    return seen


def problem(n_classes):
    """Too wide to be sorted whole, so that rounds are reported a few at a time."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 4000 if n_classes < 4 else 60))
    y = (X[:, :n_classes] + 0.7 * rng.normal(size=(150, n_classes))).argmax(axis=1)
    X[::9, ::2] = np.nan
    return X, y, rng.uniform(0.5, 2, 150)


@pytest.mark.parametrize(
    ("n_classes", "settings"), [(2, {}), (2, {"rebalance": True, "vote_threshold": 0.6}), (3, {})]
)
def test_each_report_has_the_error_of_the_stumps_so_far(reports, n_classes, settings):
    X, y, weights = problem(n_classes)
    model = StumpBoostClassifier(25, verbose=True, **settings).fit(X, y, weights)
    errors = [np.average(guess != y, weights=weights) for guess in model.staged_predict(X)]
    assert len(reports) > 3
    assert_allclose([each.value for each in reports], [errors[each.done - 1] for each in reports])
    assert reports[-1].value < reports[0].value
    assert (reports[-1].measure, reports[-1].done) == ("training error", 25)


def test_against_the_rest_it_is_that_of_the_classes_so_far(reports):
    X, y, weights = problem(5)
    model = StumpBoostClassifier(20, verbose=True).fit(X, y, weights)
    scores = model.decision_function(X)
    expected = [
        np.average((scores * (np.arange(5) <= last)).argmax(axis=1) != y, weights=weights)
        for last in range(5)
    ]
    assert_allclose([each.value for each in reports if each.done % 4 == 0], expected)


def test_after_early_stopping_it_is_that_of_the_stumps_that_stay(reports):
    X, y, _ = problem(2)
    model = StumpBoostClassifier(verbose=True, n_iter_no_change=10).fit(X, y)
    assert model.stop_reason_ == "no improvement"
    rng, kept = np.random.default_rng(0), []
    for label in (0, 1):
        members = rng.permutation(np.flatnonzero(y == label))
        kept += members[round(0.1 * len(members)) :].tolist()
    assert reports[-1].value == pytest.approx(1 - model.score(X[kept], y[kept]))


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_resumed_fit_counts_the_stumps_of_its_checkpoint(reports, n_classes, tmp_path):
    X, y, _ = problem(n_classes)
    model, reports.most = StumpBoostClassifier(10, checkpoint_dir=tmp_path), 2
    with pytest.raises(InterruptedError):
        model.fit(X, y)
    model = clone(model).set_params(verbose=True).fit(X, y)
    assert 0 < reports[1].done < reports[-1].done == 10
    assert 0 < reports[-1].value == pytest.approx(1 - model.score(X, y))
