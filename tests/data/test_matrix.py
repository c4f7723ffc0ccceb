import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from distsel import open_matrix, write_matrix
from tests.any_estimator import FORMS, counts


def indices(length):
    return st.one_of(
        st.slices(length),
        st.lists(st.integers(-length, length - 1), max_size=8).map(lambda v: np.array(v, int)),
        st.lists(st.booleans(), min_size=length, max_size=length).map(np.array),
    )


@pytest.mark.parametrize(
    "form",
    ["fortran", "csr", "pandas-mixed", "dask", "zarr-transposed", "zarr-plain", "our-sparse-store"],
)
def test_lazy_indexing_matches_numpy(form, tmp_path):
    X, _ = counts()
    matrix = open_matrix(FORMS[form](X, tmp_path))

    @given(indices(40), indices(30))
    def check(rows, columns):
        part = matrix[20:60, ::2][rows, columns]
        assert_array_equal(part.to_numpy(), X[20:60, ::2][rows][:, columns])

    check()


@pytest.mark.parametrize("form", ["int8", "csr", "zarr-by-rows", "our-store"])
def test_to_dask_keeps_the_values_and_the_dtype(form, tmp_path):
    X, _ = counts()
    matrix = open_matrix(FORMS[form](X, tmp_path))
    assert matrix.to_dask().dtype == matrix.dtype
    assert_array_equal(matrix.to_dask()[5:, 7:30].compute(), X[5:, 7:30])


def test_names_and_labels_follow_the_indexing():
    frame = pd.DataFrame(np.arange(9).reshape(3, 3), index=list("xyz"), columns=list("abc"))
    part = open_matrix(frame, labels=[7, 8, 9])[["z", "x"], ["b"]]
    assert part.to_numpy().tolist() == [[7], [1]]
    assert (list(part.sample_ids), list(part.feature_names)) == (["z", "x"], ["b"])
    assert list(part.labels) == [9, 7]


def test_repeated_names_are_told_apart():
    frame = pd.DataFrame(np.eye(4), columns=["a", "a", "a (2)", "a"])
    assert list(open_matrix(frame).feature_names) == ["a", "a (3)", "a (2)", "a (4)"]
    assert list(frame.columns) == ["a", "a", "a (2)", "a"]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (np.zeros(3), {}, "2D"),
        (np.array([["a"]]), {}, "must hold numbers"),
        (pd.DataFrame({"age": [1], "site": ["Oslo"]}), {}, "Column 'site'"),
        (np.zeros((2, 2), "u1"), {"missing": -1}, "cannot occur"),
        (np.zeros((2, 3)), {"labels": [0, 1, 0]}, "features_in_rows"),
    ],
)
def test_bad_matrices_are_refused(source, options, message):
    with pytest.raises(ValueError, match=message):
        open_matrix(source, **options)


def test_an_index_past_the_end_is_refused():
    with pytest.raises(IndexError, match="no feature 3"):
        open_matrix(np.eye(3))[:, [3]]


def test_what_is_read_from_a_store_can_be_changed_and_holds_no_file_open(tmp_path):
    X = np.arange(12.0).reshape(4, 3)
    store = write_matrix(tmp_path / "X", X)
    before = len(psutil.Process().open_files())
    maps = [store.source.read() for _ in range(20)]
    store.to_numpy()[:] = 0
    assert len(psutil.Process().open_files()) == before
    assert_array_equal(maps, [X] * 20)
    assert_array_equal(store.to_numpy(), X)
