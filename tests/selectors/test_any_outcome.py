"""The selectors for probabilities, numbers and survival take all that any estimator does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.utils.estimator_checks import parametrize_with_checks

import distsel
from distsel import (
    ForwardLogisticSelector,
    ForwardLogisticSelectorCV,
    ForwardRegressionSelector,
    ForwardRegressionSelectorCV,
    ForwardSurvivalSelector,
    ForwardSurvivalSelectorCV,
    ForwardSVMSelector,
    StabilitySelector,
)
from tests.any_estimator import SEVERAL_POOLS, AnyEstimatorCases, AnyOutcomeCases, counts
from tests.cluster.methods import before_each_scan
from tests.selectors.planted import EFFECTS, SELECTORS, cross_validated, planted, surv

kinds = pytest.mark.parametrize("kind", SELECTORS)


class TestLogistic(AnyEstimatorCases):
    estimator, width = ForwardLogisticSelector(3), SEVERAL_POOLS
    grid = {"ridge": [1, "auto"]}  # noqa: RUF012


class TestRegression(AnyOutcomeCases):
    estimator, width = ForwardRegressionSelector(5), SEVERAL_POOLS
    grid = {"ridge": [1, "auto"]}  # noqa: RUF012

    def data(self, n=80):
        X, _ = counts(n, self.width)
        return X, X[:, [3, 17, 41]].sum(axis=1) + np.random.default_rng(3).normal(0, 0.5, n)

    def output(self, model, X):
        return model.predict(X)


class TestSurvival(TestRegression):
    estimator = ForwardSurvivalSelector(3)

    def data(self, n=80):
        X, risk = super().data(n)
        return X, surv(np.arange(n) % 5 > 0, np.ceil(100 * np.exp(-risk / 5)))

    def output(self, model, X):
        return np.column_stack([model.predict(X), model.predict_survival(X, [10, 40])])


class TakesTimes:
    """scikit-learn's checks know only a plain y, so here that is a time at which all fail."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, self._as_survival(y), sample_weight=sample_weight)

    def score(self, X, y):
        return super().score(X, self._as_survival(y))

    @staticmethod
    def _as_survival(y):
        if y is None:
            return None
        time = np.asarray(y).ravel()
        return pd.DataFrame({"event": np.ones(len(time), bool), "time": time})


class Times(TakesTimes, ForwardSurvivalSelector): ...


class TimesCV(TakesTimes, ForwardSurvivalSelectorCV): ...


def expected_failures(estimator):
    failures, probability = {}, getattr(estimator, "probability", False)
    if probability or repr(estimator) in ("ForwardLogisticSelector()", "Times()"):
        why = "Folds can split a repeated row, and cannot split a weighted one."
        failures = {
            f"check_sample_weight_equivalence_on_{x}_data": why for x in ("dense", "sparse")
        }
    if probability:
        failures["check_classifiers_train"] = "As in SVC, predict need not be the likeliest class."
    return failures


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        ForwardRegressionSelector(),
        ForwardRegressionSelectorCV(cv=2),
        ForwardLogisticSelector(),
        ForwardLogisticSelector(ridge=1.0),
        ForwardLogisticSelectorCV(cv=2),
        ForwardSVMSelector(probability=True),
        Times(),
        Times(ridge=1.0),
        TimesCV(cv=2),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@kinds
def test_the_planted_columns_are_found_with_their_signs(kind):
    model = SELECTORS[kind](4).fit(*planted(kind))
    assert set(model.selected_) == set(EFFECTS)
    weights = np.atleast_2d(model.coef_)[-1]
    assert_array_equal(np.flatnonzero(weights), list(EFFECTS))
    assert_array_equal(np.sign(weights[list(EFFECTS)]), np.sign(list(EFFECTS.values())))


