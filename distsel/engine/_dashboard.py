"""The Distsel page of the scheduler's dashboard.

This file is sent to the scheduler as text. It must run on any Python that Dask runs on, and it
imports nothing of distsel's.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from html import escape
from typing import Any

from dask.utils import format_bytes, format_time
from distributed import SchedulerPlugin

_ENDED_FITS_SHOWN = 100

_STYLE = """<style>
  #fits { border-collapse: collapse; width: 100%; font-size: 15px; }
  #fits th, #fits td { padding: .5em .6em; text-align: left; border-bottom: 1px solid #ddd; }
  #fits td { white-space: nowrap; }
  #fits td.status { white-space: normal; overflow-wrap: anywhere; min-width: 10em; }
  #fits progress { width: 6em; }
  #fits .ended { color: #666; }
  #fits .failed .status, #fits .refused .status { color: #b00020; }
  #fits.stale { opacity: .4; }
  #lost { padding: .7em 1em; background: #fde7e9; color: #b00020; }
</style>"""

_SCRIPT = """<script>
  const fits = document.getElementById("fits"), lost = document.getElementById("lost");
  let shown = null, updated = new Date();

  function showLocalTimes() {
    for (const cell of fits.querySelectorAll("time")) {
      const start = new Date(cell.dateTime);
      const today = start.toDateString() === new Date().toDateString();
      cell.textContent = today ? start.toLocaleTimeString() : start.toLocaleString();
    }
  }

  async function refresh() {
    try {
      // A scheduler that hangs refuses nothing, so only a deadline can tell.
      const options = {cache: "no-store", signal: AbortSignal.timeout(4000)};
      const answer = await fetch(location.pathname + "?part", options);
      // A proxy may answer in the scheduler's place, with an error or its login page.
      if (!answer.ok || answer.redirected) throw new Error(answer.statusText);
      const table = await answer.text();
      // Redrawing would drop the text that a reader has selected.
      if (table !== shown) {
        fits.innerHTML = shown = table;
        showLocalTimes();
      }
      updated = new Date();
      lost.hidden = true;
    } catch {
      lost.textContent = "The connection to the scheduler is lost. This is how things stood at "
        + updated.toLocaleTimeString() + ".";
      lost.hidden = false;
    }
    fits.classList.toggle("stale", !lost.hidden);
    setTimeout(refresh, 500);
  }

  showLocalTimes();
  refresh();
</script>"""

_HEADINGS = (
    "Fit",
    "Started",
    "Data",
    "Status",
    "Progress",
    "Round",
    "Measure",
    "Features",
    "Scanning",
    "Elapsed",
    "Time left",
)


class FitsPage(SchedulerPlugin):
    """Keeps the last report of each fit that is logged under `topic`, and serves them."""

    def __init__(self, topic: str, add_page: Callable[..., None]) -> None:
        self._topic, self._add_page = topic, add_page
        self._fits: dict[str, dict[str, Any]] = {}

    def start(self, scheduler: Any) -> None:
        self._add_page(scheduler, "distsel", self._page, self._table)

    def log_event(self, topic: str, msg: Any) -> None:
        if topic != self._topic:
            return
        # Reports travel on several connections, so one may overtake another.
        last = self._fits.get(msg["id"])
        if last and not msg["ended"] and (last["ended"] or last["number"] > msg["number"]):
            return
        self._fits[msg["id"]] = {**msg, "received": time.monotonic()}
        ended = [fit for fit in self._fits.values() if fit["ended"]]
        for fit in sorted(ended, key=lambda fit: fit["received"])[:-_ENDED_FITS_SHOWN]:
            del self._fits[fit["id"]]

    def remove_client(self, scheduler: Any, client: str) -> None:
        for fit in self._fits.values():
            if fit["client"] == client and not fit["ended"]:
                fit.update(status="driver lost", seconds=fit["seconds"] + _age(fit), ended=True)

    def _page(self) -> str:
        return (
            f'{_STYLE}<h2>distsel fits</h2><p id="lost" role="alert" hidden></p>'
            f'<table id="fits">{self._table()}</table>{_SCRIPT}'
        )

    def _table(self) -> str:
        fits = sorted(self._fits.values(), key=lambda fit: not fit["ended"])[::-1]
        headings = "".join(f"<th>{heading}</th>" for heading in _HEADINGS)
        rows = "".join(map(_row, fits)) or f'<tr><td colspan="{len(_HEADINGS)}">No fits yet.</tr>'
        return f"<tr>{headings}</tr>{rows}"


def _age(fit: dict[str, Any]) -> float:
    """The seconds that a fit has gone on since its last report."""
    return 0 if fit["ended"] else time.monotonic() - fit["received"]


def _row(fit: dict[str, Any]) -> str:
    running, left = fit["status"] == "running", fit["seconds_left"]
    cells = [
        _cell(fit["name"]),
        _start_cell(fit["started"]),
        _cell(fit["data"]),
        _cell(": ".join(filter(None, [fit["status"], fit["reason"]])), "status"),
        _progress_cell(fit),
        _cell("" if fit["round"] is None else f"{fit['round']:,}"),
        _cell(fit["measure"]),
        _cell("" if fit["n_features"] is None else f"{fit['n_features']:,}"),
        _cell(f"{format_bytes(int(fit['speed']))}/s" if fit["speed"] else ""),
        _cell(format_time(fit["seconds"] + _age(fit))),
        _cell(f"about {format_time(max(left - _age(fit), 1))}" if running and left else ""),
    ]
    classes = f"ended {fit['status']}" if fit["ended"] else "running"
    return f'<tr class="{escape(classes)}">{"".join(cells)}</tr>'


def _cell(text: str, kind: str = "") -> str:
    return f'<td class="{kind}">{escape(text)}</td>'


def _start_cell(started: float) -> str:
    moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(started))
    return f'<td><time datetime="{moment}">{moment}</time></td>'


def _progress_cell(fit: dict[str, Any]) -> str:
    share = 1.0 if fit["status"] == "finished" else fit["share"]
    # A bar without a value moves, which says that work of unknown length goes on.
    value = "" if share is None and fit["status"] == "running" else f' value="{share or 0:.3f}"'
    return f"<td><progress{value}></progress></td>"
