"""distsel on worker processes: a large store, small workers, a second worker, and many workers."""

import asyncio
import logging
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import dask
import numpy as np
import zarr
from _common import best_time, hold_to_one_core, peak_megabytes, print_row, run_parts, threads
from distributed import Client, Worker
from sklearn.base import clone

import distsel
from distsel.data import ALL, ColumnSource
from distsel.engine import Job, connect


class Genotypes(ColumnSource):
    """Random values of 0, 1 and 2. Each column is a stretch of one long random sequence."""

    def __init__(self, n, d, dtype):
        rng = np.random.default_rng(0)
        self.shape, self.dtype = (n, d), np.dtype(dtype)
        self.sequence = rng.integers(0, 3, 2**27, dtype=np.int8)
        self.starts = rng.choice(len(self.sequence) - n, d, replace=False)

    def read(self, rows=ALL, columns=ALL):
        windows = np.lib.stride_tricks.sliding_window_view(self.sequence, self.shape[0])
        return windows[self.starts[columns]].T[rows].astype(self.dtype)


@contextmanager
def planted_store(n, d, dtype, k):
    rng, source = np.random.default_rng(1), Genotypes(n, d, dtype)
    truth = rng.choice(d, k, replace=False)
    y = (source.read(ALL, truth) - 1.0) @ rng.choice([-1, 1], k) + rng.normal(size=n) > 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "X.zarr")
        if shutil.disk_usage(folder).free < 1.2 * n * d * source.dtype.itemsize:
            raise OSError(f"{folder} has too little room: set TMPDIR.")
        yield distsel.write_matrix(path, distsel.FeatureMatrix(source), labels=y), truth, path


@contextmanager
def workers(count, memory, store, estimators):
    """Workers that have loaded the compiled kernels, and of which none may be restarted."""
    with connect(count, threads_per_worker=1, memory_limit=memory) as client:
        for estimator in estimators:
            clone(estimator).fit(store[:100, :100_000], store.labels[:100])
        pids = client.run(os.getpid)
        hold_to_one_core(client)
        yield client
        assert client.run(os.getpid) == pids, "a worker was restarted"


def read_only(slots):
    return sum(slot.data.shape[1] for slot in slots)


def with_zarr(slots, path):
    array = zarr.open_array(path, path="X", mode="r")
    return sum(array[:, slot.region.columns].shape[1] for slot in slots)


def evict(path):
    """Drop a store from the operating system's cache, so that it comes from the disk."""
    os.sync()
    for file in path.rglob("X/c/*/*"):
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def large(arguments):
    selector = distsel.ForwardSVMSelector(50)
    print_row("work", "seconds", "notes", header=True)
    with planted_store(5000, 2_000_000, np.int8, 50) as (store, truth, path):
        for count in (1, 2):
            with workers(
                count, "2GB", store, [selector, distsel.ForwardSVMSelectorCV(5)]
            ) as client:
                seconds, _ = best_time(partial(selector.fit, store), 2)
                found, peak = np.isin(selector.selected_, truth).sum(), client.run(peak_megabytes)
                notes = f"{selector.n_passes_} passes, {found} found, {max(peak.values())} MB"
                print_row(f"fit on {count}", seconds, notes)
                seconds, _ = best_time(partial(distsel.ForwardSVMSelectorCV(50).fit, store), 1)
                print_row(f"five-fold cross-validation on {count}", seconds, "")
                if count == 2:
                    passes_against_reads(store, path)


def passes_against_reads(store, path):
    one_pass = partial(distsel.ForwardSVMSelector(50, max_iter=1).fit, store)
    with Job("read") as job:
        scan = job.place(store.source, job.split(store.source), keep=False).scan
        read = partial(scan, "read", read_only)
        print_row(
            "reading with zarr, cached",
            best_time(partial(scan, "zarr", with_zarr, path, read_ahead=False), 1)[0],
            "",
        )
        for name, work in {"reading": read, "a fit of one pass": one_pass}.items():
            print_row(f"{name}, cached", best_time(work, 2)[0], "")
            evict(path)
            print_row(f"{name}, from the disk", best_time(work, 1)[0], "")


