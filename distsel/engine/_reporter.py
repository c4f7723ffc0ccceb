"""Put the Distsel page on a scheduler, and send it the reports of a fit.

The page rests on Dask's internals, and no fault of its own may fail a fit.
"""

from __future__ import annotations

import asyncio
import hashlib
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from functools import cache
from types import ModuleType
from typing import Any

from distributed import SchedulerPlugin

from distsel.engine import _dashboard, _dask_internals
from distsel.engine._monitor import logger

_SECONDS_BETWEEN_REPORTS = 0.2
_SECONDS_FOR_LAST_REPORT = 2
_SECONDS_TO_INSTALL = 10

# Unpickling calls one function, `eval`, so this is one expression. `exec` returns None.
_BUILD_PAGE = """
exec(internals, a := {"__name__": "distsel_dask_internals"})
or exec(page, b := {"__name__": "distsel_dashboard"})
or b["FitsPage"](topic, a["add_page"])
"""


@cache
def _source(module: ModuleType) -> str:
    return inspect.getsource(module)


class _PageAsText(SchedulerPlugin):
    """Unpickles as a `FitsPage`, which the scheduler compiles for itself.

    Pickled by name, the page would need distsel there. Pickled by value it would be bytecode,
    which crashes any other version of Python.
    """

    idempotent = True

    def __init__(self) -> None:
        self._sources = {"internals": _source(_dask_internals), "page": _source(_dashboard)}
        # Clients with other versions of the page may share the scheduler, and report otherwise.
        self.name = "distsel-" + hashlib.sha256(repr(self._sources).encode()).hexdigest()[:8]

    def __reduce__(self) -> tuple[Any, ...]:
        return eval, (f"({_BUILD_PAGE})", self._sources | {"topic": self.name})


def install_page(client: Any) -> None:
    """Put the page in the dashboard's menu, before any fit."""
    wait([_start(client, _install, client)], _SECONDS_TO_INSTALL)


class Reporter:
    """Sends one fit's reports. Of those that come in quick succession, only the latest goes."""

    def __init__(self, client: Any) -> None:
        self._client, self._topic = client, _start(client, _install, client)
        self._latest: dict[str, Any] = {}
        self._pending: Future[None] | None = None
        self._due = False

    def send(self, report: dict[str, Any]) -> None:
        delay = _SECONDS_BETWEEN_REPORTS if self._latest else 0
        self._latest = report | {"client": self._client.id}
        if report["ended"]:
            if self._pending:
                self._pending.cancel()
            # The client may be closed next, so this report cannot be left to go in its own time.
            wait([_start(self._client, self._send, 0)], _SECONDS_FOR_LAST_REPORT)
        elif not self._due:
            self._due = True
            self._pending = _start(self._client, self._send, delay)

    async def _send(self, delay: float) -> None:
        await asyncio.sleep(delay)
        topic = await asyncio.shield(asyncio.wrap_future(self._topic))
        self._due = False
        if topic:
            await self._client.log_event(topic, self._latest)


async def _install(client: Any) -> str:
    """Returns the topic that the page listens to."""
    page = _PageAsText()
    await client.register_plugin(page)
    return page.name


def _start(client: Any, request: Callable[..., Awaitable[Any]], *args: Any) -> Future[Any]:
    """Run a request on the client's loop. If it fails, its result is None."""

    async def quietly() -> Any:
        try:
            return await request(*args)
        except Exception:
            logger.debug("Could not update the dashboard's Distsel page.", exc_info=True)

    if client.status != "running":
        nothing: Future[Any] = Future()
        nothing.set_result(None)
        return nothing
    return asyncio.run_coroutine_threadsafe(quietly(), _dask_internals.event_loop(client))
