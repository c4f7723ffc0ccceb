import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from bed_reader import to_bed
from numpy.testing import assert_array_equal
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file

from distsel import open_matrix, write_matrix
from distsel.io import Options, open_dataset

X = np.array([[0, 1.5, 0], [2, 0, 0], [0, 0, 3], [4, 5, 0]])
Y = [1, 2, 1, 2]


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("foreign")
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "foreign.zip", folder)
    return folder


def save_matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["X"], file["Y"] = X.T, np.array([Y], float)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3".ljust(124) + b"\0\2IM")


WRITERS = {
    "a.npz": lambda path: np.savez(path, X=X, y=Y, other=np.eye(2)),
    "a.mat": lambda path: io.savemat(path, {"fea": X, "gnd": np.c_[Y]}),
    "struct.mat": lambda path: io.savemat(path, {"study": {"values": X, "labels": Y}}),
    "sparse.mat": lambda path: io.savemat(path, {"X": sparse.csc_array(X), "Y": np.c_[Y]}),
    "hdf5.mat": save_matlab_73,
    "a.parquet": lambda path: pd.DataFrame(X, columns=list("abc")).assign(y=Y).to_parquet(path),
    "sparse.svm": lambda path: dump_svmlight_file(X, Y, str(path), zero_based=False),
    "sparse from zero": lambda path: dump_svmlight_file(X, Y, str(path)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_from_its_own_library_reads_back(name, tmp_path):
    WRITERS[name](tmp_path / name)
    for matrix in (given := open_matrix(tmp_path / name), write_matrix(tmp_path / "s", given)):
        assert_array_equal(matrix.to_numpy(), X)
        assert matrix.labels.tolist() == Y
        assert matrix.source.sparse == name.startswith("sparse")


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "parquet", "h5ad", "arff"])
def test_a_file_that_is_not_what_it_says_is_named(suffix, tmp_path):
    (tmp_path / f"a.{suffix}").write_text("something else\n" * 20)
    with pytest.raises(ValueError, match=f"a.{suffix}: This is not a readable"):
        open_matrix(tmp_path / f"a.{suffix}")


def test_a_column_of_a_plain_array_can_be_the_label(tmp_path):
    np.save(tmp_path / "a.npy", np.c_[X, Y])
    matrix = open_matrix(tmp_path / "a.npy", label=4, drop="1")
    assert_array_equal(matrix.to_numpy(), X[:, 1:])
    assert matrix.labels.tolist() == Y


def test_a_frame_or_parquet_file_keeps_its_index_and_names_its_text_columns(tmp_path):
    frame = pd.DataFrame(X, [7, 9, 8, 3], list("abc")).assign(kind=list("pqpq"), site="Rome")
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.parquet"):
        with pytest.raises(ValueError, match=r"column 'site'.*--drop"):
            open_matrix(source, label="kind")
        matrix = open_matrix(source, label="kind", drop="site")
        assert_array_equal(matrix.to_numpy(), X)
        assert matrix.sample_ids.tolist() == ["7", "9", "8", "3"]


def test_parquet_columns_of_any_numeric_type_keep_their_values(tmp_path):
    columns = {"a": [True, False, True, True], "b": np.uint8([255, 0, 1, 1]), "c": [-3, 1, None, 1]}
    expected = np.array([[1, 255, -3], [0, 0, 1], [1, 1, np.nan], [1, 1, 1]])
    # The file is read in batches, and only the last has a missing cell.
    rows = np.repeat(np.arange(4), [1_500_000, 1, 1, 1])
    frame = pd.DataFrame(columns).astype({"c": "Int8"}).iloc[rows]
    frame.to_parquet(tmp_path / "a.parquet", index=False)
    assert_array_equal(open_matrix(tmp_path / "a.parquet", id=False).to_numpy(), expected[rows])


def test_long_libsvm_text_may_widen_after_its_first_block(tmp_path):
    (tmp_path / "a.svm").write_text(f"1 1:2\n#{'x' * 2**24}\n0 3:1.5\n")
    matrix = open_matrix(tmp_path / "a.svm")
    assert_array_equal(matrix.to_numpy(), [[2, 0, 0], [0, 0, 1.5]])
    assert matrix.labels.tolist() == [1, 0]


