import gc
import time

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import get_task_stream
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from distsel import open_matrix
from distsel.data import ArraySource
from distsel.engine import Job, MemoryPlanError, _cache, fetch_columns

# Blocks are shared out by these functions. A real cluster for each example would take seconds.
from distsel.engine._plan import fair_shares, move_overflow, reassign


class Counting(ArraySource):
    """Stands for a store, and counts the cells that are read."""

    def __init__(self, values):
        super().__init__(values)
        self.resident, self.cells_read = False, 0

    def read(self, rows=slice(None), columns=slice(None)):
        values = super().read(rows, columns).copy()
        self.cells_read += values.size
        return values


def sum_columns(slots):
    return {slot.index: slot.data.take().sum(axis=0) for slot in slots}


def column_sums(placement):
    parts = {k: v for part in placement.scan("sum columns", sum_columns) for k, v in part.items()}
    return np.concatenate([parts[index] for index in sorted(parts)])


def kept_bytes():
    # Nothing public counts them, and a process's size is too coarse to show a leaked block.
    return _cache.LEDGER.used


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@given(st.integers(1, 500), st.none() | st.integers(1, 200), st.integers(1, 90), st.integers(0, 90))
def test_blocks_cover_the_columns_within_memory_and_keep_chunks_whole(width, chunk, wanted, slack):
    class Chunked(Counting):
        def edges(self, axis):
            return None if chunk is None else np.arange(0, self.shape[axis], chunk)

    # A column takes 80 bytes, and a thread needs room for six blocks.
    widest = wanted + slack
    settings = {"distsel.block-size": 80 * wanted, "distsel.memory-limit": 6 * 80 * widest}
    with dask.config.set(settings | {"num_workers": 1}), Job("test") as job:
        spans = [region.columns for region in job.split(Chunked(np.zeros((10, width))))]
    assert [i for span in spans for i in range(width)[span]] == list(range(width))
    assert all(0 < span.stop - span.start <= widest for span in spans)
    if chunk and chunk <= widest:
        assert all(span.start % chunk == 0 for span in spans)


@given(st.integers(1, 60), st.lists(st.sets(st.integers(0, 5), min_size=1), min_size=1, max_size=5))
def test_blocks_stay_evenly_spread_as_workers_come_and_go(n_blocks, memberships):
    owned = {}
    for workers in memberships:
        before, owned = owned, reassign(owned, dict.fromkeys(workers, 1), np.ones(n_blocks))
        assert sorted(np.concatenate(list(owned.values()))) == list(range(n_blocks))
        for worker, blocks in owned.items():
            assert abs(len(blocks) - n_blocks / len(workers)) < 2
            old = before.get(worker, [])
            assert len(np.intersect1d(old, blocks)) == min(len(old), len(blocks))


@pytest.mark.parametrize(("limit", "least", "most"), [("1GB", 1, 1), ("500kB", 1.9, 2.9)])
def test_blocks_that_fit_are_read_once_and_the_rest_on_each_pass(limit, least, most):
    X = np.random.default_rng(0).integers(0, 9, (100, 1000))
    source = Counting(X)
    settings = {"distsel.memory-limit": limit, "distsel.block-size": "20kB", "num_workers": 2}
    with dask.config.set(settings), Job("test") as job:
        placement = job.place(source, job.split(source))
        for _ in range(3):
            assert_array_equal(column_sums(placement), X.sum(axis=0))
        assert 0 < kept_bytes() <= dask.utils.parse_bytes(limit)
    assert least <= source.cells_read / X.size <= most


def test_spilled_blocks_are_prepared_once():
    X = np.random.default_rng(0).integers(0, 9, (100, 1000))
    source = Counting(X)
    with dask.config.set({"distsel.memory-limit": "200kB"}), Job("test") as job:
        placement = job.place(source, job.split(source), lambda part, _: part.read(), spill=True)
        for _ in range(3):
            totals = placement.scan("sum", lambda slots: sum(slot.data.sum() for slot in slots))
            assert sum(totals) == X.sum()
    assert source.cells_read == X.size


def test_a_job_that_cannot_fit_is_refused_before_any_read():
    source = Counting(np.zeros((100_000, 3)))
    with (
        dask.config.set({"distsel.memory-limit": "1MB"}),
        Job("test") as job,
        pytest.raises(MemoryPlanError, match=r"needs .* MiB .*distsel.memory-limit"),
    ):
        job.place(source, job.split(source))
    assert source.cells_read == 0


