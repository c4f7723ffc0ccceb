import json
import shutil
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import distsel
from distsel import ForwardSVMSelector, hstack, load_model, open_matrix, save_model, write_matrix
from tests.identity.cohorts import COMPLEMENT, EFFECT, OTHER, simulate, write_bed

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ODD = np.arange(8) % 2 == 1


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return open_matrix(write_bed(tmp_path_factory.mktemp("first") / "a.bed"))


@pytest.fixture(scope="module")
def model(first):
    return ForwardSVMSelector(3).fit(first)


@given(order=st.permutations(range(8)), swapped=st.lists(st.booleans(), min_size=8, max_size=8))
def test_any_order_of_variants_and_alleles_gives_the_same_scores(
    order, swapped, first, model, tmp_path_factory
):
    path = tmp_path_factory.mktemp("any") / "b.bed"
    second = open_matrix(write_bed(path, order, swapped, sid=["."] * 4 + ["same"] * 4))
    assert_array_equal(model.decision_function(second), model.decision_function(first))
    assert_array_equal(model.transform(second), model.transform(first))


@pytest.mark.parametrize(
    "name", ["FisherDiscriminant", "MultipleKernelSVC", "StumpBoostClassifier", "CascadeClassifier"]
)
def test_alleles_travel_through_stores_joins_and_model_files(name, first, tmp_path, client):
    ages = pd.DataFrame({"age": np.arange(120) % 7}, first.sample_ids)
    stored = write_matrix(tmp_path / "a.zarr", hstack([ages, first]))
    save_model(getattr(distsel, name)().fit(stored), tmp_path / "model")
    second = open_matrix(write_bed(tmp_path / "b.bed", slice(None, None, -1), True))
    second = hstack([write_matrix(tmp_path / "b.zarr", second), ages[::-1]])
    model = load_model(tmp_path / "model")
    assert_allclose(model.decision_function(second), model.decision_function(stored), atol=1e-6)


def test_the_other_strand_is_recognised_and_ambiguous_variants_are_named(first, model, tmp_path):
    alleles = [np.where(ODD, OTHER, EFFECT), np.where(ODD, EFFECT, OTHER)]
    a1, a2 = ([a.translate(COMPLEMENT) if j < 6 else a for j, a in enumerate(v)] for v in alleles)
    second = open_matrix(write_bed(tmp_path / "b.bed", swapped=ODD, allele_1=a1, allele_2=a2))
    with pytest.warns(UserWarning, match="A/T and C/G variants may be too: 'rs6'"):
        assert_array_equal(model.decision_function(second), model.decision_function(first))


def test_other_alleles_are_another_variant(model, tmp_path):
    second = open_matrix(write_bed(tmp_path / "b.bed", allele_2=np.where(ODD, "G", OTHER)))
    with pytest.raises(ValueError, match=r"lacks 1 .*'rs1'.*same alleles"):
        model.predict(second)


def test_a_split_site_is_matched_by_its_alleles(tmp_path):
    site = {"sid": ["rs1"] * 8, "bp_position": [5] * 8, "chromosome": ["1"] * 8}
    site |= {"allele_1": ["C", "G", "T", "AC", "AG", "AT", "AA", "ACC"], "allele_2": ["A"] * 8}
    one = open_matrix(write_bed(tmp_path / "a.bed", **site))
    other = open_matrix(write_bed(tmp_path / "b.bed", slice(None, None, -1), **site))
    model = ForwardSVMSelector(3).fit(one)
    assert_array_equal(model.decision_function(other), model.decision_function(one))
    with pytest.raises(ValueError, match="lacks 1"):
        model.predict(one[:, [0, 2, 3, 4, 5, 6, 7]])


def test_ids_serve_where_positions_are_unknown_or_of_another_build(first, model, tmp_path):
    expected = model.decision_function(first)
    shifted = write_bed(tmp_path / "b.bed", swapped=True, bp_position=100 * np.arange(8) + 7)
    with pytest.warns(UserWarning, match="3 variants were matched by ID"):
        assert_array_equal(model.decision_function(open_matrix(shifted)), expected)
    nowhere = {"bp_position": [0] * 8, "chromosome": ["0"] * 8}
    unplaced = open_matrix(write_bed(tmp_path / "c.bed", slice(None, None, -1), ODD, **nowhere))
    assert_array_equal(model.decision_function(unplaced), expected)
    assert_allclose(ForwardSVMSelector(3).fit(unplaced).decision_function(first) > 0, expected > 0)


