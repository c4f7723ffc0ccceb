import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]()
        return capsys.readouterr().out

    return run


def test_demo(run):
    output = run("demo", "--features", 2000)
    assert "Dashboard: http://127.0.0.1:" in output
    assert "Planted features found: 20 of 20" in output


def test_gene_signature(run, tmp_path):
    first_pick = run("gene_signature", tmp_path / "report.html").splitlines()[1]
    assert first_pick.startswith(("M0.", "M1."))
    assert "No signal" not in (tmp_path / "report.html").read_text("utf-8")


def test_polygenic_score(run, tmp_path, monkeypatch):
    # A user who follows the README does not have this package.
    monkeypatch.setitem(sys.modules, "bed_reader", None)
    lines = run("polygenic_score", tmp_path, "--people", 1200, "--variants", 400).splitlines()
    n_variants, with_score, without = (float(line.split(": ")[1]) for line in lines)
    assert with_score > without + 0.25
    assert len((tmp_path / "score.tsv").read_text().splitlines()) == 1 + n_variants


def test_gene_panel(run, tmp_path):
    accuracy, *lines = run("gene_panel", tmp_path).splitlines()
    assert float(accuracy.split(": ")[1]) > 0.7
    markers = dict(line.split(": ") for line in lines)
    assert int(markers["dendritic"].split()[0][1:]) // 8 == 4


def test_several_sources(run):
    values = dict(line.split(": ") for line in run("several_sources").splitlines())
    assert float(values["clinical"]) > float(values["methylation"])
    assert float(values["Held-out accuracy"].rstrip("%")) > 75


def test_search_with_dask_ml(run, scheduler_address):
    assert "Picks: x0 x1 x2 x3 x4\n" in run("search_with_dask_ml", "--scheduler", scheduler_address)
