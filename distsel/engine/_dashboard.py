"""The distsel page of the scheduler's dashboard.

This module is sent to the scheduler by value, so the scheduler does not need distsel.
"""

from __future__ import annotations

import html
import math
import time
from typing import Any

from dask.utils import format_bytes, format_time
from distributed import SchedulerPlugin

TOPIC = "distsel"
_ENDED_FITS_SHOWN = 20
_HEADINGS = (
    "Fit",
    "Status",
    "Progress",
    "Round",
    "Measure",
    "Features",
    "Scanning",
    "Elapsed",
    "Time left",
)

_PAGE = """{% extends "base.html" %}
{% block content %}
<style>
  #fits { border-collapse: collapse; width: 100%; }
  #fits th, #fits td { padding: .5em 1em; text-align: left; border-bottom: 1px solid #ddd; }
  #fits .ended { color: #777; }
</style>
<h2>distsel fits</h2>
<table id="fits">{{ table | safe }}</table>
<script>
  setInterval(async () => {
    const answer = await fetch(location.pathname + "?table=1");
    if (answer.ok) document.getElementById("fits").innerHTML = await answer.text();
  }, 500);
</script>
{% endblock %}"""


class FitsPage(SchedulerPlugin):
    """Keeps the last report of each fit, and serves them at /distsel."""

    name = "distsel-fits-page"
    idempotent = True

    def __init__(self) -> None:
        self.fits: dict[str, dict[str, Any]] = {}

    def start(self, scheduler: Any) -> None:
        from distributed.dashboard.components.scheduler import env
        from tornado import web

        applications = scheduler.http_application.applications
        dashboard = next(app for app in applications if hasattr(app, "app_paths"))
        # Every page of Dask's shares these variables, so this puts us in the menu of each.
        variables = dashboard.applications["/status"].application.handlers[0]._func.args[1]
        variables["pages"].append("distsel")
        template, table = env.from_string(_PAGE), self.table

        class Handler(web.RequestHandler):
            def get(self) -> None:
                only_table = self.get_argument("table", None)
                self.write(table() if only_table else template.render(table=table(), **variables))

        route = (f"{dashboard.prefix}/distsel", Handler)
        scheduler.http_application.add_application(web.Application([route]))

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == TOPIC:
            self.fits[msg["id"]] = {**msg, "received": time.monotonic()}
            ended = [key for key, fit in self.fits.items() if fit["status"] != "running"]
            for key in ended[:-_ENDED_FITS_SHOWN]:
                del self.fits[key]

    def remove_client(self, scheduler: Any, client: str) -> None:
        for fit in self.fits.values():
            if fit["client"] == client and fit["status"] == "running":
                fit["status"] = "driver lost"

    def table(self) -> str:
        fits = sorted(self.fits.values(), key=lambda fit: fit["status"] == "running")[::-1]
        headings = "".join(f"<th>{heading}</th>" for heading in _HEADINGS)
        return f"<tr>{headings}</tr>" + "".join(map(_row, fits))


def _row(fit: dict[str, Any]) -> str:
    running, seconds = fit["status"] == "running", fit["seconds"]
    share = 1.0 if fit["status"] == "finished" else min(fit["done"] / max(fit["total"], 1e-9), 1.0)
    waited, left = time.monotonic() - fit["received"] if running else 0, fit["seconds_left"]
    texts = [
        fit["name"],
        fit["status"],
        fit["round"],
        "" if math.isnan(fit["value"]) else f"{fit['measure']} {fit['value']:.4g}",
        "" if fit["n_features"] is None else int(fit["n_features"]),
        f"{format_bytes(int(fit['bytes_scanned'] / seconds))}/s" if fit["round"] else "",
        format_time(seconds + waited),
        f"about {format_time(max(left - waited, 1))}" if running and left is not None else "",
    ]
    cells = [html.escape(str(text)) for text in texts]
    cells.insert(2, f'<progress value="{share:.3f}"></progress>')
    row = "".join(f"<td>{cell}</td>" for cell in cells)
    return f'<tr class="{"running" if running else "ended"}">{row}</tr>'
