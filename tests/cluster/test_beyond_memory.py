import dask
import numpy as np
import pytest

import distsel
from distsel.engine import MemoryPlanError
from tests.cluster.methods import METHODS, assert_same_model, fit

LIMIT = 4_000_000


@pytest.fixture(scope="module")
def large_store(tmp_path_factory):
    X = np.random.default_rng(0).normal(size=(60, 70_000))
    assert X.nbytes > 4 * 2 * LIMIT
    path = tmp_path_factory.mktemp("large") / "X.zarr"
    return distsel.write_matrix(path, X, labels=X[:, ::10_000].sum(axis=1) > 0)


@pytest.mark.parametrize("where", ["laptop", "cluster"])
@pytest.mark.parametrize("method", METHODS)
def test_a_store_four_times_the_memory_gives_the_same_model(method, where, large_store, request):
    expected = fit(method, large_store)
    if where == "cluster":
        request.getfixturevalue("client")
    with dask.config.set({"distsel.memory-limit": LIMIT}):
        model = fit(method, large_store)
    assert_same_model(model, expected, large_store[:5])


def test_an_array_that_the_workers_cannot_hold_is_refused_with_advice(client, large_store):
    X = large_store.to_numpy()
    with (
        dask.config.set({"distsel.memory-limit": LIMIT}),
        pytest.raises(MemoryPlanError, match=r"needs 16\.\d+ MiB on each worker.*write_matrix"),
    ):
        distsel.ForwardSVMSelector().fit(X, large_store.labels)
