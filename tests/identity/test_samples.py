import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score

from distsel import ForwardSVMSelector, ForwardSVMSelectorCV, hstack, open_matrix, write_matrix
from distsel.io import Options, read_covariates
from tests.any_estimator import counts
from tests.identity.cohorts import simulate, write_bed

PEOPLE = {"n": 4, "fid": [7, 7, 8, 9], "iid": [101, 102, 103, 104]}


@pytest.fixture
def cohort(tmp_path):
    return write_bed(tmp_path / "a.bed", **PEOPLE)


@pytest.mark.parametrize("header", ["FID IID t\n", "#FID\tIID\tt\n", "fid  iid\tt\n", ""])
@pytest.mark.parametrize("unknown", ["-9", "-9.0", "−9", "NA", "0"])
def test_a_phenotype_file_is_matched_and_its_codes_are_missing(header, unknown, cohort, tmp_path):
    (tmp_path / "p").write_text(f"{header}5 100 2\n8 103 {unknown}\n7 102 1\n7 101 2\n")
    assert_array_equal(open_matrix(cohort, labels=tmp_path / "p").labels, [2, 1, np.nan, np.nan])


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("#IID t\n104 0\n103 1\n102 1\n101 0\n", [0, 1, 1, 0]),
        ("#IID t\n104 0\n103 1\n102 1\n101 0\n99 2\n", [np.nan, 1, 1, np.nan]),
        ("t,IID,FID\n-9,104,9\n1,103,8\n0,102,7\n2,101,7\n", [2, np.nan, 1, np.nan]),
        ("104 2\n103 -9\n102 1\n101 1\n", [1, 1, np.nan, 2]),
        ("0 104 a\n0 103 NONE\n0 102 b\n0 101 -9\n", [None, "b", None, "a"]),
        ("FID IID t\n1 101 1\n7 101 2\n8 103 1\n1 104 1\n", [2, np.nan, 1, np.nan]),
    ],
)
def test_other_phenotype_files_read_as_in_plink(text, labels, cohort, tmp_path):
    (tmp_path / "p").write_text(text)
    stored = write_matrix(tmp_path / "s", open_matrix(cohort))
    for source in (cohort, tmp_path / "s", stored):
        assert_array_equal(open_matrix(source, labels=tmp_path / "p").labels, labels)


@pytest.mark.parametrize("header", ["FID IID COVAR1\n", ""])
def test_people_whose_iids_repeat_are_matched_on_both_ids(header, tmp_path):
    matrix = open_matrix(write_bed(tmp_path / "a.bed", n=4, fid=[1, 1, 2, 2], iid=[1, 2, 1, 2]))
    (tmp_path / "c").write_text(f"{header}2 2 60\n2 1 -9\n1 1 30\n3 1 20\n")
    table, present = read_covariates(tmp_path / "c", matrix, Options())
    assert (table.feature_names.tolist(), present.tolist()) == (["COVAR1"], [0, 2, 3])
    assert_array_equal(table.to_numpy().ravel(), [30, np.nan, 60])


def test_no_overlap_at_all_is_refused(cohort, tmp_path):
    (tmp_path / "p").write_text("FID IID t\n1 1 1\n2 2 2\n")
    with pytest.raises(ValueError, match="4 of the 4 samples are not in the labels file"):
        open_matrix(cohort, labels=tmp_path / "p")


def test_hstack_leaves_out_genotyped_people_whom_a_table_lacks(cohort):
    ages = pd.DataFrame({"FID": [9, 7], "IID": [104, 101], "age": [50, 60]})
    for table in (ages.set_index(["FID", "IID"]), open_matrix(ages)):
        with pytest.warns(UserWarning, match="Left out 2 samples that matrix 1 lacks"):
            joined = hstack([table, open_matrix(cohort)])
        assert joined.sample_ids.tolist() == ["101", "104"]
        assert joined[:, "age"].to_numpy().ravel().tolist() == [60, 50]


