"""Polygenic scores: their files, and the report on genotypes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression

import distsel
from distsel import open_matrix, report
from tests.genotypes import draw_calls, filled, needs_plink2, plink2, write_bed, write_table

RNG = np.random.default_rng(1)
CALLS, NEW = draw_calls(), draw_calls(100, seed=5)
AGE, NEW_AGE = RNG.normal(size=400).round(3), RNG.normal(size=100).round(3)
LINK = filled(CALLS)[:, [45, 51, 56]] @ [1, -1, 1] + AGE + RNG.normal(size=400)
SWAPPED = np.arange(60) % 2 == 1
SURVIVAL = pd.DataFrame({"event": RNG.random(400) < 0.8, "time": np.exp(-LINK)})


@pytest.fixture(autouse=True)
def cohorts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bed("a.bed", CALLS)
    write_bed("b.bed", NEW, SWAPPED)


def with_age(path, age, labels=None):
    genotypes = open_matrix(path, labels=labels)
    return distsel.hstack([genotypes, pd.DataFrame({"age": age}, genotypes.sample_ids)])


def plink_sums(*options, score="score", columns=(), data=("--bfile", "b")):
    files = ["--read-freq", f"{score}.afreq", "--score", f"{score}.tsv", *columns]
    plink2(*data, *options, *files, "header", "cols=+scoresums")
    return pd.read_table("plink.sscore").SCORE1_SUM.to_numpy()


def assert_same_but_for_a_constant(ours, theirs):
    assert ours.std() > 0.05
    assert np.ptp(ours - theirs) < 1e-4


@needs_plink2
@pytest.mark.parametrize(
    ("selector", "y"),
    [
        (distsel.ForwardRegressionSelector, LINK),
        (distsel.ForwardLogisticSelector, 1 + (LINK > 0)),
        (distsel.ForwardSVMSelector, LINK > 0),
        (distsel.ForwardSurvivalSelector, SURVIVAL),
    ],
)
def test_plink_scores_another_cohort_as_the_model_does(selector, y):
    fitted = selector(8, forced="age").fit(with_age("a.bed", AGE), y)
    distsel.save_model(fitted, "model")
    distsel.write_score(model := distsel.load_model("model"), "score.tsv")
    scores = getattr(model, "decision_function", model.predict)(with_age("b.bed", NEW_AGE))
    assert_same_but_for_a_constant(scores - np.ravel(model.coef_)[-1] * NEW_AGE, plink_sums())


@needs_plink2
def test_the_commands_score_points_to_the_cases(command):
    write_table("pheno.txt", status=np.where(LINK > 0, "case", "control"))
    command("select a.bed --labels pheno.txt -k 3 --out out")
    score = pd.read_table("out/score.tsv")
    assert score.columns[:3].tolist() == ["rsID", "effect_allele", "effect_weight"]
    assert np.sign(score.set_index("rsID").effect_weight[["rs51", "rs56"]]).tolist() == [-1, 1]
    ours = np.array(json.loads(command("predict out b.bed --json"))["scores"])
    assert_same_but_for_a_constant(ours, plink_sums(score="out/score"))
    page = Path("out/report.html").read_text("utf-8")
    assert "Each variant by itself" in page
    assert "Ancestry may explain" in page
    command("select a.bed --labels pheno.txt -k 1 --kernel rbf --out out --overwrite")
    assert not Path("out/score.tsv").exists()


@needs_plink2
def test_each_of_many_classes_has_a_score():
    classes = np.array(["a low", "b", "c"])[np.digitize(LINK, [-1, 1])]
    model = distsel.ForwardLogisticSelector(4).fit(open_matrix("a.bed"), classes)
    distsel.write_score(model, "score.tsv", positive="b")
    score = pd.read_table("score.tsv")
    assert score.effect_weight.equals(score.weight_b)
    place, scores = (
        score.columns.get_loc("weight_a_low"),
        model.decision_function(open_matrix("b.bed")),
    )
    assert_same_but_for_a_constant(scores[:, 0], plink_sums(columns=(1, 2, place + 1)))


@needs_plink2
def test_variants_without_an_id_of_their_own_go_by_their_place():
    ids = [{45: ".", 51: "rs0", 56: "=1+1"}.get(j, f"rs{j}") for j in range(60)]
    write_bed("a.bed", CALLS, sid=ids)
    write_bed("b.bed", NEW, SWAPPED, sid=ids)
    model = distsel.ForwardRegressionSelector(5).fit(open_matrix("a.bed"), LINK - AGE)
    with pytest.warns(UserWarning, match="3 of the score's variants .* 8 2 3 header"):
        distsel.write_score(model, "score.tsv")
    assert {"2:4600:A:G", "2:5200:A:G", "2:5700:A:G"} < set(pd.read_table("score.tsv").rsID)
    sums = plink_sums("--set-all-var-ids", "@:#:$1:$2", columns=(8, 2, 3))
    assert_same_but_for_a_constant(model.predict(open_matrix("b.bed")), sums)


@needs_plink2
def test_plink_scores_haploid_calls_as_the_model_does():
    for path, calls in (("a.bed", CALLS), ("b.bed", NEW)):
        write_bed(path, np.where(calls == 1, 2, calls), chromosome=["MT"] * 60)
    model = distsel.ForwardRegressionSelector(3).fit(open_matrix("a.bed"), LINK)
    distsel.write_score(model, "score.tsv")
    assert_same_but_for_a_constant(model.predict(open_matrix("b.bed")), plink_sums())


@needs_plink2
def test_plink_scores_a_site_of_three_alleles_as_the_model_does():
    calls = ["0/0", "0/1", "0/2", "1/2", "2/2", "./."] * 5
    titles = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    rows = [
        titles + [f"p{i}" for i in range(30)],
        [*["1", "5", "rs1", "A", "T,G", ".", ".", ".", "GT"], *calls],
    ]
    Path("m.vcf").write_text("##fileformat=VCFv4.2\n" + "".join("\t".join(r) + "\n" for r in rows))
    plink2("--vcf", "m.vcf", "--make-pgen")
    matrix = open_matrix("plink.pgen")
    model = distsel.ForwardRegressionSelector(1).fit(matrix, np.arange(30) % 6 + 0.5)
    distsel.write_score(model, "score.tsv")
    sums = plink_sums(data=("--pfile", "plink"))
    assert_same_but_for_a_constant(model.predict(matrix), sums)


def test_a_score_needs_alleles_and_spares_an_earlier_one():
    with pytest.raises(ValueError, match="has no score"):
        distsel.write_score(distsel.ForwardRegressionSelector(2).fit(CALLS, LINK), "score.tsv")
    model = distsel.ForwardRegressionSelector(2).fit(open_matrix("a.bed"), LINK)
    Path("score.afreq").write_text("mine")
    with pytest.raises(FileExistsError):
        distsel.write_score(model, "score.tsv")
    assert not Path("score.tsv").exists()


def test_a_trait_that_only_follows_ancestry_has_no_signal_beside_it(command):
    rng = np.random.default_rng(0)
    ancestry = rng.integers(0, 2, 600)
    calls = rng.binomial(2, rng.uniform(0.1, 0.9, (2, 60))[ancestry]).astype(float)
    write_bed("c.bed", calls)
    write_table("pheno.txt", y=2 * ancestry + rng.normal(size=600))
    write_table("pcs.txt", PC1=ancestry + rng.normal(0, 0.01, 600))
    naive = json.loads(command("select c.bed --labels pheno.txt --json"))
    assert naive["verdict"] == "signal"
    assert "Ancestry may explain" in naive["cautions"][-1]
    line = "select c.bed --labels pheno.txt --covariates pcs.txt --out out --json"
    adjusted = json.loads(command(line))
    assert (adjusted["verdict"], adjusted["features"]) == ("no signal", [])
    assert pd.read_table("out/score.tsv").empty
    assert "The score has no variant" in command.said


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Enough samples and picks for the checks to be scaled down."""
    rng, calls = np.random.default_rng(0), draw_calls(2000, 500)[:, 200:]
    age = rng.normal(size=2000)
    link = filled(calls) @ rng.normal(0, 0.15, 300) + age + rng.normal(size=2000)
    return write_bed(tmp_path_factory.mktemp("large") / "c.bed", calls), filled(calls), age, link


