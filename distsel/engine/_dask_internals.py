"""Every use of a part of Dask that is not public. Each has a test that fails when it moves.

This file is also sent to the scheduler as text, so it imports nothing of distsel's.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any


def in_task() -> bool:
    """Whether this thread runs a task. `get_worker` also answers on a worker's other threads."""
    from distributed.worker import thread_state

    return hasattr(thread_state, "execution_state")


def event_loop(client: Any) -> asyncio.AbstractEventLoop:
    """The loop on which the client talks to its cluster."""
    return client.loop.asyncio_loop


def scheduler_address(client: Any) -> str:
    return client.scheduler.address


def ask_about_workers(client: Any) -> Awaitable[dict[str, Any]]:
    """`Client.scheduler_info`, but fresh on the client's loop too, and never a stale copy."""
    return client.scheduler.identity(n_workers=-1)


def add_page(
    scheduler: Any, name: str, content: Callable[[], str], part: Callable[[], str]
) -> None:
    """Serve `content()` among the dashboard's pages, and `part()` alone when asked with `?part`."""
    applications = scheduler.http_application.applications
    dashboard = next((app for app in applications if hasattr(app, "app_paths")), None)
    if dashboard is None:
        return

    from distributed.dashboard.components.scheduler import env
    from tornado import web

    # Every page of Dask's shares these variables, so this puts us in the menu of each.
    variables = dashboard.applications["/status"].application.handlers[0]._func.args[1]
    if name not in variables["pages"]:
        variables["pages"].append(name)
    template = env.from_string(
        '{% extends "base.html" %}{% block content %}{{ content | safe }}{% endblock %}'
    )

    class Handler(web.RequestHandler):
        def get(self) -> None:
            whole = self.get_argument("part", None) is None
            self.write(template.render(content=content(), **variables) if whole else part())

    # A scheduler can outlive an upgrade of its clients, so the latest page comes first.
    applications.insert(0, web.Application([(f"{dashboard.prefix}/{name}", Handler)]))
