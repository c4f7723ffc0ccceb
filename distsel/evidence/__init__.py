"""How well a selection predicts, and whether there is any signal."""

from distsel.evidence._intervals import Estimate
from distsel.evidence._panel import score_panel
from distsel.evidence._validation import Validation, validate, validate_cohort
from distsel.evidence._verdict import signal_test, verdict
from distsel.selection._predictions import Predictions

__all__ = [
    "Estimate",
    "Predictions",
    "Validation",
    "score_panel",
    "signal_test",
    "validate",
    "validate_cohort",
    "verdict",
]
