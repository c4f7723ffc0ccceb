"""Fits keep to their memory limit. tracemalloc counts what NumPy and Python allocate."""

import tracemalloc
from contextlib import suppress

import dask
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import distsel
from distsel.engine import MemoryPlanError
from tests.cluster.methods import METHODS, assert_same_model, fit

LIMIT = 40_000_000
SELECTORS = {
    "select": distsel.ForwardSVMSelector(3),
    "cross-validate": distsel.ForwardSVMSelectorCV(3, cv=5, max_iter=1),
    "stability": distsel.StabilitySelector(2, n_resamples=2, n_permutations=19),
}


def measured(action, client=None):
    """The result of `action()` under the limit, and the most that any one process allocated."""
    run = client.run if client else lambda function: {"here": function()}
    run(tracemalloc.start)
    try:
        with dask.config.set({"distsel.memory-limit": LIMIT, "num_workers": 2}):
            result = action()
        return result, max(peak for _, peak in run(tracemalloc.get_traced_memory).values())
    finally:
        run(tracemalloc.stop)


@pytest.fixture(scope="module")
def large_store(tmp_path_factory):
    X = np.random.default_rng(0).standard_normal((200, 100_000))
    assert X.nbytes == 4 * LIMIT
    path = tmp_path_factory.mktemp("large") / "X.zarr"
    return distsel.write_matrix(path, X, labels=X[:, ::10_000].sum(axis=1) > 0)


@pytest.fixture(scope="module", params=METHODS)
def method_and_model(request, large_store):
    return request.param, fit(request.param, large_store)


@pytest.mark.parametrize("where", ["laptop", "cluster"])
def test_a_store_four_times_the_limit_is_fitted_within_it(
    method_and_model, where, large_store, request
):
    method, expected = method_and_model
    client = request.getfixturevalue("client") if where == "cluster" else None
    # Imports and compiling are no part of the plan.
    fit(method, large_store[:, :2000])
    model, peak = measured(lambda: fit(method, large_store), client)
    assert LIMIT / 20 < peak < LIMIT
    assert_same_model(model, expected, large_store[:5])


def few_rows():
    """The columns' statistics and products would outweigh their cells many times."""
    return np.random.default_rng(0).integers(0, 3, (20, 500_000), dtype="int8")


def words(n_rows, per_row, width):
    """Columns in order of frequency, so that the first few hold most of the cells."""
    columns = (np.random.default_rng(0).random((n_rows, per_row)) ** 4 * width).astype("int32")
    starts = np.arange(n_rows + 1, dtype="int32") * per_row
    X = sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), (n_rows, width))
    X.sum_duplicates()
    return X


MATRICES = {
    "few rows": few_rows,
    "csr larger than the limit": lambda: words(1000, 6000, 50_000),
    "csr, mostly empty": lambda: words(500, 100, 20_000_000),
    "csc, mostly empty": lambda: words(500, 100, 20_000_000).tocsc(),
}


@pytest.fixture(scope="module", params=MATRICES)
def matrix(request):
    return MATRICES[request.param]()


@pytest.mark.parametrize("name", SELECTORS)
def test_a_selection_keeps_to_the_limit_whatever_its_shape(name, matrix):
    y = np.arange(matrix.shape[0]) % 2
    expected = clone(SELECTORS[name]).fit(matrix, y)
    model, peak = measured(lambda: clone(SELECTORS[name]).fit(matrix, y))
    assert peak < LIMIT
    assert_array_equal(model.selected_, expected.selected_)


@pytest.mark.parametrize("per_row", [100, 4000])
@pytest.mark.parametrize(
    "model", [distsel.StumpBoostClassifier(2), distsel.CascadeClassifier(n_stages=1)]
)
def test_boosting_on_mostly_empty_columns_keeps_to_the_limit_or_is_refused(model, per_row):
    X, y = words(500, per_row, 20_000_000), np.arange(500) % 2
    clone(model).fit(X[:, :200_000], y)

    def attempt():
        with suppress(MemoryPlanError):
            clone(model).fit(X, y)

    assert measured(attempt)[1] < LIMIT


def test_all_that_follows_a_fit_is_as_frugal_with_empty_columns(tmp_path):
    X, y = words(500, 100, 20_000_000), np.arange(500) % 2

    def use(X):
        groups = {"common": [0, 1, 2]}
        model = distsel.ForwardSVMSelector(3, feature_groups=groups, checkpoint_dir=tmp_path)
        model.fit(X, y).predict(X)
        return model.transform(X), model.get_feature_names_out(), model.find_stand_ins(X)

    use(X)
    assert measured(lambda: use(X))[1] < LIMIT


def test_workers_spend_nothing_on_the_empty_columns_of_a_store(client, tmp_path):
    X, y = words(500, 100, 10_000_000), np.arange(500) % 2
    store = distsel.write_matrix(tmp_path / "s", X)
    expected = clone(SELECTORS["select"]).fit(store, y)
    model, peak = measured(lambda: clone(expected).fit(store, y), client)
    assert peak < LIMIT
    assert_array_equal(model.selected_, expected.selected_)


@pytest.mark.parametrize(
    ("selector", "shape", "message"),
    [
        (distsel.ForwardSVMSelector(3), (4, 5_000_000), "3 of 5,000,000 features"),
        (distsel.StabilitySelector(1, n_resamples=500), (4000, 9), "500 times.*fewer times"),
    ],
)
def test_what_grows_with_the_width_or_the_resamples_is_refused_at_once(selector, shape, message):
    X, y = np.zeros(shape, "int8"), np.arange(shape[0]) % 2
    with pytest.raises(MemoryPlanError, match=message):
        measured(lambda: selector.fit(X, y))


def test_an_array_that_the_workers_cannot_hold_is_refused_with_advice(client, large_store):
    X = large_store.to_numpy()
    with (
        dask.config.set({"distsel.memory-limit": LIMIT}),
        pytest.raises(MemoryPlanError, match=r"needs 7\d\.\d+ MiB on each worker.*write_matrix"),
    ):
        distsel.ForwardSVMSelector().fit(X, large_store.labels)
