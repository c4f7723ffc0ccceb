"""Pictures of models and predictions. Each draws on `ax`, or on new axes, and returns them."""

from distsel.plotting._boosting import plot_boosting, plot_cascade
from distsel.plotting._manhattan import plot_manhattan
from distsel.plotting._predictions import plot_calibration, plot_predicted, plot_roc, plot_survival
from distsel.plotting._projection import plot_projection
from distsel.plotting._selection import plot_accuracy, plot_stability
from distsel.plotting._weights import plot_feature_weights, plot_kernel_weights

__all__ = [
    "plot_accuracy",
    "plot_boosting",
    "plot_calibration",
    "plot_cascade",
    "plot_feature_weights",
    "plot_kernel_weights",
    "plot_manhattan",
    "plot_predicted",
    "plot_projection",
    "plot_roc",
    "plot_stability",
    "plot_survival",
]
