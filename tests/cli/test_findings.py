"""What `select --out` says of each feature, and of the whole."""

import base64
import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from selenium.webdriver.common.by import By
from sklearn import metrics

import distsel
import distsel.plotting
from distsel.data import survival_labels
from distsel.report import analyze, positive_class, render_report
from tests.browser import chromium
from tests.cli.studies import GENES, LINK, NOISY, OUTCOMES, SURVIVAL, table, write_studies
from tests.identity.cohorts import write_bed


@pytest.fixture
def select(command):
    write_studies()

    def select(line):
        answer = json.loads(command(f"select {line} --out results --overwrite --json"))
        return answer, pd.read_csv("results/features.csv", index_col="feature")

    return select


@pytest.mark.parametrize(
    ("line", "directions", "effect"),
    [
        ("classes.csv --positive case", ["higher in case", "higher in control"], "odds_ratio"),
        ("classes.csv --model logistic", ["higher in case", "higher in control"], "odds_ratio"),
        (
            "numbers.csv",
            ["higher means a higher outcome", "higher means a lower outcome"],
            "effect",
        ),
        (
            f"survival.csv {SURVIVAL}",
            ["higher means more risk", "higher means less risk"],
            "hazard_ratio",
        ),
    ],
)
def test_an_effect_is_that_of_a_plain_fit_beside_the_covariates(select, line, directions, effect):
    age = GENES.g3 + GENES.g0
    age.rename("age").to_csv("clinic.csv")
    _, features = select(f"{line} -k 2 --drop g0 --covariates clinic.csv")
    assert features.direction[["g3", "g7"]].tolist() == directions
    X = np.column_stack([GENES.g3 / GENES.g3.std(ddof=0), age])
    if effect == "odds_ratio":
        assert (features.odds_of == "case").all()
        assert (features.weight_for == ("case" if "--positive" in line else "control")).all()
        assert (features.weight["g3"] > 0) == ("--positive" in line)
        is_positive = NOISY > 0
        expected = np.exp(sm.Logit(is_positive, sm.add_constant(X)).fit(disp=0).params[1])
    elif effect == "effect":
        expected = sm.OLS(NOISY, sm.add_constant(X)).fit().params[1]
    else:
        time, status = OUTCOMES["survival"].values()
        expected = np.exp(sm.PHReg(time, X, status == "dead", ties="efron").fit().params[0])
    assert features[effect]["g3"] == pytest.approx(expected, rel=1e-3)


def test_each_marker_names_its_class_and_has_a_weight_that_agrees(select):
    codes, names = np.arange(300) % 4, np.array(["B", "T", "NK", "Mono"])
    shifts = np.zeros((4, 40))
    shifts[range(4), range(4)] = 4, 4, 4, -4
    (GENES + shifts[codes]).assign(y=names[codes]).to_csv("cells.csv")
    features = select("cells.csv -k 4")[1].sort_index()
    assert features.direction.tolist() == [
        "higher in B",
        "higher in T",
        "higher in NK",
        "lower in Mono",
    ]
    assert features.marks.tolist() == names.tolist()
    assert (
        np.sign(features.weight).tolist()
        == np.sign(features.odds_ratio - 1).tolist()
        == [1, 1, 1, -1]
    )


def test_a_feature_that_only_corrects_another_is_given_both_directions(select):
    GENES.assign(g0=GENES.g3 + GENES.g1, y=GENES.g3 + 0.5 * GENES.g1).drop(columns="g3").to_csv(
        "d.csv"
    )
    assert (
        select("d.csv -k 2")[1].direction["g1"]
        == "higher means a higher outcome, but reversed given the other features"
    )


def test_variants_have_odds_per_allele_and_a_caution_about_ancestry(select):
    write_bed("cohort.bed")
    answer, features = select("cohort.bed -k 3")
    cohort = distsel.open_matrix("cohort.bed")
    calls = np.ma.masked_less(cohort.to_numpy()[:, 4].astype(float), 0)
    plain = sm.Logit(cohort.labels == 2, sm.add_constant(calls.filled(calls.mean()))).fit(disp=0)
    assert features.per["rs4"] == "copy of G"
    assert features.odds_ratio["rs4"] == pytest.approx(np.exp(plain.params[1]), rel=1e-3)
    assert "Ancestry" in answer["cautions"][-1]
    pd.DataFrame({"IID": np.arange(120) + 1001, "PC1": LINK[:120]}).to_csv("pcs.csv", index=False)
    assert select("cohort.bed -k 3 --covariates pcs.csv")[0]["cautions"] == []