@kinds
def test_cross_validation_finds_the_size_and_an_honest_score(kind):
    X, y = planted(kind, n=2500)
    model = cross_validated(kind)(20).fit(X[:500], y[:500])
    assert set(model.selected_[:4]) == set(EFFECTS)
    assert model.n_features_ <= 7
    if kind in ("linear", "cox"):
        on_new_rows = model.score(X[500:], y[500:])
    else:
        on_new_rows = model.predict_log_proba(X[500:])[np.arange(2000), y[500:]].mean()
    assert model.cv_score_ == pytest.approx(on_new_rows, abs=0.05)


@kinds
def test_cross_validation_finds_nothing_in_noise(kind):
    X, y = planted(kind, n=200)
    score = cross_validated(kind)(20).fit(np.delete(X, list(EFFECTS), axis=1), y).cv_score_
    chance = {"linear": 0, "cox": 0.5, "logistic": -np.log(2), "softmax": -np.log(3)}[kind]
    assert chance - 0.15 < score < chance + 0.07


def test_neighbours_of_a_strong_column_do_not_crowd_out_a_weak_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1000))
    X[:, 1:10] = 0.8 * X[:, :1] + 0.6 * X[:, 1:10]
    y = 2 * X[:, 0] + 0.5 * X[:, 500] + rng.normal(size=300)
    assert ForwardRegressionSelector(2).fit(X, y).selected_.tolist() == [0, 500]
    assert ForwardRegressionSelectorCV().fit(X, y).selected_.tolist() == [0, 500]


def test_the_ridge_grows_with_noise_and_with_doubtful_picks():
    X, y = planted("linear")
    noisier = y + np.random.default_rng(1).normal(0, 10, len(y))
    usual, noisy, large = (
        ForwardRegressionSelector(k).fit(X, outcome).ridge_
        for k, outcome in [(4, y), (4, noisier), (40, y)]
    )
    assert 4 * usual < min(noisy, large)


@pytest.mark.parametrize("kind", ["linear", "logistic", "cox"])
def test_stability_keeps_the_planted_columns(kind):
    model = "logistic" if kind == "logistic" else "auto"
    stable = StabilitySelector(model=model, n_resamples=20).fit(*planted(kind))
    assert set(stable.selected_[:4]) == set(EFFECTS)
    assert len(stable.selected_) <= 5
    assert stable.p_value_ <= 0.01


@kinds
def test_a_proxy_of_a_forced_column_is_not_picked(kind):
    X, y = planted(kind)
    X[:, 9] = X[:, 3] + np.random.default_rng(1).normal(0, 0.6 * X[:, 3].std(), len(X))
    model = SELECTORS[kind](3, forced=[3]).fit(X, y)
    assert model.selected_[0] == 3
    assert set(model.selected_) == set(EFFECTS)


