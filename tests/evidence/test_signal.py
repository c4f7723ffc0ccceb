from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks._designs import DESIGNS, KINDS, Design
from distsel import FDRSelector, StabilitySelector
from distsel.evidence import Estimate, signal_test, verdict

HARD = [
    "fewer repeats of cases",
    "more repeats of cases",
    "outcome varies in a patient",
    "drift in a patient",
    "noisier batch",
    "noisier cases, no batch given",
    "5% of columns noisier in rare cases",
    "confounded age",
    "rare cases, rare variants",
    "rare cases, skewed values",
]


def p_value(study, **options):
    return signal_test(study.X, study.y, forced=study.forced, groups=study.groups, **options)


@pytest.mark.parametrize("name", HARD)
def test_without_signal_p_values_are_not_too_small(name):
    design = replace(DESIGNS[name], d=200)
    p_values = [
        p_value(design.draw(kind, seed, effect=0), n_permutations=19, random_state=seed)
        for kind in KINDS
        for seed in range(20)
    ]
    assert np.count_nonzero(np.less_equal(p_values, 0.05)) <= stats.binom.ppf(0.995, 60, 0.05)
    assert np.mean(p_values) > 0.4


@pytest.mark.parametrize("name", HARD)
def test_strong_signal_is_found(name):
    assert np.median([p_value(DESIGNS[name].draw(kind, 0, effect=2.5)) for kind in KINDS]) <= 0.05


def test_a_noisier_minority_is_no_signal():
    y, p_values = np.arange(100) < 20, []
    for seed in range(20):
        X = np.random.default_rng(seed).normal(size=(100, 500)) * np.where(y, 2, 1)[:, None]
        p_values.append(signal_test(X, y))
    assert np.mean(p_values) > 0.3


def test_a_numbers_long_tail_does_not_change_the_test():
    for seed in range(5):
        study = Design(100, 200).draw("numbers", seed, effect=0.3)
        assert signal_test(study.X, np.exp(2 * study.y)) == signal_test(study.X, study.y)


def test_pairs_show_a_shift_that_is_small_beside_the_patients_own_levels():
    rng, patient, y = np.random.default_rng(0), np.arange(60) // 2, np.arange(60) % 2
    X = 5 * rng.normal(size=(30, 300))[patient] + rng.normal(size=(60, 300))
    X[:, 0] += 2 * y
    assert signal_test(X, y, groups=patient) == 0.01
    assert signal_test(X, y) > 0.5


def test_covariates_that_leave_nothing_to_explain_give_no_signal():
    X = np.random.default_rng(0).normal(size=(80, 50))
    X[:, 1] = np.sign(X[:, 0])
    assert signal_test(X, X[:, 0] > 0, forced=0) == signal_test(X, 2 * X[:, 0], forced=0) == 1


def test_groups_of_one_sample_change_nothing_and_one_group_shows_nothing():
    study = Design(60, 100).draw("numbers", 0, effect=2)
    assert (
        signal_test(study.X, study.y, groups=np.arange(60)) == signal_test(study.X, study.y) == 0.01
    )
    assert signal_test(study.X, study.y, groups=np.zeros(60)) == 1


def test_cells_of_one_sample_are_no_replicates_of_a_paired_study():
    sample, results = np.arange(200) // 10, []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = 0.5 * rng.normal(size=(20, 200))[sample] + rng.normal(size=(200, 200))
        results.append(FDRSelector().fit(X, sample % 2, groups=sample // 2))
    assert np.mean([each.p_value_ for each in results]) > 0.25
    assert sum(len(each.selected_) for each in results) <= 1


def test_a_few_columns_that_are_noisier_in_the_cases_are_no_signal():
    y, p_values = np.arange(200) < 30, []
    for seed in range(40):
        X = np.random.default_rng(seed).normal(size=(200, 200))
        X[y, :20] *= 2
        p_values.append(signal_test(X, y, n_permutations=19))
    assert np.count_nonzero(np.less_equal(p_values, 0.05)) <= 5


def test_both_selectors_report_this_test():
    study = DESIGNS["fewer repeats of cases"].draw("classes", 0, effect=0)
    fitted = (
        each.fit(study.X, study.y, groups=study.groups)
        for each in (FDRSelector(), StabilitySelector(n_resamples=2))
    )
    assert {each.p_value_ for each in fitted} == {p_value(study)}


@pytest.mark.parametrize(
    ("p", "low", "expected"),
    [
        (0.05, 0.01, "signal"),
        (0.06, -0.01, "no signal"),
        (0.01, -0.01, "inconclusive"),
        (0.5, 0.01, "inconclusive"),
        (None, 0.01, "signal"),
        (0.5, None, "no signal"),
        (None, None, None),
    ],
)
def test_the_verdict_needs_both_kinds_of_evidence(p, low, expected):
    assert verdict(p, None if low is None else Estimate(0.1, low, 0.2)) == expected


def test_a_tall_studys_shuffles_agree_with_the_t_test():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 200_000))
    y += x * (1.2 / np.sqrt(len(y)) - np.corrcoef(x, y)[0, 1])
    assert signal_test(x[:, None], y) == pytest.approx(0.23, abs=0.1)
