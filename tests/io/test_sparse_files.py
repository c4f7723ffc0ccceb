"""Sparse matrices in HDF5 and zarr are read in place, and refused if they are broken."""

import gzip
import pickle

import dask
import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from distsel import ForwardSVMSelector, open_matrix
from distsel.data import StoreError, _stored_sparse
from tests.cells import cell_types, write_cells
from tests.data.test_sources import assert_reads_like_numpy, each_cell_in_two_halves, uneven

FORMS = [sparse.csr_array, sparse.csc_array]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("longest", [5, 100])
def test_any_rectangle_is_read_with_its_repeated_indices_added(
    form, longest, tmp_path, monkeypatch
):
    # These sizes are no options. At their real values, it takes millions of cells to cross them.
    sizes = {
        "_PIECE_CELLS": 64,
        "_GAP_CELLS": 8,
        "_LONGEST_HELD_INDPTR": longest,
        "_INDPTR_STEP": 4,
    }
    for name, size in sizes.items():
        monkeypatch.setattr(_stored_sparse, name, size)
    X = uneven((30, 41), 0.3)
    path = write_cells(tmp_path / "a.h5ad", each_cell_in_two_halves(X, form), chunks=(16,))
    assert_reads_like_numpy(pickle.loads(pickle.dumps(open_matrix(path).source)), X)


def test_unsorted_and_repeated_indices_give_the_picks_of_their_sums(tmp_path):
    X, y = cell_types([40] * 4)
    X = np.log1p(X)
    expected, halves = ForwardSVMSelector(6).fit(X, y), each_cell_in_two_halves(X, sparse.csr_array)
    for given in halves, write_cells(tmp_path / "a.h5ad", halves):
        assert_allclose(ForwardSVMSelector(6).fit(open_matrix(given), y).coef_, expected.coef_)


def put(position, value):
    def change(array):
        array[position] = value
        return array

    return change


FAULTS = [
    ("indptr", put(3, 10**6), "indptr falls from 1,000,000"),
    ("indptr", put(3, -5), "indptr falls from .* to -5"),
    ("indptr", put(-1, 10**6), "indptr holds 1,000,000"),
    ("indptr", put(0, -1), "indptr holds -1"),
    ("indices", put(7, 10**6), "indices holds 1,000,000"),
    ("indices", put(7, -1), "indices holds -1"),
]
FAULTS_OF_FILES = [
    ("indices", put(7, 2**32 + 1), "indices holds 4,294,967,297"),
    ("indices", lambda array: array + 0.5, "not of whole numbers"),
    ("indices", lambda array: array[:-1], "indices for"),
    ("indptr", lambda array: array[:-1], "its shape needs"),
    ("indptr", lambda array: np.minimum(array, 50), "does not run from 0 to"),
]


def damage(path, name, change):
    root = h5py.File(path, "r+") if path.suffix == ".h5ad" else zarr.open_group(path)
    array = change(root["X"][name][:].astype(np.int64))
    del root["X"][name]
    root["X"][name] = array
    if path.suffix == ".h5ad":
        root.close()


@pytest.mark.parametrize(("file", "form"), [*(("a.h5ad", f) for f in FORMS), ("a.zarr", FORMS[0])])
@pytest.mark.parametrize(("name", "change", "message"), FAULTS + FAULTS_OF_FILES)
def test_a_broken_file_is_refused_by_name(file, form, name, change, message, tmp_path):
    X, y = cell_types([20, 20], 30)
    damage(write_cells(tmp_path / file, form(X)), name, change)
    with pytest.raises(ValueError, match=f"{file}.* is damaged: .*{message}"):
        ForwardSVMSelector(2).fit(open_matrix(tmp_path / file), y)


@pytest.mark.parametrize(("name", "change", "message"), FAULTS)
def test_so_is_a_broken_matrix_in_memory_or_in_a_packed_file(name, change, message, tmp_path):
    X, y = cell_types([20, 20], 30)
    for broken in (form(X) for form in FORMS):
        change(getattr(broken, name))
        with pytest.raises(ValueError, match=message):
            ForwardSVMSelector(2).fit(broken, y)
    damage(path := write_cells(tmp_path / "a.h5ad", sparse.csr_array(X)), name, change)
    (tmp_path / "a.h5ad.gz").write_bytes(gzip.compress(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        open_matrix(tmp_path / "a.h5ad.gz")


def test_a_file_that_changes_or_has_a_bad_chunk_is_refused(tmp_path):
    X, _ = cell_types([20, 20])
    matrix = open_matrix(
        path := write_cells(tmp_path / "a.h5ad", sparse.csr_array(X), compression=1)
    )
    assert_array_equal(matrix.to_numpy(), X)
    with h5py.File(path, "r+") as file:
        file["X/indices"].id.write_direct_chunk((0,), b"not deflated")
    with pytest.raises(StoreError, match="has changed"):
        matrix.to_numpy()
    with pytest.raises(ValueError, match="damaged in /X/indices"):
        open_matrix(path)


def test_a_method_that_needs_columns_reads_the_file_only_once(tmp_path, monkeypatch):
    X, y = cell_types([30, 30], 9000)
    matrix = open_matrix(write_cells(tmp_path / "a.h5ad", sparse.csr_array(np.log1p(X))))
    read, sizes = h5py.Dataset.__getitem__, []

    def counted(dataset, cells):
        values = read(dataset, cells)
        sizes.append(len(values))
        return values

    expected = ForwardSVMSelector(1, kernel="rbf").fit(np.log1p(X), y).selected_
    monkeypatch.setattr(h5py.Dataset, "__getitem__", counted)
    with dask.config.set({"distsel.memory-limit": "3MB", "num_workers": 1}):
        selector = ForwardSVMSelector(1, kernel="rbf", counts=False).fit(matrix, y)
    assert selector.selected_ == expected
    assert sum(sizes) == 2 * np.count_nonzero(X)
