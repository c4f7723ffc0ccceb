import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose

from distsel import FisherDiscriminant, open_matrix
from distsel.engine import Job, local_cluster


@pytest.fixture(scope="module")
def many_threads():
    with local_cluster(1, threads_per_worker=11, dashboard_address="127.0.0.1:0") as cluster:
        cluster.scale(2)
        cluster.wait_for_workers(2)
        yield cluster.scheduler_address


def row_sums(slots):
    return sum(slot.data.to_float().sum(axis=1) for slot in slots)


def test_the_driver_is_sent_few_sums_however_many_threads_there_are(many_threads, small_blocks):
    X = np.random.default_rng(0).normal(size=(50, 4000))
    with Client(many_threads), Job("add") as job:
        source = open_matrix(X).source
        placement = job.place(source, job.split(source))
        assert len(placement.scan("add", row_sums)) == 22
        assert len(placement.scan("add", row_sums, summed=True)) <= job.n_sums == 4
        assert_allclose(placement.sum("add", row_sums), X.sum(axis=1))


@pytest.mark.parametrize("shape", [(60, 3000), (3000, 60)])
def test_the_discriminant_is_the_same_when_workers_add_up(many_threads, small_blocks, shape):
    X, y = np.random.default_rng(0).normal(size=shape), np.arange(shape[0]) % 3
    X[::7, ::5] = np.nan
    expected = FisherDiscriminant().fit(X, y).scalings_
    with Client(many_threads):
        assert_allclose(FisherDiscriminant().fit(X, y).scalings_, expected, atol=1e-8)
