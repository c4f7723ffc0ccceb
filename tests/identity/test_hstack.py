import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import distsel
from distsel import ForwardSVMSelector, hstack, open_matrix, write_matrix
from distsel.data import as_block
from tests.any_estimator import counts


@given(st.lists(st.integers(0, 8)), st.lists(st.integers(0, 3)), st.booleans())
def test_any_part_equals_that_of_the_joined_values(columns, rows, is_sparse):
    calls = np.array([[0, -1, 2, 1, 0, 0]] * 4, np.int8) + np.eye(4, 6, 2, np.int8)
    left, right = np.array([[-1.0], [0.1], [np.nan], [3]]), sparse.eye_array(4, 2)
    middle = open_matrix(sparse.csc_array(calls) if is_sparse else calls, missing=-1)
    part = hstack([left, middle, right])[rows, columns].source
    expected = np.c_[left, np.where(calls < 0, np.nan, calls), right.toarray()]
    assert part.sparse == is_sparse
    assert_array_equal(as_block(part.read(), part).to_float(), expected[rows][:, columns])


def test_covariates_join_a_store_by_sample_id_on_a_cluster(tmp_path, client, small_blocks):
    X, y = counts()
    X[5, 3], ids = -1, [f"s{i}" for i in range(80)]
    calls = open_matrix(X.astype(np.int8), missing=-1)
    store = write_matrix(tmp_path / "s", calls, sample_ids=ids, labels=y)
    ages = pd.DataFrame({"age": y - 1 + np.arange(80) % 3 / 10}, index=ids)
    joined = hstack([pd.concat([ages[::-1], pd.DataFrame({"age": [9]}, ["other"])]), store])
    assert joined.source.portable
    assert joined.feature_names[:2].tolist() == ["age", "x0"]
    whole = np.c_[ages, np.where(X < 0, np.nan, X)]
    model, expected = ForwardSVMSelector(3).fit(joined), ForwardSVMSelector(3).fit(whole, y)
    assert_array_equal(model.selected_, expected.selected_)
    assert_allclose(model.decision_function(joined), expected.decision_function(whole), atol=1e-6)


def test_rows_that_cannot_be_matched_are_refused():
    wide = pd.DataFrame(np.eye(2), index=["a", "b"])
    for other, message in [
        (pd.DataFrame([1, 2], index=["a", "c"]), "not in matrix 2: 'b'"),
        (pd.DataFrame([1, 2, 3], index=["a", "b", "a"]), "repeated in matrix 2: 'a'"),
        (np.ones((2, 1)), "Only some"),
    ]:
        with pytest.raises(ValueError, match=message):
            hstack([wide, other])
    with pytest.raises(ValueError, match="disagree on the label of row 1"):
        hstack([open_matrix(wide, labels=[0, 1]), open_matrix(wide, labels=[0, 0])])


@pytest.mark.parametrize("n_columns", [30, 400])
@pytest.mark.parametrize("name", ["FisherDiscriminant", "MultipleKernelSVC", "CascadeClassifier"])
def test_parts_in_their_own_dtypes_give_the_model_of_the_joined_values(
    name, n_columns, small_blocks
):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    ages = rng.normal(size=(120, 2)) + y[:, None]
    calls = rng.integers(-1, 3, (120, n_columns), np.int8)
    words = rng.poisson(0.03, (120, n_columns)).astype(np.uint16)
    joined = hstack([ages, open_matrix(calls, missing=-1), sparse.csr_array(words)])
    X = np.c_[ages, np.where(calls < 0, np.nan, calls), words]
    make = getattr(distsel, name)
    expected = make().fit(X, y).decision_function(X)
    assert_allclose(make().fit(joined, y).decision_function(joined), expected, atol=1e-5)
