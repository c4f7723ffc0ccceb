"""The pictures on a page, by their captions."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from importlib import util
from typing import Any

import numpy as np

from distsel import plotting
from distsel.data import survival_labels
from distsel.plotting._weights import signed_bars, weight_sides
from distsel.report._findings import Analysis
from distsel.report._performance import Performance

Figures = dict[str, Callable[..., Any]]

_MOST_BARS = 15
# For the parts of a picture that have too many points to be drawn one by one.
_DOTS_PER_INCH = 150


def performance_figures(performance: Performance) -> Figures:
    outcome, predictions = performance.outcome, performance.predictions
    if performance.rmse is not None:
        plot = partial(plotting.plot_predicted, outcome.values, predictions.scores)
        return {"Predicted against observed": plot}
    if not performance.classes:
        labels = survival_labels(outcome.event, outcome.time)
        ranks = _ranks_within(predictions.scores, predictions.folds, outcome.strata)
        return {"Survival by predicted risk": partial(plotting.plot_survival, labels, ranks)}
    roc = partial(plotting.plot_roc, outcome.classes[outcome.codes], performance.class_scores())
    figures: Figures = {
        "ROC curve" if performance.positive is not None else "ROC curve of each class": roc
    }
    if (forecasts := performance.forecasts()) is not None:
        figures["Calibration"] = partial(plotting.plot_calibration, *forecasts)
    return figures


def _ranks_within(risks: np.ndarray, folds: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Risks compare only within a fold, which has one model, and a stratum, with one baseline."""
    import pandas as pd

    peers = pd.Series(risks).groupby([folds, strata])
    return ((peers.rank() - 0.5) / peers.transform("size")).to_numpy()


def selection_figures(analysis: Analysis) -> Figures:
    """None if there is no signal, since they would show noise as findings."""
    figures: Figures = {}
    if analysis.verdict == "no signal" or not analysis.n_picks:
        return figures
    picks = analysis.picks()[len(analysis.covariates) :][:_MOST_BARS]
    names = [pick["feature"] for pick in picks]
    if "weight" in picks[0]:
        weights = np.array([pick["weight"] for pick in picks])
        sides = weight_sides(analysis.selector)
        caption = "Weights" if sides else "Weights for the marked classes"
        figures[caption] = partial(signed_bars, names, weights, sides)
    if analysis.stability:
        plot = partial(plotting.plot_stability, analysis.stability, top=_MOST_BARS)
        figures[f"Most often in a half's first {analysis.stability.n_picks_} picks"] = plot
    if analysis.validation and len(analysis.validation.cv_results_["n_features"]) > 1:
        # The curve's own height at its best point flatters the model, so only changes are shown.
        plot = partial(
            plotting.plot_accuracy, analysis.validation, chosen=analysis.n_picks, relative=True
        )
        figures["With more or fewer features"] = plot
    return figures


def genome_figures(analysis: Analysis) -> Figures:
    """With no signal, the picks are not marked."""
    if analysis.significance is None:
        return {}
    picks = () if analysis.verdict == "no signal" else analysis.selector.selected_
    plot = partial(plotting.plot_manhattan, analysis.matrix.variants, analysis.significance, picks)
    return {f"Each variant by itself{', given the covariates' * bool(analysis.covariates)}": plot}


def draw(figures: Figures, inches: tuple[float, float] = (4.8, 3.6)) -> dict[str, str]:
    """Each as a URL that holds the picture. Nothing without matplotlib."""
    if not util.find_spec("matplotlib"):
        return {}
    return {caption: _picture(plot, inches) for caption, plot in figures.items()}


def _picture(plot: Callable[..., Any], inches: tuple[float, float]) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # The browser draws the text, with fonts for scripts that matplotlib's own lack.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, picture = Figure(inches, layout="constrained"), io.BytesIO()
        plot(ax=figure.add_subplot())
        figure.savefig(picture, format="svg", dpi=_DOTS_PER_INCH, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