def test_commands_take_a_bed_for_each_chromosome_and_plinks_tables(command, tmp_path):
    for name, columns in {"chr1": [0, 1], "chr2": [2, 3, 4], "chr10": [5, 6, 7]}.items():
        write_bed(tmp_path / f"{name}.bed", columns)
    people = pd.DataFrame({"FID": range(1001, 1119), "IID": range(1001, 1119)})
    people.assign(age=np.arange(118) % 9)[::-1].to_csv("covar.txt", sep=" ", index=False)
    people.assign(pc=np.sin(range(118))).to_csv("a.eigenvec", sep=" ", index=False, header=False)
    tables = "--covariates covar.txt --covariates a.eigenvec --json"
    chosen = json.loads(command(f"select chr*.bed -k 3 --out model {tables}"))
    assert "Left out 2 samples that the covariates lack" in command.said
    assert (chosen["covariates"], sorted(chosen["indices"])) == (["age", "PC1"], [1, 4, 6])
    result = json.loads(command(f"predict model chr10.bed chr2.bed chr1.bed {tables}"))
    assert (len(result["samples"]), result["accuracy"] > 0.9) == (118, True)
    command("convert chr1.bed chr2.bed chr10.bed all.zarr")
    command("fit lda chr*.bed --out lda")
    assert command("info all.zarr") == command("info chr*")
    command("fit lda chr*.bed --out chr2.fam --overwrite", code=1)
    assert "would change the input" in command.said


def test_beds_need_the_same_people_and_may_share_one_fam(tmp_path):
    paths = [write_bed(tmp_path / f"chr{j}.bed", [j]) for j in range(8)]
    matrix = open_matrix(tmp_path / "chr?.bed")
    assert_array_equal(matrix.to_numpy(), np.nan_to_num(simulate()[0], nan=-1))

    fam = paths[3].with_suffix(".fam")
    fam.write_text("".join(fam.read_text().splitlines(keepends=True)[::-1]).replace("\t", " "))
    with pytest.raises(AssertionError):
        assert_array_equal(open_matrix(paths[3]).sample_ids, matrix.sample_ids)
    write_bed(paths[3], [3], iid=np.arange(120))
    with pytest.raises(ValueError, match=r"not in .*chr3\.bed"):
        open_matrix(paths)
    for path in paths[1:]:
        path.with_suffix(".fam").unlink()
    assert_array_equal(open_matrix(paths).to_numpy(), np.nan_to_num(simulate()[0], nan=-1))


@given(st.lists(st.integers(0, 50), min_size=2, unique=True), st.randoms(), st.booleans())
def test_labels_and_tables_follow_their_ids_in_any_order(ids, random, as_floats):
    shuffled = random.sample([*ids, 99], len(ids) + 1)
    index = pd.Index(shuffled, float if as_floats else int, name="id")
    data = pd.DataFrame({"a": ids, "b": 0}, pd.Index(ids, name="id"))
    assert open_matrix(data, labels=pd.Series(shuffled, index)).labels.tolist() == ids
    assert hstack([data, pd.DataFrame(shuffled, index)]).to_numpy()[:, 2].tolist() == ids


def test_a_range_of_ids_is_matched_and_only_plain_row_numbers_are_not(tmp_path):
    data = pd.DataFrame({"a": [3, 1, 2], "b": 0}, [103, 101, 102])
    numbers = pd.Series([1, 2, 3], pd.RangeIndex(101, 104))
    assert hstack([data, numbers.to_frame()]).to_numpy()[:, 2].tolist() == [3, 1, 2]
    assert write_matrix(tmp_path / "s", data, labels=numbers).labels.tolist() == [3, 1, 2]
    assert open_matrix(data, labels=numbers.reset_index(drop=True)).labels.tolist() == [1, 2, 3]


