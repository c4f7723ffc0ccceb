"""Keep the secrets of URLs and storage options out of messages."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

_USER = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*")
_SECRET_OPTION = re.compile("key|secret|token|pass|auth|cred|sig|sas|cookie|connection", re.I)
_SHORTEST_SECRET = 4


@contextmanager
def hiding_credentials(*holders: Any) -> Iterator[None]:
    """Replace any error that shows a secret of these URLs and storage options by one without."""
    try:
        yield
    except Exception as error:
        secrets = sorted(
            (secret for secret in _secrets(holders) if len(secret) >= _SHORTEST_SECRET), key=len
        )
        chain = "".join(traceback.format_exception(error, limit=0))
        if not any(secret in chain for secret in secrets):
            raise
        message = without_credentials(str(error))
        for secret in reversed(secrets):
            message = message.replace(secret, "***")
        kinds = (FileNotFoundError, FileExistsError, PermissionError, ImportError, ValueError)
        kind = next((kind for kind in kinds if isinstance(error, kind)), OSError)
        raise kind(message) from None


def without_credentials(text: str) -> str:
    return _QUERY.sub(r"\1", _USER.sub("", text))


def _secrets(holder: Any, secret: bool = False) -> Iterator[str]:
    if isinstance(holder, Mapping):
        for key, value in holder.items():
            yield from _secrets(value, secret or bool(_SECRET_OPTION.search(str(key))))
    elif isinstance(holder, list | tuple):
        for value in holder:
            yield from _secrets(value, secret)
    elif isinstance(holder, str):
        found = [holder] if secret else []
        found += [user[:-1].split(":", 1)[-1] for user in _USER.findall(holder)]
        if "://" in holder and (query := holder.partition("?")[2]):
            values = (pair.partition("=") for pair in query.split("&"))
            found += [query, *(value for key, _, value in values if _SECRET_OPTION.search(key))]
        yield from {*found, *map(unquote, found)}
