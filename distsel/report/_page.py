"""One HTML page that needs no other file, no network and no scripts."""

from __future__ import annotations

import base64
import io
import platform
import warnings
from collections.abc import Callable, Mapping
from importlib import metadata, resources, util
from typing import Any

import distsel
from distsel.report._analysis import Analysis

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "dask", "zarr")


def render_report(
    analysis: Analysis, data: Mapping[str, object], command: str | None = None
) -> str:
    """The page for an `analysis`.

    Parameters
    ----------
    data : what was read, as headings and values.
    command : the command that repeats the analysis.
    """
    import jinja2

    source = resources.files("distsel.report").joinpath("report.html.jinja").read_text("utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    versions = {"distsel": distsel.__version__, "Python": platform.python_version()}
    return template.from_string(source).render(
        analysis=analysis,
        picks=analysis.picks(),
        data=data,
        command=command,
        versions=versions | {name: metadata.version(name) for name in _LIBRARIES},
        figures=_figures(analysis) if util.find_spec("matplotlib") else None,
    )


def _figures(analysis: Analysis) -> dict[str, str]:
    from distsel import plotting

    selector: Any = analysis.selector
    figures = {}
    if analysis.validation:

        def accuracy(ax: Any) -> None:
            chosen = None if analysis.validation is selector else selector.n_features_to_select
            plotting.plot_accuracy(analysis.validation, ax, chosen=chosen)

        figures["The score against the number of features"] = _picture(accuracy)
    if analysis.stability:
        figures["The most stable features"] = _picture(
            lambda ax: plotting.plot_stability(analysis.stability, ax, top=15)
        )
    if hasattr(selector, "weights_"):
        figures["Weights of the most important features"] = _picture(
            lambda ax: plotting.plot_feature_weights(selector, ax, top=15)
        )
    return figures


def _picture(draw: Callable[[Any], Any]) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # The browser draws the text, with fonts for scripts that matplotlib's own lack.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, picture = Figure((4.8, 3.6), layout="constrained"), io.BytesIO()
        draw(figure.add_subplot())
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
