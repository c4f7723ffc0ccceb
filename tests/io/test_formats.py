import pickle
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from numpy.testing import assert_array_equal
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file

from distsel import open_matrix, write_matrix
from distsel.io import Options, _spool, open_dataset
from distsel.io.formats import _frames, _libsvm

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
def test_a_file_from_its_own_library_reads_back(name, tmp_path, monkeypatch):
    monkeypatch.setattr(_libsvm, "_BLOCK_CHARACTERS", 3)
    monkeypatch.setattr(_spool, "_HELD_BYTES", 0)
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


def test_parquet_columns_of_any_numeric_type_keep_their_values(tmp_path, monkeypatch):
    monkeypatch.setattr(_frames, "_BATCH_CELLS", 1)
    monkeypatch.setattr(_frames, "_FEWEST_BATCH_ROWS", 2)
    columns = {"a": [True, False, True, True], "b": np.uint8([255, 0, 1, 1]), "c": [-3, 1, None, 1]}
    pd.DataFrame(columns).astype({"c": "Int8"}).to_parquet(tmp_path / "a.parquet")
    expected = [[1, 255, -3], [0, 0, 1], [1, 1, np.nan], [1, 1, 1]]
    assert_array_equal(open_matrix(tmp_path / "a.parquet").to_numpy(), expected)
    (tmp_path / "parts.parquet").mkdir()
    with pytest.raises(ValueError, match="folder of Parquet files"):
        open_matrix(tmp_path / "parts.parquet")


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
