"""Boost on one batch of a source's columns after another, which is quicker than on all at once."""

from __future__ import annotations

from itertools import cycle, pairwise

import numpy as np

from distsel.boost._rows import Rows
from distsel.boost._stages import CascadeSettings, StageRows
from distsel.boost._stumps import FEATURE
from distsel.boost._trees import Trees, no_rounds
from distsel.engine import Job


def boost_in_batches(
    job: Job, rows: StageRows, settings: CascadeSettings, counts: list[int], n_batches: int
) -> Trees:
    """Trees with real votes: `counts[0]` of them on the first batch of columns, and so on."""
    from distsel.boost._search import StumpSearch

    rule, codes = settings.rule._replace(soft=True), rows.is_positive.astype(np.uint8)
    weights, tables = Rows.of(codes, rows.weights).first_weights(), [no_rounds(rule)]
    edges = np.unique(np.linspace(0, rows.source.shape[1], n_batches + 1).astype(int)).tolist()
    for count, (first, stop) in zip(counts, cycle(pairwise(edges))):
        batch = rows.source.subset(columns=slice(first, stop))
        with StumpSearch(job, batch, codes, rows.weights, settings.screen_error) as search:
            for rounds in search.boost(weights, count, rule):
                features = rounds.table[:, FEATURE]
                features[features >= 0] += first
                weights = rounds.weights[-1]
                tables.append(rounds.table)
    return Trees.from_table(np.concatenate(tables))
