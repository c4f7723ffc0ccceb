"""Wording that many messages share."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

# Control characters, those that reverse the text after them, and those that XML forbids.
_UNSEEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: object) -> str:
    """A user's text for a page or a picture, with escapes for characters that would disturb it."""
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], str(text))


def some(items: Iterable[Any], most: int = 8) -> str:
    """The first few items, for a message."""
    first = [repr(str(item)[:60]) for item in islice(items, most + 1)]
    return ", ".join(first[:most] + ["..."] * (len(first) > most))
