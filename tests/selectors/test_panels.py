"""Many classes of unequal sizes: thinning, rare classes, markers, and a panel that is given."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from distsel import ForwardLogisticSelector, ForwardSVMSelector, ForwardSVMSelectorCV, hstack
from distsel.evidence import score_panel, validate
from distsel.report import Performance
from tests.cells import cell_types

SIZES = [3000, 1500, 600, 300, 40]


@pytest.fixture(scope="module")
def cells():
    X, y = cell_types(SIZES, 60)
    return np.log1p(X), y


def test_a_large_study_keeps_its_small_classes_whole_in_any_layout(cells):
    X, y = cells
    by_rows, by_columns = (
        ForwardSVMSelector(15, max_samples=1540).fit(form(X), y)
        for form in (sparse.csr_array, sparse.csc_array)
    )
    assert np.bincount(y[by_rows.sampled_rows_]).tolist() == [400, 400, 400, 300, 40]
    assert_array_equal(by_rows.selected_, by_columns.selected_)
    assert sorted(by_rows.selected_) == list(range(15))
    assert np.flatnonzero(by_rows.alpha_.any(axis=0)).size <= 1540


def test_probabilities_from_a_thinned_study_refer_to_all_of_it(cells):
    X, y = cells
    selector = ForwardSVMSelectorCV(5, cv=3, probability=True, max_samples=1100).fit(X, y)
    assert len(selector.sampled_rows_) <= 1100
    assert_allclose(selector.predict_proba(X).mean(axis=0), np.divide(SIZES, len(y)), atol=0.03)
    calibration = Performance(validate(selector)).calibration
    assert calibration["observed"] == pytest.approx(calibration["predicted"], abs=0.04)


def test_a_weak_signal_gets_all_samples_and_resumes_with_them(tmp_path):
    X, y = cell_types([2000] * 3, 60, fold=1.3)
    expected = ForwardSVMSelector(9, max_samples=None).fit(np.log1p(X), y)
    for _ in range(2):
        selector = ForwardSVMSelector(9, max_samples=900, checkpoint_dir=tmp_path)
        assert selector.fit(np.log1p(X), y).sampled_rows_ is None
        assert_allclose(selector.coef_, expected.coef_)


def test_two_classes_and_weighted_samples_are_never_thinned(cells):
    X, y = cells
    selector = ForwardSVMSelector(3, max_samples=1000)
    assert selector.fit(X, y == 0).sampled_rows_ is None
    assert selector.fit(X, y, 1 + np.arange(len(y)) % 2).sampled_rows_ is None


@pytest.mark.parametrize("kind", [ForwardSVMSelector, ForwardLogisticSelector])
def test_a_rare_class_gets_its_share_of_the_picks(kind, cells):
    assert 4 in kind(7).fit(*cells).selected_ // 3


def test_markers_are_the_planted_ones_with_their_aucs(cells):
    X, y = cells
    markers = ForwardSVMSelector(15).fit(X, y).find_markers(sparse.csr_array(X), y, count=2)
    genes = markers.feature.str[1:].astype(int)
    assert markers["class"].tolist() == (genes // 3).tolist() == np.repeat(range(5), 2).tolist()
    weights = 1 / np.bincount(y)[y]
    for (_, marker), gene in zip(markers.iterrows(), genes, strict=True):
        own, values = y == marker["class"], X[:, gene]
        assert marker.auc == pytest.approx(roc_auc_score(own, values, sample_weight=weights))
        assert marker.detected == pytest.approx(np.mean(values[own] > 0))
        assert marker.mean_elsewhere == pytest.approx(np.average(values[~own], 0, weights[~own]))


def test_a_given_panel_scores_as_it_does_with_scikit_learn(cells):
    (X, y), panel = cells, [9, 0, 3, 6, 12, 40]
    donors, folds = np.arange(len(y)) % 6, GroupKFold(3)
    weights = dict(enumerate(len(y) / 5 / np.bincount(y)))
    peer = make_pipeline(StandardScaler(), LinearSVC(C=0.1, class_weight=weights))
    predicted = cross_val_predict(peer, X[:, panel], y, groups=donors, cv=folds)
    validation = score_panel(X, panel, y, groups=donors, cv=folds)
    assert validation.estimate.value == pytest.approx(
        balanced_accuracy_score(y, predicted), abs=0.03
    )
    held_out = validation.predictions
    assert len(set(zip(donors[held_out.rows], held_out.folds, strict=True))) == 6


def test_a_long_forced_list_does_not_separate_small_classes_by_chance():
    (X, y), (new, truth) = (cell_types([100] * 3 + [15] * 3, 120, seed=seed) for seed in (0, 1))
    forced = np.r_[0:9, 18:100]
    selector = ForwardSVMSelector(9, forced=forced).fit(np.log1p(X), y)
    assert len(set(selector.selected_) & set(range(9, 18))) >= 8
    assert balanced_accuracy_score(truth, selector.predict(np.log1p(new))) > 0.75


def test_many_joined_covariates_leave_nothing_for_their_proxies():
    rng = np.random.default_rng(3)
    batch = rng.integers(0, 22, 900)
    y = np.where(rng.random(900) < 0.6, batch % 3, rng.integers(0, 3, 900))
    X = rng.normal(size=(900, 300))
    X[:, :5] += 0.45 * rng.normal(size=(3, 5))[y]
    X[:, 5:35] += 1.5 * (batch[:, None] % 3 == np.arange(30) % 3)
    joined = hstack([X, np.eye(22)[batch][:, 1:]])
    selector = ForwardSVMSelector(5, forced=range(300, 321)).fit(joined, y)
    assert sorted(selector.selected_[21:]) == list(range(5))


def test_folds_from_a_generator_serve_each_attempt(cells):
    X, y = cells[0], np.random.default_rng(0).permutation(cells[1])
    folds = list(GroupKFold(3).split(X, y, np.arange(len(y)) % 6))
    once, listed = (
        ForwardSVMSelectorCV(2, cv=cv, max_samples=1000).fit(X, y) for cv in (iter(folds), folds)
    )
    assert once.cv_score_ == listed.cv_score_


def test_a_scorer_need_not_take_weights(cells):
    def accuracy(model, X, y):
        return np.mean(model.predict(X) == y)

    own = ForwardSVMSelectorCV(5, scoring=accuracy, max_samples=1000).fit(*cells)
    named = ForwardSVMSelectorCV(5, scoring="accuracy", max_samples=None).fit(*cells)
    assert own.cv_score_ == pytest.approx(named.cv_score_)
