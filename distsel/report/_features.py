"""A row for each chosen feature: its direction in words, its effect, and the evidence for it."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from distsel.report._effects import describe_effects
from distsel.report._findings import Analysis
from distsel.report._study import Study
from distsel.selection._settings import SETTINGS


def feature_rows(analysis: Analysis, study: Study, thorough: bool) -> list[dict[str, Any]]:
    """The forced features, and then the picks, best first."""
    selector, columns = analysis.selector, analysis.selector.selected_
    n_forced = len(study.forced)
    ranks = [*["forced"] * n_forced, *range(1, len(columns) + 1 - n_forced)]
    rows = [
        {"rank": rank, "feature": study.name(column), "column": column}
        for rank, column in zip(ranks, columns.tolist(), strict=True)
    ]
    if not rows:
        return rows
    parts = []
    if hasattr(selector, "predict"):
        parts.append(describe_effects(selector, study, analysis.positive, with_sizes=thorough))
    if analysis.discoveries is not None:
        parts.append([_significance(analysis.discoveries, study, column) for column in columns])
    stand_ins = defaultdict(list)
    for row in () if analysis.stand_ins is None else analysis.stand_ins.itertuples():
        stand_ins[row.feature_index].append(row)
    votes = []
    if analysis.stability is not None:
        votes = _stabilities(analysis.stability, study, columns)
    elif analysis.is_scaled_down and analysis.validation is not None:
        votes = _fold_stabilities(analysis.validation, columns, n_forced, stand_ins)
    if votes:
        # A covariate is in every half's model because it is forced, which is no evidence.
        parts.append([dict.fromkeys(row) for row in votes[:n_forced]] + votes[n_forced:])
    if analysis.stand_ins is not None:
        pairs = ([(row.stand_in, row.correlation) for row in stand_ins[j]] for j in columns)
        parts.append([{"stand_ins": own} for own in pairs])
    for part in parts:
        for row, more in zip(rows, part, strict=True):
            row |= more
    return rows


def _significance(discoveries: Any, study: Study, column: int) -> dict[str, Any]:
    place = discoveries.selected_.tolist().index(column)
    p, q = float(discoveries.p_values_[place]), float(discoveries.q_values_[place])
    names = [study.name(each) for each in discoveries.credible_sets_[place]]
    # A forced feature is not tested.
    return {
        "p_value": None if np.isnan(p) else p,
        "q_value": None if np.isnan(q) else q,
        "credible_set": names,
    }


def _stabilities(stability: Any, study: Study, columns: np.ndarray) -> list[dict[str, Any]]:
    rows = []
    for column, pooled in zip(
        columns.tolist(), stability.stability_of(study.matrix, columns), strict=True
    ):
        voted = stability.represented_by_.get(column, column)
        is_stable = bool(voted in stability.selected_)
        rows.append(
            {
                "stability": float(stability.own_frequencies_[column]),
                "pooled_stability": float(pooled),
                "stable": is_stable,
                "stable_with": study.name(voted) if is_stable and voted != column else "",
            }
        )
    return rows


def _fold_stabilities(
    validation: Any, columns: np.ndarray, n_forced: int, stand_ins: dict[int, list[Any]]
) -> list[dict[str, Any]]:
    """From the folds' models of the same size. They are too few to call a feature stable."""
    folds = [set(picks[: len(columns) - n_forced].tolist()) for picks in validation.fold_selected_]

    def share(*candidates: int) -> float:
        return float(np.mean([not fold.isdisjoint(candidates) for fold in folds]))

    rows = []
    for column in columns.tolist():
        alike = [r.stand_in_index for r in stand_ins[column] if abs(r.correlation) > SETTINGS.alike]
        shares = {"stability": share(column), "pooled_stability": share(column, *alike)}
        rows.append(shares | {"stable": None, "stable_with": ""})
    return rows