def test_a_large_studys_checks_agree_with_plain_fits(large):
    path, calls, age, y = large
    analysis = report.analyze(with_age(path, age, y), 120, forced="age", n_folds=3)
    picks, correlations = pd.DataFrame(analysis.picks()[1:]), np.corrcoef(calls.T)
    line = np.column_stack([np.ones(2000), age])
    x, rest = (v - line @ np.linalg.lstsq(line, v)[0] for v in (calls, y))
    slopes = rest @ x / (x**2).sum(axis=0)
    assert_allclose(picks.effect, slopes[picks.column], rtol=1e-5)
    errors = np.sqrt(((rest[:, None] - x * slopes) ** 2).sum(axis=0) / 1997 / (x**2).sum(axis=0))
    expected = -np.log10(2 * stats.t.sf(abs(slopes / errors), 1997))
    assert_allclose(analysis.significance[:-1], expected, rtol=0.01, atol=0.01)
    assert np.isnan(analysis.significance[-1])

    folds = analysis.validation.fold_selected_
    assert_allclose(picks.stability, np.mean([picks.column.isin(fold) for fold in folds], axis=0))
    assert (picks.pooled_stability >= picks.stability).all()
    for pick in picks.itertuples():
        is_near = (np.arange(300) // 150 == pick.column // 150) & ~np.isin(range(300), picks.column)
        best = (abs(correlations[pick.column]) * is_near).max()
        name, correlation = pick.stand_ins[0]
        assert_allclose(correlation, correlations[pick.column, int(name[2:])], atol=2e-4)
        assert_allclose(abs(correlation), best, atol=2e-4)
    page = report.render_report(analysis, {})
    assert "share of the 3 folds" in page
    assert "the first 100 of 120 picks" in page


def test_a_large_studys_odds_ratios_are_near_those_of_plain_fits(large):
    path, calls, age, link = large
    y = 1 + (link > np.quantile(link, 0.6))
    analysis = report.analyze(with_age(path, age, y), 110, forced="age", n_folds=2)
    assert "After the first 100 picks" in analysis.shortcuts()[-1]
    for pick in analysis.picks()[95:]:
        x = np.column_stack([calls[:, pick["column"]], age])
        slope = LogisticRegression(C=1e9, tol=1e-9).fit(x, y).coef_[0, 0]
        tolerance = 1e-3 if pick["rank"] <= 100 else 0.2
        assert np.log(pick["odds_ratio"]) == pytest.approx(slope, rel=tolerance, abs=1e-4)


def test_a_variants_stand_ins_are_those_that_correlate_best():
    model = distsel.ForwardRegressionSelector(1).fit(open_matrix("a.bed"), filled(CALLS)[:, 53])
    table, expected = model.find_stand_ins(open_matrix("a.bed")), np.corrcoef(filled(CALLS).T)[53]
    assert table.stand_in_index.tolist() == np.argsort(-abs(expected))[1:6].tolist()
    assert_allclose(table.correlation, expected[table.stand_in_index], atol=1e-4)


def test_a_few_carriers_among_rare_cases_are_not_genome_wide_significant():
    calls, status = draw_calls(3000)[:, -10:], 1 + (np.arange(3000) < 30)
    calls[:, 0] = (np.arange(3000) >= 27) & (np.arange(3000) < 47)
    calls[:30, 1] = 2 - 2 * (np.nanmean(calls[:, 1]) > 1)
    matrix = open_matrix(write_bed("c.bed", calls), labels=status)
    heights = report.analyze(matrix, 1, n_folds=2).significance
    exact = -np.log10(stats.fisher_exact([[3, 17], [27, 2953]]).pvalue)
    assert abs(heights[0] - exact) < 0.5
    assert heights[1] > 8 > 3 > heights[2:].max()
