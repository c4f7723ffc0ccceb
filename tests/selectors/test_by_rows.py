"""A matrix that is stored by rows is scanned where it lies, and gives what its columns give."""

import tracemalloc

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from distsel import (
    FDRSelector,
    ForwardLogisticSelector,
    ForwardRegressionSelector,
    ForwardSVMSelector,
    ForwardSVMSelectorCV,
    StabilitySelector,
    StumpBoostClassifier,
    hstack,
    open_matrix,
)
from tests.cells import cell_types, write_cells

SMALL_BLOCKS = {"distsel.block-size": "20kB", "num_workers": 2}


@pytest.fixture(scope="module")
def cells():
    X, y = cell_types([60] * 8)
    return np.log1p(X, dtype=np.float32), y


@pytest.fixture(params=["memory", "a.h5ad", "a.zarr"])
def by_rows(request, cells, tmp_path):
    X = sparse.csr_array(cells[0])
    return open_matrix(X if request.param == "memory" else write_cells(tmp_path / request.param, X))


@pytest.mark.parametrize(
    "selector",
    [
        ForwardSVMSelector(12, forced=[3]),
        ForwardSVMSelectorCV(6, cv=3),
        ForwardRegressionSelector(5),
    ],
    ids=lambda selector: type(selector).__name__,
)
def test_rows_give_the_model_of_a_dense_matrix(selector, by_rows, cells):
    X, y = cells
    weights = np.arange(len(y)) % 4
    selector.fit(X, y, weights)
    picks, coef, quality = selector.selected_, selector.coef_, selector.feature_quality_
    with dask.config.set(SMALL_BLOCKS):
        selector.fit(by_rows, y, weights)
        assert_array_equal(selector.transform(by_rows).toarray(), X[:, np.sort(picks)])
    assert_array_equal(selector.selected_, picks)
    assert_allclose(selector.coef_, coef, atol=1e-5)
    assert_allclose(selector.feature_quality_, quality, atol=1e-3 * quality.max())


@pytest.mark.parametrize(
    ("estimator", "result"),
    [
        (StabilitySelector(n_resamples=6, n_permutations=19), "frequencies_"),
        (FDRSelector(n_permutations=19), "selected_"),
        (ForwardSVMSelector(2, kernel="rbf"), "selected_"),
        (StumpBoostClassifier(5), "feature_importances_"),
    ],
)
def test_other_methods_read_a_file_of_rows_too(estimator, result, cells, tmp_path):
    X, y = cells[0], cells[1] < 2
    expected = getattr(estimator.fit(sparse.csc_array(X), y), result)
    matrix = open_matrix(write_cells(tmp_path / "a.h5ad", sparse.csr_array(X)))
    with dask.config.set({"distsel.memory-limit": "40MB"}):
        assert_allclose(getattr(estimator.fit(matrix, y), result), expected)


def test_covariates_beside_rows_are_scanned_with_them(by_rows, cells):
    X, y = cells
    depth = pd.DataFrame({"depth": X.sum(axis=1) + 1e6}, by_rows.sample_ids)
    selector = ForwardLogisticSelector(4, forced=[X.shape[1]])
    expected = selector.fit(np.column_stack([X, depth]), y).selected_
    assert_array_equal(selector.fit(hstack([by_rows, depth]), y).selected_, expected)


@pytest.mark.parametrize("code", [np.nan, -1])
def test_missing_and_awkward_cells_count_as_in_a_dense_matrix(cells, code):
    X, y = cells[0].astype(float), cells[1]
    X[:, 0], X[:, 1], X[:, 2] = 7, 1e9 + (y == 0), code
    X[np.random.default_rng(0).random(X.shape) < 0.02] = code
    dense, by_rows = (
        ForwardSVMSelector(10).fit(open_matrix(form(X), missing=code), y)
        for form in (np.asarray, sparse.csr_array)
    )
    assert 1 in dense.selected_
    assert_array_equal(by_rows.selected_, dense.selected_)


def test_infinity_is_refused_with_its_place(cells):
    X = cells[0].copy()
    X[301, 17] = np.inf
    with pytest.raises(ValueError, match="row 301, column 17"):
        ForwardSVMSelector(2).fit(sparse.csr_array(X), cells[1])


@pytest.mark.parametrize("stored", [False, True])
def test_the_matrix_is_never_copied_whole(stored, tmp_path):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((3000, 2000), np.float32))
    y, size = X[:, [5]].toarray().ravel() > 0.5, 8 * X.nnz
    X = write_cells(tmp_path / "a.h5ad", X) if stored else X
    ForwardSVMSelector(1).fit(open_matrix(X)[:99], y[:99])
    limits = {"distsel.block-size": "1MB", "num_workers": 1}
    with dask.config.set(limits | ({"distsel.memory-limit": "16MB"} if stored else {})):
        tracemalloc.start()
        selector = ForwardSVMSelector(1).fit(open_matrix(X), y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert selector.selected_.tolist() == [5]
    assert peak < size / 2