def test_the_measures_can_be_worked_out_from_the_held_out_predictions(select):
    answer, _ = select("classes.csv --max-features 4 --positive case")
    held = pd.read_csv("results/held_out.csv", index_col="sample")
    assert sorted(held.index) == sorted(GENES.index)
    assert (held.observed == pd.read_csv("classes.csv", index_col=0).y[held.index]).all()
    assert answer["accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(held.observed, held.prediction)
    )
    auc = metrics.roc_auc_score(held.observed == "case", held.score)
    assert answer["measures"]["auc"]["value"] == pytest.approx(auc, abs=0.01)
    assert answer["calibration"]["predicted"] == pytest.approx(held.probability_case.mean())
    assert 0.7 < answer["calibration"]["slope"] < 1.4


def test_noise_beside_a_real_covariate_is_no_finding(select, tmp_path):
    pd.DataFrame({"age": LINK}, GENES.index).to_csv("clinic.csv")
    GENES.drop(columns=["g3", "g7"]).assign(y=NOISY > 0).to_csv("noise.csv")
    answer, features = select("noise.csv -k 3 --covariates clinic.csv")
    assert (answer["verdict"], answer["signal"]) == ("no signal", False)
    assert answer["measures"]["baseline"]["value"] > 0.85
    picks = features.drop("age")
    assert not picks.stable.any()
    assert picks[["direction", "odds_ratio"]].isna().all(axis=None)
    page = (tmp_path / "results/report.html").read_text()
    assert "<h1>No signal was found beyond the covariates</h1>" in page
    assert "✓" not in page
    assert np.isnan(features.stability["age"])


def test_covariates_alone_can_be_the_model(select, command, tmp_path):
    pd.DataFrame({"age": LINK}, GENES.index).to_csv("clinic.csv")
    GENES.drop(columns=["g3", "g7"]).assign(y=NOISY).to_csv("noise.csv")
    answer, features = select("noise.csv --max-features 3 --covariates clinic.csv")
    assert (answer["features"], answer["effects"], answer["signal"]) == ([], [], False)
    assert features.index.tolist() == ["age"]
    assert "only the covariates" in (tmp_path / "results/report.html").read_text()
    predicted = table(command("predict results new.csv --covariates clinic.csv")).prediction
    assert_allclose(predicted, sm.OLS(NOISY, sm.add_constant(LINK)).fit().fittedvalues, atol=0.03)
    assert "only covariates" in command.said


def test_a_model_of_noise_remembers_its_verdict(select, command):
    GENES.drop(columns=["g3", "g7"]).assign(y=NOISY).to_csv("noise.csv")
    select("noise.csv -k 1")
    assert json.loads(command("predict results new.csv --json"))["verdict"] == "no signal"
    assert "may be noise" in command.said


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["cancer", "Healthy_donor"], "cancer"),
        (["KO", "wild-type"], "KO"),
        (["abnormal", "normal"], "abnormal"),
        (["healthy", "not healthy"], "not healthy"),
        (["benign", "malignant"], "malignant"),
        (["metastasis", "node"], "node"),
        ([0, 1], 1),
    ],
)
def test_the_positive_class_is_not_the_control(classes, expected):
    assert classes[positive_class(np.array(classes))] == expected


def test_a_real_rare_variant_is_a_signal_with_or_without_cross_validation():
    is_carrier = np.arange(300) < 12
    y = is_carrier | (np.arange(300) % 4 == 0)
    matrix = distsel.open_matrix(GENES.assign(g0=is_carrier * 1.0), labels=y)
    quick, checked = (analyze(matrix, fdr=0.1, thorough=False, n_folds=n) for n in (None, 3))
    assert quick.headline() == checked.headline()
    assert checked.verdict == "signal"
    assert "nothing was cross-validated" in quick.cautions()[0]
    assert "do not clearly beat chance" in checked.cautions()[0]


def test_max_features_limits_the_discoveries(command):
    write_studies()
    answer = json.loads(command("select numbers.csv --fdr 0.1 --max-features 1 --json"))
    assert answer["features"] == ["g3"]
    assert "p ≤ 0.01" in command.said


