import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import KFold, RepeatedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import distsel
from benchmarks._designs import DESIGNS, Design
from distsel.evidence import signal_test, validate, validate_cohort, verdict
from distsel.selectors import selector_classes

MODELS = {"svm": "classes", "logistic": "classes", "linear": "numbers", "cox": "survival"}
SMALL = Design(80, 100)


def cross_validated(model, study, **options):
    selector = selector_classes(model)[1](8, forced=study.forced, **options)
    return selector.fit(study.X, study.y, groups=study.groups)


def width(estimate):
    return estimate.high - estimate.low


def score(model, selector, study):
    """The headline measure, by other code than that of `distsel.evidence`."""
    if model == "logistic":
        return roc_auc_score(study.y, selector.decision_function(study.X))
    if model == "cox":
        risk, time = selector.predict(study.X), study.y["time"]
        comparable = study.y["event"][:, None] & (time[:, None] < time)
        return np.mean((1 + np.sign(risk[:, None] - risk))[comparable]) / 2
    metric = balanced_accuracy_score if model == "svm" else r2_score
    return metric(study.y, selector.predict(study.X))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("design", [SMALL, Design(80, 100, repeats=(4, 2))], ids=["rows", "groups"])
def test_the_interval_covers_the_delivered_models_score(model, design):
    misses, widths = 0, []
    for seed in range(12):
        selector = cross_validated(model, design.draw(MODELS[model], seed))
        new = design.draw(MODELS[model], seed, n=800, needed=selector.selected_)
        found = validate(selector).estimate
        misses += not found.low <= score(model, selector, new) <= found.high
        widths.append(width(found))
    assert misses <= stats.binom.ppf(0.99, 12, 0.05)
    assert np.mean(widths) < (1.2 if model == "linear" else 0.5)


@pytest.mark.parametrize("model", MODELS)
def test_a_cohorts_interval_covers_and_is_no_wider_than_it_must_be(model):
    draw = Design(150, 20).draw
    study = draw(MODELS[model], 0)
    selector = selector_classes(model)[0](5).fit(study.X, study.y)
    many = draw(MODELS[model], 0, n=6000)
    found = [validate_cohort(selector, many.X[i::60], many.y[i::60]).estimate for i in range(60)]
    whole = validate_cohort(selector, many.X[:2000], many.y[:2000]).estimate.value
    many.X, many.y = many.X[:2000], many.y[:2000]
    assert whole == pytest.approx(score(model, selector, many))
    assert np.mean([each.low <= whole <= each.high for each in found]) >= 0.88
    assert np.mean(list(map(width, found))) < 5.5 * np.std([each.value for each in found])


def test_r2_is_covered_where_new_samples_bring_far_larger_values():
    design, misses = Design(150, 40, values="unlogged"), np.zeros(2)
    for seed in range(40):
        selector = cross_validated("linear", design.draw("numbers", seed))
        many, few = (design.draw("numbers", seed, n=n) for n in (4000, 100))
        found = validate(selector), validate_cohort(selector, few.X, few.y)
        misses += [score("linear", selector, many) < each.estimate.low for each in found]
    assert misses.max() <= stats.binom.ppf(0.95, 40, 0.05)


def test_skewed_values_with_linear_effects_still_show_a_gain():
    studies = (Design(300, 40, values="skewed").draw("numbers", seed) for seed in range(8))
    assert np.median([validate(cross_validated("linear", s)).gain.low for s in studies]) > 0.2


def test_held_out_predictions_are_those_of_a_fit_without_the_fold():
    study, weights = SMALL.draw("numbers", 0), np.arange(80) % 7 > 0
    selector = distsel.ForwardRegressionSelectorCV(4, cv=KFold(3), ridge=1.0)
    found = validate(selector.fit(study.X, study.y, sample_weight=weights), largest=True)
    held = found.predictions
    assert_array_equal(held.rows, np.flatnonzero(weights))
    for fold in range(3):
        train, test = held.rows[held.folds != fold], held.rows[held.folds == fold]
        alone = distsel.ForwardRegressionSelector(4, ridge=1.0).fit(study.X[train], study.y[train])
        assert_allclose(held.scores[held.folds == fold], alone.predict(study.X[test]), atol=5e-3)
    assert found.estimate.value == pytest.approx(r2_score(study.y[held.rows], held.scores))


