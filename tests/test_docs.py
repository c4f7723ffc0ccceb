"""The manual's `python` and `sh` examples run, in order, on small data. So do the docstrings'."""

import doctest
import importlib
import pkgutil
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from sklearn.datasets import dump_svmlight_file

import distsel
from distsel.cli import main
from tests.any_estimator import counts
from tests.vision import pictures

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.M | re.S)


def examples(page):
    return EXAMPLE.findall(page.read_text("utf-8"))


@pytest.fixture
def given(tmp_path, monkeypatch):
    """The files and the variables that the examples take for granted."""
    monkeypatch.chdir(tmp_path)
    values, codes = counts(n=60, d=50)
    names = ["age", "dose", *(f"gene{j}" for j in range(2, 50))]
    X = pd.DataFrame(values + 0.5, [f"s{i}" for i in range(60)], names)
    y = pd.Series(np.array(["normal", "tumour"])[codes], X.index, name="diagnosis")
    X.join(y).to_csv("genes.csv")
    X.T.to_csv("genes.tsv.gz", sep="\t")
    X.to_csv("new_samples.csv")
    X[["age"]].to_csv("covariates.csv")
    y.to_csv("classes.csv")
    to_bed("cohort.bed", values.clip(0, 2), {"iid": list(X.index)})
    return {
        "distsel": distsel,
        "X": X,
        "y": y,
        "model": distsel.FisherDiscriminant().fit(X, y),
        "genes": names[:25],
        "sites": names[25:],
        "my_function": lambda A, B: A @ B.T,
        "more_negatives": lambda count: None,
    }


def draw_pictures():
    """Rings stand in for cars."""
    pictures.save(Path("cars"), pictures.positives())
    pictures.save(Path("scenes"), pictures.backgrounds(2))
    pictures.save(Path("photos"), [pictures.scene([(60, 30, 40, 40)]), pictures.scene()])
    Path("truth.csv").write_text("image,x,y,w,h\n000.png,60,30,40,40\n")


def write_expression_tables(X, y):
    """In the layout of Golub's: probes in rows, and a column of calls after each patient."""
    patients = range(1, len(X) + 1)
    pd.DataFrame({"patient": patients, "cancer": y.to_numpy()}).to_csv("actual.csv", index=False)
    for name, cohort in {"train": patients[:40], "independent": patients[40:]}.items():
        rows = [["Gene Description", "Gene Accession Number"]]
        rows += [[f"{gene} protein", gene] for gene in X]
        for patient in cohort:
            rows[0] += [str(patient), "call"]
            for row, value in zip(rows[1:], X.iloc[patient - 1], strict=True):
                row += [value, "P"]
        pd.DataFrame(rows).to_csv(f"data_set_ALL_AML_{name}.csv", header=False, index=False)


def write_posts():
    values, codes = counts()
    dump_svmlight_file(values[:60], codes[:60], "train.svm", zero_based=False)
    dump_svmlight_file(values[60:], codes[60:], "test.svm", zero_based=False)
    texts = [" ".join(f"word{j}" for j in np.flatnonzero(row)) for row in values]
    pd.DataFrame({"text": texts, "topic": codes}).to_csv("posts.csv", index=False)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_a_pages_examples_run(page, given, monkeypatch):
    if not re.search(r"(convert genes.csv |write_matrix\(.)genes.zarr", page.read_text("utf-8")):
        distsel.write_matrix("genes.zarr", given["X"], labels=given["y"])
    if any("train-detector" in code for _, code in examples(page)):
        draw_pictures()
    if any("first/chr" in code for _, code in examples(page)):
        runpy.run_path(str(ROOT / "examples/polygenic_score.py"))["write_cohorts"](".", 400, 200)
    if any("types.csv" in code for _, code in examples(page)):
        runpy.run_path(str(ROOT / "examples/gene_panel.py"))["write_cells"](".", 800, 100)
    if page.name == "signature.md":
        write_expression_tables(given["X"], given["y"])
    if page.name == "text.md":
        write_posts()
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), given)
            continue
        for line in code.replace("\\\n", "").splitlines():
            monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
            with pytest.raises(SystemExit, match=r"^0$"):
                main()


def test_docstring_examples_give_what_they_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [found.name for found in pkgutil.walk_packages(distsel.__path__, "distsel.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 30
    assert not any(result.failed for result in results)


def test_the_api_reference_has_every_public_name():
    reference = "".join(page.read_text("utf-8") for page in (ROOT / "docs/api").glob("*.rst"))
    listed = set(re.findall(r"^\.\. auto\w+:: (?:distsel\.)?(\w+)", reference, re.M))
    # Of the modules, `mkl` is listed name by name, and the others whole.
    assert {*distsel.__all__, *distsel.mkl.__all__} - listed == {"mkl"}


@pytest.mark.parametrize(
    "page", [*PAGES, *(ROOT / "docs/benchmarks").glob("*.md")], ids=lambda page: page.name
)
def test_links_between_pages_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