def test_libsvm_text_may_lack_labels_and_its_last_features(tmp_path):
    (tmp_path / "a.data").write_text("2:1.5\n\n1:2 3:1\n")
    matrix = open_matrix(tmp_path / "a.data", n_features=4)
    assert_array_equal(matrix.to_numpy(), [[0, 1.5, 0, 0], [0, 0, 0, 0], [2, 0, 1, 0]])
    assert matrix.labels is None


@pytest.mark.parametrize(("line", "message"), [("1 2:x", "Line 3"), ("1 99999999:1", "limit")])
def test_bad_libsvm_text_is_refused(line, message, tmp_path):
    (tmp_path / "a").write_text(f"1 1:1\n-1 2:1\n{line}\n1 1:2\n")
    with pytest.raises(ValueError, match=message):
        open_matrix(tmp_path / "a")


ARFF = """\
% A remark
@RELATION r
@attribute 'the dose' integer
@attribute sky {sun, 'light rain'}
@attribute play {no, yes}
@data
"""


def test_a_nominal_arff_column_becomes_indicators(tmp_path):
    (tmp_path / "a.arff").write_text(ARFF + "1.5,sun,no\n?,'light rain',yes\n3,?,?\n")
    matrix = open_matrix(tmp_path / "a.arff")
    assert matrix.feature_names.tolist() == ["the dose", "sky=sun", "sky=light rain"]
    assert_array_equal(matrix.to_numpy(), [[1.5, 1, 0], [np.nan, 0, 1], [3, np.nan, np.nan]])
    assert matrix.labels.tolist() == ["no", "yes", None]
    (tmp_path / "a.arff").write_text(ARFF + "1,sun,no\n2,fog,no\n")
    with pytest.raises(ValueError, match=r"fog.*line 8"):
        open_matrix(tmp_path / "a.arff")


def test_sparse_arff_stays_sparse(tmp_path):
    (tmp_path / "a.arff").write_text(ARFF + "{0 4}\n{1 'light rain', 2 yes}\n")
    matrix = open_matrix(tmp_path / "a.arff")
    assert_array_equal(matrix.source.read().toarray(), [[4, 0], [0, 1]])
    assert matrix.labels.tolist() == ["no", "yes"]


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
@pytest.mark.parametrize("form", ["dense", "csr", "csc"])
def test_what_anndata_wrote_reads_back(form, suffix, foreign):
    path = foreign / f"{form}.{suffix}"
    dataset = open_dataset(path, Options(label="Kind", groups="donor"))
    matrix = dataset.matrix
    assert_array_equal(matrix.to_numpy(), X)
    assert matrix.source.sparse == (form != "dense")
    assert (matrix.labels.tolist(), dataset.groups.tolist()) == (
        ["B", "T", None, "T"],
        [7, 7, 8, 8],
    )
    assert (matrix.sample_ids[0], matrix.feature_names[2]) == ("a", "g3")
    assert_array_equal(open_matrix(path, array="doubled").to_numpy(), 2 * X)
    with pytest.raises(ValueError, match=r"no column 'type'\. They are 'kind', 'donor'"):
        open_matrix(path, label="type")


def test_what_bio2zarr_wrote_gives_allele_counts_in_place(foreign):
    matrix = pickle.loads(pickle.dumps(open_matrix(foreign / "calls.vcz")))
    assert_array_equal(matrix.to_numpy(), [[0, 2, 1, 1], [1, -1, 0, 2], [2, 1, -1, 0]])
    assert matrix.feature_names.tolist() == ["rs1", "chr1:20", "rs3", "rs4"]
    assert matrix.sample_ids.tolist() == ["ann", "bob", "cy"]
    assert (matrix.source.missing, matrix.source.portable) == (-1, True)


