"""What an analysis of counts adds: the accuracy from the panel alone, and that of depth alone."""

from __future__ import annotations

import numpy as np

from distsel import evidence
from distsel._base.counts import find_depths
from distsel.report._cohort import fetch_block
from distsel.report._findings import Analysis
from distsel.report._performance import Performance
from distsel.report._study import Study
from distsel.selectors._models import MODELS


def judge_counts(analysis: Analysis, study: Study, largest: bool) -> None:
    """`largest` says whether the folds are judged with all their picks."""
    validation, selector = analysis.validation, analysis.selector
    if validation is None or validation.normalization_ is None:
        return
    if hasattr(selector, "panel_fit_") and validation.panel_model_ is not None:
        held_out = evidence.validate(validation.panel_model_, largest=largest)
        analysis.panel_accuracy = accuracy = Performance(held_out, analysis.positive).accuracy
        selector.panel_accuracy_ = f"{accuracy.name}: {accuracy}"
    if analysis.verdict == "inconclusive" and evidence.verdict(analysis.p_value, None) != "signal":
        analysis.depth_accuracy = _accuracy_of_depth(study, validation.cv)


def _accuracy_of_depth(study: Study, n_folds: int) -> float:
    """Shallow counts show their depth even when normalised, so predictions can owe all to that."""
    covariates = fetch_block(study.matrix, study.forced).to_float()
    X = np.column_stack([covariates, np.log(find_depths(study.matrix))])  # type: ignore[arg-type]
    selector = MODELS[study.model].cross_validated(1, cv=n_folds, forced=range(len(study.forced)))
    selector.fit(X, study.labels, **study.groupings)
    return evidence.validate(selector, largest=True).estimate.value
