import os

import psutil
from distributed import get_task_stream
from selenium.webdriver.common.by import By

from distsel.engine import Job, Progress, _dashboard
from tests.browser import chromium
from tests.cluster.methods import before_each_scan, fit
from tests.engine.test_job import wait_until


def test_the_page_follows_a_running_fit(client, store, tmp_path):
    def first_row():
        return browser.execute_script(
            "return [...document.querySelectorAll('#fits tr')[1].cells].map(c => c.textContent)"
        )

    def look(scan):
        if scan == 1:
            wait_until(lambda: first_row()[:4] == ["select", "running", "", "1"])
            seen.append(first_row())
            browser.save_screenshot(tmp_path / "dashboard.png")

    with Job("<img src=x>") as job:
        job.report(Progress(1, 1))
    seen = []
    with chromium() as browser:
        browser.get(client.dashboard_link)
        browser.find_element(By.LINK_TEXT, "Distsel").click()
        assert "<img src=x>" in browser.find_element(By.ID, "fits").text
        with before_each_scan(look):
            model = fit("select", store)
        wait_until(lambda: first_row()[:2] == ["select", "finished"])
        assert first_row()[3:6:2] == [str(model.n_iter_), "30"]

    _, _, _, number, measure, features, speed, _, left = seen[0]
    assert (number, int(features)) == ("1", model.subset_sizes_[1])
    assert measure.startswith("objective ")
    assert speed.endswith("B/s")
    assert left.startswith("about ")


def test_a_broken_page_does_not_fail_the_fit(client, store, monkeypatch):
    monkeypatch.setattr(_dashboard, "FitsPage", None)
    assert len(fit("select", store).selected_) == 30


def test_tasks_and_spans_have_plain_names(client, store):
    with get_task_stream(client) as tasks:
        fit("select", store)
    names = {task["key"].rsplit("-", 1)[0] for task in tasks.data}
    assert names == {"check-version", "rank-features"}
    spans = client.run_on_scheduler(
        lambda dask_scheduler: list(dask_scheduler.extensions["spans"].spans_search_by_name)
    )
    assert ("distsel select",) in spans


def test_a_cluster_of_ours_listens_on_loopback_only(client):
    processes = map(psutil.Process, [os.getpid(), *client.run(os.getpid).values()])
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
