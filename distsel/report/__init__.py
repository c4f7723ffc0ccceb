"""A selection with its honest accuracy, stability and stand-ins, and a page that shows them."""

from distsel.report._analysis import Accuracy, Analysis, analyze
from distsel.report._models import choose_model, find_class, positive_class
from distsel.report._page import render_report

__all__ = [
    "Accuracy",
    "Analysis",
    "analyze",
    "choose_model",
    "find_class",
    "positive_class",
    "render_report",
]
