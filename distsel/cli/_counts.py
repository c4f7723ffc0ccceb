"""A command that learns from a bare table of counts asks what they are, where Python warns."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def asking_about_counts() -> Iterator[None]:
    from distsel import CountsWarning

    try:
        with warnings.catch_warnings(action="error", category=CountsWarning):
            yield
    except CountsWarning:
        raise ValueError(
            f"{CountsWarning.FINDING} Say --counts to normalise them, once any estimates are"
            " rounded, or --no-counts to take the values as they are."
        ) from None
