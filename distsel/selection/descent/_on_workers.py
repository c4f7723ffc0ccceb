"""Run the rounds of several descents side by side on the workers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from distsel.data import Columns, read_columns
from distsel.engine import Placement, Ranking, Slot
from distsel.selection._scanner import Scanner
from distsel.selection._search import Advance, Selection
from distsel.selection.descent._round import Request, Result, Task, run_round

if TYPE_CHECKING:
    from distsel.selection.descent._search import DescentSearch

_HELD = "pool"


@contextmanager
def on_workers(searches: Sequence[DescentSearch], scanner: Scanner) -> Iterator[Advance]:
    """Each worker is sent the searches' tasks once, and then only a request for each round."""
    tasks = [search.task(scanner.fetch) for search in searches]
    source = scanner.source
    readable = source if source.portable and source.reads_single_columns else None
    sizes = np.ones(len(tasks))
    placement = scanner.job.place_items(tasks, _itself, sizes, constants=readable, scratch_bytes=0)
    try:
        yield partial(_advance, searches, scanner, placement)
    finally:
        placement.release()


def _advance(
    searches: Sequence[DescentSearch],
    scanner: Scanner,
    placement: Placement,
    selections: Sequence[Selection],
    rankings: Mapping[int, Ranking],
) -> dict[int, Selection]:
    requests = {i: searches[i].request(selections[i], ranking) for i, ranking in rankings.items()}
    advanced, sent = {}, Columns()
    # A worker that lacks columns says which, since the driver cannot know what a new one holds.
    while requests:
        by_thread = placement.scan("descend", _descend, requests, sent, only=list(requests))
        lacking = [np.empty(0, np.int64)]
        for i, answer in (item for answers in by_thread for item in answers.items()):
            if isinstance(answer, Result):
                advanced[i] = searches[i].absorb(selections[i], rankings[i], answer)
                del requests[i]
            else:
                lacking.append(answer)
        sent = scanner.fetch(np.unique(np.concatenate(lacking)))
    return advanced


def _itself(task: Task) -> Task:
    return task


def _descend(
    slots: Iterable[Slot], requests: Mapping[int, Request], sent: Columns
) -> dict[int, Result | np.ndarray]:
    """For each of a thread's searches, the round's result or else the columns that it lacks."""
    answers: dict[int, Result | np.ndarray] = {}
    for slot in slots:
        request = requests[slot.index]
        if (source := slot.constants) is not None:
            columns = read_columns(source, request.pool, request.pool)
        else:
            columns = slot.notes.get(_HELD, Columns())
            columns.update(sent)
            columns = slot.notes[_HELD] = columns.only(request.pool)
        if len(columns) < len(request.pool):
            answers[slot.index] = columns.lacks(request.pool)
            continue
        answers[slot.index] = result = run_round(slot.data, request, columns)
        if source is None:
            slot.notes[_HELD] = columns.only(result.chosen)
            slot.notes[_HELD].update(sent.only(result.chosen).copy())
        del columns
    return answers
