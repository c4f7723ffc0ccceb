"""Counts on the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file

from distsel import FisherDiscriminant, load_model, open_matrix
from tests.cli.studies import table
from tests.counts.libraries import by_ratios, cells, sequence


def test_a_bare_table_whose_totals_follow_the_outcome_is_asked_about(command):
    X, y = sequence(deeper=1.6)
    X.assign(label=y).to_csv("genes.csv")
    for line in ("select genes.csv --out results", "fit lda genes.csv --out results"):
        command(line, 1)
        assert "--counts" in command.said
        assert "--no-counts" in command.said
        assert not Path("results").exists()
    assert json.loads(command("select genes.csv --no-counts --json"))["signal"]
    command("convert genes.csv genes.zarr --counts")
    assert (open_matrix("genes.zarr").to_numpy() == X).all(axis=None)
    assert json.loads(command("select genes.zarr --json"))["verdict"] == "no signal"


def test_predictions_that_owe_all_to_shallow_depth_are_no_signal(command):
    X, y = cells(600, deeper=3)
    X.assign(label=y).to_csv("cells.csv")
    found = json.loads(command("select cells.csv --counts --max-features 20 --json"))
    assert found["accuracy_interval"][0] > 0.5
    assert found["verdict"] == "no signal"
    assert "depth alone" in command.said


def test_the_formats_of_counts_say_so_themselves(command):
    X, _ = sequence(6, 60)
    places = dict.fromkeys(["Chr", "Start", "End", "Strand", "Length"], 1)
    genes = pd.DataFrame(places, X.columns.rename("Geneid"))
    genes.join(X.T).to_csv("counted.txt", sep="\t")
    genes.join(X.T / 7).to_csv("scaled.txt", sep="\t")
    for name, row in X.assign(__no_feature=10**6).iterrows():
        row.to_csv(f"{name}.htseq", sep="\t", header=False)
    io.mmwrite("matrix.mtx", sparse.coo_array(X.T))
    Path("barcodes.tsv").write_text("\n".join(X.index))
    Path("features.tsv").write_text("\n".join(X.columns))
    for name in ("counted.txt", "S*.htseq", "matrix.mtx"):
        assert open_matrix(name).counts.tolist() == [True] * 60
        assert json.loads(command(f"info {name} --json"))["counts"]
        assert not json.loads(command(f"info {name} --no-counts --json"))["counts"]
    assert open_matrix("scaled.txt").counts is None


@pytest.mark.parametrize("size", ["-k 4", "--fdr 0.1"])
def test_the_report_and_predict_see_normalised_values(command, size):
    (X, y), (new, truth) = sequence(fold=1.4), sequence(deeper=0.2, fold=1.4, seed=1)
    X.assign(label=y).to_csv("raw.csv")
    by_ratios(X).assign(label=y).to_csv("ready.csv")
    pd.DataFrame({"age": np.arange(80) * 37 % 50}, X.index).to_csv("ages.csv")
    options = f"{size} --covariates ages.csv --model logistic --json --out"
    raw = json.loads(command(f"select raw.csv --counts {options} raw"))
    ready = json.loads(command(f"select ready.csv {options} ready"))
    assert raw["counts"] == "ratios"
    assert raw["features"] == ready["features"]
    assert_allclose(raw["odds_ratios"], ready["odds_ratios"], rtol=1e-3)
    assert f"{raw['panel_accuracy']:.3f}" in Path("raw/report.html").read_text()

    new.assign(label=truth).iloc[:, ::-1].to_csv("new.csv")
    by_ratios(new, X).to_csv("new_ready.csv")
    new[raw["features"]].to_csv("panel.csv")

    def scores(line):
        return table(command(f"predict {line} --covariates ages.csv")).score

    expected = scores("ready new_ready.csv")
    assert_allclose(scores("raw new.csv"), expected, atol=1e-3)
    assert_allclose(scores("raw new_ready.csv --no-counts"), expected, atol=1e-3)
    given = new.join(pd.read_csv("ages.csv", index_col=0))
    own = load_model("raw/model.distsel").panel_model_.decision_function(given)
    assert_allclose(scores("raw panel.csv"), own, atol=1e-4)
    assert f"{raw['panel_accuracy']:.3f}" in command.said


def test_fit_remembers_too(command):
    (X, y), (new, _) = sequence(fold=2), sequence(deeper=5, seed=1)
    X.assign(label=y).to_csv("raw.csv")
    new.to_csv("new.csv")
    command("fit lda raw.csv --counts --out lda.distsel")
    expected = FisherDiscriminant().fit(by_ratios(X), y).decision_function(by_ratios(new, X))
    assert_allclose(table(command("predict lda.distsel new.csv")).score, expected, atol=1e-2)
    for method in ("boost --set n_estimators=3", "mkl"):
        command(f"fit {method} raw.csv --counts --out other.distsel --overwrite")
        (9 * X).assign(label=y).to_csv("deep.csv")
        assert json.loads(command("predict other.distsel deep.csv --json"))["accuracy"] > 0.9


def test_files_of_words_are_not_asked_about(command):
    X, y = cells(deeper=2)
    dump_svmlight_file(X, y, "words.svm")
    header = "".join(f"@attribute {name} numeric\n" for name in X)
    rows = X.assign(label=y).to_csv(header=False, index=False)
    Path("words.arff").write_text(f"@relation r\n{header}@attribute class {{0,1}}\n@data\n{rows}")
    for name in ("words.svm", "words.arff"):
        assert "counts" not in json.loads(command(f"select {name} -k 2 --json"))
        assert json.loads(command(f"select {name} -k 2 --counts --json"))["counts"] == "totals"


def test_counts_with_some_decimals_are_asked_about_too(command):
    X, y = sequence(deeper=1.6)
    shares = np.random.default_rng(0).uniform(0.5, 1, X.shape)
    estimated = (X * np.where(np.arange(300) % 6, shares, 1)).round(3)
    beside = X.assign(bmi=np.linspace(20, 30, 80), pc=np.linspace(-1, 1, 80))
    for values in (beside, estimated):
        values.assign(label=y).to_csv("genes.csv")
        command("select genes.csv", 1)
        assert "--no-counts" in command.said
    (X * 0.97).assign(label=y).to_csv("genes.csv")
    command("select genes.csv -k 1")