def test_risk_groups_are_formed_within_strata(monkeypatch):
    is_safe = np.arange(300) % 2
    y = survival_labels(np.ones(300, bool), np.exp(6 * is_safe - GENES.g3 + GENES.g1 / 3))
    matrix = distsel.open_matrix(GENES.assign(g3=GENES.g3 + 5 * is_safe), labels=y)
    drawn = []
    monkeypatch.setattr(distsel.plotting, "plot_survival", lambda *data, ax: drawn.extend(data))
    render_report(analyze(matrix, 1, strata=is_safe, thorough=False, n_folds=3), {})
    labels, risks = drawn
    assert np.median(labels["time"][risks > 2 / 3]) < np.median(labels["time"][risks < 1 / 3])


def test_the_roc_curves_of_many_classes_have_the_stated_area():
    matrix = distsel.open_matrix(GENES, labels=GENES[["g0", "g1", "g2"]].to_numpy().argmax(axis=1))
    performance = analyze(matrix, 2, model="logistic", thorough=False, n_folds=3).performance
    curves, codes = performance.class_scores().items(), performance.outcome.codes
    areas = [metrics.roc_auc_score(codes == name, scores) for name, scores in curves]
    assert np.mean(areas) == pytest.approx(performance.accuracy.value)


@pytest.mark.parametrize("line", ["classes.csv", "numbers.csv", f"survival.csv {SURVIVAL}"])
def test_discoveries_have_q_values_and_a_model_on_just_them(select, command, line):
    answer, features = select(f"{line} --fdr 0.01")
    assert answer["features"] == ["g3", "g7"]
    assert answer["credible_sets"] == [["g3"], ["g7"]]
    assert_allclose(features.q_value, answer["q_values"])
    assert (features.p_value <= features.q_value).all()
    GENES[["g7", "g3"]].to_csv("few.csv")
    assert (
        abs(np.corrcoef(table(command("predict results few.csv")).iloc[:, -1], LINK)[0, 1]) > 0.85
    )


def test_noise_gives_no_discoveries(select, command):
    GENES.drop(columns=["g3", "g7"]).assign(y=NOISY).to_csv("noise.csv")
    answer, features = select("noise.csv --fdr 0.1")
    assert (answer["features"], answer["q_values"], answer["signal"], len(features)) == (
        [],
        [],
        False,
        0,
    )
    command("select noise.csv --fdr 0.1 -k 2", 2)
    command("select classes.csv --fdr 0.1 --kernel rbf", 1)


def test_odd_names_leave_every_page_within_a_phones_width(select, command, tmp_path):
    names = {"g3": "W" * 110, "g7": "腫瘍壊死因子" * 9, "g0": "חלבון\x07\u202e1", "g1": "$a^$\nb"}
    classes = np.where(NOISY + GENES.g0 + GENES.g1 > 0, "_" + "M" * 110, "חולה\x1b")
    GENES.rename(columns=names).assign(y=classes).to_csv("odd.csv")
    select("odd.csv -k 4")
    command("predict results odd.csv --report validation.html")
    with chromium() as browser:
        for width in (360, 1300):
            size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
            browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
            for page in ("validation.html", "results/report.html"):
                browser.get((tmp_path / page).as_uri())
                assert (
                    browser.execute_script("return document.documentElement.scrollWidth") <= width
                )
            assert browser.find_element(By.ID, "features").size["width"] <= width
        text = browser.find_element(By.ID, "features").text
        pictures = [each.get_attribute("src") for each in browser.find_elements(By.TAG_NAME, "img")]
    assert all(name in text for name in (names["g3"], names["g7"], r"חלבון\x07\u202e1"))
    assert len(pictures) == 5
    for picture in pictures:
        ElementTree.fromstring(base64.b64decode(picture.partition(",")[2]))


def test_evidence_that_disagrees_is_inconclusive_and_says_how():
    matrix = distsel.open_matrix(GENES, labels=NOISY)
    analysis = replace(analyze(matrix, 2, thorough=False, n_folds=3), p_value=0.4)
    assert (analysis.verdict, analysis.found_signal) == ("inconclusive", False)
    page = render_report(analysis, {})
    assert "<h1>Inconclusive" in page
    assert "no feature stands out" in page
