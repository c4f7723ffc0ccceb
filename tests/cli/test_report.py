import json
import sys

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver.common.by import By

from distsel.cli import main
from tests.browser import chromium

NAMES = {"g5": "<b>=1+1</b>", "g6": "=SUM(A1)", "g9": "基因$x$"}


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["distsel", *command.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def write(X, y, **more):
    table = pd.DataFrame(X).add_prefix("g").rename(columns=NAMES).assign(outcome=y, **more)
    table.rename(index="s{}".format).to_csv("data.csv", index_label="sample")


def test_the_report_shows_picks_stand_ins_and_plots_in_a_browser(run, tmp_path):
    X = np.random.default_rng(0).normal(size=(150, 300))
    X[:, 6] = X[:, 5] + 0.01 * X[:, 6]
    write(X, np.where(2 * X[:, 5] - X[:, 9] > 0, "<i>ill", "well"))
    command = "select data.csv --max-features 8 --out results --storage-option secret=hunter22"
    code, out, _ = run(f"{command} --json")
    answer = json.loads(out)
    assert code == 0
    assert answer["features"][1] == NAMES["g9"]
    assert {answer["features"][0], answer["stand_ins"][0][0][0]} == {NAMES["g5"], NAMES["g6"]}
    assert answer["accuracy_interval"][0] < answer["accuracy"] > 0.9
    assert answer["stable"][:2] == [True, True]
    assert ",=" not in (tmp_path / "results/features.csv").read_text()

    with chromium(height=1200) as browser:
        browser.get((tmp_path / "results/report.html").as_uri())
        text = browser.find_element(By.TAG_NAME, "body").text
        pictures = browser.find_elements(By.TAG_NAME, "img")
        assert [picture.get_property("naturalWidth") > 0 for picture in pictures] == [True] * 3
        assert not browser.find_elements(By.CSS_SELECTOR, "b, i, script, link")
    for expected in [*NAMES.values(), "150 samples", "distsel select data.csv", "scikit-learn"]:
        assert expected in text
    assert "hunter22" not in text
    assert "No signal" not in text
    assert run("predict results data.csv --json")[0] == 0


@pytest.mark.parametrize("count", ["--max-features 10", "-k 5"])
def test_noise_is_reported_as_no_signal(run, tmp_path, count):
    write(np.random.default_rng(0).normal(size=(100, 1000)), np.arange(100) % 2)
    _, _, err = run(f"select data.csv {count} --out results")
    assert "No signal was found" in err
    assert "No signal was found" in (tmp_path / "results/report.html").read_text()


def test_groups_keep_a_patient_from_inflating_the_accuracy(run):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    X = rng.normal(size=(30, 300))[patient] + 0.1 * rng.normal(size=(120, 300))
    write(X, patient % 2, person=[f"p{number}" for number in patient])
    assert json.loads(run("select data.csv --drop person --json")[1])["accuracy"] > 0.9
    assert json.loads(run("select data.csv --groups person --json")[1])["signal"] is False


@pytest.fixture
def clinic(run):
    rng = np.random.default_rng(0)
    X, age, batch = rng.normal(size=(300, 50)), rng.normal(50, 9, 300), rng.integers(0, 3, 300)
    X[:, 0], X[:, 1] = age + 3 * X[:, 0], (batch == 2) + 0.2 * X[:, 1]
    y = (age - 50) / 5 + 3 * (batch == 2) + X[:, 20] > 1
    write(X, np.where(y, "case", "control"))
    table = pd.DataFrame({"age": age.round(1), "batch": np.array(list("ABC"))[batch]})
    return table.assign(status=y).rename(index="s{}".format)[::-1]


def test_covariates_are_matched_by_id_and_keep_their_proxies_out(run, clinic):
    clinic[["age", "batch"]].to_csv("clinic.csv", sep=";", decimal=",")
    assert json.loads(run("select data.csv -k 1 --json")[1])["features"] == ["g0"]
    answer = json.loads(run("select data.csv -k 1 --covariates clinic.csv --out results --json")[1])
    assert (answer["features"], answer["covariates"]) == (["g20"], ["age", "batch=B", "batch=C"])

    # New samples need not come from every batch.
    table = pd.read_csv("data.csv", index_col=0)
    table.loc[clinic.index[clinic.batch == "C"]].to_csv("new.csv")
    assert (
        json.loads(run("predict results new.csv --covariates clinic.csv --json")[1])["accuracy"]
        > 0.9
    )
    assert "lacks 3 of the feature names" in run("predict results new.csv")[2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table, "'status' tells the classes apart exactly"),
        (lambda table: table[["age"]][3:], "3 of the 300 samples are not in the covariates"),
        (lambda table: table[["age"]].replace(table.age.iloc[0], "old"), "text among its numbers"),
    ],
)
def test_bad_covariates_are_refused(run, clinic, change, message):
    change(clinic).to_csv("clinic.csv")
    code, _, err = run("select data.csv -k 1 --covariates clinic.csv")
    assert code == 1
    assert message in err
