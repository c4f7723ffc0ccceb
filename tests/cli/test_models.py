"""`select` and `predict` for classes, numbers and survival."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score, roc_auc_score

import distsel
from distsel.report import analyze
from tests.cli.studies import (
    END,
    GENES,
    LINK,
    NOISY,
    OUTCOMES,
    SITE,
    SURVIVAL,
    table,
    write_studies,
)
from tests.identity.cohorts import write_bed
from tests.model_files import examples


@pytest.fixture
def run(command):
    write_studies()
    return command


@pytest.mark.parametrize(
    ("line", "model", "sign"),
    [
        ("classes.csv", "svm", -1),
        ("classes.csv --model logistic --positive case", "logistic", 1),
        ("numbers.csv", "linear", 1),
        ("ages.csv --model linear", "linear", 1),
        (f"survival.csv {SURVIVAL}", "cox", 1),
    ],
)
def test_each_outcome_gets_its_model_and_the_planted_features(run, line, model, sign):
    answer = json.loads(run(f"select {line} --max-features 5 --out results --json"))
    assert (answer["model"], answer["features"][:2], answer["signal"]) == (
        model,
        ["g3", "g7"],
        True,
    )
    assert np.sign(answer["weights"][:2]).tolist() == [sign, -sign]
    assert_allclose(pd.read_csv("results/features.csv").weight, answer["weights"])
    assert ("classes" in answer) == (model in ("svm", "logistic"))
    predicted = table(run("predict results new.csv"))
    column = {"linear": "prediction", "cox": "risk"}.get(model, "score")
    assert np.corrcoef(predicted[column], LINK)[0, 1] > 0.95


def test_numbers_are_predicted_in_their_own_unit(run):
    run("select ages.csv --model linear -k 2 --out results")
    assert "a number from" in run.said
    assert r2_score(OUTCOMES["ages"]["y"], table(run("predict results new.csv")).prediction) > 0.85


def test_the_positive_class_is_saved_and_can_be_changed(run):
    run("select classes.csv -k 2 --positive CASE --out results")
    case = table(run("predict results new.csv"))
    control = table(run("predict results new.csv --positive control"))
    is_case = OUTCOMES["classes"]["y"] == "case"
    assert roc_auc_score(is_case, case.score) == roc_auc_score(is_case, case.probability_case) > 0.9
    assert case.probability_case.mean() == pytest.approx(is_case.mean(), abs=0.03)
    assert_allclose(control.score, -case.score)
    assert_allclose(control.probability_control, 1 - case.probability_case, atol=1e-12)
    assert control.prediction.equals(case.prediction)


@pytest.mark.parametrize("line", ["select", "select --model logistic", "fit lda", "fit boost"])
def test_each_of_many_classes_gets_a_score_and_a_probability(run, line):
    kinds = np.array(["a", "b", "c"])[GENES[["g0", "g1", "g2"]].to_numpy().argmax(axis=1)]
    GENES.assign(y=kinds).to_csv("three.csv")
    run(f"{line} three.csv --out model {'-k 3' * ('select' in line)}")
    predicted = table(run("predict model new.csv"))
    assert_allclose(predicted.filter(like="probability_").sum(axis=1), 1)
    for name in "abc":
        for column in (f"score_{name}", f"probability_{name}"):
            assert roc_auc_score(kinds == name, predicted[column]) > 0.8
    run("predict model new.csv --positive a", 1)
    assert "one of two" in run.said


def test_survival_is_given_at_the_named_times_for_each_stratum(run):
    frame = GENES.assign(**OUTCOMES["survival"], site=SITE)
    frame.iloc[0, -1] = frame.iloc[1, -2] = None
    frame.to_csv("sites.csv")
    run(f"select sites.csv {SURVIVAL} --strata site -k 2 --out results")
    assert "1 without a label" in run.said
    assert "1 without a stratum" in run.said
    GENES.assign(site=SITE).to_csv("new.csv")
    predicted = table(
        run("predict results new.csv --strata site --survival-at 0.5 --survival-at 4")
    )
    for time in (0.5, 4):
        truth = np.exp(-time * np.exp(LINK) / np.where(SITE == "Oslo", 1, 20))
        assert np.abs(predicted[f"survival_{time}"] - truth).mean() < 0.06
    run("predict results new.csv --survival-at 4", 1)
    assert "strata" in run.said


def test_genotypes_get_the_logistic_model_unless_an_option_needs_the_svm(run):
    write_bed("cohort.bed")
    assert json.loads(run("select cohort.bed -k 3 --json"))["model"] == "logistic"
    assert json.loads(run("select cohort.bed -k 3 --kernel rbf --json"))["model"] == "svm"


def test_a_continuous_covariate_goes_with_a_number_unless_it_is_the_outcome(run):
    pd.DataFrame({"bmi": GENES.g0 + END}).to_csv("clinic.csv")
    run("select numbers.csv -k 2 --covariates clinic.csv")
    pd.DataFrame({"copy": 2 * NOISY}, GENES.index).to_csv("clinic.csv")
    run("select numbers.csv -k 2 --covariates clinic.csv", 1)
    assert "'copy' holds the outcome" in run.said


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ages.csv", "distinct whole numbers"),
        ("capped.csv", "numbers but for '>60'"),
        ("capped.csv --model linear", "must hold numbers, but has '>60'"),
        ("numbers.csv --model svm", "the labels are numbers"),
        ("numbers.csv --model cox", "--time and --event"),
        (f"survival.csv {SURVIVAL} --model linear", "the labels are survival"),
        ("numbers.csv --kernel rbf", "'kernel' does not apply to the linear model"),
        ("classes.csv --model logistic --strategy rerank", "'strategy' does not apply"),
        ("numbers.csv --positive 1", "'positive' does not apply"),
        ("classes.csv --strata g0", "'strata' does not apply"),
        ("classes.csv --positive ill", "no class 'ill'"),
    ],
)
def test_what_does_not_suit_the_outcome_is_refused(run, line, message):
    ages = OUTCOMES["ages"]["y"]
    GENES.assign(y=np.where(ages > 60, ">60", ages.astype(str))).to_csv("capped.csv")
    run(f"select {line} -k 2", 1)
    assert message in run.said


def test_predict_refuses_options_of_another_model(run):
    run("select numbers.csv -k 2 --out results")
    for option in ("--positive a", "--survival-at 3", "--strata g0"):
        run(f"predict results new.csv {option}", 1)
        assert "predicts numbers" in run.said


def test_analyze_chooses_the_model_and_leaves_out_samples_without_a_label():
    matrix = distsel.open_matrix(GENES, labels=np.where(np.arange(300) < 4, np.nan, NOISY))
    with pytest.warns(UserWarning, match="4 of the samples have no label"):
        analysis = analyze(matrix, 2, groups=np.arange(300) // 2)
    assert (analysis.model, [pick["feature"] for pick in analysis.picks()]) == (
        "linear",
        ["g3", "g7"],
    )
    assert analysis.accuracy.value == pytest.approx(r2_score(NOISY, LINK), abs=0.03)


def test_every_model_of_an_earlier_release_gives_scores(command):
    with zipfile.ZipFile(Path(__file__).parents[1] / "fixtures/release-0.2.0.zip") as archive:
        archive.extractall()
    frame, _ = examples.table()
    frame.to_csv("data.csv")
    models = {path: distsel.load_model(path) for path in Path().rglob("*.distsel")}
    classifiers = {path: model for path, model in models.items() if hasattr(model, "predict")}
    assert len(classifiers) > 4
    for path, model in classifiers.items():
        answer = json.loads(command(f"predict {path} data.csv --json"))
        assert_allclose(answer["scores"], model.decision_function(frame))
        assert ("probabilities" in answer) == hasattr(model, "predict_proba")


def test_a_classifier_names_the_classes_that_are_too_small():
    with pytest.warns(UserWarning, match="under 3 samples: '7', '9'. If y is an amount"):
        distsel.ForwardSVMSelector(2).fit(GENES[:9], [1, 1, 1, 2, 2, 2, 7, 7, 9])


def test_strata_may_come_from_a_file_that_has_no_outcome(run):
    GENES.assign(**OUTCOMES["survival"]).to_csv("followed.csv")
    pd.DataFrame({"site": SITE}, GENES.index).to_csv("sites.csv")
    run(f"convert followed.csv followed.zarr {SURVIVAL}")
    run("select followed.zarr --labels sites.csv --strata site -k 2 --out results")
    assert sorted(distsel.load_model("results/model.distsel").strata_) == sorted(set(SITE))
    GENES.to_csv("new.csv")
    curves = table(run("predict results new.csv --labels sites.csv --strata site --survival-at 4"))
    assert curves["survival_4"].between(0, 1).all()


def test_the_saved_model_is_calibrated_on_other_patients():
    rng, patients = np.random.default_rng(0), np.arange(900) // 5
    X = rng.normal(size=(180, 500))[patients] + rng.normal(0, 0.2, (900, 500))
    matrix = distsel.open_matrix(X[:300], labels=patients[:300] % 2)
    model = analyze(matrix, 10, model="logistic", groups=patients[:300], thorough=False).selector
    assert np.abs(model.predict_proba(X[300:]) - 0.5).mean() < 0.15


def test_an_analysis_resumes_the_folds_of_a_selector_with_an_open_size(tmp_path):
    matrix = distsel.open_matrix(GENES, labels=LINK > 0)
    earlier = distsel.ForwardSVMSelectorCV(None, checkpoint_dir=tmp_path / "folds").fit(matrix)
    saved = (tmp_path / "folds/checkpoint.npz").stat()
    resumed = analyze(matrix, thorough=False, checkpoint_dir=tmp_path).selector
    assert (tmp_path / "folds/checkpoint.npz").stat().st_mtime_ns == saved.st_mtime_ns
    assert not [path for path in tmp_path.iterdir() if path.name != "folds"]
    assert resumed.selected_.tolist() == earlier.selected_.tolist()