def test_positions_outrank_ids_that_only_count_the_variants(first, model, tmp_path):
    renamed = write_bed(tmp_path / "b.bed", sid=[f"rs{7 - j}" for j in range(8)])
    assert_array_equal(model.predict(open_matrix(renamed)), model.predict(first))


def test_a_cohort_that_never_shows_one_allele_is_matched_by_the_other(first, model, tmp_path):
    path = write_bed(tmp_path / "b.bed", swapped=ODD, allele_1=["0"] * 8)
    assert_array_equal(model.predict(open_matrix(path)), model.predict(first))


def test_the_same_people_as_vcf_zarr_score_the_same(first, model, tmp_path):
    calls = np.where(ODD, 2 - simulate()[0], simulate()[0]).T[..., None]
    root = zarr.create_group(tmp_path / "a.vcz", zarr_format=2)
    root["call_genotype"] = np.where(np.isnan(calls), -1, calls > [0, 1]).astype(np.int8)
    root["variant_allele"] = np.c_[
        np.where(ODD, EFFECT, OTHER), np.where(ODD, OTHER, EFFECT), [""] * 8
    ]
    root["contig_id"], root["variant_contig"] = np.array(["chr1", "chrX"]), np.arange(8) // 6
    root["variant_position"], root["sample_id"] = (
        100 * np.arange(1, 9),
        first.sample_ids.astype(str),
    )
    second = open_matrix(tmp_path / "a.vcz")
    assert_array_equal(model.decision_function(second), model.decision_function(first))


def test_where_alleles_are_unknown_the_model_says_that_it_cannot_check(first, model):
    bare = pd.DataFrame(simulate()[0], columns=first.feature_names)
    blind = ForwardSVMSelector(3).fit(bare, first.labels)
    for fitted, data in ((blind, first), (model, bare), (model, bare.iloc[:, ::-1])):
        with pytest.warns(UserWarning, match="cannot check alleles"):
            fitted.predict(data)


def test_predict_says_what_it_flipped(command, tmp_path):
    write_bed(tmp_path / "a.bed")
    write_bed(tmp_path / "b.bed", swapped=ODD)
    command("select a.bed -k 3 --out model")
    same, flipped = (json.loads(command(f"predict model {name}.bed --json")) for name in "ab")
    assert same["predictions"] == flipped["predictions"]
    assert (same["flipped"], flipped["flipped"], flipped["ambiguous"]) == ([], ["rs1"], ["rs6"])
    assert "3 variants: 1 flipped" in command.said
    assert "cannot be told: 'rs6'" in command.said


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="needs PLINK 1.9")
def test_a_cohort_scores_the_same_however_plink_writes_it(tmp_path):
    def plink(out, *options):
        line = ["plink1.9", "--bfile", "a", "--keep", "keep", "--allow-no-sex", "--memory", "256"]
        subprocess.run(
            [*line, "--out", out, *options], cwd=tmp_path, check=True, capture_output=True
        )
        return tmp_path / out

    whole = open_matrix(write_bed(tmp_path / "a.bed", swapped=ODD, chromosome=["1"] * 8))
    model = ForwardSVMSelector(3).fit(whole[:60])
    (tmp_path / "keep").write_text("".join(f"{i} {i}\n" for i in whole.sample_ids[60:]))
    kept = open_matrix(f"{plink('kept', '--make-bed', '--keep-allele-order')}.bed")
    minor = open_matrix(f"{plink('minor', '--make-bed')}.bed")
    assert not np.array_equal(kept.to_numpy(), minor.to_numpy())
    with warnings.catch_warnings(action="error"):
        for cohort in (kept, minor, open_matrix(f"{plink('table', '--recode', 'A')}.raw")):
            assert_allclose(model.decision_function(cohort), model.decision_function(whole[60:]))
