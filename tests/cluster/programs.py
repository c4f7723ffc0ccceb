"""Schedulers, daemons and hosts that tests start outside of their own process."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import dask
import pytest
from distributed import Nanny
from distributed.utils import LoopRunner

DEPLOY = Path(__file__).parents[2] / "deploy"

SCHEDULER = """
import asyncio
from distributed import Scheduler

async def main():
    async with Scheduler(
        host="127.0.0.1", port=0, dashboard=True, dashboard_address="127.0.0.1:0"
    ) as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()

asyncio.run(main())
"""


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def scheduler_process(python=sys.executable, prelude=""):
    """Yields the process and its address. With -I, it cannot import from the current folder."""
    with running([python, "-I", "-c", prelude + SCHEDULER], stdout=subprocess.PIPE) as process:
        yield process, process.stdout.readline().strip()


@contextmanager
def worker_process(address, **options):
    """A worker, which has joined the scheduler at this address. Yields the worker's address."""

    async def start():
        settings = {"nthreads": 1, "dashboard_address": "127.0.0.1:0"} | options
        with dask.config.set(options.get("config", {})):
            return await Nanny(address, host="127.0.0.1", **settings)

    loop = LoopRunner(asynchronous=False)
    loop.start()
    try:
        nanny = loop.run_sync(start)
        try:
            yield nanny.worker_address
        finally:
            loop.run_sync(nanny.close)
    finally:
        loop.stop()


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


@contextmanager
def isolated_host(name):
    """The name of a network namespace that has only its own loopback."""
    if not shutil.which("ip") or os.geteuid() != 0:
        pytest.skip("network namespaces need root and iproute2")
    ip(f"netns add {(name := f'distsel-{os.getpid()}-{name}')}")
    try:
        ip(f"-n {name} link set lo up")
        yield name
    finally:
        ip(f"netns delete {name}")