@pytest.mark.parametrize("model", MODELS)
def test_covariates_alone_are_the_baseline_and_no_signal(model):
    study = DESIGNS["confounded batch"].draw(MODELS[model], 1, effect=0)
    found = validate(cross_validated(model, study))
    assert found.baseline.low > found.chance
    assert found.gain.value == pytest.approx(found.estimate.value - found.baseline.value)
    assert verdict(signal_test(study.X, study.y, forced=study.forced), found.gain) == "no signal"


@pytest.mark.parametrize("model", MODELS)
def test_a_gain_over_the_covariates_is_signal(model):
    study = Design(400, 100, covariate="batch").draw(MODELS[model], 0, effect=1.5)
    gain = validate(cross_validated(model, study)).gain
    assert verdict(signal_test(study.X, study.y, forced=study.forced), gain) == "signal"


def test_repeats_of_a_patient_or_of_the_folds_do_not_narrow_the_interval():
    study, again = SMALL.draw("classes", 0), np.arange(400) // 5
    selector = distsel.ForwardSVMSelector(5).fit(study.X[::-1], study.y)
    once = validate_cohort(selector, study.X, study.y).estimate
    repeated = validate_cohort(selector, study.X[again], study.y[again], groups=again).estimate
    assert width(repeated) == pytest.approx(width(once), rel=0.05)
    widths = (
        width(
            validate(
                cross_validated("svm", study, cv=RepeatedKFold(n_repeats=n, random_state=0))
            ).estimate
        )
        for n in (4, 1)
    )
    assert next(widths) > 0.7 * next(widths)


def test_a_perfect_score_on_few_samples_leaves_doubt():
    y = np.arange(20) % 2
    X = np.random.default_rng(0).normal(size=(20, 30)) + 9 * y[:, None]
    for found in validate(distsel.ForwardSVMSelectorCV(3).fit(X, y)).measures.values():
        assert found.value == found.high == 1
        assert 0.6 < found.low < 0.85


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_many_classes_have_probabilities_and_a_mean_auc(kernel):
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    X = rng.normal(size=(90, 40)) + 2 * (y[:, None] == np.arange(40))
    selector = distsel.ForwardSVMSelectorCV(4, probability=True, kernel=kernel, forced=39)
    found = validate(selector.fit(X, np.array(["a", "b", "c"])[y]))
    held, truth = found.predictions, y[found.predictions.rows]
    assert found.estimate.value == pytest.approx(balanced_accuracy_score(truth, held.codes))
    expected = roc_auc_score(truth, held.probabilities, multi_class="ovr")
    assert found.measures["auc"].value == pytest.approx(expected)


def test_a_pipeline_is_refused_with_advice_that_works():
    rng, y = np.random.default_rng(0), np.arange(90) % 2
    X = rng.normal(size=(90, 10)) + y[:, None]
    pipeline = make_pipeline(StandardScaler(), distsel.ForwardSVMSelector(3)).fit(X[:50], y[:50])
    X, y = X[50:], y[50:]
    with pytest.raises(TypeError, match=r"give pipeline\[-1\] and pipeline\[:-1\].transform"):
        validate_cohort(pipeline, X, y)
    found = validate_cohort(pipeline[-1], pipeline[:-1].transform(X), y)
    assert found.estimate.value == pytest.approx(balanced_accuracy_score(y, pipeline.predict(X)))


def test_a_cohort_may_lack_a_class_but_not_bring_one():
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    X = rng.normal(size=(90, 10)) + 2 * (y[:, None] == np.arange(10))
    model, X_two = distsel.FisherDiscriminant().fit(X, y), X[y > 0]
    recalls = [np.mean(model.predict(X[y == label]) == label) for label in (1, 2)]
    assert validate_cohort(model, X_two, y[y > 0]).estimate.value == pytest.approx(np.mean(recalls))
    with pytest.raises(ValueError, match="the class 3"):
        validate_cohort(model, X, y + 1)
    with pytest.raises(ValueError, match="only one class"):
        validate_cohort(model, X, 0 * y)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_with_no_picks_is_no_better_than_chance(model):
    with pytest.warns(UserWarning, match="No feature"):
        selector = cross_validated(model, SMALL.draw(MODELS[model], 0), threshold=99)
    assert validate(selector).gain.low < 0


def test_a_selector_without_folds_is_refused():
    study = SMALL.draw("classes", 0)
    with pytest.raises(ValueError, match="no folds"):
        validate(distsel.ForwardSVMSelector(2).fit(study.X, study.y))