def small_workers(arguments):
    """A store of 6 GB on two workers of 750 MB."""
    estimators = [
        distsel.ForwardSVMSelector(10),
        distsel.FisherDiscriminant(),
        distsel.StumpBoostClassifier(30),
    ]
    print_row("method", "seconds", "worker's peak, MB", "as in memory", header=True)
    with planted_store(500, 1_500_000, np.float64, 5) as (store, *_):
        some = store[:20].to_numpy()
        expected = [clone(each).fit(store).decision_function(some) for each in estimators]
        with workers(2, "750MB", store, estimators) as client:
            for estimator, scores in zip(estimators, expected, strict=True):
                seconds, _ = best_time(partial(estimator.fit, store), 1)
                same = np.allclose(estimator.decision_function(some), scores, 1e-6, 1e-6)
                peak = max(client.run(peak_megabytes).values())
                print_row(type(estimator).__name__, seconds, peak, same)


def second_worker(arguments):
    jobs = {
        "boosting, 100 rounds": distsel.StumpBoostClassifier(100),
        "MKL": distsel.MultipleKernelSVC(),
    }
    print_row("job on 1,000 x 800,000 int8", "one worker, s", "two, s", "ratio", header=True)
    with planted_store(1000, 800_000, np.int8, 10) as (store, *_):
        times = []
        for count in (1, 2):
            with workers(count, "8GB", store, jobs.values()):
                times.append([best_time(partial(job.fit, store), 1)[0] for job in jobs.values()])
    for name, one, two in zip(jobs, *times, strict=True):
        print_row(name, one, two, one / two)


def nothing(slots, state):
    return None


def serve(scheduler, count):
    """Run this many workers in one process, without their profilers and monitors."""

    async def run():
        started = [
            await Worker(
                scheduler,
                nthreads=1,
                memory_limit="1TB",
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
            )
            for _ in range(count)
        ]
        await started[0].finished()

    quiet = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
    logging.disable()
    with dask.config.set(quiet | {"distributed.admin.system-monitor.interval": "1h"}):
        asyncio.run(run())


def many_workers(arguments):
    """CPU time for an empty scan. The scheduler, the workers and the driver have a process each."""
    print_row(
        "workers", "scheduler, ms a round", "driver, ms a round", "both, per worker", header=True
    )
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        array = zarr.create_array(folder, shape=(5000, 10**7), chunks=(5000, 2000), dtype="i1")
        source, state = distsel.open_matrix(array).source, np.zeros(5000, np.int16)
        file = Path(folder, "scheduler.json")
        command = "-m dask scheduler --host 127.0.0.1 --port 0 --dashboard-address 127.0.0.1:0"
        arguments = [sys.executable, *command.split(), "--scheduler-file", file]
        stack.callback(subprocess.Popen(arguments, stderr=subprocess.DEVNULL).kill)
        client = stack.enter_context(Client(scheduler_file=file))

        def cpu_during(work):
            before = np.array([client.run_on_scheduler(time.process_time), time.process_time()])
            seconds, _ = best_time(work, 1)
            return [
                client.run_on_scheduler(time.process_time),
                time.process_time(),
            ] - before, seconds

        for count in (8, 32, 128):
            more = spawn.Process(
                target=serve, args=(client.scheduler.address, count - len(client.nthreads()))
            )
            more.start()
            stack.callback(more.kill)
            client.wait_for_workers(count)
            with Job("empty") as job:
                placement = job.place(source, job.split(source), keep=False)
                scan = partial(placement.scan, "empty", nothing, state, read_ahead=False)
                scan()
                busy, seconds = cpu_during(lambda: [scan() for _ in range(20)])  # noqa: B023
                idle, _ = cpu_during(partial(time.sleep, 2))
                costs = 1e3 * (busy - idle * seconds / 2) / 20
                print_row(count, *costs, costs.sum() / count)


if __name__ == "__main__":
    with threads(1):
        parts = (large, small_workers, second_worker, many_workers)
        run_parts(__doc__, {part.__name__: part for part in parts})
