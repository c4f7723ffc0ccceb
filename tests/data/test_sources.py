"""Sources that cut their own rectangles give what NumPy's indexing does."""

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from distsel import open_matrix, write_matrix


def indices(length):
    position = st.integers(0, length - 1)
    return st.one_of(
        st.just(slice(None)),
        st.tuples(position, position).map(lambda ends: slice(min(ends), max(ends) + 1)),
        st.lists(position, max_size=8).map(lambda found: np.array(found, int)),
    )


def assert_reads_like_numpy(source, X):
    @given(indices(X.shape[0]), indices(X.shape[1]))
    def check(rows, columns):
        values = source.read(rows, columns)
        if source.sparse:
            # Built anew, since an array remembers what it was once told about its order.
            arrays = values.data, values.indices, values.indptr
            values = sparse.csc_array(arrays, values.shape)
            assert values.has_canonical_format
            values = values.toarray()
        assert_array_equal(values, X[rows][:, columns])

    check()


def uneven(shape, density):
    """Some rows are empty, the first and the last among them."""
    rng = np.random.default_rng(0)
    X = rng.integers(1, 9, shape) * (rng.random(shape) < density)
    X[[0, 5, -1]] = 0
    return X


def each_cell_in_two_halves(X, kind):
    whole = kind(X / 2)
    order = np.lexsort(
        (-np.tile(whole.indices, 2), np.tile(whole.tocoo().coords[kind is sparse.csc_array], 2))
    )
    arrays = np.tile(whole.data, 2)[order], np.tile(whole.indices, 2)[order], 2 * whole.indptr
    return kind(arrays, X.shape)


@pytest.mark.parametrize("density", [0, 0.01, 0.1, 0.7])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "csr-unsorted", "csc-unsorted"])
def test_a_sparse_matrix_is_read_where_it_lies_and_left_as_it_is(form, density):
    X, kind = uneven((12, 300), density), getattr(sparse, f"{form[:3]}_array")
    given_matrix = each_cell_in_two_halves(X, kind) if "unsorted" in form else kind(X)
    before = given_matrix.data.copy()
    assert_reads_like_numpy(open_matrix(given_matrix).source, X)
    assert_array_equal(given_matrix.data, before)
    assert_array_equal(given_matrix.toarray(), X)


@pytest.mark.parametrize("form", ["csr", "csc", "store"])
def test_a_sparse_matrix_knows_where_its_cells_crowd(form, tmp_path):
    X = sparse.csr_array(uneven((200, 2000), np.repeat([0.9, 0.01], [100, 1900])))
    matrix = write_matrix(tmp_path / "s", X) if form == "store" else open_matrix(X.asformat(form))
    for columns in (slice(0, 100), slice(100, 2000)):
        assert matrix.source.n_stored(columns) == pytest.approx(X[:, columns].nnz, rel=0.1)


@pytest.mark.parametrize("width", [2**20, 2**20 + 188])
def test_a_sparse_store_too_wide_to_hold_its_index_reads_it_in_parts(width, tmp_path):
    X = uneven((7, width), 0.01).astype(np.int8)
    source = write_matrix(tmp_path / "s", sparse.csc_array(X)).source
    assert source.n_stored() == np.count_nonzero(X)
    assert_reads_like_numpy(source, X)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("shape", "dtype"), [((7, 9), "?"), ((1, 30), ">i2"), ((30, 9000), "f8"), ((9000, 30), "f8")]
)
def test_an_npy_file_is_read_in_pieces(shape, dtype, order, tmp_path):
    X = np.random.default_rng(0).integers(0, 99, shape).astype(dtype, order)
    np.save(tmp_path / "X.npy", X)
    assert_reads_like_numpy(open_matrix(tmp_path / "X.npy").source, X)


@pytest.mark.parametrize("chunks", [(30_000, 12), (30_000, 5), (14_000, 12), (7000, 5)])
def test_uncompressed_chunks_are_read_in_bands_without_zarr(chunks, tmp_path, monkeypatch):
    X = np.arange(1.0, 360_001).reshape(30_000, 12)
    checked = [zarr.codecs.Crc32cCodec()]
    source = open_matrix(
        zarr.create_array(tmp_path, data=X, chunks=chunks, compressors=checked)
    ).source
    assert_reads_like_numpy(source, X)
    monkeypatch.delattr(zarr.storage.LocalStore, "get")
    assert_array_equal(source.read(), X)
