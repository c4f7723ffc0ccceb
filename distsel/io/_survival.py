"""Make survival labels of a column of times and a column of events, as people code them."""

from __future__ import annotations

import re

import numpy as np

from distsel._messages import some
from distsel.data import MAY_BE_REVERSED, survival_labels
from distsel.io._contents import Options
from distsel.io._labels import as_numeric, plain_words, sparing_classes
from distsel.io.tables._numbers import is_marked, with_point

# cBioPortal puts the code before the word, as in 1:DECEASED.
_HAPPENED = re.compile(
    r"1 ?:.+|dead|deceased|died|death|event|fail(ed|ure)|relapsed?|recurrence|progression"
    r"|recurred|progressed|recurred/progressed",
    re.I,
)
_CENSORED = re.compile(
    r"0 ?:.+|alive|living|censor(ed)?|(no|non)[ _-]?(event|relapse|recurrence|progression)"
    r"|(disease|event|relapse|recurrence|progression)[ _-]?free",
    re.I,
)
_FLAGS = dict.fromkeys(("yes", "y", "t"), 1.0) | dict.fromkeys(("no", "n", "f"), 0.0)
_NAME_THE_EVENT = "Say which value is the event, with --event-value (event_value=)."


def read_survival(
    times: np.ndarray, events: np.ndarray, options: Options
) -> tuple[np.ndarray, str]:
    """The labels in the columns `options.time` and `options.event`, and how they were read."""
    cells = plain_words(events, sparing_classes(events, options))
    meaning = _meanings(list(filter(None, dict.fromkeys(cells))), options)
    labels = survival_labels([meaning.get(c, np.nan) for c in cells], _times(times, options))
    happened, censored = ([c for c in meaning if meaning[c] == flag] for flag in (True, False))
    return labels, (
        f"In {str(options.event)!r}, an event is {some(happened) or 'not found'}, and censoring is"
        f" {some(censored) or 'not found'}."
    )


def _times(values: np.ndarray, options: Options) -> np.ndarray:
    title = f"The column of times, {str(options.time)!r},"
    times = as_numeric(values, options, title)
    impossible = times[(times < 0) | np.isinf(times)]
    if len(impossible):
        raise ValueError(
            f"{title} has negative or infinite ones: {some(f'{time:g}' for time in impossible)}."
            " Correct them, or name them with --missing (missing=)."
        )
    return times


def _meanings(cells: list[str], options: Options) -> dict[str, bool]:
    """Whether each of these distinct cells stands for an event."""
    title = f"The column {str(options.event)!r}"
    if options.event_value:
        for value in options.event_value:
            if not any(is_marked([value], cell) for cell in cells):
                raise ValueError(f"{title} has no value {str(value)!r}. It has {some(cells)}.")
        return {cell: is_marked(options.event_value, cell) for cell in cells}

    words = {c: bool(_HAPPENED.fullmatch(c)) for c in cells if _is_event_word(c)}
    flags = {c: _FLAGS.get(c.lower(), with_point(c.replace(",", "."))) for c in cells}
    flags = {cell: flag for cell, flag in flags.items() if cell not in words}
    codes = set(flags.values())
    # R's Surv takes 1 and 2 for censored and dead.
    event_code = 2 if 2 in codes and not words else 1
    if not codes <= {event_code - 1, event_code}:
        raise ValueError(
            f"{title} has {some(sorted(cells))}, and not just codes for an event and for censoring,"
            f" such as 1 and 0, or dead and alive. {_NAME_THE_EVENT} Others then count as"
            " censored, unless --missing names them."
        )
    if flags and MAY_BE_REVERSED.fullmatch(str(options.event)):
        raise ValueError(
            f"{title} has {some(sorted(cells))}, and by its name it may mark either the events or"
            f" the samples without one. {_NAME_THE_EVENT}"
        )
    return words | {cell: flag == event_code for cell, flag in flags.items()}


def _is_event_word(cell: str) -> bool:
    return bool(_HAPPENED.fullmatch(cell) or _CENSORED.fullmatch(cell))
