"""A row for each chosen feature: its direction in words, its effect, and the evidence for it."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel.data import FeatureMatrix
from distsel.report._effects import describe_effects
from distsel.report._findings import Analysis
from distsel.report._study import Study


def feature_rows(analysis: Analysis, study: Study, thorough: bool) -> list[dict[str, Any]]:
    """The forced features, and then the picks, best first."""
    selector, columns = analysis.selector, analysis.selector.selected_
    matrix, n_forced = study.matrix, len(study.forced)
    ranks = [*["forced"] * n_forced, *range(1, len(columns) + 1 - n_forced)]
    rows = [
        {"rank": rank, "feature": _name(matrix, column), "column": column}
        for rank, column in zip(ranks, columns.tolist(), strict=True)
    ]
    if not rows:
        return rows
    parts = []
    if hasattr(selector, "predict"):
        parts.append(describe_effects(selector, study, analysis.positive, with_sizes=thorough))
    if analysis.discoveries is not None:
        parts.append([_significance(analysis.discoveries, matrix, column) for column in columns])
    if analysis.stability is not None:
        votes = _stabilities(analysis.stability, matrix, columns)
        # A covariate is in every half's model because it is forced, which is no evidence.
        parts.append([dict.fromkeys(row) for row in votes[:n_forced]] + votes[n_forced:])
    if (table := analysis.stand_ins) is not None:
        own = (table[table.feature_index == column] for column in columns)
        parts.append(
            [{"stand_ins": list(zip(t.stand_in, t.correlation, strict=True))} for t in own]
        )
    for part in parts:
        for row, more in zip(rows, part, strict=True):
            row |= more
    return rows


def _name(matrix: FeatureMatrix, column: int) -> str:
    return f"x{column}" if matrix.feature_names is None else matrix.feature_names[column]


def _significance(discoveries: Any, matrix: FeatureMatrix, column: int) -> dict[str, Any]:
    place = discoveries.selected_.tolist().index(column)
    p, q = float(discoveries.p_values_[place]), float(discoveries.q_values_[place])
    names = [_name(matrix, each) for each in discoveries.credible_sets_[place]]
    # A forced feature is not tested.
    return {
        "p_value": p if p == p else None,
        "q_value": q if q == q else None,
        "credible_set": names,
    }


def _stabilities(
    stability: Any, matrix: FeatureMatrix, columns: np.ndarray
) -> list[dict[str, Any]]:
    rows = []
    for column, pooled in zip(
        columns.tolist(), stability.stability_of(matrix, columns), strict=True
    ):
        voted = stability.represented_by_.get(column, column)
        is_stable = bool(voted in stability.selected_)
        rows.append(
            {
                "stability": float(stability.own_frequencies_[column]),
                "pooled_stability": float(pooled),
                "stable": is_stable,
                "stable_with": _name(matrix, voted) if is_stable and voted != column else "",
            }
        )
    return rows
