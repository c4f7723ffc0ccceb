import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import dask
import numpy as np
import psutil
import pytest
from distributed import Client, get_task_stream
from scipy import sparse
from selenium.webdriver.common.by import By

import distsel
from distsel.engine import Job, MemoryPlanError, Progress, connect
from distsel.vision import CascadeDetector
from tests.browser import chromium
from tests.cluster.methods import fit, in_mid_fit
from tests.cluster.programs import scheduler_process
from tests.engine.test_job import wait_until

READ_TABLE = """
const [headings, ...rows] = document.querySelectorAll("#fits tr");
return rows.map(row => Object.fromEntries([...row.cells].map((cell, i) => [
    headings.cells[i].textContent, cell.querySelector("time")?.dateTime ?? cell.textContent
])));
"""


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, client):
        self.browser.get(client.dashboard_link)
        self.browser.find_element(By.LINK_TEXT, "Distsel").click()
        return self

    def rows(self):
        return self.browser.execute_script(READ_TABLE)

    def top_row(self, name, status, **cells):
        """The first row, once it says this."""

        def says_so():
            seen[:] = [row := self.rows()[0]]
            begins = row["Fit"] == name and row["Status"].startswith(status)
            return begins and cells.items() <= row.items()

        seen = []
        try:
            wait_until(says_so)
        except AssertionError:
            pytest.fail(f"The first row stays {seen}.")
        return seen[0]

    def alert(self):
        return self.browser.find_element(By.CSS_SELECTOR, "[role=alert]").text


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def client(scheduler_address):
    with connect(scheduler=scheduler_address) as client:
        yield client


@pytest.fixture(scope="module")
def shared_page(browser, scheduler_address):
    with connect(scheduler=scheduler_address) as client:
        return Page(browser).open(client).browser.current_url


@pytest.fixture
def page(browser, shared_page, client):
    browser.get(shared_page)
    return Page(browser)


def raising(error):
    def action():
        raise error

    return action


def test_the_page_is_in_the_menu_before_any_fit_and_tells_of_a_wait_for_workers(browser, store):
    options = {"processes": False, "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with ThreadPoolExecutor() as pool, connect(workers=0, **options) as client:
        page = Page(browser).open(client)
        assert page.rows() == [{"Fit": "No fits yet."}]
        fitting = pool.submit(fit, "lda", store)
        page.top_row("discriminant", "waiting for workers")
        client.cluster.scale(1)
        fitting.result()
        page.top_row("discriminant", "finished", Round="")


def test_the_page_follows_a_running_fit(page, store):
    def look():
        seen.update(page.top_row("select", "running", Round="1"))

    seen, before = {}, int(time.time())
    with in_mid_fit(look):
        model = fit("select", store)
    page.top_row("select", "finished", Round=str(model.n_iter_), Features="30")

    assert before <= datetime.fromisoformat(seen["Started"]).timestamp() <= time.time()
    assert seen["Data"] == "150 x 4,000, dense float64"
    assert int(seen["Features"]) == model.subset_sizes_[1]
    assert seen["Measure"].startswith("objective ")
    assert seen["Scanning"].endswith("B/s")
    assert seen["Time left"].startswith("about ")


def test_rounds_are_those_that_the_user_counts_also_after_a_resume(page, store, tmp_path):
    model = fit("mkl", store)
    page.top_row("learn kernels", "finished", Round=str(model.n_iter_))

    rng = np.random.default_rng(0)
    X, y = sparse.random_array((300, 5), density=0.5, rng=rng, dtype="f4"), rng.random(300) < 0.5
    booster = distsel.StumpBoostClassifier(2000, checkpoint_dir=tmp_path)
    booster.fit(X, y)
    booster.fit(X, y)
    error = f"training error {1 - booster.score(X, y):.4g}"
    wait_until(lambda: [row["Fit"] for row in page.rows()[:2]] == ["boost"] * 2)
    page.top_row("boost", "finished")
    for row in page.rows()[:2]:
        assert (row["Round"], row["Measure"]) == ("2,000", error)
        assert row["Data"] == "300 x 5, sparse float32"


def test_every_estimator_gets_one_row_even_if_it_refuses_its_input(page):
    exported = [getattr(distsel, name) for name in distsel.__all__] + [CascadeDetector]
    estimators = {each for each in exported if isinstance(each, type) and hasattr(each, "fit")}
    assert len(estimators) >= 15
    with Job("the row before") as job:
        job.report(Progress(1, 1))
    for estimator in estimators:
        with pytest.raises(ValueError):  # noqa: PT011
            estimator().fit([], [])
    wait_until(lambda: [row["Fit"] for row in page.rows()[len(estimators) :][:1]] == [job.name])
    wait_until(lambda: page.rows()[0]["Status"] != "running")
    for row in page.rows()[: len(estimators)]:
        assert row["Status"].startswith("refused: ValueError: ")


def test_the_status_says_how_a_fit_ended(page, store):
    with dask.config.set({"distsel.memory-limit": "10kB"}), pytest.raises(MemoryPlanError) as why:
        fit("lda", store)
    row = page.top_row("discriminant", "refused", Status=f"refused: MemoryPlanError: {why.value}")
    assert row["Data"] == "150 x 4,000, dense float64"

    with pytest.raises(KeyboardInterrupt), in_mid_fit(raising(KeyboardInterrupt())):
        fit("select", store)
    page.top_row("select", "interrupted", Round="1")

    error = OSError("<img src=x> at s3://me:secret@bucket/X.zarr?token=secret is gone")
    with pytest.raises(OSError, match="is gone"), in_mid_fit(raising(error)):
        fit("select", store)
    page.top_row("select", "failed: OSError: <img src=x> at s3://bucket/X.zarr is gone")
    assert "secret" not in page.browser.page_source


def test_a_fit_whose_client_goes_is_marked_and_its_name_stays_text(page, scheduler_address):
    with Client(scheduler_address) as other, Job("<img src=x>") as job:
        job.report(Progress(1, 2, "<b>loss</b>", 1.0))
        page.top_row("<img src=x>", "running", Measure="<b>loss</b> 1")
        other.close()
        page.top_row("<img src=x>", "driver lost")


def test_the_page_says_when_its_scheduler_freezes_or_goes(browser):
    with scheduler_process() as (scheduler, address):
        with connect(scheduler=address) as client:
            page = Page(browser).open(client)
        assert page.alert() == ""
        scheduler.send_signal(signal.SIGSTOP)
        wait_until(lambda: "connection to the scheduler is lost" in page.alert())
        scheduler.send_signal(signal.SIGCONT)
        wait_until(lambda: page.alert() == "")
    wait_until(lambda: "connection to the scheduler is lost" in page.alert())


def test_a_broken_page_does_not_fail_the_fit(client, store, monkeypatch, caplog):
    caplog.set_level("DEBUG", "distsel")

    def refuse(plugin):
        raise LookupError

    monkeypatch.setattr(client, "register_plugin", refuse)
    assert len(fit("select", store).selected_) == 30
    assert "LookupError" in caplog.text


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


def test_a_warning_still_points_at_the_callers_line(store):
    with pytest.warns(UserWarning, match="no cut-off") as caught:
        distsel.StabilitySelector(30, n_resamples=2).fit(store[:, :50], store.labels)
    assert [warning.filename for warning in caught] == [__file__]
