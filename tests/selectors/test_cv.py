import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, StratifiedKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from distsel import FeatureMatrix, ForwardSVMSelector, ForwardSVMSelectorCV
from tests.any_estimator import SEVERAL_POOLS, AnyEstimatorCases, counts
from tests.engine.test_job import Counting
from tests.selectors.test_svm import planted


class TestAnyEstimator(AnyEstimatorCases):
    estimator = ForwardSVMSelectorCV(4, cv=2)
    width = SEVERAL_POOLS
    grid = {"max_features": [2, 3]}  # noqa: RUF012

    def test_a_missing_cell_counts_as_the_training_mean(self):
        """Here that is each fold's own mean, which the comparison with lone fits covers."""
        X, y = counts()
        X[::7, 3] = np.nan
        folds = list(KFold(3).split(X))
        model = ForwardSVMSelectorCV(3, cv=folds).fit(X, y)
        for (train, _), picks in zip(folds, model.fold_selected_, strict=True):
            assert_array_equal(picks, ForwardSVMSelector(3).fit(X[train], y[train]).selected_)

    def test_sample_weights_repeat_and_drop_rows(self):
        """Repeated rows must share a fold, so the folds are given."""
        X, y = counts()
        weights = np.random.default_rng(2).integers(0, 3, len(y))
        origin = np.repeat(np.arange(len(y)), weights)
        models = [
            ForwardSVMSelectorCV(4, cv=[(rows % 3 != i, rows % 3 == i) for i in range(3)])
            for rows in (np.arange(len(y)), origin)
        ]
        weighted = models[0].fit(X, y, sample_weight=weights)
        self.assert_same(weighted, X, models[1].fit(X[origin], y[origin]), X, 1e-5)
        assert_allclose(weighted.cv_scores_, models[1].cv_scores_)


@parametrize_with_checks([ForwardSVMSelectorCV(3, cv=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options", [{}, {"strategy": "shrink"}, {"forced": [5]}, {"kernel": "rbf"}, {"C": 1.0}]
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_shared_passes_pick_and_score_as_each_fold_would_alone(options, n_classes):
    X, y, _ = planted(n=120, d=600)
    y = y + (n_classes == 3) * (X[:, 0] > 0.5) * (2 - y)
    X[:40] = 3 * X[:40] + 1
    folds = list(KFold(3).split(X))
    model = ForwardSVMSelectorCV(6, cv=folds, **options).fit(X, y)
    for number, (train, test) in enumerate(folds):
        alone = ForwardSVMSelector(6, **options).fit(X[train], y[train])
        assert_array_equal(model.fold_selected_[number], alone.selected_[-6:])
        score = balanced_accuracy_score(y[test], alone.predict(X[test]))
        assert model.cv_results_[f"split{number}_test_score"][-1] == pytest.approx(score)


def test_the_planted_number_of_features_is_found_in_few_passes():
    X, y, columns = planted(n=500)
    source = Counting(X)
    with dask.config.set({"distsel.memory-limit": "16MB", "num_workers": 1}):
        model = ForwardSVMSelectorCV(20).fit(FeatureMatrix(source), y)
    assert sorted(model.selected_) == sorted(columns)
    assert model.n_features_ == 5
    assert model.cv_score_ > 0.9
    assert source.cells_read / X.size <= model.n_passes_
    assert model.n_passes_ <= 2 * ForwardSVMSelector(20).fit(X, y).n_passes_


def test_on_pure_noise_the_reported_score_is_chance_though_the_best_size_beats_it():
    y = np.arange(100) % 2
    models = [
        ForwardSVMSelectorCV(15).fit(np.random.default_rng(seed).normal(size=(100, 1500)), y)
        for seed in range(20)
    ]
    reported = np.mean([model.cv_score_ for model in models])
    assert reported == pytest.approx(0.5, abs=0.03)
    assert (
        np.mean([model.cv_results_["mean_test_score"].max() for model in models]) > reported + 0.03
    )


def test_the_smallest_size_within_one_standard_error_of_the_best_is_chosen():
    X, _, _ = planted(n=150, d=100)
    model = ForwardSVMSelectorCV(15).fit(X, X[:, :30] @ 0.85 ** np.arange(30) > 0)
    results = model.cv_results_
    scores = np.array([results[f"split{fold}_test_score"] for fold in range(5)])
    means, best = scores.mean(axis=0), scores.mean(axis=0).argmax()
    near_best = results["n_features"][means >= means[best] - stats.sem(scores[:, best])]
    assert model.n_features_ == near_best[0] < results["n_features"][best]


def test_any_scorer_and_splitter():
    X, y, _ = planted(n=100, d=200)
    splitter = StratifiedKFold(2)
    model = ForwardSVMSelectorCV(3, cv=splitter, scoring="roc_auc").fit(X, y)
    train, test = next(splitter.split(X, y))
    scores = ForwardSVMSelector(3).fit(X[train], y[train]).decision_function(X[test])
    assert model.cv_results_["split0_test_score"][-1] == pytest.approx(
        roc_auc_score(y[test], scores)
    )
    assert len(ForwardSVMSelectorCV(2, cv=LeaveOneOut()).fit(X[:20], y[:20]).cv_scores_) == 20


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_no_patient_is_on_both_sides_of_a_split(cv):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(40), 4)
    X, y = rng.normal(size=(40, 500))[patient] + 0.1 * rng.normal(size=(160, 500)), patient % 2
    assert ForwardSVMSelectorCV(20, cv=4).fit(X, y).cv_score_ > 0.9
    assert ForwardSVMSelectorCV(20, cv=cv).fit(X, y, groups=patient.astype(str)).cv_score_ < 0.7


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_splitter_that_would_ignore_the_groups_is_refused():
    with pytest.raises(ValueError, match="groups on both sides"):
        ForwardSVMSelectorCV(cv=KFold(2)).fit(*counts(), groups=np.arange(80) % 10)


@pytest.mark.parametrize("cv", [5, StratifiedKFold(5), KFold(5)])
def test_a_class_with_fewer_members_than_folds_is_named(cv):
    y = np.array(["rare"] * 3 + ["a", "b"] * 38 + ["a"])
    with pytest.raises(ValueError, match="class 'rare'"):
        ForwardSVMSelectorCV(cv=cv).fit(counts()[0], y)
