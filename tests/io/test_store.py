import shutil

import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse

from distsel import open_matrix, write_matrix


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float16", "float32"])
def test_a_store_keeps_values_dtype_names_and_labels(dtype, tmp_path):
    X = np.random.default_rng(0).integers(0, 2, (3, 2)).astype(dtype)
    names, ids, labels = ["=1+1", "基因"], ["a", "b", "c"], ["NA", None, "Größe"]
    write_matrix(tmp_path / "s", X, labels=labels, feature_names=names, sample_ids=ids)
    matrix = open_matrix(tmp_path / "s")
    assert matrix.dtype == dtype
    assert_array_equal(matrix.to_numpy(), X)
    assert (list(matrix.feature_names), list(matrix.sample_ids)) == (names, ids)
    assert list(matrix.labels) == labels
    assert_array_equal(zarr.open(tmp_path / "s")["X"][:], X)


def test_sparse_data_stays_sparse(tmp_path):
    X = sparse.random_array((2000, 5000), density=0.001, rng=0, format="csr")
    matrix = write_matrix(tmp_path / "s", X)
    assert (matrix.source.read() != X).nnz == 0
    assert sum(file.stat().st_size for file in (tmp_path / "s").rglob("*")) < 400_000


def test_the_missing_code_is_stored(tmp_path):
    given = open_matrix(np.array([[-1, 1]], "i1"), missing=-1)
    assert write_matrix(tmp_path / "s", given).source.missing == -1


def test_an_fsspec_url_works():
    matrix = write_matrix("memory://stores/s.zarr", np.eye(3), labels=[1, 2, 3], overwrite=True)
    assert_array_equal(matrix.to_numpy(), np.eye(3))
    assert list(matrix.labels) == [1, 2, 3]


def test_an_old_store_survives_a_refused_or_failed_write(tmp_path):
    def fail(block):
        raise OSError("disk full")

    write_matrix(tmp_path / "s", np.eye(3))
    with pytest.raises(FileExistsError, match="overwrite"):
        write_matrix(tmp_path / "s", np.ones((2, 2)))
    with pytest.raises(OSError, match="disk full"):
        write_matrix(
            tmp_path / "s", da.ones((2, 2)).map_blocks(fail, meta=np.eye(0)), overwrite=True
        )
    assert_array_equal(open_matrix(tmp_path / "s").to_numpy(), np.eye(3))
    assert [path.name for path in tmp_path.iterdir()] == ["s"]


def test_a_store_can_be_rewritten_from_itself(tmp_path):
    matrix = write_matrix(tmp_path / "s", np.eye(3))
    assert write_matrix(tmp_path / "s", matrix[:2], overwrite=True).to_numpy().sum() == 2


def test_overwrite_spares_a_folder_that_is_no_store(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(FileExistsError, match="not a store"):
        write_matrix(tmp_path, np.eye(2), overwrite=True)
    assert (tmp_path / "thesis.tex").exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda store: (store / "X/c/0/0").unlink(),
        lambda store: (store / "X/c/0/0").write_bytes(b"\1" + (store / "X/c/0/0").read_bytes()[1:]),
        lambda store: (store / "X/c/0/0").write_bytes(b""),
        lambda store: (store / "labels/c/0").unlink(),
        lambda store: shutil.rmtree(store / "labels"),
    ],
)
def test_a_damaged_store_is_never_read_as_zeros(damage, tmp_path):
    write_matrix(tmp_path / "s", np.zeros((4, 4)), labels=[0, 0, 1, 1])
    damage(tmp_path / "s")
    with pytest.raises(OSError, match="damaged"):
        open_matrix(tmp_path / "s").to_numpy()


def test_a_newer_format_is_refused(tmp_path):
    write_matrix(tmp_path / "s", np.eye(2))
    zarr.open(tmp_path / "s").attrs["distsel"] = {"format": 99}
    with pytest.raises(ValueError, match="Upgrade distsel"):
        open_matrix(tmp_path / "s")


def test_a_group_of_several_matrices_needs_a_name(tmp_path):
    group = zarr.create_group(tmp_path / "s")
    group["counts"], group["deep/calls"] = np.eye(2), np.zeros((2, 5))
    with pytest.raises(ValueError, match=r"\['counts', 'deep/calls'\]"):
        open_matrix(tmp_path / "s")
    matrix = open_matrix(tmp_path / "s", array="deep/calls")
    assert matrix.shape == (2, 5)
    assert matrix.source.missing is None


def test_a_path_with_no_store_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nothing\.zarr"):
        open_matrix(tmp_path / "nothing.zarr")
