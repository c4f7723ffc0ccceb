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


def test_the_checks_of_a_thinned_study_say_so():
    """Only a study of many samples and classes is large enough for such shortcuts."""
    X, y = cell_types([10_000] + [80] * 19, 60)
    matrix = open_matrix(np.log1p(X), labels=y)
    analysis = analyze(matrix, 10, thorough=False, n_folds=2, max_samples=4000)
    assert "4,000 of the 11,520 samples" in analysis.shortcuts()[0]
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


def test_a_given_panel_is_not_called_covariates(command):
    Path("genes.txt").write_text("g0\ng3\n")
    command(f"select {CELLS} --panel genes.txt -k 2 --out more")
    texts = [command.said, Path("more/report.html").read_text("utf-8")]
    command(f"predict more {CELLS} --out types.csv --report other.html")
    for text in [*texts, command.said, Path("other.html").read_text("utf-8")]:
        assert "Gain over the given features" in text
        assert "covariate" not in text.lower()


def test_given_genes_that_some_types_never_have_keep_moderate_weights():
    X, y = cell_types([200, 150, 60, 40, 40], 40)
    X[:, :6] *= np.random.default_rng(0).random((len(y), 6)) < 0.01 + (y[:, None] == 0)
    matrix = open_matrix(np.log1p(X), labels=y)
    analysis = analyze(matrix, 3, thorough=False, n_folds=5, forced=[0, 1, 2, 3])
    assert abs(analysis.performance.predictions.scores).max() < 15


def test_groups_that_are_not_found_are_said_where_to_be(command):
    command(f"select {CELLS} --groups cage", code=1)
    assert "must be in the data or in the labels file" in command.said


def test_a_labels_file_of_several_traits_asks_only_for_the_column(command):
    rows = "".join(f"c{i},{i % 2},{i % 3},{i % 7}\n" for i in range(840))
    Path("traits.csv").write_text(f"id,weight,length,cage\n{rows}")
    command("select a.h5ad --labels traits.csv --groups cage", code=1)
    assert "Name their column in the labels file" in command.said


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
