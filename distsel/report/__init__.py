"""A selection with the evidence for it, its test on another cohort, and pages that show them."""

from distsel.report._analysis import analyze
from distsel.report._cohort import (
    doubt_about_scale,
    fill_absent,
    match_cohort,
    model_columns,
    record_scale,
    share_of_model,
    standardize_cohort,
)
from distsel.report._findings import Analysis
from distsel.report._models import find_class, outcome_kind, positive_class
from distsel.report._page import render_report, render_validation
from distsel.report._performance import Accuracy, Performance, measure_cohort
from distsel.report._score_file import has_score, score_files, write_score

__all__ = [
    "Accuracy",
    "Analysis",
    "Performance",
    "analyze",
    "doubt_about_scale",
    "fill_absent",
    "find_class",
    "has_score",
    "match_cohort",
    "measure_cohort",
    "model_columns",
    "outcome_kind",
    "positive_class",
    "record_scale",
    "render_report",
    "render_validation",
    "score_files",
    "share_of_model",
    "standardize_cohort",
    "write_score",
]