def test_plink_is_read_in_place_and_unknown_status_is_no_class(tmp_path):
    calls = np.array([[0, 1], [2, np.nan], [1, 1], [0, 2], [2, 0]])
    about = {"iid": list("abcde"), "sid": ["rs1", "rs2"], "pheno": ["1", "2", "0", "-9", "2"]}
    to_bed(tmp_path / "a.bed", calls, about)
    matrix = pickle.loads(pickle.dumps(open_matrix(tmp_path / "a.bed")))
    assert_array_equal(matrix.to_numpy(), np.nan_to_num(calls, nan=-1))
    assert_array_equal(matrix[["e", "a"], ["rs2"]].to_numpy(), [[0], [1]])
    assert_array_equal(matrix.labels, [1, 2, np.nan, np.nan, 2])
    (tmp_path / "a.bed").write_bytes((tmp_path / "a.bed").read_bytes()[:-1])
    with pytest.raises(ValueError, match="size does not fit"):
        open_matrix(tmp_path / "a.bed")


def test_a_missing_library_is_named_with_its_install_command(foreign, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match=r"pip install 'distsel\[hdf5\]'"):
        open_matrix(foreign / "dense.h5ad")


@pytest.mark.parametrize(
    "index",
    [pd.RangeIndex(101, 105), pd.RangeIndex(4, name="patient"), pd.Index([7, 5, 9, 2], name="n")],
)
def test_whole_numbers_in_an_index_are_ids(index, tmp_path):
    frame = pd.DataFrame(X, index, list("abc"))
    frame.to_parquet(tmp_path / "a.parquet")
    # Without index=True, older versions of pyarrow write a file that no version can read.
    levels = frame.assign(visit=Y).set_index("visit", append=True)
    levels.to_parquet(tmp_path / "levels.parquet", index=True)
    labels = pd.Series(Y, index)[::-1]
    for source in (frame, *tmp_path.iterdir(), pa.Table.from_pandas(frame)):
        matrix = open_matrix(source, labels=labels)
        assert matrix.sample_ids.tolist() == list(map(str, index))
        assert (matrix.feature_names.tolist(), matrix.labels.tolist()) == (list("abc"), Y)


def test_row_numbers_are_no_ids_and_never_outrank_a_column_of_them(tmp_path):
    frame = pd.DataFrame(X, columns=list("abc"))
    frame.to_parquet(tmp_path / "plain.parquet")
    assert open_matrix(tmp_path / "plain.parquet").sample_ids is None
    assert open_matrix(frame, drop="a").sample_ids is None
    filtered = frame.assign(patient_id=[40, 30, 20, 10]).iloc[[0, 1, 3]]
    filtered.to_parquet(tmp_path / "filtered.parquet")
    for source in (filtered, tmp_path / "filtered.parquet"):
        matrix = open_matrix(source)
        assert (matrix.sample_ids.tolist(), matrix.shape) == (["40", "30", "10"], (3, 3))


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    frame = pd.DataFrame(np.arange(24).reshape(12, 2) / 4, columns=list("ab"))
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "_SUCCESS").touch()
    for row in range(12):
        part = frame.iloc[[row], :: 1 if row % 2 == 0 else -1].reset_index(drop=True)
        part.to_parquet(tmp_path / "parts" / f"part.{row}.parquet")
    matrix = open_matrix(tmp_path / "parts")
    assert_array_equal(matrix.to_numpy(), frame)
    assert matrix.sample_ids is None
    frame[["a"]].to_parquet(tmp_path / "parts" / "part.12.parquet")
    with pytest.raises(ValueError, match="Only some of its files have the columns 'b'"):
        open_matrix(tmp_path / "parts")

    frame.assign(label=list("pq") * 6, id=frame.a).to_parquet(
        tmp_path / "t", partition_cols=["label"]
    )
    assert open_matrix(tmp_path / "t").labels.tolist() == ["p"] * 6 + ["q"] * 6
    codes = pd.array([1, 2, None] * 4, "Int64")
    frame.assign(label=codes).to_parquet(tmp_path / "u", partition_cols=["label"])
    assert_array_equal(open_matrix(tmp_path / "u").labels, np.repeat([1, 2, np.nan], 4))
    frame.to_parquet(tmp_path / "t.parquet.gzip", compression="gzip")
    assert_array_equal(open_matrix(tmp_path / "t.parquet.gzip").to_numpy(), frame)


