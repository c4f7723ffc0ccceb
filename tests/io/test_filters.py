import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import distsel
from distsel import filter_genotypes, open_matrix
from tests.genotypes import (
    draw_calls,
    filled,
    minor_counts,
    needs_plink2,
    plink2,
    write_bed,
    write_table,
)

CALLS = draw_calls()
SAMPLE_LISTS = {
    "pairs": "f3 p3\nf5 p5\nf3 p3\nf900 p900\n",
    "ids alone": "p5\np3",
    "header": "#FID\tIID\nf3\tp3\nf5\tp5\n",
    "psam": "##made by hand\n#IID\tSEX\np3\t1\np5\t2\n",
    "fam": "f3 p3 0 0 1 -9\n\n  f5   p5 0 0 2 -9\n",
    "no families": "0 p3\n0 p5\n",
    "spreadsheet": "\ufeffUnrelated people\r\nsex;IID\r\n1;p3\r\n2;p5\r\n;\r\n",
    "R": '"FID" "IID"\n"1" "f3" "p3"\n"2" "f5" "p5"\n',
    "R's csv": '"","x"\n"1","p3"\n"2","p5"\n',
}


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return open_matrix(write_bed("a.bed", CALLS))


@pytest.mark.parametrize("text", SAMPLE_LISTS.values(), ids=SAMPLE_LISTS)
def test_a_list_of_samples_reads_however_it_was_saved(cohort, text):
    Path("list.txt").write_bytes(text.encode())
    assert filter_genotypes(cohort, keep="list.txt").sample_ids.tolist() == ["p3", "p5"]
    rest = filter_genotypes(cohort, remove="list.txt")
    assert set(cohort.sample_ids) - set(rest.sample_ids) == {"p3", "p5"}


def test_families_tell_people_apart_whose_ids_are_numbers(cohort):
    twins = open_matrix(write_bed("b.bed", CALLS[:6], fid=[1, 1, 2, 2, 3, 3], iid=[1, 2] * 3))
    Path("list.txt").write_text("2 1\n3 2\n")
    assert filter_genotypes(twins, keep="list.txt").sample_ids.tolist() == ["2_1", "3_2"]
    numbered = open_matrix(write_bed("c.bed", CALLS[:6], fid=[1, 1, 2, 2, 3, 3], iid=range(1, 7)))
    Path("list.txt").write_text("2 4\n1 9\n3 8\n")
    assert filter_genotypes(numbered, keep="list.txt").sample_ids.tolist() == ["4"]
    Path("list.txt").write_text("IID SEX\n5 1\n9 2\n")
    assert filter_genotypes(numbered, keep="list.txt").sample_ids.tolist() == ["5"]
    Path("list.txt").write_text("1 9\n3 8\n")
    with pytest.warns(UserWarning, match="none of the IDs"):
        assert len(filter_genotypes(numbered, remove="list.txt")) == 6


def test_lists_may_be_in_memory_compressed_or_several(cohort):
    Path("one.gz").write_bytes(gzip.compress(b"SNP,P\nrs9,0.1\n"))
    Path("two").write_text("rs2 rs7\r\n")
    people = pd.DataFrame({"IID": ["p8", "p1"], "FID": ["f8", "f1"]})
    part = filter_genotypes(cohort, keep=people, extract=[Path("one.gz"), Path("two")])
    part = filter_genotypes(part, exclude={"rs7"})
    assert (part.sample_ids.tolist(), part.feature_names.tolist()) == (["p1", "p8"], ["rs2", "rs9"])
    assert np.array_equal(part.to_numpy(), np.nan_to_num(CALLS[[1, 8]][:, [2, 9]], nan=-1))


def test_an_id_names_all_variants_that_share_it(cohort):
    matrix = open_matrix(write_bed("b.bed", CALLS[:, :4], sid=["rs1", "rs2;rs3", "rs1", "rs4"]))
    Path("list.txt").write_text("rs1\nrs2;rs3\n")
    assert filter_genotypes(matrix, exclude="list.txt").feature_names.tolist() == ["rs4"]


def test_filters_that_cannot_be_meant_are_named(cohort):
    with pytest.raises(ValueError, match=r"--keep .* none of the IDs 'p0'"):
        filter_genotypes(cohort, keep=["nobody"])
    with pytest.warns(UserWarning, match="--remove"):
        assert len(filter_genotypes(cohort, remove=[])) == len(cohort)
    with pytest.raises(ValueError, match="No variant is left after --mac 900"):
        filter_genotypes(cohort, mac=900)
    with pytest.raises(ValueError, match=r"from 0 to 0\.5, not 5"):
        filter_genotypes(cohort, maf=5)
    with pytest.raises(ValueError, match="is for genotypes"):
        filter_genotypes(CALLS, geno=0.1)


