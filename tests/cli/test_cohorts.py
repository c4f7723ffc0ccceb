"""`predict` on another cohort: its validation, and data that differs from the training data."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import distsel
from distsel.report import fill_absent, standardize_cohort
from tests.cli.studies import GENES, LINK, OUTCOMES, SURVIVAL, table, write_studies
from tests.identity.cohorts import write_bed

y = OUTCOMES["classes"]["y"]


@pytest.fixture
def run(command):
    write_studies()
    return command


@pytest.mark.parametrize("line", ["select -k 1", "fit boost --set n_estimators=5"])
def test_a_labelled_cohort_gets_scikit_learns_measures(run, line):
    GENES.assign(y=y)[:150].to_csv("first.csv")
    GENES.assign(y=np.where(np.arange(300) < 299, np.char.upper(y), "other"))[150:].to_csv(
        "second.csv"
    )
    run(f"{line} first.csv --out model")
    answer = json.loads(run("predict model second.csv --positive case --specificity 0.8 --json"))
    assert "but not 'other'" in run.said
    truth, scores, guesses = y[150:-1], np.array(answer["scores"][:-1]), answer["predictions"][:-1]
    auc = answer["measures"]["auc"]
    assert (
        auc["interval"][0]
        < auc["value"]
        == pytest.approx(metrics.roc_auc_score(truth == "case", scores))
    )
    assert answer["confusion"] == metrics.confusion_matrix(truth, guesses).tolist()
    assert answer["recall"]["case"] == pytest.approx(
        metrics.recall_score(truth, guesses, pos_label="case")
    )
    allowed = [cut for cut in scores if (scores[truth == "control"] < cut).mean() >= 0.8]
    assert answer["sensitivity"] == pytest.approx((scores[truth == "case"] >= min(allowed)).mean())


def test_numbers_and_survival_are_validated_too(run):
    run("select numbers.csv -k 2 --out numbers")
    answer = json.loads(run("predict numbers numbers.csv --json"))
    pair = OUTCOMES["numbers"]["y"], answer["predictions"]
    assert answer["measures"]["r2"]["value"] == pytest.approx(metrics.r2_score(*pair))
    assert answer["rmse"] == pytest.approx(metrics.mean_squared_error(*pair) ** 0.5)

    run(f"select survival.csv {SURVIVAL} -k 2 --out survival")
    answer = json.loads(run(f"predict survival survival.csv {SURVIVAL} --json"))
    time, status = OUTCOMES["survival"].values()
    first, second = np.nonzero((time[:, None] < time) & (status == "dead")[:, None])
    risks = np.array(answer["predictions"])
    assert answer["measures"]["concordance"]["value"] == pytest.approx(
        np.mean(risks[first] > risks[second])
    )


def test_a_cohort_that_cannot_be_measured_is_still_predicted(run, tmp_path):
    run("select classes.csv -k 2 --out model")
    GENES.assign(y=y)[y == "case"].to_csv("cases.csv")
    for data in ("cases.csv", "numbers.csv"):
        assert len(table(run(f"predict model {data}"))) > 100
        assert "not validated" in run.said
    run("predict model new.csv --report page.html --out p.csv", 1)
    assert "no labels" in run.said
    assert not list(tmp_path.glob("p*"))


def test_absent_features_stop_it_or_get_the_training_mean(run):
    weights = np.abs(json.loads(run("select numbers.csv -k 2 --out model --json"))["weights"])
    GENES.drop(columns="g7").to_csv("less.csv")
    run("predict model less.csv", 1)
    assert f"'g7'. They are about {weights[1] / weights.sum():.0%} of the model" in run.said
    GENES.assign(g7=GENES.g7.mean()).to_csv("mean.csv")
    filled = table(run("predict model less.csv --fill-absent"))
    assert_allclose(filled, table(run("predict model mean.csv --no-standardize")))
    GENES.drop(columns=["g3", "g7"]).to_csv("none.csv")
    run("predict model none.csv --fill-absent", 1)


def test_an_absent_variant_is_filled_in_while_others_are_flipped(tmp_path):
    whole = distsel.open_matrix(write_bed(tmp_path / "a.bed"))
    model = distsel.ForwardLogisticSelector(3).fit(whole)
    other = distsel.open_matrix(write_bed(tmp_path / "b.bed", [6, 1, 0], swapped=True))
    calls = whole.to_numpy().astype(float)
    calls[(calls < 0) | (np.arange(8) == 4)] = np.nan
    with pytest.warns(UserWarning, match="cannot check alleles"):
        expected = model.decision_function(calls)
    assert_allclose(model.decision_function(fill_absent(model, other)), expected)


@pytest.mark.parametrize("line", ["select -k 2", "fit lda", "fit boost"])
def test_another_scale_stops_it_or_is_standardised(run, line):
    run(f"{line} classes.csv --out model")
    (20 * GENES + 100).to_csv("other.csv")
    run("predict model other.csv", 1)
    assert "another scale" in run.said
    run("predict model other.csv --no-standardize")
    mended, right = (
        table(run("predict model other.csv --standardize")),
        table(run("predict model new.csv")),
    )
    assert_allclose(mended.score, right.score, atol=1e-6)


LOGS = GENES.to_numpy() + 7


@pytest.mark.parametrize(
    ("before", "after"), [(LOGS, 2**LOGS), (2**LOGS, LOGS), (LOGS, LOGS - 7), (LOGS, 2 ** LOGS[:1])]
)
def test_python_warns_of_another_scale(before, after):
    model = distsel.ForwardSVMSelector(2).fit(before, y)
    with pytest.warns(distsel.ScaleWarning):
        model.predict(after)
    if len(after) > 1:
        assert np.mean(model.predict(standardize_cohort(model, after)) == y) > 0.8


def test_a_rare_class_or_one_sample_is_on_no_other_scale():
    is_rare = np.arange(300) < 15
    X = np.exp(GENES.to_numpy() / 2 + 2.5 * np.outer(is_rare, np.arange(40) < 5))
    model = distsel.ForwardSVMSelector(5).fit(X, is_rare)
    with warnings.catch_warnings(action="error"):
        for rows in (is_rare, ~is_rare, *np.arange(300)[:, None]):
            model.predict(X[rows])


@pytest.mark.parametrize("n_samples", [1, 300])
def test_one_feature_in_another_unit_is_noticed_if_it_moves_the_score(n_samples):
    X = GENES + 6
    model = distsel.ForwardLogisticSelector(5).fit(X, y)
    with pytest.warns(distsel.ScaleWarning, match="'g3'"):
        model.predict(X.assign(g3=12 * X.g3)[:n_samples])


@pytest.mark.parametrize("copies", [[1], [2], [1] * 12, [0, 2] * 6])
def test_carriers_of_a_rare_variant_are_on_no_other_scale(copies):
    X = (np.arange(1000)[:, None] < 5) * 1.0
    model = distsel.ForwardLogisticSelector(1).fit(X, (X[:, 0] > 0) | (np.arange(1000) % 9 == 0))
    with warnings.catch_warnings(action="error"):
        model.predict(np.array(copies)[:, None])


def test_a_few_extreme_samples_of_training_or_all_others_are_on_no_other_scale(tmp_path):
    is_rare = np.arange(300) < 3
    X = GENES[["g0"]].to_numpy() + 500 * is_rare[:, None]
    distsel.save_model(distsel.ForwardSVMSelector(1).fit(X, is_rare), tmp_path / "model")
    with warnings.catch_warnings(action="error"):
        for rows in (is_rare, ~is_rare):
            distsel.load_model(tmp_path / "model").predict(X[rows])


def test_a_cohort_is_measured_against_the_covariates_alone(run, tmp_path):
    age = (LINK + GENES.g0).rename("age")
    age.to_csv("clinic.csv")
    run("select numbers.csv -k 1 --covariates clinic.csv --out model")
    answer = json.loads(run("predict model numbers.csv --covariates clinic.csv --report r --json"))
    value = {name: each["value"] for name, each in answer["measures"].items()}
    alone = np.corrcoef(age, OUTCOMES["numbers"]["y"])[0, 1] ** 2
    assert value["baseline"] == pytest.approx(alone, abs=1e-3)
    assert value["gain"] == pytest.approx(value["r2"] - alone, abs=1e-3)
    assert "<h1>The model beats its covariates alone" in (tmp_path / "r").read_text()


def test_numbered_batches_are_categories_and_a_new_one_stops_it(run):
    batch = np.arange(300) % 3 + 1
    clinic = pd.DataFrame(
        {"seqBatch": batch, "visits": batch[::-1] % 2 + np.arange(300) % 5}, GENES.index
    )
    clinic.to_csv("clinic.csv")
    GENES.assign(y=LINK + 3 * (batch == 2)).to_csv("data.csv")
    select = "select data.csv -k 2 --covariates clinic.csv --json"
    assert json.loads(run(f"{select} --numeric seqbatch"))["covariates"] == ["seqBatch", "visits"]
    assert "visits=5" in json.loads(run(f"{select} --categorical visits"))["covariates"]
    run(f"{select} --categorical weight", 1)
    run(f"{select} --out model")
    assert "seqBatch (categories '1', '2', '3'), visits (an amount)" in run.said

    predict = "predict model new.csv --covariates second.csv"
    predictions = []
    for level in (1.0, 2, 3, 4):
        clinic.assign(seqBatch=level).to_csv("second.csv")
        predictions.append(table(run(f"{predict} --fill-absent")).prediction)
    assert_allclose(predictions[1] - predictions[0], 3, atol=0.2)
    assert_allclose(predictions[3], np.mean(predictions[:3], axis=0))
    run(predict, 1)
    assert "'seqBatch' has '4', but training saw only '1', '2', '3'" in run.said


def test_a_model_that_did_not_record_its_categories_says_what_it_assumes(run):
    X = GENES.assign(**{"site=Rome": np.arange(300) % 2})
    distsel.save_model(distsel.ForwardSVMSelector(2, forced="site=Rome").fit(X, y), "model")
    pd.DataFrame({"site": ["Oslo", "Rome"] * 150}, GENES.index).to_csv("sites.csv")
    run("predict model new.csv --covariates sites.csv")
    assert "'Oslo' is taken for it" in run.said
    pd.DataFrame({"site": ["Oslo", "Rome", "Bern"] * 100}, GENES.index).to_csv("sites.csv")
    run("predict model new.csv --covariates sites.csv", 1)
