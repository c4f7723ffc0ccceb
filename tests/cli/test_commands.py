import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal

from tests.model_files.examples import table


@pytest.fixture
def run(command):
    """Runs a command beside data.csv."""
    frame, labels = table()
    labels = labels.astype(object)
    labels[0] = ""
    frame.rename(columns={"g3": "=1+1"}).assign(status=labels).to_csv("data.csv")
    return command


def test_convert_says_what_it_read_and_writes_plain_zarr(run):
    run("convert data.csv data.zarr --label status")
    assert "80 samples, 60 features; 2 classes: normal (39), tumour (40); 1 without" in run.said
    assert_array_equal(zarr.open("data.zarr")["X"][:], table()[0])
    about = json.loads(run("info data.zarr --json"))
    assert about == json.loads(run("info data.csv --label status --json"))
    assert (about["dtype"], about["unlabelled"], about["missing_cells"]) == ("int8", 1, 0)


def test_info_describes_a_model_file_and_a_folder_of_results(run):
    chosen = json.loads(run("select data.csv --label status -k 3 --out results --json"))
    about = json.loads(run("info results --json"))
    assert sorted(about["feature_names"]) == sorted(chosen["features"])
    assert (about["classes"], about["features_in"]) == (["normal", "tumour"], 60)
    assert run("info results") == run("info results/model.distsel")
    run("fit lda data.csv --label status --out no_suffix")
    assert "60 (g0, g1, g2, =1+1, g4, ...)" in run("info no_suffix")


def test_a_model_and_data_that_are_mixed_up_are_named(run):
    run("fit lda data.csv --label status --out results/model.distsel")
    run("convert data.csv data.zarr --label status")
    model = Path("results/model.distsel").read_bytes()
    Path("model.npz").write_bytes(model)
    Path("cut.distsel").write_bytes(model[:500])
    for line, message in {
        "convert model.npz new.zarr": "model.npz holds a model, not data",
        "info cut.distsel": "cut short or damaged",
        "select results": "results holds a model, not data",
        "convert results/model.distsel new.zarr": "model.distsel holds a model, not data",
        "select data.zarr --covariates results": "results holds a model, not data",
        "info data.csv --labels results/model.distsel": "model.distsel holds a model, not data",
        "predict data.csv results": "data.csv is not a model, but results is",
        "predict data.zarr data.csv": "data.zarr has no model.distsel",
        "predict absent data.csv": "no model at absent",
    }.items():
        run(line, code=1)
        assert message in run.said


def test_select_writes_inert_features_and_a_model_that_needs_only_them(run):
    chosen = json.loads(run("select data.csv --label status -k 3 --out results --json"))
    assert sorted(chosen["features"]) == ["=1+1", "g17", "g41"]
    assert sorted(pd.read_csv("results/features.csv").feature) == ["'=1+1", "g17", "g41"]
    pd.read_csv("data.csv", index_col=0)[["g41", "=1+1", "g17"]].to_csv("few.csv")
    assert run("predict results few.csv") == run("predict results data.csv")
    run("select data.csv --label status -k 2 --out results --overwrite")
    assert len(pd.read_csv("results/features.csv")) == 2


@pytest.mark.parametrize("method", ["mkl", "boost --set n_estimators=9", "cascade", "lda"])
def test_a_fitted_model_predicts_named_samples(method, run):
    run(f"fit {method} data.csv --label status --out model")
    result = json.loads(run("predict model data.csv --label status --json --out p.csv"))
    assert result["accuracy"] > 0.8
    written = pd.read_csv("p.csv")
    assert written["sample"].tolist() == result["samples"] == table()[0].index.tolist()
    assert written.prediction.tolist() == result["predictions"]


def test_a_libsvm_file_of_another_width_is_matched_by_index(run, tmp_path):
    (tmp_path / "train").write_text("1 0:1 5:2\n1 0:2 5:3\n-1 1:2\n-1 0:1 1:3\n")
    (tmp_path / "new").write_text("-1 1:3\n")
    run("fit lda train --out model")
    assert run("predict model new").startswith("sample,prediction,score,probability_1\n1,-1,-")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("convert data.csv data.csv --overwrite", "would change the input"),
        ("convert data.csv . --overwrite", "would change the input"),
        ("convert data.csv mine --overwrite", "never replaced"),
        ("fit lda data.csv --out ./data.csv --overwrite", "would change the input"),
        ("fit lda data.csv --labels mine/features.csv --out mine/features.csv", "the input"),
        ("fit lda data.csv --out mine --overwrite", "is a folder"),
        ("fit lda data.csv --out mine/features.csv", "--overwrite"),
        ("select data.csv -k 2 --out mine --overwrite", "never replaced"),
        ("select data.csv -k 2 --drop status --out new", "no labels"),
        ("convert data.csv new", "'status'"),
        ("predict data.csv data.csv", "not a model file"),
        ("info data.csv --encoding latin-99", "no encoding named"),
        ("info absent.csv", "no file or store at absent.csv"),
    ],
)
def test_a_refused_command_changes_nothing(line, message, run, tmp_path):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "features.csv").write_text("my own list")
    before = files()
    assert run(line, code=1) == ""
    assert message in run.said
    assert files() == before


def test_bad_usage_ends_with_code_2(run):
    run("fit lda data.csv --out model --set depth=3", code=2)
    assert "shrinkage" in run.said


def test_urls_work_from_start_to_end(run):
    run("convert data.csv memory://cli/s --label status --overwrite --storage-option token=abcde")
    run("select memory://cli/s -k 3 --out memory://cli/results --overwrite")
    assert len(run("predict memory://cli/results memory://cli/s").splitlines()) == 81


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [("--help", "numpy"), ("select data.csv --label status -k 2", "distributed")],
)
def test_commands_import_no_more_than_they_need(line, unwanted, run):
    command = [sys.executable, "-X", "importtime", "-m", "distsel", *line.split()]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {row.rpartition("|")[2].strip() for row in imports.splitlines()}
    assert "typer" in modules
    assert unwanted not in modules