@needs_plink2
@pytest.mark.parametrize("limits", ["--maf 0.05", "--mac 7", "--geno 0.04 --maf 0.01 --mac 12"])
def test_convert_leaves_out_what_plink_does(cohort, command, limits):
    Path("keep").write_text("".join(f"f{i} p{i}\n" for i in range(50, 400)))
    Path("remove").write_text("".join(f"f{i} p{i}\n" for i in range(100)))
    Path("extract").write_text("\n".join(f"rs{j}" for j in range(55)))
    Path("exclude").write_text("rs40\nrs58\n")
    options = f"--keep keep --remove remove --extract extract --exclude exclude {limits}"
    plink2("--bfile", "a", "--make-bed", *options.split())
    left_out = json.loads(command(f"convert a.bed a.zarr {options} --json"))["left_out"]
    ours, theirs = open_matrix("a.zarr"), open_matrix("plink.bed")
    assert ours.feature_names.tolist() == theirs.feature_names.tolist()
    assert ours.sample_ids.tolist() == theirs.sample_ids.tolist()
    assert np.array_equal(ours.to_numpy(), theirs.to_numpy())
    assert list(left_out.values())[:4] == [50, 50, 5, 1]
    assert sum(list(left_out.values())[2:]) == 60 - theirs.shape[1] > 6


def test_limits_count_labelled_samples_and_spare_covariates(cohort, client):
    labels = np.where(np.arange(400) < 300, np.arange(400) / 7, np.nan)
    rare_site = pd.DataFrame({"site": np.arange(400) == 0}, cohort.sample_ids)
    both = distsel.hstack([open_matrix(cohort, labels=labels), rare_site])
    names = filter_genotypes(both, mac=10, exclude=["rs59"]).feature_names.tolist()
    expected = cohort.feature_names[minor_counts(CALLS[:300]) >= 10].tolist()
    assert names == [*expected[:-1], "site"]


@pytest.mark.parametrize(("n", "needed"), [(400, 4), (2500, 20)])
def test_selectors_skip_rare_variants_unless_told_otherwise(cohort, n, needed):
    rng, calls = np.random.default_rng(0), draw_calls(n)[:, -10:]
    calls[:, :3] = [0, 2, 0]
    calls[: needed - 1, :2] = calls[-needed:, 2] = 1
    calls[needed:150, :3] = np.nan
    site = np.arange(n) == n // 2
    y = 9 * filled(calls)[:, :3] @ [1, -1, 1] + 30 * site + rng.normal(size=n)
    genotypes = open_matrix(write_bed("b.bed", calls))
    table = pd.DataFrame({"site": site}, genotypes.sample_ids)

    def picks(matrix, **options):
        selector = distsel.ForwardRegressionSelector(3)
        return set(selector.fit(distsel.hstack([matrix, table]), y, **options).selected_)

    assert picks(genotypes) & {0, 1, 2, 10} == {2, 10}
    assert picks(filter_genotypes(genotypes, mac=0)) & {0, 1}
    assert picks(genotypes, sample_weight=1 + (np.arange(n) == 0) * 2) & {0, 1}
    assert not {0, 1} & set(distsel.FDRSelector().fit(genotypes, y).selected_)


def test_commands_filter_training_data_only(cohort, command):
    y = np.where(np.arange(400) < 300, filled(CALLS) @ (np.arange(60) > 56) + 0.5, np.nan)
    write_table("pheno.txt", y=y)
    write_table("covar.txt", age=np.arange(280) % 40)
    train = "select a.bed --labels pheno.txt --covariates covar.txt -k 3 --json"
    result = json.loads(command(train))
    n_rare = int((minor_counts(CALLS[:280]) < 2.8).sum())
    assert (result["left_out"], sorted(result["indices"])) == ({"mac": n_rare}, [57, 58, 59])
    assert f"Left out {n_rare} variants with a minor allele count under 2.8" in command.said
    assert "left_out" not in json.loads(command(f"{train} --mac 0"))

    write_table("status.txt", status=1 + (filled(CALLS)[:, 59] > 0))
    fitted = json.loads(command("fit lda a.bed --labels status.txt --out lda --json"))
    assert fitted["features_used"] == (minor_counts(CALLS) >= 4).sum()
    Path("few.txt").write_text("p1\np2\n")
    assert json.loads(command("predict lda a.bed --keep few.txt --json"))["samples"] == ["p1", "p2"]
    command("predict lda a.bed --maf 0.01", code=2)


def test_keep_is_a_pattern_unless_it_names_a_file(cohort, command):
    Path("few.txt").write_text("p1\np2\n")
    result = json.loads(command("info a.bed --keep rs5? --keep few.txt --json"))
    assert (result["samples"], result["features"]) == (2, 10)
    command("info a.bed --keep absent.txt", code=1)
    assert "a file that exists" in command.said