def test_a_zip_archive_is_read_if_it_is_clear_which_table_is_meant(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "b.zip", "w") as archive:
        archive.writestr("in/a.csv", "p,q\n.5,1\n")
        archive.writestr("__MACOSX/in/._a.csv", "junk")
    assert open_matrix(path).to_numpy().tolist() == [[0.5, 1]]
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("c.csv", "p,q\n.25,2\n")
    with pytest.raises(ValueError, match=r"holds 'c.csv', 'in/a.csv'.*zip://c.csv::"):
        open_matrix(path)
    assert open_matrix(f"zip://c.csv::{path}").to_numpy().tolist() == [[0.25, 2]]


@pytest.mark.parametrize("root", [("s.zarr", "."), (".", "s.zarr")])
def test_a_zipped_store_is_read_in_place(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_matrix("s.zarr", X, labels=Y)
    shutil.make_archive("out/s.zarr", "zip", *root)
    stored = pickle.dumps(open_matrix("out/s.zarr.zip"))
    monkeypatch.chdir("out")
    matrix = pickle.loads(stored)
    assert_array_equal(matrix.to_numpy(), X)
    assert matrix.labels.tolist() == Y


@pytest.mark.parametrize(
    ("name", "command"),
    [("a.vcf.gz", "vcf2zarr"), ("a.vcf.bgz", "vcf2zarr"), ("a.bgen", "plink2"), ("a.biom", "biom")],
)
def test_another_format_is_refused_with_the_command_that_converts_it(name, command, tmp_path):
    (tmp_path / name).touch()
    with pytest.raises(ValueError, match=f"Convert it first, with: {command} "):
        open_matrix(tmp_path / name)


def test_class_codes_count_from_one_in_matlab_and_from_zero_in_numpy(tmp_path):
    names = ["ant", "beetle", "cricket"]
    io.savemat(tmp_path / "a.mat", {"X": X, "y": np.c_[Y].astype(float), "class_names": names})
    np.savez(tmp_path / "a.npz", X=X, y=Y, class_names=names)
    assert open_matrix(tmp_path / "a.mat").labels.tolist() == ["ant", "beetle"] * 2
    assert open_matrix(tmp_path / "a.npz").labels.tolist() == ["beetle", "cricket"] * 2


def test_arrays_that_are_never_needed_cannot_stop_a_file_from_opening(tmp_path):
    ragged = np.array([np.eye(2), np.ones(3), "note"], dtype=object)
    np.savez(tmp_path / "a.npz", X=X, y=Y, notes=ragged)
    io.savemat(tmp_path / "a.mat", {"X": X, "y": Y, "notes": ragged, "s": {"t": [{"u": 1}, {}]}})
    save_matlab_73(tmp_path / "b.mat")
    with h5py.File(tmp_path / "b.mat", "a") as file:
        file.create_dataset("notes", data=[[0, 0]]).attrs["MATLAB_class"] = np.bytes_("cell")
    for name in ("a.npz", "a.mat", "b.mat"):
        assert open_matrix(tmp_path / name).labels.tolist() == Y
    np.savez(tmp_path / "b.npz", X=X, sample_ids=np.array(list("abcd"), dtype=object))
    with pytest.raises(ValueError, match="'sample_ids' cannot be read"):
        open_matrix(tmp_path / "b.npz")


def test_arff_is_read_as_weka_reads_it(tmp_path):
    (tmp_path / "a.arff").write_text(
        "@relation r % a remark\n@attribute\ttarget\treal % an early name\n"
        "@attribute seen DATE \"yyyy-MM-dd HH:mm\"\n@attribute sky {sun, '5% rain'}\n"
        "@attribute play {0, 1}\n@data\n"
        "1.5\t\"2020-01-02 10:00\"\tsun\t0\n2, ?, '5% rain', 1, {2.5} % weighed\n"
    )
    dataset = open_dataset(tmp_path / "a.arff", Options())
    assert dataset.matrix.feature_names.tolist() == ["target", "sky=sun", "sky=5% rain"]
    assert dataset.matrix.to_numpy().tolist() == [[1.5, 1, 0], [2, 0, 1]]
    assert dataset.matrix.labels.tolist() == [0, 1]
    assert "weights are not used" in " ".join(dataset.notes)