@pytest.mark.parametrize("wrap", [pd.DataFrame, open_matrix])
@pytest.mark.parametrize("name", ["y", "sample_weight", "groups"])
def test_a_fit_never_pairs_other_ids_by_position(name, wrap):
    X, y = counts()
    frame = pd.DataFrame(X, pd.RangeIndex(100, 180))
    given = {"y": y, "sample_weight": np.ones(80), "groups": np.arange(80)}
    given = {key: pd.Series(values, frame.index) for key, values in given.items()}
    selector = ForwardSVMSelectorCV(3).fit(wrap(frame), **given)
    with pytest.raises(ValueError, match=rf"another order.*{name}\.to_numpy.*{name}\.loc"):
        selector.fit(wrap(frame), **given | {name: given[name][::-1]})
    with pytest.raises(ValueError, match="another order"):
        selector.score(wrap(frame), given["y"][::-1])


def test_cross_validation_with_a_plain_series_goes_by_position_and_says_so():
    X, y = counts()
    frame = pd.DataFrame(X, [f"s{i}" for i in range(80)])
    with pytest.warns(UserWarning, match="matched to X by position"):
        scores = cross_val_score(ForwardSVMSelector(3), frame, pd.Series(y), error_score="raise")
    assert_array_equal(scores, cross_val_score(ForwardSVMSelector(3), X, y))


@pytest.mark.parametrize("families", [[1, 2, 3, 4, 5, 6], [1, 1, 2, 2, 3, 3]])
def test_numbered_families_are_never_taken_for_the_people(families, tmp_path):
    matrix = open_matrix(write_bed(tmp_path / "a.bed", n=6, fid=families, iid=np.arange(2, 8)))
    lines = [f"{family} {i + 2} {30 + i}\n" for i, family in enumerate([*families, 7, 8])]
    (tmp_path / "c").write_text("".join(lines[:2] + lines[3:]))
    table, present = read_covariates(tmp_path / "c", matrix, Options())
    assert table.to_numpy().ravel().tolist() == (30 + present).tolist() == [30, 31, 33, 34, 35]
    (tmp_path / "keep").write_text("".join(line[:-4] + "\n" for line in lines))
    with pytest.raises(ValueError, match="no column of labels"):
        open_matrix(matrix, labels=tmp_path / "keep")


@pytest.mark.parametrize("header", ["", "eid cc\n"])
def test_a_table_without_families_has_plinks_codes_beside_genotypes(header, cohort, tmp_path):
    (tmp_path / "x.pheno").write_text(f"{header}104 2\n103 0\n102 1\n101 1\n")
    assert_array_equal(open_matrix(cohort, labels=tmp_path / "x.pheno").labels, [1, 1, np.nan, 2])


def test_leftover_row_numbers_are_not_matched_to_ids(tmp_path):
    frame = pd.DataFrame({"id": [2, 0, 3, 1], "g": 0.5, "y": list("ABAB")}).sort_values("y")
    assert open_matrix(frame[["id", "g"]], labels=frame.y).labels.tolist() == list("AABB")
    bed = write_bed(tmp_path / "a.bed", n=4, fid=[1] * 4, iid=[1, 2, 3, 4])
    with pytest.raises(ValueError, match="not in the labels"):
        open_matrix(bed, labels=pd.Series([0, 1, 1, None]).dropna()[::-1])


def test_row_numbers_in_another_order_get_a_warning():
    X, y = counts()
    with pytest.warns(UserWarning, match="row numbers in another order"):
        ForwardSVMSelector(3).fit(pd.DataFrame(X), pd.Series(y)[::-1])


def test_an_index_of_several_levels_gives_the_same_ids_in_parquet(tmp_path):
    index = pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["patient", "visit"])
    pd.DataFrame({"g": 0.5}, index).to_parquet(tmp_path / "a.parquet")
    matrix = open_matrix(tmp_path / "a.parquet", labels=pd.Series([1, 2, 3, 4], index)[::-1])
    assert matrix.labels.tolist() == [1, 2, 3, 4]
