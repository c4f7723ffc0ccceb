"""From an AnnData of counts to a panel, and the commands for a panel that is given."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from distsel import open_matrix
from distsel.report import analyze
from tests.cells import cell_types, write_cells

CELLS = "a.h5ad --label kind"


@pytest.fixture(autouse=True)
def cells(tmp_path):
    """The type =4 has no marker."""
    X, y = cell_types([400, 300, 60, 40, 40], 80)
    X[:, 12:15] = X[:, 70:73]
    kinds = pd.Categorical.from_codes(y, pd.Index(["T", "B", "<i>NK", "DC", "=4"], dtype=object))
    obs = {"kind": kinds, "donor": np.arange(len(y)) % 3}
    write_cells(tmp_path / "a.h5ad", sparse.csr_array(X), obs)


def test_the_results_have_each_types_markers_and_name_the_worst(command):
    command(f"select {CELLS} -k 8 --groups donor --out panel")
    assert "Lowest recall: =4 " in command.said
    best = pd.read_csv("panel/markers.csv").groupby("class").feature.first().str[1:].astype(int)
    assert (best[["T", "B", "<i>NK", "DC"]] // 3).tolist() == [0, 1, 2, 3]
    table = Path("panel/report.html").read_text("utf-8").partition('id="markers"')[2]
    assert table.index("=4") < table.index("&lt;i&gt;NK")


def test_the_checks_of_a_thinned_study_say_so(tmp_path, monkeypatch):
    monkeypatch.setattr("distsel.report._study._MANY_SCORES", 1000)
    matrix = open_matrix(tmp_path / "a.h5ad", label="kind")
    analysis = analyze(matrix, 4, thorough=False, n_folds=2, max_samples=540)
    assert "540 of the 840 samples" in analysis.shortcuts()[0]
    assert analysis.verdict == "signal"
    held_out = analysis.performance.predictions
    assert analysis.matrix.labels[held_out.rows].tolist() == held_out.outcome.to_numpy().tolist()


@pytest.mark.parametrize(
    "text", ["g0\r\n# T\r\ng3\r\n\r\ng0\r\n", "\ufeffg0, g3", "type\tGene symbols\nT\tg0\nB\tg3\n"]
)
def test_a_given_panel_is_scored(command, text):
    Path("genes.txt").write_bytes(text.encode())
    answer = json.loads(command(f"score-panel {CELLS} --panel genes.txt --json"))
    assert answer["features"] == ["g0", "g3"]
    assert min(answer["recall"]["T"], answer["recall"]["B"]) > 0.6 > answer["accuracy"]


def test_picks_on_top_of_a_panel_mark_the_types_that_it_lacks(command):
    Path("genes.txt").write_text("g0\ng1\ng2\ng3\ng4\ng5\n")
    answer = json.loads(command(f"select {CELLS} --panel genes.txt -k 4 --json"))
    assert len(answer["covariates"]) == 6
    assert {index // 3 for index in answer["indices"]} == {2, 3}


def test_a_panels_unknown_genes_are_named(command):
    Path("genes.txt").write_text("g0\nCD4\n")
    command(f"score-panel {CELLS} --panel genes.txt", code=1)
    assert "lacks 1 of the panel's 2 features: 'CD4'" in command.said


def test_two_donors_do_not_show_that_there_is_no_signal(tmp_path):
    matrix = open_matrix(tmp_path / "a.h5ad", label="kind")
    analysis = analyze(matrix, 8, groups=np.arange(len(matrix)) % 2)
    assert analysis.verdict == "inconclusive"
    assert "2 are too few" in analysis.cautions()[0]
    assert len(analysis.markers)


def test_a_type_of_one_donor_is_named_as_the_reason_for_no_accuracy(tmp_path):
    matrix = open_matrix(tmp_path / "a.h5ad", label="kind")
    donors = np.where(matrix.labels == "DC", 0, np.arange(len(matrix)) % 5)
    assert "'DC' has only one group" in analyze(matrix, 4, groups=donors).cautions()[0]
