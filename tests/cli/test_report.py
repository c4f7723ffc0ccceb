import json

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver.common.by import By

from tests.browser import chromium

NAMES = {"g5": "<b>=1+1</b>", "g6": "=SUM(A1)", "g9": "基因$x$"}


def write(X, y, **more):
    table = pd.DataFrame(X).add_prefix("g").rename(columns=NAMES).assign(outcome=y, **more)
    table.rename(index="s{}".format).to_csv("data.csv", index_label="sample")


def test_the_report_shows_picks_stand_ins_and_plots_in_a_browser(command, tmp_path):
    X = np.random.default_rng(0).normal(size=(150, 300))
    X[:, 6] = X[:, 5] + 0.01 * X[:, 6]
    write(X, np.where(2 * X[:, 5] - X[:, 9] > 0, "<i>ill", "well"))
    line = "select data.csv --max-features 8 --out results --storage-option secret=hunter22"
    answer = json.loads(command(f"{line} --json"))
    assert answer["features"][1] == NAMES["g9"]
    assert {answer["features"][0], answer["stand_ins"][0][0][0]} == {NAMES["g5"], NAMES["g6"]}
    assert answer["accuracy_interval"][0] < answer["accuracy"] > 0.9
    assert answer["stable"][:2] == [True, True]
    assert ",=" not in (tmp_path / "results/features.csv").read_text()

    with chromium(height=1200) as browser:
        browser.get((tmp_path / "results/report.html").as_uri())
        text = browser.find_element(By.TAG_NAME, "body").text
        pictures = browser.find_elements(By.TAG_NAME, "img")
        assert [picture.get_property("naturalWidth") > 0 for picture in pictures] == [True] * 5
        assert not browser.find_elements(By.CSS_SELECTOR, "b, i, script, link")
    for expected in [*NAMES.values(), "150 samples", "distsel select data.csv", "scikit-learn"]:
        assert expected in text
    assert "hunter22" not in text
    assert "No signal" not in text
    assert json.loads(command("predict results data.csv --json"))["accuracy"] > 0.9


@pytest.mark.parametrize("count", ["--max-features 10", "-k 5"])
def test_noise_is_reported_as_no_signal(command, tmp_path, count):
    write(np.random.default_rng(0).normal(size=(100, 1000)), np.arange(100) % 2)
    command(f"select data.csv {count} --out results")
    assert "No signal was found" in command.said
    assert "No signal was found" in (tmp_path / "results/report.html").read_text()


def test_groups_keep_a_patient_from_inflating_the_accuracy(command):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    X = rng.normal(size=(30, 300))[patient] + 0.1 * rng.normal(size=(120, 300))
    write(X, patient % 2, person=[f"p{number}" for number in patient])
    assert json.loads(command("select data.csv --drop person --json"))["accuracy"] > 0.9
    assert json.loads(command("select data.csv --groups person --json"))["signal"] is False


@pytest.fixture
def clinic(command):
    rng = np.random.default_rng(0)
    X, age, batch = rng.normal(size=(300, 50)), rng.normal(50, 9, 300), rng.integers(0, 3, 300)
    X[:, 0], X[:, 1] = age + 3 * X[:, 0], (batch == 2) + 0.2 * X[:, 1]
    y = (age - 50) / 5 + 3 * (batch == 2) + X[:, 20] > 1
    write(X, np.where(y, "case", "control"))
    table = pd.DataFrame({"age": age.round(1), "batch": np.array(list("ABC"))[batch]})
    return table.assign(status=y).rename(index="s{}".format)[::-1]


def test_covariates_are_matched_by_id_and_keep_their_proxies_out(command, clinic):
    clinic[["age", "batch"]].to_csv("clinic.csv", sep=";", decimal=",")
    assert json.loads(command("select data.csv -k 1 --json"))["features"] == ["g0"]
    answer = json.loads(
        command("select data.csv -k 1 --covariates clinic.csv --out results --json")
    )
    assert (answer["features"], answer["covariates"]) == (["g20"], ["age", "batch=B", "batch=C"])

    # New samples need not come from every batch.
    table = pd.read_csv("data.csv", index_col=0)
    table.loc[clinic.index[clinic.batch == "C"]].to_csv("new.csv")
    assert (
        json.loads(command("predict results new.csv --covariates clinic.csv --json"))["accuracy"]
        > 0.9
    )
    command("predict results new.csv", 1)
    assert "lacks 3 of the feature names" in command.said


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table, "'status' tells the classes apart exactly"),
        (lambda table: table[["age"]][3:], "3 of the 300 samples are not in the covariates"),
        (lambda table: table[["age"]].replace(table.age.iloc[0], "old"), "text among its numbers"),
    ],
)
def test_bad_covariates_are_refused(command, clinic, change, message):
    change(clinic).to_csv("clinic.csv")
    command("select data.csv -k 1 --covariates clinic.csv", 1)
    assert message in command.said
