"""Wording that many messages share."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import Any


def some(items: Iterable[Any], most: int = 8) -> str:
    """The first few items, for a message."""
    first = [repr(str(item)[:60]) for item in islice(items, most + 1)]
    return ", ".join(first[:most] + ["..."] * (len(first) > most))