@kinds
def test_groups_of_columns_enter_together(kind):
    model = SELECTORS[kind](4, feature_groups=np.arange(600) // 2).fit(*planted(kind))
    assert sorted(model.selected_) == [2, 3, 170, 171, 340, 341, 498, 499]


@kinds
def test_a_threshold_takes_only_what_is_above_it(kind):
    assert set(SELECTORS[kind](threshold=0.05).fit(*planted(kind, n=1000)).selected_) == set(
        EFFECTS
    )


@pytest.mark.parametrize("k", [6, 12])
def test_of_copies_of_a_column_the_first_is_picked(k):
    for seed in range(10):
        X, y = planted("logistic", n=200, seed=seed)
        for selector in ForwardSVMSelector, ForwardLogisticSelector, ForwardRegressionSelector:
            assert selector(k).fit(np.hstack([X, X, X]), y).selected_.max() < 600


@pytest.mark.parametrize("kind", ["linear", "logistic", "cox"])
@pytest.mark.parametrize("with_folds", [False, True])
def test_a_fit_resumes_from_any_round(kind, with_folds, tmp_path):
    X, y = planted(kind, n=150)
    model = (cross_validated(kind) if with_folds else SELECTORS[kind])(30)
    with before_each_scan(lambda scan: None) as scans:
        expected = clone(model).fit(X, y)

    def stop_at(last):
        def stop(scan):
            if scan == last:
                raise InterruptedError

        return stop

    for last in range(3, len(scans) + 1, 2):
        model.set_params(checkpoint_dir=tmp_path / str(last))
        with before_each_scan(stop_at(last)), pytest.raises(InterruptedError):
            model.fit(X, y)
        assert_array_equal(model.fit(X, y).selected_, expected.selected_)
        assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    with pytest.raises(ValueError, match="different labels"):
        model.fit(X, y[::-1])


@kinds
@pytest.mark.parametrize("with_folds", [False, True])
def test_a_saved_model_predicts_the_same_from_only_its_columns(kind, with_folds, tmp_path):
    X, y = planted(kind, n=150)
    frame = pd.DataFrame(X).add_prefix("g")
    model = (cross_validated(kind) if with_folds else SELECTORS[kind])(5).fit(frame, y)
    distsel.save_model(model, tmp_path / "model")
    loaded, few = distsel.load_model(tmp_path / "model"), frame.iloc[:, model.selected_]
    assert_array_equal(loaded.predict(few), model.predict(frame))
    assert_array_equal(loaded.coef_, model.coef_)
    if kind == "cox":
        assert_array_equal(loaded.predict_survival(few, 5), model.predict_survival(frame, 5))


@pytest.mark.parametrize("selector", [ForwardSVMSelector, ForwardRegressionSelector])
def test_scikit_learns_selectors_take_the_right_columns_from_coef(selector):
    X, y = planted("logistic")
    for meta in SelectFromModel(selector(4)), RFE(selector(4), n_features_to_select=4, step=300):
        assert meta.fit(X, y).get_support(indices=True).tolist() == list(EFFECTS)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_units_of_a_number_do_not_matter(unit):
    X, y = planted("linear")
    model, expected = (ForwardRegressionSelector(8).fit(X, u * y) for u in (unit, 1))
    assert_allclose(model.predict(X) / unit, expected.predict(X))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.full(80, 2.5), "constant: it is 2.5"),
        ([1.5, 2, np.inf, 3] * 20, "infinity: the outcome of row 2"),
        ([1.5, np.nan] * 40, "row 1 is missing"),
        (["high", "low"] * 40, "must be a number, but row 0 has 'high'"),
        (surv([True] * 80, np.arange(80)), "ForwardSurvivalSelector"),
    ],
)
def test_a_bad_number_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        ForwardRegressionSelector().fit(counts()[0], y)


def test_a_setting_of_another_model_is_refused():
    with pytest.raises(ValueError, match="kernel='rbf' does not apply to the linear model"):
        StabilitySelector(kernel="rbf").fit(*planted("linear"))


@kinds
def test_covariates_alone_can_be_the_answer(kind):
    X, y = planted(kind)
    model = cross_validated(kind)(10, forced=list(EFFECTS)).fit(X, y)
    assert model.n_features_ == 0
    assert model.selected_.tolist() == list(EFFECTS)


def test_huge_rows_of_hardly_any_weight_do_no_harm_where_they_come_first():
    X, y = planted("linear")
    X[:3], weights = 1e9 * X[:3], np.where(np.arange(len(y)) < 3, 1e-24, 1)
    assert set(ForwardRegressionSelector(4).fit(X, y, weights).selected_) == set(EFFECTS)


@pytest.mark.parametrize(("unit", "size"), [(1e-200, "small"), (1e200, "large")])
def test_a_column_beyond_floating_point_is_not_taken_for_constant(unit, size):
    X, y = planted("linear")
    X[:, 170] *= unit
    with pytest.raises(ValueError, match=f"Column 170 has values too {size}"):
        ForwardRegressionSelector(4).fit(X, y)
