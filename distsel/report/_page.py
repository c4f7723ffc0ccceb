"""HTML pages that need no other file, no network and no scripts."""

from __future__ import annotations

import platform
import re
from collections.abc import Mapping, Sequence
from importlib import metadata, util
from typing import Any

import distsel
from distsel._messages import visible
from distsel.report._effects import EFFECTS
from distsel.report._figures import draw, genome_figures, performance_figures, selection_figures
from distsel.report._findings import Analysis
from distsel.report._models import name_class
from distsel.report._performance import Performance

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "dask", "zarr")
_MOST_ROWS = 100


def render_report(
    analysis: Analysis, data: Mapping[str, object], command: str | None = None
) -> str:
    """The page for an `analysis`.

    Parameters
    ----------
    data
        What was read, as headings and values.
    command
        The command that repeats the analysis.
    """
    return _render(
        "report",
        analysis.performance,
        analysis=analysis,
        picks=analysis.picks()[: len(analysis.covariates) + _MOST_ROWS],
        most_rows=_MOST_ROWS,
        effect=EFFECTS[analysis.model],
        selection_figures=draw(selection_figures(analysis)),
        genome_figures=draw(genome_figures(analysis), inches=(11, 3.6)),
        data=data,
        command=command,
    )


def render_validation(
    performance: Performance,
    data: Mapping[str, object],
    command: str | None = None,
    cautions: Sequence[str] = (),
) -> str:
    """The page for a model's `performance` on another cohort, with any `cautions` at its top.

    The rest is as in `render_report`.
    """
    return _render("validation", performance, data=data, command=command, cautions=cautions)


def _render(name: str, performance: Performance | None, **values: Any) -> str:
    import jinja2

    def shown(value: Any) -> Any:
        return (
            visible(value) if isinstance(value, str) and not hasattr(value, "__html__") else value
        )

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("distsel.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=shown,
    )
    templates.filters["left_to_right"] = _left_to_right
    templates.filters["name_class"] = name_class
    versions = {"distsel": distsel.__version__, "Python": platform.python_version()}
    return templates.get_template(f"{name}.html.jinja").render(
        performance=performance,
        performance_figures=draw(performance_figures(performance)) if performance else {},
        can_draw=util.find_spec("matplotlib") is not None,
        versions=versions | {library: metadata.version(library) for library in _LIBRARIES},
        **values,
    )


def _left_to_right(text: object) -> str:
    """A count after a Hebrew or Arabic name would otherwise be shown before it."""
    return re.sub(r"(?<=[\u0590-\u08ff])(?= \()", "\u200e", str(text))