def test_leaving_a_job_frees_its_blocks(small_blocks):
    gc.collect()
    source, before = Counting(np.ones((50, 50))), kept_bytes()
    with Job("test") as job:
        placement = job.place(source, job.split(source))
        column_sums(placement)
        assert kept_bytes() > before
    assert kept_bytes() == before


def test_a_round_is_one_task_per_thread_however_many_chunks(client, tmp_path, small_blocks):
    array = zarr.create_array(tmp_path / "s", shape=(20, 2000), chunks=(2, 2), dtype="i1")
    source = open_matrix(array).source
    with get_task_stream(client) as tasks, Job("test") as job:
        regions = job.split(source)
        column_sums(job.place(source, regions))
    assert len(regions) == 20
    assert sum(task["key"].startswith("sum-columns") for task in tasks.data) == 2


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_is_left_on_the_cluster(client, tmp_path, small_blocks, fails):
    def scan(slots):
        if sum(slot.data.take().sum() for slot in slots) and fails:
            raise ZeroDivisionError

    source = open_matrix(zarr.array(np.ones((50, 50)), store=tmp_path / "s", chunks=(50, 5))).source
    caught = None
    try:
        with Job("test") as job:
            job.place(source, job.split(source)).scan("scan", scan)
    except ZeroDivisionError as error:
        caught = error
    assert (caught is not None) == fails
    wait_until(
        lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
    )
    wait_until(lambda: client.run(gc.collect) and not any(client.run(kept_bytes).values()))


@pytest.mark.parametrize("keep", [True, False])
def test_a_persisted_dask_array_is_read_from_the_cluster(client, small_blocks, keep):
    X = np.random.default_rng(0).integers(0, 9, (40, 60))
    source = open_matrix((da.from_array(X, chunks=(15, 20)) + 0).persist()).source
    with Job("test") as job:
        placement = job.place(source, job.split(source), keep=keep)
        assert_array_equal(column_sums(placement), X.sum(axis=0))


def test_fetched_columns_come_in_the_order_asked(client, tmp_path, small_blocks):
    X = np.arange(6000).reshape(100, 60)
    source = open_matrix(zarr.array(X, store=tmp_path / "s", chunks=(50, 7))).source
    columns = np.array([59, 3, 20, 3, 21, 40])
    assert_array_equal(fetch_columns(source, columns), X[:, columns])


def test_a_store_chunked_by_rows_is_not_read_again_for_every_block():
    class ByRows(Counting):
        portable = True

        def edges(self, axis):
            return np.arange(0, self.shape[axis], (10, self.shape[1])[axis])

        def read(self, rows=slice(None), columns=slice(None)):
            return super().read(rows)[:, columns]

    X = np.random.default_rng(0).integers(0, 9, (100, 1000))
    source = ByRows(X)
    with dask.config.set({"distsel.memory-limit": "300kB", "num_workers": 1}), Job("test") as job:
        placement = job.place(source, job.split(source))
        for _ in range(3):
            assert_array_equal(column_sums(placement), X.sum(axis=0))
    assert len(placement.regions) > 10
    assert source.cells_read == X.size


def test_shares_follow_threads_until_memory_runs_out():
    threads = np.array([1, 1, 2])
    assert_allclose(fair_shares(threads, np.array([9.0, 1, 5])), [0.25, 0.25, 0.5])
    assert_allclose(fair_shares(threads, np.array([0.1, 1, 5])), [0.1, 0.3, 0.6])
    assert_allclose(fair_shares(threads, np.array([0.1, 1, 0.55])), [0.1, 0.35, 0.55])
    # The 40% that nobody can keep is read again on each pass, which takes threads.
    assert_allclose(fair_shares(threads, np.array([0.0, 0.5, 0.1])), [0.1, 0.6, 0.3])


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=5))
def test_blocks_that_do_not_fit_go_to_workers_with_room(workers):
    counts, rooms = np.array(workers).T
    owned = dict(enumerate(np.split(np.arange(counts.sum()), counts.cumsum()[:-1])))
    after = move_overflow(owned, lambda worker, blocks: len(blocks) <= rooms[worker])
    assert (after is None) == (counts.sum() > rooms.sum())
    if after is not None:
        assert sorted(np.concatenate(list(after.values()))) == list(range(counts.sum()))
        assert all(len(after[worker]) <= room for worker, room in enumerate(rooms))
