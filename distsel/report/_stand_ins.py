"""Stand-ins for the picks of a large study, which cannot afford each against every column."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np

from distsel.data import ColumnSource, FeatureMatrix, round_to_int16
from distsel.engine import Job, Region, Slot
from distsel.report._study import Study
from distsel.selection._stand_ins import Neighbours, best_neighbours

REACH = 200
"""A variant's stand-ins are sought among so many on each side, since linkage is local."""

_COUNT = 5


def find_stand_ins(selector: Any, study: Study) -> Any:
    """As `selector.find_stand_ins`, but among nearby variants, or else for the first picks only."""
    import pandas as pd

    matrix, picks = study.matrix, selector.selected_
    if matrix.variants is None:
        first = copy(selector)
        first.selected_ = picks[: len(study.forced) + study.n_detailed]
        table = first.find_stand_ins(matrix)
        return table[~table.stand_in_index.isin(picks)]
    rows = [
        (study.name(pick), study.name(column), pick, column, correlation)
        for pick, found in _nearby(matrix, picks).items()
        for column, correlation in zip(*found, strict=True)
    ]
    titles = ["feature", "stand_in", "feature_index", "stand_in_index", "correlation"]
    return pd.DataFrame(rows, columns=titles)


def _nearby(matrix: FeatureMatrix, picks: np.ndarray) -> dict[int, Neighbours]:
    assert matrix.variants is not None
    chromosomes, source = matrix.variants["chromosome"], matrix.source
    edges = np.flatnonzero(np.r_[True, chromosomes[1:] != chromosomes[:-1], True])
    variants = np.sort(picks[matrix.variants["effect_allele"][picks] != ""])
    if len(variants) == 0:
        return {}
    spans, groups = zip(*_windows(variants, edges), strict=True)
    with Job("stand-ins", local=_is_at_hand(source)) as job:
        regions = [Region(columns=span) for span in spans]
        placement = job.place(source, regions, constants=(groups, picks), keep=False)
        found = placement.map("correlate variants", _correlate, read_ahead=False)
    return {pick: each for window in found for pick, each in window.items()}


def _is_at_hand(source: ColumnSource) -> bool:
    return source.asks_cluster or not source.portable


def _windows(picks: np.ndarray, edges: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Picks that are close share a window of their chromosome, so that it is read once."""
    runs = edges.searchsorted(picks, "right")
    starts = np.flatnonzero(np.diff(picks // REACH) | np.diff(runs)) + 1
    for group, run in zip(np.split(picks, starts), runs[[0, *starts]], strict=True):
        low, high = max(group[0] - REACH, edges[run - 1]), min(group[-1] + REACH + 1, edges[run])
        yield slice(int(low), int(high)), group


def _correlate(slot: Slot) -> dict[int, Neighbours]:
    groups, picks = slot.constants
    block, first = slot.data, slot.first_column
    statistics, _ = block.summarize()
    std = np.where(statistics.std > 0, statistics.std, np.inf)
    columns = np.arange(block.shape[1])
    is_free = ~np.isin(first + columns, picks)
    found = {}
    for place in (groups[slot.index] - first).tolist():
        centred = np.nan_to_num(block.to_float(np.array([place])).T - statistics.mean[place])
        vectors, units = round_to_int16(centred)
        correlations = block.product(vectors, statistics)[0] * units[0] / std / std[place]
        near = np.flatnonzero(is_free & (abs(columns - place) <= REACH))
        correlations = (correlations[near] / block.shape[0]).round(4).clip(-1, 1)
        found[first + place] = best_neighbours(first + near, correlations, _COUNT)
    return found
