"""Each private part of Dask that we use. If one of these fails, mend engine/_dask_internals.py."""

import asyncio
import time
from urllib.request import urlopen

import pytest

from distsel.engine import _dask_internals, local_cluster
from tests.engine.test_job import wait_until


def test_a_task_is_told_from_a_workers_other_threads(client):
    assert client.submit(_dask_internals.in_task).result()
    assert not any(client.run(_dask_internals.in_task).values())
    assert not _dask_internals.in_task()


def test_the_client_knows_its_scheduler(client, scheduler_address):
    assert _dask_internals.scheduler_address(client) == scheduler_address


def test_the_scheduler_describes_all_workers_afresh_on_the_clients_loop(client):
    async def ask():
        return (await _dask_internals.ask_about_workers(client))["workers"]

    def workers():
        return asyncio.run_coroutine_threadsafe(ask(), _dask_internals.event_loop(client)).result()

    assert workers().keys() == client.nthreads().keys()
    address, worker = workers().popitem()
    assert (worker["status"], worker["nthreads"]) == ("running", 1)
    assert worker["memory_limit"] > 0
    wait_until(lambda: workers()[address]["last_seen"] != worker["last_seen"])
    busy = client.submit(time.sleep, 1, workers=[address])
    wait_until(lambda: workers()[address]["metrics"]["task_counts"].get("executing") == 1)
    busy.result()


@pytest.mark.parametrize("prefix", ["", "/under/here"])
def test_a_page_can_be_added_to_the_dashboard_and_its_menu(prefix):
    def read(page):
        with urlopen(f"http://127.0.0.1:{port}{prefix}/{page}") as answer:
            return answer.read().decode()

    options = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"http_prefix": prefix}}
    with local_cluster(0, **options) as cluster:
        port = cluster.scheduler.http_server.port
        for content in ("<p>old</p>", "<p>new</p>"):
            _dask_internals.add_page(cluster.scheduler, "ours", content.__str__, lambda: "part")
        assert read("status").count('<a href="ours">Ours</a>') == 1
        assert "<p>new</p>" in read("ours")
        assert '<a href="status">Status</a>' in read("ours")
        assert read("ours?part") == "part"
